//! Runs the commands of a lease.
//!
//! [`runner`] does what the lease's [`turn`] says. It has [`run`] call the handler, has [`decide`] say what a problem
//! costs, and hands the endings to the batcher.

mod conclude;
mod decide;
mod host;
mod lent;
mod metrics;
mod run;
mod runner;
mod slots;
mod turn;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub use self::run::{CLEAN_UP, RunOutcome, run};
pub(crate) use self::{
    conclude::{Conclusions, failure_copy},
    decide::unavailable,
    metrics::{Event, RunMetrics},
    runner::{Ended, Runner},
    slots::{Slots, StartWindow},
};
use crate::{
    base::Leases,
    commit::{Batcher, Receipts, StatedReceipts},
    handler::{Reader, Registry},
};

/// What the runners of one worker share.
pub(crate) struct Executor {
    pub registry: Arc<Registry>,
    pub leases: Arc<Leases>,
    pub reader: Reader,
    pub batcher: Batcher,
    pub receipts: Receipts,
    pub stated: StatedReceipts,
    pub conclusions: Conclusions,
    pub max_crashes: u32,
    pub stopping: CancellationToken,
}
