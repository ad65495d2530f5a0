//! Helpers for the parts that count something. Labels come only from settings and registered handlers, so their number
//! is bounded.

pub use prometheus_client::registry::Registry;
use prometheus_client::{
    metrics::{counter::Counter, family::Family},
    registry::Metric,
};

/// A counter for each combination of labels.
pub type Counters = Family<Vec<(&'static str, String)>, Counter>;

/// Creates a metric, and adds it to the registry.
pub fn register<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
