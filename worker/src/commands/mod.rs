//! Commands.

use std::sync::Arc;

use ackwell_store::Result;
use tokio::task::JoinSet;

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
pub(crate) async fn register(_: &Node) -> Result<()> {
    Ok(())
}

#[derive(Default)]
pub(crate) struct Registry;

impl Registry {
    pub fn types(&self) -> Vec<String> {
        Vec::new()
    }

    pub fn unreachable_types(&self) -> Vec<String> {
        Vec::new()
    }
}
