//! Counts the members that have ended into their batches, and sends the callbacks in the same transaction.

use std::{sync::Arc, time::Duration};

use ackwell_engine::{
    base::{LeaderLeases, Retry, Signal, metrics::Counters},
    commands::Dispatcher,
};
use ackwell_store::{Result, Store, StoreError, batches, outbox::Entry, within};
use tokio::time::{Instant, sleep};

use super::commit::Callback;

/// Each change can bring two callbacks into memory.
const CHANGES_AT_ONCE: i64 = 200;

/// Lets the changes of a busy batch gather between two steps.
const PAUSE: Duration = Duration::from_millis(50);

/// The polls that back the notifications up: in a fleet that has had a batch lately, and in any other.
const POLL: Duration = Duration::from_secs(1);
const IDLE_POLL: Duration = Duration::from_secs(15);
const IDLE_AFTER: Duration = Duration::from_secs(600);

pub(super) struct Folder {
    pub store: Store,
    pub dispatcher: Dispatcher,
    pub ended: Counters,
}

impl Folder {
    /// It never returns.
    pub async fn run(self, leader_leases: Arc<LeaderLeases>, mut changed: Signal) {
        // Each series starts at zero, so that its first increase can be seen.
        self.count("completed", 0);
        self.count("failed", 0);
        let (lease, mut retry) = (leader_leases.offer("batches"), Retry::new("count the members of batches"));
        let mut busy_until = Instant::now();
        loop {
            lease.held().await;
            match within(Duration::from_secs(30), self.step()).await {
                Ok(has_folded) => {
                    retry.succeeded();
                    if has_folded {
                        busy_until = Instant::now() + IDLE_AFTER;
                        sleep(PAUSE).await;
                    } else {
                        changed.wait(if Instant::now() < busy_until { POLL } else { IDLE_POLL }).await;
                    }
                }
                Err(error) => retry.failed(error).await,
            }
        }
    }

    /// Returns whether there were changes.
    async fn step(&self) -> Result<bool> {
        if !batches::has_changes(&mut *self.store.connection().await?).await? {
            return Ok(false);
        }
        let mut tx = self.store.begin().await?;
        let folded = batches::fold(&mut tx, CHANGES_AT_ONCE).await?;
        let callbacks = folded.iter().flat_map(|batch| &batch.callbacks);
        let callbacks = callbacks.map(|json| serde_json::from_str::<Callback>(json).map(Entry::from));
        let callbacks = callbacks.collect::<Result<Vec<_>, _>>();
        let callbacks = callbacks.map_err(|error| StoreError::Unreadable(format!("a batch's callback: {error}")))?;
        self.dispatcher.commit(tx, &callbacks).await?;
        for batch in &folded {
            if batch.has_just_failed {
                tracing::warn!(event = "batch.failed", batch_id = batch.id, "a member has ended without completing");
                self.count("failed", 1);
            }
            if batch.has_just_completed {
                tracing::debug!(event = "batch.completed", batch_id = batch.id, "all members have completed");
                self.count("completed", 1);
            }
        }
        Ok(true)
    }

    fn count(&self, outcome: &str, batches: u64) {
        self.ended.get_or_create(&vec![("outcome", outcome.to_owned())]).inc_by(batches);
    }
}
