//! The one loop that starts commands: find room, claim, and give each lease a runner.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ackwell_store::{
    Result, Store,
    notify::{self, Topic},
    queue::{self, Claim, ClaimRequest, Group},
    within,
};
use tokio::{
    task::{Id, JoinError, JoinSet},
    time::Instant,
};

use super::{
    plan::{self, Candidate, Capacity, Held, Lines},
    rotation::Rotation,
};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Health, Identity, Retry, Signals},
    execute::{Executor, Runner, Slots},
};

/// While another worker keeps the permits locked, as a frozen one may, this one only tries for them so often.
const PERMITS_LOCKED_PAUSE: Duration = Duration::from_millis(400);

pub(crate) struct Limits {
    /// The most ordinary commands that this worker runs.
    pub concurrency: usize,
    /// The most heavy commands that this worker runs, and that the fleet runs.
    pub heavy_concurrency: usize,
    pub heavy_limit: usize,
}

pub(crate) struct Scheduler {
    executor: Arc<Executor>,
    store: Store,
    identity: Arc<Identity>,
    health: Arc<Health>,
    signals: Arc<Signals>,
    capacity: Capacity,
    heavy_limit: usize,
    slots: Slots,
    /// What the slots of permits are made from.
    heavy_slots: Slots,
    rotation: Rotation,
    /// The groups whose last claim found nearly all the followers that it asked for.
    long_lanes: HashSet<Group>,
    runners: JoinSet<()>,
    held: HashMap<Id, (Held, Slots)>,
    /// False from when none was free until there is word of one.
    permits_may_be_free: bool,
    has_freed_permit: bool,
    /// No permits are asked for until then.
    permits_locked_until: Instant,
}

impl Scheduler {
    pub fn new(
        executor: Arc<Executor>,
        store: Store,
        identity: Arc<Identity>,
        health: Arc<Health>,
        signals: Arc<Signals>,
        limits: &Limits,
    ) -> Self {
        let user_handlers = executor.registry.keys(|handler| !handler.is_built_in()).len();
        let capacity = Capacity::new(limits.concurrency, limits.heavy_concurrency, user_handlers);
        Self {
            slots: Slots::new(capacity.slots, capacity.slots_per_type, &executor.registry.keys(|_| true)),
            heavy_slots: Slots::new(1, 1, &[]),
            executor,
            store,
            identity,
            health,
            signals,
            capacity,
            heavy_limit: limits.heavy_limit,
            rotation: Rotation::default(),
            long_lanes: HashSet::new(),
            runners: JoinSet::new(),
            held: HashMap::new(),
            permits_may_be_free: true,
            has_freed_permit: false,
            permits_locked_until: Instant::now(),
        }
    }

    /// Ends when the worker is stopping and its leases have ended.
    pub async fn run(mut self) {
        let (signals, stopping) = (self.signals.clone(), self.executor.stopping.clone());
        let (mut freed, mut retry) = (signals.subscribe(Topic::Permits), Retry::new("claim commands"));
        while !stopping.is_cancelled() {
            self.take_note().await;
            let asked = match within(BOOKKEEPING_TIMEOUT, self.claim()).await {
                Ok(asked) => asked,
                Err(error) => {
                    stopping.run_until_cancelled(retry.failed(error)).await;
                    continue;
                }
            };
            if asked {
                retry.succeeded();
            }
            signals.runnable.set_idle(self.held.values().all(|(held, _)| held.permit.is_some()));
            tokio::select! {
                biased;
                () = freed.raised() => self.permits_may_be_free = true,
                Some(ended) = self.runners.join_next_with_id() => self.ended(ended),
                () = signals.runnable.changed() => {}
                () = stopping.cancelled() => {}
                () = async {}, if asked => {}
            }
            // The leases of one commit end together. One claim serves them all.
            tokio::task::yield_now().await;
        }
        while let Some(ended) = self.runners.join_next_with_id().await {
            self.ended(ended);
            self.take_note().await;
        }
    }

    /// Takes in what has happened since the last claim.
    async fn take_note(&mut self) {
        while let Some(ended) = self.runners.try_join_next_with_id() {
            self.ended(ended);
        }
        for group in self.signals.runnable.take() {
            if self.executor.registry.get(group.type_key).is_some() {
                self.rotation.add(group);
                self.permits_may_be_free |= group.class.is_heavy();
            }
        }
        if std::mem::take(&mut self.has_freed_permit) {
            // This worker waits for the notification too, so that every worker has the same chance of the permit.
            let tell = async { notify::send(&mut *self.store.connection().await?, Topic::Permits).await };
            self.permits_may_be_free = within(Duration::from_secs(2), tell).await.is_err();
        }
    }

    fn ended(&mut self, ended: Result<(Id, ()), JoinError>) {
        // A panic of Ackwell's own stops the worker. Handlers' panics never get here.
        let (id, ()) = ended.unwrap_or_else(|error| panic!("running commands: {error}"));
        let (held, _) = self.held.remove(&id).expect("every runner is listed");
        self.has_freed_permit |= held.permit.is_some_and(|(permit, _)| self.holder_of(permit).is_none());
        // Other possible poison messages may have been waiting for this one.
        if held.weight > 0 {
            self.signals.look.ring_in(Duration::ZERO);
        }
    }

    fn holder_of(&self, permit: queue::Permit) -> Option<&(Held, Slots)> {
        self.held.values().find(|(held, _)| held.permit.is_some_and(|(own, _)| own == permit))
    }

    fn held(&self) -> Vec<Held> {
        self.held.values().map(|(held, slots)| Held { slow_type: slots.slow_type(), ..*held }).collect()
    }

    /// `None` while its handler is unavailable and no probe is due.
    fn candidate(&self, group: Group) -> Option<Candidate> {
        let handler = self.executor.registry.get(group.type_key)?;
        let probe = if handler.is_resting() { Some(handler.circuit().due_probe(Instant::now())?) } else { None };
        let has_long_lanes = self.long_lanes.contains(&group) && handler.runs_ahead();
        Some(Candidate { group, pace: handler.pace(), has_long_lanes, probe })
    }

    fn candidates(&self, heavy: bool) -> impl Iterator<Item = Candidate> {
        let groups = self.rotation.in_order().filter(move |group| group.class.is_heavy() == heavy);
        groups.filter_map(|group| self.candidate(group))
    }

    /// Claims for the free slots, and then for permits. Returns whether it asked for any command.
    async fn claim(&mut self) -> Result<bool> {
        let (identity, lease_duration) = (self.identity.clone(), self.executor.leases.duration);
        let holder = identity.holder(lease_duration);
        let request = plan::for_slots(self.capacity, &self.held(), self.slots.idle(), self.candidates(false));
        let asked_for_slots = !request.wanted.is_empty();
        if asked_for_slots {
            let mut db = self.store.connection().await?;
            let asked = Instant::now();
            let claims = queue::claim(&mut db, holder, &request).await?;
            self.start(&request, claims, asked);
        }

        if self.candidates(true).next().is_none() || Instant::now() < self.permits_locked_until {
            return Ok(asked_for_slots);
        }
        let held = self.held();
        let lines = Lines::of(&held, Instant::now());
        let room = if self.permits_may_be_free { lines.room(self.capacity) } else { 0 };
        if room == 0 && !lines.run_low() {
            return Ok(asked_for_slots);
        }
        let (mut tx, count_silent) = (self.store.begin().await?, !self.health.has_heard_from_fleet());
        let asked = Instant::now();
        let Some(permits) = queue::lock_permits(&mut tx, identity.id, self.heavy_limit, count_silent, room).await?
        else {
            self.permits_locked_until = Instant::now() + PERMITS_LOCKED_PAUSE;
            self.signals.look.ring_in(PERMITS_LOCKED_PAUSE);
            return Ok(asked_for_slots);
        };
        self.permits_may_be_free &= room == 0 || !permits.free.is_empty();
        let request = plan::for_permits(&held, &lines, permits, self.candidates(true));
        let claims =
            if request.wanted.is_empty() { Vec::new() } else { queue::claim(&mut tx, holder, &request).await? };
        tx.commit().await?;
        self.start(&request, claims, asked);
        Ok(asked_for_slots || !request.wanted.is_empty())
    }

    /// Starts a runner for each claim, and notes which groups may have more.
    fn start(&mut self, request: &ClaimRequest, claims: Vec<Claim>, asked: Instant) {
        let (mut counts, mut all_followers) = (HashMap::<Group, usize>::new(), 0);
        for claim in claims {
            let (Claim { group, weight, .. }, followers) = (&claim, claim.commands.len() - 1);
            let (slots, permit) = match claim.permit.map(|permit| (permit, self.holder_of(permit))) {
                None => (self.slots.share(), None),
                Some((permit, None)) => (self.heavy_slots.for_permit(), Some((permit, asked))),
                Some((_, Some((held, slots)))) => (slots.share(), held.permit),
            };
            let depth = self.candidate(*group).map_or(1, |candidate| candidate.depth());
            let held = Held { group: *group, depth, slow_type: None, followers, weight: *weight, permit };
            *counts.entry(*group).or_default() += 1;
            all_followers += followers;
            let runner = Runner::new(self.executor.clone(), claim, asked, slots.clone());
            self.held.insert(self.runners.spawn(runner.run()).id(), (held, slots));
        }
        for wanted in &request.wanted {
            let count = counts.get(&wanted.group).copied().unwrap_or_default();
            self.rotation.served(wanted.group, count == wanted.limit && wanted.probe.is_none());
            if count > 0 && all_followers * 2 > request.followers {
                self.long_lanes.insert(wanted.group);
            } else if count > 0 {
                self.long_lanes.remove(&wanted.group);
            }
        }
    }
}
