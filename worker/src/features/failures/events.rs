//! What the event log and other services are told about failures.

use std::collections::BTreeMap;

use ackwell_messages::failure::{Attempt, Classifier};
use ackwell_store::{
    Db, Result,
    event_log::{self, Severity},
    failures::Record,
    outbox,
};
use chrono::{DateTime, Utc};
use serde::Serialize;
use uuid::Uuid;

use super::feature::Failures;

/// More failures of one kind in one batch share an entry, so that a flood leaves the log readable.
const MAX_SINGLE_ENTRIES: usize = 10;

#[derive(Serialize)]
struct MessageFailed<'a> {
    failure_id: Uuid,
    message_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    queue: Option<&'a str>,
    time_of_failure: DateTime<Utc>,
    cause: &'a str,
    error: &'a str,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) enum Resolution {
    Replay,
    Edit,
    Operator,
}

#[derive(Serialize)]
struct MessageResolved<'a> {
    failure_id: Uuid,
    message_id: &'a str,
    resolved_by: Resolution,
}

pub(super) async fn failed(feature: &Failures, db: &mut Db, attempts: &[Attempt]) -> Result<()> {
    let mut by_cause: BTreeMap<&str, Vec<(Uuid, &str)>> = BTreeMap::new();
    let mut events = Vec::new();
    for attempt in attempts {
        let cause = attempt.class.title(Classifier::Cause).unwrap_or_default();
        let text = if attempt.summary.is_empty() { cause } else { &attempt.summary };
        by_cause.entry(cause).or_default().push((attempt.failure, text));
        let event = MessageFailed {
            failure_id: attempt.failure,
            message_id: &attempt.message_id,
            message_type: attempt.class.title(Classifier::MessageType),
            endpoint: attempt.class.title(Classifier::Endpoint),
            queue: attempt.class.title(Classifier::Queue),
            time_of_failure: attempt.failed_at,
            cause,
            error: &attempt.summary,
        };
        events.extend((!is_failure_event(attempt)).then(|| feature.integration.event(FAILED, &event)).flatten());
    }
    let entries = by_cause.iter().flat_map(|(cause, failures)| {
        entries("MessageFailed", Severity::Error, failures, format!("messages failed: {cause}"))
    });
    let entries: Vec<_> = entries.collect();
    event_log::record(db, &entries).await?;
    outbox::add(db, &events).await
}

const FAILED: &str = "Ackwell.MessageFailed";

/// An event about the failure of such an event could fail in turn, without end.
fn is_failure_event(attempt: &Attempt) -> bool {
    attempt.class.title(Classifier::MessageType) == Some(FAILED)
}

pub(super) async fn resolved(
    feature: &Failures,
    db: &mut Db,
    records: &[Record],
    resolved_by: Resolution,
) -> Result<()> {
    let (event_type, how) = match resolved_by {
        Resolution::Replay => ("MessageFailureResolvedByRetry", "Resolved by a replay"),
        Resolution::Edit => ("MessageEditedAndRetried", "Edited and replayed"),
        Resolution::Operator => ("MessageFailureResolvedManually", "Marked as resolved"),
    };
    changed(db, event_type, how, records).await?;
    let event = |record: &Record| {
        let event = MessageResolved { failure_id: record.id, message_id: &record.message_id, resolved_by };
        feature.integration.event("Ackwell.MessageResolved", &event)
    };
    let events: Vec<_> = records.iter().filter_map(event).collect();
    outbox::add(db, &events).await
}

/// Logs that `what` happened to these failures.
pub(super) async fn changed(db: &mut Db, event_type: &'static str, what: &str, records: &[Record]) -> Result<()> {
    let texts: Vec<_> = records.iter().map(|record| format!("{what}: the message {}", record.message_id)).collect();
    let failures: Vec<_> = records.iter().zip(&texts).map(|(record, text)| (record.id, text.as_str())).collect();
    let summary = format!("failures: {}", what.to_lowercase());
    event_log::record(db, &entries(event_type, Severity::Info, &failures, summary)).await
}

pub(super) async fn undeliverable(db: &mut Db, records: &[Record]) -> Result<()> {
    let failures: Vec<_> = records.iter().filter_map(|record| Some((record.id, record.problem.as_deref()?))).collect();
    let Some((_, first)) = failures.first() else { return Ok(()) };
    let summary = format!("replays could not be delivered; the first: {first}");
    event_log::record(db, &entries("ReplayUndeliverable", Severity::Warning, &failures, summary)).await
}

/// One entry for each failure and its text, or else one that has their number and `summary`.
fn entries(
    event_type: &'static str,
    severity: Severity,
    failures: &[(Uuid, &str)],
    summary: String,
) -> Vec<event_log::NewRow> {
    let entry = |description, related_to| event_log::NewRow {
        event_type,
        category: "MessageFailures",
        severity,
        description,
        related_to,
    };
    if failures.len() > MAX_SINGLE_ENTRIES {
        return vec![entry(format!("{} {summary}", failures.len()), None)];
    }
    failures.iter().map(|(id, text)| entry((*text).to_owned(), Some(format!("/message/{id}")))).collect()
}
