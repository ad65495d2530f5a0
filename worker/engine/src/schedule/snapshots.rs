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

/// A shorter transaction keeps too few dead rows to matter.
const OLD_AFTER: Duration = Duration::from_secs(10);

const MOVE_LANES_EVERY: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(2);

/// Until it has found an old snapshot, a worker checks again only once it has taken this many more leases.
const LEASES_PER_CHECK: u64 = 500;

/// A survey is followed by a pause this many times as long.
const SURVEY_PAUSE: u32 = 20;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A moment, which is kept until no snapshot from before it is open. It is also dropped if a failover has gone back behind it.
struct Mark {
    next_transaction: i64,
    at: Instant,
}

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
        let (mut retry, mut pause) = (Retry::new("look for old snapshots"), CHECK_EVERY);
        let (mut mark, mut leases_before) = (Mark { next_transaction: 0, at: Instant::now() }, 0);
        loop {
            sleep(pause).await;
            let (leases, was_old) = {
                let cursors = lock(&self.cursors);
                (cursors.leases, cursors.are_in_use())
            };
            if !was_old && leases < leases_before + LEASES_PER_CHECK {
                continue;
            }
            let began = Instant::now();
            let checked = within(BOOKKEEPING_TIMEOUT, self.check(&mut mark)).await;
            (pause, leases_before) = ((began.elapsed() * SURVEY_PAUSE).clamp(CHECK_EVERY, LONGEST_PAUSE), leases);
            // Without surveys, a command that a cursor has passed would never be found.
            if !matches!(checked, Ok(true)) {
                lock(&self.cursors).clear();
            }
            match (was_old, &checked) {
                (false, Ok(true)) => {
                    tracing::info!(event = "snapshot.old", "a long transaction keeps dead rows in the queue")
                }
                (true, Ok(false)) => tracing::info!(event = "snapshot.ended", "the long transaction has ended"),
                (false, Ok(false)) | (true, Ok(true)) | (_, Err(_)) => {}
            }
            match checked {
                Ok(_) => retry.succeeded(),
                Err(error) => retry.failed(error).await,
            }
        }
    }

    /// Returns whether a snapshot is old, and has then set the cursors.
    async fn check(&self, mark: &mut Mark) -> Result<bool> {
        let mut db = self.store.connection().await?;
        let horizon = queue::horizon(&mut db).await?;
        if horizon.oldest >= mark.next_transaction || horizon.next < mark.next_transaction {
            *mark = Mark { next_transaction: horizon.next, at: Instant::now() };
        }
        if mark.at.elapsed() < OLD_AFTER {
            return Ok(false);
        }
        let survey = queue::survey(&mut db, &self.registry.keys(|_| true)).await?;
        lock(&self.cursors).surveyed(survey.at, survey.first_time, survey.fronts.iter());
        Ok(true)
    }

    async fn move_lanes(&self) {
        let mut retry = Retry::new("move aggregates away from their dead rows");
        loop {
            sleep(MOVE_LANES_EVERY).await;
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
