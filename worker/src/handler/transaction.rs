//! A transaction of the handler's own.

use std::{
    ops::{Deref, DerefMut},
    pin::pin,
    time::Duration,
};

use ackwell_store::{
    Tx,
    commands::{self, LeaseId},
    within,
};
use futures_util::FutureExt;
use sqlx::PgConnection;
use tokio::{
    sync::{OwnedMappedMutexGuard, OwnedSemaphorePermit, oneshot},
    time::Instant,
};

use super::{Database, Problem};
use crate::runtime::lock;

/// For this long a connection may pass straight from one command to the next. Then it goes back to the pool, which
/// checks it, and to whatever has waited longest.
const HAND_ON_FOR: Duration = Duration::from_millis(100);

/// The open transaction of one command, and its place among the handlers' connections.
pub(crate) struct OwnTransaction {
    pub tx: Tx,
    _turn: OwnedSemaphorePermit,
    turn_began: Instant,
    /// A heavy command's place in the share that those may have.
    pub heavy_turn: Option<OwnedSemaphorePermit>,
}

/// A command that waits for a connection. The commit before it can begin its transaction in the same round trip.
pub(crate) struct Successor {
    pub lease: LeaseId,
    heir: oneshot::Sender<OwnTransaction>,
}

impl OwnTransaction {
    pub async fn begin(database: &Database, lease: LeaseId) -> Result<Self, Problem> {
        let mut turn = pin!(database.turn());
        let turn = match (&mut turn).now_or_never() {
            Some(turn) => turn,
            None => tokio::select! {
                biased;
                Ok(inherited) = Successor::line_up(database, lease) => return Ok(inherited),
                turn = turn => turn,
            },
        };
        let turn_began = Instant::now();
        let begun = within(Duration::from_secs(15), async { Ok(commands::begin_own(&database.store, lease).await?) });
        let tx = begun.await.map_err(|error| Problem::Outage(error.to_string()))?;
        Ok(Self { tx, _turn: turn, turn_began, heavy_turn: None })
    }

    /// The command that should have this connection next, if one is waiting.
    pub fn successor(&self, database: &Database) -> Option<Successor> {
        if self.turn_began.elapsed() > HAND_ON_FOR {
            return None;
        }
        let mut successors = lock(&database.successors);
        std::iter::from_fn(|| successors.pop_front()).find(|successor| !successor.heir.is_closed())
    }
}

impl Successor {
    fn line_up(database: &Database, lease: LeaseId) -> oneshot::Receiver<OwnTransaction> {
        let (heir, inheritance) = oneshot::channel();
        let mut successors = lock(&database.successors);
        if successors.len() == successors.capacity() {
            successors.retain(|successor| !successor.heir.is_closed());
        }
        successors.push_back(Self { lease, heir });
        inheritance
    }

    /// `begun` is this command's transaction by now. It is rolled back if the command has stopped waiting.
    pub fn inherit(self, begun: OwnTransaction) {
        let _ = self.heir.send(OwnTransaction { heavy_turn: None, ..begun });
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
