//! The entries of a saga's history. They are stored as the API shows them, so a field may be added, with a default, and
//! never renamed.

use ackwell_messages::sagas::{Armed, Event, Handled, Outcome, Timer};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

/// An entry has a copy of the state only up to this size.
const MAX_STATE_BYTES: usize = 2048;

/// One message of a saga, or one change by an operator.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = SagaEntry)]
pub(crate) struct HistoryEntry {
    pub at: DateTime<Utc>,
    pub kind: EntryKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_type: Option<String>,
    /// The operator's request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<Uuid>,
    pub state_changed: bool,
    /// The new state, if it has at most 2 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    pub state: Option<Box<RawValue>>,
    pub timeouts: Vec<TimeoutEntry>,
    /// Whether it completed the saga.
    pub completes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = SagaEntryKind)]
pub(crate) enum EntryKind {
    /// A message started the saga.
    Started,
    Handled,
    /// A message's handler said no.
    Rejected,
    /// A message came after the completion.
    Ignored,
    /// An operator changed a timeout.
    Operator,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = SagaTimeoutEntry)]
pub(crate) struct TimeoutEntry {
    pub change: TimeoutChange,
    pub id: Uuid,
    pub name: String,
    pub r#type: String,
    /// For one that was set or moved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_time: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = SagaTimeoutChange)]
pub(crate) enum TimeoutChange {
    Set,
    Moved,
    Canceled,
    Fired,
    /// It was pending when the saga completed.
    Dropped,
}

impl HistoryEntry {
    pub(super) fn of_message(handled: &Handled, events: &[Event], at: DateTime<Utc>) -> Self {
        let kind = match handled.outcome {
            Outcome::Started => EntryKind::Started,
            Outcome::Handled => EntryKind::Handled,
            Outcome::Rejected => EntryKind::Rejected,
            Outcome::Ignored => EntryKind::Ignored,
        };
        let small = handled.changes.state.as_ref().filter(|state| state.json.len() <= MAX_STATE_BYTES);
        Self {
            command_id: Some(handled.command_id.clone()),
            command_type: Some(handled.command_type.clone()),
            state_changed: handled.changes.state.is_some(),
            state: small.and_then(|state| RawValue::from_string(state.json.clone()).ok()),
            completes: handled.changes.complete,
            ..Self::new(kind, events, at)
        }
    }

    pub(super) fn of_operation(operation_id: Uuid, event: &Event, at: DateTime<Utc>) -> Self {
        Self { operation_id: Some(operation_id), ..Self::new(EntryKind::Operator, std::slice::from_ref(event), at) }
    }

    fn new(kind: EntryKind, events: &[Event], at: DateTime<Utc>) -> Self {
        Self {
            at,
            kind,
            command_id: None,
            command_type: None,
            operation_id: None,
            state_changed: false,
            state: None,
            timeouts: events.iter().flat_map(TimeoutEntry::of).collect(),
            completes: false,
        }
    }
}

impl TimeoutEntry {
    pub(crate) fn of(event: &Event) -> Vec<Self> {
        let new = |change, Timer { trigger, name, timeout_type }: &Timer, due_time| Self {
            change,
            id: trigger.id,
            name: name.clone(),
            r#type: timeout_type.clone(),
            due_time,
        };
        match event {
            Event::Requested(Armed { timer, due_time, .. }) => vec![new(TimeoutChange::Set, timer, Some(*due_time))],
            Event::Rescheduled(Armed { timer, due_time, .. }) => {
                vec![new(TimeoutChange::Moved, timer, Some(*due_time))]
            }
            Event::Canceled(timer) => vec![new(TimeoutChange::Canceled, timer, None)],
            Event::Triggered(timer) => vec![new(TimeoutChange::Fired, timer, None)],
            Event::Completed(timers) => timers.iter().map(|timer| new(TimeoutChange::Dropped, timer, None)).collect(),
        }
    }
}
