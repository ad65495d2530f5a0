//! The effects that a handler gives to `ackwell.complete`.

use ackwell_messages::{Message, names};
use ackwell_tests::{Stage, until};
use serde_json::json;

use super::{assert_refused, commit, pages, prepare};
use crate::remote::{QUEUE, desk::Desk, job, summary};

#[tokio::test]
async fn every_kind_of_effect_commits_digit_for_digit() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    let api = &worker.api;
    stage.declare_queue("answers").await;
    let (mut command, mut reminder) = (job("a", "{}"), job("reminder", "{}"));
    command.properties.reply_to = Some("answers".into());
    reminder.headers.extend([(names::KEY, "k"), (names::DELAY, "1h")]);
    stage.publish_all(QUEUE, [reminder, command]).await;
    let (call, digits) = (desk.call("a").await, r#"{"x":10000000000000000001,"p":1.10,"e":1e400,"z":"\u0000\ud800"}"#);
    let data = r#"{"z":1e2,"a":1.10,"b":-0}"#;
    let effects = format!(
        r#"{{"result": {digits}, "reply": {{"type": "Done", "body": {digits}}}, "cancel": ["k"],
             "append": [{{"stream": "s1", "expected_revision": -1, "events": [{{"type": "E", "data": {data}}}]}},
                        {{"stream": "s2", "events": [{{"type": "E"}}, {{"type": "E"}}]}}],
             "batch": {{"id": "b", "send": [{{"type": "Job", "id": "member"}}], "then": {{"type": "Job", "id": "then"}}}}}}"#
    );
    commit(&stage, &call.lease, "a", effects).await.unwrap();
    assert_eq!(api.get("/api/streams/s2").await.json()["revision"], 1, "events commit with the transaction");
    let stored =
        sqlx::query_scalar::<_, String>("select data::text from ackwell.events where stream = ackwell.key('s1')");
    assert_eq!(stored.fetch_one(stage.db()).await.unwrap(), data);
    call.answer(200, "");
    assert!(api.get("/api/commands/a?wait=30s").await.text().contains(&format!(r#""result":{digits}"#)));
    assert_eq!(stage.receive("answers").await.body, digits);
    assert_eq!(api.ended("reminder").await["status"], "Canceled");

    let member = desk.call("member").await;
    commit(&stage, &member.lease, "member", json!({"batch": {"send": [{"type": "Job", "id": "added"}]}}))
        .await
        .unwrap();
    drop(member);
    desk.call("added").await.answer(200, "");
    desk.call("then").await;
    assert_eq!(api.get("/api/batches/b").await.json()["completed"], 2);
    assert_eq!(api.get("/api/errors").await.json(), json!([]));
}

#[tokio::test]
async fn what_cannot_commit_is_refused_in_the_transaction_and_the_lease_stays_good() {
    let stage = Stage::new().await;
    let (worker, mut desk) = prepare(&stage, "").await;
    stage.publish(QUEUE, &job("first", "{}")).await;
    let taken = json!({"batch": {"id": "taken", "send": [{"type": "Other"}]}});
    desk.call("first").await.answer(200, &taken);
    worker.api.ended("first").await;
    stage.publish(QUEUE, &job("a", "{}")).await;
    let (call, append) = (desk.call("a").await, json!({"stream": "s", "events": [{"type": "E"}]}));
    for (effects, code, cause) in [
        (json!({"reject": "no"}), "22023", "`reject`"),
        (json!([]), "22023", "object"),
        (json!({"sends": []}), "22023", "`sends`"),
        (json!({"send": [{"type": "Job"}, {"body": 1}]}), "22023", "`send[1]`: `type`"),
        (json!({"send": [{"type": "Job", "delay": "soon"}]}), "22023", "`delay`"),
        (json!({"reply": {"type": "Done"}}), "22023", "no queue for replies"),
        (json!({"cancel": [7]}), "22023", "`cancel`"),
        (json!({"saga": {"state": 1}}), "22023", "no `saga`"),
        (json!({"result": "x".repeat(1 << 20)}), "22023", "`result`"),
        (json!({"append": [append, append]}), "22023", "twice"),
        (json!({"append": {"stream": "s"}}), "22023", "events"),
        (json!({"append": {"stream": "s", "expected_revision": 4, "events": [{"type": "E"}]}}), "40001", "revision"),
        (taken.clone(), "22023", "exists already"),
    ] {
        assert_refused(commit(&stage, &call.lease, "refused", effects).await, code, cause);
    }
    commit(&stage, &call.lease, "a", "{}").await.unwrap();
    drop(call);
    assert_eq!(
        (summary(&worker.api.ended("a").await), pages(&stage).await),
        ("Completed 1 0".into(), vec!["a".into()])
    );
}

#[tokio::test]
async fn a_saga_changes_with_its_handlers_transaction() {
    let (stage, mut sagas) = (Stage::new().await, Desk::open().await);
    let handler =
        |name, role| format!("[[handlers]]\ntype = '{name}'\n{}\nsaga = {{ type = 'Order'{role} }}\n", sagas.setting);
    let (worker, _desk) =
        prepare(&stage, &(handler("Placed", ", key = '/order', starts = true") + &handler("Due", ""))).await;
    stage.publish(QUEUE, &Message::json("placed", "Placed", r#"{"order": 7}"#)).await;
    let (call, timeout) = (sagas.call("placed").await, |of: &str| json!([{"name": "t", "type": of, "delay": "1ms"}]));
    let wrong = json!({"saga": {"timeouts": timeout("Job")}});
    assert_refused(commit(&stage, &call.lease, "wrong", wrong).await, "22023", "not one of this saga");
    commit(&stage, &call.lease, "placed", json!({"saga": {"state": 1, "timeouts": timeout("Due")}})).await.unwrap();
    drop(call);

    let due = sagas.next().await;
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&due.body).unwrap()["saga"]["state"], 1);
    commit(&stage, &due.lease, "due", json!({"saga": {"complete": true}})).await.unwrap();
    drop(due);
    let status = async || worker.api.get("/api/sagas?status=All").await.json()[0]["status"] == "Completed";
    until("the saga to complete", status).await;
    assert_eq!(pages(&stage).await, ["due", "placed"]);
}

/// A transaction that notifies commits by itself on the whole server, and cannot be prepared.
#[tokio::test]
async fn its_transaction_does_not_notify() {
    let stage = Stage::new().await;
    let (_worker, mut desk) = prepare(&stage, "").await;
    stage.publish(QUEUE, &job("a", "{}")).await;
    let (call, mut db) = (desk.call("a").await, super::writing(&stage, "read committed", "a").await);
    let mut listener = sqlx::postgres::PgListener::connect(&stage.database_url()).await.unwrap();
    listener.listen("ackwell").await.unwrap();
    let session: i32 = sqlx::query_scalar("select pg_backend_pid()").fetch_one(&mut db).await.unwrap();
    let effects = json!({"send": [{"type": "Other"}], "append": {"stream": "s", "events": [{"type": "E"}]}});
    super::complete(&mut db, &call.lease, effects).await.unwrap();
    super::end(db, "commit").await;
    drop(call);
    loop {
        let heard = ackwell_tests::within_deadline("word of the events", listener.recv()).await.unwrap();
        assert_ne!(heard.process_id().cast_signed(), session);
        if heard.payload() == "streams" {
            break;
        }
    }
}
