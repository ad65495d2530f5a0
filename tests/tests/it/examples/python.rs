//! The Python example's HTTP handler. Its publisher needs pika, so `tests/clients` runs that.

use std::process::Stdio;

use ackwell::Worker;
use ackwell_messages::Message;
use ackwell_tests::{Stage, within_deadline};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../worker/examples/python");

async fn publish(stage: &Stage, id: &str, amounts: &[&str]) {
    let body = json!({"customer": "customer-7", "amounts": amounts});
    stage.publish("ackwell.commands", &Message::json(id, "Billing.Invoice", body.to_string())).await;
}

#[tokio::test]
async fn an_invoice_is_totalled_and_schedules_its_reminder() {
    let stage = Stage::new().await;
    let mut handler = Command::new("python3");
    handler.args([&format!("{FOLDER}/handler.py"), "0"]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut handler = handler.kill_on_drop(true).spawn().expect("starting python3");
    let mut lines = BufReader::new(handler.stdout.take().unwrap()).lines();
    let url = within_deadline("handler.py to listen", lines.next_line()).await.unwrap().expect("handler.py has ended");
    let settings = std::fs::read_to_string(format!("{FOLDER}/ackwell.toml")).unwrap();
    let worker = stage.start(Worker::new(), &settings.replace("http://127.0.0.1:8080", &url)).await;

    publish(&stage, "invoice-1", &["19.99", "5.01"]).await;
    let invoice = worker.api.ended("invoice-1").await;
    assert_eq!((&invoice["result"], &invoice["aggregate"]), (&json!({"total": "25.00"}), &json!("customer-7")));
    assert_eq!(worker.api.ended("invoice-1-remind").await["result"], "customer-7 owes 25.00");
    publish(&stage, "invoice-2", &["many"]).await;
    let refused = worker.api.ended("invoice-2").await;
    assert_eq!((&refused["status"], &refused["attempts"]), (&json!("Failed"), &json!(1)));
    assert!(refused["error"].as_str().unwrap().contains("InvalidOperation"), "{refused}");
}
