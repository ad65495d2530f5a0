//! The limits and the retentions, in which the strictest live worker binds the fleet.

use std::sync::Arc;

use ackwell_messages::limit::Limit;
use ackwell_store::{
    Db, Result,
    fleet_settings::{self, FleetLimits, Retentions},
};
use tokio::sync::watch;

use super::Health;

#[derive(Clone)]
pub struct FleetSettings {
    /// This worker's values, which its heartbeat carries. The heavy limit is among the limits.
    pub own: Retentions,
    pub own_limits: Arc<[Limit]>,
    /// The limits in force at the last heartbeat.
    pub(crate) last_limits: watch::Sender<Vec<Limit>>,
    health: Arc<Health>,
}

impl FleetSettings {
    pub fn new(own: Retentions, own_limits: Vec<Limit>, health: Arc<Health>) -> Self {
        Self { own, last_limits: watch::Sender::new(own_limits.clone()), own_limits: own_limits.into(), health }
    }

    /// Whether the settings of workers whose heartbeats have expired still bind this one.
    pub(crate) fn counts_silent(&self) -> bool {
        !self.health.has_heard_from_fleet()
    }

    /// The longest retentions in the fleet. Read them for each use, as workers come and go.
    pub async fn in_force(&self, db: &mut Db) -> Result<Retentions> {
        fleet_settings::in_force(db, &self.own, self.counts_silent()).await
    }

    /// What the other workers and the operators say about limits.
    pub async fn limits(&self, db: &mut Db) -> Result<FleetLimits> {
        fleet_settings::limits(db, self.counts_silent()).await
    }

    pub(super) fn note_limits(&self, fleet: &FleetLimits) {
        let in_force = fleet.in_force(&self.own_limits);
        self.last_limits.send_if_modified(|last| std::mem::replace(last, in_force) != *last);
    }
}
