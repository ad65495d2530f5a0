//! Event streams and read models.

use std::time::Duration;

use ackwell_store::{Db, Result};

use crate::handler::{Conflict, Environment};

/// What one run appends to streams, and the revisions that it read.
#[derive(Default)]
pub(crate) struct Changes {}

/// The streams as the uncommitted commands of a lane have left them. A cheap handle.
#[derive(Clone, Default)]
pub(crate) struct Carry {}

impl Carry {
    /// Takes in the changes of a run that succeeded.
    pub fn absorb(&self, _: &Changes) {}
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StreamConflict {}

/// Applies the changes of a batch, in order. If it returns conflicts, by index, the transaction is rolled back.
pub(crate) async fn append(_: &Environment, _: &mut Db, _: &[&Changes]) -> Result<Vec<(usize, Conflict)>> {
    Ok(Vec::new())
}

/// The wait before the `retry`th run in place, from 1.
pub(crate) async fn conflict_wait(_: &Environment, _: &Conflict, retry: u32) -> Duration {
    Duration::from_millis(10 << (retry - 1).min(7)).min(Duration::from_secs(1))
}
