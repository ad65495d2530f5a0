//! The loop of a feature that turns the rows of a table into messages, on one worker at a time.

use std::{sync::Arc, time::Duration};

use ackwell_engine::base::{LeaderLeases, Poll, Retry, Signal};
use ackwell_store::{Result, within};

pub(crate) struct Drain {
    /// The name of its leader lease.
    pub name: &'static str,
    /// It completes "cannot …".
    pub action: &'static str,
    pub leader_leases: Arc<LeaderLeases>,
    /// The heartbeat raises it while the table has rows.
    pub signal: Signal,
}

impl Drain {
    /// `step` takes some rows, and returns whether there were any. It never returns.
    pub async fn run<F: Future<Output = Result<bool>>>(mut self, step: impl Fn() -> F) {
        let (lease, mut retry) = (self.leader_leases.offer(self.name), Retry::new(self.action));
        let mut poll = Poll::default();
        loop {
            lease.held().await;
            match within(Duration::from_secs(30), step()).await {
                Ok(has_found) => {
                    retry.succeeded();
                    match poll.pause() {
                        _ if has_found => poll.found_work(),
                        Some(pause) => self.signal.wait(pause).await,
                        None => self.signal.raised().await,
                    }
                }
                Err(error) => retry.failed(error).await,
            }
        }
    }
}
