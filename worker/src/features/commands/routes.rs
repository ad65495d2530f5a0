//! The routes for commands, their types and the workers.

use std::time::Duration;

use ackwell_engine::base::FleetSettings;
use ackwell_messages::{command::MAX_NAME_BYTES, limit::HEAVY, time};
use ackwell_store::{
    Db, Store, audit,
    commands::{self, CommandRow, Filter, Stage},
    limits::{self, Exhausted},
    queue::{self, Canceling},
};
use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::views::{CommandType, CommandView, Counts, Status, WorkerView};
use crate::http::{
    ApiError, ApiResult, Id, Paged, Paging, Params, Routes,
    access::{Caller, Permission, Role},
};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// How long a cancel waits for a command that was published a moment ago to be recorded.
const RECORD_WAIT: Duration = Duration::from_secs(2);

/// How long a cancel waits for a handler's transaction that is completing the command.
const COMMIT_WAIT: Duration = Duration::from_secs(10);

const VIEW: Permission = Permission::new("commands:view", Role::Reader);
const MANAGE: Permission = Permission::new("commands:manage", Role::Writer);

/// What the routes work with.
#[derive(Clone)]
pub(crate) struct Commands {
    pub store: Store,
    pub fleet_settings: FleetSettings,
    /// A request stops waiting for a command once the worker is stopping.
    pub stopping: CancellationToken,
}

type Shared = State<Commands>;

pub(super) fn routes() -> Routes<Commands> {
    Routes::default()
        .add(VIEW, routes!(list))
        .add(VIEW, routes!(counts))
        .add(VIEW, routes!(show))
        .add(MANAGE, routes!(cancel))
        .add(VIEW, routes!(types))
        .add(MANAGE, routes!(pause))
        .add(MANAGE, routes!(resume))
        .add(Permission::VIEW_FLEET, routes!(workers))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// `Waiting`, `Running`, `Completed`, `Failed`, `Canceled` or `Rejected`, in any case.
    status: Option<String>,
    #[serde(rename = "type")]
    command_type: Option<String>,
    aggregate: Option<String>,
    correlation_id: Option<String>,
    parent_id: Option<String>,
    heavy: Option<bool>,
}

/// Commands, newest first, without their runs and results.
#[utoipa::path(get, path = "/api/commands", tag = "commands", operation_id = "list_commands", params(ListQuery, Paging),
    responses((status = 200, body = Vec<CommandView>)))]
async fn list(
    State(feature): Shared,
    Params(query): Params<ListQuery>,
    paging: Paging,
) -> ApiResult<Paged<CommandView>> {
    let ListQuery { status, command_type, aggregate, correlation_id, parent_id, heavy } = query;
    let status = status.filter(|status| !status.eq_ignore_ascii_case("all")).map(|status| Status::parse(&status));
    let filter = Filter { status: status.transpose()?, command_type, aggregate, correlation_id, parent_id, heavy };
    let mut db = feature.store.query().await?;
    let (rows, total) = commands::list(&mut db, &filter, paging.limit(), paging.offset()).await?;
    let exhausted = exhausted_limits(&feature, &mut db, &rows).await?;
    Ok(paging.of(rows.into_iter().map(|row| CommandView::new(row, None, &exhausted)).collect(), total))
}

/// The limits for the whole fleet that these commands may be waiting for.
async fn exhausted_limits(feature: &Commands, db: &mut Db, rows: &[CommandRow]) -> ApiResult<Vec<Exhausted>> {
    let waiting = Vec::from_iter(rows.iter().filter(|row| row.status.is_none()));
    if waiting.is_empty() {
        return Ok(Vec::new());
    }
    let mut in_force = feature.fleet_settings.limits(db).await?.in_force(&feature.fleet_settings.own_limits);
    in_force.retain(|limit| {
        waiting.iter().any(|row| limit.types.contains(&row.r#type) || (row.heavy && limit.name == HEAVY))
    });
    Ok(if in_force.is_empty() { Vec::new() } else { limits::exhausted(db, in_force).await? })
}

/// How many commands there are of each status.
#[utoipa::path(get, path = "/api/commands/counts", tag = "commands", operation_id = "count_commands",
    responses((status = 200, body = Counts)))]
async fn counts(State(feature): Shared) -> ApiResult<Json<Counts>> {
    let commands::Counts { waiting, running, completed, failed, canceled, rejected } =
        commands::counts(&mut *feature.store.query().await?).await?;
    Ok(Json(Counts { waiting, running, completed, failed, canceled, rejected }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ShowQuery {
    /// How long to wait for the command to end, such as `30s`; 60 s at most. It need not be recorded yet.
    wait: Option<String>,
}

/// One command.
#[utoipa::path(get, path = "/api/commands/{id}", tag = "commands", operation_id = "show_command",
    params(("id" = String, Path), ShowQuery),
    responses((status = 200, body = CommandView), (status = 404, body = ApiError)))]
async fn show(State(feature): Shared, Id(id): Id, Params(query): Params<ShowQuery>) -> ApiResult<Json<CommandView>> {
    if let Some(wait) = query.wait {
        let wait = time::parse_duration(&wait);
        let wait = wait.map_err(|error| ApiError::bad_request(format!("query parameter `wait`: {error}")))?;
        wait_for(&feature, &id, Stage::Ended, wait.min(LONGEST_WAIT)).await?;
    }
    let mut db = feature.store.query().await?;
    let row = commands::find(&mut db, &id).await?.ok_or_else(unknown)?;
    let runs = commands::runs(&mut db, row.seq).await?;
    let digest = commands::body_digest(&mut db, row.seq).await?;
    let exhausted = exhausted_limits(&feature, &mut db, std::slice::from_ref(&row)).await?;
    Ok(Json(CommandView::new(row, Some(runs), &exhausted).with_body_sha256(digest)))
}

fn unknown() -> ApiError {
    ApiError::not_found("no command has this id; it may not have been recorded yet, or its record has expired")
}

/// Polls, as a notification for every command that ends would cost more than the waits do.
async fn wait_for(feature: &Commands, id: &str, stage: Stage, wait: Duration) -> ApiResult<()> {
    let began = Instant::now();
    while commands::stage(&mut *feature.store.query().await?, id).await? < Some(stage) {
        let left = wait.saturating_sub(began.elapsed());
        if left.is_zero() || feature.stopping.is_cancelled() {
            break;
        }
        sleep(poll_pause(began).min(left)).await;
    }
    Ok(())
}

fn poll_pause(began: Instant) -> Duration {
    (began.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(250))
}

/// Cancels a command. A running handler is stopped, and nothing of it commits. If the command is not recorded
/// yet, the request waits two seconds for that.
#[utoipa::path(post, path = "/api/commands/{id}/cancel", tag = "commands", operation_id = "cancel_command",
    params(("id" = String, Path)),
    responses((status = 202), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn cancel(State(feature): Shared, caller: Caller, Id(id): Id) -> ApiResult<StatusCode> {
    wait_for(&feature, &id, Stage::Recorded, RECORD_WAIT).await?;
    let began = Instant::now();
    let (mut tx, canceling) = loop {
        let mut tx = feature.store.begin_request().await?;
        match queue::cancel(&mut tx, &id).await? {
            Canceling::Contended(_) if began.elapsed() < COMMIT_WAIT => tx.rollback().await?,
            canceling => break (tx, canceling),
        }
        sleep(poll_pause(began)).await;
    };
    let refusal = match canceling {
        Canceling::Unknown => return Err(unknown()),
        Canceling::Contended(Some(session @ 1..)) => Some(format!(
            "its handler has called `ackwell.complete` in a transaction that is still open. To roll that back, run \
             `select pg_terminate_backend({session})`, and cancel again"
        )),
        Canceling::Contended(_) => Some("its handler's transaction is committing; try again".into()),
        Canceling::Ended(status) if status != "Canceled" => Some(format!("the command has ended as {status}")),
        Canceling::Canceled | Canceling::Requested | Canceling::Ended(_) => None,
    };
    let outcome = if refusal.is_some() { audit::AuditOutcome::Refused } else { audit::AuditOutcome::Accepted };
    let detail = refusal.as_deref();
    audit::record(
        &mut tx,
        audit::NewRow { actor: &caller.name, action: "command.cancel", target: &id, outcome, detail },
    )
    .await?;
    tx.commit().await?;
    refusal.map_or(Ok(StatusCode::ACCEPTED), |refusal| Err(ApiError::conflict(refusal)))
}

/// The types that workers have registered, or that have commands waiting.
#[utoipa::path(get, path = "/api/command-types", tag = "commands", operation_id = "list_command_types",
    responses((status = 200, body = Vec<CommandType>)))]
async fn types(State(feature): Shared) -> ApiResult<Json<Vec<CommandType>>> {
    Ok(Json(commands::types(&mut *feature.store.query().await?).await?.into_iter().map(CommandType::from).collect()))
}

/// Starts no more commands of a type. Those that are running go on.
#[utoipa::path(post, path = "/api/command-types/{type}/pause", tag = "commands", operation_id = "pause_command_type",
    params(("type" = String, Path)), responses((status = 202)))]
async fn pause(State(feature): Shared, caller: Caller, Id(name): Id) -> ApiResult<StatusCode> {
    set_paused(&feature, &caller, &name, true).await
}

/// Lets the commands of a paused type go on.
#[utoipa::path(post, path = "/api/command-types/{type}/resume", tag = "commands", operation_id = "resume_command_type",
    params(("type" = String, Path)), responses((status = 202)))]
async fn resume(State(feature): Shared, caller: Caller, Id(name): Id) -> ApiResult<StatusCode> {
    set_paused(&feature, &caller, &name, false).await
}

async fn set_paused(feature: &Commands, caller: &Caller, name: &str, paused: bool) -> ApiResult<StatusCode> {
    if name.len() > MAX_NAME_BYTES {
        return Err(ApiError::bad_request(format!("a type has at most {MAX_NAME_BYTES} bytes")));
    }
    let mut tx = feature.store.begin_request().await?;
    queue::set_paused(&mut tx, name, paused).await?;
    let (action, outcome) =
        (if paused { "command-type.pause" } else { "command-type.resume" }, audit::AuditOutcome::Accepted);
    audit::record(&mut tx, audit::NewRow { actor: &caller.name, action, target: name, outcome, detail: None }).await?;
    tx.commit().await?;
    Ok(StatusCode::ACCEPTED)
}

/// The live workers, and dead ones for as long as they hold something.
#[utoipa::path(get, path = "/api/workers", tag = "commands", operation_id = "list_workers",
    responses((status = 200, body = Vec<WorkerView>)))]
async fn workers(State(feature): Shared) -> ApiResult<Json<Vec<WorkerView>>> {
    Ok(Json(commands::workers(&mut *feature.store.query().await?).await?.into_iter().map(WorkerView::from).collect()))
}
