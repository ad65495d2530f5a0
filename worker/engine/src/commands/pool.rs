//! A worker's pool of heavy commands, and the fleet's permits to run them.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_store::{
    Result,
    commands::{self, ClaimRequest, Class},
    notify::{self, Topic},
    within,
};
use prometheus_client::metrics::gauge::Gauge;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot, watch},
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    PATIENCE, dispatch,
    engine::{Engine, propagate},
    lane::{Lane, Limits},
    upkeep::News,
};
use crate::{
    base::{Retry, lock},
    commands::Node,
};

/// The name of the limit.
const PERMIT: &str = "heavy";

/// Giving a permit back and taking one costs two commits. After a handler this quick, that would leave the permit idle
/// for a good part of the time, so it goes straight to the next command in the pool, for up to [`TENURE`].
const QUICK: Duration = Duration::from_millis(500);
const TENURE: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    limit: usize,
    places: Arc<Places>,
    waiting: Mutex<VecDeque<Pooled>>,
    changed: Notify,
    /// A command from the store has left the waiting ones.
    emptier: Notify,
    /// Whether the store may have heavy commands for this worker.
    pub news: News,
    pooled_elsewhere: AtomicBool,
}

struct Places {
    taken: watch::Sender<usize>,
    gauge: Gauge,
}

/// Room for one command, from before it is recorded until it has ended.
pub(super) struct Place(Arc<Places>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.gauge.dec();
        self.0.taken.send_modify(|taken| *taken -= 1);
    }
}

struct Pooled {
    lane: Lane,
    is_from_store: bool,
    _place: Place,
}

impl Pool {
    pub fn new(node: &Node) -> Self {
        Self {
            limit: node.config.heavy.queued_limit,
            places: Arc::new(Places { taken: watch::Sender::new(0), gauge: node.metrics.pool.clone() }),
            waiting: Mutex::default(),
            changed: Notify::new(),
            emptier: Notify::new(),
            news: News::default(),
            pooled_elsewhere: AtomicBool::new(false),
        }
    }

    /// Takes as many of `wanted` places as are free.
    pub fn reserve(&self, wanted: usize) -> Vec<Place> {
        let mut got = 0;
        self.places.taken.send_modify(|taken| {
            got = wanted.min(self.limit - *taken);
            *taken += got;
        });
        self.places.gauge.inc_by(got as i64);
        (0..got).map(|_| Place(self.places.clone())).collect()
    }

    /// Adds a command from the queue.
    pub fn add(&self, lane: Lane, place: Place) {
        lock(&self.waiting).push_back(Pooled { lane, is_from_store: false, _place: place });
        self.changed.notify_one();
    }

    pub async fn half_empty(&self) {
        let _ = self.places.taken.subscribe().wait_for(|taken| *taken <= self.limit / 2).await;
    }

    pub fn note_pooled_elsewhere(&self) {
        self.pooled_elsewhere.store(true, Relaxed);
        self.changed.notify_one();
    }

    fn take_waiting(&self, most: usize) -> Vec<Pooled> {
        let mut waiting = lock(&self.waiting);
        let count = most.min(waiting.len());
        waiting.drain(..count).collect()
    }

    fn put_back(&self, commands: Vec<Pooled>) {
        let mut waiting = lock(&self.waiting);
        commands.into_iter().rev().for_each(|pooled| waiting.push_front(pooled));
    }
}

struct Keeper {
    engine: Arc<Engine>,
    /// One task for each permit that this worker has.
    permits: JoinSet<()>,
    releases: JoinSet<()>,
    limits: Limits,
    store_has_more: bool,
}

/// Ends when the worker is stopping and the pool is empty.
pub(super) async fn run(engine: Arc<Engine>) {
    let (node, pool) = (&engine.node, &engine.pool);
    let limits = Limits::new(Arc::new(Semaphore::new(1)));
    let mut keeper = Keeper {
        engine: engine.clone(),
        permits: JoinSet::new(),
        releases: JoinSet::new(),
        limits,
        store_has_more: true,
    };
    let (mut freed, mut recorded) = (node.signals.subscribe(Topic::Permits), node.signals.subscribe(Topic::Heavy));
    let mut retry = Retry::new("start heavy commands");
    while !node.stopping.is_cancelled() {
        if let Err(error) = keeper.step().await {
            node.stopping.run_until_cancelled(retry.failed(error)).await;
            continue;
        }
        retry.succeeded();
        let running_low = async {
            pool.emptier.notified().await;
            while !keeper.wants_from_store() {
                pool.emptier.notified().await;
            }
        };
        tokio::select! {
            () = pool.changed.notified() => {}
            () = running_low => {}
            // It also says when this worker gives a permit back, so that other workers have the same chance of it.
            () = freed.wait(node.tick()) => {}
            () = recorded.raised() => keeper.store_has_more = true,
            () = pool.news.heard() => keeper.store_has_more = true,
            () = node.stopping.cancelled() => {}
        }
    }
    let mut taken = pool.places.taken.subscribe();
    while *taken.borrow_and_update() > 0 {
        pool.take_waiting(usize::MAX).into_iter().for_each(|pooled| keeper.release(pooled));
        tokio::select! {
            _ = taken.changed() => {}
            () = pool.changed.notified() => {}
        }
    }
    while let Some(ended) = keeper.permits.join_next().await {
        propagate(ended);
    }
}

impl Keeper {
    async fn step(&mut self) -> Result<()> {
        while let Some(ended) = self.permits.try_join_next().or_else(|| self.releases.try_join_next()) {
            propagate(ended);
        }
        let engine = self.engine.clone();
        let stopped: Vec<Pooled> = {
            let mut waiting = lock(&engine.pool.waiting);
            let (stopped, kept): (VecDeque<_>, _) = waiting.drain(..).partition(|pooled| pooled.lane.is_stopped());
            *waiting = kept;
            stopped.into()
        };
        stopped.into_iter().for_each(|pooled| self.release(pooled));
        self.refill().await?;
        self.start().await
    }

    fn release(&mut self, pooled: Pooled) {
        self.releases.spawn(async move {
            let Pooled { lane, _place, .. } = pooled;
            lane.release().await;
        });
    }

    /// How many it takes from the store at a time. That leaves the rest to other workers, and room for the queue's.
    fn few(&self) -> usize {
        let settings = &self.engine.node.config.heavy;
        (settings.concurrency.min(settings.cluster_limit) * 4).max(16)
    }

    fn wants_from_store(&self) -> bool {
        let from_store = || lock(&self.engine.pool.waiting).iter().filter(|pooled| pooled.is_from_store).count();
        self.store_has_more && from_store() <= self.few() / 2
    }

    /// Takes commands from the store, or, with nothing else to do, from other workers' pools.
    async fn refill(&mut self) -> Result<()> {
        let (engine, settings) = (&self.engine, &self.engine.node.config.heavy);
        let (pool, at_once) = (&engine.pool, settings.concurrency.min(settings.cluster_limit));
        if pool.news.has_suspects()
            && let Ok(turn) = engine.suspect.clone().try_acquire_owned()
        {
            self.take(Class { heavy: true, suspect: true }, 1, Some(turn), false).await?;
        }
        let class = Class { heavy: true, suspect: false };
        if self.wants_from_store() {
            self.store_has_more = self.take(class, self.few(), None, false).await?;
        }
        let is_idle = lock(&pool.waiting).is_empty() && self.permits.len() < at_once;
        if pool.pooled_elsewhere.swap(false, Relaxed) && is_idle {
            self.take(class, at_once - self.permits.len(), None, true).await?;
        }
        Ok(())
    }

    /// Returns whether there may be more.
    async fn take(
        &self,
        class: Class,
        most: usize,
        mut suspect: Option<OwnedSemaphorePermit>,
        steal: bool,
    ) -> Result<bool> {
        let engine = &self.engine;
        let mut places = engine.pool.reserve(most);
        if places.is_empty() {
            return Ok(true);
        }
        let wanted = dispatch::wanted(engine, class, places.len());
        let request = ClaimRequest { wanted: &wanted, limit: places.len(), followers: 0, pooled: true };
        let (asked, claims) = if steal {
            let (asked, limit) = (Instant::now(), engine.node.config.heavy.cluster_limit);
            let taken = within(PATIENCE, async {
                let mut db = engine.node.store.connection().await?;
                commands::take_from_other_pools(&mut db, engine.holder(), &request, PERMIT, limit).await
            });
            (asked, taken.await?)
        } else {
            dispatch::claim(engine, &request).await?
        };
        let any = !claims.is_empty();
        for (claim, place) in claims.into_iter().zip(places.drain(..)) {
            let lane = Lane::new(engine.clone(), claim, asked, suspect.take());
            let pooled = Pooled { lane, is_from_store: true, _place: place };
            // A suspect goes first, as ordinary suspects have to wait until it has run.
            if class.suspect {
                engine.pool.put_back(vec![pooled]);
            } else {
                lock(&engine.pool.waiting).push_back(pooled);
            }
        }
        Ok(any)
    }

    /// Starts the first commands of the pool, as far as there are permits.
    async fn start(&mut self) -> Result<()> {
        let engine = self.engine.clone();
        let settings = &engine.node.config.heavy;
        let room = settings.concurrency.min(settings.cluster_limit).saturating_sub(self.permits.len());
        let mut candidates = engine.pool.take_waiting(room);
        if candidates.is_empty() {
            return Ok(());
        }
        let leases: Vec<_> = candidates.iter().map(|pooled| pooled.lane.lease_id()).collect();
        let permitted = within(PATIENCE, async {
            let mut tx = engine.node.store.begin().await?;
            let count_silent = !engine.node.health.has_heard_from_fleet();
            let permitted =
                commands::take_permits(&mut tx, PERMIT, settings.cluster_limit, count_silent, &leases).await?;
            tx.commit().await?;
            Ok(permitted)
        });
        let permitted = match permitted.await {
            Ok(permitted) => permitted,
            Err(error) => {
                // They may have permits now, which only a release gives back.
                candidates.into_iter().for_each(|pooled| self.release(pooled));
                return Err(error);
            }
        };
        engine.pool.put_back(candidates.split_off(permitted.offered));
        for pooled in candidates {
            if permitted.started.contains(&pooled.lane.lease_id().seq) {
                self.permits.spawn(use_permit(engine.clone(), self.limits.with_own_slot(), pooled));
            } else {
                self.release(pooled);
                engine.pool.changed.notify_one();
            }
        }
        Ok(())
    }
}

/// Runs `first`, and the commands that it can pass its permit to. They take turns in the one slot of `limits`.
async fn use_permit(engine: Arc<Engine>, limits: Limits, first: Pooled) {
    let (node, pool, began) = (&engine.node, &engine.pool, Instant::now());
    let mut lanes = JoinSet::new();
    let mut current = Some(first);
    while let Some(Pooled { lane, _place, .. }) = current.take() {
        let (id, is_first) = (lane.lease_id(), lanes.is_empty());
        let is_quick = lane.usually_ends_within(QUICK);
        lane.note_permit();
        let (starting, started) = oneshot::channel();
        let limits = limits.clone();
        lanes.spawn(async move {
            let _place = _place;
            lane.run(limits, Some(starting)).await;
        });
        // The one ahead may be slow this time. Then this one goes back to the store, where another permit can have it.
        let Ok(started) = timeout(if is_first { Duration::MAX } else { TENURE }, started).await else { break };
        let goes_on = started.is_ok() && is_quick && began.elapsed() < TENURE && !node.stopping.is_cancelled();
        let next = pool.take_waiting(usize::from(goes_on)).pop();
        if next.is_none() && is_first {
            break;
        }
        if next.as_ref().is_some_and(|next| next.is_from_store) {
            pool.emptier.notify_one();
        }
        // A suspect must be on record as running before it runs.
        let next_id = next.as_ref().filter(|next| !next.lane.is_suspect()).map(|next| next.lane.lease_id());
        let pass = async { commands::pass_permit(&mut *node.store.connection().await?, id, next_id).await };
        match (within(PATIENCE, pass).await, next) {
            (Ok(true), next) => current = next,
            (Ok(false), Some(next)) => {
                pool.put_back(vec![next]);
                pool.changed.notify_one();
            }
            (Err(_), Some(next)) => next.lane.release().await,
            (_, None) => {}
        }
    }
    while let Some(ended) = lanes.join_next().await {
        propagate(ended);
    }
    // Not from this task, which must have ended by the time that the word comes back.
    tokio::spawn(async move {
        let told = async { notify::send(&mut *engine.node.store.connection().await?, Topic::Permits).await };
        if within(Duration::from_secs(2), told).await.is_err() {
            engine.pool.changed.notify_one();
        }
    });
}
