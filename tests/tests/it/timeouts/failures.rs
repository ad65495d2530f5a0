//! What the error queue says about timeouts and requests.

use ackwell_messages::{Message, names, time};
use ackwell_tests::{captures, eventually, until};
use chrono::Utc;
use serde_json::json;

use super::*;

/// The message, as its endpoint moves it from `queue` to the error queue.
fn failed(mut message: Message, queue: &str) -> Message {
    message.headers.extend([
        (names::FAILED_QUEUE, queue),
        (names::TIME_OF_FAILURE, &time::to_wire(Utc::now())),
        (names::EXCEPTION_TYPE, "System.InvalidOperationException"),
        (names::EXCEPTION_MESSAGE, "The saga is locked."),
    ]);
    message
}

fn failed_trigger(trigger: &str) -> Message {
    let mut message = Message::json(trigger, "Shop.PaymentDeadline", "{}");
    message.headers.set("NServiceBus.SagaTimeoutId", trigger);
    failed(message, "Sales")
}

impl Desk {
    async fn fail(&self, message: &Message) {
        let before = self.rows("failure_attempts").await;
        self.stage.publish("error", message).await;
        until("the failure to be stored", async || self.rows("failure_attempts").await > before).await;
    }

    async fn assert_counts(&self, [pending, overdue, failed]: [usize; 3]) {
        let counts = json!({ "pending": pending, "overdue": overdue, "failed": failed });
        assert_eq!(self.get("/api/timeouts/counts").await, counts);
        for (status, count) in counts.as_object().unwrap() {
            assert_eq!(*count, self.list(&format!("status={status}")).await.as_array().unwrap().len(), "{status}");
        }
    }
}

#[tokio::test]
async fn a_failure_marks_its_timeout_whichever_arrives_first() {
    let desk = Desk::new("timeouts.operation_timeout = '1s'").await;
    desk.subscribe("Ackwell.TimeoutTriggerFailed").await;
    let (late, soon) = (Sample::new("late").due(from_now(-10)), Sample::new("soon").due(from_now(-1)));
    desk.report([late.requested(), Sample::new("other").due(from_now(-10)).rescheduled(2)]).await;
    for trigger in ["late-t1", "soon-t1", "other-t1"] {
        desk.fail(&failed_trigger(trigger)).await;
    }
    desk.report([soon.requested()]).await;

    desk.assert_counts([0, 1, 2]).await;
    assert_eq!(desk.list("status=failed").await, json!(["late", "soon"]));
    assert_has(&desk.get("/api/timeouts/groups").await[0], json!({ "count": 3, "overdue": 1, "failed": 2 }));
    for id in ["late", "soon"] {
        let timeout = desk.timeout(id).await;
        assert_has(&timeout, json!({ "status": "Pending", "is_failed": true, "is_overdue": false }));
        let failure = desk.get(&format!("/api/errors/last/{}", timeout["failure_id"].as_str().unwrap())).await;
        assert_eq!(failure["message_id"], format!("{id}-t1"));
    }
    let events = json!([desk.event().await, desk.event().await]);
    for id in ["late", "soon"] {
        let event = events.as_array().unwrap().iter().find(|event| event["timeout_id"] == id).unwrap();
        assert_eq!(event["failure_id"], desk.timeout(id).await["failure_id"]);
    }
    desk.fail(&failed_trigger("late-t1")).await;
    desk.assert_no_more_events().await;
    assert_eq!(desk.get("/api/eventlogitems?event_type=TimeoutTriggerFailed").await.as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_failed_timeout_recovers_when_the_replay_succeeds_or_a_newer_version_is_reported() {
    let desk = Desk::new("").await;
    desk.stage.declare_queue("Sales").await;
    let [replayed, moved] = ["replayed", "moved"].map(|id| Sample::new(id).due(from_now(-10)));
    desk.report([replayed.requested(), moved.requested()]).await;
    desk.fail(&failed_trigger("replayed-t1")).await;
    desk.fail(&failed_trigger("moved-t1")).await;
    desk.report([moved.due(from_now(60)).rescheduled(2)]).await;
    desk.assert_counts([1, 0, 1]).await;

    let failure = desk.timeout("replayed").await["failure_id"].as_str().unwrap().to_owned();
    desk.api.post_empty(&format!("/api/errors/{failure}/retry")).await.expect(202);
    let replay = desk.stage.receive("Sales").await;
    desk.assert_counts([1, 0, 1]).await;
    let acknowledgement = ackwell_messages::failure::acknowledgement(&replay, Utc::now()).unwrap();
    desk.stage.publish("error", &acknowledgement.message).await;
    let timeout = eventually("the timeout to recover", async || {
        Some(desk.timeout("replayed").await).filter(|it| it["is_failed"] == false)
    });
    assert_eq!(timeout.await["failure_id"], Value::Null);
    desk.report([replayed.triggered(1)]).await;
    desk.assert_counts([1, 0, 0]).await;
}

#[tokio::test]
async fn a_request_that_fails_at_the_endpoint_ends_its_operation_in_either_form() {
    let desk = Desk::new("").await;
    desk.stage.declare_queue("Sales.control").await;
    for address in [SATELLITE, "Sales.control"] {
        desk.report([Sample::new(address).with("ManagementAddress", address).requested()]).await;
        let operation = desk.ask("cancel", address, 1).await;
        desk.fail(&failed(desk.stage.receive(address).await, address)).await;
        let reason = "the request failed at the endpoint: The saga is locked.";
        assert_has(&desk.operation(&operation).await, json!({ "outcome": "Undeliverable", "reason": reason }));
        assert_has(&desk.timeout(address).await, json!({ "pending_operation": null, "is_failed": false }));
    }
}

#[tokio::test]
#[ignore = "needs ACKWELL_CAPTURES"]
async fn the_captured_failures_find_their_timeout_and_their_operations() {
    let captures = captures();
    let desk = Desk::new("").await;
    let id = "7754ced6-4cab-4790-9993-d49d5a76f96e";
    desk.report([Sample::new(id).requested().with("TriggerId", "675bca82-20f3-49ef-b117-3f8a64ee128c")]).await;
    desk.fail(&captures["error-saga-timeout-handler"].message).await;
    assert_eq!(desk.list("status=failed").await, json!([id]));
    for (name, cause) in
        [("error-request-malformed", "wire format"), ("error-request-without-message-id", "error queue")]
    {
        let (operation, mut message) = (desk.ask("cancel", id, 1).await, captures[name].message.clone());
        message.headers.set("NServiceBus.SagaTimeoutManagement.OperationId", &operation);
        desk.fail(&message).await;
        assert!(desk.operation(&operation).await["reason"].to_string().contains(cause), "{name}");
    }
}
