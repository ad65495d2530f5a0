//! Messages from real NServiceBus endpoints.

use std::collections::BTreeMap;

use ackwell_messages::Message;
use ackwell_tests::captures;
use serde_json::json;

use super::*;

const STORY: &str = "593269e9-fe38-473f-bdcd-a871638beeaf";

#[tokio::test]
#[ignore = "needs ACKWELL_CAPTURES"]
async fn the_captured_reports_give_the_right_state_in_any_order() {
    let captures = captures();
    let desk = Desk::new("").await;
    let reports = captures.iter().filter(|(name, _)| name.starts_with("report-") && *name != "report-saga-completed");
    let mut reports: Vec<_> = reports.map(|(_, capture)| capture.message.clone()).collect();
    for seed in 0..5 {
        desk.api.delete(&format!("/api/timeouts/{STORY}")).await.expect(204);
        fastrand::Rng::with_seed(seed).shuffle(&mut reports);
        for some in reports.chunks(seed as usize + 1) {
            desk.report(some.to_vec()).await;
        }
        let timeout = desk.timeout(STORY).await;
        let expected = json!({
            "status": "Triggered", "version": 4, "due_time": "2026-12-25T05:42:33.532448Z",
            "correlation_value": "order-2001", "requested_at": "2026-12-25T05:42:31.796922100Z",
            "last_change_kind": "Triggered", "last_change_source": "Saga", "management_address": SATELLITE,
            "payload": r#"{"OrderId":"order-2001","Note":"set by operator"}"#,
        });
        assert_has(&timeout, expected);
        let kinds = ["Requested", "Rescheduled", "Rejected", "Rescheduled", "Rescheduled", "Triggered", "Rejected"];
        assert_eq!(each(&timeout["history"], "kind"), json!(kinds));
    }
    desk.report([captures["report-saga-completed"].message.clone()]).await;
    desk.report(reports).await;
    let left = desk.get("/api/timeouts?status=all&sort=last_changed_at").await;
    assert_eq!(each(&left, "status"), json!(["Canceled", "Canceled"]));
    assert_eq!(each(&left, "last_change_source"), json!(["Operator", "Saga"]));
}

/// All of a request but its ids, which are new each time.
fn form(mut request: Message) -> impl PartialEq + std::fmt::Debug {
    let id = request.properties.message_id.take().unwrap();
    assert_eq!(request.headers.get("NServiceBus.MessageId").unwrap().bytes().unwrap(), id);
    let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
    let headers = request.headers.iter().filter(|(name, _)| *name != b"x-delivery-count").map(|(name, value)| {
        let is_id = name.ends_with(b"MessageId") || name.ends_with(b"OperationId");
        (text(name), (value.kind(), (!is_id).then(|| text(value.bytes().unwrap()))))
    });
    let mut body: Value = serde_json::from_slice(&request.body).unwrap();
    if let Some(id) = body.get_mut("OperationId") {
        *id = id.as_str().unwrap().parse::<uuid::Uuid>().is_ok().into();
    }
    if let Some(due) = body.get_mut("DueTime") {
        *due = chrono::DateTime::parse_from_rfc3339(due.as_str().unwrap()).unwrap().to_rfc3339().into();
    }
    (headers.collect::<BTreeMap<_, _>>(), request.properties.clone(), body)
}

#[tokio::test]
#[ignore = "needs ACKWELL_CAPTURES"]
async fn requests_match_the_captured_ones() {
    let captures = captures();
    let desk = Desk::new("").await;
    desk.stage.declare_queue("Returns.control").await;
    let returns = "9591aaa0-4d9c-4107-9a61-be12d1f12f50";
    let sample = Sample::new(returns).with("SagaId", "9cac0bea-c2e9-40ac-87b2-b52b005e3edc");
    let requested = sample.with("ManagementAddress", "Returns.control").requested();
    desk.report([captures["report-rescheduled-by-saga"].message.clone(), requested.into()]).await;
    for (name, id, version, due_time, order) in [
        ("request-headers-reschedule", STORY, 2, "2026-12-25T07:42:33.118668Z", "order-2001"),
        ("request-json-reschedule", returns, 1, "2026-12-25T07:43:08Z", "order-3001"),
    ] {
        let payload = format!(r#"{{"OrderId":"{order}","Note":"set by operator"}}"#);
        let body = json!({ "expected_version": version, "due_time": due_time, "payload": payload });
        desk.ask_with("reschedule", id, body).await;
        let captured = &captures[name];
        assert_eq!(form(desk.stage.receive(&captured.queue).await), form(captured.message.clone()));
    }
}
