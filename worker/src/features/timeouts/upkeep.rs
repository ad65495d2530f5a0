//! What happens to timeouts and operations without a report: through time, the relay and the error queue.

use ackwell_engine::base::SWEEP_BATCH;
use ackwell_messages::{
    Message, names, text,
    timeouts::{ChangeRequest, TRIGGER_HEADER},
};
use ackwell_store::{
    Db, Result,
    timeouts::{operations, upkeep},
};
use uuid::Uuid;

use super::events::News;
use crate::runtime::Node;

/// One bounded step of upkeep. Returns whether there is more to do.
pub(crate) async fn sweep(node: &Node) -> Result<bool> {
    let settings = &node.settings.timeouts;
    let mut tx = node.store.begin().await?;
    let unanswered = operations::unanswered(&mut tx, settings.operation_timeout, SWEEP_BATCH).await?;
    expire_operations(node, &mut tx, &unanswered).await?;
    let failed = announce_failed(node, &mut tx, None).await?;
    let late = upkeep::mark_late(&mut tx, settings.overdue_after, SWEEP_BATCH).await?;
    let mut news = News::new(node);
    news.overdue(&late.iter().filter(|(_, failure)| failure.is_none()).map(|(timeout, _)| timeout).collect::<Vec<_>>());
    news.write(&mut tx).await?;
    tx.commit().await?;

    // This waits for sagas' locks, so it must not hold rows that their holders may want.
    let mut tx = node.store.begin().await?;
    let age = node.fleet_settings.in_force(&mut tx).await?.errors_retention;
    let expired = upkeep::expire_timeouts(&mut tx, age, SWEEP_BATCH).await?;
    let more = upkeep::expire_rest(&mut tx, age, SWEEP_BATCH).await?;
    tx.commit().await?;
    Ok(more || [unanswered.len(), failed, late.len(), expired].contains(&(SWEEP_BATCH as usize)))
}

/// Ends those of these operations that have waited too long. Returns their ids.
pub(super) async fn expire_operations(node: &Node, db: &mut Db, ids: &[Uuid]) -> Result<Vec<Uuid>> {
    let patience = node.settings.timeouts.operation_timeout;
    let reason = format!("the endpoint did not answer within {}", humantime::format_duration(patience));
    let expired = operations::expire(db, ids, patience, &reason).await?;
    let mut news = News::new(node);
    news.operations_ended(&expired);
    news.write(db).await?;
    Ok(expired.iter().map(|operation| operation.id).collect())
}

/// Ends these operations, each with its reason.
pub(crate) async fn requests_undeliverable(node: &Node, db: &mut Db, requests: &[(Uuid, String)]) -> Result<()> {
    let mut news = News::new(node);
    news.operations_ended(&operations::undeliverable(db, requests).await?);
    news.write(db).await
}

/// Looks among failed messages, which this transaction has stored, for requests and for timeouts' own messages.
pub(crate) async fn failures_arrived(node: &Node, db: &mut Db, messages: &[&Message]) -> Result<()> {
    let requests = messages.iter().filter_map(|message| {
        let operation = ChangeRequest::operation_of(message)?;
        let cause = message.headers.text(names::EXCEPTION_MESSAGE).unwrap_or("see the error queue".into());
        Some((operation, format!("the request failed at the endpoint: {cause}")))
    });
    let requests: Vec<_> = requests.collect();
    requests_undeliverable(node, db, &requests).await?;
    let triggers = messages.iter().filter_map(|message| Some(text::key(&message.headers.text(TRIGGER_HEADER)?)));
    let triggers: Vec<_> = triggers.collect();
    // A failure that came before its timeout's report is left to the sweep.
    if !triggers.is_empty() {
        announce_failed(node, db, Some(&triggers)).await?;
    }
    Ok(())
}

async fn announce_failed(node: &Node, db: &mut Db, triggers: Option<&[Uuid]>) -> Result<usize> {
    let failed = upkeep::mark_failed(db, triggers, SWEEP_BATCH).await?;
    let mut news = News::new(node);
    failed.iter().for_each(|(timeout, failure)| news.trigger_failed(timeout, *failure));
    news.write(db).await?;
    Ok(failed.len())
}
