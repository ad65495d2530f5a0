//! Health routes.

use std::sync::Arc;

use ackwell_engine::base::Health;
use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    error::{ApiError, ApiResult},
    routes::Routes,
};

pub(super) fn routes() -> Routes<Arc<Health>> {
    Routes::default().add_open(routes!(live)).add_open(routes!(ready))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Healthy {
    pub status: String,
    /// What an operator should know, such as a queue that is left alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
}

/// The process answers.
#[utoipa::path(get, path = "/health/live", tag = "health", responses((status = 200, body = Healthy)))]
async fn live() -> Json<Healthy> {
    Json(Healthy { status: "live".into(), notices: Vec::new() })
}

/// The database takes writes and the consumers are up.
#[utoipa::path(get, path = "/health/ready", tag = "health",
    responses((status = 200, body = Healthy), (status = 503, body = ApiError)))]
async fn ready(State(health): State<Arc<Health>>) -> ApiResult<Json<Healthy>> {
    match health.problems() {
        problems if problems.is_empty() => Ok(Json(Healthy { status: "ready".into(), notices: health.notices() })),
        problems => Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, problems.join("; "))),
    }
}
