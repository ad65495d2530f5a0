//! Expiry and other upkeep, done by one worker at a time and in small batches.

use std::{sync::Arc, time::Duration};

use ackwell_store::{Result, within};
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep_until};

use super::{LeaderLeases, Retry};

/// The most rows that one step of a sweep takes.
pub const SWEEP_BATCH: i64 = 1000;

/// One part's upkeep.
pub struct Sweep {
    name: &'static str,
    interval: Duration,
    step: Box<dyn Fn() -> BoxFuture<'static, Result<bool>> + Send + Sync>,
}

impl Sweep {
    /// `step` does a bounded amount of work on `part`, and returns whether there is more to do right away.
    /// `shortest_age` is the least age at which it acts on a row. Sweeps run often enough to keep to that.
    pub fn new<P, F>(name: &'static str, shortest_age: Duration, part: P, step: fn(P) -> F) -> Self
    where
        P: Clone + Send + Sync + 'static,
        F: Future<Output = Result<bool>> + Send + 'static,
    {
        let interval = (shortest_age / 4).clamp(Duration::from_millis(250), Duration::from_secs(60));
        Self { name, interval, step: Box::new(move || Box::pin(step(part.clone()))) }
    }

    /// For a sweep whose work should not wait a minute, whatever the ages are.
    pub fn promptly(self) -> Self {
        Self { interval: self.interval.min(Duration::from_secs(15)), ..self }
    }
}

/// Runs the sweeps whenever this worker holds their leader lease. It never returns.
pub async fn run(sweeps: Vec<Sweep>, leader_leases: Arc<LeaderLeases>) {
    let lease = leader_leases.offer("sweeps");
    let mut sweeps = Vec::from_iter(
        sweeps.into_iter().map(|sweep| (Instant::now(), Retry::new(format!("sweep {}", sweep.name)), sweep)),
    );
    // The one that has been due for longest goes next, so a long sweep starves no other.
    while let Some((due, retry, sweep)) = sweeps.iter_mut().min_by_key(|(due, ..)| *due) {
        sleep_until(*due).await;
        lease.held().await;
        let began = Instant::now();
        let step = within(Duration::from_secs(30), (sweep.step)()).await;
        *due =
            if matches!(step, Ok(true)) { Instant::now() + Duration::from_millis(5) } else { began + sweep.interval };
        match step {
            Ok(_) => retry.succeeded(),
            Err(error) => retry.failed(error).await,
        }
    }
    std::future::pending().await
}
