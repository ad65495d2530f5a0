//! Looks at the queue once a tick, and sooner when something falls due. That backs up notifications, lets commands go on
//! whose time has come, ends those that have expired, and finishes what dead workers have left.

use std::{sync::Arc, time::Duration};

use ackwell_store::{
    Result, Store,
    notify::{self, Topic},
    queue::{self, LeaseId},
    within,
};
use futures_util::future::join_all;
use prometheus_client::metrics::{counter::Counter, gauge::Gauge};
use tokio::time::{Instant, sleep};

use super::SharedCursors;
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Identity, Retry, Signals, lock, tick},
    commit::{Batcher, StatedReceipts, Verdict},
    execute::{Event, RunMetrics},
    handler::Registry,
};

const BATCH: i64 = 1000;

/// Many commands that fall due one after another share a look.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// How often a worker checks whether its handlers' options should be the fleet's again.
const REASSERT_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Upkeep {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub registry: Arc<Registry>,
    pub signals: Arc<Signals>,
    pub cursors: SharedCursors,
    pub batcher: Batcher,
    pub receipts: StatedReceipts,
    pub lease_duration: Duration,
    pub metrics: Arc<RunMetrics>,
    pub taken_over: Counter,
    pub pool: Gauge,
}

impl Upkeep {
    pub async fn run(self) {
        let (tick, routings) = (tick(self.lease_duration), self.registry.routings());
        let (mut retry, mut changed) = (Retry::new("look for commands"), self.signals.subscribe(Topic::Commands));
        let (mut take_over_from, mut reassert_at) = (Instant::now(), Instant::now());
        loop {
            if Instant::now() >= reassert_at {
                // If this fails, so will the look, which reports it.
                let reassert =
                    async { queue::reassert(&mut *self.store.connection().await?, self.identity.id, &routings).await };
                let _ = within(tick, reassert).await;
                reassert_at = Instant::now() + REASSERT_EVERY;
            }
            match within(BOOKKEEPING_TIMEOUT, self.look(tick, Instant::now() >= take_over_from)).await {
                Ok(next_in) => {
                    retry.succeeded();
                    self.signals.look.ring_in(next_in.min(tick));
                    sleep(SHORTEST_PAUSE).await;
                    tokio::select! {
                        () = self.signals.look.rung() => {}
                        () = changed.raised() => {}
                    }
                }
                Err(error) => {
                    retry.failed(error).await;
                    // After an outage every lease has expired. Its holder gets a moment to commit what it has finished.
                    take_over_from = Instant::now() + tick * 3;
                }
            }
        }
    }

    /// Returns the time until there is more to do.
    async fn look(&self, tick: Duration, may_take_over: bool) -> Result<Duration> {
        let began = Instant::now();
        let (types, reachable) = (self.registry.keys(|_| true), self.registry.keys(|handler| !handler.is_resting()));
        let (worker, since) = (self.identity.id, lock(&self.cursors).of_times());
        let outlook =
            queue::look(&mut *self.store.connection().await?, worker, &types, &reachable, tick, since).await?;
        let known = since.map(|since| lock(&self.cursors).looked(since, outlook.first_time, outlook.put_back.iter()));
        let known = known.into_iter().flatten().filter(|group| !outlook.paused.contains(&group.type_key));
        self.registry.iter().for_each(|handler| handler.set_paused(outlook.paused.contains(&handler.key)));
        self.signals.runnable.add(outlook.runnable().chain(known));
        self.pool.set(outlook.pool);

        let applied = outlook.has_abandoned_receipt && self.apply_receipts().await?;
        let took_over = outlook.has_expired_lease && may_take_over && self.take_over().await?;
        if outlook.has_due {
            let mut tx = self.store.begin().await?;
            let runnable = queue::admit_due(&mut tx, BATCH).await?;
            notify::runnable(&mut tx, &runnable).await?;
            tx.commit().await?;
        }
        let ended = outlook.has_expired_command && self.end_expired().await?;
        if applied || took_over || outlook.has_due || ended {
            return Ok(Duration::ZERO);
        }
        let next_in = outlook.next_in.map_or(tick, |seconds| Duration::from_secs_f64(seconds.max(0.0)));
        Ok(self.registry.iter().filter_map(|handler| handler.next_probe_in(began)).fold(next_in, Duration::min))
    }

    /// Returns whether it could end any.
    async fn end_expired(&self) -> Result<bool> {
        let mut tx = self.store.begin().await?;
        let (count, runnable) = queue::end_expired(&mut tx, BATCH).await?;
        notify::runnable(&mut tx, &runnable).await?;
        tx.commit().await?;
        Ok(count > 0)
    }

    /// Completes the commands whose workers have not applied their receipts. Returns whether there were any.
    async fn apply_receipts(&self) -> Result<bool> {
        let receipts = queue::abandoned_receipts(&mut *self.store.connection().await?, BATCH).await?;
        let types = Vec::from_iter(receipts.iter().map(|receipt| receipt.type_key));
        // One that the database keeps from being read is found again.
        let apply = async |receipt| Some(self.batcher.commit(vec![self.receipts.ending(receipt).await.ok()?]).await.1);
        let verdicts = join_all(receipts.into_iter().map(apply)).await;
        let applied =
            types.into_iter().zip(verdicts).filter(|(_, verdict)| matches!(verdict, Some(Verdict::Committed)));
        let count = applied.inspect(|(type_key, _)| self.metrics.count(*type_key, Event::Completed)).count();
        if count > 0 {
            tracing::info!(event = "receipt.applied", count, "completed commands whose own transactions had committed");
        }
        Ok(count > 0)
    }

    /// Ends expired leases. Returns whether there were any that it could end.
    async fn take_over(&self) -> Result<bool> {
        let mut tx = self.store.begin().await?;
        let (leases, cancels): (Vec<LeaseId>, Vec<_>) = queue::expired(&mut tx, BATCH).await?.into_iter().unzip();
        let runnable = queue::take_over(&mut tx, &leases, self.lease_duration).await?;
        if !runnable.is_empty() {
            notify::send(&mut tx, Topic::Permits).await?;
        }
        notify::runnable(&mut tx, &runnable).await?;
        tx.commit().await?;
        if let Err(error) = queue::end_transactions(&mut *self.store.connection().await?, &leases).await {
            tracing::warn!(event = "lease.transaction_left", %error, "cannot end the old holders' open transactions");
        }
        let verdicts = join_all(cancels.into_iter().flatten().map(|step| self.batcher.commit(vec![step.into()]))).await;
        let count =
            runnable.len() + verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Committed)).count();
        if count > 0 {
            self.taken_over.inc_by(count as u64);
            tracing::warn!(event = "lease.taken_over", count, "took over commands whose leases had expired");
        }
        Ok(count > 0)
    }
}
