//! The fleet at a glance, and over time.

use ackwell_tests::{Api, Stage, eventually};
use serde_json::{Value, json};

use super::{COMMANDS, GOOD, REPORTS, command, failure, overdue_report, overview_when, start};

fn kinds(overview: &Value) -> Value {
    overview["attention"].as_array().into_iter().flatten().map(|item| item["kind"].clone()).collect()
}

#[tokio::test]
async fn what_needs_attention_is_listed_most_urgent_first() {
    let stage = Stage::new().await;
    let (_worker, api) = start(&stage, "alerts.stalled_after = '1ms'").await;
    let calm = overview_when(&api, "the worker to count", |overview| overview["workers"] == 1).await;
    assert_eq!(calm["attention"], json!([]));

    api.post_empty("/api/command-types/Resting/pause").await.expect(202);
    let mut delayed = command("delayed", "Later");
    delayed.headers.set("ackwell-delay", "1h");
    stage.publish_all(COMMANDS, [command("paused", "Resting"), delayed]).await;
    let by_design = overview_when(&api, "two commands to wait", |overview| overview["commands"]["waiting"] == 2).await;
    assert_eq!(kinds(&by_design), json!(["paused_type"]));
    assert_eq!(
        [&by_design["commands"]["backlog"], &by_design["commands"]["oldest_waiting_seconds"]],
        [&json!(1), &json!(0.0)]
    );

    stage.publish(COMMANDS, &command("orphan", "Nobody.Handles")).await;
    stage.publish_all("error", [failure("a", "Boom"), failure("b", "Boom")]).await;
    stage.publish(REPORTS, &overdue_report("Requested")).await;
    let expected =
        json!(["stalled_backlog", "missing_handler", "unresolved_failures", "overdue_timeouts", "paused_type"]);
    let troubled = overview_when(&api, "every trouble", |overview| {
        kinds(overview) == expected && overview["unresolved_failures"] == 2
    })
    .await;
    assert_eq!(troubled["attention"][0]["urgency"], "critical");
    assert_eq!(troubled["attention"][1]["subject"], "Nobody.Handles");
    assert_eq!(troubled["attention"][2]["text"], "2 failures are unresolved");
    assert_eq!(troubled["timeouts"], json!({"pending": 0, "overdue": 1, "failed": 0}));
}

#[tokio::test]
async fn a_queue_that_is_not_adopted_shows_its_depth_and_the_remedy() {
    let stage = Stage::new().await;
    stage.declare_queue("error").await;
    stage.publish_all("error", [failure("a", "Boom"), failure("b", "Boom")]).await;
    let (_worker, api) = start(&stage, "").await;

    let error_queue = |overview: &Value| overview["queues"][3].clone();
    let overview = overview_when(&api, "the queue's depth and notice", |overview| {
        error_queue(overview)["messages"] == 2 && error_queue(overview)["not_consumed"].is_string()
    })
    .await;
    assert_eq!([&error_queue(&overview)["name"], &error_queue(&overview)["consumers"]], [&json!("error"), &json!(0)]);
    assert_eq!(kinds(&overview), json!(["queue_not_consumed"]));
    assert!(overview["attention"][0]["text"].as_str().unwrap().contains("`queues.adopt`"), "{overview}");
    assert_eq!(overview["commands"]["queued"], 0);
}

/// What a series says has completed and failed, in all.
async fn totals(api: &Api, query: &str) -> [f64; 2] {
    let series = api.get(&format!("/api/overview/series{query}")).await.expect(200).json();
    ["completed_per_second", "failed_per_second"].map(|rate| {
        let count = |point: &Value| point[rate].as_f64().unwrap() * point["seconds"].as_f64().unwrap();
        series["points"].as_array().unwrap().iter().map(count).sum::<f64>().round()
    })
}

#[tokio::test]
async fn the_series_counts_each_command_of_the_fleet_once_though_its_record_expires() {
    let stage = Stage::new().await;
    let settings = "retention.commands = '1ms'";
    let ((_first, api), (_second, other)) = (start(&stage, settings).await, start(&stage, settings).await);
    eventually("a first sample", async || api.get("/api/overview/series").await.json()["points"].get(0).cloned()).await;

    stage.publish_all(COMMANDS, (0..9).map(|n| command(&n.to_string(), if n < 7 { GOOD } else { "Bad" }))).await;
    eventually("all to end", async || (totals(&api, "").await == [7.0, 2.0]).then_some(())).await;
    let expired = overview_when(&api, "the records to expire", |overview| overview["commands"]["completed"] == 0).await;
    let at = |value: &Value| ackwell_messages::time::parse(value["at"].as_str().unwrap()).unwrap();
    eventually("a later sample, with the failures", async || {
        let last = api.get("/api/overview/series").await.json()["points"].as_array()?.last()?.clone();
        (at(&last) > at(&expired) && last["unresolved_failures"] == 2).then_some(())
    })
    .await;
    for query in ["?range=10m&points=1000", "?range=24h&points=1"] {
        assert_eq!(totals(&other, query).await, [7.0, 2.0], "{query}");
    }
    for (query, name) in [("range=25h", "range"), ("range=5", "range"), ("points=0", "points"), ("points=x", "points")]
    {
        let reply = api.get(&format!("/api/overview/series?{query}")).await.expect(400);
        assert!(reply.text().contains(&format!("`{name}`")), "{}", reply.text());
    }
}

#[tokio::test]
async fn permits_are_counted_across_the_fleet_and_waiting_for_one_is_no_stall() {
    let stage = Stage::new().await;
    let settings = "heavy = { cluster_limit = 2, concurrency = 1 }\ncommands.shutdown_timeout = '1ms'";
    let ((first, api), (second, _)) = (start(&stage, settings).await, start(&stage, settings).await);

    stage.publish_all(COMMANDS, (0..5).map(|n| command(&n.to_string(), "Render"))).await;
    let overview = overview_when(&api, "both permits to be taken", |overview| {
        overview["permits_in_use"] == 2 && overview["commands"]["running"] == 2 && overview["commands"]["backlog"] == 3
    })
    .await;
    assert_eq!([&overview["permit_limit"], &overview["commands"]["oldest_waiting_seconds"]], [&json!(2), &json!(0.0)]);
    tokio::try_join!(first.stop(), second.stop()).unwrap();
}

#[tokio::test]
async fn a_long_queue_is_sampled_and_what_is_rare_in_it_still_shows() {
    let stage = Stage::new().await;
    let mut db = stage.db().acquire().await.unwrap();
    ackwell_store::schema::migrate(&mut db, "ackwell").await.unwrap();
    let fill = "insert into ackwell.command_types (key, name) values (1, 'Delayed'), (2, 'Orphan');
        insert into ackwell.command_queue (seq, position, type_key, queued_at, size, class, routed, state)
        select n, 0, 1, now() + interval '1 day', 0, 0, true, 'delayed' from generate_series(1, 200000) n;
        update ackwell.command_queue set state = 'held' where seq = 1000;
        insert into ackwell.command_outcomes (seq, attempts, conflicts, crashes, status) values (1000, 1, 0, 0, 'Failed');
        update ackwell.command_queue set state = 'running', worker = gen_random_uuid() where seq = 2000;
        update ackwell.command_queue
        set type_key = 2, state = 'ready', queued_at = now(), available_at = now() - interval '1 hour' where seq = 3000;
        analyze ackwell.command_queue";
    sqlx::raw_sql(fill).execute(&mut *db).await.unwrap();

    let mut tx = stage.db().begin().await.unwrap();
    let reading = ackwell_store::overview::read(&mut tx).await.unwrap();
    let read = "select seq_tup_read + idx_tup_fetch from pg_stat_xact_user_tables where relname = 'command_queue'";
    let rows_read: i64 = sqlx::query_scalar(read).fetch_one(&mut *tx).await.unwrap();
    assert!(rows_read < 150_000, "it read {rows_read} rows");
    assert!((160_000..240_000).contains(&reading.waiting) && reading.oldest_waiting_seconds >= 3600.0, "{reading:?}");
    assert_eq!((reading.running, reading.held, reading.unhandled_types), (1, 1, vec!["Orphan".to_owned()]));

    sqlx::query("delete from ackwell.command_queue where seq > 5000").execute(&mut *tx).await.unwrap();
    assert_eq!(ackwell_store::overview::read(&mut tx).await.unwrap().waiting, 4998);
}
