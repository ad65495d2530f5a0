//! Claims commands that are under limits. One transaction locks the limits, picks commands, gives out permits and tokens,
//! leases the commands that got them, and puts those behind gates that wait for a key of their own.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    mem::take,
    sync::Arc,
    time::Duration,
};

use ackwell_messages::{
    flow::Priority,
    limit::{Limit, LimitKey},
    rate::Micros,
};
use ackwell_store::{
    Db, Result, Store, limits,
    notify::{self, Topic},
    queue::{self, Admitted, Claim, Class, Gate, GateState, Group, Holder, PickRequest, Picked, TenantKey, Wanted},
    within,
};
use tokio::{sync::watch, time::Instant};

use super::{
    admit::{self, Ask, Command, Fate, Source},
    clock::Clock,
    holdings::{Granted, Holdings},
    ledger::{Block, Grant, Ledger, Need},
    limits::TypeLimits,
    plan::{Candidate, fit},
};
use crate::{
    base::{FleetSettings, Signals},
    execute::StartWindow,
};

/// While another worker keeps a limit locked, as a frozen one may, this one tries for it about this often.
const LOCKED_PAUSE: Duration = Duration::from_millis(400);

/// A worker that got no token comes back this much sooner than the one that did, so that workers take turns.
const HEAD_START: Duration = Duration::from_millis(20);

/// Under a rate, the commands that are lined up for a permit must start within this time, or they miss their tokens.
const LINE_UNDER_RATE: Duration = Duration::from_millis(10);

/// The most commands that one claim picks only to put them behind gates.
const MAX_LOOK_AHEAD: usize = 500;

const NOTICE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Admission {
    pub limits: TypeLimits,
    pub holdings: Holdings,
    store: Store,
    signals: Arc<Signals>,
    fleet_settings: FleetSettings,
    fleet_limits: watch::Receiver<Vec<Limit>>,
    heavy_share: usize,
    clock: Option<Clock>,
    look_ahead: HashMap<Group, usize>,
}

/// What a claim has done for one group.
#[derive(Debug, Default)]
pub(super) struct Served {
    pub claims: Vec<(Claim, Granted)>,
    /// False if a limit for the whole fleet had no room for it. It then keeps its turn.
    pub had_turn: bool,
    pub last_tenant: Option<TenantKey>,
    pub has_more: bool,
}

/// The commands of one claim, and what has become of each.
struct Decided {
    sources: Vec<Source>,
    picked: Vec<Picked>,
    commands: Vec<Command>,
    fates: Vec<Fate>,
    gates: Vec<(Gate, GateState)>,
}

impl Admission {
    pub fn new(store: Store, signals: Arc<Signals>, fleet_settings: FleetSettings, heavy_share: usize) -> Self {
        let mut fleet_limits = fleet_settings.last_limits.subscribe();
        fleet_limits.mark_changed();
        let (limits, holdings, look_ahead) = Default::default();
        Self { limits, holdings, store, signals, fleet_settings, fleet_limits, heavy_share, clock: None, look_ahead }
    }

    pub fn is_blocked(&self, group: Group) -> bool {
        self.limits.names(group).any(|name| self.holdings.is_blocked(name))
    }

    /// Takes in the fleet's limits, and tells the fleet of what has been given back.
    pub async fn take_note(&mut self) {
        self.holdings.unblock_due();
        if self.fleet_limits.has_changed().unwrap_or_default() {
            self.limits = TypeLimits::new(self.fleet_limits.borrow_and_update().clone());
            // Gates may have been closed for hours by a rate that no longer holds.
            let reconsider = async { limits::reconsider(&mut *self.store.connection().await?).await };
            if within(NOTICE_TIMEOUT, reconsider).await.is_err() {
                self.fleet_limits.mark_changed();
            }
        }
        let returns = take(&mut self.holdings.returns);
        if !returns.is_empty() {
            // If this fails, the gates open by themselves a little later.
            let _ = within(NOTICE_TIMEOUT, async {
                queue::give_back(&mut *self.store.connection().await?, &returns).await
            })
            .await;
        }
        if take(&mut self.holdings.has_freed_shared) {
            // This worker waits for the notification too, so that every worker has the same chance of the permit.
            let tell = async { notify::send(&mut *self.store.connection().await?, Topic::Permits).await };
            if within(NOTICE_TIMEOUT, tell).await.is_err() {
                self.holdings.permit_was_freed();
            }
        }
    }

    /// Claims for these groups, and returns what each has got. `request` has all for the pick but the groups. Of the
    /// ordinary commands, `idle_slots` can start at once. It also returns those of the limits `in_doubt` that have room.
    pub async fn claim(
        &mut self,
        holder: Holder<'_>,
        wanted: &[(Candidate, Wanted)],
        request: PickRequest,
        idle_slots: usize,
        in_doubt: &[&str],
    ) -> Result<(Vec<Served>, Vec<String>)> {
        let mut served = Vec::from_iter(wanted.iter().map(|_| Served::default()));
        let mut tx = self.store.begin().await?;
        let in_doubt = in_doubt.iter().filter(|name| !self.holdings.is_blocked(name));
        let in_doubt = Vec::from_iter(in_doubt.map(|name| LimitKey::new(name, None)));
        let Some(mut ledger) = self.lock(&mut tx, holder, wanted, &in_doubt).await? else {
            return Ok((served, Vec::new()));
        };
        let asks = Vec::from_iter(wanted.iter().map(|(candidate, wanted)| self.ask(&ledger, candidate, *wanted)));
        let open = self.open_gates(&mut tx, &asks).await?;
        for (one, ask) in served.iter_mut().zip(&asks) {
            one.has_more = open.iter().any(|gate| gate.group == ask.wanted.group);
        }
        let keys = asks.iter().flat_map(|ask| &ask.shared).chain(open.iter().flat_map(|gate| &gate.keys));
        self.read_buckets(&mut tx, &mut ledger, keys.chain(&in_doubt)).await?;
        let decided = self.decide(&mut tx, &mut ledger, &asks, open, request).await?;
        let claims = save(&mut tx, holder, &ledger, &decided, idle_slots).await?;
        tx.commit().await?;

        for (claim, command, grant) in claims {
            let ask = decided.sources[command.source].ask;
            served[ask].claims.push((claim, self.granted(command, grant.clone(), asks[ask].need)));
        }
        self.note_turns(&mut served, &asks, &decided);
        self.note_blocks(&ledger, &asks, &decided);
        let free = in_doubt.iter().filter(|key| ledger.room(&[key], Need::OF_ONE).is_ok());
        Ok((served, free.map(|key| key.limit().to_owned()).collect()))
    }

    /// `None` if the limits are locked.
    async fn lock(
        &mut self,
        db: &mut Db,
        holder: Holder<'_>,
        wanted: &[(Candidate, Wanted)],
        in_doubt: &[LimitKey],
    ) -> Result<Option<Ledger>> {
        let names = wanted.iter().flat_map(|(_, wanted)| self.limits.names(wanted.group));
        let names = BTreeSet::from_iter(names.chain(in_doubt.iter().map(LimitKey::limit)));
        let (names, count_silent) = (Vec::from_iter(names), self.fleet_settings.counts_silent());
        let Some(usage) = queue::lock_limits(db, &names, holder.worker, count_silent).await? else {
            // Each comes back at a time of its own, so that those that are not locked go on.
            for name in names {
                self.holdings.block_until(name, Instant::now() + LOCKED_PAUSE.mul_f64(0.5 + fastrand::f64()));
            }
            return Ok(None);
        };
        let lines = self.holdings.lines.iter(Instant::now()).filter(|(permit, ..)| names.contains(&permit.key.limit()));
        let limits = usage.limits.in_force(&self.fleet_settings.own_limits);
        Ok(Some(Ledger::new(limits, self.heavy_share, usage.permits, lines)))
    }

    fn ask(&self, ledger: &Ledger, candidate: &Candidate, wanted: Wanted) -> Ask {
        let group = wanted.group;
        // A command that waits for its key must stay replaceable, so it is not lined up.
        let place = if group.class.is(Class::SUSPECT) || group.class.is(Class::KEYED) {
            1
        } else if self.limits.names(group).any(|name| ledger.has_rate(name)) {
            candidate.lining_pace().map_or(1, |pace| 1 + fit(LINE_UNDER_RATE, pace))
        } else {
            usize::MAX
        };
        let lead = self.holdings.lead(group.type_key).as_micros() as Micros;
        let priority = if candidate.owed > 0 { Priority::High } else { group.class.priority() };
        Ask {
            wanted,
            need: Need { depth: candidate.permit_depth(), place, lead, priority },
            shared: self.limits.shared(group).map(|name| LimitKey::new(name, None)).collect(),
            look_ahead: self.look_ahead.get(&group).copied().filter(|_| wanted.probe.is_none()).unwrap_or_default(),
        }
    }

    async fn open_gates(&self, db: &mut Db, asks: &[Ask]) -> Result<Vec<Gate>> {
        let gated = asks.iter().map(|ask| ask.wanted).filter(|wanted| wanted.group.class.is(Class::GATED));
        let mut open = queue::open_gates(db, &Vec::from_iter(gated)).await?;
        // A gate may be older than a change to its type's limits.
        for gate in &mut open {
            gate.keys.retain(|key| self.limits.names(gate.group).any(|name| name == key.limit()));
        }
        Ok(open)
    }

    async fn decide(
        &mut self,
        db: &mut Db,
        ledger: &mut Ledger,
        asks: &[Ask],
        open: Vec<Gate>,
        mut request: PickRequest,
    ) -> Result<Decided> {
        let (_, rivals) = queue::lock_gates(db, &[], &Vec::from_iter(open.iter().flat_map(|gate| &gate.keys))).await?;
        ledger.add_rivals(rivals);
        let sources = admit::sources(ledger, asks, &open);
        request.wanted = sources.iter().map(|source| source.wanted).collect();
        let types = asks.iter().map(|ask| ask.wanted.group.type_key);
        let with_message = Vec::from_iter(types.filter(|key| self.limits.needs_message(*key)));
        let picked = if sources.is_empty() { Vec::new() } else { queue::pick(db, &request, &with_message).await? };

        let commands = Vec::from_iter(picked.iter().map(|one| {
            let group = sources[one.wanted].wanted.group;
            Command::new(one, group, self.limits.own_keys(group, one))
        }));
        let gates = BTreeSet::from_iter(commands.iter().filter_map(|command| command.gate));
        let keys = Vec::from_iter(BTreeSet::from_iter(commands.iter().flat_map(Command::own_keys)));
        let (existing, rivals) = queue::lock_gates(db, &Vec::from_iter(gates), &keys).await?;
        let existing = HashSet::from_iter(existing);
        ledger.add_rivals(rivals);
        self.read_buckets(db, ledger, keys.into_iter()).await?;
        let fates = admit::admit(ledger, asks, &sources, &commands, existing.clone());
        let gates = admit::gate_states(ledger, asks, &sources, open, &existing, commands.iter().zip(&fates));
        Ok(Decided { sources, picked, commands, fates, gates })
    }

    async fn read_buckets(
        &mut self,
        db: &mut Db,
        ledger: &mut Ledger,
        keys: impl Iterator<Item = &LimitKey>,
    ) -> Result<()> {
        let keys = Vec::from_iter(BTreeSet::from_iter(keys.filter(|key| ledger.lacks_bucket(key))));
        if !keys.is_empty() {
            let sent = Instant::now();
            let buckets = queue::buckets(db, &keys).await?;
            self.clock = Some(Clock::read(self.clock, buckets.now, sent, Instant::now()));
            ledger.add_buckets(&keys, buckets);
        }
        Ok(())
    }

    fn local(&self, time: Micros) -> Instant {
        self.clock.expect("the clock is read with the buckets").local(time)
    }

    fn granted(&self, command: &Command, Grant { permits, depth, token, .. }: Grant, need: Need) -> Granted {
        let window = token.as_ref().map(|token| {
            let (opens, lead) = (self.local(token.at), Duration::from_micros(need.lead.unsigned_abs()));
            StartWindow { opens, closes: opens + token.tolerance, lead }
        });
        let failure = command.keys.as_ref().err().filter(|_| !command.is_expired).cloned();
        Granted { permits, depth, window, buckets: token.map_or(Vec::new(), |token| token.buckets), failure }
    }

    /// Works out, for each group, whether it has had its turn and may have more.
    fn note_turns(&mut self, served: &mut [Served], asks: &[Ask], Decided { sources, picked, fates, .. }: &Decided) {
        let (mut counts, mut parked) = (vec![0; sources.len()], vec![0; asks.len()]);
        for (one, fate) in picked.iter().zip(fates) {
            let (ask, is_left) = (sources[one.wanted].ask, matches!(fate, Fate::Left));
            counts[one.wanted] += 1;
            parked[ask] += usize::from(matches!(fate, Fate::Parked(_)));
            // Messages are read only up to a size, so a short pick with them proves nothing.
            served[ask].has_more |= one.has_company || one.message.is_some() || is_left;
            served[ask].last_tenant = if is_left { served[ask].last_tenant } else { Some(one.tenant_key) };
        }
        for (Source { ask, wanted }, count) in sources.iter().zip(counts) {
            served[*ask].has_more |= count == wanted.limit;
            served[*ask].had_turn |= count == 0;
        }
        for ((one, ask), parked) in served.iter_mut().zip(asks).zip(parked) {
            let group = ask.wanted.group;
            one.had_turn |= one.last_tenant.is_some() || (group.class.is(Class::GATED) && !one.has_more);
            self.look_ahead.insert(group, if one.claims.len() < parked { (parked * 2).min(MAX_LOOK_AHEAD) } else { 0 });
            self.signals.runnable.add((parked > 0).then_some(group.gated()));
        }
    }

    /// Notes when the limits for the whole fleet, and the gates, are worth another claim.
    fn note_blocks(&mut self, ledger: &Ledger, asks: &[Ask], decided: &Decided) {
        let spent = ledger.changed_buckets();
        for block in asks.iter().filter_map(|ask| ledger.room(&Vec::from_iter(&ask.shared), ask.need).err()) {
            match block {
                Block::Full(key) => self.holdings.block_until_freed(key.limit()),
                Block::Timed { key, claim_at, .. } => {
                    let head_start =
                        if spent.iter().any(|(spent, _)| **spent == key) { Duration::ZERO } else { HEAD_START };
                    self.holdings.block_until(key.limit(), self.local(claim_at - head_start.as_micros() as Micros));
                }
            }
        }
        for (_, state) in &decided.gates {
            match state {
                GateState::Full(key) => self.holdings.returns.in_the_way.extend(ledger.permits_of_others(key)),
                GateState::Timed { opens_at, .. } => {
                    self.signals.look.ring_in(self.local(*opens_at).saturating_duration_since(Instant::now()));
                }
                GateState::Open | GateState::Stalled => {}
            }
        }
    }
}

/// Writes what has been decided, and returns the leases.
async fn save<'a>(
    db: &mut Db,
    holder: Holder<'_>,
    ledger: &Ledger,
    Decided { sources, picked, commands, fates, gates }: &'a Decided,
    idle_slots: usize,
) -> Result<Vec<(Claim, &'a Command, &'a Grant)>> {
    let (mut parked, mut admitted, mut leased, mut idle_slots) = (Vec::new(), Vec::new(), Vec::new(), 0..idle_slots);
    for ((Picked { seq, weight, .. }, command), fate) in picked.iter().zip(commands).zip(fates) {
        match fate {
            Fate::Left => {}
            Fate::Parked(gate) => parked.push((*seq, *gate)),
            Fate::Leased(grant) => {
                let is_due = !grant.is_lined_up && grant.token.as_ref().is_none_or(|token| token.at <= ledger.now());
                let is_heavy = sources[command.source].wanted.group.class.is(Class::HEAVY);
                let starts = is_due && !command.is_only_to_be_ended() && (is_heavy || idle_slots.next().is_some());
                admitted.push(Admitted { seq: *seq, weight: *weight, permits: &grant.permits, starts });
                leased.push((command, grant));
            }
        }
    }
    queue::save_gates(db, &parked, gates).await?;
    queue::save_buckets(db, &ledger.changed_buckets()).await?;
    let claims = queue::lease(db, holder, &admitted).await?.into_iter();
    Ok(claims
        .map(|claim| (leased[claim.index], claim))
        .map(|((command, grant), claim)| (claim, command, grant))
        .collect())
}
