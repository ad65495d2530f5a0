//! The scheduler's choices, as pure functions: how much room a worker has, and which groups get it.
//!
//! A slow handler gets one lease for each free slot. A quick one spends most of a lease waiting for the commit, so it
//! gets several, which are lined up for the slot. No line is longer than what can start soon.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use ackwell_store::queue::{ClaimRequest, Group, Permit, Permits, Probe, SUSPECT_BUDGET, Wanted};
use tokio::time::Instant;

/// About how long the last command in a slot's line waits.
const SOON: Duration = Duration::from_millis(50);

/// The longest line for a slot. Room is counted in these parts of a slot.
const PARTS: usize = 8;

/// The most followers in memory.
const MAX_FOLLOWERS: usize = 4000;

/// The most groups in one claim, which bounds its cost. The others have their turn in the next.
const MAX_GROUPS: usize = 128;

/// Giving a permit back and taking one costs two commits. After a handler quicker than this, that would leave the permit
/// idle for a good part of the time, so commands are lined up for it.
const QUICK_FOR_A_PERMIT: Duration = Duration::from_millis(200);

/// After this long a worker lines up no more commands for a permit, so that the others get a chance of it.
const PERMIT_TENURE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Capacity {
    pub slots: usize,
    pub slots_per_type: usize,
    pub permits: usize,
}

impl Capacity {
    /// If the worker has several handlers of the user's, an eighth of its slots is kept from any one of them.
    pub fn new(slots: usize, permits: usize, user_handlers: usize) -> Self {
        Self { slots, slots_per_type: if user_handlers > 1 { slots - slots / 8 } else { slots }, permits }
    }
}

/// A lease that the worker holds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub group: Group,
    /// How many such leases may share a slot or a permit.
    pub depth: usize,
    /// The type of its last command that has turned out to be slow. That may be a follower of another type.
    pub slow_type: Option<i64>,
    pub followers: usize,
    pub weight: i64,
    /// With the time since which the worker has had it.
    pub permit: Option<(Permit, Instant)>,
}

/// A group that may have commands to claim.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub group: Group,
    /// How long its handler usually keeps a slot, once it has run.
    pub pace: Option<Duration>,
    /// Whether a few leases, with many followers each, keep the worker busy.
    pub has_long_lanes: bool,
    pub probe: Option<Probe>,
}

impl Candidate {
    /// How many of its leases may share a slot or a permit.
    pub fn depth(&self) -> usize {
        let Some(pace) = self.pace.filter(|_| self.probe.is_none() && !self.group.class.is_suspect()) else { return 1 };
        let fit = (SOON.as_micros() / pace.as_micros().max(1)) as usize;
        match (self.group.class.is_heavy(), self.has_long_lanes) {
            (true, _) if pace >= QUICK_FOR_A_PERMIT => 1,
            (true, _) => 2 + (fit * 2).min(2 * PARTS),
            // A lease costs several times as much as a follower.
            (false, true) => fit.clamp(1, 2),
            (false, false) => 1 << fit.clamp(1, PARTS).ilog2(),
        }
    }

    fn wanted(&self, limit: usize) -> Wanted {
        let with_followers = !self.group.class.is_heavy() && self.depth() > 1;
        Wanted {
            group: self.group,
            limit: if self.probe.is_some() { 1 } else { limit },
            with_followers,
            probe: self.probe,
        }
    }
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

/// The claim for groups with no limit. `candidates` are in the order of their turns, and share the room evenly.
pub(super) fn for_slots(
    capacity: Capacity,
    held: &[Held],
    idle_slots: usize,
    candidates: impl Iterator<Item = Candidate>,
) -> ClaimRequest {
    let (mut load, mut of_type, mut followers) = (Load::default(), HashMap::<i64, Load>::new(), 0);
    for lease in held.iter().filter(|lease| lease.permit.is_none()) {
        let depth = if lease.slow_type.is_some() { 1 } else { lease.depth };
        load.add(1, depth);
        of_type.entry(lease.slow_type.unwrap_or(lease.group.type_key)).or_default().add(1, depth);
        followers += lease.followers;
    }
    let has_room = |one: &Candidate| {
        let own = of_type.get(&one.group.type_key).copied().unwrap_or_default();
        load.is_worth_a_claim(capacity.slots, one.depth()) && own.is_worth_a_claim(capacity.slots_per_type, one.depth())
    };
    let candidates = Vec::from_iter(candidates.filter(has_room).take(MAX_GROUPS));
    // A quick group keeps a slot from the slow ones that come after it. Otherwise those would take the last slot every time.
    let (mut wanted, mut parts, mut kept) = (Vec::new(), 0, 0);
    for (index, one) in candidates.iter().enumerate() {
        let (own, depth) = (of_type.entry(one.group.type_key).or_default(), one.depth());
        let slots = if depth == 1 { capacity.slots.saturating_sub(kept) } else { capacity.slots };
        let share = load.room(slots, depth).div_ceil(candidates.len() - index);
        let limit = share.min(own.room(capacity.slots_per_type, depth));
        if limit > 0 {
            let asked = one.wanted(limit);
            load.add(asked.limit, depth);
            own.add(asked.limit, depth);
            kept += usize::from(depth > 1);
            parts += usize::from(asked.with_followers) * limit * PARTS / depth;
            wanted.push(asked);
        }
    }
    let followers =
        (MAX_FOLLOWERS * parts / (capacity.slots_per_type * PARTS)).min(MAX_FOLLOWERS.saturating_sub(followers));
    let starting = idle_slots.min(wanted.iter().map(|one| one.limit.min(capacity.slots_per_type)).sum());
    ClaimRequest { wanted, starting, followers, permits: Vec::new(), suspect_budget: suspect_budget(held) }
}

/// A worker's permits, each with the room in its line.
pub(super) struct Lines(BTreeMap<Permit, Line>);

struct Line {
    leases: usize,
    depth: usize,
}

impl Lines {
    pub fn of(held: &[Held], now: Instant) -> Self {
        let mut lines = BTreeMap::new();
        for (lease, (permit, since)) in held.iter().filter_map(|lease| Some((lease, lease.permit?))) {
            let depth = if now - since < PERMIT_TENURE { lease.depth } else { 0 };
            let line = lines.entry(permit).or_insert(Line { leases: 0, depth });
            (line.leases, line.depth) = (line.leases + 1, line.depth.min(depth));
        }
        Self(lines)
    }

    /// How many more permits the worker may take.
    pub fn room(&self, capacity: Capacity) -> usize {
        capacity.permits.saturating_sub(self.0.len())
    }

    pub fn run_low(&self) -> bool {
        self.0.values().any(|line| line.depth > 1 && line.leases <= line.depth.div_ceil(2))
    }
}

/// The claim for groups under the heavy limit. Free permits go first, and then the shortest lines are filled.
pub(super) fn for_permits(
    held: &[Held],
    lines: &Lines,
    Permits { free, own }: Permits,
    candidates: impl Iterator<Item = Candidate>,
) -> ClaimRequest {
    let mut places = Vec::new();
    for (permit, line) in lines.0.iter().filter(|(permit, _)| own.contains(permit)) {
        places.extend((line.leases..line.depth).map(|place| (place, *permit)));
    }
    places.sort_unstable();
    let (starting, mut permits) = (free.len(), free);
    permits.extend(places.into_iter().map(|(_, permit)| permit));

    // A possible poison message must be on record as running before it runs, so it is never lined up.
    let may_start = |one: &Candidate| starting > 0 || !one.group.class.is_suspect();
    let mut candidates: Vec<_> = candidates.filter(may_start).take(MAX_GROUPS.min(permits.len())).collect();
    candidates.sort_by_key(|one| !one.group.class.is_suspect());
    let (mut wanted, mut asked) = (Vec::new(), 0);
    for (index, one) in candidates.iter().enumerate() {
        let share = (permits.len() - asked).div_ceil(candidates.len() - index);
        let limit = if one.group.class.is_suspect() { share.min(starting - asked) } else { share };
        if limit > 0 {
            wanted.push(one.wanted(limit));
            asked += one.wanted(limit).limit;
        }
    }
    ClaimRequest { wanted, starting, followers: 0, permits, suspect_budget: suspect_budget(held) }
}

fn suspect_budget(held: &[Held]) -> i64 {
    SUSPECT_BUDGET - held.iter().map(|lease| lease.weight).sum::<i64>()
}
