//! `sagas`, against a saga that runs.

use std::time::Duration;

use ackwell::{Command, Context, HandlerError, HandlerResult, Instance, Saga, SagaOptions, Worker};
use ackwell_messages::Message;
use ackwell_tests::{Stage, Started, until};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ESCAPES, ODD_IDS, Shell, doctor::finding};

#[derive(Default, Serialize, Deserialize)]
struct Order {
    notes: Vec<String>,
}

impl Saga for Order {
    const TYPE: &str = "Order";
}

#[derive(Deserialize)]
struct Note {
    text: String,
}

impl Command for Note {
    const TYPE: &str = "Order.Note";
}

#[derive(Serialize, Deserialize)]
struct Due {
    fails: bool,
}

impl Command for Due {
    const TYPE: &str = "Order.Due";
}

/// Each note sets a timeout of its own name.
async fn note(Note { text }: Note, order: &mut Instance<Order>, _: Context) -> HandlerResult {
    order.notes.push(text.clone());
    match text.as_str() {
        "close" => order.complete(),
        "doomed" => order.set_timeout(text, Duration::ZERO, &Due { fails: true })?,
        ESCAPES => {}
        _ => order.set_timeout(text, Duration::from_secs(3600), &Due { fails: false })?,
    }
    Ok(())
}

async fn due(Due { fails }: Due, _: &mut Instance<Order>, _: Context) -> HandlerResult {
    if fails { Err(HandlerError::give_up(format!("doom {ESCAPES}"))) } else { Ok(()) }
}

struct Orders {
    shell: Shell,
    worker: Started,
    stage: Stage,
}

impl Orders {
    async fn new() -> Self {
        let stage = Stage::new().await;
        let worker = Worker::new().handle_saga(note, SagaOptions::starts("/order"));
        let worker = stage.start(worker.handle_saga(due, SagaOptions::timeout()), "").await;
        Self { shell: Shell::new().export("ACKWELL_URL", worker.api.url()), worker, stage }
    }

    async fn send(&self, id: &str, order: &str, text: &str) {
        let body = json!({ "order": order, "text": text }).to_string();
        self.stage.publish("ackwell.commands", &Message::json(id, Note::TYPE, body)).await;
    }

    async fn note(&self, id: &str, order: &str, text: &str) {
        self.send(id, order, text).await;
        assert_eq!(self.worker.api.ended(id).await["status"], "Completed");
    }

    async fn json(&self, args: &[&str]) -> Value {
        self.shell.run(&[&["sagas"], args, &["--json"]].concat()).await.exits(0).harms_no_terminal().json()
    }
}

/// The EVENT column of the timeline.
fn events(out: &str) -> Vec<&str> {
    let mut lines = out.lines().skip_while(|line| !line.starts_with("COMMAND OR TIMEOUT"));
    let column = lines.next().unwrap().find("EVENT").unwrap();
    lines.take_while(|line| !line.is_empty()).map(|line| line[column..].split(' ').next().unwrap()).collect()
}

#[tokio::test]
async fn a_timeline_has_the_past_the_failed_message_and_what_is_to_come() {
    let orders = Orders::new().await;
    let (shell, show) = (&orders.shell, ["show", "Order", "7"]);
    orders.note("first", "7", "payment").await;
    let payment = orders.json(&show).await["timeouts"][0]["id"].as_str().unwrap().to_owned();
    shell.run(&["timeouts", "trigger", &payment]).await.exits(0);
    until("the timeout to fire", async || orders.json(&show).await["timeouts"] == json!([])).await;
    orders.note("second", "7", "delivery").await;
    orders.note("third", "7", "doomed").await;
    until("the failure", async || orders.json(&show).await["unfinished"][0]["status"] == "Failed").await;
    orders.send("fourth", "7", "late").await;
    orders.worker.api.command_when("fourth", "to wait", |command| command["status"] == "Waiting").await;

    let saga = orders.json(&show).await;
    let failed = saga["unfinished"][0]["id"].as_str().unwrap();
    let ran = shell.run(&["sagas", "show", saga["id"].as_str().unwrap()]).await.exits(0).harms_no_terminal();
    assert_eq!(
        events(&ran.out),
        ["Started", "Set", "Moved", "Fired", "Handled", "Set", "Handled", "Set", "Failed", "Waiting", "Pending"]
    );
    let ran = ran.prints(", by an operator").prints("delivery fires at").prints(r#""doomed""#).prints("doom a");
    let ran = ran.prints(&format!("the failed message {failed}"));

    let advice = Vec::from_iter(ran.err.split_whitespace().skip_while(|word| *word != "errors"));
    until("the advice to show the failure", async || shell.run(&advice).await.out.contains("doom a")).await;
}

#[tokio::test]
async fn sagas_are_listed_by_type_key_and_status_and_a_key_leads_to_its_newest() {
    let orders = Orders::new().await;
    orders.shell.run(&["sagas", "list"]).await.exits(0).says("No open sagas.");
    for (id, order, text) in [("a", "1", "payment"), ("b", "1", "close"), ("c", "2", "close"), ("d", "1", "again")] {
        orders.note(id, order, text).await;
    }
    for (filter, expected) in [
        (&[][..], &["1"][..]),
        (&["--status", "completed"], &["2", "1"]),
        (&["--status", "all", "--key", "1"], &["1", "1"]),
        (&["--type", "Order", "--key", "2"], &[]),
        (&["--type", "Other", "--status", "all"], &[]),
    ] {
        let sagas = orders.json(&[&["list"], filter].concat()).await;
        let keys = Vec::from_iter(sagas.as_array().unwrap().iter().map(|saga| saga["key"].as_str().unwrap()));
        assert_eq!(keys, expected, "{filter:?}");
    }
    orders.shell.run(&["sagas", "list", "--status", "all", "-n", "2"]).await.exits(0).says("2 of 3 sagas");
    assert_eq!(orders.json(&["show", "Order", "1"]).await["state"], json!({ "notes": ["again"] }));
    orders.shell.run(&["sagas", "show", "Order", "2"]).await.exits(0).prints("completed the saga");

    for missing in [&["Order", "3"][..], &["Order", ""], &["", "1"], &["00000000-0000-0000-0000-000000000000"]] {
        orders.shell.run(&[&["sagas", "show"], missing].concat()).await.exits(3);
    }
    orders.shell.run(&["sagas", "show", "Order"]).await.exits(2).says("the type and the key");
}

#[tokio::test]
async fn odd_keys_reach_their_sagas_and_escapes_stay_text() {
    let orders = Orders::new().await;
    for key in ODD_IDS {
        orders.note(&format!("note {key}"), key, ESCAPES).await;
        assert_eq!(orders.json(&["show", "Order", key]).await["key"], key);
    }
    let listed = orders.shell.run(&["sagas", "list"]).await.exits(0).harms_no_terminal();
    assert_eq!(listed.out.lines().count(), 1 + ODD_IDS.len());
    orders.shell.run(&["sagas", "show", "Order", ESCAPES]).await.exits(0).harms_no_terminal().prints(r"\u{1b}[2J");
    orders.shell.run(&["sagas", "show", ESCAPES]).await.exits(2).harms_no_terminal();
}

#[tokio::test]
async fn the_doctor_finds_requests_that_no_worker_with_sagas_is_there_to_take() {
    let orders = Orders::new().await;
    let doctor = Shell::with_settings(&orders.stage.settings(""));
    orders.note("first", "7", "payment").await;
    let payment = orders.json(&["show", "Order", "7"]).await["timeouts"][0]["id"].as_str().unwrap().to_owned();
    doctor.run(&["doctor"]).await.exits(0).prints("`ackwell.SagaTimeouts`: messages 0, consumers 1");

    let Orders { worker, stage, .. } = orders;
    worker.running.stop().await.unwrap();
    let without_sagas = stage.start(Worker::new(), "").await;
    let shell = Shell::new().export("ACKWELL_URL", without_sagas.api.url());
    shell.run(&["timeouts", "trigger", &payment, "--no-wait"]).await.exits(0);
    until("the request to be sent", async || stage.depth("ackwell.SagaTimeouts").await == 1).await;
    let found = finding(&doctor.run(&["doctor", "--json"]).await.exits(1), "queue.backlog").to_string();
    assert!(found.contains("ackwell.SagaTimeouts") && found.contains("handlers of sagas"), "{found}");
}
