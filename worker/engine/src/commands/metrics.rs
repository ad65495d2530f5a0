//! Counters for commands. A type is a label only if this worker has its handler.

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Completed,
    Retried,
    Failed,
    Canceled,
    Postponed,
    Conflict,
    Released,
    Rejected,
}

const EVENTS: [&str; 8] =
    ["completed", "retried", "failed", "canceled", "postponed", "conflict", "released", "rejected"];

pub struct CommandMetrics {
    outcomes: Family<Labels, Counter>,
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    pub(super) duplicates: Counter,
    pub(super) taken_over: Counter,
    pub(super) pool: Gauge,
    pub(super) heavy_nacks: Counter,
}

impl CommandMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            outcomes: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10))),
            duplicates: Counter::default(),
            taken_over: Counter::default(),
            pool: Gauge::default(),
            heavy_nacks: crate::base::metrics::register(
                registry,
                "heavy_nacks",
                "Deliveries that a full pool gave back",
            ),
        };
        registry.register("command_outcomes", "What became of runs, by type and outcome", metrics.outcomes.clone());
        registry.register("command_run_seconds", "How long handlers ran, by type", metrics.durations.clone());
        registry.register("command_duplicates", "Commands whose id was known", metrics.duplicates.clone());
        registry.register("leases_taken_over", "Lapsed leases that this worker ended", metrics.taken_over.clone());
        registry.register(
            "heavy_pool",
            "Heavy commands in this worker's pool, running or waiting",
            metrics.pool.clone(),
        );
        metrics
    }

    pub(super) fn of_type(&self, name: &str) -> TypeMetrics {
        let labels = || vec![("type", name.to_owned())];
        let outcome = |event: &str| [labels(), vec![("outcome", event.to_owned())]].concat();
        TypeMetrics {
            outcomes: EVENTS.map(|event| self.outcomes.get_or_create(&outcome(event)).clone()),
            duration: self.durations.get_or_create(&labels()).clone(),
        }
    }
}

pub(super) struct TypeMetrics {
    outcomes: [Counter; EVENTS.len()],
    pub duration: Histogram,
}

impl TypeMetrics {
    pub fn count(&self, event: Event) {
        self.outcomes[event as usize].inc();
    }
}
