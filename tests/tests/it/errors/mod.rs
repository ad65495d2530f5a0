//! The error queue: what arrives there, and what an operator does with it.

mod captured;
mod content;
mod edits;
mod frameworks;
mod identity;
mod intake;
mod jobs;
mod letters;
mod lists;
mod own;
mod pulse;
mod queues;
mod replays;
mod transfer;
mod upkeep;

use std::ops::Deref;

use ackwell::{Running, Worker};
use ackwell_messages::{
    Message,
    failure::{acknowledgement, deterministic_id},
    names, time,
};
use ackwell_tests::{Api, Reply, Stage, eventually, until, within_deadline};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};

/// A stage with a worker on it.
struct Scene {
    _worker: Running,
    client: Client,
    stage: Stage,
}

impl Scene {
    async fn new() -> Self {
        Self::on(Stage::new().await, Worker::new(), "").await
    }

    async fn on(stage: Stage, worker: Worker, settings: &str) -> Self {
        let started = stage.start(worker, settings).await;
        Self { _worker: started.running, client: Client(started.api), stage }
    }

    /// With a queue `work`, whose dead letters go to an extra queue.
    async fn with_dead_letters() -> Self {
        let stage = Stage::new().await;
        stage.declare_queue("dead").await;
        let arguments = json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"});
        stage.declare_queue_with("work", arguments).await;
        Self::on(stage, Worker::new(), "errors.extra_queues = ['dead']").await
    }

    /// Rejects the next message of a queue, and returns the routing key that its consumer saw.
    async fn reject(&self, queue: &str) -> String {
        let channel = self.stage.channel().await;
        let next = async || channel.basic_get(queue.into(), Default::default()).await.unwrap();
        let delivery = eventually("a message to reject", next).await;
        delivery.reject(lapin::options::BasicRejectOptions { requeue: false }).await.unwrap();
        delivery.routing_key.to_string()
    }

    /// Puts messages that are each a new failure in the error queue, and waits until they are listed.
    async fn take_in(&self, messages: impl IntoIterator<Item = Message>) {
        let (before, messages) = (self.count("").await, Vec::from_iter(messages));
        self.stage.publish_all("error", &messages).await;
        self.until_count("", before + messages.len()).await;
    }

    /// Does what an endpoint does once it has handled a replay.
    async fn succeed(&self, replay: &Message) {
        let word = acknowledgement(replay, Utc::now()).expect("a replay asks for an acknowledgement");
        self.stage.publish_to(&word.route, [word.message]).await;
    }

    /// Does what an endpoint does when a replay fails in `queue`.
    async fn fail_again(&self, replay: &Message, queue: &str) {
        self.stage.publish("error", &with_failure(replay.clone(), queue, "still down", Utc::now())).await;
    }
}

impl Deref for Scene {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// An operator's view of one worker.
struct Client(Api);

impl Deref for Client {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.0
    }
}

impl Client {
    async fn json(&self, path: &str) -> Value {
        self.get(path).await.expect(200).json()
    }

    async fn array(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.json(path).await).unwrap()
    }

    /// The message ids of the failures that a query lists, in order.
    async fn listed(&self, query: &str) -> Vec<String> {
        column(&self.array(&format!("/api/errors?{query}")).await, "message_id")
    }

    async fn count(&self, query: &str) -> usize {
        let reply = self.head(&format!("/api/errors?per_page=1&{query}")).await.expect(200);
        reply.header("total-count").unwrap().parse().unwrap()
    }

    async fn until_count(&self, query: &str, count: usize) {
        until(&format!("{count} failures with `{query}`"), async || self.count(query).await == count).await;
    }

    async fn failure(&self, id: &str) -> Value {
        self.json(&format!("/api/errors/{}", Api::escape(id))).await
    }

    /// Waits until what `path` answers has this value at this JSON pointer, and returns the answer.
    async fn once(&self, path: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let matching = async || Some(self.get(path).await.json()).filter(|it| it.pointer(pointer) == Some(&value));
        eventually(&format!("{path} to have {value} at {pointer}"), matching).await
    }

    async fn failure_once(&self, id: &str, pointer: &str, value: impl Into<Value>) -> Value {
        self.once(&format!("/api/errors/{}", Api::escape(id)), pointer, value).await
    }

    async fn replay(&self, id: &str) -> Value {
        self.post_empty(&format!("/api/errors/{}/retry", Api::escape(id))).await.expect(202).json()
    }

    /// Starts a job, and returns its path.
    async fn start(&self, action: Value) -> String {
        job_path(self.post("/api/errors/actions", action).await)
    }

    /// The title and count of each group.
    async fn groups(&self, classifier: &str) -> Value {
        let groups = self.array(&format!("/api/recoverability/groups/{classifier}")).await;
        groups.iter().map(|group| json!([group["title"], group["count"]])).collect()
    }

    /// The audit log, oldest first, as `action outcome`.
    async fn audited(&self) -> Vec<String> {
        let entries = self.array("/api/audit").await;
        entries.iter().rev().map(|entry| format!("{} {}", text(&entry["action"]), text(&entry["outcome"]))).collect()
    }
}

async fn bind(stage: &Stage, queue: &str, exchange: &str, key: &str) {
    let (channel, (options, arguments)) = (stage.channel().await, Default::default());
    channel.queue_bind(queue.into(), exchange.into(), key.into(), options, arguments).await.unwrap();
}

fn job_path(reply: Reply) -> String {
    format!("/api/jobs/{}", text(&reply.expect(202).json()["job"]["id"]))
}

/// A message that failed in an NServiceBus endpoint. Those with a higher `number` failed later.
fn failed(number: usize, queue: &str, error: &str) -> Message {
    let message = Message::json(&format!("m-{number}"), "Shop.Order", format!(r#"{{"number":{number}}}"#));
    let at = DateTime::from_timestamp(1_700_000_000, 0).unwrap() + TimeDelta::seconds(number as i64);
    with_failure(message, queue, error, at)
}

fn with_failure(mut message: Message, queue: &str, error: &str, at: DateTime<Utc>) -> Message {
    message.headers.extend([
        (names::FAILED_QUEUE, queue),
        (names::PROCESSING_ENDPOINT, queue),
        (names::TIME_OF_FAILURE, &time::to_wire(at)),
        (names::EXCEPTION_TYPE, "Shop.Error"),
        (names::EXCEPTION_MESSAGE, error),
    ]);
    message
}

fn with_header(mut message: Message, name: &str, value: impl AsRef<[u8]>) -> Message {
    message.headers.set(name, value);
    message
}

fn failure_id(message_id: &str, endpoint: &str) -> String {
    deterministic_id(&[message_id.as_bytes(), endpoint.as_bytes()]).to_string()
}

fn id_of(message: &Message) -> String {
    String::from_utf8_lossy(message.id().unwrap()).into_owned()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn column(rows: &[Value], field: &str) -> Vec<String> {
    rows.iter().map(|row| text(&row[field]).to_owned()).collect()
}

#[track_caller]
fn assert_says(value: &Value, words: &str) {
    assert!(text(value).contains(words), "{value} does not say: {words}");
}

#[track_caller]
fn assert_refused(reply: Reply, status: u16, cause: &str) {
    assert_says(&reply.expect(status).json()["detail"], cause);
}
