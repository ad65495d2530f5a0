//! The fleet's counts at this moment, and what needs attention.

use std::sync::Arc;

use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    attention::{self, Attention},
    snapshot::{Overview, QueueDepth, Shared, snapshot},
};
use crate::{
    features::timeout_counts::TimeoutCounts,
    http::{ApiResult, Routes, access::Permission},
};

pub(super) fn routes() -> Routes<Arc<Overview>> {
    Routes::default().add(Permission::VIEW_FLEET, routes!(get))
}

#[derive(Debug, Serialize, ToSchema)]
struct FleetOverview {
    fleet: String,
    /// When the counts were taken.
    at: DateTime<Utc>,
    /// Most urgent first. Empty if all is well.
    attention: Vec<Attention>,
    /// Those that are alive.
    workers: i64,
    commands: FleetCommands,
    permits_in_use: i64,
    permit_limit: usize,
    timeouts: TimeoutCounts,
    unresolved_failures: i64,
    /// Messages that are due to be sent.
    outbox: i64,
    queues: Vec<QueueDepth>,
}

#[derive(Debug, Serialize, ToSchema)]
struct FleetCommands {
    /// Those that are still in the broker. Left out while it does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<i64>,
    waiting: i64,
    /// The waiting ones that are neither delayed into the future nor held back.
    backlog: i64,
    /// The waiting ones behind a failed command that holds back their aggregate.
    held_back: i64,
    /// The longest that a command has waited for a worker or a handler.
    oldest_waiting_seconds: f64,
    running: i64,
    completed: i64,
    failed: i64,
    canceled: i64,
    rejected: i64,
}

/// What needs attention, and the fleet's counts. They may be a few seconds old.
#[utoipa::path(get, path = "/api/overview", tag = "overview", responses((status = 200, body = FleetOverview)))]
async fn get(State(feature): Shared) -> ApiResult<Json<FleetOverview>> {
    let snapshot = snapshot(&feature).await;
    let (fleet, timeouts) = snapshot.stored.as_ref().map_err(Clone::clone)?;
    Ok(Json(FleetOverview {
        fleet: feature.fleet.clone(),
        at: fleet.at,
        attention: attention::list(&feature, fleet, timeouts, &snapshot.queues),
        workers: fleet.workers,
        commands: FleetCommands {
            queued: snapshot.queued_commands(),
            waiting: fleet.waiting,
            backlog: fleet.backlog,
            held_back: fleet.held_back,
            oldest_waiting_seconds: fleet.oldest_waiting_seconds,
            running: fleet.running,
            completed: fleet.completed,
            failed: fleet.failed,
            canceled: fleet.canceled,
            rejected: fleet.rejected,
        },
        permits_in_use: fleet.permits_in_use,
        permit_limit: fleet.permit_limit,
        timeouts: *timeouts,
        unresolved_failures: fleet.unresolved_failures,
        outbox: fleet.outbox,
        queues: snapshot.queues.clone(),
    }))
}
