//! The projector's lag, as metrics. Every worker measures it for its kinds, so it shows even if no projector runs.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use ackwell_engine::base::Retry;
use ackwell_store::{notify::Topic, streams::backlog, within};
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::feature::Streams;

const WHILE_BEHIND: Duration = Duration::from_secs(1);
const WHILE_IDLE: Duration = Duration::from_secs(15);

type Labels = [(&'static str, &'static str); 1];

#[derive(Default)]
pub(super) struct ProjectionMetrics {
    seconds: Family<Labels, Gauge<f64, AtomicU64>>,
    behind: Family<Labels, Gauge>,
    stopped: Family<Labels, Gauge>,
}

impl ProjectionMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        let Self { seconds, behind, stopped } = Self::default();
        registry.register("projection_lag_seconds", "The longest wait for the projector, by kind", seconds.clone());
        registry.register("projection_behind_streams", "Streams that wait for the projector, by kind", behind.clone());
        registry.register("projection_stopped_streams", "Streams stopped by an event, by kind", stopped.clone());
        Self { seconds, behind, stopped }
    }
}

pub(super) async fn watch(feature: Arc<Streams>, metrics: ProjectionMetrics) {
    let kinds: Vec<_> = feature.kinds.all().map(|kind| kind.name).collect();
    if kinds.is_empty() {
        return;
    }
    let mut signal = feature.signals.subscribe(Topic::Streams);
    let mut retry = Retry::new("measure the projector's lag");
    loop {
        let measure = async { backlog::lag(&mut *feature.store.connection().await?, &kinds).await };
        let lags = match within(WHILE_IDLE, measure).await {
            Ok(lags) => lags,
            Err(error) => {
                retry.failed(error).await;
                continue;
            }
        };
        retry.succeeded();
        for kind in &kinds {
            for lag in lags.iter().filter(|lag| lag.kind == *kind) {
                let labels = [("kind", *kind)];
                metrics.seconds.get_or_create(&labels).set(lag.seconds);
                metrics.behind.get_or_create(&labels).set(lag.behind);
                metrics.stopped.get_or_create(&labels).set(lag.stopped);
            }
        }
        tokio::time::sleep(WHILE_BEHIND).await;
        if lags.iter().all(|lag| lag.behind == 0) {
            signal.wait(WHILE_IDLE).await;
        }
    }
}
