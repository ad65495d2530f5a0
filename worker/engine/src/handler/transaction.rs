//! A transaction of the handler's own.

use std::ops::{Deref, DerefMut};

use sqlx::PgConnection;
use tokio::sync::OwnedMappedMutexGuard;

use super::OwnTransaction;

/// The use of a command's transaction, from [`Context::transaction`](super::Context::transaction). Give sqlx
/// `&mut *transaction`.
///
/// It has no `commit`: it commits with the command's completion, or not at all.
pub struct Transaction(pub(super) OwnedMappedMutexGuard<Option<OwnTransaction>, OwnTransaction>);

impl Deref for Transaction {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.0.tx
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.0.tx
    }
}

impl std::fmt::Debug for Transaction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
