//! A saga's pending timeouts, the rules that change them, and the reports of those changes.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Handled, NewTimeout};
use crate::{
    Message,
    erasure::key_of,
    names, text,
    time::Due,
    timeouts::{
        Change, Origin, Payload, Reason, Report, SagaCompleted, SagaTimeoutCanceled, SagaTimeoutRequested,
        SagaTimeoutRescheduled, SagaTimeoutTriggered, TRIGGER_HEADER,
    },
};

/// One version of one timeout. It is written `ID-VERSION`, as the version is also the trigger id of its reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Trigger {
    pub id: Uuid,
    pub version: i64,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.id, self.version)
    }
}

impl Trigger {
    /// The trigger that a message is. One that has copied a timeout's headers has another id, and is none.
    pub fn of(message: &Message) -> Option<Self> {
        let header = message.headers.text(TRIGGER_HEADER)?;
        let is_own = message.id() == Some(header.as_bytes()) || message.headers.get(names::EDIT_OF).is_some();
        let (id, version) = header.rsplit_once('-').filter(|_| is_own)?;
        Some(Self { id: id.parse().ok()?, version: version.parse().ok()? })
    }

    /// Makes a timeout's message the command that fires this version of it, in the saga's aggregate.
    pub fn command(self, mut message: Message, aggregate: &str) -> Message {
        let (id, aggregate) = (self.to_string(), text::original(aggregate));
        message.headers.extend([(names::MESSAGE_ID, &id), (TRIGGER_HEADER, &id), (names::AGGREGATE, &aggregate)]);
        message.properties.message_id = Some(id.into());
        message
    }
}

/// A pending timeout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Timer {
    pub trigger: Trigger,
    pub name: String,
    pub timeout_type: String,
}

/// A new version of a timeout.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Armed {
    pub timer: Timer,
    pub due_time: DateTime<Utc>,
    pub message: Message,
}

/// What has happened to a saga's timeouts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Event {
    Requested(Armed),
    Rescheduled(Armed),
    Canceled(Timer),
    Triggered(Timer),
    /// The saga has ended, and these timeouts with it.
    Completed(Vec<Timer>),
}

/// The pending timeouts of one saga.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timers(pub Vec<Timer>);

/// Also finds a timeout whose name an erasure has replaced with a pseudonym.
fn is_named(name: &str) -> impl Fn(&Timer) -> bool {
    let key = key_of(name);
    move |timer| key_of(&timer.name) == key
}

impl Timers {
    /// Whether this version of a timeout is still to fire.
    pub fn awaits(&self, trigger: Trigger) -> bool {
        self.0.iter().any(|timer| timer.trigger == trigger)
    }

    /// Applies what a handler has done. Timeouts are named and not numbered, so this holds whatever an operator has
    /// changed since the handler began.
    pub fn apply(&mut self, Handled { fired, changes, .. }: &Handled, now: DateTime<Utc>) -> Vec<Event> {
        let mut events = Vec::from_iter(self.remove(|timer| Some(timer.trigger) == *fired).map(Event::Triggered));
        if changes.complete {
            events.push(Event::Completed(std::mem::take(&mut self.0)));
            return events;
        }
        for name in &changes.canceled {
            events.extend(self.remove(is_named(name)).map(Event::Canceled));
        }
        for NewTimeout { name, timeout_type, due, message } in changes.timeouts.iter().cloned() {
            let old = self.remove(is_named(&name)).map(|timer| timer.trigger);
            let trigger = old.map_or_else(|| Trigger { id: Uuid::now_v7(), version: 1 }, next);
            let due_time = match due {
                Due::Now => now,
                Due::At(at) => at.max(now),
                Due::After(delay) => now + delay,
            };
            let armed = self.arm(Timer { trigger, name, timeout_type }, due_time, message);
            events.push(if old.is_some() { Event::Rescheduled(armed) } else { Event::Requested(armed) });
        }
        events
    }

    /// Applies an operator's change to the `expected` version of a timeout, whose message is `message`. The timeout
    /// whose handler is `running` has fired, so it can no longer be changed.
    pub fn change(
        &mut self,
        expected: Trigger,
        change: &Change,
        mut message: Message,
        running: Option<Trigger>,
    ) -> Result<Event, Reason> {
        let found = self.0.iter().map(|timer| timer.trigger).find(|trigger| trigger.id == expected.id);
        found.filter(|found| Some(*found) != running).ok_or(Reason::TimeoutNotFound)?;
        let timer = self.remove(|timer| timer.trigger == expected).ok_or(Reason::VersionMismatch)?;
        let Change::Reschedule { due_time, payload } = change else { return Ok(Event::Canceled(timer)) };
        if let Some(Payload { content_type, body }) = payload {
            message.headers.set(names::CONTENT_TYPE, content_type);
            (message.properties.content_type, message.body) = (Some(content_type.clone().into()), body.clone());
        }
        Ok(Event::Rescheduled(self.arm(Timer { trigger: next(expected), ..timer }, *due_time, message)))
    }

    fn arm(&mut self, timer: Timer, due_time: DateTime<Utc>, message: Message) -> Armed {
        self.0.push(timer.clone());
        Armed { timer, due_time, message }
    }

    fn remove(&mut self, is_it: impl Fn(&Timer) -> bool) -> Option<Timer> {
        self.0.iter().position(is_it).map(|index| self.0.remove(index))
    }
}

fn next(trigger: Trigger) -> Trigger {
    Trigger { version: trigger.version + 1, ..trigger }
}

impl Event {
    /// Its report. `operation` is the operator's request that has caused it.
    pub fn report(&self, origin: Origin, operation: Option<Uuid>) -> Report {
        let operation_id = operation.map(|id| id.to_string());
        let parts = |Timer { trigger, timeout_type, .. }: &Timer| {
            (trigger.id.to_string(), timeout_type.clone(), trigger.version)
        };
        let schedule = |Armed { timer, due_time, message }: &Armed, origin| {
            let (timeout_id, timeout_type, version) = parts(timer);
            SagaTimeoutRequested {
                origin,
                timeout_id,
                timeout_type,
                version,
                trigger_id: version.to_string(),
                due_time: *due_time,
                payload_content_type: message.headers.text(names::CONTENT_TYPE).map(Into::into),
                payload: message.body.clone(),
            }
        };
        match self {
            Self::Requested(armed) => Report::Requested(schedule(armed, origin)),
            Self::Rescheduled(armed) => {
                Report::Rescheduled(SagaTimeoutRescheduled { schedule: schedule(armed, origin), operation_id })
            }
            Self::Canceled(timer) => {
                let (timeout_id, timeout_type, version) = parts(timer);
                Report::Canceled(SagaTimeoutCanceled { origin, timeout_id, timeout_type, version, operation_id })
            }
            Self::Triggered(timer) => {
                let (timeout_id, timeout_type, version) = parts(timer);
                let trigger_id = version.to_string();
                Report::Triggered(SagaTimeoutTriggered { origin, timeout_id, timeout_type, version, trigger_id })
            }
            Self::Completed(_) => Report::Completed(SagaCompleted { origin }),
        }
    }
}
