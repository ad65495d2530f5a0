//! What others are told about timeouts: integration events, entries in the event log, and answers for jobs.

use std::collections::HashMap;

use ackwell_messages::{
    text,
    timeouts::{self, Kind, Move, Report, Source, Status, Ticks, Timeout},
};
use ackwell_store::{
    Db, Result,
    bulk::{self, Answer},
    event_log::{self, Severity},
    outbox,
    timeouts::operations::{Operation, OperationOutcome},
};
use chrono::{DateTime, Utc};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use uuid::Uuid;

use super::{feature::Timeouts, settings::ChangedEvents};

const CHANGED: &str = "Ackwell.TimeoutChanged";
const OVERDUE: &str = "Ackwell.TimeoutOverdue";
const TRIGGER_FAILED: &str = "Ackwell.TimeoutTriggerFailed";

/// When an endpoint is down, all its timeouts become overdue. Past this many at once, they share one log entry.
const MAX_OVERDUE_ENTRIES: usize = 20;

#[derive(Serialize)]
struct Event<'a> {
    timeout_id: &'a str,
    timeout_type: Option<&'a str>,
    endpoint_name: &'a str,
    saga_type: &'a str,
    saga_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_value: Option<&'a str>,
    version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_time: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_id: Option<Uuid>,
    #[serde(flatten)]
    change: Option<Change<'a>>,
}

#[derive(Serialize)]
struct Change<'a> {
    change: &'static str,
    changed_at: DateTime<Utc>,
    source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation_id: Option<&'a str>,
}

impl<'a> Event<'a> {
    fn about(timeout: &'a Timeout) -> Self {
        Self {
            timeout_id: timeout.id(),
            timeout_type: timeout.timeout_type(),
            endpoint_name: timeout.endpoint_name(),
            saga_type: timeout.saga_type(),
            saga_id: timeout.saga_id(),
            correlation_value: timeout.correlation_value(),
            version: timeout.version(),
            due_time: timeout.due_time().map(Ticks::time),
            failure_id: None,
            change: None,
        }
    }
}

/// Collects the notifications of one transaction.
pub(super) struct Notifications<'a> {
    feature: &'a Timeouts,
    pub outgoing: Vec<outbox::Entry>,
    log: Vec<event_log::NewRow>,
    answers: Vec<Answer>,
}

impl<'a> Notifications<'a> {
    pub fn new(feature: &'a Timeouts) -> Self {
        Self { feature, outgoing: Vec::new(), log: Vec::new(), answers: Vec::new() }
    }

    pub async fn write(mut self, db: &mut Db) -> Result<()> {
        bulk::settle(db, &self.answers).await?;
        // If the endpoint says that it applied a change, that replaces an earlier outcome, as it does for the operation.
        self.answers.retain(|answer| answer.succeeded);
        bulk::overrule(db, &self.answers).await?;
        event_log::record(db, &self.log).await?;
        outbox::add(db, &self.outgoing).await
    }

    pub fn moved(&mut self, Move { report, from }: Move<'_>) {
        let wanted = match self.feature.settings.changed_events {
            ChangedEvents::All => true,
            ChangedEvents::Existing => from != Status::Unknown || report.operation_id().is_some(),
            ChangedEvents::Operator => report.operation_id().is_some(),
        };
        let Some(entry) = wanted.then(|| timeouts::HistoryItem::of(report, Ticks::default())).flatten() else { return };
        let origin = report.origin();
        let change = match entry.kind {
            Kind::Requested => "Requested",
            Kind::Rescheduled => "Rescheduled",
            Kind::Canceled => "Canceled",
            Kind::Triggered => "Triggered",
            Kind::Rejected => return,
        };
        let (changed_at, operation_id) = (origin.changed_at, report.operation_id());
        let event = Event {
            timeout_id: report.timeout_id().unwrap_or_default(),
            timeout_type: report.timeout_type(),
            endpoint_name: &origin.endpoint_name,
            saga_type: &origin.saga_type,
            saga_id: origin.saga_id,
            correlation_value: origin.correlation_property_value.as_deref(),
            version: entry.version,
            due_time: entry.due_time.map(Ticks::time),
            failure_id: None,
            change: Some(Change { change, changed_at, source: entry.source(), operation_id }),
        };
        self.publish(CHANGED, &event);
    }

    /// `dropped` are the timeouts that were pending when the completions among `reports` removed them.
    pub fn sagas_completed(&mut self, reports: &[&Report], dropped: &[Timeout]) {
        if dropped.is_empty() || self.feature.settings.changed_events == ChangedEvents::Operator {
            return;
        }
        let completions = reports.iter().filter(|report| matches!(report, Report::Completed(_)));
        let times: HashMap<_, _> = completions.map(|it| (it.origin().saga_id, it.origin().changed_at)).collect();
        for timeout in dropped {
            let changed_at = times.get(&timeout.saga_id()).copied().unwrap_or_else(Utc::now);
            let change = Change { change: "SagaCompleted", changed_at, source: Source::Saga, operation_id: None };
            self.publish(CHANGED, &Event { change: Some(change), ..Event::about(timeout) });
        }
    }

    pub fn overdue(&mut self, timeouts: &[&Timeout]) {
        for timeout in timeouts {
            self.publish(OVERDUE, &Event::about(timeout));
        }
        if timeouts.len() > MAX_OVERDUE_ENTRIES {
            let description = format!("{} timeouts are overdue, among them {}", timeouts.len(), describe(timeouts[0]));
            return self.note("TimeoutOverdue", Severity::Warning, description, None);
        }
        for timeout in timeouts {
            let description = format!("Overdue: {}", describe(timeout));
            self.note("TimeoutOverdue", Severity::Warning, description, Some(timeout.id()));
        }
    }

    pub fn trigger_failed(&mut self, timeout: &Timeout, failure_id: Option<Uuid>) {
        self.publish(TRIGGER_FAILED, &Event { failure_id, ..Event::about(timeout) });
        let description = format!("The saga failed to handle {}", describe(timeout));
        self.note("TimeoutTriggerFailed", Severity::Error, description, Some(timeout.id()));
    }

    pub fn operations_ended(&mut self, operations: &[Operation]) {
        for Operation { change, timeout_id, requested_by, outcome, reason, job_id, job_position, .. } in operations {
            if let (&Some(job), &Some(position)) = (job_id, job_position) {
                let detail = reason.as_ref().map(|reason| format!("{outcome:?}: {reason}"));
                // A job has its own list of outcomes, and would flood the event log.
                self.answers.push(Answer { job, position, succeeded: *outcome == OperationOutcome::Applied, detail });
                continue;
            }
            let (event_type, severity, words) = match outcome {
                OperationOutcome::Pending => continue,
                OperationOutcome::Applied => ("TimeoutChangeApplied", Severity::Info, "was applied"),
                OperationOutcome::Superseded => ("TimeoutChangeSuperseded", Severity::Info, "was superseded"),
                OperationOutcome::Rejected => ("TimeoutChangeRejected", Severity::Warning, "was rejected"),
                OperationOutcome::Expired => ("TimeoutChangeExpired", Severity::Warning, "expired"),
                OperationOutcome::Undeliverable => {
                    ("TimeoutChangeUndeliverable", Severity::Error, "did not get through")
                }
            };
            let (id, reason) = (text::truncate(timeout_id, 200), reason.as_ref().map(|reason| format!(": {reason}")));
            let description = format!(
                "{change:?} of the timeout {id}, asked by {requested_by}, {words}{}",
                reason.unwrap_or_default()
            );
            self.note(event_type, severity, description, Some(timeout_id));
        }
    }

    fn publish(&mut self, event_type: &str, event: &Event<'_>) {
        self.outgoing.extend(self.feature.integration.event(event_type, event));
    }

    fn note(&mut self, event_type: &'static str, severity: Severity, description: String, timeout: Option<&str>) {
        const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        let related_to = timeout.map(|id| format!("/timeouts/{}", utf8_percent_encode(id, IN_PATH)));
        self.log.push(event_log::NewRow { event_type, category: "SagaTimeouts", severity, description, related_to });
    }
}

fn describe(timeout: &Timeout) -> String {
    let saga = timeout.correlation_value().map_or_else(|| timeout.saga_id().to_string(), Into::into);
    let timeout_type = timeout.timeout_type().unwrap_or_default();
    format!("{timeout_type} of {} {saga} at {}", timeout.saga_type(), timeout.endpoint_name())
}
