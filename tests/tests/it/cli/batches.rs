//! `batches`, against batches that run.

use ackwell::{Batch, Command, Context, Envelope, HandlerError, HandlerResult, Worker};
use ackwell_messages::{Message, names};
use ackwell_tests::{Stage, Started, until};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ESCAPES, ODD_IDS, Shell};

#[derive(Deserialize)]
struct Split {
    batch: String,
    pages: u64,
    /// The pages up to this one fail until they are replayed.
    failing: u64,
}

impl Command for Split {
    const TYPE: &str = "Split";
}

#[derive(Serialize, Deserialize)]
struct Read {
    page: u64,
    fails: bool,
}

impl Command for Read {
    const TYPE: &str = "Read";
}

async fn split(Split { batch, pages, failing }: Split, context: Context) -> HandlerResult {
    let member = |page| Envelope::from(&Read { page, fails: page <= failing });
    Batch::new(batch).members((1..=pages).map(member)).send(&context)
}

async fn read(Read { page, fails }: Read, context: Context) -> HandlerResult<Value> {
    if fails && context.header(names::UNIQUE_MESSAGE_ID).is_none() {
        return Err(HandlerError::give_up(format!("torn {ESCAPES}")));
    }
    Ok(json!({ "page": page, "text": ESCAPES }))
}

struct Documents {
    shell: Shell,
    worker: Started,
    stage: Stage,
}

impl Documents {
    async fn new() -> Self {
        let stage = Stage::new().await;
        let worker = stage.start(Worker::new().handle(split).handle(read), "").await;
        Self { shell: Shell::new().export("ACKWELL_URL", worker.api.url()), worker, stage }
    }

    /// Waits until all members have ended.
    async fn split(&self, batch: &str, pages: u64, failing: u64) {
        let body = json!({ "batch": batch, "pages": pages, "failing": failing }).to_string();
        let id = format!("split {batch}");
        self.stage.publish("ackwell.commands", &Message::json(&id, Split::TYPE, body)).await;
        assert_eq!(self.worker.api.ended(&id).await["status"], "Completed");
        let has_ended = async || {
            let batch = self.json(&["show", batch]).await;
            batch["completed"] == pages - failing && batch["failed"] == failing
        };
        until("the members to end", has_ended).await;
    }

    async fn json(&self, args: &[&str]) -> Value {
        self.shell.run(&[&["batches"], args, &["--json"]].concat()).await.exits(0).harms_no_terminal().json()
    }
}

#[tokio::test]
async fn a_batch_names_the_failure_whose_replay_completes_it() {
    let documents = Documents::new().await;
    let shell = &documents.shell;
    shell.run(&["batches", "list"]).await.exits(0).says("No batches.");
    documents.split("whole", 2, 0).await;
    documents.split("torn", 20, 1).await;
    shell.run(&["batches", "list", "-n", "1"]).await.exits(0).says("1 of 2 batches");
    let failed = shell.run(&["batches", "list", "--status", "failed"]).await.exits(0).prints("19 of 20, 1 failed");
    assert!(!failed.out.contains("whole"), "{}", failed.out);

    let shown = shell.run(&["batches", "show", "torn"]).await.exits(0).harms_no_terminal();
    let shown = shown.prints("19 of 20, 1 failed").prints(r"torn a\u{1b}[2J");
    let failure = shown.out.lines().last().unwrap().split(' ').next().unwrap();
    until("the failure to be listed", async || shell.run(&["errors", "show", failure]).await.code == Some(0)).await;
    shell.run(&["errors", "replay", failure]).await.exits(0);
    until("the batch to complete", async || documents.json(&["show", "torn"]).await["status"] == "Completed").await;
    let shown = shell.run(&["batches", "show", "torn"]).await.exits(0).prints("20 of 20\n");
    assert!(!shown.out.contains("Failed members"), "{}", shown.out);
}

#[tokio::test]
async fn members_come_by_page_with_their_results() {
    let documents = Documents::new().await;
    documents.split("book", 56, 51).await;
    documents.shell.run(&["batches", "show", "book"]).await.exits(0).says("50 of 51 failed members");

    let second = ["members", "book", "--status", "completed", "-n", "2", "--page", "2"];
    let members = documents.json(&second).await;
    assert_eq!(Vec::from_iter(members.as_array().unwrap().iter().map(|member| &member["result"]["page"])), [54, 55]);
    let ran = documents.shell.run(&[&["batches"], &second[..]].concat()).await.exits(0).harms_no_terminal();
    ran.prints(r#""page":54"#).says("Page 2 of 3, for 5 members");
    documents.shell.run(&["batches", "members", "book", "--status", "pending"]).await.exits(0).says("No members.");
    documents.shell.run(&["batches", "members", "book", "--page", "0"]).await.exits(2);
}

#[tokio::test]
async fn odd_ids_reach_their_batches() {
    let documents = Documents::new().await;
    for id in ODD_IDS.into_iter().filter(|id| *id != ESCAPES) {
        documents.split(id, 1, 0).await;
        assert_eq!(documents.json(&["show", id]).await["id"], id);
    }
    for action in ["show", "members"] {
        documents.shell.run(&["batches", action, ESCAPES]).await.exits(3).harms_no_terminal().says("no batch");
    }
}
