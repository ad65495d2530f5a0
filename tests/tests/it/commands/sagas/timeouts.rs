//! Timeouts that a saga sets, moves and cancels.

use ackwell_messages::timeouts::Report;

use super::*;

#[tokio::test]
async fn a_timeout_is_reported_like_any_endpoints_and_fires_once_at_its_time() {
    let stage = scripted::stage().await;
    let workers = [start(&stage, "").await, start(&stage, "").await];
    let api = &workers[0].api;
    let set =
        json!({"set": [["far", HOUR, {"name": "far"}], ["second", 900, {"name": "2"}], ["first", 700, {"name": "1"}]]});
    tell(&stage, api, with_header(message("start", START, "a", set), "ackwell-tenant", "north")).await;
    let saga = has_seen(api, "a", &["start", "1", "2"]).await;
    assert_eq!(story(&saga), ["Started Set far Set second Set first", "Handled Fired first", "Handled Fired second"]);

    let pending = get(api, "/api/timeouts").await;
    let [far] = &pending.as_array().unwrap()[..] else { panic!("{pending}") };
    let far = timeout(api, far["timeout_id"].as_str().unwrap()).await;
    let shown =
        ["endpoint_name", "saga_type", "correlation_value", "management_address", "timeout_type"].map(|it| &far[it]);
    assert_eq!(shown, ["ackwell", SAGA, "a", "ackwell.SagaTimeouts", DUE]);
    assert_eq!((&far["saga_id"], &far["due_time"]), (&saga["id"], &saga["timeouts"][0]["due_time"]));

    let (set, fired) = (&saga["history"][0]["timeouts"][2], &saga["history"][1]);
    assert_eq!(timeout(api, set["id"].as_str().unwrap()).await["status"], "Triggered");
    let command = get(api, &format!("/api/commands/{}", fired["command_id"].as_str().unwrap())).await;
    assert_eq!([&command["parent_id"], &command["tenant"]], ["start", "north"]);
    let time = |value: &Value| ackwell_messages::time::parse(value.as_str().unwrap()).unwrap();
    assert!(time(&command["received_at"]) >= time(&set["due_time"]), "{command} {set}");
    assert_eq!(number(&stage, RUNS).await, 3);
    // Nothing has gone to a queue that may be someone else's.
    assert!(!api.get("/metrics").await.text().contains(r#"queue="Particular.ServiceControl",outcome="recorded""#));
}

#[tokio::test]
async fn a_change_by_the_saga_holds_even_if_the_timeout_fell_due_while_it_was_being_made() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    for (key, change, seen) in [
        ("canceled", json!({"cancel": ["t"]}), &["change", "last"][..]),
        ("moved", json!({"set": [["t", HOUR, {}]]}), &["change", "last"]),
        ("replaced", json!({"cancel": ["t"], "set": [["t", HOUR, {}]]}), &["change", "last"]),
        ("completed", json!({"complete": true}), &["last"]),
    ] {
        shut(&stage, key).await;
        let (mut change, stale) = (change, ignored_count(api, "stale_timeout").await);
        (change["name"], change["script"]) = ("change".into(), json!({"gate": key}));
        let first = message(
            key,
            START,
            key,
            json!({"name": "start", "set": [["t", 1, {"name": "fired"}]], "script": {"gate": "start"}}),
        );
        let again = message(&format!("{key}-again"), START, key, json!({"name": "last"}));
        // The timeout's command goes behind those that have been recorded before it is due.
        shut(&stage, "start").await;
        stage.publish_all(QUEUE, [first, message(&format!("{key}-change"), NEXT, key, change), again]).await;
        waits_for(api, &format!("{key}-again"), "Order").await;
        open(&stage, "start").await;
        saga_when(api, key, "to have its timeout in line", |saga| saga["unfinished"][2]["type"] == DUE).await;
        open(&stage, key).await;
        until("the timeout to be ignored", async || ignored_count(api, "stale_timeout").await == stale + 1).await;
        let expected = if key == "completed" { seen.to_vec() } else { [&["start"], seen].concat() };
        has_seen(api, key, &expected).await;
    }
    assert_eq!(timeout(api, &timeout_id(api, "moved", "t").await).await["version"], 2);
    assert_eq!(timeout(api, &timeout_id(api, "replaced", "t").await).await["version"], 1);
}

#[tokio::test]
async fn a_timeout_can_set_itself_again_and_one_that_is_rejected_has_fired() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let again = json!({"name": "1", "set": [["t", 0, {"script": {"end": "reject"}}]]});
    tell(&stage, api, message("start", START, "a", json!({"set": [["t", 0, again]]}))).await;
    let saga = saga_when(api, "a", "to have three entries", |saga| saga["history"][2].is_object()).await;
    assert_eq!(story(&saga), ["Started Set t", "Handled Fired t Set t", "Rejected Fired t"]);
    assert_eq!((&saga["state"]["seen"], &saga["timeouts"]), (&json!(["start", "1"]), &json!([])));
    assert_eq!(get(api, "/api/timeouts/counts").await, json!({"pending": 0, "overdue": 0, "failed": 0}));
}

#[tokio::test]
async fn a_timeout_whose_handler_fails_shows_as_failed_holds_its_saga_and_recovers_on_replay() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let failing = json!({"name": "t", "script": {"end": "give_up", "times": 1}});
    tell(&stage, api, message("start", START, "a", json!({"set": [["t", 1, failing], ["other", HOUR, {}]]}))).await;
    let id = timeout_id(api, "a", "t").await;
    until("the timeout to show as failed", async || get(api, "/api/timeouts/counts").await["failed"] == 1).await;
    stage.publish(QUEUE, &message("behind", NEXT, "a", json!({}))).await;
    waits_for(api, "behind", "Order").await;
    let canceled = ask(api, "cancel", &timeout_id(api, "a", "other").await, json!({"expected_version": 1})).await;
    assert_eq!(canceled["outcome"], "Applied");

    replay(api, &format!("{id}-1")).await;
    has_seen(api, "a", &["start", "t", "behind"]).await;
    assert_eq!(timeout(api, &id).await["status"], "Triggered");
    assert_eq!(get(api, "/api/timeouts/counts").await["failed"], 0);
}

#[tokio::test]
async fn a_timeout_that_no_worker_fires_shows_as_overdue() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "timeouts.overdue_after = '200ms'").await;
    let api = &worker.api;
    api.post_empty(&format!("/api/command-types/{DUE}/pause")).await;
    tell(&stage, api, message("start", START, "a", json!({"set": [["t", 1, {}]]}))).await;
    until("the timeout to be overdue", async || get(api, "/api/timeouts/counts").await["overdue"] == 1).await;
    assert_eq!(number(&stage, RUNS).await, 1);
}

#[tokio::test]
async fn another_queue_gets_the_reports_of_what_has_committed() {
    let stage = scripted::stage().await;
    stage.declare_queue("console").await;
    let worker = start(&stage, "sagas.report_to = 'console'").await;
    let api = &worker.api;
    tell(&stage, api, message("start", START, "a", json!({"set": [["x", HOUR, {}], ["y", HOUR, {}]]}))).await;
    let moved = json!({"cancel": ["y"], "set": [["x", 1, {"complete": true}]], "script": {"fail": 1}});
    stage.publish(QUEUE, &message("next", NEXT, "a", moved)).await;
    let mut kinds = Vec::new();
    for _ in 0..6 {
        let report = Report::decode(&stage.receive("console").await).unwrap().unwrap();
        assert_eq!(report.origin().management_address.as_deref(), Some("ackwell.SagaTimeouts"));
        kinds.push(report.type_name().trim_start_matches("NServiceBus.Saga"));
    }
    kinds.sort_unstable();
    let expected = [
        "Completed",
        "TimeoutCanceled",
        "TimeoutRequested",
        "TimeoutRequested",
        "TimeoutRescheduled",
        "TimeoutTriggered",
    ];
    assert_eq!((kinds, stage.depth("console").await), (expected.into(), 0));
}

#[tokio::test]
async fn a_timeout_does_not_overtake_a_message_that_the_broker_had_before_it_was_due() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    tell(&stage, api, message("start", START, "a", json!({"set": [["t", HOUR, {"name": "due"}]]}))).await;

    // As after an outage, or while the queue's consumer is frozen.
    let mut stalled = stage.db().begin().await.unwrap();
    ackwell_store::queue::lock_ingest(&mut stalled, QUEUE).await.unwrap();
    stage.publish(QUEUE, &message("paid", NEXT, "a", json!({"name": "paid"}))).await;
    sql(&stage, "update ackwell.saga_timers set due_time = now()").await;
    let unsent = "select count(*) from ackwell.saga_timers where not is_sent";
    until("the timeout to be sent", async || number(&stage, unsent).await == 0).await;
    stalled.rollback().await.unwrap();
    has_seen(api, "a", &["start", "paid", "due"]).await;
}
