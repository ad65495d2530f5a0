//! Bounds the memory that handlers' replies and effects files take in one worker.
//!
//! A large reply needs room twice: to be read, and then for its effects until they have committed. It asks for each in
//! one piece and in that order, and a commit asks for neither, so the waits cannot form a circle.

use std::sync::Arc;

use ackwell_engine::handler::Context;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Up to this size a reply needs no room, so it never waits for a large or slow one.
pub(super) const SMALL_BYTES: usize = 256 * 1024;

const READING_BYTES: usize = 64 * 1024 * 1024;

/// It is the smaller of the two, as a commit makes copies of what it writes.
const EFFECTS_BYTES: usize = 24 * 1024 * 1024;

/// It is shared by all HTTP and program handlers.
#[derive(Clone)]
pub(super) struct Memory {
    pub reading: Budget,
    pub effects: Budget,
}

impl Default for Memory {
    fn default() -> Self {
        let budget = |bytes| Budget { total: bytes, free: Arc::new(Semaphore::new(bytes)) };
        Self { reading: budget(READING_BYTES), effects: budget(EFFECTS_BYTES) }
    }
}

#[derive(Clone)]
pub(super) struct Budget {
    total: usize,
    free: Arc<Semaphore>,
}

/// Room in a [`Budget`], which is given back when this is dropped.
#[derive(Default)]
pub(super) struct Reservation {
    pub permit: Option<OwnedSemaphorePermit>,
    pub has_waited: bool,
}

impl Budget {
    /// The wait does not count towards the run's timeout. More than the whole budget waits until all of it is free.
    pub async fn reserve(&self, bytes: usize, context: &Context) -> Reservation {
        if bytes <= SMALL_BYTES {
            return Reservation::default();
        }
        let bytes = bytes.min(self.total) as u32;
        if let Ok(permit) = self.free.clone().try_acquire_many_owned(bytes) {
            return Reservation { permit: Some(permit), has_waited: false };
        }
        let _waiting = context.waiting();
        Reservation { permit: self.free.clone().acquire_many_owned(bytes).await.ok(), has_waited: true }
    }
}
