//! Who this worker is, and how it signs the failures that it reports.

use std::time::Duration;

use ackwell_messages::{
    Message, Outgoing, Route,
    failure::{Cause, Failed},
    text,
};
use ackwell_store::{
    outbox::{Entry, Purpose},
    queue::Holder,
};
use chrono::Utc;
use uuid::Uuid;

#[derive(Debug)]
pub struct Identity {
    /// The id of this process. A restart gets a new one.
    pub id: Uuid,
    pub host: String,
    pub fleet: String,
    /// The queue to which the fleet sends its own failures.
    pub failures_queue: String,
}

impl Identity {
    pub fn new(fleet: String, failures_queue: String) -> Self {
        let host = text::storable(gethostname::gethostname().as_encoded_bytes()).into_owned();
        Self { id: Uuid::now_v7(), host, fleet, failures_queue }
    }

    pub(crate) fn holder(&self, lease_duration: Duration) -> Holder<'_> {
        Holder { worker: self.id, host: &self.host, lease_duration }
    }

    /// Makes the copy of a message that failed in `queue`, addressed to the failures queue.
    pub fn failure(&self, queue: &str, message: &Message, cause: &Cause) -> Entry {
        let failed = Failed { queue, endpoint: &self.fleet, machine: &self.host, at: Utc::now(), cause };
        let route = Route::queue(&self.failures_queue);
        Entry::new(Outgoing { route, message: failed.copy(message) }, Purpose::Failure)
    }
}
