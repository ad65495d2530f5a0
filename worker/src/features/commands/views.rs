//! Commands, types and workers as JSON.

use std::collections::BTreeMap;

use ackwell_messages::{
    failure::{credentials, replay::shown_headers},
    flow::Priority,
    names, text,
};
use ackwell_store::{
    commands::{self, CommandRow, Content, RunRow, TypeRow, WorkerRow},
    limits::Exhausted,
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use super::waiting::WaitingFor;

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

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = CommandCounts)]
pub(crate) struct Counts {
    /// It includes the scheduled.
    pub waiting: i64,
    /// The waiting commands whose due time has not come.
    #[serde(default)]
    #[schema(required)]
    pub scheduled: i64,
    pub running: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    pub rejected: i64,
}

impl From<commands::Counts> for Counts {
    fn from(
        commands::Counts { waiting, scheduled, running, completed, failed, canceled, rejected }: commands::Counts,
    ) -> Self {
        Self { waiting, scheduled, running, completed, failed, canceled, rejected }
    }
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
    /// It may be a poison message, so a worker runs it beside no other suspect.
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
    /// The failure that it has become, once that is listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_id: Option<Uuid>,
    /// `unresolved`, `retryIssued`, `resolved` or `archived`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_status: Option<String>,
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
    /// In bytes, as it arrived.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_size: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// As text, with credentials masked. Only writers and admins get them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub headers: Option<BTreeMap<String, String>>,
    /// Whether an erasure has removed its message, result and errors.
    #[serde(default)]
    #[schema(required)]
    pub erased: bool,
    pub received_at: DateTime<Utc>,
    /// When it fell due or will, if that is after it was received.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_time: Option<DateTime<Utc>>,
    /// The start of the run that is under way, or of the one that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = CommandRun)]
pub(crate) struct Run {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<DateTime<Utc>>,
    pub worker: Uuid,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// `Running`, `Completed`, `Failed`, `Canceled`, `Rejected`, `Lapsed` or `Crashed`.
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The kind of error, such as the class of an exception.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_type: Option<String>,
    /// The stack trace, or whatever else the handler has said about the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<String>,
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
        let runs =
            earlier_runs.map(|earlier| earlier.into_iter().map(Run::from).chain(last_run(&row, status)).collect());
        Self {
            waiting_for: (row.completing_session.map(WaitingFor::transaction))
                .or_else(|| (status == Status::Waiting).then(|| WaitingFor::of(&row, exhausted))),
            result: None,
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
            due_time: row.due_time,
            started_at: row.started_at.filter(|_| status != Status::Waiting),
            failure_id: row.failure_id,
            failure_status: row.failure_status,
            erased: row.is_erased,
            body_sha256: None,
            body_size: None,
            content_type: None,
            headers: None,
        }
    }

    pub fn with_content(
        self,
        Content { message, body_size, body_sha256, result, .. }: Content,
        shows_headers: bool,
    ) -> Self {
        let content_type = message.header_or(names::CONTENT_TYPE, &message.properties.content_type);
        Self {
            result: json(result),
            body_sha256: (shows_headers || !self.erased).then_some(body_sha256),
            body_size: Some(body_size),
            content_type: content_type.map(|name| text::storable(name).into()),
            headers: shows_headers
                .then(|| shown_headers(&credentials::masked(&message).as_ref().unwrap_or(&message).headers)),
            ..self
        }
    }

    /// Whether it has failed and nobody has dealt with that, or waits for something that has gone wrong.
    pub fn needs_attention(&self) -> bool {
        let is_dealt_with = matches!(self.failure_status.as_deref(), Some("resolved" | "archived")) || self.erased;
        (self.status == Status::Failed && !is_dealt_with) || self.waiting_for.as_ref().is_some_and(|wait| wait.stuck)
    }
}

fn json(text: Option<String>) -> Option<Box<RawValue>> {
    RawValue::from_string(text?).ok()
}

/// A failed run is among the earlier ones already.
fn last_run(row: &CommandRow, status: Status) -> Option<Run> {
    matches!(status, Status::Running | Status::Completed | Status::Canceled | Status::Rejected).then_some(Run {
        started_at: Some(row.started_at?),
        ended_at: row.finished_at,
        worker: row.worker?,
        host: row.host.clone(),
        outcome: format!("{status:?}"),
        error: row.error.clone(),
        error_type: None,
        stack: None,
    })
}

impl From<RunRow> for Run {
    fn from(RunRow { started_at, ended_at, worker, host, outcome, error, error_type, stack }: RunRow) -> Self {
        Self { started_at, ended_at: Some(ended_at), worker, host, outcome, error, error_type, stack }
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
    /// It includes the scheduled.
    pub waiting: i64,
    #[serde(default)]
    #[schema(required)]
    pub scheduled: i64,
    pub running: i64,
}

impl From<TypeRow> for CommandType {
    fn from(TypeRow { name, heavy, aggregate_pointer, paused, workers, counts }: TypeRow) -> Self {
        let commands::Counts { waiting, scheduled, running, .. } = counts;
        Self { r#type: name, heavy, aggregate: aggregate_pointer, paused, workers, waiting, scheduled, running }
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
