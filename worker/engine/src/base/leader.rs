//! Leader leases, for work that only one worker of the fleet does at a time. The heartbeat takes and renews them.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use super::lock;

#[derive(Default)]
pub struct LeaderLeases {
    offered: Mutex<BTreeSet<String>>,
    /// The leases that the last heartbeat was granted, and the time until which they are certainly valid.
    held: watch::Sender<(Vec<String>, Option<Instant>)>,
    pub(super) changed: Notify,
}

impl LeaderLeases {
    /// Competes for the lease of this name until the result is dropped.
    pub fn offer(&self, name: impl Into<String>) -> LeaderLease<'_> {
        let name = name.into();
        lock(&self.offered).insert(name.clone());
        self.changed.notify_one();
        LeaderLease { leases: self, name }
    }

    pub(super) fn offered(&self) -> Vec<String> {
        lock(&self.offered).iter().cloned().collect()
    }

    pub(super) fn granted(&self, names: Vec<String>, until: Instant) {
        self.held.send_replace((names, Some(until)));
    }
}

/// A frozen holder may still finish the step that it had begun, so every step must be safe to do twice.
pub struct LeaderLease<'a> {
    leases: &'a LeaderLeases,
    name: String,
}

impl LeaderLease<'_> {
    /// Waits until this worker holds the lease. Call it before every step.
    pub async fn held(&self) {
        let mut held = self.leases.held.subscribe();
        let _ = held.wait_for(|held| self.is_in(held)).await;
    }

    /// Waits until this worker no longer holds the lease.
    pub(crate) async fn lost(&self) {
        while self.is_held() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub fn is_held(&self) -> bool {
        self.is_in(&self.leases.held.borrow())
    }

    fn is_in(&self, (names, until): &(Vec<String>, Option<Instant>)) -> bool {
        names.contains(&self.name) && until.is_some_and(|until| until > Instant::now())
    }
}

impl Drop for LeaderLease<'_> {
    fn drop(&mut self) {
        lock(&self.leases.offered).remove(&self.name);
        self.leases.held.send_modify(|(names, _)| names.retain(|name| *name != self.name));
        self.leases.changed.notify_one();
    }
}
