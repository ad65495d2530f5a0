//! What all commands that ask a worker have in common.

use axum::{Router, routing::get};
use tokio::net::TcpListener;

use super::{Fleet, Shell, dead_end};

const TOKENS: &str = "auth.tokens = [{ name = 'viewer', role = 'reader', token = 'a-long-enough-reader-token' }]";

#[tokio::test]
async fn a_missing_or_weak_token_has_its_own_exit_code() {
    let fleet = Fleet::new(TOKENS).await;
    fleet.run(&["timeouts", "list"]).await.exits(6).says("--token");

    let shell = fleet.shell.export("ACKWELL_TOKEN", "a-long-enough-reader-token\r\n");
    assert_eq!(shell.run(&["timeouts", "list", "--json"]).await.exits(0).out, "[]\n");
    assert_eq!(shell.run(&["timeouts", "list"]).await.exits(0).says("No timeouts").out, "");
    shell.run(&["errors", "archive", "--all", "--yes"]).await.exits(6);
    assert!(!shell.run(&["errors", "--help"]).await.exits(0).out.contains("reader-token"));
}

#[tokio::test]
async fn a_worker_that_is_not_there_is_named_without_its_password() {
    let address = dead_end().await;
    let ran = Shell::new().export("ACKWELL_URL", format!("http://a:s3cret@{address}")).run(&["workers"]).await;
    assert!(!ran.exits(5).says(&address.to_string()).err.contains("s3cret"));
    Shell::new().run(&["workers", "--dev"]).await.exits(2).says("no `dev` is running");
}

#[tokio::test]
async fn what_a_newer_worker_adds_is_tolerated_and_passed_on_whole() {
    let command = r#"{"new":1.10,"id":"a","type":"A","heavy":false,"status":"Waiting","attempts":0,"conflicts":0,
        "crashes":0,"suspect":false,"cancel_requested":false,"received_at":"2026-01-01T00:00:00Z",
        "waiting_for":{"reason":"NewReason","detail":"something_new"}}"#;
    let router = Router::new().route("/api/commands/a-1", get(command)).fallback(r#"{"id":"b"}"#);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let shell = Shell::new().export("ACKWELL_URL", format!("http://{}", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, router).into_future());

    shell.run(&["commands", "show", "a-1"]).await.exits(0).prints("something_new");
    let whole: String = command.split_whitespace().collect();
    assert_eq!(shell.run(&["commands", "show", "a-1", "--json"]).await.exits(0).out, whole + "\n");
    shell.run(&["commands", "show", "b-1"]).await.exits(1).says("missing field `type`");
}

#[tokio::test]
async fn completions_know_the_commands_and_the_name_of_the_program() {
    for shell in ["bash", "zsh", "fish"] {
        Shell::new().run(&["completions", shell]).await.exits(0).prints("stock").prints("reschedule");
    }
}
