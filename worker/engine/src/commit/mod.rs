//! Commits the ends of commands with their effects.
//!
//! [`write`] has the one function that does so, and [`batch`] gathers many commands for each call of it. A handler that
//! has a transaction of its own commits that with a [`receipt`] first, and then ends like any other. One in another
//! process writes the receipt itself, with its effects [`stated`] as JSON.

mod append;
mod batch;
mod dispatcher;
mod gather;
mod notes;
mod receipt;
mod repeats;
mod stated;
mod write;

use ackwell_store::queue::Step;

pub use self::dispatcher::Dispatcher;
pub(crate) use self::{
    batch::{BatchLoop, Batcher},
    receipt::Receipts,
    stated::{Found, StatedReceipts},
    write::Writer,
};
use crate::handler::{Effects, Problem};

/// The end of one command.
pub(crate) struct Ending {
    pub step: Step,
    pub effects: Effects,
}

impl Ending {
    /// Whether it has done something that the next command could only learn from the database.
    pub fn has_sql(&self) -> bool {
        self.step.has_receipt || !self.effects.statements.is_empty()
    }
}

impl From<Step> for Ending {
    fn from(step: Step) -> Self {
        Self { step, effects: Effects::default() }
    }
}

pub(crate) enum Verdict {
    Committed,
    /// Nothing has committed, because of the ending with this index.
    Refused(usize, Refusal),
    /// It cannot be committed now. Its lease will expire, or another worker will apply its receipt.
    Abandoned,
}

pub(crate) enum Refusal {
    /// The command is not this lease's, or it was asked to cancel.
    FencedOut,
    /// Its lease is lent, and the handler has a receipt or may be writing one.
    Contended,
    /// Its run counts as if it had ended in this way.
    Problem(Problem),
    /// The database has refused one of the endings. Those before this one are to be tried first, to find out which.
    Split,
    /// A statement failed in the shared transaction. Another command in the batch may be the cause, so it is to be
    /// tried in a transaction of its own.
    Alone,
}
