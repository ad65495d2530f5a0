//! Commands, types and workers as JSON.

use ackwell_store::commands::{self, CommandRow, RunRow, TypeRow, WorkerRow};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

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

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) enum CanceledBecause {
    Operator,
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
    canceled_because: Option<CanceledBecause>,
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
    /// In hexadecimal. With it, a sender can tell whether the command under its id is the one that it sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_sha256: Option<String>,
    pub received_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<DateTime<Utc>>,
}

/// Why a command is not running.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct WaitingFor {
    pub reason: Reason,
    /// The same in words.
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<DateTime<Utc>>,
    /// The command at the head of its aggregate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_id: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = WaitReason)]
pub(crate) enum Reason {
    DueTime,
    Retry,
    Later,
    Conflict,
    Outage,
    Order,
    Pause,
    NoHandler,
    Unreachable,
    Permit,
    Slot,
    /// What the command line reads a newer worker's reason as.
    #[serde(other, skip_serializing)]
    Unknown,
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
    pub fn new(row: CommandRow, earlier_runs: Option<Vec<RunRow>>) -> Self {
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
            waiting_for: (status == Status::Waiting).then(|| WaitingFor::of(&row)),
            result: json(row.result.filter(|_| runs.is_some())),
            canceled_because: (status == Status::Canceled).then_some(CanceledBecause::Operator),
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

impl WaitingFor {
    /// Of several reasons, the first that an operator would have to deal with.
    fn of(row: &CommandRow) -> Self {
        let noted = |text: &str| row.note.as_ref().map_or_else(|| text.to_owned(), |note| format!("{text}: {note}"));
        let (state, is_timed) = (row.state.as_deref().unwrap_or_default(), row.until.is_some());
        let (reason, detail) = match (state, &row.head_id) {
            ("delayed", _) if is_timed => (Reason::DueTime, "its due time".into()),
            (_, Some(head)) if row.head_is_held == Some(true) => {
                (Reason::Order, format!("the failed command `{head}` to be replayed, archived or canceled"))
            }
            (_, Some(head)) => (Reason::Order, format!("the command `{head}`, which is ahead of it")),
            _ if row.paused => (Reason::Pause, "its type to be resumed".into()),
            _ if !row.handled => (Reason::NoHandler, "a worker with a handler for its type".into()),
            ("unreachable", _) => (Reason::Unreachable, noted("its handler, which refuses it or cannot be reached")),
            ("retry", _) if is_timed => {
                (Reason::Retry, noted(&format!("a retry, after attempt {} failed", row.attempts)))
            }
            ("later", _) if is_timed => (Reason::Later, noted("the time that its handler asked for")),
            ("conflict", _) if is_timed => (Reason::Conflict, noted("a retry after conflicts")),
            ("outage", _) if is_timed => (Reason::Outage, noted("a retry after a database outage")),
            _ if !row.reachable => (Reason::Unreachable, "its handler, which no worker can reach".into()),
            _ if row.heavy => (Reason::Permit, "a permit of the fleet's heavy limit".into()),
            _ if row.suspect => (Reason::Slot, "a worker that is running no other suspect".into()),
            _ => (Reason::Slot, "a worker with a free slot".into()),
        };
        Self { reason, detail, until: row.until, command_id: row.head_id.clone() }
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
