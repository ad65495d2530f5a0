//! Commands, types and workers as JSON.

use ackwell_messages::flow::Priority;
use ackwell_store::{
    commands::{self, CommandRow, RunRow, TypeRow, WorkerRow},
    limits::Exhausted,
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::waiting::WaitingFor;
use crate::http::{ApiError, ApiResult};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = CommandStatus)]
pub(crate) enum Status {
    Waiting,
    Running,
    Completed,
    Failed,
    Canceled,
    Rejected,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) enum CanceledBecause {
    Operator,
    /// Another command's handler canceled its key.
    Handler,
    /// Another command with its key took its place, or was there first.
    Replaced,
    Expired,
    /// What the command line reads a newer worker's reason as.
    #[serde(other, skip_serializing)]
    Unknown,
}

impl Status {
    pub fn parse(text: &str) -> ApiResult<commands::Status> {
        use commands::Status::{Canceled, Completed, Failed, Rejected, Running, Waiting};
        match text.to_ascii_lowercase().as_str() {
            "waiting" => Ok(Waiting),
            "running" => Ok(Running),
            "completed" => Ok(Completed),
            "failed" => Ok(Failed),
            "canceled" | "cancelled" => Ok(Canceled),
            "rejected" => Ok(Rejected),
            _ => Err(ApiError::bad_request(
                "query parameter `status`: must be Waiting, Running, Completed, Failed, Canceled or Rejected",
            )),
        }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = CommandCounts)]
pub(crate) struct Counts {
    pub waiting: i64,
    pub running: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    pub rejected: i64,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Command)]
pub(crate) struct CommandView {
    pub id: String,
    pub r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// `high`, `normal` or `low`. While it waits, it may have borrowed a higher one from a later command of its aggregate.
    #[serde(default)]
    #[schema(value_type = String, required)]
    pub priority: Priority,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The time from which it no longer starts. It is left out once the command has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<DateTime<Utc>>,
    pub heavy: bool,
    pub status: Status,
    /// Runs that have ended in success or failure. One under way is not counted yet.
    pub attempts: i32,
    pub conflicts: i32,
    pub crashes: i32,
    /// It may be what kills workers, so a worker runs it beside no other suspect.
    suspect: bool,
    cancel_requested: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub canceled_because: Option<CanceledBecause>,
    /// The id of the command that runs in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitingFor>,
    /// What the running handler last reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    pub progress: Option<Box<RawValue>>,
    /// Oldest first. Waits and conflicts are not among them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<Vec<Run>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Value)]
    pub result: Option<Box<RawValue>>,
    /// Why it failed, or was rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation_id: Option<String>,
    /// The batch of which it is a member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch_id: Option<String>,
    /// In hexadecimal. With it, a sender can tell whether the command under its id is the one that it sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_sha256: Option<String>,
    pub received_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = CommandRun)]
pub(crate) struct Run {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ended_at: Option<DateTime<Utc>>,
    pub worker: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// `Running`, `Completed`, `Failed`, `Canceled`, `Rejected`, `Lapsed` or `Crashed`.
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl CommandView {
    /// With `earlier_runs`, it is the full view.
    pub fn new(row: CommandRow, earlier_runs: Option<Vec<RunRow>>, exhausted: &[Exhausted]) -> Self {
        let status = match (row.status.as_deref(), row.state.as_deref()) {
            (Some("Completed"), _) => Status::Completed,
            (Some("Canceled"), _) => Status::Canceled,
            (Some("Rejected"), _) => Status::Rejected,
            (Some(_), _) => Status::Failed,
            (None, Some("running")) => Status::Running,
            (None, _) => Status::Waiting,
        };
        let json = |text: Option<String>| RawValue::from_string(text?).ok();
        let runs =
            earlier_runs.map(|earlier| earlier.into_iter().map(Run::from).chain(last_run(&row, status)).collect());
        Self {
            waiting_for: (row.completing_session.map(WaitingFor::transaction))
                .or_else(|| (status == Status::Waiting).then(|| WaitingFor::of(&row, exhausted))),
            result: json(row.result.filter(|_| runs.is_some())),
            canceled_because: (status == Status::Canceled).then_some(match row.canceled_because.as_deref() {
                Some("Handler") => CanceledBecause::Handler,
                Some("Replaced") => CanceledBecause::Replaced,
                Some("Expired") => CanceledBecause::Expired,
                _ => CanceledBecause::Operator,
            }),
            replaced_by: row.replaced_by,
            tenant: row.tenant,
            priority: row.priority.into(),
            key: row.command_key,
            expires_at: row.expires_at,
            progress: json(row.progress),
            runs,
            status,
            id: row.id,
            r#type: row.r#type,
            aggregate: row.aggregate,
            heavy: row.heavy,
            attempts: row.attempts,
            conflicts: row.conflicts,
            crashes: row.crashes,
            suspect: row.suspect,
            cancel_requested: row.cancel_requested,
            error: row.error,
            parent_id: row.parent_id,
            correlation_id: row.correlation_id,
            batch_id: row.batch_id,
            received_at: row.received_at,
            finished_at: row.finished_at,
            body_sha256: None,
        }
    }

    pub fn with_body_sha256(self, body_sha256: Option<String>) -> Self {
        Self { body_sha256, ..self }
    }
}

/// A failed run is among the earlier ones already.
fn last_run(row: &CommandRow, status: Status) -> Option<Run> {
    matches!(status, Status::Running | Status::Completed | Status::Canceled | Status::Rejected).then_some(Run {
        started_at: Some(row.started_at?),
        ended_at: row.finished_at,
        worker: row.worker?,
        host: row.host.clone(),
        outcome: format!("{status:?}"),
        error: None,
    })
}

impl From<RunRow> for Run {
    fn from(RunRow { started_at, ended_at, worker, host, outcome, error }: RunRow) -> Self {
        Self { started_at, ended_at: Some(ended_at), worker, host, outcome, error }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CommandType {
    pub r#type: String,
    pub heavy: bool,
    /// The JSON pointer to the aggregate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aggregate: Option<String>,
    pub paused: bool,
    /// The live workers with its handler.
    pub workers: i64,
    pub waiting: i64,
    pub running: i64,
}

impl From<TypeRow> for CommandType {
    fn from(TypeRow { name, heavy, aggregate_pointer, paused, workers, waiting, running }: TypeRow) -> Self {
        Self { r#type: name, heavy, aggregate: aggregate_pointer, paused, workers, waiting, running }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Worker)]
pub(crate) struct WorkerView {
    pub id: Uuid,
    pub host: String,
    pub pid: i64,
    pub version: String,
    pub alive: bool,
    pub started_at: DateTime<Utc>,
    pub seen_at: DateTime<Utc>,
    pub handlers: Vec<String>,
    /// Those of its handlers that it cannot reach.
    pub unreachable: Vec<String>,
    /// What it does for the whole fleet.
    duties: Vec<String>,
    /// Its leases.
    pub holds: i64,
    pub running: i64,
    /// Its heavy commands, running and waiting.
    pool: i64,
    pub permits: i64,
}

impl From<WorkerRow> for WorkerView {
    fn from(row: WorkerRow) -> Self {
        let WorkerRow { id, host, pid, version, handlers, unreachable, started_at, seen_at, alive, duties, .. } = row;
        let WorkerRow { holds, running, pool, permits, .. } = row;
        Self {
            id,
            host,
            pid,
            version,
            alive,
            started_at,
            seen_at,
            handlers,
            unreachable,
            duties,
            holds,
            running,
            pool,
            permits,
        }
    }
}
