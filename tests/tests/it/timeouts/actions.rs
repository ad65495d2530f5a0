//! An operator's reschedule, trigger and cancel.

use ackwell_messages::{Message, time};
use ackwell_tests::until;
use chrono::Utc;
use serde_json::json;

use super::*;

fn header(request: &Message, name: &str) -> Option<String> {
    request.headers.text(&format!("NServiceBus.SagaTimeoutManagement.{name}")).map(Into::into)
}

#[tokio::test]
async fn each_action_reaches_the_satellite_in_the_header_form_and_changes_no_state() {
    let desk = Desk::new("").await;
    desk.report(["a", "b", "c"].map(|id| Sample::new(id).requested())).await;

    let body = json!({ "expected_version": 1, "due_time": "2030-03-06T14:00:00.25+02:00", "payload": "{\"é\":1}" });
    let operation = desk.ask_with("reschedule", "a", body).await;
    let request = desk.stage.receive(SATELLITE).await;
    assert_eq!(header(&request, "OperationId").unwrap(), operation);
    assert_eq!(header(&request, "DueTime").unwrap(), "2030-03-06 12:00:00:250000 Z");
    assert_eq!(request.body, "{\"é\":1}");
    assert_eq!(request.properties.content_type.unwrap(), "application/json");
    let timeout = desk.timeout("a").await;
    assert_has(&timeout, json!({ "version": 1, "due_time": "2090-01-01T00:00:00Z", "payload": "version 1" }));
    let pending =
        json!({ "operation_id": operation, "change": "Reschedule", "requested_due_time": "2030-03-06T12:00:00.250Z" });
    assert_has(&timeout["pending_operation"], pending);
    assert_has(
        &desk.get("/api/audit?target=a").await[0],
        json!({ "action": "timeout.reschedule", "outcome": "Accepted" }),
    );

    let before = Utc::now() - chrono::TimeDelta::microseconds(1);
    desk.ask("trigger", "b", 1).await;
    let request = desk.stage.receive(SATELLITE).await;
    assert_eq!(header(&request, "Change").unwrap(), "Reschedule");
    assert!((before..Utc::now()).contains(&time::parse(&header(&request, "DueTime").unwrap()).unwrap()));
    assert_eq!(desk.timeout("b").await["pending_operation"]["change"], "Trigger");

    desk.ask("cancel", "c", 1).await;
    let request = desk.stage.receive(SATELLITE).await;
    assert_eq!((header(&request, "Change").unwrap(), header(&request, "DueTime")), ("Cancel".into(), None));
    assert_eq!(request.body, "");
}

#[tokio::test]
async fn a_control_address_gets_the_json_form() {
    let desk = Desk::new("").await;
    desk.stage.declare_queue("Sales.control").await;
    let sample = Sample::new("a").with("ManagementAddress", "Sales.control");
    desk.report([sample.rescheduled(3)]).await;
    let operation = desk.ask("cancel", "a", 3).await;
    let request = desk.stage.receive("Sales.control").await;
    let expected = json!({
        "OperationId": operation, "SagaType": "Shop.OrderSaga", "SagaId": sample.saga_id(), "TimeoutId": "a",
        "ExpectedVersion": 3, "Change": "Cancel",
    });
    assert_eq!(serde_json::from_slice::<Value>(&request.body).unwrap(), expected);
}

#[tokio::test]
async fn an_action_is_checked_in_order_and_a_refused_one_sends_nothing() {
    let desk = Desk::new("").await;
    let mute = Sample::new("mute").with("ManagementAddress", ());
    let (done, unknown) = (Sample::new("done").triggered(1), Sample::new("unknown").rejected(1));
    desk.report([Sample::new("a").requested(), Sample::new("busy").requested(), mute.requested(), done, unknown]).await;
    desk.ask("cancel", "busy", 1).await;

    let (due_time, far) = (from_now(60), from_now((1 << 28) / 60 + 5));
    for (path, body, status, cause) in [
        ("none/cancel", json!({}), 400, "expected_version"),
        ("none/trigger", json!({ "expected_version": "one" }), 400, "expected_version"),
        ("none/reschedule", json!({ "expected_version": 1 }), 400, "due_time"),
        ("none/reschedule", json!({ "expected_version": 1, "due_time": "01.03.2026" }), 400, "due_time"),
        ("none/reschedule", json!({ "expected_version": 1, "due_time": far }), 400, "8.5 years"),
        (
            "a/reschedule",
            json!({ "expected_version": 1, "due_time": due_time, "payload": "x", "payload_content_type": "a\nb" }),
            400,
            "payload_content_type",
        ),
        ("none/cancel", json!({ "expected_version": 9 }), 404, "no such timeout"),
        ("done/cancel", json!({ "expected_version": 9 }), 422, "Triggered"),
        ("unknown/cancel", json!({ "expected_version": 9 }), 422, "Unknown"),
        ("mute/trigger", json!({ "expected_version": 9 }), 422, "management address"),
        ("busy/trigger", json!({ "expected_version": 1 }), 409, "still pending"),
        ("a/reschedule", json!({ "expected_version": 9, "due_time": due_time }), 409, "version 1, not 9"),
    ] {
        assert_refused(desk.api.post(&format!("/api/timeouts/{path}"), body).await, status, cause);
    }
    until("the outbox to empty", async || desk.rows("outbox").await == 0).await;
    assert_eq!((desk.rows("operations").await, desk.stage.depth(SATELLITE).await), (1, 1));
    assert_eq!(each(&desk.get("/api/audit?target=a").await, "outcome"), json!(["Refused"]));
}

#[tokio::test]
async fn a_rolled_back_action_sends_nothing() {
    let desk = Desk::new("").await;
    desk.report([Sample::new("a").requested()]).await;
    desk.sql(
        "create function refuse() returns trigger language plpgsql as
             $$ begin raise 'the disk is full' using errcode = 'disk_full'; end $$;
         create constraint trigger refuse after insert on ackwell.operations initially deferred
             for each row execute function refuse();",
    )
    .await;
    assert_refused(
        desk.api.post("/api/timeouts/a/cancel", json!({ "expected_version": 1 })).await,
        503,
        "disk is full",
    );
    assert_eq!([desk.rows("operations").await, desk.rows("audit").await, desk.rows("outbox").await], [0; 3]);

    desk.sql("drop trigger refuse on ackwell.operations").await;
    let operation = desk.ask("trigger", "a", 1).await;
    assert_eq!(header(&desk.stage.receive(SATELLITE).await, "OperationId").unwrap(), operation);
    assert_eq!(desk.stage.depth(SATELLITE).await, 0);
}

#[tokio::test]
async fn an_id_that_is_shown_escaped_goes_back_to_its_endpoint_as_it_came() {
    let desk = Desk::new("").await;
    for (id, shown) in [(r"é\x80", r"é\x5Cx80"), ("nul\0", r"nul\x00"), (r"C:\x\x41", r"C:\x\x41")] {
        desk.report([Sample::new(id).requested()]).await;
        let operation = desk.ask("cancel", shown, 1).await;
        let request = desk.stage.receive(SATELLITE).await;
        let sent = request.headers.get("NServiceBus.SagaTimeoutManagement.TimeoutId").unwrap();
        assert_eq!(sent.bytes(), Some(id.as_bytes()));
        desk.report([Sample::new(id).canceled(1).answering(&operation)]).await;
        assert_eq!(desk.timeout(shown).await["status"], "Canceled");
    }
}
