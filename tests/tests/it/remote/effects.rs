//! The effects that a reply or a file states.

use ackwell_messages::{Message, names};
use ackwell_tests::Stage;
use serde_json::json;

use super::{QUEUE, error, job, script, server::Server, start, summary};

/// Handlers whose effects are given by the command: `Job` over HTTP, and `Run` as a program.
pub(super) fn both(server: &Server) -> String {
    let (url, exec) = (server.setting(), script(r#"cat >"$COMMAND_EFFECTS_FILE""#));
    format!("{url}\nmax_attempts = 1\n[[handlers]]\ntype = 'Run'\n{exec}\nmax_attempts = 1")
}

pub(super) fn replying(id: &str, effects: &str) -> Message {
    job(id, json!([{"body": effects}]))
}

pub(super) fn writing(id: &str, effects: &str) -> Message {
    Message::json(id, "Run", effects.to_owned())
}

#[tokio::test]
async fn messages_and_the_result_commit_digit_for_digit() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    stage.declare_queue("mail").await;
    let digits = r#"{"x":10000000000000000001,"p":1.10,"e":1e400,"z":"\u0000\ud800"}"#;
    for (id, command) in [("http", replying as fn(&str, &str) -> Message), ("program", writing)] {
        let effects = format!(
            r#"{mark}{{"append": null, "result": {digits}, "send": [
                {{"queue": "mail", "type": "Mail.Send", "body": {digits}, "headers": {{"tenant": "north", "n": 1.10}}}},
                {{"type": "Job", "id": "{id}-heavy", "heavy": true}},
                {{"type": "Job", "body": [], "id": "{id}-later", "aggregate": 10000000000000000001, "delay": "2h"}}]}}"#,
            mark = '\u{FEFF}'
        );
        stage.publish(QUEUE, &command(id, &effects)).await;
        let ended = worker.api.get(&format!("/api/commands/{id}?wait=30s")).await;
        assert!(ended.text().contains(&format!(r#""result":{digits}"#)), "{}", ended.text());

        let mail = stage.receive("mail").await;
        assert_eq!(mail.body, digits);
        let headers = [names::MESSAGE_TYPES, names::RELATED_TO, "tenant", "n"].map(|name| mail.headers.text(name));
        assert_eq!(headers.map(Option::unwrap), ["Mail.Send", id, "north", "1.10"]);
        let heavy = worker.api.ended(&format!("{id}-heavy")).await;
        assert_eq!((&heavy["heavy"], &heavy["parent_id"]), (&json!(true), &json!(id)));
        let later = worker.api.command_when(&format!("{id}-later"), "to be recorded", |_| true).await;
        assert_eq!(later["waiting_for"]["reason"], "DueTime");
        assert_eq!(later["aggregate"], "10000000000000000001");
    }
}

#[tokio::test]
async fn a_malformed_effect_fails_the_attempt_and_nothing_of_it_commits() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    stage.declare_queue("mail").await;
    let good = r#"{"queue": "mail", "type": "Mail.Send", "body": "early"}"#;
    let after_good = |bad: &str| format!(r#"{{"send": [{good}, {bad}]}}"#);
    let rows = [
        (format!(r#"{{"send": {good}}}"#), "`send`"),
        (after_good(r#"{"body": 1}"#), "missing field `type`"),
        (after_good(r#"{"type": ""}"#), "its type has 0 bytes"),
        (after_good(r#"{"type": "A", "dealy": "1s"}"#), "unknown field `dealy`"),
        (after_good(r#"{"type": "A", "delay": "soon"}"#), "`send[1].delay`"),
        (after_good(r#"{"type": "A", "id": {}}"#), "`send[1].id`"),
        (format!(r#"{{"send": [{good}], "append": 7}}"#), "`append`"),
        (r#"{"append": {"stream": "a", "events": [{"data": 1}]}}"#.into(), "`append.events[0]`"),
        (r#"{"append": {"stream": "a", "expected_revision": -2, "events": []}}"#.into(), "`expected_revision`"),
        (format!(r#"{{"send": [{good}], "result": "{}"}}"#, "x".repeat(1 << 20)), "the result has"),
    ];
    stage.publish_all(QUEUE, rows.iter().map(|(effects, cause)| replying(cause, effects))).await;
    stage.publish(QUEUE, &writing("file is not JSON", &format!(r#"{{"send": [{good}"#))).await;
    stage.publish(QUEUE, &job("500", json!([{"status": 500, "body": after_good(good)}]))).await;
    for cause in rows.iter().map(|(_, cause)| *cause).chain(["file is not JSON", "500"]) {
        let ended = worker.api.ended(cause).await;
        assert_eq!(summary(&ended), "Failed 1 0");
        assert!(error(&ended).contains(cause), "{ended}");
    }
    stage.publish(QUEUE, &replying("last", &format!(r#"{{"send": [{}]}}"#, good.replace("early", "last")))).await;
    assert_eq!(stage.receive("mail").await.body, r#""last""#);
    assert_eq!(stage.depth("mail").await, 0);
}

#[tokio::test]
async fn what_is_no_json_object_has_no_effects() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    let replies = ["OK", r#"[{"result": 1}]"#, "7", "null"].map(|reply| replying(reply, reply));
    let commands: Vec<_> = replies.into_iter().chain([writing("blank", "\n")]).collect();
    stage.publish_all(QUEUE, &commands).await;
    for command in commands {
        let ended = worker.api.ended(str::from_utf8(command.id().unwrap()).unwrap()).await;
        assert_eq!((summary(&ended).as_str(), ended.get("result")), ("Completed 1 0", None));
    }
}

#[tokio::test]
async fn an_append_checks_its_revision_and_a_wrong_one_is_a_conflict() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    let debit = |expected: &str, cents: &str| {
        let events = format!(r#"[{{"type": "Debited", "data": {{"cents":{cents}}}}}]"#);
        format!(r#"{{"append": {{"stream": "account-7", {expected} "events": {events}}}, "result": {cents}}}"#)
    };
    stage.publish(QUEUE, &writing("new", &debit(r#""expected_revision": -1,"#, "1.10"))).await;
    assert_eq!(summary(&worker.api.ended("new").await), "Completed 1 0");
    stage.publish(QUEUE, &writing("unconditional", &debit("", "2"))).await;
    assert_eq!(summary(&worker.api.ended("unconditional").await), "Completed 1 0");

    let answers = [debit(r#""expected_revision": 0,"#, "3"), debit(r#""expected_revision": 1,"#, "4")];
    stage.publish(QUEUE, &job("stale", json!(answers.map(|effects| json!({"body": effects}))))).await;
    let stale = worker.api.ended("stale").await;
    assert_eq!((summary(&stale).as_str(), &stale["result"]), ("Completed 1 1", &json!(4)));
    let stream = worker.api.get("/api/streams/account-7").await.expect(200);
    assert_eq!((&stream.json()["revision"], &stream.json()["events"][2]["data"]), (&json!(2), &json!({"cents": 4})));
    assert!(stream.text().contains(r#"{"cents":1.10}"#), "{}", stream.text());
}
