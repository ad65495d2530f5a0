//! Fails commands that no handler came for, and expires those that have ended.

use std::time::Duration;

use ackwell_messages::text;
use ackwell_store::{
    Result,
    commands::{self, End, Settled, Step},
    notify::{self, Topic},
    outbox,
};
use uuid::Uuid;

use super::{decide, lane::failure_copy};
use crate::runtime::{Node, SWEEP_BATCH};

/// After the whole fleet or its database was down, the workers with other handlers get this long to report in.
const STARTING_TIME: Duration = Duration::from_secs(300);

/// One bounded step of upkeep. Returns whether there is more to do.
pub(crate) async fn sweep(node: &Node) -> Result<bool> {
    let longest = node.settings.commands.unavailable_after;
    let failed = node.health.writable_for() >= longest.min(STARTING_TIME) && fail_unavailable(node, longest).await?;
    let mut tx = node.store.begin().await?;
    let expired = commands::expire(&mut tx, node.settings.retention.commands, SWEEP_BATCH).await?;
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
    let (mut steps, mut copies) = (Vec::new(), Vec::new());
    for command in &found {
        let Some(message) = commands::load_message(&mut tx, command.seq).await? else { continue };
        let (cause, token) = (decide::unavailable(longest, command.note.as_deref()), Uuid::new_v4());
        copies.push(failure_copy(node, &command.queue, &command.id, &message, token, &cause));
        let end =
            End::Failed { error: cause.message, token, hold: command.hold_after_failure && command.lane.is_some() };
        let (seq, lane) = (command.seq, command.lane);
        steps.push(Step { seq, lane, fence: None, attempts: 0, conflicts: 0, ran_for: None, end });
    }
    let holder = super::holder(node);
    // One that was claimed or canceled meanwhile is not found again.
    if !steps.is_empty()
        && let Settled::Done(_) = commands::settle(&mut tx, holder, &steps.iter().collect::<Vec<_>>()).await?
    {
        outbox::add(&mut tx, &copies).await?;
        notify::send(&mut tx, Topic::Commands).await?;
        tx.commit().await?;
        let (count, command_type) = (steps.len(), text::truncate(&found[0].command_type, 256));
        tracing::warn!(event = "command.unavailable", count, command_type, "commands failed, as no handler came");
    }
    Ok(!steps.is_empty())
}
