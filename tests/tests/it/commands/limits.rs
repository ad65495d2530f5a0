//! The limits that docs/reference/size-limits.md states: input at one is taken, and input past one is refused by name and kept.

use ackwell_messages::{HeaderValue, MAX_PROPERTIES_BYTES, command::MAX_NAME_BYTES, names};
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

/// Waits until the message is listed as a failure.
pub(super) async fn failure(api: &Api, id: &str) -> Value {
    eventually("the failure to be listed", async || {
        let reply = api.get(&format!("/api/errors/{}", Api::escape(id))).await;
        (reply.status == 200).then(|| reply.json())
    })
    .await
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

/// Pads the headers until they and the properties take exactly this much.
fn filled(message: Message, bytes: usize) -> Message {
    let message = with_header(message, "padding", "");
    let padding = vec![b'x'; bytes - message.encode_properties().len()];
    with_header(message, "padding", padding)
}

#[tokio::test]
async fn a_command_at_a_limit_runs_and_one_past_it_is_kept_with_the_cause() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let (longest, too_long) = ("#".repeat(MAX_NAME_BYTES), "#".repeat(MAX_NAME_BYTES + 1));
    let deep = |id, levels| Message::json(id, STEP, format!(r#"{{"result": {}}}"#, nested(levels)));

    let taken = [plain(&longest, Some(&longest)), deep("127", 126), filled(plain("full", None), MAX_PROPERTIES_BYTES)];
    for message in taken {
        stage.publish_raw(QUEUE, &message).await;
        ends_as(api, str::from_utf8(message.id().unwrap()).unwrap(), "Completed", 1).await;
    }
    for (message, cause) in [
        (plain(&too_long, None), "id has 16385 bytes; the limit is 16384"),
        (plain("aggregate", Some(&too_long)), "aggregate has 16385 bytes"),
        (Message::json("type", &too_long, "{}"), "type has 16385 bytes"),
        (deep("128", 127), "recursion limit"),
        (deep("abyss", 100_000), "recursion limit"),
        // Its copy, which says why it failed, no longer fits a frame.
        (filled(Message::json("overfull", "", "{}"), MAX_PROPERTIES_BYTES), "no type"),
    ] {
        stage.publish_raw(QUEUE, &message).await;
        let failure = failure(api, str::from_utf8(message.id().unwrap()).unwrap()).await;
        assert_says(&failure["exception"]["message"], cause);
        let path = format!("/api/messages/{}/body", Api::escape(str::from_utf8(message.id().unwrap()).unwrap()));
        assert_eq!(api.get(&path).await.expect(200).body, message.body);
    }
}

#[tokio::test]
async fn a_failures_copy_does_not_follow_the_originals_cc_header() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "errors.ingest = false").await;
    stage.declare_queue("audit").await;
    let mut message = command("copied", STEP, None, json!({"end": "give_up"}));
    let queues = HeaderValue::new(b'A', b"S\0\0\0\x10ackwell.commands").unwrap();
    message.headers.set_value(b"CC", queues);
    stage.publish_raw("audit", &message).await;

    // A copy that came back to the commands queue would restart its command, for ever.
    let copy = stage.receive_raw("error").await;
    assert_eq!((copy.headers.get("CC"), copy.headers.get(names::ORIGINAL_CC)), (None, Some(queues)));
    ends_as(&worker.api, "copied", "Failed", 1).await;
    assert_eq!(number(&stage, "select count(*) from runs").await, 1);
}

#[tokio::test]
async fn a_request_past_a_limit_is_refused_and_changes_nothing() {
    let stage = scripted::stage().await;
    let worker = start(&stage, "").await;
    let api = &worker.api;
    let append = async |data: &str, padding: usize| {
        let body = format!(r#"{{"events": [{{"type": "A", "data": {data}}}]}}"#);
        let padding = " ".repeat(padding.saturating_sub(body.len()));
        Api::send(api.request(Method::POST, "/api/streams/a-1").body(body + &padding)).await
    };
    assert_says(&append("1", (32 << 20) + 1).await.expect(413).json()["detail"], "the limit is 33554432 bytes");
    assert_says(&append(&nested(400_000), 0).await.expect(400).json()["detail"], "stack depth");
    assert_eq!(append(&nested(1000), 32 << 20).await.expect(200).json()["revision"], 0);

    let status = async |path: &str, headers: String| {
        let mut socket = tokio::net::TcpStream::connect(worker.running.address()).await.unwrap();
        // The answer may come before all of it has been taken.
        let _ = socket.write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n").as_bytes()).await;
        let mut line = [0; 12];
        socket.read_exact(&mut line).await.unwrap();
        String::from_utf8_lossy(&line[9..]).into_owned()
    };
    let long = |bytes| "x".repeat(bytes);
    assert_eq!(status(&format!("/{}", long(65_533)), String::new()).await, "404");
    assert_eq!(status(&format!("/{}", long(65_534)), String::new()).await, "414");
    assert_eq!(status("/health/live", "a: b\r\n".repeat(99)).await, "200");
    assert_eq!(status("/health/live", "a: b\r\n".repeat(100)).await, "431");
    assert_eq!(status("/health/live", format!("a: {}\r\n", long(127 << 10))).await, "200");
    assert_eq!(status("/health/live", format!("a: {}\r\n", long(600 << 10))).await, "431");
}
