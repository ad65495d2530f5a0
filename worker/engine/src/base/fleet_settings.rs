//! The heavy limit and the retentions, in which the strictest live worker binds the fleet.

use std::sync::Arc;

use ackwell_store::{
    Db, Result,
    fleet_settings::{self, BindingSettings},
};

use super::Health;

#[derive(Clone)]
pub struct FleetSettings {
    /// This worker's values, which its heartbeat carries.
    pub own: BindingSettings,
    health: Arc<Health>,
}

impl FleetSettings {
    pub fn new(own: BindingSettings, health: Arc<Health>) -> Self {
        Self { own, health }
    }

    /// The lowest limit and the longest retentions in the fleet. Read them for each use, as workers come and go.
    pub async fn in_force(&self, db: &mut Db) -> Result<BindingSettings> {
        fleet_settings::in_force(db, &self.own, !self.health.has_heard_from_fleet()).await
    }
}
