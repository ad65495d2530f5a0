//! The fleet's own sagas: how a message finds its saga, and what its handler or an operator does to the timeouts.

mod pointer;
#[cfg(test)]
mod tests;
mod timers;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub use self::{
    pointer::{Pointer, aggregate, type_in},
    timers::{Armed, Event, Timer, Timers, Trigger},
};
use crate::{Message, time::Due};

/// The longest type of a saga, and the longest name of a timeout, in bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 1024;

/// The largest state, in bytes of JSON.
pub const MAX_STATE_BYTES: usize = 1024 * 1024;

/// The most timeouts that one saga has pending.
pub const MAX_TIMEOUTS: usize = 100;

/// The largest body of a timeout, in bytes.
pub const MAX_TIMEOUT_BYTES: usize = 64 * 1024;

/// One saga. A later one may have the same type and key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SagaName {
    pub id: Uuid,
    pub saga_type: String,
    pub key: String,
}

/// A saga's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    /// The state itself.
    pub json: String,
    /// The version of the code that wrote it.
    pub version: u32,
}

/// What became of one message of a saga. Receipts keep it, so a field may be added, with a default, and never renamed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handled {
    /// The saga.
    pub saga: SagaName,
    /// The message's id.
    pub command_id: String,
    /// The message's type.
    pub command_type: String,
    /// How it ended.
    pub outcome: Outcome,
    /// The pending timeout whose message it is.
    pub fired: Option<Trigger>,
    /// What its handler has changed.
    pub changes: Changes,
}

/// How a message of a saga ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It started the saga.
    Started,
    /// Its handler succeeded.
    Handled,
    /// Its handler said no.
    Rejected,
    /// No handler ran, as the saga had completed, or the timeout had been moved or canceled.
    Ignored,
}

/// What a handler does to its saga.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Changes {
    /// `None` if it stays as it is.
    pub state: Option<State>,
    /// The names of the timeouts to cancel. That comes before any is set.
    pub canceled: Vec<String>,
    /// The timeouts to set or move.
    pub timeouts: Vec<NewTimeout>,
    /// Whether the saga ends.
    pub complete: bool,
}

/// A timeout that a handler sets.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct NewTimeout {
    pub name: String,
    pub timeout_type: String,
    pub due: Due,
    pub message: Message,
}

impl Handled {
    /// Whether applying it needs the saga's pending timeouts.
    pub fn touches_timeouts(&self) -> bool {
        let Changes { canceled, timeouts, complete, .. } = &self.changes;
        self.fired.is_some() || *complete || !canceled.is_empty() || !timeouts.is_empty()
    }
}
