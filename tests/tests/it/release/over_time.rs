//! The shop's saga and batches: their handlers, the work that a dump has, and its end. Only add to this.

use ackwell::{Batch, Command, Context, Envelope, HandlerResult, Instance, Saga, SagaOptions, Worker};
use ackwell_messages::{Message, time};
use ackwell_tests::{Api, Stage};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    shop::{COMMANDS, FAR_AHEAD, TENANT},
    work::once,
};

#[derive(Default, Serialize, Deserialize)]
struct Order {
    notes: Vec<String>,
}

impl Saga for Order {
    const TYPE: &str = "Order";
}

#[derive(Serialize, Deserialize)]
struct Noted<const KIND: usize> {
    note: String,
}

impl<const KIND: usize> Command for Noted<KIND> {
    const TYPE: &str = ["Placed", "Paid", "Due"][KIND];
}

/// Returns the notes so far.
async fn note<const KIND: usize>(
    Noted { note }: Noted<KIND>,
    order: &mut Instance<Order>,
    _: Context,
) -> HandlerResult<String> {
    for name in ["kept", "canceled"].into_iter().filter(|_| KIND == 0) {
        order.set_timeout_at(name, time::parse(FAR_AHEAD)?, &Noted::<2> { note: format!("{name} \0é'") })?;
    }
    order.notes.push(note);
    Ok(order.notes.join(", "))
}

/// Starts a batch with a member of each of these types.
#[derive(Deserialize)]
struct Split(Vec<String>);

impl Command for Split {
    const TYPE: &str = "Split";
}

#[derive(Serialize, Deserialize)]
struct Join {}

impl Command for Join {
    const TYPE: &str = "Join";
}

async fn split(Split(types): Split, context: Context) -> HandlerResult {
    let (id, then) = (context.id(), Envelope::from(&Join {}));
    let members = types.iter().map(|name| Envelope::json(name, &json!({"account": id, "cents": 1})));
    Batch::new(id).members(members).then(then.clone().id(format!("{id}-then"))).on_failure(then).send(&context)
}

pub fn add_to(worker: Worker) -> Worker {
    worker
        .handle_saga(note::<0>, SagaOptions::starts("/order"))
        .handle_saga(note::<1>, SagaOptions::key("/order"))
        .handle_saga(note::<2>, SagaOptions::timeout())
        .handle(split)
        .handle(async |_: Join, context: Context| Batch::results::<i64>(&context).await)
}

fn noted(id: &str, message_type: &str, order: &str) -> Message {
    Message::json(id, message_type, json!({"order": order, "note": id}).to_string())
}

/// Has an operator act on a timeout of the open saga, and returns the timeout's id.
async fn change(api: &Api, verb: &str, name: &str) -> String {
    let saga = once(api, &format!("sagas?key={}", Api::escape(TENANT)), "/0/status", "Open").await[0]["id"].take();
    let saga = api.get(&format!("/api/sagas/{}", saga.as_str().unwrap())).await.json();
    let id = saga["timeouts"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["id"].as_str().unwrap();
    let asked =
        api.post(&format!("/api/timeouts/{id}/{verb}"), json!({"expected_version": 1})).await.expect(202).json();
    once(api, &format!("operations/{}", asked["operation_id"].as_str().unwrap()), "/outcome", "Applied").await;
    id.to_owned()
}

/// Leaves an open saga, a message that waits for another, and a batch whose second member has no handler.
pub async fn work(stage: &Stage, api: &Api) {
    let split = Message::json("half", "Split", r#"["Credit", "Later"]"#);
    stage.publish_all(COMMANDS, [noted("placed", "Placed", TENANT), noted("early", "Paid", "next"), split]).await;
    change(api, "cancel", "canceled").await;
    once(api, "commands/early", "/waiting_for/reason", "Saga").await;
    once(api, "batches/half", "/completed", 1).await;
}

/// Leaves a batch whose changes have not been folded, as the leader leases are suspended.
pub async fn leave_unfinished(stage: &Stage, api: &Api) {
    stage.publish(COMMANDS, &Message::json("unfolded", "Split", r#"["Credit"]"#)).await;
    once(api, "batches/unfolded", "/completed", 1).await;
}

pub async fn finish(stage: &Stage, api: &Api) {
    // 0.1.0 had neither sagas nor batches.
    if api.get("/api/commands/placed").await.status == 404 {
        return;
    }
    once(api, &format!("commands/{}-2", change(api, "trigger", "kept").await), "/result", "placed, kept \0é'").await;
    stage.publish(COMMANDS, &noted("late", "Placed", "next")).await;
    once(api, "commands/early", "/result", "late, early").await;
    once(api, "commands/half-then", "/result", json!([1, 2])).await;
    once(api, "commands/unfolded-then", "/result", json!([1])).await;
}
