//! ServiceControl's spellings of the actions, and the summaries that its clients ask for.

use std::{collections::BTreeMap, sync::Arc};

use ackwell_messages::failure::{Classifier, Status};
use ackwell_store::failures;
use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    act::{Acted, FailureAction, Request, checked_queue},
    filter::{FailureFilter, Order},
    read::{self, Page},
    views::FailureView,
};
use crate::{
    bulk::Pace,
    features::failures::{
        actions::Action,
        feature::{Failures, MANAGE, Shared, VIEW},
    },
    http::{ApiError, ApiResult, Body, Id, Paging, Params, Routes, access::Caller},
};

const MAX_SUMMARY_ENTRIES: i64 = 1000;

pub(super) fn routes() -> Routes<Arc<Failures>> {
    let reading = [routes!(root), routes!(bare_root), routes!(list_with_slash), routes!(summary), routes!(addresses)];
    let acting = [
        routes!(retry_one),
        routes!(retry_many),
        routes!(retry_all),
        routes!(retry_endpoint),
        routes!(retry_queue),
        routes!(retry_group),
        routes!(retry_pending),
        routes!(retry_pending_queue),
        routes!(resolve_pending),
        routes!(resolve_pending_queue),
        routes!(archive_one),
        routes!(archive_many),
        routes!(archive_with_slash),
        routes!(archive_group),
        routes!(unarchive_one),
        routes!(unarchive_many),
        routes!(unarchive_with_slash),
        routes!(unarchive_group),
    ];
    Routes::default().add_all(VIEW, reading).add_all(MANAGE, acting)
}

/// What Ackwell adds to ServiceControl's replay routes. A misspelt `dry_run` must not start a replay, so any other
/// parameter is refused.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct How {
    /// Replay to this queue, instead of the one in which each failed.
    queue: Option<String>,
    /// Only this many, from the oldest.
    limit: Option<u32>,
    /// Failures a second. No limit by default.
    rate: Option<f64>,
    /// Pause once this many have failed again; 0 for never. The default is ten or more, and 20% of those tried.
    pause_after: Option<u32>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
    /// ServiceControl's choice among its instances. It has no effect.
    #[serde(rename = "instance_id")]
    _instance: Option<String>,
}

/// What Ackwell adds to ServiceControl's routes that archive and unarchive a group.
#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Trial {
    /// Only this many, from the oldest.
    limit: Option<u32>,
    /// Count, and change nothing.
    dry_run: Option<bool>,
}

/// For the routes that have no dry run, and so must not seem to take one.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct NoOptions {
    #[serde(rename = "instance_id")]
    _instance: Option<String>,
}

async fn on_group(mut request: Request<'_>, id: &str, trial: Trial) -> Acted {
    request.limit = trial.limit.map(i64::from);
    request.dry_run = trial.dry_run.unwrap_or_default();
    request.on_group(id).await
}

fn replay<'a>(feature: &'a Failures, caller: &'a Caller, how: How) -> ApiResult<Request<'a>> {
    let mut request =
        Request::new(feature, caller, Action::Replay { queue: checked_queue(feature, how.queue)?, again: false });
    request.pace = Pace { rate: how.rate, pause_after: how.pause_after };
    request.limit = how.limit.map(i64::from);
    request.dry_run = how.dry_run.unwrap_or_default();
    Ok(request)
}

fn only(name: &str, value: String) -> BTreeMap<String, String> {
    BTreeMap::from([(name.to_owned(), value)])
}

/// Replays an unresolved failure.
#[utoipa::path(post, path = "/api/errors/{id}/retry", tag = "failures", params(("id" = String, Path), How),
    responses((status = 202, body = FailureAction), (status = 404, body = ApiError)))]
async fn retry_one(State(feature): Shared, caller: Caller, Id(id): Id, Params(how): Params<How>) -> Acted {
    replay(&feature, &caller, how)?.on_one(&id).await
}

/// Replays the unresolved ones of these failures.
#[utoipa::path(post, path = "/api/errors/retry", tag = "failures", params(How), request_body = Vec<String>,
    responses((status = 202, body = FailureAction)))]
async fn retry_many(
    State(feature): Shared,
    caller: Caller,
    Params(how): Params<How>,
    Body(ids): Body<Vec<String>>,
) -> Acted {
    replay(&feature, &caller, how)?.on_ids(&ids).await
}

/// Replays every unresolved failure.
#[utoipa::path(post, path = "/api/errors/retry/all", tag = "failures", params(How),
    responses((status = 202, body = FailureAction)))]
async fn retry_all(State(feature): Shared, caller: Caller, Params(how): Params<How>) -> Acted {
    replay(&feature, &caller, how)?.on_filter(BTreeMap::new()).await
}

/// Replays an endpoint's unresolved failures.
#[utoipa::path(post, path = "/api/errors/{id}/retry/all", tag = "failures",
    params(("id" = String, Path, description = "The endpoint's name."), How),
    responses((status = 202, body = FailureAction)))]
async fn retry_endpoint(State(feature): Shared, caller: Caller, Id(name): Id, Params(how): Params<How>) -> Acted {
    replay(&feature, &caller, how)?.on_filter(only("endpoint", name)).await
}

/// Replays a queue's unresolved failures.
#[utoipa::path(post, path = "/api/errors/queues/{name}/retry", tag = "failures", params(("name" = String, Path), How),
    responses((status = 202, body = FailureAction)))]
async fn retry_queue(State(feature): Shared, caller: Caller, Id(name): Id, Params(how): Params<How>) -> Acted {
    replay(&feature, &caller, how)?.on_filter(only("queue", name)).await
}

/// Replays a group's unresolved failures.
#[utoipa::path(post, path = "/api/recoverability/groups/{id}/errors/retry", tag = "failures",
    params(("id" = String, Path), How), responses((status = 202, body = FailureAction), (status = 404, body = ApiError)))]
async fn retry_group(State(feature): Shared, caller: Caller, Id(id): Id, Params(how): Params<How>) -> Acted {
    replay(&feature, &caller, how)?.on_group(&id).await
}

const AGAIN: Action = Action::Replay { queue: None, again: true };

/// Sends these failures again, whose replay got no answer.
#[utoipa::path(post, path = "/api/pendingretries/retry", tag = "failures", request_body = Vec<String>,
    responses((status = 202, body = FailureAction)))]
async fn retry_pending(
    State(feature): Shared,
    caller: Caller,
    _: Params<NoOptions>,
    Body(ids): Body<Vec<String>>,
) -> Acted {
    Request::new(&feature, &caller, AGAIN).on_ids(&ids).await
}

/// Failures by id, or else those that were replayed in a period.
#[derive(Debug, Deserialize, ToSchema)]
struct PendingRetries {
    uniquemessageids: Option<Vec<String>>,
    queueaddress: Option<String>,
    from: Option<String>,
    to: Option<String>,
}

async fn on_pending(request: Request<'_>, pending: PendingRetries) -> Acted {
    match pending {
        PendingRetries { uniquemessageids: Some(ids), .. } => request.on_ids(&ids).await,
        PendingRetries { from: Some(from), to: Some(to), queueaddress, .. } => {
            let mut filter = only("modified", format!("{from}...{to}"));
            filter.extend(queueaddress.map(|queue| ("queue".to_owned(), queue)));
            request.on_filter(filter).await
        }
        _ => Err(ApiError::bad_request("give `uniquemessageids`, or `from` and `to`")),
    }
}

/// Sends a queue's failures again, whose replay got no answer.
#[utoipa::path(post, path = "/api/pendingretries/queues/retry", tag = "failures", request_body = PendingRetries,
    responses((status = 202, body = FailureAction)))]
async fn retry_pending_queue(
    State(feature): Shared,
    caller: Caller,
    _: Params<NoOptions>,
    Body(pending): Body<PendingRetries>,
) -> Acted {
    on_pending(Request::new(&feature, &caller, AGAIN), pending).await
}

/// Marks failures as resolved.
#[utoipa::path(patch, path = "/api/pendingretries/resolve", tag = "failures", request_body = PendingRetries,
    responses((status = 202, body = FailureAction)))]
async fn resolve_pending(
    State(feature): Shared,
    caller: Caller,
    _: Params<NoOptions>,
    Body(pending): Body<PendingRetries>,
) -> Acted {
    on_pending(Request::new(&feature, &caller, Action::Resolve), pending).await
}

/// Marks a queue's failures as resolved, whose replay got no answer.
#[utoipa::path(patch, path = "/api/pendingretries/queues/resolve", tag = "failures", request_body = PendingRetries,
    responses((status = 202, body = FailureAction)))]
async fn resolve_pending_queue(
    feature: Shared,
    caller: Caller,
    none: Params<NoOptions>,
    pending: Body<PendingRetries>,
) -> Acted {
    resolve_pending(feature, caller, none, pending).await
}

/// Archives a failure.
#[utoipa::path(method(patch, post), path = "/api/errors/{id}/archive", tag = "failures", params(("id" = String, Path)),
    responses((status = 202, body = FailureAction), (status = 404, body = ApiError)))]
async fn archive_one(State(feature): Shared, caller: Caller, _: Params<NoOptions>, Id(id): Id) -> Acted {
    Request::new(&feature, &caller, Action::Archive).on_one(&id).await
}

/// Archives these failures.
#[utoipa::path(method(patch, post), path = "/api/errors/archive", tag = "failures", request_body = Vec<String>,
    responses((status = 202, body = FailureAction)))]
async fn archive_many(
    State(feature): Shared,
    caller: Caller,
    _: Params<NoOptions>,
    Body(ids): Body<Vec<String>>,
) -> Acted {
    Request::new(&feature, &caller, Action::Archive).on_ids(&ids).await
}

/// ServicePulse's spelling of `/api/errors/archive`.
#[utoipa::path(patch, path = "/api/errors/archive/", tag = "failures", request_body = Vec<String>,
    responses((status = 202, body = FailureAction)))]
async fn archive_with_slash(feature: Shared, caller: Caller, none: Params<NoOptions>, ids: Body<Vec<String>>) -> Acted {
    archive_many(feature, caller, none, ids).await
}

/// Archives a group's unresolved failures.
#[utoipa::path(post, path = "/api/recoverability/groups/{id}/errors/archive", tag = "failures",
    params(("id" = String, Path), Trial),
    responses((status = 202, body = FailureAction), (status = 404, body = ApiError)))]
async fn archive_group(State(feature): Shared, caller: Caller, Id(id): Id, Params(trial): Params<Trial>) -> Acted {
    on_group(Request::new(&feature, &caller, Action::Archive), &id, trial).await
}

/// Makes an archived failure unresolved again.
#[utoipa::path(method(patch, post), path = "/api/errors/{id}/unarchive", tag = "failures",
    params(("id" = String, Path, description = "A failure's id, or `from...to` for all that were archived then.")),
    responses((status = 202, body = FailureAction), (status = 404, body = ApiError)))]
async fn unarchive_one(State(feature): Shared, caller: Caller, _: Params<NoOptions>, Id(id): Id) -> Acted {
    let request = Request::new(&feature, &caller, Action::Unarchive);
    let is_time = |end| ackwell_messages::time::parse(end).is_ok();
    match id.split_once("...").is_some_and(|(from, to)| is_time(from) && is_time(to)) {
        true => request.on_filter(only("modified", id)).await,
        false => request.on_one(&id).await,
    }
}

/// Makes these archived failures unresolved again.
#[utoipa::path(method(patch, post), path = "/api/errors/unarchive", tag = "failures", request_body = Vec<String>,
    responses((status = 202, body = FailureAction)))]
async fn unarchive_many(
    State(feature): Shared,
    caller: Caller,
    _: Params<NoOptions>,
    Body(ids): Body<Vec<String>>,
) -> Acted {
    Request::new(&feature, &caller, Action::Unarchive).on_ids(&ids).await
}

/// ServicePulse's spelling of `/api/errors/unarchive`.
#[utoipa::path(patch, path = "/api/errors/unarchive/", tag = "failures", request_body = Vec<String>,
    responses((status = 202, body = FailureAction)))]
async fn unarchive_with_slash(
    feature: Shared,
    caller: Caller,
    none: Params<NoOptions>,
    ids: Body<Vec<String>>,
) -> Acted {
    unarchive_many(feature, caller, none, ids).await
}

/// Makes a group's archived failures unresolved again.
#[utoipa::path(post, path = "/api/recoverability/groups/{id}/errors/unarchive", tag = "failures",
    params(("id" = String, Path), Trial),
    responses((status = 202, body = FailureAction), (status = 404, body = ApiError)))]
async fn unarchive_group(State(feature): Shared, caller: Caller, Id(id): Id, Params(trial): Params<Trial>) -> Acted {
    on_group(Request::new(&feature, &caller, Action::Unarchive), &id, trial).await
}

/// The spelling of `/api/errors` that ServiceControl links to.
#[utoipa::path(get, path = "/api/errors/", tag = "failures", params(FailureFilter, Order, Paging),
    responses((status = 200, body = Vec<FailureView>)))]
async fn list_with_slash(
    State(feature): Shared,
    caller: Caller,
    Params(filter): Params<FailureFilter>,
    Params(order): Params<Order>,
    paging: Paging,
) -> Page {
    read::page(&feature, &caller, filter, order, paging).await
}

#[derive(Debug, Serialize, ToSchema)]
struct ApiRoot {
    /// The fleet's name.
    name: String,
    description: &'static str,
    /// Ackwell's version.
    version: &'static str,
    errors_url: &'static str,
    /// ServicePulse shows archived groups only if this is there.
    archived_groups_url: &'static str,
    event_log_items: &'static str,
    openapi_url: &'static str,
}

/// What this is. Like every answer, it has ServiceControl's `X-Particular-Version`.
#[utoipa::path(get, path = "/api/", tag = "failures", responses((status = 200, body = ApiRoot)))]
async fn root(State(feature): Shared) -> Json<ApiRoot> {
    Json(ApiRoot {
        name: feature.fleet.clone(),
        description: "Ackwell",
        version: env!("CARGO_PKG_VERSION"),
        errors_url: "/api/errors/{?page,per_page,direction,sort}",
        archived_groups_url: "/api/errors/groups/{classifier?}",
        event_log_items: "/api/eventlogitems",
        openapi_url: "/api/openapi.json",
    })
}

/// The same as `/api/`.
#[utoipa::path(get, path = "/api", tag = "failures", responses((status = 200, body = ApiRoot)))]
async fn bare_root(feature: Shared) -> Json<ApiRoot> {
    root(feature).await
}

async fn counts(feature: &Failures, classifier: Classifier, statuses: &[Status]) -> ApiResult<BTreeMap<String, i64>> {
    let mut db = feature.store.query().await?;
    let groups = failures::groups(&mut db, classifier, statuses, None, (0, MAX_SUMMARY_ENTRIES)).await?;
    Ok(groups.into_iter().map(|group| (group.title, group.count)).collect())
}

/// Counts of unresolved failures, under `Endpoints`, `Hosts` and `Message types`.
#[utoipa::path(get, path = "/api/errors/summary", tag = "failures",
    responses((status = 200, body = BTreeMap<String, BTreeMap<String, i64>>)))]
async fn summary(State(feature): Shared) -> ApiResult<Json<BTreeMap<&'static str, BTreeMap<String, i64>>>> {
    let mut summary = BTreeMap::new();
    let parts = [
        ("Endpoints", Classifier::Endpoint),
        ("Hosts", Classifier::Instance),
        ("Message types", Classifier::MessageType),
    ];
    for (name, classifier) in parts {
        summary.insert(name, counts(&feature, classifier, &[Status::Unresolved]).await?);
    }
    Ok(Json(summary))
}

#[derive(Debug, Serialize, ToSchema)]
struct QueueAddress {
    physical_address: String,
    failed_message_count: i64,
}

/// The queues where the failures that are kept failed.
#[utoipa::path(get, path = "/api/errors/queues/addresses", tag = "failures",
    responses((status = 200, body = Vec<QueueAddress>)))]
async fn addresses(State(feature): Shared) -> ApiResult<Json<Vec<QueueAddress>>> {
    let address = |(physical_address, failed_message_count)| QueueAddress { physical_address, failed_message_count };
    Ok(Json(counts(&feature, Classifier::Queue, &Status::ALL).await?.into_iter().map(address).collect()))
}
