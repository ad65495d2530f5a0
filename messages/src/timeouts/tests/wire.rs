use super::*;
use crate::{Message, names};

const BODY: &str = r#"{"TimeoutId":"a","TimeoutType":"T","Version":1,"TriggerId":"t","Payload":"e30=","Host":null,
    "DueTime":"2026-03-01T10:15:30.1234567+02:00","EndpointName":"Sales","SagaType":"S","Later":{"x":[1]},
    "SagaId":"00000000-0000-0000-0000-000000000001","ChangedAt":"0001-01-01T00:00:00"}"#;

fn requested(body: String) -> Result<Option<Report>, ReportError> {
    Report::decode(&Message::json("1", "Other, A;NServiceBus.SagaTimeoutRequested, Core, Version=10.0.0.0", body))
}

#[test]
fn every_report_survives_encoding() {
    let reports = KINDS.map(|kind| report("a", kind, 2, Origin { host: Some("h".into()), ..origin(1) }));
    for report in reports.into_iter().chain([Report::Completed(SagaCompleted { origin: origin(1) })]) {
        assert_eq!(Report::decode(&report.encode()), Ok(Some(report)));
    }
}

#[test]
fn marks_nulls_unknown_fields_and_odd_text_are_ordinary_input() {
    let report = requested(format!("\u{FEFF}{}", BODY.replace(r#""a""#, r#""a\u0000\ud800""#))).unwrap().unwrap();
    assert_eq!(report.timeout_id(), Some(r"a\x00\xED\xA0\x80"));
    assert_eq!(report.schedule().unwrap().due_time.to_rfc3339(), "2026-03-01T08:15:30.123456700+00:00");
    assert_eq!(Ticks::from(report.origin().changed_at).time(), report.origin().changed_at);
}

#[test]
fn a_bad_report_names_its_field() {
    let long = format!("\"{}\"", "x".repeat(40_000));
    for (good, bad, field) in [
        ("2026-03-01T10:15:30.1234567+02:00", "01.03.2026", "DueTime"),
        ("e30=", "{}", "Payload"),
        (r#""Version":1"#, r#""Version":-1"#, "Version"),
        (r#""TriggerId":"t""#, r#""TriggerId":null"#, "TriggerId"),
        (r#""a""#, r#""""#, "TimeoutId"),
        (r#""S""#, long.as_str(), "SagaType"),
        ("00000000-0000", "order", "SagaId"),
    ] {
        let error = requested(BODY.replace(good, bad)).unwrap_err().to_string();
        assert!(error.contains(&format!("`{field}`")), "{error}");
    }
}

#[test]
fn other_traffic_is_no_report_and_a_message_without_a_type_is_an_error() {
    let heartbeat = Message::json("1", "ServiceControl.Plugin.Heartbeat.Messages.EndpointHeartbeat", "[{}]");
    assert_eq!(Report::decode(&heartbeat), Ok(None));
    assert_eq!(Report::decode(&Message::default()), Err(ReportError::NoType));
}

fn request(change: Change) -> ChangeRequest {
    let (operation_id, saga_id) = (Uuid::from_u128(5), Uuid::from_u128(1));
    ChangeRequest {
        operation_id,
        saga_type: "S".into(),
        saga_id,
        timeout_id: "a/b".into(),
        expected_version: 2,
        change,
    }
}

#[test]
fn a_request_survives_both_forms() {
    let payload = Some(Payload { content_type: "text/plain".into(), body: "new".into() });
    let due_time = at(2_500_000);
    for change in
        [Change::Reschedule { due_time, payload }, Change::Reschedule { due_time, payload: None }, Change::Cancel]
    {
        let request = request(change);
        for (address, is_json) in [("Sales.SagaTimeouts", false), ("Sales.control", true)] {
            let message = request.encode(address).unwrap().message;
            assert_eq!(message.headers.get(names::MESSAGE_TYPES).is_some(), is_json);
            assert_eq!(ChangeRequest::operation_of(&message), Some(request.operation_id));
            assert_eq!(ChangeRequest::decode(&message).as_ref(), Ok(&request));
        }
    }
}

#[test]
fn a_request_that_the_broker_would_refuse_is_not_made() {
    let error = request(Change::Cancel).encode(&"q".repeat(256)).unwrap_err();
    assert!(error.to_string().contains("management address"), "{error}");
}
