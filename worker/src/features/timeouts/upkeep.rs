//! What happens to timeouts and operations without a report: through time, the relay and the error queue.

use std::sync::Arc;

use ackwell_engine::{base::SWEEP_BATCH, outbox::Undeliverable};
use ackwell_messages::{
    Message, names, text,
    timeouts::{ChangeRequest, TRIGGER_HEADER},
};
use ackwell_store::{
    Db, Result,
    outbox::Purpose,
    timeouts::{operations, upkeep},
};
use uuid::Uuid;

use super::{events::Notifications, feature::Timeouts};

/// Ends some operations that got no answer, and announces some timeouts that are late or have failed. Returns whether there
/// are more.
pub(crate) async fn sweep(feature: Arc<Timeouts>) -> Result<bool> {
    let feature = &*feature;
    let settings = &feature.settings;
    let mut tx = feature.store.begin().await?;
    let unanswered = operations::unanswered(&mut tx, settings.operation_timeout, SWEEP_BATCH).await?;
    expire_operations(feature, &mut tx, &unanswered).await?;
    let failed = announce_failed(feature, &mut tx, None).await?;
    let late = upkeep::mark_late(&mut tx, settings.overdue_after, SWEEP_BATCH).await?;
    let mut notifications = Notifications::new(feature);
    notifications
        .overdue(&late.iter().filter(|(_, failure)| failure.is_none()).map(|(timeout, _)| timeout).collect::<Vec<_>>());
    notifications.write(&mut tx).await?;
    tx.commit().await?;
    Ok([unanswered.len(), failed, late.len()].contains(&(SWEEP_BATCH as usize)))
}

/// Deletes some of what is past its retention. Returns whether there is more.
pub(crate) async fn expire(feature: Arc<Timeouts>) -> Result<bool> {
    let mut tx = feature.store.begin().await?;
    let age = feature.fleet_settings.in_force(&mut tx).await?.errors_retention;
    let expired = upkeep::expire_timeouts(&mut tx, age, SWEEP_BATCH).await?;
    let more = upkeep::expire_rest(&mut tx, age, SWEEP_BATCH).await?;
    tx.commit().await?;
    Ok(more || expired == SWEEP_BATCH as usize)
}

/// Ends those of these operations that have waited too long. Returns their ids.
pub(super) async fn expire_operations(feature: &Timeouts, db: &mut Db, ids: &[Uuid]) -> Result<Vec<Uuid>> {
    let timeout = feature.settings.operation_timeout;
    let reason = format!("the endpoint did not answer within {}", humantime::format_duration(timeout));
    let expired = operations::expire(db, ids, timeout, &reason).await?;
    let mut notifications = Notifications::new(feature);
    notifications.operations_ended(&expired);
    notifications.write(db).await?;
    Ok(expired.iter().map(|operation| operation.id).collect())
}

/// Ends the operations whose requests are among the messages that the relay has given up.
pub(crate) async fn undeliverable(feature: &Timeouts, db: &mut Db, messages: &[Undeliverable]) -> Result<()> {
    let requests = messages.iter().filter_map(|message| {
        let Purpose::Request(operation) = message.purpose else { return None };
        Some((operation, message.reason.clone()))
    });
    end_undeliverable(feature, db, &requests.collect::<Vec<_>>()).await
}

/// Ends these operations, each with its reason.
async fn end_undeliverable(feature: &Timeouts, db: &mut Db, requests: &[(Uuid, String)]) -> Result<()> {
    let mut notifications = Notifications::new(feature);
    notifications.operations_ended(&operations::undeliverable(db, requests).await?);
    notifications.write(db).await
}

/// Looks among failed messages, which this transaction has stored, for requests and for timeouts' own messages.
pub(crate) async fn failures_arrived(feature: &Timeouts, db: &mut Db, messages: &[&Message]) -> Result<()> {
    let requests = messages.iter().filter_map(|message| {
        let operation = ChangeRequest::operation_of(message)?;
        let cause = message.headers.text(names::EXCEPTION_MESSAGE).unwrap_or("see the error queue".into());
        Some((operation, format!("the request failed at the endpoint: {cause}")))
    });
    let requests: Vec<_> = requests.collect();
    end_undeliverable(feature, db, &requests).await?;
    let triggers = messages.iter().filter_map(|message| Some(text::key(&message.headers.text(TRIGGER_HEADER)?)));
    let triggers: Vec<_> = triggers.collect();
    // A failure that came before its timeout's report is left to the sweep.
    if !triggers.is_empty() {
        announce_failed(feature, db, Some(&triggers)).await?;
    }
    Ok(())
}

async fn announce_failed(feature: &Timeouts, db: &mut Db, triggers: Option<&[Uuid]>) -> Result<usize> {
    let failed = upkeep::mark_failed(db, triggers, SWEEP_BATCH).await?;
    let mut notifications = Notifications::new(feature);
    failed.iter().for_each(|(timeout, failure)| notifications.trigger_failed(timeout, *failure));
    notifications.write(db).await?;
    Ok(failed.len())
}
