//! How the parts of one worker tell its scheduler of work: now, or at a time.

use std::{
    collections::HashSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_store::queue::Group;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::lock;

/// The groups that may have gained a command to claim since the scheduler last asked.
#[derive(Default)]
pub(crate) struct Runnable {
    groups: Mutex<HashSet<Group>>,
    changed: Notify,
    is_idle: AtomicBool,
}

impl Runnable {
    pub fn add(&self, groups: impl IntoIterator<Item = Group>) {
        let mut known = lock(&self.groups);
        known.extend(groups);
        if !known.is_empty() {
            self.changed.notify_one();
        }
    }

    pub fn take(&self) -> HashSet<Group> {
        std::mem::take(&mut lock(&self.groups))
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Says whether the worker has no ordinary command in hand.
    pub fn set_idle(&self, is_idle: bool) {
        self.is_idle.store(is_idle, Relaxed);
    }

    /// Whether the worker is idle, and so will claim one more command at once. Only one caller is told so.
    pub fn take_idle(&self) -> bool {
        self.is_idle.swap(false, Relaxed)
    }
}

/// Brings the worker's next look at the queue forward.
#[derive(Default)]
pub(crate) struct Alarm {
    at: Mutex<Option<Instant>>,
    changed: Notify,
}

impl Alarm {
    pub fn ring_in(&self, delay: Duration) {
        let (mut at, wanted) = (lock(&self.at), Instant::now() + delay);
        if at.is_none_or(|at| wanted < at) {
            *at = Some(wanted);
            self.changed.notify_one();
        }
    }

    pub async fn rung(&self) {
        loop {
            let at = *lock(&self.at);
            let Some(at) = at else { return };
            if timeout_at(at, self.changed.notified()).await.is_err() {
                *lock(&self.at) = None;
            }
        }
    }
}
