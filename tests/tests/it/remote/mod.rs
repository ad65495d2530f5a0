//! Handlers in other languages.

mod batches;
mod complete;
mod connections;
mod desk;
mod effects;
mod facts;
mod flow;
mod http;
mod lifetime;
mod memory;
mod program;
mod raw;
mod refusals;
mod replies;
mod sagas;
mod server;
mod settings;

use ackwell::Worker;
use ackwell_messages::Message;
use ackwell_tests::{Stage, Started};
use serde_json::Value;

const QUEUE: &str = "ackwell.commands";

/// A stock worker with quick retries, and one handler for the type `Job`.
async fn start(stage: &Stage, handler: &str) -> Started {
    stage.start(Worker::new(), &settings(handler)).await
}

fn settings(handler: &str) -> String {
    format!("errors.ingest = false\ncommands.retry_delay = '10ms'\n[[handlers]]\ntype = 'Job'\n{handler}")
}

/// The `exec` setting for a shell script.
fn script(text: &str) -> String {
    format!("exec = ['sh', '-c', '''{text} ''']")
}

fn job(id: &str, body: impl ToString) -> Message {
    Message::json(id, "Job", body.to_string())
}

/// The status, attempts and conflicts.
fn summary(command: &Value) -> String {
    format!("{} {} {}", command["status"].as_str().unwrap(), command["attempts"], command["conflicts"])
}

fn error(command: &Value) -> &str {
    command["error"].as_str().unwrap_or_else(|| panic!("no error: {command}"))
}
