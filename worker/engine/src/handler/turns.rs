//! Who gets the handlers' connections next: first come, first served. The pool's own wait would end in an error, which
//! could not be told from an outage.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use ackwell_store::commands::LeaseId;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::OwnTransaction;
use crate::base::lock;

pub struct Turns {
    connections: Arc<Semaphore>,
    /// Those that wait, in order. One with no lease needs a connection from the pool.
    line: Mutex<VecDeque<(Option<LeaseId>, oneshot::Sender<OwnTransaction>)>>,
}

pub(super) enum Turn {
    /// One of the pool's connections is free.
    Fresh(OwnedSemaphorePermit),
    Inherited(OwnTransaction),
}

/// The command that is first in line. The commit before it can begin its transaction in the same round trip.
pub struct Successor {
    pub lease: LeaseId,
    heir: oneshot::Sender<OwnTransaction>,
}

impl Turns {
    pub(super) fn new(connections: usize) -> Self {
        Self { connections: Arc::new(Semaphore::new(connections)), line: Mutex::default() }
    }

    /// Waits until one of the pool's connections is free.
    pub async fn take(&self) -> OwnedSemaphorePermit {
        let _place = self.line_up(None);
        self.free().await
    }

    pub(super) async fn take_or_inherit(&self, lease: LeaseId) -> Turn {
        if let Ok(turn) = self.connections.clone().try_acquire_owned() {
            return Turn::Fresh(turn);
        }
        tokio::select! {
            biased;
            Ok(begun) = self.line_up(Some(lease)) => Turn::Inherited(begun),
            turn = self.free() => Turn::Fresh(turn),
        }
    }

    pub(super) fn successor(&self) -> Option<Successor> {
        let mut line = lock(&self.line);
        while line.pop_front_if(|(_, heir)| heir.is_closed()).is_some() {}
        let lease = line.front()?.0?;
        line.pop_front().map(|(_, heir)| Successor { lease, heir })
    }

    async fn free(&self) -> OwnedSemaphorePermit {
        self.connections.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// The place lasts until the receiver is dropped.
    fn line_up(&self, lease: Option<LeaseId>) -> oneshot::Receiver<OwnTransaction> {
        let (heir, inheritance) = oneshot::channel();
        let mut line = lock(&self.line);
        if line.len() == line.capacity() {
            line.retain(|(_, heir)| !heir.is_closed());
        }
        line.push_back((lease, heir));
        inheritance
    }
}

impl Successor {
    pub(super) fn inherit(self, begun: OwnTransaction) {
        let _ = self.heir.send(begun);
    }
}

#[cfg(test)]
mod tests {
    use ackwell_store::commands::{Epoch, Seq};

    use super::*;

    #[test]
    fn no_successor_overtakes_a_batch_and_none_has_stopped_waiting() {
        let (turns, lease) = (Turns::new(0), |seq| Some(LeaseId { seq: Seq(seq), epoch: Epoch(1) }));
        let [gone, _first, batch, _second] = [lease(1), lease(2), None, lease(3)].map(|lease| turns.line_up(lease));
        let next = || turns.successor().map(|successor| successor.lease);
        drop(gone);
        assert_eq!([next(), next()], [lease(2), None]);
        drop(batch);
        assert_eq!([next(), next()], [lease(3), None]);
    }
}
