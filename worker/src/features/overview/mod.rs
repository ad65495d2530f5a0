//! How the whole fleet is doing: now, for Prometheus and the console, and over the last day.

mod attention;
mod scrape;
mod series;
mod settings;
mod snapshot;
mod summary;
pub(crate) mod types;

use std::sync::Arc;

use ackwell_engine::base::LeaderLeases;

use crate::features::parts::Parts;

pub(crate) use self::{
    scrape::metrics_route,
    settings::MetricSettings,
    snapshot::{Overview, snapshot},
};

impl Overview {
    pub fn install(self, leader_leases: Arc<LeaderLeases>, parts: &mut Parts) -> Arc<Self> {
        let overview = Arc::new(self);
        parts.serve(summary::routes().merge(series::routes()).merge(types::routes()), overview.clone());
        parts.support.push(Box::pin(series::sample(overview.clone(), leader_leases)));
        overview
    }
}
