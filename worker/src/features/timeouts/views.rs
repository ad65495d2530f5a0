//! Timeouts and operations, as the API shows them.

use ackwell_messages::timeouts::{HistoryItem, Kind, Reason, RequestedChange, Source, Status, Ticks, Timeout};
use ackwell_store::timeouts::{
    operations::{Change, Operation, OperationOutcome},
    views::View,
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// Which timeout something is about.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutNames {
    pub timeout_id: String,
    pub endpoint_name: String,
    pub saga_type: String,
    pub saga_id: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_type: Option<String>,
}

impl From<&Timeout> for TimeoutNames {
    fn from(timeout: &Timeout) -> Self {
        Self {
            timeout_id: timeout.id().into(),
            endpoint_name: timeout.endpoint_name().into(),
            saga_type: timeout.saga_type().into(),
            saga_id: timeout.saga_id(),
            correlation_value: timeout.correlation_value().map(Into::into),
            timeout_type: timeout.timeout_type().map(Into::into),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutItem {
    #[serde(flatten)]
    pub names: TimeoutNames,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_time: Option<DateTime<Utc>>,
    /// `Unknown`, `Pending`, `Triggered` or `Canceled`.
    #[schema(value_type = String)]
    pub status: Status,
    pub is_overdue: bool,
    /// Whether the timeout fired, and its message is in the error queue.
    pub is_failed: bool,
    /// That message's id under `/api/errors/`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_at: Option<DateTime<Utc>>,
    /// `Requested`, `Rescheduled`, `Canceled` or `Triggered`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub last_change_kind: Option<Kind>,
    /// `Saga` or `Operator`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub last_change_source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_changed_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub management_address: Option<String>,
    pub pending_operation: Option<PendingOperation>,
}

impl From<&View> for TimeoutItem {
    fn from(View { timeout, is_overdue, failure_id, pending_operation }: &View) -> Self {
        let last_change = timeout.last_change();
        Self {
            names: timeout.into(),
            version: timeout.version(),
            trigger_id: timeout.trigger_id().map(Into::into),
            due_time: timeout.due_time().map(Ticks::time),
            status: timeout.status(),
            is_overdue: *is_overdue,
            is_failed: failure_id.is_some(),
            failure_id: *failure_id,
            requested_at: timeout.requested_at().map(Ticks::time),
            last_change_kind: last_change.map(|step| step.kind),
            last_change_source: last_change.map(|step| step.source),
            last_changed_at: last_change.map(|step| step.changed_at.time()),
            host: timeout.host().map(Into::into),
            host_id: timeout.host_id().map(Into::into),
            management_address: timeout.management_address().map(Into::into),
            pending_operation: pending_operation.as_ref().map(Into::into),
        }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutDetail {
    #[serde(flatten)]
    pub item: TimeoutItem,
    /// The current payload as text. Bytes that are not UTF-8 are written `\xHH`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload_content_type: Option<String>,
    /// Oldest first: the request and the newest other reports, 100 in all.
    pub history: Vec<HistoryEntry>,
    pub history_truncated: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct HistoryEntry {
    /// `Requested`, `Rescheduled`, `Canceled`, `Triggered` or `Rejected`.
    #[schema(value_type = String)]
    pub kind: Kind,
    /// 0 for a rejection.
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trigger_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_time: Option<DateTime<Utc>>,
    pub changed_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    /// `Saga` or `Operator`.
    #[schema(value_type = String)]
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation_id: Option<String>,
    /// `Reschedule` or `Cancel`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub requested_change: Option<RequestedChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_due_time: Option<DateTime<Utc>>,
    /// `TimeoutNotFound`, `VersionMismatch` or `SagaNotFound`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
}

impl From<&HistoryItem> for HistoryEntry {
    fn from(entry: &HistoryItem) -> Self {
        Self {
            kind: entry.kind,
            version: entry.version,
            trigger_id: entry.trigger_id.clone(),
            due_time: entry.due_time.map(Ticks::time),
            changed_at: entry.changed_at.time(),
            received_at: entry.received_at.time(),
            source: entry.source(),
            operation_id: entry.operation_id.clone(),
            requested_change: entry.requested_change,
            requested_due_time: entry.requested_due_time.map(Ticks::time),
            reason: entry.reason,
        }
    }
}

/// A history entry, with its timeout.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct TimeoutChange {
    #[serde(flatten)]
    pub names: TimeoutNames,
    #[serde(flatten)]
    pub entry: HistoryEntry,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct SagaTimeline {
    pub saga_id: Uuid,
    /// By due time.
    pub timeouts: Vec<TimeoutItem>,
    /// The histories of them all, oldest first.
    pub changes: Vec<TimeoutChange>,
    /// Whether timeouts or changes are missing because there are too many.
    pub truncated: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct PendingOperation {
    pub operation_id: Uuid,
    /// `Reschedule`, `Cancel` or `Trigger`.
    #[schema(value_type = String)]
    pub change: Change,
    pub requested_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_due_time: Option<DateTime<Utc>>,
}

impl From<&Operation> for PendingOperation {
    fn from(&Operation { id, change, requested_at, requested_due_time, .. }: &Operation) -> Self {
        Self { operation_id: id, change, requested_at, requested_due_time }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct OperationDetail {
    #[serde(flatten)]
    pub request: PendingOperation,
    pub timeout_id: String,
    pub expected_version: i64,
    pub requested_by: String,
    /// `Pending`, `Applied`, `Rejected`, `Superseded`, `Undeliverable` or `Expired`.
    #[schema(value_type = String)]
    pub outcome: OperationOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    /// The bulk job that asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<Uuid>,
}

impl From<Operation> for OperationDetail {
    fn from(operation: Operation) -> Self {
        let request = PendingOperation::from(&operation);
        let Operation { timeout_id, expected_version, requested_by, outcome, reason, ended_at, job_id, .. } = operation;
        Self { request, timeout_id, expected_version, requested_by, outcome, reason, ended_at, job_id }
    }
}
