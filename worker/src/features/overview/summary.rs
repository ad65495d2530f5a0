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
pub(crate) struct FleetOverview {
    pub fleet: String,
    /// When the counts were taken.
    pub at: DateTime<Utc>,
    /// Most urgent first. Empty if all is well.
    pub attention: Vec<Attention>,
    /// Those that are alive.
    pub workers: i64,
    pub commands: FleetCommands,
    pub permits_in_use: i64,
    pub permit_limit: usize,
    pub timeouts: TimeoutCounts,
    pub unresolved_failures: i64,
    /// Messages that are due to be sent.
    pub outbox: i64,
    pub queues: Vec<QueueDepth>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct FleetCommands {
    /// Those that are still in the broker. Left out while it does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<i64>,
    pub waiting: i64,
    /// The waiting ones that are neither delayed into the future nor held back.
    pub backlog: i64,
    /// The waiting ones behind a failed command that holds back their aggregate.
    pub held_back: i64,
    /// The longest that a command has waited for a worker or a handler.
    pub oldest_waiting_seconds: f64,
    pub running: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    pub rejected: i64,
}

async fn current(feature: &Overview) -> ApiResult<FleetOverview> {
    let snapshot = snapshot(feature).await;
    let (fleet, timeouts) = snapshot.stored.as_ref().map_err(Clone::clone)?;
    Ok(FleetOverview {
        fleet: feature.fleet.clone(),
        at: fleet.at,
        attention: attention::list(feature, fleet, timeouts, &snapshot.queues),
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
    })
}

/// What needs attention, and the fleet's counts. They may be a few seconds old.
#[utoipa::path(get, path = "/api/overview", tag = "overview", responses((status = 200, body = FleetOverview)))]
async fn get(State(feature): Shared) -> ApiResult<Json<FleetOverview>> {
    current(&feature).await.map(Json)
}
