//! The pace of polling for work that nobody announces, such as what applications enqueue.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_millis(10);

/// The heartbeat looks this often anyway.
const LONGEST: Duration = Duration::from_secs(1);

/// Polls quickly just after it has found work, and ever more slowly until it leaves that to the heartbeat.
#[derive(Default)]
pub struct Poll {
    found_at: Option<Instant>,
}

impl Poll {
    pub fn found_work(&mut self) {
        self.found_at = Some(Instant::now());
    }

    /// The time until the next poll, if there is to be one.
    pub fn pause(&self) -> Option<Duration> {
        Some((self.found_at?.elapsed() / 2).max(SHORTEST)).filter(|pause| *pause < LONGEST)
    }
}
