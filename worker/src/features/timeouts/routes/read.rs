//! The routes that change nothing.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderValue, header},
    response::IntoResponse,
};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{
    features::{
        timeout_counts::TimeoutCounts,
        timeouts::{
            feature::{Shared, Timeouts, VIEW},
            overview::{self, Bucketing, DueBucket, Grouping, Scope, TimeoutGroup},
            params::{Sorting, TimeoutFilter},
            queries,
            views::{OperationDetail, SagaTimeline, TimeoutChange, TimeoutDetail, TimeoutItem},
        },
    },
    http::{ApiError, ApiResult, Id, Paged, Paging, Params, Routes},
};

pub(super) fn routes() -> Routes<Arc<Timeouts>> {
    Routes::default()
        .add(VIEW, routes!(list_timeouts))
        .add(VIEW, routes!(count_timeouts))
        .add(VIEW, routes!(group_timeouts))
        .add(VIEW, routes!(count_due_timeouts))
        .add(VIEW, routes!(list_timeout_changes))
        .add(VIEW, routes!(get_timeout))
        .add(VIEW, routes!(get_timeout_payload))
        .add(VIEW, routes!(list_saga_timeouts))
        .add(VIEW, routes!(get_saga_timeline))
        .add(VIEW, routes!(get_operation))
}

/// Timeouts, by default the pending ones by due time.
#[utoipa::path(get, path = "/api/timeouts", tag = "timeouts", params(TimeoutFilter, Sorting, Paging),
    responses((status = 200, body = [TimeoutItem]), (status = 400, body = ApiError)))]
async fn list_timeouts(
    State(feature): Shared,
    Params(filter): Params<TimeoutFilter>,
    Params(sorting): Params<Sorting>,
    paging: Paging,
) -> ApiResult<Paged<TimeoutItem>> {
    let (items, total) = queries::list(&feature, &filter, &sorting, paging.offset(), paging.limit()).await?;
    Ok(paging.of(items, total))
}

/// How many timeouts are pending, overdue and failed.
#[utoipa::path(get, path = "/api/timeouts/counts", tag = "timeouts", params(Scope),
    responses((status = 200, body = TimeoutCounts)))]
async fn count_timeouts(State(feature): Shared, Params(scope): Params<Scope>) -> ApiResult<Json<TimeoutCounts>> {
    overview::counts(&feature, &mut *feature.store.query().await?, scope).await.map(Json)
}

/// Open timeouts by endpoint, saga type and timeout type, the largest group first.
#[utoipa::path(get, path = "/api/timeouts/groups", tag = "timeouts", params(Scope, Grouping),
    responses((status = 200, body = [TimeoutGroup]), (status = 400, body = ApiError)))]
async fn group_timeouts(
    State(feature): Shared,
    Params(scope): Params<Scope>,
    Params(grouping): Params<Grouping>,
) -> ApiResult<Json<Vec<TimeoutGroup>>> {
    overview::groups(&feature, scope, &grouping).await.map(Json)
}

/// How many timeouts are due in each bucket of time, by default the open ones in each of the next 24 hours.
#[utoipa::path(get, path = "/api/timeouts/due", tag = "timeouts", params(TimeoutFilter, Bucketing),
    responses((status = 200, body = [DueBucket]), (status = 400, body = ApiError)))]
async fn count_due_timeouts(
    State(feature): Shared,
    Params(filter): Params<TimeoutFilter>,
    Params(bucketing): Params<Bucketing>,
) -> ApiResult<Json<Vec<DueBucket>>> {
    overview::due(&feature, &filter, &bucketing).await.map(Json)
}

/// The changes of all timeouts, newest first.
#[utoipa::path(get, path = "/api/timeouts/history", tag = "timeouts", params(TimeoutFilter, Paging),
    responses((status = 200, body = [TimeoutChange]), (status = 400, body = ApiError)))]
async fn list_timeout_changes(
    State(feature): Shared,
    Params(filter): Params<TimeoutFilter>,
    paging: Paging,
) -> ApiResult<Paged<TimeoutChange>> {
    let (changes, total) = queries::history(&feature, &filter, paging.offset(), paging.limit()).await?;
    Ok(paging.of(changes, total))
}

/// One timeout, with its payload and history.
#[utoipa::path(get, path = "/api/timeouts/{id}", tag = "timeouts", params(("id" = String, Path)),
    responses((status = 200, body = TimeoutDetail), (status = 404, body = ApiError)))]
async fn get_timeout(State(feature): Shared, Id(id): Id) -> ApiResult<Json<TimeoutDetail>> {
    queries::detail(&feature, &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct WhichPayload {
    /// By default, the current payload.
    version: Option<i64>,
}

/// The payload of one version, byte for byte and under its own content type.
#[utoipa::path(get, path = "/api/timeouts/{id}/payload", tag = "timeouts", params(("id" = String, Path), WhichPayload),
    responses((status = 200, description = "Any bytes.", content(("*/*"))), (status = 400, body = ApiError),
        (status = 404, body = ApiError)))]
async fn get_timeout_payload(
    State(feature): Shared,
    Id(id): Id,
    Params(which): Params<WhichPayload>,
) -> ApiResult<impl IntoResponse> {
    let payload = queries::payload(&feature, &id, which.version).await?;
    let content_type = payload.content_type.and_then(|text| HeaderValue::try_from(text).ok());
    // A payload is someone else's content, and a browser must not run it with the console's rights.
    let headers = [
        (header::CONTENT_TYPE, content_type.unwrap_or(HeaderValue::from_static("application/octet-stream"))),
        (header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment")),
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static("sandbox; default-src 'none'")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
    ];
    Ok((headers, payload.body))
}

fn saga_id(text: &str) -> ApiResult<Uuid> {
    text.parse().map_err(|error| ApiError::bad_request(format!("a saga's id is a GUID: {error}")))
}

/// A saga's timeouts, by due time.
#[utoipa::path(get, path = "/api/sagas/{id}/timeouts", tag = "timeouts", params(("id" = Uuid, Path)),
    responses((status = 200, body = [TimeoutItem]), (status = 400, body = ApiError)))]
async fn list_saga_timeouts(State(feature): Shared, Id(id): Id) -> ApiResult<Json<Vec<TimeoutItem>>> {
    queries::of_saga(&feature, saga_id(&id)?).await.map(Json)
}

/// A saga's timeouts and all their changes, in order.
#[utoipa::path(get, path = "/api/sagas/{id}/timeline", tag = "timeouts", params(("id" = Uuid, Path)),
    responses((status = 200, body = SagaTimeline), (status = 400, body = ApiError)))]
async fn get_saga_timeline(State(feature): Shared, Id(id): Id) -> ApiResult<Json<SagaTimeline>> {
    queries::timeline(&feature, saga_id(&id)?).await.map(Json)
}

/// What became of a reschedule, trigger or cancel.
#[utoipa::path(get, path = "/api/operations/{id}", tag = "timeouts", params(("id" = Uuid, Path)),
    responses((status = 200, body = OperationDetail), (status = 404, body = ApiError)))]
async fn get_operation(State(feature): Shared, Id(id): Id) -> ApiResult<Json<OperationDetail>> {
    queries::operation(&feature, &id).await.map(Json)
}
