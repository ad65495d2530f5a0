//! Expiry and other upkeep, done by one worker at a time and in small batches.

use std::{sync::Arc, time::Duration};

use ackwell_store::{Result, within};
use futures_util::future::BoxFuture;

use super::{LeaderLeases, Retry};

/// The most rows that one step of a sweep takes.
pub const SWEEP_BATCH: i64 = 1000;

/// One part's upkeep.
pub struct Sweep {
    name: &'static str,
    shortest_age: Duration,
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
        Self { name, shortest_age, step: Box::new(move || Box::pin(step(part.clone()))) }
    }
}

/// Runs the sweeps whenever this worker holds their leader lease. It never returns.
pub async fn run(sweeps: Vec<Sweep>, leader_leases: Arc<LeaderLeases>) {
    let shortest = sweeps.iter().map(|sweep| sweep.shortest_age).min().unwrap_or_default();
    let interval = (shortest / 4).clamp(Duration::from_millis(250), Duration::from_secs(15));
    let lease = leader_leases.offer("sweeps");
    let mut retries: Vec<_> = sweeps.iter().map(|sweep| Retry::new(format!("sweep {}", sweep.name))).collect();
    loop {
        // Sweeps take turns, so that a long one starves no other, and none gets more than a turn without a pause.
        let mut unfinished = vec![true; sweeps.len()];
        let began = tokio::time::Instant::now();
        while unfinished.contains(&true) && began.elapsed() < interval {
            for ((sweep, retry), more) in sweeps.iter().zip(&mut retries).zip(&mut unfinished) {
                if !*more {
                    continue;
                }
                lease.held().await;
                let step = within(Duration::from_secs(30), (sweep.step)()).await;
                *more = matches!(step, Ok(true));
                match step {
                    Ok(_) => retry.succeeded(),
                    Err(error) => retry.failed(error).await,
                }
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        tokio::time::sleep_until(began + interval).await;
    }
}
