//! A transaction of the handler's own.

use std::ops::{Deref, DerefMut};

use ackwell_store::{
    Tx,
    commands::{self, LeaseId},
};
use sqlx::PgConnection;
use tokio::sync::{OwnedMappedMutexGuard, OwnedSemaphorePermit};

use super::{Database, Problem};

/// The open transaction of one command, and its place among the handlers' connections.
pub(crate) struct OwnTransaction {
    pub tx: Tx,
    _turn: OwnedSemaphorePermit,
    /// A heavy command's place in the share that those may have.
    pub heavy_turn: Option<OwnedSemaphorePermit>,
}

impl OwnTransaction {
    pub async fn begin(database: &Database, lease: LeaseId) -> Result<Self, Problem> {
        let turn = database.turn().await;
        let begun = ackwell_store::within(std::time::Duration::from_secs(15), async {
            Ok(commands::begin_own(&database.store, lease).await?)
        });
        Ok(Self { tx: begun.await.map_err(|error| Problem::Outage(error.to_string()))?, _turn: turn, heavy_turn: None })
    }
}

/// The use of a command's transaction, from [`Context::transaction`](crate::Context::transaction). Give sqlx
/// `&mut *transaction`.
///
/// It has no `commit`: it commits with the command's completion, or not at all.
pub struct Transaction(pub(super) OwnedMappedMutexGuard<Option<OwnTransaction>, PgConnection>);

impl Deref for Transaction {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.0
    }
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
