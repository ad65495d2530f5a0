//! The JSON in the guides to sagas and batches is what a program really gets, and what it can answer.

use std::path::Path;

use ackwell::Worker;
use ackwell_messages::Message;
use ackwell_tests::Stage;
use serde_json::{Value, json};

use super::Page;

fn blocks(page: &str, language: &str) -> Vec<String> {
    let own = Page::read(page).blocks.into_iter().filter(|block| block.language == language);
    own.map(|block| block.text).collect()
}

fn json_blocks(page: &str) -> Vec<Value> {
    blocks(page, "json").iter().map(|text| serde_json::from_str(text).unwrap()).collect()
}

/// The setting for a program that saves its input in a file named after its type, and states these effects.
fn program(folder: &Path, effects: &Value) -> String {
    let script = r#"cat >"$1/$COMMAND_TYPE"; printf %s "$2" >"$COMMAND_EFFECTS_FILE""#;
    format!("exec = {}", json!(["sh", "-c", script, "sh", folder, effects.to_string()]))
}

fn input(folder: &Path, command_type: &str) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join(command_type)).unwrap()).unwrap()
}

#[tokio::test]
async fn the_order_saga_goes_as_shown() {
    let (stage, folder) = (Stage::new().await, tempfile::tempdir().unwrap());
    let [mut placed_in, placed_out, mut due_in, due_out] = json_blocks("docs/guides/run-sagas.md").try_into().unwrap();
    let settings = blocks("docs/guides/run-sagas.md", "toml")[0]
        .replace(r#"url = "http://orders:8080/placed""#, &program(folder.path(), &placed_out))
        .replace(r#"url = "http://orders:8080/paid""#, &program(folder.path(), &json!({})))
        .replace(r#"url = "http://orders:8080/due""#, &program(folder.path(), &due_out));
    assert!(!settings.contains("url"), "{settings}");
    let started = stage.start(Worker::new(), &settings).await;
    let api = &started.api;
    stage.publish("ackwell.commands", &Message::json("placed", "Order.Placed", placed_in["message"].to_string())).await;
    assert_eq!(api.ended("placed").await["status"], "Completed");
    let timeout = api.get("/api/timeouts").await.expect(200).json()[0].take();
    let trigger = format!("/api/timeouts/{}/trigger", timeout["timeout_id"].as_str().unwrap());
    api.post(&trigger, json!({"expected_version": 1})).await.expect(202);
    assert_eq!(api.all_ended(2).await["completed"], 2);

    (placed_in["saga"]["id"], due_in["saga"]["id"]) = (timeout["saga_id"].clone(), timeout["saga_id"].clone());
    assert_eq!([input(folder.path(), "Order.Placed"), input(folder.path(), "Order.PaymentDue")], [placed_in, due_in]);
    assert_eq!(api.get("/api/sagas?status=Completed").await.expect(200).json()[0]["id"], timeout["saga_id"]);
    assert_eq!(api.get("/api/commands?status=Waiting").await.expect(200).json()[0]["type"], "Stock.Release");
}

#[tokio::test]
async fn the_batch_of_pages_goes_as_shown() {
    let (stage, folder) = (Stage::new().await, tempfile::tempdir().unwrap());
    let [split, read, mut shown, _] = json_blocks("docs/guides/fan-out-and-in.md").try_into().unwrap();
    let handlers = [("Doc.Split", &split), ("Page.Read", &read), ("Doc.Assemble", &json!({}))]
        .map(|(name, effects)| format!("[[handlers]]\ntype = '{name}'\n{}\n", program(folder.path(), effects)));
    let started = stage.start(Worker::new(), &handlers.concat()).await;
    let api = &started.api;
    stage.publish("ackwell.commands", &Message::json("split-7", "Doc.Split", "{}")).await;
    assert_eq!(api.all_ended(4).await["completed"], 4);

    assert_eq!(input(folder.path(), "Doc.Assemble"), split["batch"]["then"]["body"]);
    let batch = api.get("/api/batches/doc-7").await.expect(200).json();
    (shown["created_at"], shown["completed_at"]) = (batch["created_at"].clone(), batch["completed_at"].clone());
    assert_eq!(batch, shown);
}
