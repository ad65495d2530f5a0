//! What a handler is told beside its command, and what it can say while it runs.

use ackwell_messages::{Message, names};
use ackwell_tests::{Api, Stage, gzip};
use reqwest::Method;
use serde_json::json;

use super::{QUEUE, desk::Desk, error, job, script, start, summary};

fn of_doc(mut command: Message) -> Message {
    command.headers.set(names::AGGREGATE, "doc");
    command
}

#[tokio::test]
async fn a_handler_gets_its_streams_revision_and_appends_to_several_streams_at_once() {
    let (stage, mut desk) = (Stage::new().await, Desk::open().await);
    let told = script(
        r#"printf '{"result": [%s, "%s"]}' $COMMAND_REVISION $COMMAND_CONTENT_ENCODING >"$COMMAND_EFFECTS_FILE""#,
    );
    let worker = start(&stage, &format!("{}\n[[handlers]]\ntype = 'Run'\n{told}", desk.setting)).await;
    let mut run = Message::json("program", "Run", gzip(b"{}"));
    run.properties.content_encoding = Some("GZIP".into());
    stage.publish_all(QUEUE, [job("http", "{}"), run].map(of_doc)).await;
    let appends = |revision: i64| {
        let events = json!([{"type": "E"}]);
        json!({"append": [{"stream": "log", "events": events}, {"stream": "doc", "expected_revision": revision, "events": events}]})
    };
    let call = desk.call("http").await;
    assert_eq!(call.headers["ackwell-revision"], "-1");
    worker.api.post("/api/streams/doc", json!({"events": [{"type": "Meanwhile"}]})).await.expect(200);
    call.answer(200, appends(-1));
    let call = desk.call("http").await;
    assert_eq!(call.headers["ackwell-revision"], "0");
    call.answer(200, appends(0));
    assert_eq!(summary(&worker.api.ended("http").await), "Completed 1 1");
    assert_eq!(worker.api.get("/api/streams/log").await.json()["revision"], 0);
    assert_eq!(worker.api.ended("program").await["result"], json!([1, "gzip"]));
}

#[tokio::test]
async fn progress_needs_only_the_lease_and_tells_of_a_cancel() {
    let (stage, mut desk, token) = (Stage::new().await, Desk::open().await, "a-token-of-some-length");
    let report =
        script(r#"echo 1 >>"$COMMAND_PROGRESS_FILE"; echo '{"page": 2}' >>"$COMMAND_PROGRESS_FILE"; sleep 600"#);
    let more = format!(
        "[[handlers]]\ntype = 'Run'\n{report}\n[auth]\ntokens = [{{ name = 'a', role = 'admin', token = '{token}' }}]"
    );
    let worker = start(&stage, &format!("{}\n{more}", desk.setting)).await;
    let (stranger, api) = (Api::new(worker.api.url()), worker.api.with_token(token));
    stage.publish_all(QUEUE, [job("http", "{}"), Message::json("program", "Run", "{}")]).await;
    let call = desk.call("http").await;
    let put = async |lease: &str, body: &str| {
        let request = stranger.request(Method::PUT, "/api/progress").header("ackwell-lease", lease);
        Api::send(request.body(body.to_owned())).await.status
    };
    assert_eq!(put(&call.lease, r#"{"page": 2}"#).await, 204);
    let (seq, _) = call.lease.split_once('.').unwrap();
    assert_eq!(put(&format!("{seq}.{:032}", 0), "3").await, 410);
    assert_eq!([put(&call.lease, "half").await, put(&call.lease, &"1".repeat(5000)).await], [400, 400]);
    for id in ["http", "program"] {
        api.command_when(id, "to show its progress", |command| command["progress"] == json!({"page": 2})).await;
        api.post_empty(&format!("/api/commands/{id}/cancel")).await.expect(202);
    }
    assert_eq!(put(&call.lease, "3").await, 410);
}

#[tokio::test]
async fn a_handler_replies_and_publishes_to_an_exchange() {
    let (stage, mut desk) = (Stage::new().await, Desk::open().await);
    let worker = start(&stage, &format!("{}\nmax_attempts = 1", desk.setting)).await;
    for queue in ["answers", "orders"] {
        stage.declare_queue(queue).await;
    }
    stage.bind("orders", "amq.topic", "order.*").await;
    let mut asking = job("a", "{}");
    asking.properties.reply_to = Some("answers".into());
    stage.publish(QUEUE, &asking).await;
    let (reply, events) = (json!({"type": "Done", "body": 1}), ["unheard", "order.placed"]);
    let send = events.map(|key| json!({"type": "Placed", "exchange": "amq.topic", "routing_key": key, "body": key}));
    desk.call("a").await.answer(200, json!({"reply": reply, "send": send}));
    let answer = stage.receive("answers").await;
    assert_eq!((&answer.body[..], answer.properties.correlation_id.as_deref()), (&b"1"[..], Some(&b"a"[..])));
    assert_eq!(stage.receive("orders").await.body, r#""order.placed""#);

    stage.publish(QUEUE, &job("b", "{}")).await;
    desk.call("b").await.answer(200, json!({"reply": reply}));
    assert!(error(&worker.api.ended("b").await).contains("repl"));
    // An existing service may have a key of that name.
    stage.publish(QUEUE, &job("c", "{}")).await;
    desk.call("c").await.answer(200, json!({"reply": "thanks"}));
    assert_eq!(summary(&worker.api.ended("c").await), "Completed 1 0");
}

#[tokio::test]
async fn a_request_stays_within_what_stock_servers_accept() {
    let (stage, mut desk) = (Stage::new().await, Desk::open().await);
    let _worker = start(&stage, &desk.setting).await;
    let mut keys = Vec::new();
    for end in ["a", "b"] {
        let mut command = job(&("é".repeat(8000) + end), "{}");
        command.headers.extend([(names::AGGREGATE, "é".repeat(8000)), (names::TENANT, "é".repeat(100))]);
        (0..200).for_each(|n| command.headers.set(&format!("h{n}"), "x".repeat(n % 30)));
        stage.publish(QUEUE, &command).await;
        let call = desk.next().await;
        let bytes: usize = call.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4).sum();
        assert!(bytes < 7600 && call.headers.len() < 100, "{bytes} bytes in {} headers", call.headers.len());
        assert!(call.headers.contains_key("ackwell-omitted-headers"));
        keys.push(call.headers["idempotency-key"].clone());
        call.answer(200, "");
    }
    assert_ne!(keys[0], keys[1]);
}
