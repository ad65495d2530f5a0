//! An operator's requests, through the fleet's own satellite queue.

use ackwell_messages::timeouts::{Change, ChangeRequest, Reason, Report};
use uuid::Uuid;

use super::*;

const SATELLITE: &str = "ackwell.SagaTimeouts";

/// Starts the saga with this key, and returns the id of its one timeout.
async fn with_timeout(stage: &Stage, api: &Api, key: &str, millis: u64, body: Value) -> String {
    tell(stage, api, message(key, START, key, json!({"set": [["t", millis, body]]}))).await;
    saga(api, key).await["history"][0]["timeouts"][0]["id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn an_operator_reschedules_triggers_and_cancels() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let id = with_timeout(&stage, api, "a", HOUR, json!({"name": "old"})).await;
    let later = json!({"expected_version": 1, "due_time": "2030-01-01T00:00:00Z", "payload": r#"{"name": "new"}"#});
    assert_eq!(ask(api, "reschedule", &id, later).await["outcome"], "Applied");
    assert_eq!(saga(api, "a").await["timeouts"][0]["due_time"], "2030-01-01T00:00:00Z");
    assert_eq!(timeout(api, &id).await["due_time"], "2030-01-01T00:00:00Z");
    assert_eq!(ask(api, "trigger", &id, json!({"expected_version": 2})).await["outcome"], "Applied");
    let saga = has_seen(api, "a", &["a", "new"]).await;
    assert_eq!(story(&saga), ["Started Set t", "Operator Moved t", "Operator Moved t", "Handled Fired t"]);

    let id = with_timeout(&stage, api, "b", HOUR, json!({})).await;
    assert_eq!(ask(api, "cancel", &id, json!({"expected_version": 1})).await["outcome"], "Applied");
    assert_eq!(timeout(api, &id).await["status"], "Canceled");
    assert_eq!(number(&stage, "select count(*) from ackwell.saga_timers").await, 0);
}

#[tokio::test]
async fn a_change_holds_for_a_timeout_that_is_in_line_and_is_rejected_for_one_that_runs() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    shut(&stage, "gate").await;
    let running = json!({"name": "running", "script": {"gate": "gate"}});
    tell(&stage, api, message("start", START, "a", json!({"set": [["running", 1, running], ["next", 2, {}]]}))).await;
    let (running, next) = (timeout_id(api, "a", "running").await, timeout_id(api, "a", "next").await);
    at_gate(api, &format!("{running}-1")).await;
    waits_for(api, &format!("{next}-1"), "Order").await;
    let refused = ask(api, "cancel", &running, json!({"expected_version": 1})).await;
    assert_eq!([&refused["outcome"], &refused["reason"]], ["Rejected", "TimeoutNotFound"]);
    assert_eq!(ask(api, "cancel", &next, json!({"expected_version": 1})).await["outcome"], "Applied");
    ends_as(api, &format!("{next}-1"), "Canceled", 0).await;
    open(&stage, "gate").await;
    has_seen(api, "a", &["start", "running"]).await;
}

#[tokio::test]
async fn a_change_to_a_timeout_that_has_failed_lets_its_saga_go_on() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let mended = json!({"expected_version": 1, "due_time": "2020-01-01T00:00:00Z", "payload": r#"{"name": "mended"}"#});
    for (verb, request, seen) in [
        ("cancel", json!({"expected_version": 1}), &["cancel", "behind"][..]),
        ("reschedule", mended, &["reschedule", "behind", "mended"]),
    ] {
        let id = with_timeout(&stage, api, verb, 1, json!({"script": {"end": "give_up"}})).await;
        let (failed, behind) = (format!("{id}-1"), format!("behind-{verb}"));
        ends_as(api, &failed, "Failed", 1).await;
        stage.publish(QUEUE, &message(&behind, NEXT, verb, json!({"name": "behind"}))).await;
        waits_for(api, &behind, "Order").await;
        assert_eq!(ask(api, verb, &id, request).await["outcome"], "Applied");
        assert_ne!(get(api, &format!("/api/commands/{behind}")).await["waiting_for"]["reason"], "Order");
        has_seen(api, verb, seen).await;

        // Its failure is still listed, and a replay does no harm.
        replay(api, &failed).await;
        assert_says(&ends_as(api, &failed, "Completed", 1).await["result"]["ignored"], "no longer pending");
    }
}

#[tokio::test]
async fn a_change_to_a_timeout_that_waits_for_a_retry_or_a_handler_lets_its_saga_go_on() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.retry_delay = '1h'").await;
    let api = &worker.api;
    for (key, reason) in [(DUE, "Retry"), ("Misspelt", "NoHandler")] {
        let body = json!({"set": [["t", 1, {"script": {"fail": 1}}]], "set_type": key});
        tell(&stage, api, message(key, START, key, body)).await;
        let id = timeout_id(api, key, "t").await;
        waits_for(api, &format!("{id}-1"), reason).await;
        assert_eq!(ask(api, "cancel", &id, json!({"expected_version": 1})).await["outcome"], "Applied");
        assert_eq!(get(api, &format!("/api/commands/{id}-1")).await["status"], "Canceled");
        tell(&stage, api, message(reason, NEXT, key, json!({}))).await;
    }
}

#[tokio::test]
async fn of_a_timeout_and_a_change_at_the_same_moment_exactly_one_wins() {
    let stage = scripted::stage().await;
    let workers = [start(&stage, "").await, start(&stage, "").await];
    let api = &workers[0].api;
    let race = async |n: u64| {
        let (key, verb) = (n.to_string(), ["cancel", "reschedule"][n as usize % 2]);
        let id =
            with_timeout(&stage, api, &key, 300, json!({"name": "fired", "script": {"sleep_ms": n % 3 * 10}})).await;
        // The first of these come long before the due time, and the last long after it.
        tokio::time::sleep(std::time::Duration::from_millis(n * 6)).await;
        let mut body = json!({"expected_version": 1, "due_time": "2030-01-01T00:00:00Z"});
        body.as_object_mut().unwrap().retain(|name, _| verb == "reschedule" || name != "due_time");
        let reply = api.post(&format!("/api/timeouts/{id}/{verb}"), body).await;
        assert!([202, 422].contains(&reply.status), "{}", reply.text());
        (key, id, reply.json()["operation_id"].as_str().map(str::to_owned))
    };
    let mut races = Vec::new();
    for round in 0..6 {
        races.extend(futures_util::future::join_all((0..10).map(|n| race(n * 6 + round))).await);
    }
    let open = "select (select count(*) from ackwell.command_queue)
                       + (select count(*) from ackwell.saga_timers where due_time < '2030-01-01Z')";
    until("all to be decided", async || number(&stage, open).await == 0).await;
    for (key, id, operation) in races {
        let mut is_applied = false;
        if let Some(operation) = operation {
            let path = format!("/api/operations/{operation}");
            until("the operation to end", async || get(api, &path).await["outcome"] != "Pending").await;
            is_applied = get(api, &path).await["outcome"] == "Applied";
        }
        let runs = sqlx::query_scalar("select count(*) from runs where id = $1").bind(format!("{id}-1"));
        let runs: i64 = runs.fetch_one(stage.db()).await.unwrap();
        assert_eq!(runs, i64::from(!is_applied), "{key}");
        has_seen(api, &key, &[&key, "fired"][..2 - usize::from(is_applied)]).await;
        assert_eq!(timeout(api, &id).await["status"] == "Triggered", !is_applied, "{key}");
    }
}

#[tokio::test]
async fn a_request_that_comes_twice_gets_its_first_answer_and_a_stale_one_a_rejection() {
    let stage = scripted::stage().await;
    stage.declare_queue("console").await;
    let worker = start(&stage, "sagas.report_to = 'console'").await;
    let api = &worker.api;
    let timeout_id = with_timeout(&stage, api, "a", HOUR, json!({})).await;
    let answer = async || Report::decode(&stage.receive("console").await).unwrap().unwrap();
    let saga_id = answer().await.origin().saga_id;
    let change = Change::Reschedule { due_time: "2030-01-01T00:00:00Z".parse().unwrap(), payload: None };
    let request = ChangeRequest {
        operation_id: Uuid::now_v7(),
        saga_type: SAGA.into(),
        saga_id,
        timeout_id,
        expected_version: 1,
        change,
    };
    let sent = request.encode(SATELLITE).unwrap().message;
    stage.publish_all(SATELLITE, [&sent, &sent]).await;
    let first = answer().await;
    assert_eq!((first.schedule().unwrap().version, &answer().await), (2, &first));
    stage.publish(SATELLITE, &sent).await;
    assert_eq!(answer().await, first);

    for (request, expected) in [
        (request.clone(), Reason::VersionMismatch),
        (ChangeRequest { timeout_id: Uuid::now_v7().to_string(), ..request.clone() }, Reason::TimeoutNotFound),
        (ChangeRequest { timeout_id: "no\0id".into(), ..request.clone() }, Reason::TimeoutNotFound),
        (ChangeRequest { saga_id: Uuid::now_v7(), ..request }, Reason::SagaNotFound),
    ] {
        let request = ChangeRequest { operation_id: Uuid::now_v7(), ..request };
        stage.publish(SATELLITE, &request.encode(SATELLITE).unwrap().message).await;
        let Report::Rejected(rejection) = answer().await else { panic!("{request:?} was not rejected") };
        assert_eq!((rejection.reason, rejection.operation_id), (expected, Some(request.operation_id.to_string())));
    }
    assert_eq!(story(&saga(api, "a").await), ["Started Set t", "Operator Moved t"]);
}

#[tokio::test]
async fn a_request_that_cannot_be_applied_becomes_a_failure_and_ends_its_operation() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let id = with_timeout(&stage, api, "a", HOUR, json!({})).await;
    stage.publish(SATELLITE, &Message::json("noise", "Noise", "{}")).await;
    assert_eq!(failure_kind(api, "noise").await, "Ackwell.InvalidMessage");
    let large = json!({"expected_version": 1, "due_time": "2030-01-01T00:00:00Z", "payload": json!("x".repeat(70_000)).to_string()});
    assert_says(&ask(api, "reschedule", &id, large).await["reason"], "the limit is 65536");
    assert_eq!(timeout(api, &id).await["version"], 1);
}

#[tokio::test]
async fn another_fleet_is_the_console_and_changes_many_at_once() {
    let (stage, other) = (scripted::stage().await, Stage::new().await);
    let settings = format!("fleet = 'desk'\namqp_url = '{}'\nqueues.reports = 'desk.reports'", stage.amqp_url());
    let desk = other.start(ackwell::Worker::new(), &settings).await;
    let worker = start(&stage, "sagas.report_to = 'desk.reports'").await;
    let starts = (0..30).map(|n| message(&n.to_string(), START, &n.to_string(), json!({"set": [["t", HOUR, {}]]})));
    stage.publish_all(QUEUE, starts).await;
    until("the reports", async || get(&desk.api, "/api/timeouts/counts").await["pending"] == 30).await;
    desk.api
        .post("/api/timeouts/actions", json!({"action": "trigger", "filter": {"endpoint": "ackwell"}}))
        .await
        .expect(202);
    assert_eq!(worker.api.all_ended(60).await["completed"], 60);
    until("the timeouts to have fired", async || get(&desk.api, "/api/timeouts/counts").await["pending"] == 0).await;
    assert_eq!(number(&other, "select count(*) from ackwell.operations where outcome = 'Applied'").await, 30);
}
