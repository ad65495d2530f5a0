//! The counts of open timeouts, which the timeouts feature takes and the overview shows.

use ackwell_store::timeouts::{Standing, census::Lane};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutCounts {
    /// Neither overdue nor failed.
    pub pending: i64,
    pub overdue: i64,
    pub failed: i64,
}

impl TimeoutCounts {
    pub fn add(&mut self, lane: &Lane) {
        self.pending += lane.count(Standing::Pending);
        self.overdue += lane.count(Standing::Overdue);
        self.failed += lane.count(Standing::Failed);
    }
}
