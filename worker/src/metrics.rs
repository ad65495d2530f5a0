//! Counters and gauges. Labels come only from settings and registered handlers, so their number is bounded.

use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    pub registry: Registry,
    pub commands: crate::commands::CommandMetrics,
    pub projection: crate::aggregates::ProjectionMetrics,
    pub heavy_nacks: Counter,
    pub other_traffic: Counter,
    messages: Family<Labels, Counter>,
    relayed: Family<Labels, Counter>,
    webhook_posts: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("ackwell");
        Self {
            commands: crate::commands::CommandMetrics::new(&mut registry),
            projection: crate::aggregates::ProjectionMetrics::new(&mut registry),
            heavy_nacks: add(&mut registry, "heavy_nacks", "Deliveries that a full pool gave back"),
            other_traffic: add(&mut registry, "other_traffic", "Messages on the reports queue that are no reports"),
            messages: add(&mut registry, "messages", "Messages taken in, by queue and outcome"),
            relayed: add(&mut registry, "relayed", "Messages that left the outbox, by outcome"),
            webhook_posts: add(&mut registry, "webhook_posts", "Tries to notify the webhook, by outcome"),
            registry,
        }
    }
}

fn add<M: prometheus_client::registry::Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn taken_in(&self, queue: &str, recorded: usize, invalid: usize) {
        for (outcome, count) in [("recorded", recorded), ("invalid", invalid)] {
            let labels = vec![("queue", queue.to_owned()), ("outcome", outcome.to_owned())];
            self.messages.get_or_create(&labels).inc_by(count as u64);
        }
    }

    pub fn webhook_posted(&self, delivered: bool) {
        let outcome = if delivered { "delivered" } else { "failed" };
        self.webhook_posts.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
    }

    pub fn relayed(&self, confirmed: usize, undeliverable: usize) {
        for (outcome, count) in [("confirmed", confirmed), ("undeliverable", undeliverable)] {
            self.relayed.get_or_create(&vec![("outcome", outcome.to_owned())]).inc_by(count as u64);
        }
    }
}
