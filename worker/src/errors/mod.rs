//! The error queue: failures and their replay.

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

/// Reopens the failures of these replays, each with its reason.
pub(crate) async fn replays_undeliverable(_: &Node, _: &mut Db, _: &[(Uuid, String)]) -> Result<()> {
    Ok(())
}

/// Stores failed messages that the error queue would not take.
pub(crate) async fn store_directly(_: &Node, _: &mut Db, _: &[ackwell_messages::Message]) -> Result<()> {
    Ok(())
}
