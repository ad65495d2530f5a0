//! Lists of failures, one failure, and its body.

use std::{collections::BTreeMap, sync::Arc};

use ackwell_messages::failure::Status;
use ackwell_store::failures::{self, Filter, replays};
use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use tokio::sync::SemaphorePermit;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    filter::{FailureFilter, Order},
    find, mask, unknown,
    views::{FailureDetail, FailureView},
};
use crate::{
    features::failures::feature::{Failures, Shared, VIEW},
    http::{ApiError, ApiResult, Id, Paged, Paging, Params, Routes, access::Caller, message_body},
};

pub(super) fn routes() -> Routes<Arc<Failures>> {
    Routes::default().add_all(
        VIEW,
        [
            routes!(list_failures),
            routes!(group_failures),
            routes!(endpoint_failures),
            routes!(count_failures),
            routes!(get_failure),
            routes!(last_attempt),
            routes!(failure_body),
        ],
    )
}

pub(super) type Page = ApiResult<Paged<FailureView>>;

/// A search for words or a header reads every failure.
async fn search_turn<'a>(feature: &'a Failures, filter: &Filter) -> ApiResult<Option<SemaphorePermit<'a>>> {
    let is_search = filter.search.is_some() || filter.header.is_some();
    let is_narrow = filter.message_id.is_some();
    Ok(if is_search && !is_narrow { Some(feature.store.search_turn().await?) } else { None })
}

pub(super) async fn page(
    feature: &Failures,
    caller: &Caller,
    filter: FailureFilter,
    order: Order,
    paging: Paging,
) -> Page {
    let (filter, order) = (filter.parse(&Status::ALL, caller)?, order.parse()?);
    let _turn = search_turn(feature, &filter).await?;
    let mut db = feature.store.snapshot().await?;
    let (listed, total) = failures::list(&mut db, &filter, order, (paging.offset(), paging.limit())).await?;
    let holds = failures::holds(&mut db, &Vec::from_iter(listed.iter().filter_map(|it| it.record.token))).await?;
    Ok(paging.of(listed.iter().map(|it| FailureView::new(&it.record, &it.latest, &holds)).collect(), total))
}

/// Failures. `HEAD` gives their number, in `Total-Count`.
#[utoipa::path(get, path = "/api/errors", tag = "failures", params(FailureFilter, Order, Paging),
    responses((status = 200, body = Vec<FailureView>)))]
async fn list_failures(
    State(feature): Shared,
    caller: Caller,
    Params(filter): Params<FailureFilter>,
    Params(order): Params<Order>,
    paging: Paging,
) -> Page {
    page(&feature, &caller, filter, order, paging).await
}

/// The failures of a group.
#[utoipa::path(get, path = "/api/recoverability/groups/{id}/errors", tag = "failures",
    params(("id" = String, Path), FailureFilter, Order, Paging), responses((status = 200, body = Vec<FailureView>)))]
async fn group_failures(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Params(filter): Params<FailureFilter>,
    Params(order): Params<Order>,
    paging: Paging,
) -> Page {
    page(&feature, &caller, FailureFilter { group: Some(id), ..filter }, order, paging).await
}

/// The failures of an endpoint.
#[utoipa::path(get, path = "/api/endpoints/{name}/errors", tag = "failures",
    params(("name" = String, Path), FailureFilter, Order, Paging), responses((status = 200, body = Vec<FailureView>)))]
async fn endpoint_failures(
    State(feature): Shared,
    caller: Caller,
    Id(name): Id,
    Params(filter): Params<FailureFilter>,
    Params(order): Params<Order>,
    paging: Paging,
) -> Page {
    page(&feature, &caller, FailureFilter { endpoint: Some(name), ..filter }, order, paging).await
}

/// How many failures have each status: `unresolved`, `retryIssued`, `resolved` and `archived`.
#[utoipa::path(get, path = "/api/errors/counts", tag = "failures", params(FailureFilter),
    responses((status = 200, body = BTreeMap<String, i64>)))]
async fn count_failures(
    State(feature): Shared,
    caller: Caller,
    Params(filter): Params<FailureFilter>,
) -> ApiResult<Json<BTreeMap<&'static str, i64>>> {
    let mut filter = filter.parse(&Status::ALL, &caller)?;
    let _turn = search_turn(&feature, &filter).await?;
    let mut db = feature.store.snapshot().await?;
    let mut counts = BTreeMap::new();
    for status in std::mem::take(&mut filter.statuses) {
        filter.statuses = vec![status];
        counts.insert(status.name(), failures::count(&mut db, &filter).await?);
    }
    Ok(Json(counts))
}

/// A failure with every attempt and replay. The id may be the message's, if that has one failure.
#[utoipa::path(get, path = "/api/errors/{id}", tag = "failures", params(("id" = String, Path)),
    responses((status = 200, body = FailureDetail), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn get_failure(State(feature): Shared, caller: Caller, Id(id): Id) -> ApiResult<Json<FailureDetail>> {
    let mut db = feature.store.snapshot().await?;
    let record = find(&mut db, &id).await?;
    let mut attempts = failures::attempts_of(&mut db, &[&record], false).await?.remove(&record.id).unwrap_or_default();
    mask(&mut attempts, &caller);
    let holds = failures::holds(&mut db, record.token.as_slice()).await?;
    let titles = failures::titles(&mut db, record.class_id).await?;
    let replays = replays::of(&mut db, &[record.id]).await?.remove(&record.id).unwrap_or_default();
    FailureDetail::new(&record, &attempts, replays, &holds, titles).map(Json).ok_or_else(|| unknown(&id))
}

/// A failure as a list shows it.
#[utoipa::path(get, path = "/api/errors/last/{id}", tag = "failures", params(("id" = String, Path)),
    responses((status = 200, body = FailureView), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn last_attempt(State(feature): Shared, Id(id): Id) -> ApiResult<Json<FailureView>> {
    let mut db = feature.store.snapshot().await?;
    let record = find(&mut db, &id).await?;
    let latest = failures::latest_attempts(&mut db, &[&record], false).await?.remove(&record.id);
    let holds = failures::holds(&mut db, record.token.as_slice()).await?;
    Ok(Json(FailureView::new(&record, &latest.ok_or_else(|| unknown(&id))?, &holds)))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WhichAttempt {
    /// From 1. The latest by default.
    attempt: Option<usize>,
    /// Leave a compressed body as it is.
    raw: Option<bool>,
}

/// A failed message's body, decompressed if it can be. It is never served as a type that a browser would run.
#[utoipa::path(get, path = "/api/messages/{id}/body", tag = "failures", params(("id" = String, Path), WhichAttempt),
    responses((status = 200, description = "Any bytes.", content(("*/*"))),
        (status = 204, description = "The body is empty."), (status = 404, body = ApiError),
        (status = 409, body = ApiError)))]
async fn failure_body(State(feature): Shared, Id(id): Id, Params(which): Params<WhichAttempt>) -> ApiResult<Response> {
    let mut db = feature.store.snapshot().await?;
    let found = failures::find(&mut db, &id).await?;
    // An event that failed at several endpoints has one body, so its id will do.
    let record = match found.first() {
        Some(newest) if found.len() == 1 || failures::have_one_body(&mut db, &found).await? => newest.clone(),
        _ => find(&mut db, &id).await?,
    };
    let mut key = record.attempt_key;
    if let Some(number) = which.attempt {
        let attempts = failures::attempts_of(&mut db, &[&record], false).await?.remove(&record.id).unwrap_or_default();
        let attempt = number.checked_sub(1).and_then(|index| attempts.get(index));
        key = attempt.ok_or_else(|| ApiError::not_found(format!("the failure has no attempt {number}")))?.key;
    }
    let mut message =
        failures::whole_attempts(&mut db, &[(record.id, key)]).await?.pop().ok_or_else(|| unknown(&id))?.message;
    if which.raw != Some(true) {
        message.body = message.decoded_body().unwrap_or(message.body);
    }
    if message.body.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok(message_body(message))
}
