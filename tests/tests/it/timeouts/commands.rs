//! The built-in commands.

use ackwell_messages::{Message, names};
use ackwell_tests::{Proxy, Stage, until};
use serde_json::json;

use super::*;

impl Desk {
    async fn send(&self, id: &str, verb: &str, body: &Value) {
        let message = Message::json(id, &format!("Ackwell.{verb}Timeout"), body.to_string());
        self.stage.publish("ackwell.commands", &message).await;
    }

    /// Sends a command, and waits for its end.
    async fn run(&self, id: &str, verb: &str, body: &Value) -> Value {
        self.send(id, verb, body).await;
        self.get(&format!("/api/commands/{id}?wait=60s")).await
    }

    /// Why the next command in the error queue failed.
    async fn cause(&self) -> String {
        self.stage.receive("error").await.headers.text(names::EXCEPTION_MESSAGE).unwrap().into()
    }
}

#[tokio::test]
async fn each_command_starts_one_operation_however_often_it_is_sent() {
    let desk = Desk::new("").await;
    let verbs = ["Reschedule", "Trigger", "Cancel"];
    desk.report(verbs.map(|verb| Sample::new(verb).requested())).await;
    for verb in verbs {
        let body = json!({ "timeout_id": verb, "expected_version": 1, "due_time": from_now(60), "payload": "new" });
        desk.send(verb, verb, &body).await;
        let command = desk.run(verb, verb, &body).await;
        assert_has(&command, json!({ "status": "Completed", "attempts": 1 }));
        let operation = command["result"]["operation_id"].as_str().unwrap();
        let expected = json!({ "change": verb, "timeout_id": verb, "requested_by": format!("command {verb}") });
        assert_has(&desk.operation(operation).await, expected);
        let request = desk.stage.receive(SATELLITE).await;
        assert_eq!(request.id(), Some(operation.as_bytes()));
        assert_eq!(request.body, if verb == "Reschedule" { "new" } else { "" });
    }
    assert_eq!([desk.rows("operations").await, desk.rows("audit").await], [3, 3]);
}

#[tokio::test]
async fn a_link_that_stalls_before_the_commit_costs_a_command_no_attempt() {
    let stage = Stage::new().await;
    stage.declare_queue(SATELLITE).await;
    let proxy = Proxy::before(&stage.database_url()).await;
    let settings = format!("database_url = '{}'\ncommands = {{ grace = '6s', max_attempts = 1 }}", proxy.url());
    let api = &stage.start(ackwell::Worker::new(), &settings).await.api;
    stage.publish(REPORTS, &Sample::new("a").requested().into()).await;
    until("the report", async || api.get("/api/timeouts/a").await.status == 200).await;

    proxy.stall_at(b"ackwell.write_receipt");
    let body = json!({ "timeout_id": "a", "expected_version": 1 });
    stage.publish("ackwell.commands", &Message::json("one", "Ackwell.CancelTimeout", body.to_string())).await;
    let has_run = |command: &Value| command["status"] == "Failed" || command["waiting_for"]["reason"] == "Outage";
    api.command_when("one", "to lose its transaction", has_run).await;
    proxy.heal();
    let command = api.get("/api/commands/one?wait=60s").await.json();
    assert_has(&command, json!({ "status": "Completed", "attempts": 1 }));
}

#[tokio::test]
async fn a_refused_command_fails_at_once_with_the_reason() {
    let desk = Desk::new("errors.ingest = false").await;
    desk.report([Sample::new("a").requested()]).await;
    for (id, verb, body, cause) in [
        ("1", "Cancel", json!({ "timeout_id": "a", "expected_version": 2 }), "version 1, not 2"),
        ("2", "Trigger", json!({ "timeout_id": "b", "expected_version": 1 }), "no such timeout"),
        ("3", "Trigger", json!({ "expected_version": 1 }), "timeout_id"),
        ("4", "Reschedule", json!({ "timeout_id": "a", "expected_version": 1, "due_time": "01.03.2026" }), "due_time"),
    ] {
        assert_has(&desk.run(id, verb, &body).await, json!({ "status": "Failed", "attempts": 1 }));
        assert!(desk.cause().await.contains(cause), "{cause}");
    }
    let audit = desk.get("/api/audit?target=a").await;
    assert_eq!((each(&audit, "actor"), each(&audit, "outcome")), (json!(["command 1"]), json!(["Refused"])));
    assert_eq!((desk.rows("operations").await, desk.stage.depth(SATELLITE).await), (0, 0));
}

#[tokio::test]
async fn a_command_whose_commit_fails_sends_only_the_request_of_its_next_run() {
    let desk = Desk::new("commands.retry_delay = '10ms'").await;
    desk.report([Sample::new("a").requested()]).await;
    desk.sql(
        "create sequence commits;
         create function refuse_first() returns trigger language plpgsql as
             $$ begin if nextval('public.commits') = 1 then raise 'not this time'; end if; return null; end $$;
         create constraint trigger refuse_first after insert on ackwell.operations initially deferred
             for each row execute function refuse_first();",
    )
    .await;
    let command = desk.run("1", "Cancel", &json!({ "timeout_id": "a", "expected_version": 1 })).await;
    assert_has(&command, json!({ "status": "Completed", "attempts": 2 }));
    until("the outbox to empty", async || desk.rows("outbox").await == 0).await;
    assert_eq!(desk.stage.receive(SATELLITE).await.id(), command["result"]["operation_id"].as_str().map(str::as_bytes));
    assert_eq!((desk.rows("operations").await, desk.rows("audit").await, desk.stage.depth(SATELLITE).await), (1, 1, 0));
}

#[tokio::test]
async fn a_setting_turns_the_commands_off_and_leaves_the_routes() {
    let desk = Desk::new("timeouts.commands = false\nerrors.ingest = false").await;
    desk.report([Sample::new("a").requested()]).await;
    let command = desk.run("1", "Cancel", &json!({ "timeout_id": "a", "expected_version": 1 })).await;
    assert_eq!(command["status"], "Failed");
    assert!(desk.cause().await.contains("`timeouts.commands`"));
    assert_eq!(each(&desk.get("/api/audit").await, "outcome"), json!(["Denied"]));
    desk.ask("cancel", "a", 1).await;
}
