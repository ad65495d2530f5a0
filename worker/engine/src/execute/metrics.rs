//! Counters for runs. A type is a label only if this worker has its handler.

use std::{collections::HashMap, time::Duration};

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};

use crate::{
    base::metrics::{self, Counters},
    handler::Registry,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Event {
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

/// By the key of the type.
pub(crate) struct RunMetrics(HashMap<i64, ([Counter; EVENTS.len()], Histogram)>);

impl RunMetrics {
    pub fn new(handlers: &Registry, registry: &mut metrics::Registry) -> Self {
        let outcomes: Counters = metrics::register(registry, "command_outcomes", "Handler runs, by type and outcome");
        let durations: Family<_, _, fn() -> Histogram> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10)));
        registry.register("command_run_seconds", "How long handlers ran, by type", durations.clone());
        let of_type = handlers.iter().map(|handler| {
            let name = || ("type", handler.name.to_string());
            let counters =
                EVENTS.map(|event| outcomes.get_or_create_owned(&vec![name(), ("outcome", event.to_owned())]));
            (handler.key, (counters, durations.get_or_create_owned(&vec![name()])))
        });
        Self(of_type.collect())
    }

    pub fn count(&self, type_key: i64, event: Event) {
        if let Some((counters, _)) = self.0.get(&type_key) {
            counters[event as usize].inc();
        }
    }

    pub(super) fn observe(&self, type_key: i64, took: Duration) {
        if let Some((_, durations)) = self.0.get(&type_key) {
            durations.observe(took.as_secs_f64());
        }
    }
}
