//! What happens to failures without a message or a request: through time, and through the relay.

use std::sync::Arc;

use ackwell_engine::{base::SWEEP_BATCH, outbox::Undeliverable};
use ackwell_messages::failure::Arrival;
use ackwell_store::{Db, Result, failures, outbox::Purpose};
use chrono::Utc;

use super::{events, feature::Failures, sink};

/// One bounded step of upkeep. Returns whether there is more to do.
pub(super) async fn sweep(feature: Arc<Failures>) -> Result<bool> {
    let mut tx = feature.store.begin().await?;
    let more_changes = failures::add_up_counts(&mut tx, SWEEP_BATCH * 20).await?;
    let retention = feature.fleet_settings.in_force(&mut tx).await?.errors_retention;
    let more_failures = failures::expire(&mut tx, retention, SWEEP_BATCH).await?;
    tx.commit().await?;
    let mut tx = feature.store.begin().await?;
    let more_attempts = failures::make_searchable(&mut tx, SWEEP_BATCH).await?;
    tx.commit().await?;
    Ok(more_changes || more_failures || more_attempts)
}

/// Of the messages that the relay has given up, stores the failed ones that the error queue would not take, and
/// reopens the failures of replays.
pub(crate) async fn undeliverable(feature: &Failures, db: &mut Db, messages: &[Undeliverable]) -> Result<()> {
    let (queue, mut arrivals, mut replays) = (feature.settings.destination(&feature.queues), Vec::new(), Vec::new());
    for Undeliverable { purpose, message, reason } in messages {
        match *purpose {
            Purpose::Failure => arrivals.push(Arrival::read(message, &queue, Utc::now())),
            Purpose::Replay(replay) => replays.push((replay, reason.clone())),
            Purpose::Request(_) | Purpose::Message => {}
        }
    }
    if !arrivals.is_empty() {
        sink::write(feature, db, &arrivals).await?;
    }
    if !replays.is_empty() {
        let reopened = failures::replays::undeliverable(db, &replays).await?;
        events::undeliverable(db, &reopened).await?;
    }
    Ok(())
}
