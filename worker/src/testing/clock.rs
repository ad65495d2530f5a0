//! The test's clock, and the delivery of what falls due on it.

use std::time::Duration;

use ackwell_engine::base::lock;
use ackwell_messages::time::MAX_DURATION;
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;

use super::{Finished, Run, Runs, Sent, TestWorker, queue::Arrival, run::Input};

pub(super) const MAX_RUNS: usize = 10_000;

impl TestWorker {
    /// Sets the clock, which otherwise starts at the real time. Call it before the first run.
    #[must_use]
    pub fn starting_at(self, time: impl Into<DateTime<Utc>>) -> Self {
        lock(&self.fleet).start_at(time.into());
        self
    }

    /// Sets how many commands one call of [`TestWorker::deliver`] or [`TestWorker::advance`] may deliver. The default is
    /// 10,000.
    #[must_use]
    pub fn max_runs(self, max_runs: usize) -> Self {
        Self { max_runs, ..self }
    }

    /// The time on the test's clock. It decides what is due, and changes neither `Utc::now` nor Tokio's time.
    pub fn now(&self) -> DateTime<Utc> {
        lock(&self.fleet).now
    }

    /// Runs the commands that have been sent to this worker's handlers and are due, one at a time, and those that they
    /// send, until none is left. The clock stays where it is.
    ///
    /// Ids, keys and expiry have their usual effects. A command that asks to be run later, or is throttled, waits for the
    /// clock. Any other command that does not complete has failed permanently, and does not hold its aggregate.
    ///
    /// # Panics
    /// After more than [`TestWorker::max_runs`] commands, or if a handler does.
    pub async fn deliver(&self) -> Runs {
        self.pass(Duration::ZERO).await
    }

    /// Moves the clock, and [delivers](TestWorker::deliver) all that falls due on the way, each at its own time: delayed
    /// commands, the timeouts of sagas and the ticks of schedules. No tick is missed or skipped.
    ///
    /// # Panics
    /// As [`TestWorker::deliver`] does, or if the duration is over 100 years.
    pub async fn advance(&self, duration: Duration) -> Runs {
        self.pass(duration).await
    }

    fn pass(&self, duration: Duration) -> BoxFuture<'_, Runs> {
        assert!(duration <= MAX_DURATION, "the clock moves by at most 100 years at a time");
        Box::pin(async move {
            let (until, mut runs, mut stops) = (self.now() + duration, Vec::new(), 0);
            while lock(&self.fleet).move_on(until) {
                // A tick for another queue leads to no run, so the stops of the clock are bounded too.
                stops += 1;
                self.expect_within_bound(stops, &runs);
                while let Some(arrival) = self.next_for_a_handler() {
                    self.expect_within_bound(runs.len() + 1, &runs);
                    runs.push(Run::new(self, Input::Recorded(Box::new(arrival))).await);
                }
            }
            Runs(runs)
        })
    }

    fn next_for_a_handler(&self) -> Option<Arrival> {
        let mut fleet = lock(&self.fleet);
        loop {
            let arrival = fleet.take_due()?;
            if self.handlers.first_of(&arrival.command.types).is_some() {
                return Some(arrival);
            }
            fleet.undeliverable.push(arrival.entry);
        }
    }

    fn expect_within_bound(&self, count: usize, runs: &[Finished]) {
        let last = || runs.last().map(|run| format!(", and the last run was a `{}`", run.command_type));
        assert!(
            count <= self.max_runs,
            "more than {} messages fell due{}. If that is not an endless loop, raise `TestWorker::max_runs`",
            self.max_runs,
            last().unwrap_or_default()
        );
    }

    /// The messages that have been sent and have not run. First come those for other queues and for types with no handler
    /// here, and then those that wait, by due time. Callbacks and ticks are among them, and pending timeouts are not.
    pub fn undelivered(&self) -> Vec<Sent> {
        let fleet = lock(&self.fleet);
        let entries = fleet.undeliverable.iter().chain(fleet.queue.arrivals().map(|arrival| &arrival.entry));
        entries.map(|entry| Sent::new(entry, &self.environment.sender)).collect()
    }
}
