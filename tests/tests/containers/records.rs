//! What the publisher, the handler in `step.sh` and a consumer have seen, and whether that agrees.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use ackwell_messages::Message;
use ackwell_tests::{Stage, until, witness::Mark};
use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;
use tempfile::TempDir;
use uuid::Uuid;

const AGGREGATES: usize = 12;
const QUEUE: &str = "witness";

pub struct Records {
    /// The containers' `/shared`.
    shared: TempDir,
    /// How many commands each aggregate has been sent.
    rounds: usize,
}

impl Records {
    pub async fn new(stage: &Stage) -> Self {
        stage.declare_queue(QUEUE).await;
        let shared = tempfile::tempdir().unwrap();
        fs::set_permissions(shared.path(), Permissions::from_mode(0o777)).unwrap();
        let handler = shared.path().join("step.sh");
        fs::write(&handler, include_str!("step.sh")).unwrap();
        fs::set_permissions(handler, Permissions::from_mode(0o644)).unwrap();
        Self { shared, rounds: 0 }
    }

    pub fn folder(&self) -> &Path {
        self.shared.path()
    }

    /// Publishes the next command of every aggregate.
    pub async fn publish(&mut self, stage: &Stage) {
        let command = |aggregate| {
            Message::json(&id(aggregate, self.rounds), "Step", format!(r#"{{"aggregate": "lane{aggregate}"}}"#))
        };
        stage.publish_all("ackwell.commands", (0..AGGREGATES).map(command)).await;
        self.rounds += 1;
    }

    /// Makes this worker's runs wait, and publishes until it has one. Gives that run.
    pub async fn hold(&mut self, stage: &Stage, host: &str) -> Uuid {
        fs::write(self.folder().join(format!("hold-{host}")), "").unwrap();
        let held = format!("held-{host}");
        let _ = fs::remove_file(self.folder().join(&held));
        until(&format!("{host} to run a command"), async || {
            if self.lines("ended").len() + 2 * AGGREGATES > self.rounds * AGGREGATES {
                self.publish(stage).await;
            }
            !self.lines(&held).is_empty()
        })
        .await;
        self.lines(&held)[0].parse().unwrap()
    }

    pub fn release(&self, host: &str) {
        fs::remove_file(self.folder().join(format!("hold-{host}"))).unwrap();
    }

    /// Waits for the effects of every command so far.
    pub async fn until_done(&self, stage: &Stage) {
        until("every command's event", async || events(stage).await.len() >= self.rounds * AGGREGATES).await;
    }

    /// Checks that each command had its effects once, from one run, in order and at its first attempt. Gives the runs
    /// that were committed.
    pub async fn check(&self, stage: &Stage) -> Vec<Uuid> {
        self.until_done(stage).await;
        let published = (0..self.rounds).flat_map(|round| (0..AGGREGATES).map(move |aggregate| id(aggregate, round)));
        let published: Vec<_> = published.collect();
        let events = events(stage).await;
        assert_eq!(by_aggregate(events.iter().map(|mark| &mark.command)), by_aggregate(&published), "the events");
        let committed: HashMap<_, _> = events.iter().map(|mark| (mark.run, &mark.command)).collect();

        let messages = messages(stage).await;
        assert_eq!(by_aggregate(messages.iter().map(|mark| &mark.command)), by_aggregate(&published), "the messages");
        for mark in &messages {
            assert_eq!(committed.get(&mark.run), Some(&&mark.command), "the message and the event are from two runs");
        }

        let mut ran = Vec::new();
        for line in self.lines("runs") {
            let [command, attempt, run] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            assert_eq!(attempt, "1", "a fault cost {command} an attempt");
            ran.extend(committed.contains_key(&run.parse::<Uuid>().unwrap()).then(|| command.to_owned()));
        }
        assert_eq!(by_aggregate(&ran), by_aggregate(&published), "the runs that were committed");
        committed.into_keys().collect()
    }

    fn lines(&self, file: &str) -> Vec<String> {
        fs::read_to_string(self.folder().join(file)).unwrap_or_default().lines().map(Into::into).collect()
    }
}

fn id(aggregate: usize, round: usize) -> String {
    format!("lane{aggregate}-{round}")
}

fn by_aggregate<'a>(ids: impl IntoIterator<Item = &'a String>) -> BTreeMap<&'a str, Vec<&'a str>> {
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for (aggregate, round) in ids.into_iter().map(|id| id.split_once('-').unwrap()) {
        lanes.entry(aggregate).or_default().push(round);
    }
    lanes
}

async fn events(stage: &Stage) -> Vec<Mark> {
    let query = sqlx::query_scalar::<_, String>("select data::text from ackwell.events order by revision");
    query.fetch_all(stage.db()).await.unwrap().iter().map(|data| serde_json::from_str(data).unwrap()).collect()
}

/// All that was sent, in the order of arrival. A message may come again under its id, and then counts once.
async fn messages(stage: &Stage) -> Vec<Mark> {
    let empty = "select not exists (select from ackwell.outbox)";
    until("the outbox to empty", async || sqlx::query_scalar(empty).fetch_one(stage.db()).await.unwrap()).await;
    stage.publish(QUEUE, &Message::json("last", "Barrier", "{}")).await;

    let (channel, options) = (stage.channel().await, BasicConsumeOptions { no_ack: true, ..Default::default() });
    let mut consumer = channel.basic_consume(QUEUE.into(), "".into(), options, Default::default()).await.unwrap();
    let (mut seen, mut marks) = (HashMap::new(), Vec::new());
    loop {
        let delivery = ackwell_tests::within_deadline("the next message", consumer.next()).await.unwrap().unwrap();
        let id = delivery.properties.message_id().as_ref().unwrap().to_string();
        if id == "last" {
            return marks;
        }
        let mark: Mark = serde_json::from_slice(&delivery.data).unwrap();
        match seen.insert(id, mark.clone()) {
            Some(earlier) => assert_eq!(earlier, mark, "two messages under one id"),
            None => marks.push(mark),
        }
    }
}
