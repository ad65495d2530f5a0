//! The routes that send commands and act on them: on one at once, and on many as a job.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use ackwell_messages::{command::Command, erasure::key_of, json, text, time};
use ackwell_store::{
    audit::{self, AuditOutcome},
    bulk::ItemOutcome,
    commands::{self, Filter, Scope, Stage},
};
use axum::{Json, extract::State, http::StatusCode};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};
use tokio::time::{Instant, sleep};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    MANAGE,
    actions::{Acted, Action, Actions, contention},
    filter::CommandFilter,
    routes::{poll_pause, unknown, wait_for},
};
use crate::{
    bulk::{self, JobView, Pace, Plan},
    features::message_json::MessageJson,
    http::{ApiError, ApiResult, Body, Id, Routes, access::Caller},
};

/// How long an action waits for a command that was published a moment ago to be recorded.
const RECORD_WAIT: Duration = Duration::from_secs(2);

/// How long a cancel waits for a handler's transaction that is completing the command.
const COMMIT_WAIT: Duration = Duration::from_secs(10);

type Shared = State<Arc<Actions>>;

pub(super) fn routes() -> Routes<Arc<Actions>> {
    Routes::default()
        .add_all(MANAGE, [routes!(send), routes!(cancel), routes!(reschedule), routes!(rerun), routes!(act_on_many)])
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct SentCommand {
    /// The id under which it runs.
    pub id: String,
}

/// Sends a message, which is the same JSON object as in a handler's effect `send`. An ordinary command to this fleet has been
/// recorded by the time of the answer.
#[utoipa::path(post, path = "/api/commands", tag = "commands", operation_id = "send_command",
    request_body(content = Object, example = json!({"type": "Shop.Ship", "body": {"order": 7}, "id": "ship-7"})),
    responses((status = 202, body = SentCommand)))]
async fn send(
    State(feature): Shared,
    caller: Caller,
    Body(body): Body<Box<RawValue>>,
) -> ApiResult<(StatusCode, Json<SentCommand>)> {
    let wrong = |problem: String| ApiError::bad_request(format!("the request's body: {problem}"));
    let message: MessageJson<'_> = json::decode(body.get().as_bytes()).map_err(|error| wrong(error.to_string()))?;
    let envelope = message.into_envelope().map_err(|(field, problem)| wrong(format!("field `{field}`: {problem}")))?;
    let entry = feature.dispatcher.sender().seal(envelope, &[], None).map_err(wrong)?;
    let Command { id, types, .. } = Command::decode(&entry.outgoing.message).map_err(|cause| wrong(cause.message))?;
    let mut tx = feature.commands.store.begin().await?;
    let (outcome, detail) = (AuditOutcome::Accepted, Some(types[0].as_str()));
    audit::record(&mut tx, audit::NewRow { actor: &caller.name, action: "command.send", target: &id, outcome, detail })
        .await?;
    feature.dispatcher.commit(tx, &[entry]).await?;
    Ok((StatusCode::ACCEPTED, Json(SentCommand { id })))
}

/// Cancels a command. A running handler is stopped, and nothing of it commits. If the command is not recorded
/// yet, the request waits two seconds for that.
#[utoipa::path(post, path = "/api/commands/{id}/cancel", tag = "commands", operation_id = "cancel_command",
    params(("id" = String, Path)),
    responses((status = 202), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn cancel(State(feature): Shared, caller: Caller, Id(id): Id) -> ApiResult<StatusCode> {
    act_on_one(&feature, &caller, id, Action::Cancel).await.map(|_| StatusCode::ACCEPTED)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CommandDueTime {
    /// RFC 3339, or `now`. With a time that has passed, the command is due immediately.
    due_time: String,
}

fn due_time(text: &str) -> ApiResult<DateTime<Utc>> {
    match text.trim().eq_ignore_ascii_case("now") {
        true => Ok(Utc::now()),
        false => time::parse(text).map_err(|error| ApiError::bad_request(format!("`due_time`: {error}"))),
    }
}

/// Moves a command that waits for its due time or for a retry.
#[utoipa::path(post, path = "/api/commands/{id}/reschedule", tag = "commands", operation_id = "reschedule_command",
    params(("id" = String, Path)), request_body = CommandDueTime,
    responses((status = 202), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn reschedule(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<CommandDueTime>,
) -> ApiResult<StatusCode> {
    let action = Action::Reschedule { due_time: due_time(&body.due_time)? };
    act_on_one(&feature, &caller, id, action).await.map(|_| StatusCode::ACCEPTED)
}

/// Runs an ended command again under a new id, so that its effects happen again. One with an unresolved failure is replayed
/// instead, and keeps its id.
#[utoipa::path(post, path = "/api/commands/{id}/rerun", tag = "commands", operation_id = "rerun_command",
    params(("id" = String, Path)),
    responses((status = 202, body = SentCommand), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn rerun(State(feature): Shared, caller: Caller, Id(id): Id) -> ApiResult<(StatusCode, Json<SentCommand>)> {
    Ok((StatusCode::ACCEPTED, Json(SentCommand { id: act_on_one(&feature, &caller, id, Action::Rerun).await? })))
}

/// Returns the id of the command, or of its rerun.
async fn act_on_one(feature: &Actions, caller: &Caller, id: String, action: Action) -> ApiResult<String> {
    wait_for(&feature.commands, &id, Stage::Recorded, RECORD_WAIT).await?;
    let began = Instant::now();
    let (mut tx, acted) = loop {
        let mut tx = feature.commands.store.begin_request().await?;
        let target = commands::targets(&mut tx, &[&id]).await?.into_values().next().ok_or_else(unknown)?;
        match feature.apply(&mut tx, &caller.name, action, &[(target, None)]).await?.remove(0) {
            Acted::Contended(_) if began.elapsed() < COMMIT_WAIT => tx.rollback().await?,
            acted => break (tx, acted),
        }
        sleep(poll_pause(began)).await;
    };
    let (result, detail) = match (acted, action) {
        (Acted::Done, Action::Reschedule { due_time }) => {
            (Ok(id.clone()), Some(format!("due {}", due_time.to_rfc3339())))
        }
        (Acted::Done, _) => (Ok(id.clone()), None),
        (Acted::Rerun(new_id), _) => (Ok(new_id.to_string()), Some(format!("as `{new_id}`"))),
        (Acted::Replayed(replayed), _) if replayed.outcome == ItemOutcome::Sent => {
            (Ok(id.clone()), Some("as a replay".into()))
        }
        (Acted::Replayed(replayed), _) => (Err(replayed.detail.unwrap_or_default()), None),
        (Acted::Refused(why), _) => (Err(why), None),
        (Acted::Contended(session), _) => (Err(contention(session)), None),
    };
    let outcome = if result.is_ok() { AuditOutcome::Accepted } else { AuditOutcome::Refused };
    let (actor, detail) = (&caller.name, result.as_ref().err().or(detail.as_ref()).map(String::as_str));
    audit::record(&mut tx, audit::NewRow { actor, action: action.kind().name, target: &id, outcome, detail }).await?;
    tx.commit().await?;
    result.map_err(ApiError::conflict)
}

#[derive(Clone, Copy, Debug, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum CommandVerb {
    Cancel,
    Reschedule,
    Rerun,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CommandActionRequest {
    action: CommandVerb,
    /// For `reschedule`: RFC 3339, or `now`.
    due_time: Option<String>,
    /// The commands by id. Give this or `filter`.
    ids: Option<Vec<String>>,
    /// It must not be empty. With no `status`, it means all the commands that the action applies to.
    #[schema(value_type = Option<CommandFilter>)]
    filter: Option<BTreeMap<String, Value>>,
    /// Act on at most this many, oldest first.
    limit: Option<u32>,
    /// Commands a second. No limit by default.
    rate: Option<f64>,
    /// Pause once this many have failed; 0 for never. The default is ten or more, and 20% of those tried.
    pause_after: Option<u32>,
    /// Count, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CommandAction {
    /// How many commands it will be applied to.
    pub count: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobView>,
    /// For a dry run: the 100 most frequent of their types.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub types: Option<Vec<CommandTypeCount>>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct CommandTypeCount {
    pub r#type: String,
    pub count: i64,
}

/// Cancels, reschedules or reruns any set of commands, as a job.
#[utoipa::path(post, path = "/api/commands/actions", tag = "commands", operation_id = "act_on_commands",
    request_body = CommandActionRequest,
    responses((status = 202, body = CommandAction), (status = 200, body = CommandAction, description = "A dry run."),
        (status = 404, body = ApiError, description = "One of the ids is unknown."),
        (status = 422, body = ApiError, description = "Too many for one job.")))]
async fn act_on_many(
    State(feature): Shared,
    caller: Caller,
    Body(body): Body<CommandActionRequest>,
) -> ApiResult<(StatusCode, Json<CommandAction>)> {
    let action = match (body.action, &body.due_time) {
        (CommandVerb::Cancel, None) => Action::Cancel,
        (CommandVerb::Rerun, None) => Action::Rerun,
        (CommandVerb::Reschedule, Some(text)) => Action::Reschedule { due_time: due_time(text)? },
        (CommandVerb::Reschedule, None) => {
            return Err(ApiError::bad_request("to reschedule, give `due_time`, which may be `now`"));
        }
        (_, Some(_)) => return Err(ApiError::bad_request("`due_time`: only a reschedule takes one")),
    };
    let (pace, limit) = (Pace { rate: body.rate, pause_after: body.pause_after }.checked()?, body.limit.map(i64::from));
    let (filter, what) = match (body.ids, body.filter) {
        (Some(ids), None) if !ids.is_empty() => {
            let ids = Vec::from_iter(ids.iter().map(|id| text::storable(id).into_owned()));
            named(&feature, ids).await?
        }
        (None, Some(parts)) => matching(&feature, &caller, action, parts).await?,
        _ => return Err(ApiError::bad_request("give either `ids` or `filter`, and neither may be empty")),
    };

    let store = &feature.commands.store;
    let _turn = store.search_turn().await?;
    let mut tx = store.begin_request().await?;
    if body.dry_run {
        let (types, count) = commands::count_by_type(&mut tx, &filter, limit).await?;
        let types = types.into_iter().map(|(r#type, count)| CommandTypeCount { r#type, count }).collect();
        return Ok((StatusCode::OK, Json(CommandAction { count, job: None, types: Some(types) })));
    }
    if limit.is_none_or(|limit| limit > bulk::MAX_ITEMS) {
        bulk::check_size(commands::count_by_type(&mut tx, &filter, limit).await?.1, "commands")?;
    }
    // If a cancel began with the first command of an aggregate, the next would start before its own turn in the job.
    let (id, is_reversed) = (Uuid::now_v7(), matches!(action, Action::Cancel));
    let plan = Plan {
        id,
        total: commands::enlist(&mut tx, id, &filter, limit.unwrap_or(i64::MAX).min(bulk::MAX_ITEMS), is_reversed)
            .await?,
        kind: action.kind(),
        description: action.describe(&what),
        parameters: serde_json::json!(action),
        scope: None,
        pace,
    };
    let job = bulk::start(&mut tx, &caller, plan).await?;
    tx.commit().await?;
    Ok((StatusCode::ACCEPTED, Json(CommandAction { count: job.total, job: Some(job), types: None })))
}

/// Each becomes an item, so that the job says why the action did not apply to it.
async fn named(feature: &Actions, ids: Vec<String>) -> ApiResult<(Filter, String)> {
    bulk::check_size(ids.len() as i64, "commands")?;
    let names = Vec::from_iter(ids.iter().map(String::as_str));
    let known = commands::targets(&mut *feature.commands.store.query().await?, &names).await?;
    if let Some(id) = ids.iter().find(|id| !known.contains_key(&key_of(id))) {
        return Err(ApiError::not_found(format!(
            "no command has the id `{}`, so nothing was done",
            text::truncate(id, 200)
        )));
    }
    let what = format!("{} named command{}", known.len(), if known.len() == 1 { "" } else { "s" });
    Ok((Filter { ids: Some(ids), ..Filter::default() }, what))
}

/// The commands that a filter asks for, and the same in words.
async fn matching(
    feature: &Actions,
    caller: &Caller,
    action: Action,
    parts: BTreeMap<String, Value>,
) -> ApiResult<(Filter, String)> {
    let as_text = |(name, value): (String, Value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Bool(_) | Value::Number(_) => Ok((name, value.to_string())),
        _ => Err(ApiError::bad_request(format!("`{name}`: must be text"))),
    };
    let mut parts: BTreeMap<_, _> = parts.into_iter().map(as_text).collect::<ApiResult<_>>()?;
    let written: CommandFilter = bulk::strict_filter(&parts, &[])?;
    if written.is_empty() {
        return Err(ApiError::bad_request(r#"`filter` is empty. To mean every command, give `{"until": "now"}`"#));
    }
    let (mut filter, words) = written.parse(caller)?;
    filter.scope = scope(action, filter.scope)?;
    if let Some(words) = words {
        let is_too_many = |found, _| found as i64 > bulk::MAX_ITEMS;
        let (found, is_whole) = words.search(&feature.commands.store, &filter, is_too_many).await?;
        if !is_whole {
            let detail = format!("more than {} commands contain these words: narrow the filter", bulk::MAX_ITEMS);
            return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, detail));
        }
        // Readers see the job and its items, but may not search.
        parts.insert("q".into(), "…".into());
        filter.seqs = Some(found);
    }
    Ok((filter, format!("the commands with {}", bulk::filter_in_words(&parts))))
}

/// Those of the commands that were asked for to which the action applies.
fn scope(action: Action, asked: Scope) -> ApiResult<Scope> {
    use Scope::{
        All, Backlog, Cancelable, Canceled, Completed, Ended, Failed, Holding, Rejected, Retrying, Running, Scheduled,
        Timed, Waiting,
    };
    let statuses = match (action, asked) {
        (Action::Cancel, All) => return Ok(Cancelable),
        (Action::Cancel, Failed) => return Ok(Holding),
        (Action::Reschedule { .. }, All | Waiting) => return Ok(Timed),
        (Action::Reschedule { .. }, Backlog) => return Ok(Retrying),
        (Action::Rerun, All) => return Ok(Ended),
        (Action::Cancel, Waiting | Scheduled | Backlog | Running)
        | (Action::Reschedule { .. }, Scheduled)
        | (Action::Rerun, Completed | Failed | Canceled | Rejected) => return Ok(asked),
        (Action::Cancel, _) => "are waiting or running, or have failed and hold their aggregate",
        (Action::Reschedule { .. }, _) => "wait for their due time or a retry",
        (Action::Rerun, _) => "have ended",
    };
    Err(ApiError::bad_request(format!("`status`: this action is for commands that {statuses}")))
}
