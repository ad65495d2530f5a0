//! Work that one worker does at a time. The heartbeat takes and renews the leases.

use std::{collections::BTreeSet, sync::Mutex};

use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use super::lock;

#[derive(Default)]
pub(crate) struct Duties {
    offered: Mutex<BTreeSet<String>>,
    /// The duties that the last heartbeat brought, and until when they are certain.
    held: watch::Sender<(Vec<String>, Option<Instant>)>,
    pub(super) changed: Notify,
}

impl Duties {
    /// Offers to do a duty until the result is dropped.
    pub fn offer(&self, name: impl Into<String>) -> Duty<'_> {
        let name = name.into();
        lock(&self.offered).insert(name.clone());
        self.changed.notify_one();
        Duty { duties: self, name }
    }

    pub(super) fn offered(&self) -> Vec<String> {
        lock(&self.offered).iter().cloned().collect()
    }

    pub(super) fn granted(&self, names: Vec<String>, until: Instant) {
        self.held.send_replace((names, Some(until)));
    }
}

/// A frozen holder may still finish the step that it had begun, so every step must be safe to do twice.
pub(crate) struct Duty<'a> {
    duties: &'a Duties,
    name: String,
}

impl Duty<'_> {
    /// Waits until the duty is this worker's. Call it before every step.
    pub async fn held(&self) {
        let mut held = self.duties.held.subscribe();
        let _ = held.wait_for(|held| self.is_in(held)).await;
    }

    pub fn is_held(&self) -> bool {
        self.is_in(&self.duties.held.borrow())
    }

    fn is_in(&self, (names, until): &(Vec<String>, Option<Instant>)) -> bool {
        names.contains(&self.name) && until.is_some_and(|until| until > Instant::now())
    }
}

impl Drop for Duty<'_> {
    fn drop(&mut self) {
        lock(&self.duties.offered).remove(&self.name);
        self.duties.held.send_modify(|(names, _)| names.retain(|name| *name != self.name));
        self.duties.changed.notify_one();
    }
}
