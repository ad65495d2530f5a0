//! What a test can see of a run that has ended.

use std::{collections::BTreeMap, ops::Deref, time::Duration};

use ackwell_engine::handler::{Effects, Problem, RefusalKind, Sender, decode_event};
use ackwell_messages::{
    Outgoing,
    command::{self, aggregate_at},
    flow::Expiry,
    json, names, text,
    time::{self, Due},
};
use ackwell_store::outbox::Entry;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::queue::Arrival;
use crate::{Aggregate, Command, Priority};

/// How a run ended. The text is what an operator would see.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It succeeded, and its effects count.
    Completed,
    /// A failed attempt: an error, the timeout, or a statement that failed.
    Failed(String),
    /// It gave up, the body did not decode, or the aggregate or tenant pointer found nothing.
    GaveUp(String),
    /// The handler rejected the command, which is not a failure.
    Rejected(String),
    /// It asked to be run later: after this long, or else after `retry_delay`.
    Later(Option<Duration>),
    /// It met a conflict, a deadlock or a serialization failure.
    Conflict(String),
    /// Something that it needs is down, perhaps the database.
    Unavailable(String),
    /// It said that its tenant is throttled, perhaps with a time to wait.
    Throttled(Option<Duration>),
    /// The test canceled it.
    Canceled,
    /// Its saga has not started. The kit delivers it again once that has, or else after `sagas.wait_for_start`.
    WaitsForSaga,
}

impl Outcome {
    pub(super) fn of(problem: Problem) -> Self {
        match problem {
            Problem::Failed(cause) => Self::Failed(cause.message),
            Problem::GaveUp(cause) | Problem::TooEarly(_, cause) => Self::GaveUp(cause.message),
            Problem::Rejected(reason) => Self::Rejected(reason),
            Problem::Refused(RefusalKind::Throttled(wait), _) => Self::Throttled(wait),
            Problem::Refused(_, cause) => Self::Unavailable(cause.message),
            Problem::Later(delay) => Self::Later(delay),
            Problem::Conflict(conflict) => Self::Conflict(conflict.note),
            Problem::Unreachable(note) | Problem::Unfit(note) | Problem::Outage(note) => Self::Unavailable(note),
        }
    }
}

/// A run that has ended. As in a worker, it has effects only if it completed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// Its command's id.
    pub id: String,
    /// Its command's type.
    pub command_type: String,
    /// When it ran, on the test's clock.
    pub at: DateTime<Utc>,
    /// How it ended.
    pub outcome: Outcome,
    /// Every report of progress, in order.
    pub progress: Vec<Value>,
    /// The messages that it sent, scheduled or replied with, in order.
    pub sent: Vec<Sent>,
    /// The keys that it canceled, in order.
    pub canceled_keys: Vec<String>,
    /// The SQL of its buffered statements, in order. To see what their arguments do, give the test a database.
    pub statements: Vec<String>,
    /// The events that it appended, by stream and then in order.
    pub appended: Vec<Appended>,
    result: Option<String>,
    pub(super) arrival: Arrival,
}

impl Finished {
    pub(super) fn new(
        arrival: Arrival,
        at: DateTime<Utc>,
        outcome: Outcome,
        result: Option<String>,
        progress: &[String],
        effects: Effects,
        sender: &Sender,
    ) -> Self {
        let appended = effects.changes.events().map(|(stream, event)| Appended {
            stream: stream.to_owned(),
            event_type: event.event_type.clone(),
            data: decoded(event.data.as_bytes(), "an event's data"),
            metadata: decoded(event.metadata.as_bytes(), "an event's metadata"),
            event: event.clone(),
        });
        let mut appended: Vec<_> = appended.collect();
        appended.sort_by(|a, b| a.stream.cmp(&b.stream));
        Self {
            id: arrival.command.id.clone(),
            command_type: arrival.command.types[0].clone(),
            at,
            outcome,
            progress: progress.iter().map(|json| decoded(json.as_bytes(), "the progress")).collect(),
            sent: effects.outgoing.iter().map(|entry| Sent::new(entry, sender)).collect(),
            canceled_keys: effects.canceled_keys.iter().map(|(_, name)| name.clone()).collect(),
            statements: effects.statements.iter().map(|statement| statement.sql.as_str().to_owned()).collect(),
            appended,
            result,
            arrival,
        }
    }

    /// The result.
    ///
    /// # Panics
    /// If the run did not complete, or its result is not a `T`.
    #[track_caller]
    pub fn result<T: DeserializeOwned>(&self) -> T {
        self.expect_completed();
        decoded(self.result.as_deref().unwrap_or("null").as_bytes(), "the result")
    }

    /// The commands of one type that it sent.
    ///
    /// # Panics
    /// If the run did not complete, so that a failure cannot pass for a run that sent none.
    #[track_caller]
    pub fn sent_as<C: Command + DeserializeOwned>(&self) -> Vec<C> {
        self.expect_completed();
        self.sent.iter().filter(|sent| sent.message_type == C::TYPE).map(Sent::json).collect()
    }

    /// The events that it appended to one aggregate.
    ///
    /// # Panics
    /// If the run did not complete.
    #[track_caller]
    pub fn events<A: Aggregate>(&self, id: impl std::fmt::Display) -> Vec<A::Event> {
        self.expect_completed();
        let stream = text::identifier(&A::stream(id)).into_owned();
        let own = self.appended.iter().filter(|appended| appended.stream == stream);
        own.map(|appended| decode_event(&appended.event).expect("it was read back when it was emitted")).collect()
    }

    #[track_caller]
    fn expect_completed(&self) {
        assert!(self.outcome == Outcome::Completed, "the run did not complete: {:?}", self.outcome);
    }
}

/// The runs of one [delivery](super::TestWorker::deliver), in order. It dereferences to a slice.
#[derive(Clone, Debug)]
pub struct Runs(pub(super) Vec<Finished>);

impl Deref for Runs {
    type Target = [Finished];

    fn deref(&self) -> &[Finished] {
        &self.0
    }
}

impl Runs {
    /// The types of their commands.
    pub fn types(&self) -> Vec<&str> {
        self.iter().map(|run| run.command_type.as_str()).collect()
    }

    /// The one run of a type.
    ///
    /// # Panics
    /// If there is none, or more than one.
    #[track_caller]
    pub fn one<C: Command>(&self) -> &Finished {
        let own = Vec::from_iter(self.iter().filter(|run| run.command_type == C::TYPE));
        let all = || Vec::from_iter(self.iter().map(|run| (&run.command_type, &run.outcome)));
        assert!(own.len() == 1, "`{}` ran {} times, and not once. The runs were {:?}", C::TYPE, own.len(), all());
        own[0]
    }
}

/// A message that a run sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Sent {
    /// Its message id.
    pub id: String,
    /// Its type.
    pub message_type: String,
    /// Its queue. `None` is for a command to this fleet, and for a message to an exchange.
    pub queue: Option<String>,
    /// The exchange that it is published to, and its routing key.
    pub exchange: Option<(String, String)>,
    /// Whether it goes to this fleet's heavy queue.
    pub heavy: bool,
    /// Its aggregate, from the envelope or by its handler's pointer.
    pub aggregate: Option<String>,
    /// How long it is held back, to the millisecond.
    pub delay: Option<Duration>,
    /// Its tenant: from the envelope, inherited, or by its handler's pointer.
    pub tenant: Option<String>,
    /// Its priority: from the envelope, its handler's, or inherited.
    pub priority: Priority,
    /// How long after it is recorded it expires, to the millisecond.
    pub expires_in: Option<Duration>,
    /// Its key.
    pub key: Option<String>,
    /// Whether it is canceled if an earlier command has its key.
    pub keep_first: bool,
    /// The cap on its debounce.
    pub max_delay: Option<Duration>,
    /// Its headers, with those that Ackwell adds.
    pub headers: BTreeMap<String, String>,
    /// Its body.
    pub body: Vec<u8>,
}

impl Sent {
    pub(super) fn new(entry: &Entry, sender: &Sender) -> Self {
        let Outgoing { message, route } = &entry.outgoing;
        let queue = route.queue_name();
        let read = command::Command::decode(message);
        let mut read = read.unwrap_or_else(|cause| panic!("a message that was sent is not valid: {}", cause.message));
        let (message_type, heavy) = (read.types.swap_remove(0), queue == Some(&sender.heavy_queue));
        let is_own = heavy || queue == Some(&sender.commands_queue);
        let routing = sender.routings.get(&message_type).filter(|_| is_own);
        let sent_at = message.headers.text(names::TIME_SENT).and_then(|at| time::parse(&at).ok());
        let until = |at: DateTime<Utc>| sent_at.and_then(|sent_at| (at - sent_at).to_std().ok());
        let in_millis = |span: Duration| Duration::from_millis(span.as_millis() as u64);
        let delay = match if entry.due == Due::Now { read.due } else { entry.due } {
            Due::Now => None,
            Due::After(delay) => Some(delay),
            Due::At(at) => until(at),
        };
        let expires_in = read.flow.expiry.map(|expiry| match expiry {
            Expiry::After(duration) => duration,
            Expiry::At(at) => until(at).unwrap_or_default(),
        });
        let headers = message.headers.iter().map(|(name, value)| (text::storable(name).into(), value.to_string()));
        Self {
            tenant: read.tenant_by(routing.and_then(|routing| routing.tenant_pointer.as_deref())).ok().flatten(),
            priority: read.flow.priority_by(routing.and_then(|routing| routing.priority)),
            expires_in: expires_in.map(in_millis),
            keep_first: read.flow.key.as_ref().is_some_and(|key| key.keep_first),
            max_delay: read.flow.key.as_ref().and_then(|key| key.max_delay),
            key: read.flow.key.map(|key| key.name),
            id: read.id,
            queue: queue.filter(|_| !is_own).cloned(),
            exchange: queue.is_none().then(|| (route.exchange.clone(), route.routing_key.clone())),
            heavy,
            aggregate: read
                .aggregate
                .or_else(|| aggregate_at(&message.body, routing?.aggregate_pointer.as_ref()?).ok()?),
            delay: delay.map(in_millis),
            headers: headers.collect(),
            body: message.body.to_vec(),
            message_type,
        }
    }

    /// The body, read as JSON.
    ///
    /// # Panics
    /// If the body is not a `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        decoded(&self.body, "the body")
    }
}

/// An event that a run appended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Appended {
    /// Its stream, such as `account-7`.
    pub stream: String,
    /// Its type.
    pub event_type: String,
    /// Its data.
    pub data: Value,
    /// Its metadata.
    pub metadata: Value,
    event: ackwell_messages::streams::Event,
}

#[track_caller]
pub(super) fn decoded<T: DeserializeOwned>(bytes: &[u8], what: &str) -> T {
    match json::decode(bytes) {
        Ok(value) => value,
        Err(error) => panic!("{what} is no `{}`: {error}", std::any::type_name::<T>()),
    }
}
