//! Sends messages on behalf of a feature.

use std::sync::Arc;

use ackwell_store::{Result, Tx, outbox::Entry};

use super::Writer;
use crate::handler::Sender;

/// Sends messages that no handler has sent, such as a schedule's tick. They take the way of a handler's own.
#[derive(Clone)]
pub struct Dispatcher(pub(crate) Arc<Writer>);

impl Dispatcher {
    pub fn sender(&self) -> &Sender {
        &self.0.environment.sender
    }

    /// Records the fleet's own commands, adds the other messages to the outbox, and commits.
    pub async fn commit(&self, tx: Tx, messages: &[Entry]) -> Result<()> {
        self.0.commit(tx, &[], messages).await.map(drop)
    }
}
