//! What a command waits for inside the worker, once it has been claimed: its permits, a slot, the time of its token, and
//! memory for a large message.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

use crate::base::{acquire, lock};

/// The most bytes of large messages in memory: once for ordinary commands, and once for heavy ones.
const LARGE_BYTES: usize = 64 * 1024 * 1024;

/// What the commands of one lease draw on.
#[derive(Clone)]
pub(crate) struct Slots {
    slots: Arc<Resource>,
    pub(super) memory: Arc<Resource>,
    pub(super) is_heavy: bool,
    /// The leases of one group and tenant pass this one at a time on their way to a slot. So the line for the slots has
    /// only one of each, and a newcomer is not behind all that a backlog has lined up.
    turnstile: Arc<Semaphore>,
    /// One for each permit, in the same order for all leases. Leases that share a permit take turns through it.
    permits: Vec<Arc<Semaphore>>,
    pub(super) window: Option<StartWindow>,
    slow_type: Arc<Mutex<Option<i64>>>,
}

/// When a command under a rate may start. If it misses that, it needs another token.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StartWindow {
    pub opens: Instant,
    pub closes: Instant,
    /// How long before that it takes its slot.
    pub lead: Duration,
}

/// Something that commands share, and of which one type may not have all.
pub(super) struct Resource {
    all: (Arc<Semaphore>, usize),
    of_type: HashMap<i64, (Arc<Semaphore>, usize)>,
}

/// A part of a [`Resource`], which goes back when it is dropped.
pub(super) type Taken = (OwnedSemaphorePermit, Option<OwnedSemaphorePermit>);

/// A slot, and a turn with each of the lease's permits.
pub(super) type Slot = (Taken, Vec<OwnedSemaphorePermit>);

impl Resource {
    fn new(amount: usize, per_type: usize, types: &[i64]) -> Arc<Self> {
        let of = |amount| (Arc::new(Semaphore::new(amount)), amount);
        let of_type = types.iter().filter(|_| per_type < amount).map(|key| (*key, of(per_type)));
        Arc::new(Self { all: of(amount), of_type: of_type.collect() })
    }

    fn try_take_one(&self, type_key: i64) -> Option<Taken> {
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
        Self {
            slots: Resource::new(count, per_type, types),
            memory: Resource::new(LARGE_BYTES, LARGE_BYTES - LARGE_BYTES / count * (count - per_type), types),
            is_heavy: false,
            turnstile: Arc::new(Semaphore::new(1)),
            permits: Vec::new(),
            window: None,
            slow_type: Arc::default(),
        }
    }

    /// Those of heavy commands.
    pub fn heavy(count: usize) -> Self {
        Self { is_heavy: true, ..Self::new(count, count, &[]) }
    }

    /// The same slots, for another lease.
    pub fn share(&self, turnstile: Arc<Semaphore>, permits: Vec<Arc<Semaphore>>, window: Option<StartWindow>) -> Self {
        let (slots, memory, is_heavy) = (self.slots.clone(), self.memory.clone(), self.is_heavy);
        Self { slots, memory, is_heavy, turnstile, permits, window, slow_type: Arc::default() }
    }

    pub fn idle(&self) -> usize {
        self.slots.all.0.available_permits()
    }

    pub(super) fn try_take(&self, type_key: i64) -> Option<Slot> {
        let permits =
            self.permits.iter().map(|permit| permit.clone().try_acquire_owned().ok()).collect::<Option<_>>()?;
        Some((self.slots.try_take_one(type_key)?, permits))
    }

    /// The permits come first, so that a command which waits for one has no slot.
    pub(super) async fn take(&self, type_key: i64) -> Slot {
        let mut permits = Vec::new();
        for permit in &self.permits {
            permits.push(acquire(permit).await);
        }
        let _turn = acquire(&self.turnstile).await;
        (self.slots.take(type_key, 1).await, permits)
    }

    /// The type of the last command of this lease that has kept its slot for long. Nothing should be lined up behind it.
    pub fn slow_type(&self) -> Option<i64> {
        *lock(&self.slow_type)
    }

    pub(super) fn note_slow(&self, type_key: i64) {
        *lock(&self.slow_type) = Some(type_key);
    }
}
