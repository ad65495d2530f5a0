//! Keeps a busy worker fast while another session holds an old snapshot, as `pg_dump` does.
//!
//! PostgreSQL can then remove no dead row, and a statement that reads an index from its start passes all that has ended
//! since. So the worker reads from [cursors](super::cursors), and moves the lanes that it works on to new eras.

use std::{sync::Arc, time::Duration};

use ackwell_store::{Result, Store, notify, queue, within};
use tokio::time::{Instant, sleep};

use super::cursors::SharedCursors;
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Retry, lock},
    handler::Registry,
};

const INTERVAL: Duration = Duration::from_secs(1);

/// A snapshot is old once it has been open while this worker took so many leases, and for two intervals.
const OLD_AFTER_LEASES: u64 = 500;

/// A survey is followed by a pause this many times as long.
const SURVEY_PAUSE: u32 = 20;

pub(crate) struct Snapshots {
    pub store: Store,
    pub registry: Arc<Registry>,
    pub cursors: SharedCursors,
}

impl Snapshots {
    pub async fn run(self) {
        tokio::join!(self.watch(), self.move_lanes());
    }

    /// An idle worker asks nothing.
    async fn watch(&self) {
        let (mut retry, mut pause) = (Retry::new("look for old snapshots"), INTERVAL);
        // The next transaction id at the last check, and how many leases this worker had taken by then.
        let (mut next_before, mut leases_before) = (0, 0);
        loop {
            sleep(pause).await;
            let (leases, was_old) = {
                let cursors = lock(&self.cursors);
                (cursors.leases, cursors.are_in_use())
            };
            if !was_old && leases < leases_before + OLD_AFTER_LEASES {
                continue;
            }
            let began = Instant::now();
            let checked = within(BOOKKEEPING_TIMEOUT, self.check(next_before, was_old)).await;
            pause = (began.elapsed() * SURVEY_PAUSE).clamp(INTERVAL * 2, Duration::from_secs(60));
            match checked {
                Ok(next) => {
                    retry.succeeded();
                    (next_before, leases_before) = (next, leases);
                }
                Err(error) => retry.failed(error).await,
            }
        }
    }

    /// Sets the cursors if a snapshot from before the transaction id `next_before` is open, and clears them otherwise. Returns
    /// the next transaction id.
    async fn check(&self, next_before: i64, was_old: bool) -> Result<i64> {
        let mut db = self.store.connection().await?;
        let horizon = queue::horizon(&mut db).await?;
        let is_old = horizon.oldest < next_before;
        if is_old {
            let survey = queue::survey(&mut db, &self.registry.keys(|_| true)).await?;
            lock(&self.cursors).surveyed(survey.at, survey.first_time, survey.fronts.iter());
        } else {
            lock(&self.cursors).clear();
        }
        match (was_old, is_old) {
            (false, true) => tracing::info!(event = "snapshot.old", "an open transaction keeps dead rows in the queue"),
            (true, false) => tracing::info!(event = "snapshot.ended", "the queue's dead rows can be removed again"),
            (false, false) | (true, true) => {}
        }
        Ok(horizon.next)
    }

    async fn move_lanes(&self) {
        let mut retry = Retry::new("move aggregates away from their dead rows");
        loop {
            sleep(INTERVAL).await;
            let lanes = lock(&self.cursors).take_lanes_to_move();
            if lanes.is_empty() {
                continue;
            }
            let moved = within(BOOKKEEPING_TIMEOUT, async {
                let mut tx = self.store.begin().await?;
                let skipped = queue::begin_eras(&mut tx, &lanes).await?;
                notify::runnable(&mut tx, &skipped).await?;
                Ok(tx.commit().await?)
            });
            match moved.await {
                Ok(()) => retry.succeeded(),
                Err(error) => retry.failed(error).await,
            }
        }
    }
}
