//! What reports do to a timeout.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_timeout_shows_its_state_payload_and_history() {
    let desk = Desk::new("").await;
    let sample = Sample::new("a");
    let moved = sample.rescheduled(2).with("DueTime", "2090-02-01T10:00:00+02:00").with("Host", "host-2");
    desk.report([sample.rejected(2).with("Host", ()), moved.answering("op-1"), sample.requested()]).await;

    let mut timeout = desk.timeout("a").await;
    for entry in timeout["history"].as_array_mut().unwrap() {
        assert!(entry.as_object_mut().unwrap().remove("received_at").unwrap().is_string());
    }
    let expected = json!({
        "timeout_id": "a", "endpoint_name": "Sales", "saga_type": "Shop.OrderSaga", "saga_id": sample.saga_id(),
        "correlation_value": "order-a", "timeout_type": "Shop.PaymentDeadline", "version": 2, "trigger_id": "t2",
        "due_time": "2090-02-01T08:00:00Z", "status": "Pending", "is_overdue": false, "is_failed": false,
        "requested_at": "2026-03-01T00:01:00Z", "last_change_kind": "Rescheduled", "last_change_source": "Operator",
        "last_changed_at": "2026-03-01T00:02:00Z", "host": "host-2", "host_id": "7ed84791511e84a9fb38f2be8391ac18",
        "management_address": SATELLITE, "pending_operation": null,
        "payload": "version 2", "payload_content_type": "text/plain", "history_truncated": false,
        "history": [
            { "kind": "Requested", "version": 1, "trigger_id": "t1", "due_time": "2090-01-01T00:00:00Z",
              "changed_at": "2026-03-01T00:01:00Z", "source": "Saga" },
            { "kind": "Rescheduled", "version": 2, "trigger_id": "t2", "due_time": "2090-02-01T08:00:00Z",
              "changed_at": "2026-03-01T00:02:00Z", "source": "Operator", "operation_id": "op-1" },
            { "kind": "Rejected", "version": 0, "changed_at": "2026-03-01T00:02:01Z", "source": "Saga",
              "requested_change": "Cancel", "reason": "VersionMismatch" },
        ],
    });
    assert_eq!(timeout, expected);
}

#[tokio::test]
async fn a_cancel_beats_a_reschedule_of_the_same_version_in_both_orders() {
    let desk = Desk::new("").await;
    let (first, last) = (Sample::new("cancel-first"), Sample::new("cancel-last"));
    desk.report([first.canceled(2), last.rescheduled(2)]).await;
    desk.report([first.rescheduled(2), last.canceled(2)]).await;
    for id in ["cancel-first", "cancel-last"] {
        let expected =
            json!({ "status": "Canceled", "version": 2, "due_time": "2090-01-01T00:00:00Z", "payload": "version 2" });
        assert_has(&desk.timeout(id).await, expected);
    }
    assert_eq!(desk.list("").await, json!([]));
}

#[tokio::test]
async fn a_timeout_that_only_a_rejection_has_mentioned_is_in_no_list() {
    let desk = Desk::new("").await;
    let sample = Sample::new("a");
    desk.report([sample.rejected(1)]).await;
    assert_has(&desk.timeout("a").await, json!({ "status": "Unknown", "version": 0, "due_time": null }));
    for query in ["status=all", "status=all&q=order", "status=all&correlation_value=order-a"] {
        assert_eq!(desk.list(query).await, json!([]));
    }
    assert_eq!(desk.get(&format!("/api/sagas/{}/timeouts", sample.saga_id())).await, json!([]));
    assert_eq!(desk.get("/api/timeouts/counts").await, json!({ "pending": 0, "overdue": 0, "failed": 0 }));

    desk.report([sample.requested()]).await;
    assert_eq!(desk.list("").await, json!(["a"]));
}

#[tokio::test]
async fn history_is_cut_at_a_hundred_and_every_payload_is_kept() {
    let desk = Desk::new("").await;
    let sample = Sample::new("a");
    desk.report((60..=120).map(|version| sample.rescheduled(version))).await;
    desk.report((2..=61).map(|version| sample.rescheduled(version))).await;
    desk.report([sample.requested().payload(b"\xFF\x00")]).await;

    let timeout = desk.timeout("a").await;
    assert_has(&timeout, json!({ "version": 120, "payload": "version 120", "history_truncated": true }));
    assert_eq!(each(&timeout["history"], "version"), [1].into_iter().chain(22..=120).collect::<Value>());
    for (query, body) in [("", &b"version 120"[..]), ("version=2", b"version 2"), ("version=1", b"\xFF\x00")] {
        let reply = desk.api.get(&format!("/api/timeouts/a/payload?{query}")).await.expect(200);
        assert_eq!((&reply.body[..], reply.header("content-type")), (body, Some("text/plain")));
        assert_eq!(reply.header("content-disposition"), Some("attachment"));
    }
    assert_refused(desk.api.get("/api/timeouts/a/payload?version=121").await, 404, "version 121");
    assert_refused(desk.api.get("/api/timeouts/a/payload?version=last").await, 400, "`version`");
}

#[tokio::test]
async fn a_completed_saga_loses_its_timeouts_and_takes_no_more() {
    let desk = Desk::new("").await;
    let (a, other) = (Sample::new("a"), Sample::new("other"));
    let (b, late) = (Sample::new("b").in_saga_of(&a), Sample::new("late").in_saga_of(&a));
    desk.report([a.requested().payload([b'x'; 5000]), b.requested(), other.requested()]).await;
    desk.report([a.saga_completed()]).await;
    desk.report([a.rescheduled(2), late.requested(), a.saga_completed()]).await;
    assert_eq!(desk.list("status=all").await, json!(["other"]));
    desk.api.get("/api/timeouts/a").await.expect(404);
    assert_eq!((desk.rows("timeouts").await, desk.rows("timeout_payloads").await), (1, 0));
}

#[tokio::test]
async fn forgetting_tells_no_endpoint_and_a_later_report_starts_afresh() {
    let desk = Desk::new("").await;
    let sample = Sample::new("a");
    desk.report([sample.requested().payload([b'x'; 5000])]).await;
    for _ in 0..2 {
        desk.api.delete("/api/timeouts/a").await.expect(204);
    }
    desk.api.get("/api/timeouts/a").await.expect(404);
    assert_eq!(desk.list("status=all").await, json!([]));
    assert_eq!([desk.rows("timeout_payloads").await, desk.rows("outbox").await, desk.rows("operations").await], [0; 3]);
    assert_eq!(each(&desk.get("/api/audit?target=a").await, "action"), json!(["timeout.forget", "timeout.forget"]));

    desk.report([sample.rescheduled(2)]).await;
    assert_eq!(each(&desk.timeout("a").await["history"], "kind"), json!(["Rescheduled"]));
}
