//! The back-pressure of the heavy queue.
//!
//! A worker's pool is the commands that it has taken from that queue and whose first run has not ended. They wait in the
//! store like all others, and any worker may run them. Those of a type that is paused, is unavailable or has a named limit
//! do not count, so they keep no others in the queue.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_store::{Store, notify::Topic, queue, within};
use prometheus_client::metrics::counter::Counter;
use uuid::Uuid;

use crate::{base::Signals, handler::Registry};

const COUNT_TIMEOUT: Duration = Duration::from_secs(2);

/// How often a full pool is counted. It is also counted whenever a permit is given back.
const RECOUNT_EVERY: Duration = Duration::from_millis(250);

pub(crate) struct Pool {
    pub limit: usize,
    pub worker: Uuid,
    pub store: Store,
    pub registry: Arc<Registry>,
    pub signals: Arc<Signals>,
    pub nacks: Counter,
    /// The last count, plus the places that were taken since.
    pub size: AtomicUsize,
}

impl Pool {
    /// If the store cannot tell, the last size stands, which is too high if anything.
    pub(super) async fn measure(&self) {
        let types = self.registry.keys(|own| own.is_pooled());
        let count =
            async { queue::pool_size(&mut *self.store.connection().await?, self.worker, &types, self.limit).await };
        if let Ok(size) = within(COUNT_TIMEOUT, count).await {
            self.size.store(size, Relaxed);
        }
    }

    pub(super) fn take_place(&self) -> bool {
        self.size.fetch_update(Relaxed, Relaxed, |size| (size < self.limit).then_some(size + 1)).is_ok()
    }

    pub(super) async fn half_empty(&self) {
        let mut freed = self.signals.subscribe(Topic::Permits);
        loop {
            self.measure().await;
            if self.size.load(Relaxed) <= self.limit / 2 {
                return;
            }
            freed.wait(RECOUNT_EVERY).await;
        }
    }
}
