//! Odd and bad messages on the reports queue.

use ackwell_messages::{HeaderValue, Message, names};
use ackwell_tests::Api;
use serde_json::json;

use super::*;

/// Leaves the error queue for the test to read.
const KEEP_ERRORS: &str = "errors.ingest = false";

fn edited(report: Report, edit: impl FnOnce(&str) -> String) -> Message {
    let message = Message::from(report);
    Message { body: edit(str::from_utf8(&message.body).unwrap()).into(), ..message }
}

#[tokio::test]
async fn odd_but_valid_reports_are_ordinary_input() {
    let desk = Desk::new("").await;
    let report = |id| Sample::new(id).requested();
    let mut qualified = Message::from(report("qualified"));
    let types = "A.Box`1[[B.Item, B, Version=2.2.0.0]], A, Version=1.0.0.0;NServiceBus.SagaTimeoutRequested, Core";
    qualified.headers.set(names::MESSAGE_TYPES, types);
    let mut nameless = Message::from(report("nameless"));
    nameless.properties.message_id = None;
    nameless.headers.retain(|name| name != names::MESSAGE_ID.as_bytes());
    nameless.headers.set_value(b"bytes", HeaderValue::new(b'x', b"\xFF\xFE\x00").unwrap());
    let oldest = report("oldest").with("Host", ()).with("ManagementAddress", ()).with("Novel", [1]);
    let marked = edited(report("marked"), |body| format!("\u{FEFF}{body}"));
    let escaped = edited(report("escaped"), |body| body.replace("order-escaped", r"a\u0000b\ud800"));
    let heartbeat = Message::json("1", "ServiceControl.Plugin.Heartbeat.Messages.EndpointHeartbeat", "[{}]");
    desk.report([qualified, nameless, oldest.into(), marked, escaped, heartbeat]).await;

    assert_eq!(desk.list("").await.as_array().unwrap().len(), 5);
    assert_eq!(desk.timeout("escaped").await["correlation_value"], r"a\x00b\xED\xA0\x80");
    assert_eq!(desk.list("q=a%00b").await, json!(["escaped"]));
    assert!(desk.api.get("/metrics").await.text().contains("ackwell_other_traffic_total 1\n"));
    assert_eq!(desk.rows("outbox").await, 0);
}

#[tokio::test]
async fn every_date_form_is_stored_and_listed() {
    let desk = Desk::new("").await;
    let dates = [
        ("0001-01-01T00:00:00", "0001-01-01T00:00:00Z"),
        ("2026-03-01T10:15:30.1234567+02:00", "2026-03-01T08:15:30.123456700Z"),
        ("2026-03-01 10:15:30:123456 Z", "2026-03-01T10:15:30.123456Z"),
        ("9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59.999999900Z"),
    ];
    desk.report(dates.map(|(date, _)| Sample::new(date).due(date).requested().with("ChangedAt", date))).await;
    for (sort, field) in [("due_time", "due_time"), ("last_changed_at", "last_changed_at")] {
        let items = desk.get(&format!("/api/timeouts?status=all&sort={sort}")).await;
        assert_eq!(each(&items, field), json!(dates.map(|(_, shown)| shown)));
    }
}

#[tokio::test]
async fn any_id_reaches_its_record_and_its_endpoint() {
    let desk = Desk::new("").await;
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = (0..9000).map(|_| random.alphanumeric()).collect();
    let ids = [r"a\1", "a/b", "a#b?c", "50%2F", "50/", "Zoë", "'; --", &long];
    desk.report(ids.map(|id| Sample::new(id).with("TimeoutType", id).with("EndpointName", id).requested())).await;
    for id in ids {
        assert_eq!(desk.timeout(id).await["timeout_id"], id);
        assert_eq!(desk.list(&format!("correlation_value=order-{}", Api::escape(id))).await, json!([id]));
        assert_eq!(desk.list(&format!("endpoint={}", Api::escape(id))).await, json!([id]));
        desk.ask("cancel", id, 1).await;
        let request = desk.stage.receive(SATELLITE).await;
        assert_eq!(request.headers.text("NServiceBus.SagaTimeoutManagement.TimeoutId").unwrap(), id);
    }
    for word in [&long[100..104], &long[200..240]] {
        assert_eq!(desk.list(&format!("q={word}")).await, json!([long]));
    }
    desk.report([Sample::new("nul\0").requested()]).await;
    assert_eq!(desk.timeout("nul\0").await["timeout_id"], r"nul\x00");
}

#[tokio::test]
async fn a_report_of_ten_mebibytes_is_stored() {
    let desk = Desk::new("").await;
    // Written by hand, as a debug build takes seconds to encode this much.
    let report = Sample::new("a").requested().with("Payload", "HERE");
    desk.report([edited(report, |body| body.replace("HERE", &"eHh4".repeat(10 << 18)))]).await;
    assert!(desk.api.get("/api/timeouts/a/payload").await.expect(200).body == "xxx".repeat(10 << 18));
}

#[tokio::test]
async fn a_report_that_cannot_be_read_goes_to_the_error_queue_intact_and_names_the_field() {
    let desk = Desk::new(KEEP_ERRORS).await;
    let report = Sample::new("bad").requested();
    let bad: [(Message, &str); 8] = [
        (report.clone().with("DueTime", "01.03.2026").into(), "DueTime"),
        (report.clone().with("SagaId", "7").into(), "SagaId"),
        (report.clone().with("Version", ()).into(), "Version"),
        (report.clone().with("Payload", "?").into(), "Payload"),
        (report.clone().with("SagaType", "x".repeat(40_000)).into(), "SagaType"),
        (edited(report.clone(), |body| format!("{body}\0")), "SagaTimeoutRequested"),
        (edited(report, |_| String::new()), "SagaTimeoutRequested"),
        (Message { body: b"\xFF".as_slice().into(), ..Message::default() }, "no type"),
    ];
    let good = |id: &str| Message::from(Sample::new(id).requested());
    desk.report([good("a")].into_iter().chain(bad.iter().map(|(message, _)| message.clone())).chain([good("b")])).await;
    assert_eq!(desk.list("status=all").await.as_array().unwrap().len(), 2);

    let mut copies = Vec::new();
    for _ in &bad {
        copies.push(desk.stage.receive("error").await);
    }
    for (message, field) in bad {
        let copy = copies.iter().find(|copy| copy.body == message.body).unwrap_or_else(|| panic!("lost: {field}"));
        let cause = copy.headers.text(names::EXCEPTION_MESSAGE).unwrap();
        assert!(cause.contains(field), "{cause} does not name {field}");
        assert_eq!(copy.headers.text(names::FAILED_QUEUE).unwrap(), REPORTS);
    }
}

#[tokio::test]
async fn one_unstorable_report_in_a_hundred_harms_only_itself() {
    let desk = Desk::new(KEEP_ERRORS).await;
    desk.sql("alter table ackwell.timeouts add constraint unlucky check (correlation_lower <> 'order-13')").await;
    let reports: Vec<Message> = (0..100).map(|id| Sample::new(&id.to_string()).requested().into()).collect();
    desk.report(reports.clone()).await;
    assert_eq!(desk.get("/api/timeouts/counts").await["pending"], 99);
    let copy = desk.stage.receive("error").await;
    assert_eq!(copy.body, reports[13].body);
    assert!(copy.headers.text(names::EXCEPTION_MESSAGE).unwrap().contains("unlucky"));
}
