//! One look at the database and the broker, which scrapes, pages, samples and alerts share.

use std::{sync::Arc, time::Duration};

use ackwell_amqp::{Broker, BrokerError, Topology};
use ackwell_engine::base::{FleetSettings, Health};
use ackwell_messages::limit::HEAVY;
use ackwell_store::{
    Store,
    overview::{self, Reading},
};
use axum::{extract::State, http::StatusCode};
use serde::Serialize;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use utoipa::ToSchema;

use crate::{
    features::{parts::Ask, timeout_counts::TimeoutCounts},
    http::{ApiError, ApiResult},
};

/// The database is read at most once in this time, however many requests there are.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// A huge backlog is slow to count. It is counted more rarely, but at least this often.
const STALEST: Duration = Duration::from_secs(10);
/// Well below the 10 seconds that Prometheus waits for a scrape.
const READ_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) struct Overview {
    pub store: Store,
    pub broker: Broker,
    pub health: Arc<Health>,
    pub fleet: String,
    pub sample_interval: Duration,
    /// How long a command may wait before the backlog counts as stalled.
    pub stalled_after: Duration,
    pub fleet_settings: FleetSettings,
    /// The role and the name of each queue.
    pub queues: Vec<(&'static str, String)>,
    pub count_timeouts: Ask<TimeoutCounts>,
    pub snapshots: Snapshots,
}

pub(super) type Shared = State<Arc<Overview>>;

pub(crate) struct Snapshot {
    pub stored: ApiResult<(Reading, TimeoutCounts)>,
    pub queues: Vec<QueueDepth>,
}

impl Snapshot {
    /// The commands that are still in the broker, if it has answered.
    pub fn queued_commands(&self) -> Option<i64> {
        self.queues.iter().filter(|queue| matches!(queue.role, "commands" | "heavy")).map(|queue| queue.messages).sum()
    }
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct QueueDepth {
    pub name: String,
    /// `commands`, `heavy`, `reports`, `error`, `failures` or `extra`.
    pub role: &'static str,
    /// Those that no consumer holds. Left out, like `consumers`, if the queue is missing or the broker does not answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumers: Option<i64>,
    /// Why this worker leaves the queue alone though it is set to read it, with the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_consumed: Option<String>,
}

/// It is locked while the next snapshot is taken, so that callers share one.
#[derive(Default)]
pub(crate) struct Snapshots(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    /// The last snapshot, with the time until which it is fresh.
    last: Option<(Instant, Arc<Snapshot>)>,
    topology: Option<Topology>,
}

pub(crate) async fn snapshot(feature: &Overview) -> Arc<Snapshot> {
    let mut cache = feature.snapshots.0.lock().await;
    if let Some((_, snapshot)) = cache.last.as_ref().filter(|(until, _)| Instant::now() < *until) {
        return snapshot.clone();
    }
    let (began, mut queues) = (Instant::now(), queues(feature));
    let stored = async { (timeout(READ_TIMEOUT, stored(feature)).await, began.elapsed()) };
    let ((stored, took), _) =
        tokio::join!(stored, timeout(READ_TIMEOUT, measure(feature, &mut cache.topology, &mut queues)));
    let stored =
        stored.unwrap_or_else(|_| Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the database is silent")));
    // The request is never the cause, so every error is a 503, even while the tables are still being created.
    let stored = stored.map_err(|error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error.detail));
    let rest = if stored.is_ok() { (took * 10).clamp(FRESH_FOR, STALEST) } else { FRESH_FOR };
    let snapshot = Arc::new(Snapshot { stored, queues });
    cache.last = Some((Instant::now() + rest.min(feature.sample_interval / 2), snapshot.clone()));
    snapshot
}

async fn stored(feature: &Overview) -> ApiResult<(Reading, TimeoutCounts)> {
    let mut db = feature.store.for_metrics().await?;
    let limits = feature.fleet_settings.limits(&mut db).await?;
    let limits = limits.in_force(&feature.fleet_settings.own_limits);
    let heavy = limits.iter().find(|limit| limit.name == HEAVY);
    let permit_limit = heavy.and_then(|heavy| heavy.concurrency).unwrap_or_default() as usize;
    let reading = Reading { permit_limit, limits, ..overview::read(&mut *overview::begin(&mut db).await?).await? };
    drop(db);
    Ok((reading, (feature.count_timeouts)().await?))
}

fn queues(feature: &Overview) -> Vec<QueueDepth> {
    let describe = |&(role, ref name): &(_, String)| QueueDepth {
        name: name.clone(),
        role,
        messages: None,
        consumers: None,
        not_consumed: feature.health.notice(name),
    };
    feature.queues.iter().map(describe).collect()
}

/// The connection is kept for the next time only if it has answered.
async fn measure(
    feature: &Overview,
    kept: &mut Option<Topology>,
    queues: &mut [QueueDepth],
) -> Result<(), BrokerError> {
    let topology = match kept.take() {
        Some(topology) => topology,
        None => feature.broker.topology().await?,
    };
    for queue in queues {
        if let Some(state) = topology.queue(&queue.name).await? {
            (queue.messages, queue.consumers) = (Some(state.messages.into()), Some(state.consumers.into()));
        }
    }
    *kept = Some(topology);
    Ok(())
}
