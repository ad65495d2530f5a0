//! Schedules: messages that the fleet sends at the times of a cron line.
//!
//! Each worker stores its definitions when it starts. The workers that have a schedule all watch it, and whichever gets
//! the lock on its row asks the pure [`rule`] what is due, and sends that in the same transaction.

mod declared;
mod feature;
mod routes;
mod rule;
mod schedule;
mod settings;
mod ticker;
mod timetable;
pub(crate) mod views;

pub(crate) use self::{
    declared::{Declared, declare},
    settings::{ScheduleSettings, declared},
};
pub use self::{
    rule::{CatchUp, Overlap},
    schedule::Schedule,
};

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use ackwell_engine::base::{Health, Identity};
use ackwell_store::Store;

use self::feature::{Feature, Metrics};
use crate::features::parts::Parts;

pub(crate) struct Schedules {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub health: Arc<Health>,
    pub commands_retention: Duration,
    /// This worker's own.
    pub declared: Vec<Declared>,
}

impl Schedules {
    pub fn install(self, parts: &mut Parts) {
        let Self { store, identity, health, commands_retention, declared } = self;
        let metrics = Metrics::new(&mut parts.metrics, &declared);
        let own = declared.iter().map(|schedule| schedule.definition.name.clone()).collect();
        let feature = Arc::new(Feature {
            store,
            identity,
            health,
            own,
            commands_retention,
            metrics,
            dispatcher: OnceLock::new(),
        });
        parts.serve(routes::routes(), feature.clone());
        parts.dispatch(move |dispatcher| {
            feature.dispatcher.get_or_init(|| dispatcher);
            ticker::start(feature, declared)
        });
    }
}
