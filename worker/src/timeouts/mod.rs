//! Saga timeouts: the projection of endpoints' reports, and operators' requests.

pub(crate) mod actions;
pub(crate) mod bulk;
mod commands;
mod news;
pub(crate) mod overview;
pub(crate) mod params;
pub(crate) mod queries;
mod reports;
mod routes;
pub(crate) mod shapes;
mod upkeep;

use std::sync::Arc;

use tokio::task::JoinSet;

pub(crate) use self::{
    bulk::{CANCEL, RESCHEDULE, TRIGGER},
    commands::handlers,
    routes::routes,
    upkeep::{failures_arrived, requests_undeliverable, sweep},
};
use crate::{intake, queues::Role, runtime::Node};

/// Starts tasks that end by themselves once the worker is stopping.
pub(crate) fn spawn(node: &Arc<Node>, tasks: &mut JoinSet<()>) {
    if node.settings.timeouts.ingest {
        intake::spawn(tasks, node, &node.settings.queues.reports, Role::Reports, reports::Reports(node.clone()));
    }
}
