//! Filters, and the counts that stand for them.

use super::*;

#[tokio::test]
async fn each_filter_finds_its_commands_and_the_counts_follow_every_change() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.retry_delay = '1h'").await;
    let api = &worker.api;
    shut(&stage, "g").await;
    let keyed = |id| with_header(delayed(id), names::KEY, "k");
    let commands = [
        with_header(
            command("root", STEP, None, json!({"send": [["child", {"result": "Zoë 50%"}]]})),
            names::TENANT,
            "north",
        ),
        command("running", STEP, Some("a"), json!({"gate": "g"})),
        plain("follower", Some("a")),
        command("retrying", STEP, None, json!({"fail": 1})),
        command("held", STEP, Some("b"), json!({"end": "give_up", "times": 1})),
        plain("behind", Some("b")),
        command("rejected", CONTINUING, None, json!({"end": "reject"})),
        with_header(plain("later", Some("a")), names::DELAY, "2h"),
        keyed("replaced"),
        keyed("sooner"),
    ];
    stage.publish_all(QUEUE, commands).await;
    stage.publish(HEAVY_QUEUE, &plain("heavy", None)).await;
    api.all_ended(6).await;
    at_gate(api, "running").await;
    waits_for(api, "retrying", "Retry").await;
    has_failure(api, "held").await;

    assert_eq!(ids(api, "status=Scheduled").await, ["sooner", "later"]);
    let first = get(api, "/api/commands/root").await["received_at"].as_str().unwrap().to_owned();
    for (query, expected) in [
        ("status=backlog", "behind follower retrying"),
        ("status=Waiting", "behind follower later retrying sooner"),
        ("status=Waiting&aggregate=a", "follower later"),
        ("status=Running", "running"),
        ("status=Failed", "held"),
        ("status=Completed&type=Test.Step&heavy=false", "child root"),
        ("status=Completed&type=Test.Continuing", ""),
        ("heavy=true", "heavy"),
        ("correlation_id=root", "child root"),
        ("parent_id=root", "child"),
        ("tenant=north", "child root"),
        ("key=k", "replaced sooner"),
        ("key=k&status=Canceled", "replaced"),
        ("q=ZO%C3%8B+50%25", "child root"),
        ("q=zo%C3%AB+send", "root"),
        ("q=5_%25", ""),
        (&format!("since={first}&until={first}&tenant=north"), "root"),
        ("until=1h", ""),
        ("since=1h&status=Rejected", "rejected"),
    ] {
        let mut found = ids(api, query).await;
        found.sort();
        assert_eq!(found.join(" "), expected, "{query}");
    }
    for (query, cause) in [("status=late", "Scheduled"), ("since=whenever", "since")] {
        assert_says(&api.get(&format!("/api/commands?{query}")).await.expect(400).json()["detail"], cause);
    }
    let counts = async || {
        let counts = get(api, "/api/commands/counts").await;
        ["waiting", "scheduled", "running", "completed", "failed", "canceled", "rejected"]
            .map(|name| counts[name].clone())
    };
    assert_eq!(counts().await, [5, 2, 1, 3, 1, 1, 1]);
    let types = get(api, "/api/command-types").await;
    let step = types.as_array().unwrap().iter().find(|kind| kind["type"] == STEP).unwrap();
    assert_eq!([&step["waiting"], &step["scheduled"], &step["running"]], [5, 2, 1]);

    for id in ["later", "retrying"] {
        api.post(&format!("/api/commands/{id}/reschedule"), json!({"due_time": "now"})).await.expect(202);
    }
    post(api, "/api/commands/held/rerun").await;
    post(api, "/api/commands/sooner/cancel").await;
    open(&stage, "g").await;
    until("all to end", async || counts().await == [0, 0, 0, 9, 0, 2, 1]).await;
}

#[tokio::test]
async fn a_long_list_of_a_tenant_says_that_its_total_is_a_minimum() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let fill = "insert into ackwell.commands (seq, key, id, type, queue, tenant, heavy, properties, body)
                select n, gen_random_uuid(), n, 'T', 'q', 'north', false, '\\x0000', '' from generate_series(1, 10100) n;
                insert into ackwell.command_outcomes (seq, attempts, conflicts, crashes, status)
                select seq, 1, 0, 0, 'Completed' from ackwell.commands";
    sql(&stage, fill).await;
    for (page, total, is_minimum) in [(1, "10050", true), (3, "10100", false)] {
        let reply = worker.api.get(&format!("/api/commands?tenant=north&per_page=50&page={page}")).await.expect(200);
        assert_eq!(
            (reply.header("total-count"), reply.header("total-count-is-minimum").is_some()),
            (Some(total), is_minimum)
        );
    }
}

#[tokio::test]
async fn the_metrics_are_read_while_requests_keep_all_their_connections_busy() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    stage.publish(QUEUE, &delayed("delayed")).await;
    waits_for(api, "delayed", "DueTime").await;
    let mut lock = stage.db().begin().await.unwrap();
    sqlx::query("lock ackwell.audit").execute(&mut *lock).await.unwrap();
    let slow = futures_util::future::join_all((0..12).map(|_| api.get("/api/audit")));
    let watch = async {
        until_at_least(&stage, 1, BLOCKED).await;
        stage.publish(QUEUE, &command("unhandled", "Test.Unhandled", None, json!({}))).await;
        until("a gauge to change", async || {
            let metrics = api.get("/metrics").await.expect(200);
            metrics
                .text()
                .lines()
                .any(|line| line.starts_with("ackwell_fleet_backlog_commands") && line.ends_with(" 1"))
        })
        .await;
        assert!(number(&stage, BLOCKED).await > 0, "the requests have given up");
        lock.rollback().await.unwrap();
    };
    tokio::join!(slow, watch);
}
