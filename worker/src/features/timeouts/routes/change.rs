//! The routes that act on timeouts.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::{IntoResponses, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use crate::{
    features::timeouts::{
        actions::{self, Action, Order},
        bulk::{self, TimeoutAction, TimeoutActionRequest},
        feature::{MANAGE, Shared, Timeouts},
        params::{ExpectedVersion, Reschedule},
    },
    http::{ApiError, ApiResult, Body, Id, Routes, access::Caller},
};

pub(super) fn routes() -> Routes<Arc<Timeouts>> {
    Routes::default()
        .add(MANAGE, routes!(reschedule_timeout))
        .add(MANAGE, routes!(trigger_timeout))
        .add(MANAGE, routes!(cancel_timeout))
        .add(MANAGE, routes!(forget_timeout))
        .add(MANAGE, routes!(act_on_timeouts))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct OperationStarted {
    /// `/api/operations/{id}` has the outcome.
    pub operation_id: Uuid,
}

#[derive(IntoResponses)]
#[allow(dead_code, reason = "it only describes the routes")]
enum Refusals {
    /// The body is not valid, or the due time is too far ahead.
    #[response(status = 400)]
    Invalid(ApiError),
    /// There is no such timeout.
    #[response(status = 404)]
    NotFound(ApiError),
    /// Another operation is pending, or the timeout has another version.
    #[response(status = 409)]
    Conflict(ApiError),
    /// The timeout is not pending, or its endpoint takes no requests.
    #[response(status = 422)]
    Unchangeable(ApiError),
}

type Started = ApiResult<(StatusCode, Json<OperationStarted>)>;

async fn start(feature: &Timeouts, caller: Caller, order: Order) -> Started {
    let operation_id = actions::request(feature, &caller.name, &order).await?;
    Ok((StatusCode::ACCEPTED, Json(OperationStarted { operation_id })))
}

/// Asks the endpoint to give the timeout another due time, and perhaps another payload.
#[utoipa::path(post, path = "/api/timeouts/{id}/reschedule", tag = "timeouts", params(("id" = String, Path)),
    request_body = Reschedule, responses((status = 202, body = OperationStarted), Refusals))]
async fn reschedule_timeout(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<Reschedule>,
) -> Started {
    start(&feature, caller, body.order(id)?).await
}

/// Asks the endpoint to fire the timeout now.
#[utoipa::path(post, path = "/api/timeouts/{id}/trigger", tag = "timeouts", params(("id" = String, Path)),
    request_body = ExpectedVersion, responses((status = 202, body = OperationStarted), Refusals))]
async fn trigger_timeout(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<ExpectedVersion>,
) -> Started {
    start(&feature, caller, body.order(id, Action::Trigger)).await
}

/// Asks the endpoint not to fire the timeout.
#[utoipa::path(post, path = "/api/timeouts/{id}/cancel", tag = "timeouts", params(("id" = String, Path)),
    request_body = ExpectedVersion, responses((status = 202, body = OperationStarted), Refusals))]
async fn cancel_timeout(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<ExpectedVersion>,
) -> Started {
    start(&feature, caller, body.order(id, Action::Cancel)).await
}

/// Deletes Ackwell's record of the timeout. The endpoint is not notified, and still fires it.
#[utoipa::path(delete, path = "/api/timeouts/{id}", tag = "timeouts", params(("id" = String, Path)),
    responses((status = 204, description = "There is no such record any more")))]
async fn forget_timeout(State(feature): Shared, caller: Caller, Id(id): Id) -> ApiResult<StatusCode> {
    actions::forget(&feature, &caller.name, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Reschedules, triggers or cancels every timeout that matches a filter, as a job.
#[utoipa::path(post, path = "/api/timeouts/actions", tag = "timeouts", request_body = TimeoutActionRequest,
    responses((status = 202, body = TimeoutAction), (status = 200, body = TimeoutAction, description = "A dry run."),
        (status = 400, body = ApiError), (status = 422, body = ApiError, description = "Too many timeouts match.")))]
async fn act_on_timeouts(
    State(feature): Shared,
    caller: Caller,
    Body(body): Body<TimeoutActionRequest>,
) -> ApiResult<(StatusCode, Json<TimeoutAction>)> {
    let status = if body.dry_run { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((status, Json(bulk::start(&feature, &caller, &body).await?)))
}
