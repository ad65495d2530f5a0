//! The examples, run as their comments say, and the kit with which users test handlers.

mod documents;
mod kit;
mod kit_batches;
mod kit_clock;
mod kit_sagas;
mod payment;
mod python;

use std::process::Output;

use ackwell_tests::{Stage, WorkerProcess, within_deadline};
use tokio::process::Command;

const EXAMPLE: &str = env!("CARGO_BIN_EXE_example");

fn worker(example: &str, stage: &Stage, settings: &str) -> WorkerProcess {
    WorkerProcess::spawn_with(EXAMPLE, &stage.settings(settings), |command| _ = command.env("EXAMPLE", example))
}

async fn run(example: &str, stage: &Stage, arguments: &[&str]) -> Output {
    let mut command = Command::new(EXAMPLE);
    command.args(arguments).env_clear().env("EXAMPLE", example).kill_on_drop(true);
    command.env("ACKWELL_DATABASE_URL", stage.database_url()).env("ACKWELL_AMQP_URL", stage.amqp_url());
    within_deadline("the example to end", command.output()).await.unwrap()
}

/// The output of a program that must have succeeded.
fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
async fn the_first_handler_greets_in_fifteen_lines() {
    assert!(include_str!("../../../../worker/examples/hello.rs").lines().count() <= 15);
    let stage = Stage::new().await;
    let worker = worker("hello", &stage, "");
    let api = worker.ready().await;
    let sent = run("hello", &stage, &["send", "Greet", r#"{"name": "Ada"}"#, "--wait", "--url", api.url()]).await;
    assert!(printed(sent).contains("Hello, Ada"));
}

#[tokio::test]
async fn an_order_and_its_command_commit_together_and_stock_is_reserved_once() {
    let stage = Stage::new().await;
    let worker = worker("orders", &stage, "");
    let api = worker.ready().await;
    let checkout = async |order, quantity| run("orders", &stage, &["checkout", order, "lamp", quantity]).await;
    assert_eq!(api.ended(&printed(checkout("order-1", "2").await)).await["result"], "reserved");
    assert_eq!(api.ended("ship-order-1").await["aggregate"], "order-1");

    // Its insert fails after its command was enqueued.
    let repeated = checkout("order-1", "2").await;
    assert!(!repeated.status.success() && String::from_utf8_lossy(&repeated.stderr).contains("duplicate key"));
    assert_eq!(api.ended(&printed(checkout("order-2", "4").await)).await["result"], "sold out");
    assert_eq!(api.ended(&printed(checkout("order-3", "-1").await)).await["status"], "Rejected");

    assert_eq!(api.all_ended(4).await["completed"], 3);
    let query = "select concat_ws(' ', id, status, available) from orders join stock using (item) order by id";
    let orders: Vec<String> = sqlx::query_scalar(query).fetch_all(stage.db()).await.unwrap();
    assert_eq!(orders, ["order-1 shipped 3", "order-2 sold out 3", "order-3 placed 3"]);
}
