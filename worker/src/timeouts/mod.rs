//! Saga timeouts: the projection of endpoints' reports, and operators' requests.

use std::sync::Arc;

use ackwell_store::{Db, Result};
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::{api::Routes, runtime::Node};

/// Starts tasks that end by themselves once the worker is stopping.
pub(crate) fn spawn(_: &Arc<Node>, _: &mut JoinSet<()>) {}

pub(crate) fn routes() -> Routes {
    Routes::default()
}

/// One bounded step of upkeep. Returns whether there is more to do.
pub(crate) async fn sweep(_: &Node) -> Result<bool> {
    Ok(false)
}

/// Ends these operations, each with its reason.
pub(crate) async fn requests_undeliverable(_: &Node, _: &mut Db, _: &[(Uuid, String)]) -> Result<()> {
    Ok(())
}
