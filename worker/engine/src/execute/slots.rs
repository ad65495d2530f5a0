//! What a command waits for inside the worker, once it has been claimed.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::acquire;

/// The most bytes of large messages in memory: once for ordinary commands, and once for heavy ones.
const LARGE_BYTES: usize = 64 * 1024 * 1024;

/// The places in which the handlers of one lease may run.
#[derive(Clone)]
pub(crate) struct Slots {
    all: Arc<Semaphore>,
    /// The share of them that each type may have, if that is not all.
    of_type: Arc<HashMap<i64, Arc<Semaphore>>>,
    large_bytes: Arc<Semaphore>,
    is_slow: Arc<AtomicBool>,
}

/// The right to run one handler.
pub(super) type Slot = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

impl Slots {
    pub fn new(count: usize, per_type: usize, types: &[i64]) -> Self {
        let shares = types.iter().filter(|_| per_type < count).map(|key| (*key, Arc::new(Semaphore::new(per_type))));
        Self {
            all: Arc::new(Semaphore::new(count)),
            of_type: Arc::new(shares.collect()),
            large_bytes: Arc::new(Semaphore::new(LARGE_BYTES)),
            is_slow: Arc::default(),
        }
    }

    /// The same slots, for another lease.
    pub fn share(&self) -> Self {
        Self { is_slow: Arc::default(), ..self.clone() }
    }

    /// The one slot of a new permit.
    pub fn for_permit(&self) -> Self {
        Self { all: Arc::new(Semaphore::new(1)), ..self.share() }
    }

    pub fn idle(&self) -> usize {
        self.all.available_permits()
    }

    /// Whether a command of this lease has kept its slot for long, so that nothing should be lined up behind it.
    pub fn is_slow(&self) -> bool {
        self.is_slow.load(Relaxed)
    }

    pub(super) fn note_slow(&self) {
        self.is_slow.store(true, Relaxed);
    }

    pub(super) fn try_take(&self, type_key: i64) -> Option<Slot> {
        let share = self.of_type.get(&type_key).map(|share| share.clone().try_acquire_owned()).transpose().ok()?;
        Some((self.all.clone().try_acquire_owned().ok()?, share))
    }

    pub(super) async fn take(&self, type_key: i64) -> Slot {
        let share = match self.of_type.get(&type_key) {
            Some(share) => Some(acquire(share).await),
            None => None,
        };
        (acquire(&self.all).await, share)
    }

    /// Waits until there is memory for a large message.
    pub(super) async fn reserve_memory(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        self.large_bytes.clone().acquire_many_owned(size.min(LARGE_BYTES) as u32).await.ok()
    }
}
