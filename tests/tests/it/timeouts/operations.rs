//! How an operation ends.

use ackwell::{Settings, Worker};
use ackwell_tests::{Api, Proxy, Stage, until, within_deadline};
use serde_json::json;

use super::*;

#[tokio::test]
async fn the_endpoints_answer_settles_an_operation_and_applied_beats_rejected() {
    let desk = Desk::new("").await;
    let sample = Sample::new("a");
    desk.report([sample.requested()]).await;
    let first = desk.ask("trigger", "a", 1).await;
    let expected = json!({ "outcome": "Pending", "timeout_id": "a", "change": "Trigger", "expected_version": 1 });
    assert_has(&desk.operation(&first).await, expected);

    desk.report([sample.rescheduled(2)]).await;
    assert_eq!(desk.operation(&first).await["outcome"], "Pending", "the saga's own change is no answer");
    desk.report([sample.rejected(2).answering(&first)]).await;
    assert_has(&desk.operation(&first).await, json!({ "outcome": "Rejected", "reason": "VersionMismatch" }));
    assert_has(&desk.timeout("a").await, json!({ "pending_operation": null, "last_change_kind": "Rescheduled" }));

    let second = desk.ask("trigger", "a", 2).await;
    for report in [sample.rejected(3), sample.rescheduled(3), sample.rejected(4)] {
        desk.report([report.answering(&second)]).await;
    }
    assert_has(&desk.operation(&second).await, json!({ "outcome": "Applied", "reason": null }));
    desk.api.get("/api/operations/none").await.expect(404);
}

#[tokio::test]
async fn an_operation_is_superseded_when_its_timeout_ends_and_a_late_answer_still_counts() {
    let desk = Desk::new("").await;
    let (fired, completed) = (Sample::new("fired"), Sample::new("completed"));
    desk.report([fired.requested(), completed.requested()]).await;
    let (cancel, trigger) = (desk.ask("cancel", "fired", 1).await, desk.ask("trigger", "completed", 1).await);
    desk.report([fired.triggered(1), completed.saga_completed()]).await;
    assert_has(&desk.operation(&cancel).await, json!({ "outcome": "Superseded", "reason": "the timeout fired first" }));
    assert_has(
        &desk.operation(&trigger).await,
        json!({ "outcome": "Superseded", "reason": "the saga completed first" }),
    );

    desk.report([completed.rescheduled(2).answering(&trigger)]).await;
    assert_eq!(desk.operation(&trigger).await["outcome"], "Applied");
    desk.api.get("/api/timeouts/completed").await.expect(404);
}

#[tokio::test]
async fn a_request_that_cannot_be_routed_ends_its_operation_and_blocks_no_other() {
    let desk = Desk::new("").await;
    let lost = Sample::new("lost").with("ManagementAddress", "Gone.SagaTimeouts");
    desk.report([lost.requested(), Sample::new("a").requested()]).await;
    let operation = desk.ask("cancel", "lost", 1).await;
    desk.ask("cancel", "a", 1).await;
    desk.stage.receive(SATELLITE).await;

    let operation = desk.ended(&operation).await;
    assert_eq!(operation["outcome"], "Undeliverable");
    assert!(operation["reason"].to_string().contains("Gone.SagaTimeouts"), "{operation}");
    assert_has(&desk.timeout("lost").await, json!({ "status": "Pending", "pending_operation": null }));
    desk.ask("cancel", "lost", 1).await;
}

#[tokio::test]
async fn an_unanswered_operation_expires_and_its_unsent_request_is_withdrawn() {
    let stage = Stage::new().await;
    stage.declare_queue(SATELLITE).await;
    let link = Proxy::before(&stage.amqp_url()).await;
    let settings = stage.settings(&format!("amqp_url = '{}'\ntimeouts.operation_timeout = '1s'", link.url()));
    let worker = Worker::new().start(Settings::from_toml(&settings).unwrap()).await.unwrap();
    assert!(within_deadline("the worker to be ready", worker.ready()).await);
    let api = Api::new(format!("http://{}", worker.address()));
    let sample = Sample::new("a");
    stage.publish(REPORTS, &sample.requested().into()).await;
    until("the timeout to be known", async || api.get("/api/timeouts/a").await.status == 200).await;

    link.refuse();
    let reply = api.post("/api/timeouts/a/cancel", json!({ "expected_version": 1 })).await.expect(202).json();
    let operation = reply["operation_id"].as_str().unwrap();
    let outcome = async || api.get(&format!("/api/operations/{operation}")).await.json()["outcome"].clone();
    until("the operation to expire", async || outcome().await == "Expired").await;
    assert_eq!(api.get("/api/timeouts/a").await.json()["pending_operation"], Value::Null);
    let unsent: i64 = sqlx::query_scalar("select count(*) from ackwell.outbox").fetch_one(stage.db()).await.unwrap();
    assert_eq!((unsent, stage.depth(SATELLITE).await), (0, 0));

    link.heal();
    stage.publish(REPORTS, &sample.canceled(1).answering(operation).into()).await;
    until("a late answer to count", async || outcome().await == "Applied").await;
}

#[tokio::test]
async fn an_operation_past_its_time_blocks_no_action_even_before_the_sweep() {
    let desk = Desk::new("").await;
    desk.report([Sample::new("a").requested()]).await;
    let old = desk.ask("cancel", "a", 1).await;
    desk.sql("update ackwell.operations set requested_at = now() - interval '10 minutes'").await;
    let new = desk.ask("trigger", "a", 1).await;
    assert_eq!(desk.operation(&old).await["outcome"], "Expired");
    assert_eq!(desk.timeout("a").await["pending_operation"]["operation_id"], new);
}
