//! Saga timeouts: the projection of endpoints' reports, and operators' requests.

pub(crate) mod actions;
pub(crate) mod bulk;
mod commands;
mod events;
pub(crate) mod overview;
pub(crate) mod params;
pub(crate) mod queries;
mod reports;
pub(crate) mod routes;
mod upkeep;
pub(crate) mod views;

use std::sync::Arc;

use ackwell_engine::ingest::Ingest;
use tokio::task::JoinSet;

use crate::{features::queues::Role, runtime::Node};

pub(crate) use self::{
    bulk::{CANCEL, RESCHEDULE, TRIGGER},
    commands::handlers,
    routes::routes,
    upkeep::{failures_arrived, requests_undeliverable, sweep},
};

/// Starts tasks that end by themselves once the worker is stopping.
pub(crate) fn spawn(node: &Arc<Node>, ingest: &Ingest, tasks: &mut JoinSet<()>) {
    if node.settings.timeouts.ingest {
        ingest.spawn(
            tasks,
            crate::features::queues::source(&node.settings, &node.settings.queues.reports, Role::Reports),
            reports::Reports(node.clone()),
        );
    }
}
