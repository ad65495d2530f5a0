//! Waiting out an outage, quietly. Only this module uses the `backoff` crate.

use std::{fmt::Display, time::Duration};

use backoff::{ExponentialBackoff, ExponentialBackoffBuilder, backoff::Backoff};
use tokio::time::Instant;

const LONGEST_WAIT: Duration = Duration::from_secs(2);
const REMINDER: Duration = Duration::from_secs(60);

/// The tries of one piece of work. An outage is logged when it starts, once a minute, and when it ends.
pub struct Retry {
    work: String,
    backoff: ExponentialBackoff,
    /// When the outage began, and when it was last logged.
    outage: Option<(Instant, Instant)>,
}

impl Retry {
    /// `work` completes "cannot …".
    pub fn new(work: impl Into<String>) -> Self {
        let backoff = ExponentialBackoffBuilder::new()
            .with_initial_interval(Duration::from_millis(50))
            .with_multiplier(2.0)
            .with_max_interval(LONGEST_WAIT)
            .with_randomization_factor(0.25)
            .with_max_elapsed_time(None)
            .build();
        Self { work: work.into(), backoff, outage: None }
    }

    /// Notes a failure, and returns the wait before the next try.
    pub fn failed(&mut self, error: impl Display) -> tokio::time::Sleep {
        let now = Instant::now();
        if self.outage.is_none_or(|(_, logged)| now - logged >= REMINDER) {
            tracing::warn!(event = "outage.began", work = self.work, %error, "cannot {}; trying again", self.work);
            self.outage = Some((self.outage.map_or(now, |(began, _)| began), now));
        }
        tokio::time::sleep(self.backoff.next_backoff().unwrap_or(LONGEST_WAIT))
    }

    pub fn succeeded(&mut self) {
        if let Some((began, _)) = self.outage.take() {
            let seconds = began.elapsed().as_secs();
            tracing::info!(event = "outage.ended", work = self.work, seconds, "can {} again", self.work);
            self.backoff.reset();
        }
    }

    /// How long the work has been failing.
    pub fn failing_for(&self) -> Duration {
        self.outage.map_or(Duration::ZERO, |(began, _)| began.elapsed())
    }
}
