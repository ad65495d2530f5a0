//! Claims commands that are under limits. One transaction locks the limits, picks commands, gives out permits and tokens,
//! leases the commands that got them, and puts those behind gates that wait for a key of their own.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ackwell_messages::{
    failure::Cause,
    limit::LimitKey,
    rate::{Bucket, Micros},
};
use ackwell_store::{
    Db, Result, Store,
    queue::{self, Admitted, Claim, Class, GateState, Group, Holder, Permit, PickRequest, Picked, TenantKey, Wanted},
};
use tokio::{sync::watch, time::Instant};

use super::{
    admit::{self, Ask, Command, Fate, Source},
    clock::{Clock, Lead},
    ledger::{Block, Grant, Ledger, Need},
    limits::TypeLimits,
    lines::{Left, Lines},
    plan::{Candidate, fit},
};
use crate::{
    base::{FleetSettings, Signals},
    execute::{Ended, StartWindow},
};

/// While another worker keeps a limit locked, as a frozen one may, this one only tries for it so often.
const LOCKED_PAUSE: Duration = Duration::from_millis(400);

/// A limit that had no room is tried again after this long, in case word of a change was lost.
const LONGEST_BLOCK: Duration = Duration::from_secs(1);

/// Under a rate, the commands that are lined up for a permit must start within this time, or they miss their tokens.
const LINE_UNDER_RATE: Duration = Duration::from_millis(10);

/// The most commands that one claim picks only to put them behind gates.
const MAX_LOOK_AHEAD: usize = 500;

pub(super) struct Admission {
    store: Store,
    signals: Arc<Signals>,
    fleet_settings: FleetSettings,
    fleet_limits: watch::Receiver<Vec<ackwell_messages::limit::Limit>>,
    pub limits: TypeLimits,
    heavy_share: usize,
    pub lines: Lines,
    /// The limits that are not worth asking until a time, each with whether a freed permit changes that.
    blocked: HashMap<String, (Instant, bool)>,
    clock: Option<Clock>,
    /// By type.
    leads: HashMap<i64, Lead>,
    look_ahead: HashMap<Group, usize>,
    /// What the fleet has yet to be told of.
    freed: HashSet<LimitKey>,
    unused: Vec<(LimitKey, Bucket)>,
}

/// What a lease has of its limits.
#[derive(Debug, Default)]
pub(super) struct Granted {
    pub permits: Vec<Permit>,
    /// How many leases may share them.
    pub depth: usize,
    pub window: Option<StartWindow>,
    buckets: Vec<(LimitKey, Bucket)>,
    /// Set if it has none, and has to fail.
    pub failure: Option<Cause>,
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

impl Admission {
    pub fn new(store: Store, signals: Arc<Signals>, fleet_settings: FleetSettings, heavy_share: usize) -> Self {
        let mut fleet_limits = fleet_settings.last_limits.subscribe();
        fleet_limits.mark_changed();
        Self {
            store,
            signals,
            fleet_settings,
            fleet_limits,
            limits: TypeLimits::default(),
            heavy_share,
            lines: Lines::default(),
            blocked: HashMap::new(),
            clock: None,
            leads: HashMap::new(),
            look_ahead: HashMap::new(),
            freed: HashSet::new(),
            unused: Vec::new(),
        }
    }

    pub fn is_blocked(&self, group: Group) -> bool {
        !self.blocked.is_empty() && self.limits.names(group).any(|name| self.blocked.contains_key(name))
    }

    /// When the next limit is worth asking again.
    pub fn next_unblocking(&self) -> Option<Instant> {
        self.blocked.values().map(|(until, _)| *until).min()
    }

    pub fn permit_was_freed(&mut self) {
        self.blocked.retain(|_, (_, needs_permit)| !*needs_permit);
    }

    /// Takes back what a lease of this type had.
    pub fn ended(&mut self, type_key: i64, granted: Granted, Ended { has_run, late_by }: Ended) {
        let now = Instant::now();
        if let Some((window, late_by)) = granted.window.zip(late_by) {
            let lead = Lead::after(window.lead, late_by, now);
            if self.leads.get(&type_key).is_none_or(|known| known.at(now) < lead.at(now)) {
                self.leads.insert(type_key, lead);
            }
        }
        for permit in granted.permits {
            match self.lines.leave(&permit, now) {
                Left::Freed => _ = self.freed.insert(permit.key),
                Left::RunsLow => {
                    self.blocked.retain(|name, (_, needs_permit)| !(*needs_permit && name == permit.key.limit()))
                }
                Left::Enough => {}
            }
        }
        for (key, bucket) in granted.buckets.into_iter().filter(|_| !has_run) {
            self.blocked.remove(key.limit());
            self.freed.insert(key.clone());
            self.unused.push((key, bucket));
        }
    }

    /// Takes in the fleet's limits, and tells the fleet of what has been given back. This worker waits for that
    /// notification too, so that every worker has the same chance of a permit.
    pub async fn take_note(&mut self) {
        let now = Instant::now();
        self.blocked.retain(|_, (until, _)| *until > now);
        if self.fleet_limits.has_changed().unwrap_or_default() {
            self.limits = TypeLimits::new(&self.fleet_limits.borrow_and_update());
        }
        if self.freed.is_empty() {
            return;
        }
        let (freed, unused) = (std::mem::take(&mut self.freed), std::mem::take(&mut self.unused));
        let tell =
            async { queue::give_back(&mut *self.store.connection().await?, &Vec::from_iter(&freed), &unused).await };
        if !ackwell_store::within(Duration::from_secs(2), tell).await.unwrap_or_default() {
            self.permit_was_freed();
        }
    }

    fn ask(&self, candidate: &Candidate, wanted: Wanted) -> Ask {
        let lead = self.leads.get(&wanted.group.type_key).map_or(Duration::ZERO, |lead| lead.at(Instant::now()));
        let need = Need {
            depth: candidate.permit_depth(),
            place: if wanted.group.class.is(Class::SUSPECT) { 1 } else { usize::MAX },
            place_under_rate: candidate.lining_pace().map_or(1, |pace| 1 + fit(LINE_UNDER_RATE, pace)),
            lead: lead.as_micros() as Micros,
        };
        let shared = self.limits.shared(wanted.group).map(|name| LimitKey::new(name, None)).collect();
        let look_ahead = self.look_ahead.get(&wanted.group).copied().filter(|_| wanted.probe.is_none());
        Ask { wanted, need, shared, look_ahead: look_ahead.unwrap_or_default() }
    }

    /// Claims for these groups, and returns what each has got. `request` has all for the pick but the groups. Of the
    /// ordinary commands, `idle_slots` can start at once.
    pub async fn claim(
        &mut self,
        holder: Holder<'_>,
        wanted: &[(Candidate, Wanted)],
        mut request: PickRequest,
        idle_slots: usize,
    ) -> Result<Vec<Served>> {
        let asks = Vec::from_iter(wanted.iter().map(|(candidate, wanted)| self.ask(candidate, *wanted)));
        let mut served = Vec::from_iter(asks.iter().map(|_| Served::default()));
        let mut tx = self.store.begin().await?;
        let Some(mut ledger) = self.lock(&mut tx, holder, &asks).await? else { return Ok(served) };

        let gated = asks.iter().map(|ask| ask.wanted).filter(|wanted| wanted.group.class.is(Class::GATED));
        let mut open = queue::open_gates(&mut tx, &Vec::from_iter(gated)).await?;
        // A gate may be older than a change to its type's limits.
        for gate in &mut open {
            gate.keys.retain(|key| self.limits.names(gate.group).any(|name| name == key.limit()));
        }
        let keys = asks.iter().flat_map(|ask| &ask.shared).chain(open.iter().flat_map(|gate| &gate.keys));
        self.read_buckets(&mut tx, &mut ledger, keys).await?;

        let sources = admit::sources(&ledger, &asks, &open);
        request.wanted = sources.iter().map(|source| source.wanted).collect();
        let types = asks.iter().map(|ask| ask.wanted.group.type_key);
        let with_message = Vec::from_iter(types.filter(|key| self.limits.needs_message(*key)));
        let picked =
            if sources.is_empty() { Vec::new() } else { queue::pick(&mut tx, &request, &with_message).await? };
        let commands = Vec::from_iter(picked.iter().map(|one| self.command(one, &sources)));
        let gates = BTreeSet::from_iter(commands.iter().filter_map(|command| command.gate(&sources)));
        let existing = HashSet::from_iter(queue::lock_gates(&mut tx, &Vec::from_iter(gates)).await?);
        let keys = commands.iter().flat_map(|command| command.keys.as_deref().unwrap_or_default());
        self.read_buckets(&mut tx, &mut ledger, keys).await?;

        let fates = admit::admit(&mut ledger, &asks, &sources, &commands, existing.clone());
        let decided = Vec::from_iter(commands.iter().zip(&fates));
        for (one, ask) in served.iter_mut().zip(&asks) {
            one.has_more = open.iter().any(|gate| gate.group == ask.wanted.group);
        }
        let gates = admit::gate_states(&ledger, (&asks, &sources), (open, &existing), &decided);
        let parked =
            decided.iter().filter_map(
                |(command, fate)| if let Fate::Parked(gate) = fate { Some((command.seq, *gate)) } else { None },
            );
        queue::save_gates(&mut tx, &Vec::from_iter(parked), &gates).await?;
        queue::save_buckets(&mut tx, &ledger.changed_buckets()).await?;

        let leased = Vec::from_iter(
            (0..fates.len()).filter_map(|n| if let Fate::Leased(grant) = &fates[n] { Some((n, grant)) } else { None }),
        );
        let mut idle_slots = 0..idle_slots;
        let admitted = leased.iter().map(|&(n, grant)| {
            let is_due = !grant.is_lined_up && grant.token.as_ref().is_none_or(|token| token.at <= ledger.now());
            let is_heavy = sources[commands[n].source].wanted.group.class.is(Class::HEAVY);
            let starts = is_due && !grant.permits.is_empty() && (is_heavy || idle_slots.next().is_some());
            Admitted { seq: picked[n].seq, weight: picked[n].weight, permits: &grant.permits, starts }
        });
        let claims = queue::lease(&mut tx, holder, &Vec::from_iter(admitted)).await?;
        tx.commit().await?;

        for claim in claims {
            let (n, grant) = leased[claim.index];
            let ask = sources[commands[n].source].ask;
            let granted = self.granted(
                grant.clone(),
                asks[ask].need,
                commands[n].keys.clone().err().filter(|_| !commands[n].is_expired),
            );
            served[ask].claims.push((claim, granted));
        }
        self.note_turns(&mut served, (&asks, &sources), &picked, &fates);
        self.note_blocks(&ledger, &asks, gates.iter().map(|(_, state)| state));
        Ok(served)
    }

    /// `None` if the limits are locked.
    async fn lock(&mut self, db: &mut Db, holder: Holder<'_>, asks: &[Ask]) -> Result<Option<Ledger>> {
        let names =
            Vec::from_iter(BTreeSet::from_iter(asks.iter().flat_map(|ask| self.limits.names(ask.wanted.group))));
        let Some(usage) = queue::lock_limits(db, &names, holder.worker, self.fleet_settings.counts_silent()).await?
        else {
            self.blocked.extend(names.iter().map(|name| (name.to_string(), (Instant::now() + LOCKED_PAUSE, false))));
            return Ok(None);
        };
        let lines = self.lines.iter(Instant::now()).filter(|(permit, ..)| names.contains(&permit.key.limit()));
        let limits = usage.limits.in_force(&self.fleet_settings.own_limits);
        Ok(Some(Ledger::new(limits, self.heavy_share, usage.permits, lines)))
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

    fn command(&self, picked: &Picked, sources: &[Source]) -> Command {
        let keys = self.limits.own_keys(sources[picked.wanted].wanted.group, picked);
        Command {
            seq: picked.seq,
            source: picked.wanted,
            tenant: picked.tenant_key,
            is_expired: picked.is_expired,
            keys,
        }
    }

    fn granted(&self, Grant { permits, depth, token, .. }: Grant, need: Need, failure: Option<Cause>) -> Granted {
        let lead = Duration::from_micros(need.lead.unsigned_abs());
        let window = token.as_ref().map(|token| {
            let opens = self.local(token.at);
            StartWindow { opens, closes: opens + token.tolerance, lead }
        });
        Granted { permits, depth, window, buckets: token.map_or(Vec::new(), |token| token.buckets), failure }
    }

    /// Works out, for each group, whether it has had its turn and may have more.
    fn note_turns(
        &mut self,
        served: &mut [Served],
        (asks, sources): (&[Ask], &[Source]),
        picked: &[Picked],
        fates: &[Fate],
    ) {
        let (mut counts, mut parked) = (vec![0; sources.len()], vec![0; asks.len()]);
        for (one, fate) in picked.iter().zip(fates) {
            let ask = sources[one.wanted].ask;
            counts[one.wanted] += 1;
            parked[ask] += usize::from(matches!(fate, Fate::Parked(_)));
            // Messages are read only up to a size, so a short pick with them proves nothing.
            served[ask].has_more |= one.has_company || one.message.is_some() || matches!(fate, Fate::Left);
            if !matches!(fate, Fate::Left) {
                served[ask].last_tenant = Some(one.tenant_key);
            }
        }
        for (Source { ask, wanted }, count) in sources.iter().zip(counts) {
            served[*ask].has_more |= count == wanted.limit;
            served[*ask].had_turn |= count == 0;
        }
        for ((one, ask), parked) in served.iter_mut().zip(asks).zip(parked) {
            let group = ask.wanted.group;
            one.had_turn |= one.last_tenant.is_some() || (group.class.is(Class::GATED) && !one.has_more);
            self.look_ahead.insert(group, if one.claims.len() < parked { (parked * 2).min(MAX_LOOK_AHEAD) } else { 0 });
            if parked > 0 {
                self.signals.runnable.add([Group { class: group.class.with(Class::GATED, true), ..group }]);
            }
        }
    }

    /// Notes when the limits for the whole fleet, and the gates, are worth another claim.
    fn note_blocks<'a>(&mut self, ledger: &Ledger, asks: &[Ask], gates: impl Iterator<Item = &'a GateState>) {
        let now = Instant::now();
        for block in asks.iter().filter_map(|ask| ledger.room(&Vec::from_iter(&ask.shared), ask.need).err()) {
            let until = match block {
                Block::Full(_) => (now + LONGEST_BLOCK, true),
                Block::Timed { claim_at, .. } => (self.local(claim_at).min(now + LONGEST_BLOCK), false),
            };
            self.blocked.insert(block.key().limit().to_owned(), until);
        }
        for state in gates {
            if let GateState::Timed { opens_at, .. } = state {
                self.signals.look.ring_in(self.local(*opens_at).saturating_duration_since(now));
            }
        }
    }
}
