//! Odd and bad commands.

use ackwell_messages::{HeaderValue, names};

use super::*;

#[tokio::test]
async fn odd_ids_aggregates_and_errors_reach_their_records() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.max_attempts = 1").await;
    let api = &worker.api;
    let mut random = fastrand::Rng::with_seed(1);
    let long: String = std::iter::repeat_with(|| random.alphanumeric()).take(9000).collect();
    let ids = [r"a\1", "a/b", "a#b?c", "50%2F", "nul\0", &long];
    let script = json!({"unrecorded": true, "result": "nul\0"});
    for id in ids {
        stage.publish_raw(QUEUE, &command(id, STEP, Some(id), script.clone())).await;
        let ended = ends_as(api, id, "Completed", 1).await;
        assert_eq!((ended["id"].as_str().unwrap(), &ended["result"]), (&*id.replace('\0', r"\x00"), &json!("nul\0")));
        assert_eq!(get(api, &format!("/api/commands?aggregate={}", Api::escape(id))).await[0]["id"], ended["id"]);
    }

    for (id, error, shown) in [("nul", "a\0b".to_owned(), r"a\x00b"), ("huge", "é€".repeat(60_000), "é€é€")] {
        stage.publish(QUEUE, &command(id, STEP, None, json!({"fail": 1, "error": error}))).await;
        assert_says(&ends_as(api, id, "Failed", 1).await["error"], shown);
        until("the failure to be listed", async || api.get(&format!("/api/errors/{id}")).await.status == 200).await;
    }
}

#[tokio::test]
async fn odd_but_valid_commands_run_and_a_failures_copy_keeps_their_bytes() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "errors.ingest = false").await;
    let api = &worker.api;
    let mut odd = Message::json("odd", STEP, "\u{FEFF}{\"end\": \"give_up\", \"times\": 1}");
    odd.properties.correlation_id = Some(b"\xFF\xFE"[..].into());
    let values: [(&[u8], u8, &[u8]); 3] =
        [(b"\xFF", b'x', b"\xFF\xFE\0"), (b"void", b'V', b""), (b"decimal", b'D', b"\x02\0\0\0\x6E")];
    for (name, kind, content) in values {
        odd.headers.set_value(name, HeaderValue::new(kind, content).unwrap());
    }
    stage.publish_raw(QUEUE, &odd).await;
    let copy = stage.receive_raw("error").await;
    assert_eq!((&copy.body, &copy.properties.correlation_id), (&odd.body, &odd.properties.correlation_id));
    for (name, kind, content) in values {
        assert!(copy.headers.iter().any(|(key, value)| (key, value.kind(), value.content()) == (name, kind, content)));
    }
    stage.publish_raw(QUEUE, &copy).await;
    assert_eq!(ends_as(api, "odd", "Completed", 1).await["correlation_id"], r"\xFF\xFE");

    let generic = "A.Box`1[[B.Item, B, Version=2.2.0.0]], A, Version=1.0.0.0;Test.Step, A";
    let large = Message::json("large", STEP, format!("{{{}}}", " ".repeat(10 << 20)));
    let mut bare = Message { body: "{}".into(), ..Message::default() };
    bare.properties.kind = Some(STEP.into());
    stage.publish_all(QUEUE, [Message::json("generic", generic, "{}"), large, bare.clone(), bare]).await;
    assert_eq!(api.all_ended(5).await["completed"], 5);
    assert_eq!(api.ended("generic").await["type"], STEP);
}

#[tokio::test]
async fn every_form_of_due_time_is_stored_and_listed() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let due = |id, time| with_header(plain(id, Some("a")), names::DELIVER_AT, time);
    let commands = [
        due("last", "9999-12-31T23:59:59.9999999Z"),
        due("wire", "2090-03-01 10:15:30:123456 Z"),
        due("offset", "2090-03-01T10:15:30.1234567+02:00"),
        due("first", "0001-01-01T00:00:00"),
    ];
    stage.publish_all(QUEUE, commands).await;
    ends_as(&worker.api, "first", "Completed", 1).await;
    for (id, until) in [("last", "9999-12-31T23:59:59"), ("wire", "03-01T10:15:30.123"), ("offset", "T08:15:30.123")] {
        assert_says(&waits_for(&worker.api, id, "DueTime").await["until"], until);
    }
    assert_eq!(get(&worker.api, "/api/commands?status=waiting").await.as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_bad_command_goes_to_the_error_queue_alone_with_its_cause() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "errors.ingest = false").await;
    for (queue, bad, cause) in [
        (QUEUE, Message::default(), "no type"),
        (HEAVY_QUEUE, with_header(plain("date", None), names::DELIVER_AT, "01.03.2026"), names::DELIVER_AT),
        (QUEUE, plain(&"x".repeat(20_000), None), "id has 20000 bytes"),
        (QUEUE, Message::json("empty", STEP, ""), "the body is not a `Test.Step`"),
        (QUEUE, Message::json("surrogate", STEP, r#"{"gate": "\ud800"}"#), "the body is not a `Test.Step`"),
    ] {
        stage.publish(queue, &bad).await;
        let copy = stage.receive("error").await;
        assert_says(&json!(copy.headers.text(names::EXCEPTION_MESSAGE)), cause);
        assert_eq!((&copy.body, &*copy.headers.text(names::FAILED_QUEUE).unwrap()), (&bad.body, queue));
    }

    sql(&stage, "alter table ackwell.commands add check (id <> '37')").await;
    let script = json!({"unrecorded": true, "effect": "buffered"});
    stage.publish_all(QUEUE, (0..100).map(|n| command(&n.to_string(), STEP, Some("a"), script.clone()))).await;
    assert_eq!(stage.receive("error").await.id(), Some(&b"37"[..]));
    assert_eq!(worker.api.all_ended(101).await["completed"], 99);
    let expected: Vec<_> = (0..100).filter(|n| *n != 37).map(|n| n.to_string()).collect();
    assert_eq!(texts(&stage, "select id from effects order by n").await, expected);
}
