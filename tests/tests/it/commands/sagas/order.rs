//! Which saga a message reaches, in what order, and what commits with it.

use super::*;

#[tokio::test]
async fn a_thousand_messages_to_one_saga_run_one_after_another_and_two_starts_make_one_saga() {
    let stage = scripted::stage().await;
    let workers = [start(&stage, "").await, start(&stage, "").await];
    let ids = Vec::from_iter((0..1000).map(|n| n.to_string()));
    let kind = |n: usize| if n % 100 < 2 { START } else { NEXT };
    let quick = json!({"script": {"unrecorded": true}});
    stage.publish_all(QUEUE, ids.iter().enumerate().map(|(n, id)| message(id, kind(n), "a", quick.clone()))).await;
    let api = &workers[0].api;
    assert_eq!(api.all_ended(1000).await["completed"], 1000);
    let saga = has_seen(api, "a", &Vec::from_iter(ids.iter().map(String::as_str))).await;
    assert_eq!(number(&stage, "select count(*) from ackwell.sagas").await, 1);
    let costs = "select max(attempts) || ' ' || max(conflicts) from ackwell.command_outcomes";
    assert_eq!(texts(&stage, costs).await, ["1 0"]);
    let history = saga["history"].as_array().unwrap();
    assert_eq!((history.len(), &saga["history_omitted"]), (200, &json!(800)));
    assert_eq!([&history[0]["command_id"], &history[199]["command_id"]], ["800", "999"]);
}

#[tokio::test]
async fn messages_before_the_start_let_it_pass_and_then_run_in_the_order_of_their_arrival() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    for (key, effect) in [("a", "buffered"), ("b", "own")] {
        let ids = ["early-1", "early-2", "start", "late"].map(|name| format!("{key}-{name}"));
        stage.publish_all(QUEUE, ids[..2].iter().map(|id| message(id, NEXT, key, json!({})))).await;
        assert!(waits_for(api, &ids[1], "Saga").await["until"].is_string());
        let first = message(&ids[2], START, key, json!({"script": {"effect": effect}}));
        stage.publish_all(QUEUE, [first, message(&ids[3], NEXT, key, json!({}))]).await;
        has_seen(api, key, &[&ids[2], &ids[0], &ids[1], &ids[3]]).await;
        ends_as(api, &ids[0], "Completed", 1).await;
    }

    // Here all arrive together, so one claim takes them.
    let together = [("c-1", NEXT), ("c-2", NEXT), ("c-start", START), ("c-3", NEXT)];
    stage.publish_all(QUEUE, together.map(|(id, kind)| message(id, kind, "c", json!({})))).await;
    has_seen(api, "c", &["c-start", "c-1", "c-2", "c-3"]).await;
}

#[tokio::test]
async fn a_message_whose_saga_never_starts_fails_with_the_cause_and_holds_nothing() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "sagas.wait_for_start = '300ms'").await;
    let api = &worker.api;
    let early = [("waits", NEXT), ("strict", STRICT), ("optional", OPTIONAL)];
    stage.publish_all(QUEUE, early.map(|(id, kind)| message(id, kind, "a", json!({})))).await;
    assert_says(
        &ends_as(api, "waits", "Failed", 0).await["error"],
        "`Tally` with the key `a` did not start within 300ms",
    );
    assert_says(&ends_as(api, "strict", "Failed", 0).await["error"], "has not started");
    assert_eq!(failure_kind(api, "waits").await, "Ackwell.SagaNotFound");
    assert_says(&ends_as(api, "optional", "Completed", 1).await["result"]["ignored"], "has not started");
    assert_eq!(ignored_count(api, "not_found").await, 1);

    tell(&stage, api, message("start", START, "a", json!({}))).await;
    replay(api, "waits").await;
    has_seen(api, "a", &["start", "waits"]).await;
}

#[tokio::test]
async fn a_message_that_waits_for_its_saga_can_be_canceled_and_can_expire() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "metrics.sample_interval = '100ms'").await;
    let api = &worker.api;
    let expiring = with_header(message("expiring", NEXT, "a", json!({})), "ackwell-expires", "1s");
    stage
        .publish_all(
            QUEUE,
            [message("canceled", NEXT, "a", json!({})), expiring, message("kept", NEXT, "a", json!({}))],
        )
        .await;
    waits_for(api, "kept", "Saga").await;
    // More workers would not help it, so it is no backlog.
    until("the gauges", async || api.get("/metrics").await.text().contains("ackwell_fleet_delayed_commands 2")).await;
    post(api, "/api/commands/canceled/cancel").await;
    assert_eq!(ends_as(api, "canceled", "Canceled", 0).await["canceled_because"], "Operator");
    assert_eq!(ends_as(api, "expiring", "Canceled", 0).await["canceled_because"], "Expired");
    tell(&stage, api, message("start", START, "a", json!({}))).await;
    has_seen(api, "a", &["start", "kept"]).await;
}

#[tokio::test]
async fn a_worker_that_saw_a_delayed_message_fall_due_does_not_end_the_wait_that_it_has_begun_since() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    stage.publish(QUEUE, &with_header(message("early", NEXT, "a", json!({})), "ackwell-delay", "1h")).await;
    waits_for(api, "early", "DueTime").await;
    // The worker finds it due, and waits for a lock. This transaction stands for another worker, which runs and parks it.
    let mut other = stage.db().begin().await.unwrap();
    const COMMAND_LANES: i32 = 0x41CB_0004;
    let lanes = "select pg_advisory_xact_lock($1, bucket) from generate_series(0, 1023) bucket";
    sqlx::query(lanes).bind(COMMAND_LANES).execute(&mut *other).await.unwrap();
    sql(&stage, "update ackwell.command_queue set due_at = now()").await;
    until_at_least(&stage, 1, BLOCKED).await;
    let park = "update ackwell.command_queue set state = 'parked', parked = true, due_at = now() + interval '1 day'";
    sqlx::query(park).execute(&mut *other).await.unwrap();
    other.commit().await.unwrap();

    tell(&stage, api, message("probe", OPTIONAL, "a", json!({}))).await;
    assert_eq!(get(api, "/api/commands/early").await["waiting_for"]["reason"], "Saga");
}

#[tokio::test]
async fn a_message_after_the_completion_is_ignored_and_counted_and_a_start_begins_anew() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    tell(&stage, api, message("start", START, "a", json!({}))).await;
    tell(&stage, api, message("end", NEXT, "a", json!({"complete": true}))).await;
    let late = tell(&stage, api, message("late", NEXT, "a", json!({}))).await;
    assert_says(&late["result"]["ignored"], "has completed");
    assert_eq!(ignored_count(api, "completed").await, 1);
    stage.publish(QUEUE, &message("strict", STRICT, "a", json!({}))).await;
    assert_says(&ends_as(api, "strict", "Failed", 0).await["error"], "has completed");
    let first = has_seen(api, "a", &["start", "end"]).await;
    assert_eq!(
        (story(&first), &first["status"]),
        (["Started", "Handled", "Ignored"].map(String::from).into(), &json!("Completed"))
    );
    assert_eq!(get(api, "/api/sagas").await, json!([]));

    tell(&stage, api, message("again", START, "a", json!({}))).await;
    let second = has_seen(api, "a", &["again"]).await;
    assert_ne!(second["id"], first["id"]);
    for query in ["", "type=Tally", "key=a", "type=Tally&key=a"] {
        let open = get(api, &format!("/api/sagas?{query}")).await;
        assert_eq!((open.as_array().unwrap().len(), &open[0]["id"]), (1, &second["id"]), "{query}");
    }
    assert_eq!(get(api, "/api/sagas?status=completed").await[0]["id"], first["id"]);
    assert_eq!(get(api, "/api/sagas?key=b").await, json!([]));
}

#[tokio::test]
async fn state_and_timeouts_commit_with_the_other_effects_or_not_at_all() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.max_attempts = 1").await;
    let api = &worker.api;
    let with = |script: Value| json!({"set": [["t", HOUR, {}]], "script": script});
    stage.publish(QUEUE, &message("no-start", START, "a", with(json!({"end": "reject"})))).await;
    ends_as(api, "no-start", "Rejected", 1).await;
    assert_eq!(number(&stage, "select count(*) from ackwell.sagas").await, 0);

    tell(&stage, api, message("start", START, "a", json!({}))).await;
    stage.publish(QUEUE, &message("rejected", NEXT, "a", with(json!({"end": "reject"})))).await;
    stage.publish(QUEUE, &message("broken", NEXT, "a", with(json!({"sql": "insert into later values (1)"})))).await;
    stage.publish(QUEUE, &message("behind", NEXT, "a", json!({}))).await;
    ends_as(api, "broken", "Failed", 1).await;
    waits_for(api, "behind", "Order").await;
    let held = has_seen(api, "a", &["start"]).await;
    assert_eq!((story(&held), &held["timeouts"]), (vec!["Started".to_owned(), "Rejected".into()], &json!([])));
    assert_eq!([&held["unfinished"][0]["status"], &held["unfinished"][1]["status"]], ["Failed", "Waiting"]);
    assert_eq!(get(api, "/api/timeouts").await, json!([]));

    sql(&stage, "create table later (n int)").await;
    replay(api, "broken").await;
    assert_eq!(has_seen(api, "a", &["start", "broken", "behind"]).await["timeouts"][0]["name"], "t");
}

#[tokio::test]
async fn a_worker_with_no_sagas_starts_one_from_the_receipt_of_a_worker_that_was_killed() {
    let stage = scripted::stage().await;
    let killed =
        WorkerProcess::spawn_with(env!("CARGO_BIN_EXE_scripted"), &stage.settings("commands.grace = '1h'"), |it| {
            it.env("SCRIPTED_DATABASE_URL", stage.database_url()).env("SCRIPTED_SAGAS", "1");
        });
    let api = killed.ready().await;
    stage.publish(QUEUE, &message("early", NEXT, "a", json!({}))).await;
    waits_for(&api, "early", "Saga").await;
    let mut lock = stage.db().begin().await.unwrap();
    sqlx::query("lock ackwell.command_outcomes in share mode").execute(&mut *lock).await.unwrap();
    let body = json!({"set": [["t", 1, {"name": "t"}]], "script": {"effect": "own"}});
    stage.publish(QUEUE, &message("start", START, "a", body)).await;
    until_at_least(&stage, 1, "select count(*) from ackwell.command_receipts").await;
    until_at_least(&stage, 1, BLOCKED).await;
    killed.kill().await;
    end_blocked_sessions(&stage).await;
    lock.rollback().await.unwrap();
    assert_eq!(number(&stage, "select count(*) from ackwell.sagas").await, 0);

    let plain = super::super::start(&stage, "").await;
    has_seen(&plain.api, "a", &["start"]).await;
    let worker = start(&stage, "").await;
    has_seen(&worker.api, "a", &["start", "early", "t"]).await;
    assert_eq!(number(&stage, "select count(*) from runs where id = 'start'").await, 1);
}

#[tokio::test]
async fn a_completed_saga_expires_with_all_that_is_stored_about_it_and_an_open_one_stays() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "retention.commands = '1s'").await;
    let api = &worker.api;
    let starts =
        ["open", "done"].map(|key| message(key, START, key, json!({"set": [["t", HOUR, {"complete": true}]]})));
    stage.publish_all(QUEUE, starts).await;
    ask(api, "trigger", &timeout_id(api, "done", "t").await, json!({"expected_version": 1})).await;
    let rows = "select concat_ws(' ', (select count(*) from ackwell.sagas), (select count(*) from ackwell.saga_history),
                                      (select count(*) from ackwell.saga_timers), (select count(*) from ackwell.saga_answers))";
    until("the completed saga to expire", async || texts(&stage, rows).await == ["1 1 1 0"]).await;
    has_seen(api, "open", &["open"]).await;
}
