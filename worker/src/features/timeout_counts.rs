//! The counts of open timeouts, which the timeouts feature takes and the overview shows.

use ackwell_store::timeouts::{Standing, census::Cohort};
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
    pub fn add(&mut self, cohort: &Cohort) {
        self.pending += cohort.count(Standing::Pending);
        self.overdue += cohort.count(Standing::Overdue);
        self.failed += cohort.count(Standing::Failed);
    }
}
