//! Counters and gauges.

use ackwell_engine::base::metrics::{Counters, Registry, register};
use prometheus_client::metrics::counter::Counter;

pub(crate) struct Metrics {
    /// It is set once every part has registered its metrics.
    pub registry: std::sync::OnceLock<Registry>,
    pub projection: crate::features::streams::ProjectionMetrics,
    pub other_traffic: Counter,
    webhook_posts: Counters,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        Self {
            projection: crate::features::streams::ProjectionMetrics::new(registry),
            other_traffic: register(registry, "other_traffic", "Messages on the reports queue that are no reports"),
            webhook_posts: register(registry, "webhook_posts", "Tries to notify the webhook, by outcome"),
            registry: Default::default(),
        }
    }

    pub fn webhook_posted(&self, delivered: bool) {
        let outcome = if delivered { "delivered" } else { "failed" };
        self.webhook_posts.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
    }
}
