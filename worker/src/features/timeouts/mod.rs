//! Saga timeouts: the projection of endpoints' reports, and operators' requests.

mod actions;
pub(crate) mod bulk;
mod commands;
mod events;
mod feature;
pub(crate) mod overview;
mod params;
mod queries;
mod reports;
pub(crate) mod routes;
mod settings;
mod upkeep;
pub(crate) mod views;

use std::sync::Arc;

use ackwell_amqp::QueueKind;
use ackwell_engine::{
    base::{Sweep, metrics::register},
    ingest::Source,
};

use crate::features::{parts::Parts, queues::Queues};

pub(crate) use self::{
    feature::Timeouts,
    overview::counts,
    reports::reports_arrived,
    settings::TimeoutSettings,
    upkeep::{failures_arrived, undeliverable},
};

impl Timeouts {
    pub fn install(self, queues: &Queues, parts: &mut Parts) -> Arc<Self> {
        let feature = Arc::new(self);
        parts.serve(routes::routes(), feature.clone());
        parts.handlers.extend(commands::handlers(&feature));
        parts.job_kinds.add(&[bulk::RESCHEDULE, bulk::TRIGGER, bulk::CANCEL], feature.clone());
        let shortest_wait = feature.settings.operation_timeout.min(feature.settings.overdue_after);
        parts.sweeps.push(Sweep::new("timeouts", shortest_wait, feature.clone(), upkeep::sweep).promptly());
        let retention = feature.fleet_settings.own.errors_retention;
        parts.sweeps.push(Sweep::new("old timeouts", retention, feature.clone(), upkeep::expire));
        let other_traffic =
            register(&mut parts.metrics, "other_traffic", "Messages on the reports queue that are not reports");
        if feature.settings.ingest {
            let queue = &queues.reports;
            let source = Source::new(queue, queues.shared(queue, "queues.reports", QueueKind::Plain)).requeue(2, queue);
            parts.consume("reports", source, reports::Reports { feature: feature.clone(), other_traffic });
        }
        feature
    }
}
