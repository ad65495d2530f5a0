//! What the background tasks of streams work with.

use std::{sync::Arc, time::Duration};

use ackwell_engine::{
    base::{LeaderLeases, Signals},
    handler::Kinds,
};
use ackwell_store::Store;

/// The most streams in one step, and the most events of each.
pub(super) const STREAMS: usize = 64;
pub(super) const EVENTS: i64 = 500;

pub(super) const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);

/// In case a notification is lost.
pub(super) const POLL: Duration = Duration::from_secs(15);

pub(crate) struct Streams {
    pub store: Store,
    pub kinds: Arc<Kinds>,
    pub signals: Arc<Signals>,
    pub leader_leases: Arc<LeaderLeases>,
}
