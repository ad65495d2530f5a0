//! The permits and tokens of the fleet's limits during one claim, as pure state. A command gets all that it needs, or
//! nothing.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use ackwell_messages::{
    flow::Priority,
    limit::{HEAVY, KEYS, Limit, LimitKey},
    rate::{Bucket, Micros, Rate},
};
use ackwell_store::queue::{Buckets, Permit, Rival};

/// Tokens are reserved up to this far ahead, so that a high rate needs few claims.
const HORIZON: Micros = 80_000;

/// The next claim is made this long before the first token that is not reserved.
const REFILL: Micros = 40_000;

/// How the commands of one group can be started.
#[derive(Clone, Copy, Debug)]
pub(super) struct Need {
    /// How many leases may share a permit that one of them has.
    pub depth: usize,
    /// The longest line that one of them may make by joining it.
    pub place: usize,
    /// How far ahead its token must be.
    pub lead: Micros,
    /// They leave a key to the commands of a higher priority that wait for it.
    pub priority: Priority,
}

impl Need {
    /// That of one command that starts at once, and yields to nobody.
    pub const OF_ONE: Self = Self { depth: 1, place: 1, lead: 0, priority: Priority::High };
}

/// Why a command cannot start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Block {
    Full(LimitKey),
    /// The key's next token is at `until`, and can be claimed from `claim_at`.
    Timed {
        key: LimitKey,
        until: Micros,
        claim_at: Micros,
    },
}

#[derive(Clone, Debug, Default)]
pub(super) struct Grant {
    /// Sorted.
    pub permits: Vec<Permit>,
    /// How many leases may share them.
    pub depth: usize,
    /// Whether another lease has one of them too, and runs first.
    pub is_lined_up: bool,
    pub token: Option<Token>,
}

#[derive(Clone, Debug)]
pub(super) struct Token {
    pub at: Micros,
    pub tolerance: Duration,
    /// The buckets as it has left them.
    pub buckets: Vec<(LimitKey, Bucket)>,
}

#[derive(Default)]
struct Count {
    /// The permits that are held anywhere.
    held: BTreeSet<u32>,
    /// No permit below this is free.
    searched: u32,
    /// This worker's, each with the number of its leases and the most that it may have.
    own: BTreeMap<u32, (usize, usize)>,
}

pub(super) struct Ledger {
    limits: HashMap<String, Limit>,
    /// The most heavy permits that this worker may have.
    heavy_share: usize,
    counts: HashMap<LimitKey, Count>,
    /// Each with whether it has changed.
    buckets: HashMap<LimitKey, (Bucket, bool)>,
    /// For each key, the gate with the highest priority that waits for it.
    rivals: HashMap<LimitKey, Rival>,
    now: Micros,
}

impl Ledger {
    /// `held` has the permits in the store, each with whether it is this worker's. `lines` has those of the worker's own
    /// leases, with their number and the most that there may be. One that the store no longer shows takes no more.
    pub fn new<'a>(
        limits: Vec<Limit>,
        heavy_share: usize,
        held: Vec<(Permit, bool)>,
        lines: impl Iterator<Item = (&'a Permit, usize, usize)>,
    ) -> Self {
        let mut counts = HashMap::<LimitKey, Count>::new();
        for (Permit { key, slot }, is_own) in held {
            let count = counts.entry(key).or_default();
            count.held.insert(slot);
            count.own.extend(is_own.then_some((slot, (0, 0))));
        }
        for (Permit { key, slot }, leases, depth) in lines {
            let count = counts.entry(key.clone()).or_default();
            let depth = if count.own.contains_key(slot) { depth } else { 0 };
            count.held.insert(*slot);
            count.own.insert(*slot, (leases, depth));
        }
        let limits =
            limits.into_iter().chain([Limit::of_concurrency(KEYS, 1)]).map(|limit| (limit.name.clone(), limit));
        Self { limits: limits.collect(), heavy_share, counts, buckets: HashMap::new(), rivals: HashMap::new(), now: 0 }
    }

    pub fn now(&self) -> Micros {
        self.now
    }

    fn rate(&self, key: &LimitKey) -> Option<(Rate, u32)> {
        let limit = self.limits.get(key.limit())?;
        Some((limit.rate?, limit.burst))
    }

    /// Whether it has a rate, whose bucket has not been read yet.
    pub fn lacks_bucket(&self, key: &LimitKey) -> bool {
        self.rate(key).is_some() && !self.buckets.contains_key(key)
    }

    pub fn add_buckets(&mut self, keys: &[&LimitKey], Buckets { now, found }: Buckets) {
        self.now = now;
        for &key in keys {
            if let Some((rate, _)) = self.rate(key) {
                let stored = found.get(key).copied();
                let bucket = Bucket::new(stored, rate, now);
                // A change of the rate counts from now, so it must be stored even if nothing starts.
                self.buckets.insert(key.clone(), (bucket, stored.is_some_and(|stored| stored != bucket)));
            }
        }
    }

    pub fn add_rivals(&mut self, mut rivals: Vec<Rival>) {
        rivals.sort_by_key(|rival| rival.priority);
        self.rivals.extend(rivals.into_iter().map(|rival| (rival.key.clone(), rival)));
    }

    /// The block of a key that a higher priority waits for. It ends when that priority's gate opens.
    fn outranked(&self, keys: &[&LimitKey], need: Need) -> Option<Block> {
        let Rival { key, opens_at, .. } =
            keys.iter().filter_map(|key| self.rivals.get(key)).find(|it| it.priority > need.priority)?;
        let token = self.bucket(key).map(|(bucket, burst)| bucket.next_token(burst).max(*opens_at));
        let is_full = self.free(key).is_none_or(|free| free == 0);
        Some(match token.filter(|_| !is_full) {
            Some(until) => Block::Timed { key: key.clone(), until, claim_at: *opens_at },
            None => Block::Full(key.clone()),
        })
    }

    pub fn changed_buckets(&self) -> Vec<(&LimitKey, Bucket)> {
        self.buckets.iter().filter(|(_, (_, changed))| *changed).map(|(key, (bucket, _))| (key, *bucket)).collect()
    }

    fn bucket(&self, key: &LimitKey) -> Option<(Bucket, u32)> {
        let (_, burst) = self.rate(key)?;
        Some((self.buckets.get(key).expect("the buckets of rates are read first").0, burst))
    }

    pub fn permits_of_others(&self, key: &LimitKey) -> Vec<Permit> {
        let Some(Count { held, own, .. }) = self.counts.get(key) else { return Vec::new() };
        held.iter().filter(|slot| !own.contains_key(slot)).map(|&slot| Permit { key: key.clone(), slot }).collect()
    }

    /// How many permits are free, or `None` while more are held than the limit allows, as after it was lowered.
    fn free(&self, key: &LimitKey) -> Option<usize> {
        let most =
            self.limits.get(key.limit()).and_then(|limit| limit.concurrency).map_or(usize::MAX, |most| most as usize);
        let (held, own) = self.counts.get(key).map_or((0, 0), |count| (count.held.len(), count.own.len()));
        let share = if key.limit() == HEAVY { self.heavy_share.saturating_sub(own) } else { usize::MAX };
        most.checked_sub(held).map(|free| free.min(share))
    }

    /// How many commands with these keys would get through. Of several blocks, a rate's comes first, as it can say when.
    pub fn room(&self, keys: &[&LimitKey], need: Need) -> Result<usize, Block> {
        let (from, mut room) = (self.now + need.lead, usize::MAX);
        let buckets = || keys.iter().filter_map(|&key| Some((key, self.bucket(key)?)));
        let latest = buckets().map(|(key, (bucket, burst))| (bucket.next_token(burst), key)).max();
        if let Some((until, key)) = latest.filter(|(until, _)| *until > from + HORIZON) {
            return Err(Block::Timed { key: key.clone(), until, claim_at: until - need.lead - REFILL });
        }
        self.outranked(keys, need).map_or(Ok(()), Err)?;
        let place = need.place;
        for &key in keys {
            let places = match self.free(key) {
                None => 0,
                Some(free) if free >= room => continue,
                Some(free) => {
                    let lines = self.counts.get(key).into_iter().flat_map(|count| count.own.values());
                    let in_lines: usize = lines.map(|(leases, depth)| place.min(*depth).saturating_sub(*leases)).sum();
                    free.saturating_mul(need.depth.min(place)).saturating_add(in_lines)
                }
            };
            if places == 0 {
                return Err(Block::Full(key.clone()));
            }
            room = room.min(places);
        }
        Ok(buckets().map(|(_, (bucket, burst))| bucket.tokens(burst, from, from + HORIZON)).fold(room, usize::min))
    }

    /// The time from which the rates of these keys let a command start.
    pub fn next_token(&self, keys: &[&LimitKey], need: Need) -> Micros {
        let tokens = keys.iter().filter_map(|key| self.bucket(key)).map(|(bucket, burst)| bucket.next_token(burst));
        tokens.fold(self.now + need.lead, Micros::max)
    }

    pub fn has_rate(&self, limit: &str) -> bool {
        self.limits.get(limit).is_some_and(|limit| limit.rate.is_some())
    }

    /// Takes a permit of each key, and a token of each that has a rate. A free permit goes first, and then the shortest of
    /// this worker's lines. A limit that has only a rate gives permits too, so that its commands are counted.
    pub fn take(&mut self, keys: &[&LimitKey], need: Need) -> Result<Grant, Block> {
        let is_free = |key: &&LimitKey| self.free(key).is_some_and(|free| free > 0);
        let at = self.next_token(keys, need);
        if at > self.now + need.lead + HORIZON || !keys.iter().all(is_free) || !self.rivals.is_empty() {
            self.room(keys, need)?;
        }
        let place = need.place;
        let mut grant = Grant { depth: need.depth.min(place), ..Grant::default() };
        for &key in keys {
            let is_free = self.free(key).is_some_and(|free| free > 0);
            let count = self.counts.entry(key.clone()).or_default();
            let slot = if is_free {
                count.searched = (count.searched + 1..).find(|slot| count.held.insert(*slot)).expect("few are held");
                count.searched
            } else {
                let open = count.own.iter().filter(|(_, (leases, depth))| *leases < place.min(*depth));
                *open.min_by_key(|(_, (leases, _))| *leases).expect("there is room").0
            };
            let (leases, depth) = count.own.entry(slot).or_insert((0, grant.depth));
            (*leases, *depth) = (*leases + 1, grant.depth.min(*depth));
            grant.is_lined_up |= !is_free;
            grant.permits.push(Permit { key: key.clone(), slot });

            let Some((rate, _)) = self.rate(key) else { continue };
            let (bucket, changed) = self.buckets.get_mut(key).expect("the buckets of rates are read first");
            bucket.spend(at);
            *changed = true;
            let token = grant.token.get_or_insert(Token { at, tolerance: Duration::MAX, buckets: Vec::new() });
            token.tolerance = token.tolerance.min(rate.tolerance());
            token.buckets.push((key.clone(), *bucket));
        }
        grant.permits.sort_unstable();
        Ok(grant)
    }
}
