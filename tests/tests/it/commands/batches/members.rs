//! Batches whose members all complete.

use super::*;

#[tokio::test]
async fn then_gets_the_results_in_order_once_the_last_member_has_completed() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    shut(&stage, "gate").await;
    let members = json!([
        {"id": "slow", "script": {"gate": "gate", "result": 1}},
        {"script": {"fail": 1, "result": {"two": 2}}},
        {"type": HEAVY, "script": {"effect": "own", "result": "3"}},
        {"headers": {"ackwell-aggregate": "a", "ackwell-delay": "10ms"}},
    ]);
    start_batch(&stage, "doc", members).await;
    let running = shows(api, "doc", "Running 3+0/4").await;
    assert_eq!(
        [&running["members"][0]["status"], &running["members"][2]["result"], &running["parent_id"]],
        ["Pending", "3", "doc"]
    );
    folded(&stage).await;
    api.get("/api/commands/doc-then").await.expect(404);
    open(&stage, "gate").await;
    assert_eq!(read_by(api, "doc-then").await, json!([1, {"two": 2}, "3", null]));
    shows(api, "doc", "Completed 4+0/4").await;
    api.get("/api/commands/doc-failure").await.expect(404);
    assert_eq!(get(api, "/api/commands/slow").await["batch_id"], "doc");
    assert_eq!(get(api, "/api/commands/doc").await.get("batch_id"), None);
    let page = get(api, "/api/batches/doc?page=2&per_page=1").await;
    assert_eq!((page["members"].as_array().unwrap().len(), &page["members"][0]["result"]), (1, &json!({"two": 2})));
    assert_eq!(get(api, "/api/batches?status=completed").await[0]["id"], "doc");
    assert_eq!(get(api, "/api/batches?status=running").await, json!([]));
}

#[tokio::test]
async fn then_is_sent_once_for_no_members_and_for_members_that_end_together() {
    let stage = scripted::stage().await;
    stage.declare_queue("thens").await;
    let workers = [start(&stage, "").await, start(&stage, "").await, start(&stage, "").await];
    // With no id of its own, a callback that was sent twice would not be dropped as a duplicate.
    let batch = |n: usize| {
        let then = json!({"queue": "thens", "script": n});
        let script = json!({"effect": if n.is_multiple_of(2) { "own" } else { "buffered" }, "batch": {"id": n.to_string(), "more": n % 5, "then": then}});
        command(&format!("start-{n}"), STEP, None, script)
    };
    stage.publish_all(QUEUE, (0..100).map(batch)).await;
    let mut thens = Vec::new();
    for _ in 0..100 {
        let then = stage.receive("thens").await;
        assert_eq!(then.headers.text("ackwell-batch").unwrap().as_bytes(), then.body);
        thens.push(then.body);
    }
    thens.sort();
    thens.dedup();
    assert_eq!((thens.len(), &workers[0].api.all_ended(300).await["completed"]), (100, &json!(300)));
    folded(&stage).await;
    until("the outbox to be empty", async || number(&stage, "select count(*) from ackwell.outbox").await == 0).await;
    assert_eq!(stage.depth("thens").await, 0);
}

#[tokio::test]
async fn a_member_that_ends_before_the_rest_are_recorded_does_not_end_the_batch() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    // A heavy member goes through the broker. To the worker, this refusal to record it is an outage.
    let hold = "create function hold() returns trigger language plpgsql as $$ begin
                    if new.heavy and exists (select from gates) then raise sqlstate '57P03'; end if;
                    return new;
                end $$;
                create trigger hold before insert on ackwell.commands for each row execute function hold()";
    sql(&stage, hold).await;
    shut(&stage, "heavy").await;
    start_batch(
        &stage,
        "doc",
        json!([{"script": {"result": 1}}, {"id": "late", "type": HEAVY, "script": {"result": 2}}]),
    )
    .await;
    shows(api, "doc", "Running 1+0/2").await;
    folded(&stage).await;
    api.get("/api/commands/late").await.expect(404);
    api.get("/api/commands/doc-then").await.expect(404);
    open(&stage, "heavy").await;
    assert_eq!(read_by(api, "doc-then").await, json!([1, 2]));
}

#[tokio::test]
async fn members_add_members() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let leaf = json!({"script": {"result": 3, "sleep_ms": 200}});
    let middle = json!({"script": {"result": 2, "effect": "own", "batch": {"members": [leaf]}}});
    // The first attempt adds nothing, as it fails.
    start_batch(&stage, "tree", json!([{"script": {"result": 1, "fail": 1, "batch": {"members": [middle]}}}])).await;
    assert_eq!(read_by(api, "tree-then").await, json!([1, 2, 3]));
    shows(api, "tree", "Completed 3+0/3").await;
}

#[tokio::test]
async fn a_large_batch_on_many_workers_ends_although_its_row_is_locked_and_its_members_expire() {
    let stage = scripted::stage().await;
    let mut workers = Vec::new();
    for _ in 0..8 {
        workers.push(start(&stage, "retention.commands = '1s'\ndatabase_connections = 6").await);
    }
    let api = &workers[0].api;
    shut(&stage, "first").await;
    shut(&stage, "last").await;
    let members =
        json!([{"script": {"gate": "first", "batch": {"more": 3000}}}, {"script": {"gate": "last", "result": "last"}}]);
    let mut script = starting("large", members);
    script["batch"]["then"]["script"]["notify"] = "done".into();
    stage.declare_queue("done").await;
    stage.publish(QUEUE, &command("large", STEP, None, script)).await;
    shows(api, "large", "Running 0+0/2").await;
    folded(&stage).await;

    // No member needs the batch's row.
    let mut lock = stage.db().begin().await.unwrap();
    sqlx::query("select from ackwell.batches for update").execute(&mut *lock).await.unwrap();
    open(&stage, "first").await;
    shows(api, "large", "Running 3001+0/3002").await;
    lock.rollback().await.unwrap();
    until("the members' commands to expire", async || {
        number(&stage, "select count(*) from ackwell.commands").await == 1
    })
    .await;
    open(&stage, "last").await;
    stage.receive("done").await;

    let rows = "select (select count(*) from ackwell.batches) + (select count(*) from ackwell.batch_members)";
    until("the batch to expire", async || number(&stage, rows).await == 0).await;
    api.get("/api/batches/large").await.expect(404);
}

#[tokio::test]
async fn other_commands_end_while_a_large_batch_is_being_recorded() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.grace = '30s'").await;
    let hold = "create function hold() returns trigger language plpgsql as $$ begin
                    perform pg_advisory_xact_lock(7);
                    return null;
                end $$;
                create trigger hold before insert on ackwell.batch_members execute function hold()";
    sql(&stage, hold).await;
    let waiting =
        "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'advisory'";
    for (id, effect) in [("plain", Value::Null), ("with-sql", "buffered".into())] {
        let mut lock = stage.db().begin().await.unwrap();
        sqlx::query("select pg_advisory_xact_lock(7)").execute(&mut *lock).await.unwrap();
        let script = json!({"effect": effect, "batch": {"id": id, "more": 1001}});
        stage.publish(QUEUE, &command(id, STEP, None, script)).await;
        until("the batch's commit to wait", async || number(&stage, waiting).await == 1).await;

        let other = format!("beside-{id}");
        stage.publish(QUEUE, &command(&other, STEP, None, json!({ "effect": effect }))).await;
        ends_as(&worker.api, &other, "Completed", 1).await;
        lock.rollback().await.unwrap();
        shows(&worker.api, id, "Completed 1001+0/1001").await;
    }
}

#[tokio::test]
async fn members_are_added_once_if_the_reply_to_their_commit_is_lost() {
    let stage = scripted::stage().await;
    let proxy = Proxy::before(&stage.database_url()).await;
    let settings = format!("database_url = '{}'\ncommands = {{ grace = '30s', max_attempts = 1 }}", proxy.url());
    let worker = start(&stage, &settings).await;
    hold_commits(&stage, &["ackwell.batch_members"], "new.command_id").await;
    shut(&stage, "first").await;
    shut(&stage, "added").await;
    shut(&stage, "run-first").await;
    let added = json!({"id": "added", "script": {"result": 2}});
    let first = json!({"id": "first", "script": {"gate": "run-first", "result": 1, "batch": {"members": [added]}}});
    start_batch(&stage, "doc", json!([first])).await;
    for member in ["first", "added"] {
        lose_reply_to_commit(&stage, &proxy, member).await;
        open(&stage, "run-first").await;
    }
    worker.running.ready().await;
    assert_eq!(read_by(&worker.api, "doc-then").await, json!([1, 2]));
    shows(&worker.api, "doc", "Completed 2+0/2").await;
    for id in ["doc", "first", "added"] {
        ends_as(&worker.api, id, "Completed", 1).await;
    }
    assert_eq!(number(&stage, "select count(*) from ackwell.failures").await, 0);
}
