//! How the whole fleet is doing: now, for Prometheus and the console, and over the last day.

mod attention;
mod scrape;
mod series;
mod snapshot;

use std::time::Duration;

use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::{
    features::timeouts::overview::TimeoutCounts,
    http::{ApiResult, Routes, Shared, access::Permission},
    runtime::Node,
    support::setting::duration,
};

pub(crate) use self::{
    attention::{Attention, blocked_for, is_stalled},
    series::sample,
    snapshot::{QueueDepth, Snapshots, snapshot},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MetricSettings {
    /// How often the charts get a point, and alerts are checked.
    #[serde(deserialize_with = "duration")]
    pub sample_interval: Duration,
}

impl Default for MetricSettings {
    fn default() -> Self {
        Self { sample_interval: Duration::from_secs(10) }
    }
}

pub(crate) fn routes() -> Routes {
    scrape::routes().merge(series::routes()).add(Permission::ViewFleet, routes!(get))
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

pub(crate) async fn current(node: &Node) -> ApiResult<FleetOverview> {
    let snapshot = snapshot(node).await;
    let (fleet, timeouts) = snapshot.stored.as_ref().map_err(Clone::clone)?;
    Ok(FleetOverview {
        fleet: node.settings.fleet.clone(),
        at: fleet.at,
        attention: attention::list(node, fleet, timeouts, &snapshot.queues),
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
async fn get(State(node): Shared) -> ApiResult<Json<FleetOverview>> {
    current(&node).await.map(Json)
}
