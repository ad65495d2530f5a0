//! Claims ordinary commands, as many as there is room for, and gives each lease a lane.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use ackwell_store::{
    Result,
    commands::{self, Claim, ClaimRequest, Class, Wanted},
    notify::Topic,
    within,
};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{
    PATIENCE,
    engine::{Engine, Served, propagate},
    lane::{Lane, Limits},
};
use crate::base::Retry;

/// Handlers this quick spend most of a lease waiting for the commit. They get more leases than there are slots, and
/// runs of followers.
const QUICK: Duration = Duration::from_millis(5);
const FEWEST_LEASES_PER_SLOT: usize = 2;
const MOST_LEASES_PER_SLOT: usize = 8;

/// The most followers in memory.
const MAX_FOLLOWERS: usize = 4000;

/// A claim of one lease costs as much as several commands. So a worker with plenty in hand claims no more often than this.
const CLAIM_EVERY: Duration = Duration::from_millis(50);

/// What some lanes have in hand.
#[derive(Clone, Copy, Default)]
struct Load {
    slow: usize,
    followers: usize,
}

struct Dispatcher {
    engine: Arc<Engine>,
    limits: Limits,
    lanes: JoinSet<Load>,
    load: Load,
    /// A lease costs several times as much as a follower. So while lanes are long, the followers go to few leases,
    /// unless it takes many leases to fill a shared commit.
    leases_per_slot: usize,
}

/// Ends when the worker is stopping and its lanes have ended.
pub(super) async fn run(engine: Arc<Engine>) {
    let node = engine.node.clone();
    let limits = Limits::new(Arc::new(Semaphore::new(node.config.concurrency)));
    let mut dispatcher = Dispatcher {
        engine: engine.clone(),
        limits,
        lanes: JoinSet::new(),
        load: Load::default(),
        leases_per_slot: MOST_LEASES_PER_SLOT,
    };
    let mut signal = node.signals.subscribe(Topic::Commands);
    let mut retry = Retry::new("claim commands");
    while !node.stopping.is_cancelled() {
        let left_some = match dispatcher.claim().await {
            Ok(left_some) => left_some,
            Err(error) => {
                node.stopping.run_until_cancelled(retry.failed(error)).await;
                continue;
            }
        };
        retry.succeeded();
        let claimed_at = Instant::now();
        loop {
            engine.is_idle.store(dispatcher.lanes.is_empty(), Relaxed);
            tokio::select! {
                Some(ended) = dispatcher.lanes.join_next() => {
                    dispatcher.ended(propagate(ended));
                    if left_some || engine.news.has_suspects() {
                        break;
                    }
                }
                () = engine.news.heard() => break,
                () = signal.raised() => break,
                () = node.stopping.cancelled() => break,
            }
        }
        while dispatcher.has_plenty()
            && let Ok(Some(ended)) = timeout_at(claimed_at + CLAIM_EVERY, dispatcher.lanes.join_next()).await
        {
            dispatcher.ended(propagate(ended));
        }
        // The lanes of one commit end together. One claim serves them all.
        tokio::task::yield_now().await;
    }
    while let Some(ended) = dispatcher.lanes.join_next().await {
        propagate(ended);
    }
}

impl Dispatcher {
    fn ended(&mut self, load: Load) {
        self.load.slow -= load.slow;
        self.load.followers -= load.followers;
    }

    /// Whether it has more leases than slots, and room for only a few more.
    fn has_plenty(&self) -> bool {
        self.lanes.len() * 8 > self.engine.node.config.concurrency * self.leases_per_slot * 7
    }

    /// Returns whether it may have left commands for want of room.
    async fn claim(&mut self) -> Result<bool> {
        while let Some(ended) = self.lanes.try_join_next() {
            self.ended(propagate(ended));
        }
        let engine = self.engine.clone();
        let slots = engine.node.config.concurrency;
        let for_slow = slots.saturating_sub(self.load.slow);
        let leases = slots * self.leases_per_slot;
        let for_quick = leases.saturating_sub(self.lanes.len());
        if for_slow == 0 || for_quick == 0 {
            return Ok(true);
        }
        if engine.news.has_suspects()
            && let Ok(turn) = engine.suspect.clone().try_acquire_owned()
        {
            let wanted = wanted(&engine, Class { heavy: false, suspect: true }, 1);
            let request = ClaimRequest { wanted: &wanted, limit: 1, followers: 0, pooled: false };
            self.start(&request, Some(turn)).await?;
        }
        let mut wanted = wanted(&engine, Class { heavy: false, suspect: false }, for_slow);
        for one in &mut wanted {
            let served = &engine.served[&one.type_key];
            if served.usually_ends_within(QUICK) && one.probe.is_none() {
                (one.limit, one.with_followers) = (for_quick, true);
            }
        }
        let limit = wanted.iter().map(|one| one.limit).fold(for_slow, usize::max).min(for_quick);
        let before = self.load.followers;
        let followers = (MAX_FOLLOWERS * limit / leases).min(MAX_FOLLOWERS.saturating_sub(before));
        let claimed = self.start(&ClaimRequest { wanted: &wanted, limit, followers, pooled: false }, None).await?;
        let few_will_do = !claimed.iter().any(|key| engine.served[key].waits_for_shared_commits());
        self.leases_per_slot = match (self.load.followers - before) * 4 / followers.max(1) {
            3.. if few_will_do => (self.leases_per_slot - 1).max(FEWEST_LEASES_PER_SLOT),
            2.. if few_will_do => self.leases_per_slot,
            _ => (self.leases_per_slot + 1).min(MOST_LEASES_PER_SLOT),
        };
        let is_full = |one: &Wanted| claimed.iter().filter(|key| **key == one.type_key).count() >= one.limit;
        Ok(claimed.len() >= limit || wanted.iter().any(is_full))
    }

    /// Returns the types of the heads that it got.
    async fn start(
        &mut self,
        request: &ClaimRequest<'_>,
        mut suspect: Option<OwnedSemaphorePermit>,
    ) -> Result<Vec<i64>> {
        let (asked, claims) = claim(&self.engine, request).await?;
        let types = claims.iter().map(|claim| claim.commands[0].type_key).collect();
        for claim in claims {
            let is_quick = self.engine.served[&claim.commands[0].type_key].usually_ends_within(QUICK);
            let load = Load { slow: usize::from(!is_quick), followers: claim.commands.len() - 1 };
            self.load.slow += load.slow;
            self.load.followers += load.followers;
            let (lane, limits) = (Lane::new(self.engine.clone(), claim, asked, suspect.take()), self.limits.clone());
            self.lanes.spawn(async move {
                lane.run(limits, None).await;
                load
            });
        }
        Ok(types)
    }
}

/// Up to `limit` of each type whose handler can be tried.
pub(super) fn wanted(engine: &Engine, class: Class, limit: usize) -> Vec<Wanted> {
    let now = Instant::now();
    let of = |served: &Arc<Served>| {
        let circuit = served.circuit();
        let (limit, probe) = if circuit.is_resting() { (1, Some(circuit.due_probe(now)?)) } else { (limit, None) };
        Some(Wanted { type_key: served.key, class, limit, with_followers: false, probe })
    };
    engine.served.values().filter_map(of).collect()
}

/// Returns when the leases were asked for, and the claims.
pub(super) async fn claim(engine: &Engine, request: &ClaimRequest<'_>) -> Result<(Instant, Vec<Claim>)> {
    if request.wanted.is_empty() {
        return Ok((Instant::now(), Vec::new()));
    }
    within(PATIENCE, async {
        let mut db = engine.node.store.connection().await?;
        let asked = Instant::now();
        Ok((asked, commands::claim(&mut db, engine.holder(), request).await?))
    })
    .await
}
