//! Sagas as JSON.

use ackwell_messages::text;
use ackwell_store::sagas::views::{Detail, SagaRow, TimerRow, Unfinished};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::history::HistoryEntry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) enum SagaStatus {
    Open,
    Completed,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SagaItem {
    pub id: Uuid,
    pub r#type: String,
    pub key: String,
    pub status: SagaStatus,
    pub started_at: DateTime<Utc>,
    pub changed_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<DateTime<Utc>>,
    /// When its first pending timeout is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_timeout: Option<DateTime<Utc>>,
}

impl From<SagaRow> for SagaItem {
    fn from(SagaRow { id, r#type, key, started_at, changed_at, completed_at, next_timeout }: SagaRow) -> Self {
        let status = if completed_at.is_some() { SagaStatus::Completed } else { SagaStatus::Open };
        Self { id, r#type, key: text::original(&key), status, started_at, changed_at, completed_at, next_timeout }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SagaDetail {
    pub id: Uuid,
    pub r#type: String,
    pub key: String,
    pub status: SagaStatus,
    pub started_at: DateTime<Utc>,
    pub changed_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<DateTime<Utc>>,
    #[schema(value_type = Value)]
    pub state: Box<RawValue>,
    pub version: i64,
    /// The aggregate of its commands.
    pub aggregate: String,
    /// Its last 200 entries, oldest first.
    pub history: Vec<HistoryEntry>,
    /// How many earlier entries have been dropped.
    pub history_omitted: i64,
    /// Its pending timeouts, by due time.
    pub timeouts: Vec<SagaTimeout>,
    /// Its first 50 messages that wait, run or have failed, in their order.
    pub unfinished: Vec<SagaMessage>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SagaTimeout {
    pub id: Uuid,
    pub name: String,
    pub r#type: String,
    pub version: i64,
    pub due_time: DateTime<Utc>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SagaMessage {
    pub id: String,
    pub r#type: String,
    pub received_at: DateTime<Utc>,
    pub status: SagaMessageStatus,
    /// Why it has failed, or why it waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) enum SagaMessageStatus {
    Waiting,
    Running,
    /// It holds the saga until it is replayed, archived or canceled.
    Failed,
}

impl SagaDetail {
    pub(super) fn new(
        Detail { saga, state, state_version, entries, history }: Detail,
        aggregate: String,
        timers: Vec<TimerRow>,
        unfinished: Vec<Unfinished>,
    ) -> serde_json::Result<Self> {
        let SagaItem { id, r#type, key, status, started_at, changed_at, completed_at, .. } = saga.into();
        let timeout =
            |TimerRow { id, name, r#type, version, due_time }| SagaTimeout { id, name, r#type, version, due_time };
        let message = |Unfinished { id, r#type, received_at, state, note }| {
            let status = match state.as_str() {
                "held" => SagaMessageStatus::Failed,
                "running" => SagaMessageStatus::Running,
                _ => SagaMessageStatus::Waiting,
            };
            SagaMessage { id, r#type, received_at, status, error: note }
        };
        Ok(Self {
            id,
            r#type,
            key,
            status,
            started_at,
            changed_at,
            completed_at,
            state: RawValue::from_string(state)?,
            version: state_version,
            aggregate,
            history_omitted: entries - history.len() as i64,
            history: history.iter().map(|entry| serde_json::from_str(entry)).collect::<Result<_, _>>()?,
            timeouts: timers.into_iter().map(timeout).collect(),
            unfinished: unfinished.into_iter().map(message).collect(),
        })
    }
}
