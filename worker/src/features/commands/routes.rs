//! The routes that show commands, their types and the workers, and those that pause a type.

use std::time::Duration;

use ackwell_engine::base::FleetSettings;
use ackwell_messages::{command::MAX_NAME_BYTES, limit::HEAVY, time};
use ackwell_store::{
    Db, Store, audit,
    commands::{self, CommandRow, Stage, Total},
    limits::{self, Exhausted},
    queue::{self, Seq},
};
use axum::{Json, extract::State, http::StatusCode, response::Response};
use serde::Deserialize;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    MANAGE, VIEW, VIEW_CONTENT,
    filter::CommandFilter,
    views::{CommandType, CommandView, Counts, WorkerView},
};
use crate::http::{
    ApiError, ApiResult, Id, Paged, Paging, Params, Routes,
    access::{Caller, Permission},
    message_body,
};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// Once a search has filled its page, it goes on counting until it has taken this long.
const COUNTING_TIME: Duration = Duration::from_secs(2);

/// What the routes work with.
#[derive(Clone)]
pub(crate) struct Commands {
    pub store: Store,
    pub fleet_settings: FleetSettings,
    /// A request stops waiting for a command once the worker is stopping.
    pub stopping: CancellationToken,
}

pub(super) type Shared = State<Commands>;

pub(super) fn routes() -> Routes<Commands> {
    Routes::default()
        .add_all(VIEW, [routes!(list), routes!(counts), routes!(show), routes!(types)])
        .add(VIEW_CONTENT, routes!(body))
        .add_all(MANAGE, [routes!(pause), routes!(resume)])
        .add(Permission::VIEW_FLEET, routes!(workers))
}

/// Commands, without their runs and results. The scheduled come soonest first, and all others newest first. With `tenant`,
/// `since`, `until` or `q`, a long list is not counted to its end, and then has the header `Total-Count-Is-Minimum`.
#[utoipa::path(get, path = "/api/commands", tag = "commands", operation_id = "list_commands", params(CommandFilter, Paging),
    responses((status = 200, body = Vec<CommandView>), (status = 422, body = ApiError, description = "The search took too long.")))]
async fn list(
    State(feature): Shared,
    caller: Caller,
    Params(filter): Params<CommandFilter>,
    paging: Paging,
) -> ApiResult<Paged<CommandView>> {
    let ((filter, words), limit, offset) = (filter.parse(&caller)?, paging.limit(), paging.offset());
    let (mut db, (seqs, total)) = match words {
        Some(words) => {
            let is_enough = |found, took| found as i64 > offset + limit && took > COUNTING_TIME;
            let (found, is_whole) = words.search(&feature.store, &filter, is_enough).await?;
            let total = if is_whole { Total::Exact } else { Total::AtLeast }(found.len() as i64);
            let page = found.into_iter().skip(offset as usize).take(limit as usize).collect();
            (feature.store.snapshot().await?, (page, total))
        }
        None => {
            let mut db = feature.store.snapshot().await?;
            let page = commands::page(&mut db, &filter, limit, offset).await?;
            (db, page)
        }
    };
    let views = feature.views(&mut db, &seqs, i32::MAX).await?;
    Ok(match total {
        Total::Exact(total) => paging.of(views, total),
        Total::AtLeast(total) => paging.of_at_least(views, total),
    })
}

impl Commands {
    /// The commands as a list shows them, with their errors cut to `max_characters`.
    pub(super) async fn views(&self, db: &mut Db, seqs: &[Seq], max_characters: i32) -> ApiResult<Vec<CommandView>> {
        let rows = commands::describe(db, seqs, max_characters).await?;
        let exhausted = exhausted_limits(self, db, &rows).await?;
        Ok(rows.into_iter().map(|row| CommandView::new(row, None, &exhausted)).collect())
    }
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
    Ok(Json(commands::counts(&mut *feature.store.query().await?, None, None).await?.into()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ShowQuery {
    /// How long to wait for the command to end, such as `30s`; 60 s at most. It need not be recorded yet.
    wait: Option<String>,
}

/// One command, with its runs and its result. Writers and admins also get its headers.
#[utoipa::path(get, path = "/api/commands/{id}", tag = "commands", operation_id = "show_command",
    params(("id" = String, Path), ShowQuery),
    responses((status = 200, body = CommandView), (status = 404, body = ApiError)))]
async fn show(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Params(query): Params<ShowQuery>,
) -> ApiResult<Json<CommandView>> {
    if let Some(wait) = query.wait {
        let wait = time::parse_duration(&wait);
        let wait = wait.map_err(|error| ApiError::bad_request(format!("query parameter `wait`: {error}")))?;
        wait_for(&feature, &id, Stage::Ended, wait.min(LONGEST_WAIT)).await?;
    }
    let mut db = feature.store.snapshot().await?;
    let content = commands::content(&mut db, &id, false).await?.ok_or_else(unknown)?;
    let row = commands::describe(&mut db, &[content.seq], i32::MAX).await?.pop().ok_or_else(unknown)?;
    let runs = commands::runs(&mut db, row.seq).await?;
    let exhausted = exhausted_limits(&feature, &mut db, std::slice::from_ref(&row)).await?;
    Ok(Json(CommandView::new(row, Some(runs), &exhausted).with_content(content, caller.may(VIEW_CONTENT))))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct BodyQuery {
    /// Decompress it, if it is compressed in a way that Ackwell reads.
    decompress: Option<bool>,
}

/// A command's body, byte for byte as it arrived. It is never served as a type that a browser would run.
#[utoipa::path(get, path = "/api/commands/{id}/body", tag = "commands", operation_id = "command_body",
    params(("id" = String, Path), BodyQuery),
    responses((status = 200, description = "Any bytes.", content(("*/*"))), (status = 404, body = ApiError)))]
async fn body(State(feature): Shared, Id(id): Id, Params(query): Params<BodyQuery>) -> ApiResult<Response> {
    let content = commands::content(&mut *feature.store.query().await?, &id, true).await?.ok_or_else(unknown)?;
    if content.is_erased {
        return Err(ApiError::not_found("the command's message has been erased"));
    }
    let mut message = content.message;
    if query.decompress == Some(true) {
        message.body = message.decoded_body().unwrap_or(message.body);
    }
    Ok(message_body(message))
}

pub(super) fn unknown() -> ApiError {
    ApiError::not_found("no command has this id; it may not have been recorded yet, or its record has expired")
}

/// Polls, as a notification for every command that ends would cost more than the waits do.
pub(super) async fn wait_for(feature: &Commands, id: &str, stage: Stage, wait: Duration) -> ApiResult<()> {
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

pub(super) fn poll_pause(began: Instant) -> Duration {
    (began.elapsed() / 4).clamp(Duration::from_millis(5), Duration::from_millis(250))
}

/// The types that workers have registered, or that have commands waiting.
#[utoipa::path(get, path = "/api/command-types", tag = "commands", operation_id = "list_command_types",
    responses((status = 200, body = Vec<CommandType>)))]
async fn types(State(feature): Shared) -> ApiResult<Json<Vec<CommandType>>> {
    Ok(Json(commands::types(&mut *feature.store.query().await?).await?.into_iter().map(CommandType::from).collect()))
}

/// Starts no more commands of a type. Those that are running will finish.
#[utoipa::path(post, path = "/api/command-types/{type}/pause", tag = "commands", operation_id = "pause_command_type",
    params(("type" = String, Path)), responses((status = 202)))]
async fn pause(State(feature): Shared, caller: Caller, Id(name): Id) -> ApiResult<StatusCode> {
    set_paused(&feature, &caller, &name, true).await
}

/// Lets the commands of a paused type start again.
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
