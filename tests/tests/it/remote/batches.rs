//! The effect `batch`.

use ackwell_messages::Message;
use ackwell_tests::{Api, Stage};
use serde_json::json;

use super::{
    QUEUE,
    effects::{both, replying, writing},
    error,
    server::Server,
    start, summary,
};

#[tokio::test]
async fn a_handler_starts_a_batch_and_its_members_add_to_it() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    for (id, command) in [("http", replying as fn(&str, &str) -> Message), ("program", writing)] {
        let added = |result: u32| json!([{"type": "Run", "body": {"result": result}}]);
        let members = json!([
            {"type": "Run", "body": {"result": 1, "batch": {"send": added(3)}}, "aggregate": id},
            {"type": "Run", "body": {"result": 2, "batch": {"id": id, "send": added(4)}}, "aggregate": id},
        ]);
        let then = json!({"type": "Job", "id": format!("{id}-then")});
        let effects = json!({"batch": {"id": id, "send": members, "then": then, "on_failure": {"type": "Job"}}});
        stage.publish(QUEUE, &command(id, &effects.to_string())).await;
        assert_eq!(summary(&worker.api.ended(&format!("{id}-then")).await), "Completed 1 0");
        assert_eq!(server.seen(&format!("{id}-then"))[0].header("ackwell-header-ackwell-batch"), Some(id));
        let batch = worker.api.get(&format!("/api/batches/{id}")).await.json();
        let results = Vec::from_iter(batch["members"].as_array().unwrap().iter().map(|member| &member["result"]));
        assert_eq!(
            (results, &batch["status"]),
            (vec![&json!(1), &json!(2), &json!(3), &json!(4)], &json!("Completed"))
        );
    }
}

#[tokio::test]
async fn a_reply_has_a_batch_only_if_it_has_that_shape() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    let harmless = [
        r#"{"batch": 17}"#,
        r#"{"batch": {"id": 17, "size": 2}}"#,
        r#"{"batch": {"id": 1}}"#,
        r#"{"saga": {"state": 1}}"#,
    ];
    stage.publish_all(QUEUE, harmless.map(|reply| replying(reply, reply))).await;
    for reply in harmless {
        assert_eq!(summary(&worker.api.ended(reply).await), "Completed 1 0", "{reply}");
    }
    let wrong = [
        replying("spelt `batch`", r#"{"Batch": {"send": [{"type": "Job"}]}}"#),
        replying("unknown field `than`", r#"{"batch": {"send": [{"type": "Job"}], "than": {"type": "Job"}}}"#),
        replying("`batch.send[0].delay`", r#"{"batch": {"send": [{"type": "Job", "delay": "soon"}]}}"#),
        replying("belongs inside `batch`", r#"{"batch": {"send": [{"type": "Job"}]}, "then": {"type": "Job"}}"#),
        replying("unknown field `members`", r#"{"batch": {"members": [{"type": "Job"}]}}"#),
        replying("one object", r#"{"batch": [{"send": [{"type": "Job"}]}]}"#),
        replying("the key `batches`", r#"{"batches": [{"send": [{"type": "Job"}]}]}"#),
        writing("`batch`", r#"{"batch": 17}"#),
        writing("no `saga` in the settings", r#"{"saga": {"state": 1}}"#),
    ];
    stage.publish_all(QUEUE, &wrong).await;
    for cause in wrong.iter().map(|message| str::from_utf8(message.id().unwrap()).unwrap()) {
        assert!(error(&worker.api.ended(cause).await).contains(cause), "{cause}");
    }
    assert_eq!(worker.api.get("/api/batches").await.json(), json!([]));
}

#[tokio::test]
async fn an_id_counts_in_the_form_that_an_http_handler_gets_it_in() {
    let (stage, server) = (Stage::new().await, Server::start().await);
    let worker = start(&stage, &both(&server)).await;
    let (id, escaped) = ("März ", r"M\xC3\xA4rz\x20");
    let adds = json!([{"body": json!({"batch": {"id": escaped, "send": [{"type": "Job"}]}}).to_string()}]);
    let effects =
        json!({"batch": {"id": id, "send": [{"type": "Job", "body": adds}], "then": {"type": "Job", "id": "then"}}});
    stage.publish(QUEUE, &replying("start", &effects.to_string())).await;
    worker.api.ended("then").await;
    assert_eq!(server.seen("then")[0].header("ackwell-header-ackwell-batch"), Some(escaped));
    let batch = worker.api.get(&format!("/api/batches/{}", Api::escape(escaped))).await.expect(200).json();
    assert_eq!((&batch["id"], &batch["completed"]), (&json!(id), &json!(2)));
}
