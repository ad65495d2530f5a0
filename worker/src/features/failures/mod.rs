//! The error queue: failures and their replay.

mod actions;
mod events;
mod replay;
pub(crate) mod routes;
mod sink;

use std::sync::Arc;

use ackwell_engine::{base::SWEEP_BATCH, ingest::Ingest};
use ackwell_messages::{Message, failure::Arrival};
use ackwell_store::{Db, Result, failures};
use chrono::Utc;
use tokio::task::JoinSet;
use uuid::Uuid;

use self::sink::ErrorSink;
use crate::{
    features::queues::{self, Role},
    runtime::Node,
};

pub(crate) use self::{
    actions::{ARCHIVE, REPLAY, RESOLVE, UNARCHIVE},
    routes::routes,
};

/// Starts tasks that end by themselves once the worker is stopping.
pub(crate) fn spawn(node: &Arc<Node>, ingest: &Ingest, tasks: &mut JoinSet<()>) {
    let settings = &node.settings;
    let own = settings.errors.ingest.then_some((&settings.queues.error, Role::Error));
    let extra = settings.errors.extra_queues.iter().map(|queue| (queue, Role::Extra));
    let failures = queues::failures_queue(settings);
    for (queue, role) in own.into_iter().chain(extra).chain([(&failures, Role::Failures)]) {
        ingest.spawn(
            tasks,
            queues::source(settings, queue, role),
            ErrorSink { node: node.clone(), queue: queue.clone() },
        );
    }
}

/// One bounded step of upkeep. Returns whether there is more to do.
pub(crate) async fn sweep(node: &Node) -> Result<bool> {
    let mut tx = node.store.begin().await?;
    let more_changes = failures::add_up_counts(&mut tx, SWEEP_BATCH * 20).await?;
    let retention = node.fleet_settings.in_force(&mut tx).await?.errors_retention;
    let more_failures = failures::expire(&mut tx, retention, SWEEP_BATCH).await?;
    tx.commit().await?;
    let mut tx = node.store.begin().await?;
    let more_attempts = failures::make_searchable(&mut tx, SWEEP_BATCH).await?;
    tx.commit().await?;
    Ok(more_changes || more_failures || more_attempts)
}

/// Reopens the failures of these replays, each with its reason.
pub(crate) async fn replays_undeliverable(_: &Node, db: &mut Db, replays: &[(Uuid, String)]) -> Result<()> {
    if replays.is_empty() {
        return Ok(());
    }
    let reopened = failures::replays::undeliverable(db, replays).await?;
    events::undeliverable(db, &reopened).await
}

/// Stores failed messages that the error queue would not take.
pub(crate) async fn store_directly(node: &Node, db: &mut Db, messages: &[Message]) -> Result<()> {
    if messages.is_empty() {
        return Ok(());
    }
    let queue = queues::failures_destination(&node.settings);
    let read = |message| Arrival::read(message, &queue, Utc::now());
    let arrivals: Vec<_> = messages.iter().map(read).collect();
    sink::write(node, db, &arrivals).await
}
