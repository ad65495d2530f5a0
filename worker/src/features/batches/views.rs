//! Batches as JSON.

use ackwell_messages::{failure::deterministic_id, text};
use ackwell_store::batches::views::{BatchRow, MemberRow};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) enum BatchStatus {
    Running,
    /// A member has ended without completing. The others continue, and a replay can still complete the batch.
    Failed,
    Completed,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Batch)]
pub(crate) struct BatchView {
    pub id: String,
    pub status: BatchStatus,
    pub total: i64,
    pub completed: i64,
    /// The members that have failed, or were rejected or canceled.
    pub failed: i64,
    /// The command that started it.
    pub parent_id: String,
    pub created_at: DateTime<Utc>,
    /// When its first member failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<DateTime<Utc>>,
    /// One page, in the order in which they were sent. A list of batches leaves them out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Vec<MemberView>>,
}

impl From<BatchRow> for BatchView {
    fn from(
        BatchRow { id, parent_id, total, completed, failed, created_at, failed_at, completed_at, .. }: BatchRow,
    ) -> Self {
        let status = match (completed_at, failed) {
            (Some(_), _) => BatchStatus::Completed,
            (None, 0) => BatchStatus::Running,
            (None, _) => BatchStatus::Failed,
        };
        Self { id, status, total, completed, failed, parent_id, created_at, failed_at, completed_at, members: None }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = BatchMember)]
pub(crate) struct MemberView {
    /// Its command's id.
    pub id: String,
    pub r#type: String,
    /// `Pending` until it has ended, and then `Completed`, `Failed`, `Rejected` or `Canceled`.
    pub status: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    pub result: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// For one that has failed: its id under `/api/errors`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_id: Option<Uuid>,
}

impl MemberView {
    pub(super) fn new(
        MemberRow { command_id, r#type, status, result, error, failure_id, .. }: MemberRow,
        fleet: &str,
    ) -> Self {
        let usual_id = || deterministic_id(&[text::original(&command_id).as_bytes(), fleet.as_bytes()]);
        Self {
            failure_id: (status.as_deref() == Some("Failed")).then(|| failure_id.unwrap_or_else(usual_id)),
            id: command_id,
            r#type,
            status: status.unwrap_or_else(|| "Pending".into()),
            result: result.and_then(|json| RawValue::from_string(json).ok()),
            error,
        }
    }
}
