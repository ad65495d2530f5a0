//! Who gets the handlers' connections next: first come, first served. The pool's own wait would end in an error, which
//! could not be told from an outage.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_store::{
    Tx,
    queue::{self, LeaseId},
    within,
};
use sqlx::PgPool;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::Instant,
};

use super::{Effects, Problem};
use crate::base::{acquire, lock};

const BEGIN_TIMEOUT: Duration = Duration::from_secs(15);

/// For this long a connection may pass straight from one command to the next. Then it goes back to the pool, which
/// checks it. An inherited transaction's `now()` is that of the commit before it, so this also bounds how early that is.
const HAND_ON_FOR: Duration = Duration::from_millis(100);

pub struct Connections {
    pool: PgPool,
    free: Arc<Semaphore>,
    /// The share that heavy commands may have, which leaves some for ordinary ones.
    heavy_share: Arc<Semaphore>,
    /// Those that wait, in order. One with no lease needs a connection from the pool.
    line: Mutex<VecDeque<(Option<LeaseId>, oneshot::Sender<OwnTransaction>)>>,
}

/// The open transaction of one command.
pub struct OwnTransaction {
    pub tx: Tx,
    /// Whether Ackwell has set its own bound on idling, which only a frozen worker or a stalled link can run into.
    pub(crate) is_bookkeeping: bool,
    _connection: OwnedSemaphorePermit,
    connected_at: Instant,
    _heavy_share: Option<OwnedSemaphorePermit>,
}

impl OwnTransaction {
    /// Fails if the handler has ended the transaction, as each further statement would then commit by itself.
    pub async fn check_open(&mut self) -> Result<(), Problem> {
        let has_ended = queue::own_has_ended(&mut self.tx).await.map_err(Problem::of_handler)?;
        if has_ended { Err(Problem::transaction_ended()) } else { Ok(()) }
    }

    pub async fn run_statements(&mut self, effects: &Effects) -> Result<(), Problem> {
        for statement in &effects.statements {
            statement.execute(&mut self.tx).await.map_err(Problem::of_statement)?;
        }
        Ok(())
    }
}

impl Connections {
    pub fn new(pool: PgPool) -> Self {
        let count = pool.options().get_max_connections() as usize;
        let [free, heavy_share] = [count, (count - (count / 4).max(1)).max(1)].map(Semaphore::new).map(Arc::new);
        Self { pool, free, heavy_share, line: Mutex::default() }
    }

    /// Waits until one of the pool's connections is free, for a transaction that several commands share.
    pub(crate) async fn reserve(&self) -> OwnedSemaphorePermit {
        let _place = self.line_up(None);
        acquire(&self.free).await
    }

    pub async fn begin(&self, lease: LeaseId, is_heavy: bool) -> Result<OwnTransaction, Problem> {
        let _heavy_share = if is_heavy { Some(acquire(&self.heavy_share).await) } else { None };
        let _connection = match self.free.clone().try_acquire_owned() {
            Ok(connection) => connection,
            Err(_) => tokio::select! {
                biased;
                Ok(inherited) = self.line_up(Some(lease)) => return Ok(OwnTransaction { _heavy_share, ..inherited }),
                connection = acquire(&self.free) => connection,
            },
        };
        let connected_at = Instant::now();
        let begun = within(BEGIN_TIMEOUT, async { Ok(queue::begin_own(&self.pool, lease).await?) });
        let tx = begun.await.map_err(|error| Problem::Outage(error.to_string()))?;
        Ok(OwnTransaction { tx, is_bookkeeping: false, _connection, connected_at, _heavy_share })
    }

    /// Commits. If a command is first in line, its transaction begins in the same round trip.
    pub async fn commit(&self, mut own: OwnTransaction) -> Result<(), sqlx::Error> {
        let successor = (own.connected_at.elapsed() < HAND_ON_FOR).then(|| self.successor()).flatten();
        let Some((lease, successor)) = successor else { return own.tx.commit().await };
        queue::commit_and_begin(&mut own.tx, lease).await?;
        // The new transaction is rolled back if it is late, or no longer waited for.
        if own.connected_at.elapsed() < HAND_ON_FOR * 2 {
            let _ = successor.send(OwnTransaction { is_bookkeeping: false, _heavy_share: None, ..own });
        }
        Ok(())
    }

    /// Whether anyone is waiting for a connection.
    pub(crate) fn are_awaited(&self) -> bool {
        lock(&self.line).iter().rev().any(|(_, waiter)| !waiter.is_closed())
    }

    fn successor(&self) -> Option<(LeaseId, oneshot::Sender<OwnTransaction>)> {
        let mut line = lock(&self.line);
        while line.pop_front_if(|(_, waiter)| waiter.is_closed()).is_some() {}
        let lease = line.front()?.0?;
        line.pop_front().map(|(_, waiter)| (lease, waiter))
    }

    /// The place lasts until the receiver is dropped.
    fn line_up(&self, lease: Option<LeaseId>) -> oneshot::Receiver<OwnTransaction> {
        let (waiter, inherited) = oneshot::channel();
        let mut line = lock(&self.line);
        if line.len() == line.capacity() {
            line.retain(|(_, waiter)| !waiter.is_closed());
        }
        line.push_back((lease, waiter));
        inherited
    }
}

#[cfg(test)]
mod tests {
    use ackwell_store::queue::{Epoch, Seq};

    use super::*;

    #[tokio::test]
    async fn no_successor_overtakes_a_batch_and_none_has_stopped_waiting() {
        let connections = Connections::new(PgPool::connect_lazy("postgres://unused").unwrap());
        let lease = |seq| Some(LeaseId { seq: Seq(seq), epoch: Epoch(1) });
        let [gone, _first, batch, _second] =
            [lease(1), lease(2), None, lease(3)].map(|lease| connections.line_up(lease));
        let next = || connections.successor().map(|(lease, _)| lease);
        drop(gone);
        assert_eq!([next(), next()], [lease(2), None]);
        drop(batch);
        assert_eq!([next(), next()], [lease(3), None]);
    }

    #[tokio::test]
    async fn connections_are_awaited_until_the_last_waiter_has_left() {
        let connections = Connections::new(PgPool::connect_lazy("postgres://unused").unwrap());
        let [first, second] = [None, None].map(|lease| connections.line_up(lease));
        drop(second);
        assert!(connections.are_awaited());
        drop(first);
        assert!(!connections.are_awaited());
    }
}
