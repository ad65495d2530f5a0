//! Bad keys, and the limits of a saga.

use super::*;

#[tokio::test]
async fn a_message_with_no_usable_key_fails_alone_and_names_the_cause() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let rows = [
        ("missing", START, "{}".to_owned(), "`/key` finds nothing"),
        ("null", START, r#"{"key": null}"#.into(), "finds `null`"),
        ("empty", NEXT, r#"{"key": ""}"#.into(), "empty text"),
        ("long", START, json!({"key": "k".repeat(1025)}).to_string(), "the limit is 1024"),
        ("text", NEXT, "not JSON".into(), "not JSON"),
        ("timeout", DUE, r#"{"key": "a"}"#.into(), "only a timeout"),
    ];
    stage.publish_all(QUEUE, rows.iter().map(|(id, kind, body, _)| Message::json(id, kind, body.clone()))).await;
    for (id, _, _, cause) in rows {
        assert_eq!(failure_kind(api, id).await, "Ackwell.NoSagaKey");
        assert_says(&get(api, &format!("/api/errors/{id}")).await["exception"]["message"], cause);
    }
    // An aggregate of the sender's cannot put two messages of one saga side by side.
    let keyed = with_header(Message::json("number", START, r#"{"key": 7}"#), "ackwell-aggregate", "other");
    assert_eq!(tell(&stage, api, keyed).await["aggregate"], "saga:Tally:7");
    tell(&stage, api, message("digits", NEXT, "7", json!({}))).await;
    has_seen(api, "7", &["number", "digits"]).await;
}

#[tokio::test]
async fn a_message_that_has_copied_the_headers_of_a_timeout_is_no_timeout() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    tell(&stage, api, message("start", START, "a", json!({"set": [["t", HOUR, {}]]}))).await;
    let trigger = format!("{}-1", timeout_id(api, "a", "t").await);
    for (id, kind, key) in [("own", NEXT, "a"), ("other", START, "b")] {
        let mut copied = message(id, kind, key, json!({}));
        copied.headers.extend([("NServiceBus.SagaTimeoutId", &*trigger), ("ackwell-aggregate", "saga:Tally:a")]);
        tell(&stage, api, copied).await;
    }
    assert_eq!(story(&saga(api, "a").await), ["Started Set t", "Handled"]);
    has_seen(api, "b", &["other"]).await;
}

#[tokio::test]
async fn any_text_is_a_key() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    for (n, key) in
        ["x", " x ", "a:b/c d", "'; <b>%_", r"\x00", "Zoë\u{1F600}", &"é".repeat(512)].into_iter().enumerate()
    {
        tell(&stage, api, message(&n.to_string(), START, key, json!({"name": "s", "set": [["t", 1, {"name": "t"}]]})))
            .await;
        assert_eq!(has_seen(api, key, &["s", "t"]).await["key"], key);
    }
    tell(&stage, api, message("nul", START, "a\0b", json!({"set": [["t", 1, {"complete": true}]]}))).await;
    until("its timeout", async || get(api, "/api/sagas?status=completed").await[0]["key"] == "a\0b").await;
    api.get("/api/sagas/7").await.expect(400);
    api.get(&format!("/api/sagas/{}", uuid::Uuid::nil())).await.expect(404);
    api.get("/api/sagas?status=closed").await.expect(400);
}

#[tokio::test]
async fn what_is_over_a_limit_fails_the_attempt_and_names_it() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "commands.max_attempts = 1").await;
    let api = &worker.api;
    let timeouts = |count: usize| Vec::from_iter((0..count).map(|n| json!([n.to_string(), HOUR, {}])));
    let rows = [
        (json!({"padding": 1 << 20}), "the limit is 1048576"),
        (json!({"ratio": [0, 0]}), "cannot be deserialized again"),
        (json!({"set": timeouts(101)}), "may have 100 pending timeouts"),
        (json!({"set": [["", 1, {}]]}), "a timeout's name has 0 bytes"),
        (json!({"set": [["t", 1, "x".repeat(1 << 16)]]}), "the limit is 65536"),
        (json!({"set": [["t", u64::MAX, {}]]}), "over 100 years"),
        (json!({"set": [["t", 1, {}]], "set_type": STEP}), "is not one of the saga `Tally`"),
    ];
    stage.publish_all(QUEUE, rows.iter().map(|(body, cause)| message(cause, START, cause, body.clone()))).await;
    for (_, cause) in rows {
        assert_says(&ends_as(api, cause, "Failed", 1).await["error"], cause);
    }
    assert_eq!(number(&stage, "select count(*) from ackwell.sagas").await, 0);

    tell(&stage, api, message("full", START, "a", json!({"set": timeouts(100), "padding": 1_000_000}))).await;
    tell(
        &stage,
        api,
        message("swap", NEXT, "a", json!({"cancel": ["0"], "set": [["1", HOUR, {}], ["new", HOUR, {}]]})),
    )
    .await;
    stage.publish(QUEUE, &message("more", NEXT, "a", json!({"set": [["0", HOUR, {}]]}))).await;
    assert_says(&ends_as(api, "more", "Failed", 1).await["error"], "may have 100 pending timeouts");
}
