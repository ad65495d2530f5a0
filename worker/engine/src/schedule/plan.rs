//! The scheduler's choices, as pure functions: how much room a worker has, and which groups get it.
//!
//! A slow handler gets one lease for each free slot. A quick one spends most of a lease waiting for the commit, so it
//! gets several, which are lined up for the slot. No line is longer than what can start soon.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, time::Duration};

use ackwell_messages::flow::Priority;
use ackwell_store::queue::{Class, GateId, Group, Probe, SUSPECT_BUDGET, TenantKey, Wanted};

/// About how long the last command in a slot's line waits.
const SOON: Duration = Duration::from_millis(50);

/// The longest line for a slot. Room is counted in these parts of a slot.
const PARTS: usize = 8;

/// The most followers in memory.
const MAX_FOLLOWERS: usize = 3000;

/// The most groups of one priority in one claim, which bounds its cost. The others have their turn in the next.
const MAX_GROUPS: usize = 128;

/// Giving a permit back and taking one costs two commits. After a handler quicker than this, that would leave the permit
/// idle for a good part of the time, so commands are lined up for it.
const QUICK_FOR_A_PERMIT: Duration = Duration::from_millis(200);

/// The order in which room is given out: first what the lower priorities are owed, then from the highest down.
const ROUNDS: [(Priority, bool); 5] = [
    (Priority::Low, true),
    (Priority::Normal, true),
    (Priority::High, false),
    (Priority::Normal, false),
    (Priority::Low, false),
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    pub slots: usize,
    pub slots_per_type: usize,
}

impl Capacity {
    /// If the worker has several handlers of the user's, an eighth of its slots is kept from any one of them.
    pub fn new(slots: usize, user_handlers: usize) -> Self {
        Self { slots, slots_per_type: if user_handlers > 1 { slots - slots / 8 } else { slots } }
    }
}

/// A lease that the worker holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub group: Group,
    /// How many such leases may share a slot.
    pub depth: usize,
    /// The type of its last command that has turned out to be slow. That may be a follower of another type.
    pub slow_type: Option<i64>,
    pub followers: usize,
    pub weight: i64,
}

/// A group that may have commands to claim.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub group: Group,
    pub last_tenant: TenantKey,
    /// How long its handler usually keeps a slot, once it has run.
    pub pace: Option<Duration>,
    /// Whether a few leases, with many followers each, keep the worker busy.
    pub has_long_lanes: bool,
    pub is_limited: bool,
    /// How many starts its priority is owed. In a plan, it is above zero only for a group that gets those.
    pub owed: usize,
    pub probe: Option<Probe>,
}

impl Candidate {
    /// The pace by which its commands are lined up. A probe is not, nor is a possible poison message, which must be on
    /// record as running before it runs.
    pub fn lining_pace(&self) -> Option<Duration> {
        self.pace.filter(|_| self.probe.is_none() && !self.group.class.is(Class::SUSPECT))
    }

    /// How many of its leases may share a slot.
    pub fn depth(&self) -> usize {
        let fit = self.lining_pace().map_or(1, |pace| fit(SOON, pace));
        // A lease costs several times as much as a follower.
        if self.has_long_lanes { fit.clamp(1, 2) } else { 1 << fit.clamp(1, PARTS).ilog2() }
    }

    /// How many of its leases may share a permit.
    pub fn permit_depth(&self) -> usize {
        let pace = self.lining_pace().filter(|pace| *pace < QUICK_FOR_A_PERMIT);
        pace.map_or(1, |pace| 2 + (fit(SOON, pace) * 2).min(2 * PARTS))
    }

    fn wanted(&self, limit: usize) -> Wanted {
        Wanted {
            group: self.group,
            gate: GateId::default(),
            limit: if self.probe.is_some() { 1 } else { limit },
            last_tenant: self.last_tenant,
            with_followers: !self.is_limited && self.depth() > 1,
            probe: self.probe,
        }
    }
}

/// How many runs at this pace fit into a span of time.
pub(super) fn fit(span: Duration, pace: Duration) -> usize {
    (span.as_micros() / pace.as_micros().max(1)) as usize
}

/// What some leases take: whole slots, and parts of the remaining ones.
#[derive(Clone, Copy, Default)]
struct Load {
    slow: usize,
    parts: usize,
}

impl Load {
    fn add(&mut self, leases: usize, depth: usize) {
        if depth == 1 { self.slow += leases } else { self.parts += leases * PARTS / depth }
    }

    /// How many more leases of this depth fit into `slots`. Quick ones never keep a slow one out, as they end soon.
    fn room(self, slots: usize, depth: usize) -> usize {
        let free = slots.saturating_sub(self.slow);
        if depth == 1 { free } else { (free * PARTS).saturating_sub(self.parts) * depth / PARTS }
    }

    /// A claim costs as much as several commands. So while quick ones are in hand, it waits for room for a good few.
    fn is_worth_a_claim(self, slots: usize, depth: usize) -> bool {
        let room = self.room(slots, depth);
        room > 0 && (depth == 1 || room * PARTS / depth * 8 >= self.parts)
    }
}

/// What to claim.
#[derive(Debug, Default)]
pub(super) struct Plan {
    pub wanted: Vec<(Candidate, Wanted)>,
    /// The most followers in all.
    pub followers: usize,
}

impl Plan {
    /// The candidates of one round, each of which is in no earlier one, and the most starts that they share. What a
    /// priority is owed is kept until it meets a higher one.
    fn round<I: Iterator<Item = Candidate>>(
        &self,
        (priority, is_owed): (Priority, bool),
        candidates: impl Fn(Priority, bool) -> I,
    ) -> (Vec<Candidate>, usize) {
        let is_new = |one: &Candidate| self.wanted.iter().all(|(other, _)| other.group != one.group);
        let all = candidates(priority, is_owed).filter(is_new);
        if !is_owed {
            return (all.take(MAX_GROUPS).map(|one| Candidate { owed: 0, ..one }).collect(), usize::MAX);
        }
        let mut owed = Vec::from_iter(all.filter(|one| one.owed > 0).take(MAX_GROUPS));
        let mut higher = Priority::ALL.into_iter().filter(|other| *other > priority);
        if !owed.is_empty() && !higher.any(|other| candidates(other, false).next().is_some()) {
            owed.clear();
        }
        let most = owed.iter().map(|one| one.owed).max().unwrap_or_default();
        (owed, most)
    }
}

/// The claim for the ordinary slots. `candidates` gives the groups of a priority in the order of their turns, and those
/// share its room evenly. With `true`, only groups that are owed starts are needed.
pub(super) fn for_slots<I: Iterator<Item = Candidate>>(
    capacity: Capacity,
    held: &[Held],
    candidates: impl Fn(Priority, bool) -> I,
) -> Plan {
    let (mut load, mut of_type, mut followers) = (Load::default(), HashMap::<i64, Load>::new(), 0);
    // The parts that quick commands have, by priority.
    let mut quick = HashMap::<Priority, usize>::new();
    for lease in held.iter().filter(|lease| !lease.group.class.is(Class::HEAVY)) {
        let depth = if lease.slow_type.is_some() { 1 } else { lease.depth };
        load.add(1, depth);
        of_type.entry(lease.slow_type.unwrap_or(lease.group.type_key)).or_default().add(1, depth);
        if depth > 1 && lease.group.class.priority() > Priority::Low {
            *quick.entry(lease.group.class.priority()).or_default() += PARTS / depth;
        }
        followers += lease.followers;
    }
    let (load_before, of_type_before) = (load, of_type.clone());
    let has_room = |one: &Candidate| {
        let own = of_type_before.get(&one.group.type_key).copied().unwrap_or_default();
        load_before.is_worth_a_claim(capacity.slots, one.depth())
            && own.is_worth_a_claim(capacity.slots_per_type, one.depth())
    };
    let (mut plan, mut parts) = (Plan::default(), 0);
    for (priority, is_owed) in ROUNDS {
        let (candidates, mut most) =
            plan.round((priority, is_owed), |priority, is_owed| candidates(priority, is_owed).filter(has_room));
        // Slow commands leave the slots to quick ones of a higher priority. A quick group also keeps a slot from the slow
        // ones that come after it, as those would otherwise take the last slot every time.
        let above = quick.iter().filter(|(other, _)| **other > priority && !is_owed);
        let mut kept = above.map(|(_, parts)| parts).sum::<usize>().div_ceil(PARTS);
        for (index, one) in candidates.iter().enumerate() {
            let (own, depth) = (of_type.entry(one.group.type_key).or_default(), one.depth());
            let slots = if depth == 1 { capacity.slots.saturating_sub(kept) } else { capacity.slots };
            let room = load.room(slots, depth).min(most);
            // Each group adds to the cost of a claim, so one that has a turn gets at least the line of one slot.
            let share = room.div_ceil(candidates.len() - index).max(depth).min(room);
            let limit = share.min(own.room(capacity.slots_per_type, depth));
            if limit > 0 {
                let asked = one.wanted(limit);
                load.add(asked.limit, depth);
                own.add(asked.limit, depth);
                most -= asked.limit;
                if depth > 1 {
                    kept += 1;
                    *quick.entry(priority).or_default() += limit * PARTS / depth;
                }
                parts += usize::from(asked.with_followers) * limit * PARTS / depth;
                plan.wanted.push((*one, asked));
            }
        }
    }
    plan.followers =
        (MAX_FOLLOWERS * parts / (capacity.slots_per_type * PARTS)).min(MAX_FOLLOWERS.saturating_sub(followers));
    plan
}

/// The claim for heavy commands, of which the worker runs up to `slots`. How many really fit is left to the heavy limit.
pub(super) fn for_heavy<I: Iterator<Item = Candidate>>(slots: usize, candidates: impl Fn(Priority, bool) -> I) -> Plan {
    let mut plan = Plan::default();
    for (priority, is_owed) in ROUNDS {
        let (candidates, most) = plan.round((priority, is_owed), &candidates);
        let wanted = |one: Candidate| (one, one.wanted(most.min(slots * one.permit_depth())));
        plan.wanted.extend(candidates.into_iter().take(most).map(wanted));
        if !is_owed && plan.wanted.iter().any(|(one, _)| one.group.class.priority() == priority) {
            break;
        }
    }
    plan
}

pub(super) fn suspect_budget<'a>(held: impl IntoIterator<Item = &'a Held>) -> i64 {
    SUSPECT_BUDGET - held.into_iter().map(|lease| lease.weight).sum::<i64>()
}
