//! Fails commands that no handler came for, and expires those that have ended.

use std::{sync::Arc, time::Duration};

use ackwell_messages::text;
use ackwell_store::{
    Db, Result,
    commands::{self, End, Settled, Step, Unavailable, Unleased},
    notify::{self, Topic},
    outbox,
};
use uuid::Uuid;

use super::{decide, lane::failure_copy};
use crate::{base::SWEEP_BATCH, commands::Node};

/// After the whole fleet or its database was down, the workers with other handlers get this long to report in.
const STARTING_TIME: Duration = Duration::from_secs(300);

/// One bounded step of upkeep. Returns whether there is more to do.
pub async fn sweep(node: Arc<Node>) -> Result<bool> {
    let node = &*node;
    let longest = node.config.unavailable_after;
    let failed = node.health.writable_for() >= longest.min(STARTING_TIME) && fail_unavailable(node, longest).await?;
    let mut tx = node.store.begin().await?;
    let retention = node.fleet_settings.in_force(&mut tx).await?.commands_retention;
    let expired = commands::expire(&mut tx, retention, SWEEP_BATCH).await?;
    tx.commit().await?;
    let mut tx = node.store.begin().await?;
    commands::merge_tally(&mut tx).await?;
    tx.commit().await?;
    commands::vacuum_queue(&mut *node.store.query().await?).await?;
    Ok(failed || expired == SWEEP_BATCH.unsigned_abs())
}

/// Returns whether it found any.
async fn fail_unavailable(node: &Node, longest: Duration) -> Result<bool> {
    let mut tx = node.store.begin().await?;
    let found = commands::unavailable(&mut tx, longest, 100).await?;
    let mut failures = Vec::new();
    for Unavailable { seq, lane, id, queue, hold_after_failure, note, .. } in &found {
        let Some(message) = commands::load_message(&mut tx, id).await? else { continue };
        let (cause, hold) = (decide::unavailable(longest, note.as_deref()), *hold_after_failure && lane.is_some());
        failures.push(Unleased { seq: *seq, lane: *lane, hold, id: id.clone(), queue: queue.clone(), message, cause });
    }
    let count = failures.len();
    // One that was claimed or canceled meanwhile is not found again.
    if fail_unleased(node, &mut tx, failures).await? {
        tx.commit().await?;
        let command_type = text::truncate(&found[0].command_type, 256);
        tracing::warn!(event = "command.unavailable", count, command_type, "commands failed, as no handler came");
    }
    Ok(count > 0)
}

/// Returns whether there were any and all have failed. If one has been claimed or canceled, the caller must roll back.
pub(super) async fn fail_unleased(node: &Node, db: &mut Db, commands: Vec<Unleased>) -> Result<bool> {
    let (mut steps, mut copies) = (Vec::new(), Vec::new());
    for Unleased { seq, lane, hold, id, queue, message, cause } in commands {
        let token = Uuid::new_v4();
        copies.push(failure_copy(node, &queue, &id, &message, token, &cause));
        let end = End::Failed { error: cause.message, token, hold };
        steps.push(Step { seq, lane, fence: None, attempts: 0, conflicts: 0, ran_for: None, end });
    }
    let steps: Vec<&Step> = steps.iter().collect();
    if steps.is_empty() || matches!(commands::settle(db, super::holder(node), &steps).await?, Settled::FencedOut(_)) {
        return Ok(false);
    }
    outbox::add(db, &copies).await?;
    notify::send(db, Topic::Commands).await?;
    Ok(true)
}
