//! What a command waits for inside the worker, once it has been claimed: a slot, and memory for a large message.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::lock;

/// The most bytes of large messages in memory: once for ordinary commands, and once for heavy ones.
const LARGE_BYTES: usize = 64 * 1024 * 1024;

/// What the commands of one lease draw on.
#[derive(Clone)]
pub(crate) struct Slots {
    pub(super) slots: Arc<Resource>,
    pub(super) memory: Arc<Resource>,
    slow_type: Arc<Mutex<Option<i64>>>,
}

/// Something that commands share, and of which one type may not have all.
pub(super) struct Resource {
    all: (Arc<Semaphore>, usize),
    of_type: HashMap<i64, (Arc<Semaphore>, usize)>,
}

/// A part of a [`Resource`], which goes back when it is dropped.
pub(super) type Taken = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

impl Resource {
    fn new(amount: usize, per_type: usize, types: &[i64]) -> Arc<Self> {
        let of = |amount| (Arc::new(Semaphore::new(amount)), amount);
        let of_type = types.iter().filter(|_| per_type < amount).map(|key| (*key, of(per_type)));
        Arc::new(Self { all: of(amount), of_type: of_type.collect() })
    }

    pub fn try_take_one(&self, type_key: i64) -> Option<Taken> {
        let share = self.of_type.get(&type_key).map(|(share, _)| share.clone().try_acquire_owned()).transpose().ok()?;
        Some((self.all.0.clone().try_acquire_owned().ok()?, share))
    }

    /// The type's share comes first, so that a type which has used it up is not in the line for the rest.
    pub async fn take(&self, type_key: i64, amount: usize) -> Taken {
        let acquire = async |(semaphore, most): &(Arc<Semaphore>, usize)| {
            semaphore.clone().acquire_many_owned(amount.min(*most) as u32).await.expect("it is never closed")
        };
        let share = match self.of_type.get(&type_key) {
            Some(share) => Some(acquire(share).await),
            None => None,
        };
        (acquire(&self.all).await, share)
    }
}

impl Slots {
    /// Each of `types` gets `per_type` of the slots, and the same part of the memory.
    pub fn new(count: usize, per_type: usize, types: &[i64]) -> Self {
        let memory = Resource::new(LARGE_BYTES, LARGE_BYTES - LARGE_BYTES / count * (count - per_type), types);
        Self { slots: Resource::new(count, per_type, types), memory, slow_type: Arc::default() }
    }

    /// The same slots, for another lease.
    pub fn share(&self) -> Self {
        Self { slow_type: Arc::default(), ..self.clone() }
    }

    /// The one slot of a new permit.
    pub fn for_permit(&self) -> Self {
        Self { slots: Resource::new(1, 1, &[]), ..self.share() }
    }

    pub fn idle(&self) -> usize {
        self.slots.all.0.available_permits()
    }

    /// The type of the last command of this lease that has kept its slot for long. Nothing should be lined up behind it.
    pub fn slow_type(&self) -> Option<i64> {
        *lock(&self.slow_type)
    }

    pub(super) fn note_slow(&self, type_key: i64) {
        *lock(&self.slow_type) = Some(type_key);
    }
}
