//! The one loop that starts commands: find room, claim, and give each lease a runner.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ackwell_messages::flow::Priority;
use ackwell_store::{
    Result, Store,
    notify::Topic,
    queue::{self, Claim, Class, Group, Holder, PickRequest, TenantKey, Wanted},
    within,
};
use tokio::{
    sync::Semaphore,
    task::{Id, JoinError, JoinSet},
    time::{Instant, sleep_until},
};

use super::{
    admission::{Admission, Served},
    cursors::SharedCursors,
    holdings::Granted,
    plan::{self, Candidate, Capacity, Held},
    precedence::Precedence,
    rotation::{Resource, Rotation},
};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, FleetSettings, Identity, Retry, Signals, lock},
    execute::{Ended, Executor, Runner, Slots},
};

/// The most commands of each kind that this worker runs.
pub(crate) struct Concurrency {
    pub ordinary: usize,
    pub heavy: usize,
}

struct Lease {
    held: Held,
    slots: Slots,
    granted: Granted,
}

pub(crate) struct Scheduler {
    executor: Arc<Executor>,
    store: Store,
    identity: Arc<Identity>,
    signals: Arc<Signals>,
    capacity: Capacity,
    heavy_capacity: usize,
    slots: Slots,
    heavy_slots: Slots,
    turnstiles: HashMap<(Group, TenantKey), Arc<Semaphore>>,
    admission: Admission,
    cursors: SharedCursors,
    rotation: Rotation,
    precedence: Precedence,
    /// The groups whose last claim found more than half of the followers that it asked for.
    long_lanes: HashSet<Group>,
    runners: JoinSet<Ended>,
    leases: HashMap<Id, Lease>,
}

impl Scheduler {
    pub fn new(
        executor: Arc<Executor>,
        store: Store,
        identity: Arc<Identity>,
        signals: Arc<Signals>,
        fleet_settings: FleetSettings,
        cursors: SharedCursors,
        concurrency: &Concurrency,
    ) -> Self {
        let user_handlers = executor.registry.keys(|handler| !handler.is_built_in()).len();
        let capacity = Capacity::new(concurrency.ordinary, user_handlers);
        Self {
            slots: Slots::new(capacity.slots, capacity.slots_per_type, &executor.registry.keys(|_| true)),
            heavy_slots: Slots::heavy(concurrency.heavy),
            turnstiles: HashMap::new(),
            admission: Admission::new(store.clone(), signals.clone(), fleet_settings, concurrency.heavy),
            executor,
            store,
            identity,
            signals,
            capacity,
            heavy_capacity: concurrency.heavy,
            cursors,
            rotation: Rotation::default(),
            precedence: Precedence::default(),
            long_lanes: HashSet::new(),
            runners: JoinSet::new(),
            leases: HashMap::new(),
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
            signals.runnable.set_idle(self.leases.values().all(|lease| lease.held.group.class.is(Class::HEAVY)));
            let unblocking = self.admission.holdings.next_unblocking();
            tokio::select! {
                biased;
                () = freed.raised() => self.admission.holdings.permit_was_freed(),
                Some(ended) = self.runners.join_next_with_id() => self.ended(ended),
                () = signals.runnable.changed() => {}
                () = stopping.cancelled() => {}
                () = async {}, if asked => {}
                Some(()) = async { sleep_until(unblocking?).await; Some(()) } => {}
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
        self.admission.take_note().await;
        for group in self.signals.runnable.take() {
            // The look that finds a type resumed brings back all its groups at once.
            if self.executor.registry.get(group.type_key).is_some_and(|handler| !handler.is_paused()) {
                self.rotation.add(group);
            }
        }
        if self.turnstiles.len() > 2 * self.leases.len() {
            self.turnstiles.retain(|_, turnstile| Arc::strong_count(turnstile) > 1);
        }
    }

    fn ended(&mut self, ended: Result<(Id, Ended), JoinError>) {
        // A panic of Ackwell's own stops the worker. Handlers' panics never get here.
        let (id, ended) = ended.unwrap_or_else(|error| panic!("running commands: {error}"));
        let Lease { held, granted, .. } = self.leases.remove(&id).expect("every runner is listed");
        self.admission.holdings.ended(&self.admission.limits, held.group.type_key, granted, ended);
        // Other possible poison messages may have been waiting for this one.
        if held.weight > 0 {
            self.signals.look.ring_in(Duration::ZERO);
        }
    }

    fn held(&self) -> Vec<Held> {
        self.leases.values().map(|lease| Held { slow_type: lease.slots.slow_type(), ..lease.held }).collect()
    }

    /// What the group competes for.
    fn resources(&self, group: Group) -> impl Iterator<Item = Resource<'_>> {
        self.admission.limits.names(group).map(Some).chain((!group.class.is(Class::HEAVY)).then_some(None))
    }

    /// `None` while one of its limits has no room or is left to another group, or its handler is unavailable and no probe is due.
    fn candidate(&self, group: Group) -> Option<Candidate> {
        let handler = self.executor.registry.get(group.type_key).filter(|_| !self.admission.is_blocked(group))?;
        if self.precedence.holds_back(group, self.admission.limits.shared(group), Instant::now()) {
            return None;
        }
        let probe = if handler.is_resting() { Some(handler.circuit().due_probe(Instant::now())?) } else { None };
        let is_limited = self.admission.limits.is_limited(group);
        Some(Candidate {
            group,
            last_tenant: self.rotation.last_tenant(group),
            pace: handler.pace(),
            has_long_lanes: !is_limited && self.long_lanes.contains(&group) && handler.runs_ahead(),
            is_limited,
            owed: self.resources(group).map(|one| self.rotation.owed(one, group.class.priority())).max().unwrap_or(0),
            probe,
        })
    }

    fn candidates(&self, heavy: bool, priority: Priority, must_be_owed: bool) -> impl Iterator<Item = Candidate> {
        let count = if must_be_owed && !self.rotation.owes(priority) { 0 } else { usize::MAX };
        let groups =
            self.rotation.in_order(priority).take(count).filter(move |group| group.class.is(Class::HEAVY) == heavy);
        groups.filter_map(|group| self.candidate(group))
    }

    /// The request for these groups, which passes over the tenants that rest.
    fn request(&self, wanted: &[(Candidate, Wanted)]) -> PickRequest {
        let cursors = lock(&self.cursors);
        // Under a limit, a command that was passed over could lose its turn to a later one with the same key.
        let unlimited = wanted.iter().filter(|(one, _)| !one.is_limited);
        let mut request = PickRequest {
            cursors: unlimited.filter_map(|(one, _)| Some((one.group, cursors.of_group(one.group)?))).collect(),
            wanted: wanted.iter().map(|(_, wanted)| *wanted).collect(),
            suspect_budget: plan::suspect_budget(self.leases.values().map(|lease| &lease.held)),
            ..PickRequest::default()
        };
        let types = BTreeSet::from_iter(wanted.iter().map(|(_, wanted)| wanted.group.type_key));
        for handler in types.into_iter().filter_map(|key| self.executor.registry.get(key)) {
            for (tenant, is_due) in handler.throttled().resting(Instant::now()) {
                if is_due { &mut request.probing } else { &mut request.resting }.push(tenant.of_type(handler.key));
            }
        }
        request
    }

    /// Claims for the groups with no limit, and then for the others. Returns whether it asked for any command.
    async fn claim(&mut self) -> Result<bool> {
        if self.rotation.is_empty() {
            return Ok(false);
        }
        let (identity, lease_duration) = (self.identity.clone(), self.executor.leases.duration);
        let holder = identity.holder(lease_duration);
        let plan =
            plan::for_slots(self.capacity, &self.held(), |priority, owed| self.candidates(false, priority, owed));
        let (mut limited, plain): (Vec<_>, Vec<_>) = plan.wanted.into_iter().partition(|(one, _)| one.is_limited);
        limited.extend(
            plan::for_heavy(self.heavy_capacity, |priority, owed| self.candidates(true, priority, owed)).wanted,
        );
        let (mut idle_slots, mut started) = (self.slots.idle(), Vec::new());
        if !plain.is_empty() {
            let asked = Instant::now();
            let served = self.claim_plain(holder, &plain, idle_slots, plan.followers).await?;
            idle_slots = idle_slots.saturating_sub(served.iter().map(|one| one.claims.len()).sum());
            started.extend(self.start(&plain, served, asked));
        }
        if !limited.is_empty() {
            let in_doubt = Vec::from_iter(self.precedence.in_doubt());
            let (request, asked) = (self.request(&limited), Instant::now());
            let (served, free) = self.admission.claim(holder, &limited, request, idle_slots, &in_doubt).await?;
            started.extend(self.start(&limited, served, asked));
            self.note_precedence(&started, &free);
        }
        self.note_starts(&started);
        Ok(!(plain.is_empty() && limited.is_empty()))
    }

    /// Notes whom these starts have passed.
    fn note_starts(&mut self, started: &[(Candidate, usize)]) {
        let resources = started.iter().flat_map(|(one, _)| self.resources(one.group)).map(|one| one.map(str::to_owned));
        for resource in BTreeSet::from_iter(resources) {
            let users =
                started.iter().filter(|(one, _)| self.resources(one.group).any(|its| its == resource.as_deref()));
            let starts = Vec::from_iter(users.map(|(one, count)| (one.group.class.priority(), *count, one.owed > 0)));
            self.rotation.started(resource.as_deref(), starts.into_iter());
        }
    }

    /// Notes which groups under several limits these starts have passed. `free` has the limits in doubt that had room.
    fn note_precedence(&mut self, started: &[(Candidate, usize)], free: &[String]) {
        let limited = |group: Group| (group, Vec::from_iter(self.admission.limits.shared(group)));
        let started = Vec::from_iter(started.iter().map(|(one, count)| (limited(one.group), *count)));
        let waiting = Priority::ALL.into_iter().flat_map(|priority| self.rotation.in_order(priority));
        // No limit is kept free for a group that could not use it.
        let could_start = |group: &Group| {
            let handler = self.executor.registry.get(group.type_key);
            handler.is_some_and(|it| !it.is_resting() || it.circuit().due_probe(Instant::now()).is_some())
        };
        self.precedence.note(&started, waiting.filter(could_start).map(limited), free, Instant::now());
    }

    async fn claim_plain(
        &mut self,
        holder: Holder<'_>,
        wanted: &[(Candidate, Wanted)],
        idle_slots: usize,
        followers: usize,
    ) -> Result<Vec<Served>> {
        let starting = idle_slots.min(wanted.iter().map(|(_, one)| one.limit.min(self.capacity.slots_per_type)).sum());
        let request = self.request(wanted);
        let claims = queue::claim(&mut *self.store.connection().await?, holder, &request, starting, followers).await?;
        self.advance_cursors(&request, &claims);
        let has_long_lanes = claims.iter().map(|claim| claim.commands.len() - 1).sum::<usize>() * 2 > followers;
        let mut served = Vec::from_iter(wanted.iter().map(|_| Served { had_turn: true, ..Served::default() }));
        for mut claim in claims {
            // A follower under a limit needs a claim of its own.
            let is_limited = |type_key| self.admission.limits.has_any(type_key);
            claim.commands.truncate(claim.commands.iter().take_while(|one| !is_limited(one.type_key)).count());
            let (one, Wanted { group, limit, .. }) = (&mut served[claim.index], wanted[claim.index].1);
            one.has_more |= claim.has_company || one.claims.len() + 1 == limit;
            one.last_tenant = Some(claim.commands[0].tenant_key);
            one.claims.push((claim, Granted::default()));
            _ = if has_long_lanes { self.long_lanes.insert(group) } else { self.long_lanes.remove(&group) };
        }
        Ok(served)
    }

    /// A group's first claim was its oldest command, unless other tenants have some or it was a probe.
    fn advance_cursors(&self, request: &PickRequest, claims: &[Claim]) {
        let firsts = claims.chunk_by(|one, next| one.index == next.index).map(|of_group| &of_group[0]);
        for first in firsts.filter(|first| !first.has_company && request.resting.is_empty()) {
            let Wanted { group, probe, .. } = request.wanted[first.index];
            if let (Some(since), Some(front), None) = (request.cursors.get(&group), first.place, probe) {
                lock(&self.cursors).claimed(group, *since, front);
            }
        }
    }

    /// Starts a runner for each claim, and notes which groups may have more. Returns how many commands each has got.
    fn start(
        &mut self,
        wanted: &[(Candidate, Wanted)],
        served: Vec<Served>,
        asked: Instant,
    ) -> Vec<(Candidate, usize)> {
        let mut started = Vec::new();
        for ((candidate, _), Served { claims, had_turn, last_tenant, has_more }) in wanted.iter().zip(served) {
            let group = candidate.group;
            if had_turn {
                self.rotation.served(group, last_tenant, has_more && candidate.probe.is_none());
            }
            let count = claims.iter().map(|(claim, _)| claim.commands.len()).sum();
            started.extend((count > 0).then_some((*candidate, count)));
            claims.into_iter().for_each(|(claim, granted)| self.spawn(candidate, claim, granted, asked));
        }
        started
    }

    fn spawn(&mut self, candidate: &Candidate, claim: Claim, mut granted: Granted, asked: Instant) {
        let (group, followers, lines) = (candidate.group, claim.commands.len() - 1, &mut self.admission.holdings.lines);
        let held = Held { group, depth: candidate.depth(), slow_type: None, followers, weight: claim.weight };
        let permits = granted.permits.iter().map(|permit| lines.join(permit.clone(), granted.depth, asked)).collect();
        let turnstile = self.turnstiles.entry((group, claim.commands[0].tenant_key));
        let turnstile = turnstile.or_insert_with(|| Arc::new(Semaphore::new(1))).clone();
        let all_slots = if group.class.is(Class::HEAVY) { &self.heavy_slots } else { &self.slots };
        let slots = all_slots.share(turnstile, permits, granted.window);
        lock(&self.cursors).leased(group, claim.lane);
        let runner = Runner::new(self.executor.clone(), claim, asked, slots.clone());
        let task = match granted.failure.take() {
            None => self.runners.spawn(runner.run()),
            Some(cause) => self.runners.spawn(runner.fail(cause)),
        };
        self.leases.insert(task.id(), Lease { held, slots, granted });
    }
}
