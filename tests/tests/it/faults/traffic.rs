//! The publisher of commands and bad messages, and the consumer of what handlers send.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ackwell_messages::{Message, names, time};
use ackwell_tests::{
    until,
    witness::{self, Counted, HEAVY, Mark, QUICK, Row, STEP, Task},
};
use bytes::Bytes;
use chrono::Utc;
use fastrand::Rng;
use serde_json::json;
use tokio::time::sleep;

use super::{
    World, endpoint, fairness::Wait, limits::Changes, link::Link, over_time::Published, service::REMOTE, tenants::Flow,
};

pub const COMMANDS: &str = "ackwell.commands";
const HEAVY_QUEUE: &str = "ackwell.heavy";
pub const SOURCE: &str = "source";
/// Stands for a queue, where a command is given to `ackwell.enqueue`.
const ENQUEUE: &str = "";
const AGGREGATES: usize = 12;

/// What the publisher and the consumer know by themselves.
#[derive(Default)]
pub struct Ledger {
    /// In the order in which they were published.
    pub commands: Vec<Sent>,
    /// The bodies of the messages that can never be handled, by id.
    pub bad: BTreeMap<String, Bytes>,
    /// The ids of the messages that have to fail, be replayed, and then work.
    pub to_replay: BTreeSet<String>,
    /// What arrived, in order and with repeats, each with its message id.
    pub marks: Vec<(String, Mark)>,
    pub events: Vec<(String, Counted)>,
    /// The last message that the checker sent after all others, and got back.
    pub barrier: String,
    /// The commands that an operator has asked to cancel, and whether a worker is known to have accepted that.
    pub cancels: BTreeMap<String, bool>,
    /// How many of those were claimed together with a command that was still running.
    pub follower_cancels: usize,
    pub pauses: usize,
    /// How many replies the HTTP handler has broken off.
    pub broken_replies: usize,
    /// What an operator has done to the limits.
    pub changes: Changes,
    /// One for each command of a quiet tenant.
    pub waits: Vec<Wait>,
    pub over_time: Published,
}

pub struct Sent {
    pub id: String,
    pub command_type: &'static str,
    /// The aggregate whose order it is in.
    pub lane: Option<String>,
    /// The command that sends it on completing, if the publisher does not.
    pub parent: Option<String>,
    pub heavy: bool,
    pub task: Task,
    pub flow: Flow,
}

impl Sent {
    /// One with the default task and no aggregate.
    pub fn plain(id: &str, command_type: &'static str, flow: Flow) -> Self {
        Self { id: id.to_owned(), command_type, lane: None, parent: None, heavy: false, task: Task::default(), flow }
    }
}

pub fn id_of(message: &Message) -> String {
    String::from_utf8_lossy(message.id().unwrap_or_default()).into_owned()
}

pub async fn witness(world: &World) {
    let take = |message: Message| {
        let (id, mut ledger) = (id_of(&message), world.ledger.borrow_mut());
        match message.types() {
            Some(b"Witness.Mark") => ledger.marks.push((id, serde_json::from_slice(&message.body).unwrap())),
            Some(b"Barrier") => ledger.barrier = id,
            _ => ledger.events.push((id, serde_json::from_slice(&message.body).unwrap())),
        }
    };
    world.rig.link().consume(witness::QUEUE, take).await;
}

pub async fn publish(world: &World, random: Rng) {
    let mut publisher = Publisher::new(world, "command", random);
    while !world.is_calm.get() {
        publisher.next().await;
        sleep(Duration::from_millis(publisher.random.u64(..120))).await;
    }
}

pub struct Publisher<'a> {
    world: &'a World,
    /// How its commands' ids begin.
    prefix: &'static str,
    link: Link,
    random: Rng,
    count: usize,
    earlier: Vec<(&'static str, Message)>,
}

impl<'a> Publisher<'a> {
    pub fn new(world: &'a World, prefix: &'static str, random: Rng) -> Self {
        Self { world, prefix, link: world.rig.link(), random, count: 0, earlier: Vec::new() }
    }

    async fn next(&mut self) {
        let aggregate = format!("a{}", self.random.usize(..AGGREGATES));
        let (lane, task) = (Some(aggregate.as_str()), self.task());
        match self.random.u8(..100) {
            0..22 => _ = self.command(COMMANDS, STEP, lane, task).await,
            // Each way in has an order of its own.
            22..28 => _ = self.command(SOURCE, STEP, Some(&format!("s{}", self.count % 3)), task).await,
            28..34 => _ = self.command(ENQUEUE, STEP, Some(&format!("e{}", self.count % 3)), task).await,
            34..46 => {
                let task = Task { child: task.child, fail: self.random.u32(..=2), ..Task::default() };
                let lane = lane.filter(|_| self.random.bool());
                self.command(COMMANDS, REMOTE, lane, task).await;
            }
            46..62 => _ = self.command(COMMANDS, STEP, None, task).await,
            62..68 => _ = self.command(COMMANDS, HEAVY, lane, task).await,
            68..72 => {
                for _ in 0..self.random.u8(1..6) {
                    let task = Task { sleep_ms: self.random.u64(20..120), ..self.task() };
                    self.command(HEAVY_QUEUE, STEP, None, task).await;
                }
            }
            // Those behind the first are claimed together, and with no SQL each runs ahead of the last one's commit.
            72..80 => {
                self.command(COMMANDS, STEP, lane, Task { sleep_ms: 100, ..Task::default() }).await;
                for _ in 0..self.random.u8(3..10) {
                    let task = match self.random.u8(..12) {
                        0 => Task { tally: Some(aggregate.clone()), ..Task::default() },
                        1 => Task { sleep_ms: 0, ..self.task() },
                        _ => Task::default(),
                    };
                    self.command(COMMANDS, QUICK, lane, task).await;
                }
            }
            // One that outlasts its lease, so that a stale holder finds its successor still at work.
            80..83 => {
                let task = Task { sleep_ms: self.random.u64(1000..3000), tally: None, fail: 0, ..task };
                self.command(COMMANDS, STEP, None, Task { needs_replay: false, ..task }).await;
            }
            83..93 => {
                if let Some((queue, message)) = self.random.choice(&self.earlier) {
                    self.link.publish(queue, message).await;
                }
            }
            93..96 => self.bad_message().await,
            _ => self.foreign_failure().await,
        }
    }

    pub fn task(&mut self) -> Task {
        let random = &mut self.random;
        let tally = (random.u8(..4) == 0).then(|| format!("shared{}", random.u8(..3)));
        Task {
            row: random.choice([None, Some(Row::Buffered), Some(Row::Own)]).unwrap(),
            child: (random.u8(..8) == 0).then(|| format!("child-{}", self.count)),
            sleep_ms: random.u64(..if tally.is_some() { 30 } else { 200 }),
            not_before: if random.u8(..15) == 0 { witness::now() + 500_000 } else { 0 },
            fail: if random.u8(..6) == 0 { random.u32(1..=2) } else { 0 },
            needs_replay: random.u8(..20) == 0,
            tally,
            cancel_key: None,
        }
    }

    fn id(&mut self, kind: &str) -> String {
        self.count += 1;
        format!("{kind}-{}", self.count)
    }

    /// Returns its id.
    pub async fn command(
        &mut self,
        queue: &'static str,
        command_type: &'static str,
        aggregate: Option<&str>,
        task: Task,
    ) -> String {
        self.publish(queue, command_type, aggregate, task, Flow::default()).await
    }

    /// The same with the headers of flow control.
    pub async fn in_flow(
        &mut self,
        command_type: &'static str,
        aggregate: Option<&str>,
        task: Task,
        flow: Flow,
    ) -> String {
        self.publish(COMMANDS, command_type, aggregate, task, flow).await
    }

    async fn publish(
        &mut self,
        queue: &'static str,
        command_type: &'static str,
        aggregate: Option<&str>,
        task: Task,
        flow: Flow,
    ) -> String {
        let (id, heavy) = (self.id(self.prefix), queue == HEAVY_QUEUE || command_type == HEAVY);
        let mut message = Message::json(&id, command_type, serde_json::to_vec(&task).unwrap());
        message.headers.extend(aggregate.map(|aggregate| (names::AGGREGATE, aggregate)));
        flow.write_to(&mut message);
        let enqueued = json!({"type": command_type, "id": id, "aggregate": aggregate, "body": task});
        let id = if queue == SOURCE { format!("{SOURCE}:{id}") } else { id };
        {
            let mut ledger = self.world.ledger.borrow_mut();
            ledger.to_replay.extend(task.needs_replay.then(|| id.clone()));
            let child = |child| Sent { parent: Some(id.clone()), ..Sent::plain(child, STEP, Flow::default()) };
            ledger.commands.extend(task.child.as_deref().map(child));
            let lane = aggregate.filter(|_| !heavy).map(str::to_owned);
            ledger.commands.push(Sent { id: id.clone(), command_type, lane, parent: None, heavy, task, flow });
        }
        match queue {
            ENQUEUE => self.enqueue(&enqueued.to_string()).await,
            _ => self.send(queue, message).await,
        }
        id
    }

    /// Tries until a commit is confirmed, so it may enqueue the message twice.
    async fn enqueue(&self, message: &str) {
        let call = || sqlx::query("select ackwell.enqueue($1)").bind(message).execute(self.world.rig.stage.db());
        until("the database to take a message", async || call().await.is_ok()).await;
    }

    async fn bad_message(&mut self) {
        let (id, body) = (self.id("bad"), [b"{\xff\0".to_vec(), self.random.u64(..).to_be_bytes().to_vec()].concat());
        let kinds = [(COMMANDS, STEP), (HEAVY_QUEUE, STEP), (endpoint::REPORTS, "NServiceBus.SagaTimeoutRequested")];
        let (queue, message_type) = self.random.choice(kinds).unwrap();
        let mut message = Message::json(&id, message_type, body);
        if queue != endpoint::REPORTS && self.random.bool() {
            message.headers.set(names::DELAY, "soon");
        }
        self.world.ledger.borrow_mut().bad.insert(id, message.body.clone());
        self.link.publish(queue, &message).await;
    }

    async fn foreign_failure(&mut self) {
        let id = self.id("foreign");
        let mut message = Message::json(&id, "Shop.Order", "{}");
        let failed_at = time::to_wire(Utc::now());
        message.headers.extend([(names::FAILED_QUEUE, endpoint::QUEUE), (names::TIME_OF_FAILURE, &failed_at)]);
        self.world.ledger.borrow_mut().to_replay.insert(id);
        self.send("error", message).await;
    }

    async fn send(&mut self, queue: &'static str, message: Message) {
        self.link.publish(queue, &message).await;
        self.earlier.push((queue, message));
    }
}
