//! A transaction of the handler's own.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use ackwell_store::{
    Tx,
    commands::{self, LeaseId},
    within,
};
use sqlx::PgConnection;
use tokio::{
    sync::{OwnedMappedMutexGuard, OwnedSemaphorePermit},
    time::Instant,
};

use super::{
    Database, Problem,
    turns::{Successor, Turn},
};

/// For this long a connection may pass straight from one command to the next. Then it goes back to the pool, which
/// checks it. An inherited transaction's `now()` is that of the commit before it, so this also bounds how early that is.
const HAND_ON_FOR: Duration = Duration::from_millis(100);

/// The open transaction of one command, and its place among the handlers' connections.
pub struct OwnTransaction {
    pub tx: Tx,
    _turn: OwnedSemaphorePermit,
    turn_began: Instant,
    /// A heavy command's place in the share that those may have.
    pub heavy_turn: Option<OwnedSemaphorePermit>,
}

impl OwnTransaction {
    pub async fn begin(database: &Database, lease: LeaseId) -> Result<Self, Problem> {
        let turn = match database.turns.take_or_inherit(lease).await {
            Turn::Inherited(begun) => return Ok(begun),
            Turn::Fresh(turn) => turn,
        };
        let turn_began = Instant::now();
        let begun = within(Duration::from_secs(15), async { Ok(commands::begin_own(&database.store, lease).await?) });
        let tx = begun.await.map_err(|error| Problem::Outage(error.to_string()))?;
        Ok(Self { tx, _turn: turn, turn_began, heavy_turn: None })
    }

    /// The command whose transaction should begin with this one's commit, if one is waiting.
    pub fn successor(&self, database: &Database) -> Option<Successor> {
        (self.turn_began.elapsed() < HAND_ON_FOR).then(|| database.turns.successor()).flatten()
    }

    /// This is the successor's transaction by now. It is rolled back if it is late, or no longer waited for.
    pub fn hand_on(self, successor: Successor) {
        if self.turn_began.elapsed() < HAND_ON_FOR * 2 {
            successor.inherit(Self { heavy_turn: None, ..self });
        }
    }
}

/// The use of a command's transaction, from [`Context::transaction`](super::Context::transaction). Give sqlx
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
