//! Deals with commands that no worker holds: routes those of new types, fails those that no handler came for, and
//! expires those that have ended.

use std::{sync::Arc, time::Duration};

use ackwell_messages::{command, text};
use ackwell_store::{
    Result, Store, Tx,
    notify::{self, Topic},
    queue::{self, End, Rerouted, Seq, Step, Unavailable, Unleased},
    within,
};
use uuid::Uuid;

use super::SharedCursors;
use crate::{
    base::{BOOKKEEPING_TIMEOUT, FleetSettings, Health, Identity, SWEEP_BATCH, lock},
    commit::{Ending, Writer},
    execute::{failure_copy, unavailable},
    handler::Sender,
};

/// After the whole fleet or its database was down, the workers with other handlers get this long to report in.
const STARTING_TIME: Duration = Duration::from_secs(300);

pub struct Sweeper {
    pub(crate) store: Store,
    pub(crate) identity: Arc<Identity>,
    pub(crate) health: Arc<Health>,
    pub(crate) fleet_settings: FleetSettings,
    pub(crate) cursors: SharedCursors,
    pub(crate) writer: Arc<Writer>,
    pub(crate) unavailable_after: Duration,
}

impl Sweeper {
    /// Tells the fleet of this worker's types, and routes the commands that have been waiting for one of them.
    pub async fn register(&self) -> Result<()> {
        let Sender { commands_queue, heavy_queue, routings, .. } = &self.writer.environment.sender;
        let routings = &Vec::from_iter(routings.values().cloned());
        within(BOOKKEEPING_TIMEOUT, async {
            let mut tx = self.store.begin().await?;
            queue::register(&mut tx, routings, commands_queue, heavy_queue).await?;
            Ok(tx.commit().await?)
        })
        .await?;
        let reroute = |after| async move {
            let mut tx = self.store.begin().await?;
            let Rerouted { last, unroutable } = queue::reroute(&mut tx, routings, after).await?;
            if last.is_some() {
                notify::send(&mut tx, Topic::Commands).await?;
            }
            // Their rows are this transaction's, so nobody else can have claimed or canceled them.
            self.fail(tx, unroutable).await?;
            Ok(last)
        };
        let mut next = Some(Seq(0));
        while let Some(after) = next {
            next = within(BOOKKEEPING_TIMEOUT, reroute(after)).await?;
        }
        Ok(())
    }

    /// One bounded step of upkeep. Returns whether there is more to do.
    pub async fn sweep(self: Arc<Self>) -> Result<bool> {
        let has_waited = self.health.writable_for() >= self.unavailable_after.min(STARTING_TIME);
        let failed = has_waited && self.fail_unavailable().await?;
        let mut tx = self.store.begin().await?;
        let retention = self.fleet_settings.in_force(&mut tx).await?.commands_retention;
        let expired = queue::expire(&mut tx, retention, SWEEP_BATCH).await?;
        tx.commit().await?;
        let mut tx = self.store.begin().await?;
        let has_more_idle = queue::forget_idle(&mut tx, SWEEP_BATCH).await?;
        queue::forget_types(&mut tx).await?;
        let has_more_eras = queue::forget_eras(&mut tx, SWEEP_BATCH).await?;
        tx.commit().await?;
        Ok(failed || has_more_idle || has_more_eras || expired == SWEEP_BATCH.unsigned_abs())
    }

    /// Keeps the tables small that every command passes through. It leaves nothing to do.
    pub async fn compact(self: Arc<Self>) -> Result<bool> {
        queue::merge_tally(&mut *self.store.connection().await?).await?;
        // Under an old snapshot, a vacuum would read the whole queue and remove nothing.
        if !lock(&self.cursors).are_in_use() {
            queue::vacuum_queue(&mut *self.store.query().await?).await?;
        }
        Ok(false)
    }

    /// Returns whether it found any.
    async fn fail_unavailable(&self) -> Result<bool> {
        let mut tx = self.store.begin().await?;
        let found = queue::unavailable(&mut tx, self.unavailable_after, 100).await?;
        let mut failures = Vec::new();
        for Unavailable { seq, lane, id, queue, hold_after_failure, note, .. } in &found {
            let Some(message) = queue::load_message(&mut tx, id).await? else { continue };
            let cause = unavailable(self.unavailable_after, note.as_deref());
            let hold = *hold_after_failure && lane.is_some() && command::may_hold(&message);
            failures.push(Unleased {
                seq: *seq,
                lane: *lane,
                hold,
                id: id.clone(),
                queue: queue.clone(),
                message,
                cause,
            });
        }
        let count = failures.len();
        // One that was claimed or canceled meanwhile is not found again.
        if count > 0 && self.fail(tx, failures).await? {
            let command_type = text::truncate(&found[0].command_type, 256);
            tracing::warn!(
                event = "command.unavailable",
                count,
                command_type,
                "commands failed because no handler became available"
            );
        }
        Ok(count > 0)
    }

    /// Fails the commands and commits, unless one has been claimed or canceled. Returns whether it has committed.
    async fn fail(&self, tx: Tx, commands: Vec<Unleased>) -> Result<bool> {
        let ending = |Unleased { seq, lane, hold, id, queue, message, cause }| {
            let token = Uuid::new_v4();
            let copy = failure_copy(&self.identity, &queue, &id, &message, token, &cause);
            let mut ending = Ending::from(Step::new(seq, lane, End::Failed { cause, token, hold }));
            ending.effects.add_own(copy);
            ending
        };
        let endings = Vec::from_iter(commands.into_iter().map(ending));
        Ok(self.writer.commit(tx, &[&endings], &[]).await?.is_empty())
    }
}
