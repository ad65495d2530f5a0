//! Wake-ups between workers. They may be lost, so whoever waits for one also polls.

use std::collections::BTreeSet;

use sqlx::postgres::PgListener;

use crate::{
    Db, Result, Store,
    group::{Class, Group},
};

const CHANNEL: &str = "ackwell";

/// A payload may have 8,000 bytes, and a group takes up to 24.
const MAX_GROUPS: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notification {
    Topic(Topic),
    /// These groups have commands to claim. The payload lists them, as `type_key:class` with spaces between.
    Runnable(Vec<Group>),
}

/// What has changed. The payload of the notification is the name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The queue has changed in a way that calls for a look at it, as by a pause.
    Commands,
    /// A running command was asked to cancel.
    Control,
    /// A permit was given back.
    Permits,
    Outbox,
    /// Another service appended to a stream.
    Streams,
    Jobs,
    /// A batch has gained members, or some have ended.
    Batches,
    /// A saga's timeout falls due soon.
    Timers,
    /// An application has enqueued a message. Only heartbeats raise this.
    Enqueued,
    /// A command has ended whose publisher waits for an answer.
    Answers,
}

impl Topic {
    pub const ALL: [Self; 10] = [
        Self::Commands,
        Self::Control,
        Self::Permits,
        Self::Outbox,
        Self::Streams,
        Self::Jobs,
        Self::Batches,
        Self::Timers,
        Self::Enqueued,
        Self::Answers,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Commands => "commands",
            Self::Control => "control",
            Self::Permits => "permits",
            Self::Outbox => "outbox",
            Self::Streams => "streams",
            Self::Jobs => "jobs",
            Self::Batches => "batches",
            Self::Timers => "timers",
            Self::Enqueued => "enqueued",
            Self::Answers => "answers",
        }
    }
}

/// Wakes every worker, this one too, when the transaction commits.
pub async fn send(db: &mut Db, topic: Topic) -> Result<()> {
    send_payload(db, topic.name()).await
}

/// Has every worker claim from these groups, when the transaction commits.
pub async fn runnable(db: &mut Db, groups: &[Group]) -> Result<()> {
    let groups = BTreeSet::from_iter(groups);
    if groups.is_empty() {
        return Ok(());
    }
    if groups.len() > MAX_GROUPS {
        return send(db, Topic::Commands).await;
    }
    let words = Vec::from_iter(groups.iter().map(|group| format!("{}:{}", group.type_key, group.class.0)));
    send_payload(db, &words.join(" ")).await
}

async fn send_payload(db: &mut Db, payload: &str) -> Result<()> {
    sqlx::query("select pg_notify($1, $2)").bind(CHANNEL).bind(payload).execute(db).await?;
    Ok(())
}

fn parse(payload: &str) -> Option<Notification> {
    let group = |word: &str| {
        let (type_key, class) = word.split_once(':')?;
        Some(Group { type_key: type_key.parse().ok()?, class: Class(class.parse().ok()?) })
    };
    let topic = Topic::ALL.into_iter().find(|topic| topic.name() == payload).map(Notification::Topic);
    topic.or_else(|| payload.split(' ').map(group).collect::<Option<_>>().map(Notification::Runnable))
}

pub struct Listener(PgListener);

impl Listener {
    pub async fn connect(store: &Store) -> Result<Self> {
        let mut listener = PgListener::connect_with(&store.single_pool()).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(Self(listener))
    }

    /// `None` once the connection is lost.
    pub async fn next(&mut self) -> Option<Notification> {
        loop {
            if let Some(notification) = parse(self.0.try_recv().await.ok()??.payload()) {
                return Some(notification);
            }
        }
    }

    /// Makes a round trip, to tell a quiet connection from a dead one.
    pub async fn ping(&mut self) -> Result<()> {
        sqlx::raw_sql("select").execute(&mut self.0).await?;
        Ok(())
    }
}
