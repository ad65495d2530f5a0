//! Sagas whose handlers are URLs or programs.

use std::sync::{Arc, Mutex};

use ackwell::{Settings, Worker};
use ackwell_messages::Message;
use ackwell_tests::{Stage, Started, gzip, until};
use axum::{Router, http::HeaderMap, routing::post};
use serde_json::{Value, json, value::RawValue};
use tokio_util::task::AbortOnDropHandle;

use super::{QUEUE, error, script, summary};

type Inputs = Arc<Mutex<Vec<String>>>;

/// A worker whose HTTP handlers keep their input, and answer with the `reply` in its message. `version` goes into each `saga`.
async fn start(stage: &Stage, version: &str) -> (Started, Inputs, AbortOnDropHandle<()>) {
    #[derive(serde::Deserialize)]
    struct Input {
        message: std::collections::HashMap<String, Box<RawValue>>,
    }
    let (inputs, listener) = (Inputs::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (kept, url) = (inputs.clone(), format!("url = 'http://{}/'", listener.local_addr().unwrap()));
    let answer = async move |headers: HeaderMap, input: String| {
        assert_eq!(
            (headers["content-type"].to_str().unwrap(), headers.get("content-encoding")),
            ("application/json", None)
        );
        kept.lock().unwrap().push(input.clone());
        serde_json::from_str::<Input>(&input).unwrap().message.get("reply").map(ToString::to_string).unwrap_or_default()
    };
    let serving = tokio::spawn(async { axum::serve(listener, Router::new().fallback(post(answer))).await.unwrap() });
    let echo = script(r#"printf '{"result": %s, "saga": {"complete": true}}' "$(cat)" >"$COMMAND_EFFECTS_FILE""#);
    let handlers =
        [("Placed", &url, ", key = '/order', starts = true"), ("Paid", &url, ", key = '/order'"), ("Due", &echo, "")];
    let handlers = handlers.map(|(name, way, role)| {
        format!("[[handlers]]\ntype = '{name}'\n{way}\nmax_attempts = 1\nsaga = {{ type = 'Order'{role}{version} }}\n")
    });
    (stage.start(Worker::new(), &handlers.concat()).await, inputs, AbortOnDropHandle::new(serving))
}

fn replying(id: &str, message_type: &str, order: &str, reply: &str) -> Message {
    Message::json(id, message_type, format!(r#"{{"order": "{order}", "reply": {reply}}}"#))
}

#[tokio::test]
async fn handlers_get_the_saga_with_the_message_and_state_its_changes() {
    let stage = Stage::new().await;
    let (worker, inputs, _serving) = start(&stage, "").await;
    let api = &worker.api;
    let state = r#"{"cents":10000000000000000001,"rate":1.10}"#;
    let timeouts = r#"[{"name": "payment", "type": "Due", "delay": "1h"}, {"name": "reminder", "type": "Due", "at": "2030-01-01T00:00:00Z"}]"#;
    let mut placed =
        replying("placed", "Placed", "7", &format!(r#"{{"saga": {{"state": {state}, "timeouts": {timeouts}}}}}"#));
    (placed.body, placed.properties.content_encoding) = (gzip(&placed.body).into(), Some("gzip".into()));
    stage.publish_all(QUEUE, [placed, replying("quiet", "Paid", "7", "{}")]).await;
    assert_eq!(summary(&api.ended("quiet").await), "Completed 1 0");
    let id = api.get("/api/sagas?type=Order&key=7").await.json()[0]["id"].take();
    let first: Value = serde_json::from_str(&inputs.lock().unwrap()[0]).unwrap();
    assert_eq!(
        (&first["saga"], &first["message"]["order"]),
        (&json!({"id": id, "type": "Order", "key": "7", "state": null}), &json!("7"))
    );
    assert!(inputs.lock().unwrap()[1].contains(state));
    let path = format!("/api/sagas/{}", id.as_str().unwrap());
    assert!(api.get(&path).await.text().contains(state));

    let moved = r#"{"saga": {"id": "echoed", "state": null, "cancel_timeouts": ["reminder", "unknown"],
                             "timeouts": [{"name": "payment", "type": "Due", "delay": "1ms", "body": [1]}]}}"#;
    stage.publish(QUEUE, &replying("paid", "Paid", "7", moved)).await;
    until("the saga to complete", async || api.get(&path).await.json()["status"] == "Completed").await;
    let history = api.get(&path).await.json()["history"].take();
    assert_eq!([&history[2]["timeouts"][0]["change"], &history[2]["timeouts"][1]["change"]], ["Canceled", "Moved"]);
    let due = api.ended(history[3]["command_id"].as_str().unwrap()).await;
    assert_eq!(due["result"], json!({"saga": {"id": id, "type": "Order", "key": "7", "state": null}, "message": [1]}));
}

#[tokio::test]
async fn a_handler_with_a_version_is_told_that_of_the_state() {
    let stage = Stage::new().await;
    for (version, told) in [(1, [1, 1]), (2, [1, 2])] {
        let (worker, inputs, _serving) = start(&stage, &format!(", version = {version}")).await;
        let ids = [format!("{version}-first"), format!("{version}-second")];
        stage.publish_all(QUEUE, ids.iter().map(|id| replying(id, "Placed", "7", r#"{"saga": {"state": 0}}"#))).await;
        worker.api.ended(&ids[1]).await;
        let inputs =
            Vec::from_iter(inputs.lock().unwrap().iter().map(|input| serde_json::from_str::<Value>(input).unwrap()));
        assert_eq!([&inputs[0]["saga"]["version"], &inputs[1]["saga"]["version"]], told);
        worker.running.stop().await.unwrap();
    }
}

#[tokio::test]
async fn a_malformed_change_fails_the_attempt_and_starts_no_saga() {
    let stage = Stage::new().await;
    let (worker, _, _serving) = start(&stage, "").await;
    let timeout = |fields: &str| format!(r#"{{"saga": {{"timeouts": [{{"type": "Due", {fields}}}]}}}}"#);
    let rows = [
        (r#"{"saga": 7}"#.to_owned(), "expected an object"),
        (r#"{"Saga": {"state": 1}}"#.into(), "spelt `saga`"),
        (r#"{"state": {"paid": true}}"#.into(), "belongs inside `saga`"),
        (r#"{"saga": {"completed": true}}"#.into(), "unknown field `completed`"),
        (timeout(r#""delay": "1s""#), "needs a `name`"),
        (timeout(r#""name": "t""#), "needs `delay` or `at`"),
        (timeout(r#""name": "t", "delay": "soon""#), "`saga.timeouts[0].delay`"),
        (timeout(r#""name": "t", "delay": "1s", "heavy": true"#), "or `heavy`"),
        (timeout(r#""name": "t", "delay": "1s", "aggregate": "a""#), "cannot have an `aggregate`"),
        (timeout(r#""name": "t", "delay": "1s", "key": "k""#), "cannot have `key`"),
    ];
    stage.publish_all(QUEUE, rows.iter().map(|(reply, cause)| replying(cause, "Placed", cause, reply))).await;
    for (_, cause) in rows {
        let ended = worker.api.ended(cause).await;
        assert!(error(&ended).contains(cause), "{ended}");
    }
    assert_eq!(worker.api.get("/api/sagas?status=all").await.json(), json!([]));
}

#[test]
fn a_wrong_role_stops_the_start_and_is_named() {
    for (handler, cause) in [
        ("saga = { type = 'Order', key = '/id' }\naggregate = '/id'", "combined with `aggregate` or `heavy`"),
        ("saga = { type = 'Order', key = '/id' }\nheavy = true", "combined with `aggregate` or `heavy`"),
        ("saga = { type = 'Order', key = 'id' }", "must be a JSON pointer"),
        ("saga = { type = 'Order', starts = true }", "needs its `key`"),
        ("saga = { type = 'A:B' }", "must have no `:`"),
        ("saga = { key = '/id' }", "`type`"),
        ("saga = 'Order'", "a table such as"),
        ("saga = { type = 'Order', not_found = 'drop' }", "`wait`, `ignore`, `fail`"),
        ("saga = { type = 'Order', start = true }", "`starts`"),
        (
            "saga = { type = 'O', version = 2 }\n[[handlers]]\ntype = 'B'\nexec = ['b']\nsaga = { type = 'O' }",
            "same `version`",
        ),
        ("[sagas]\nreport_to = 'ackwell.SagaTimeouts'", "requests to this fleet's sagas"),
        ("[sagas]\nreport_to = 'ackwell.commands'", "already in use"),
    ] {
        let problem =
            Settings::from_toml(&format!("[[handlers]]\ntype = 'A'\nexec = ['a']\n{handler}")).unwrap_err().to_string();
        assert!(problem.contains(cause), "{handler}: {problem}");
    }
}
