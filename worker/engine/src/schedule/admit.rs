//! The choices of a claim under limits, as pure functions: how many commands to pick, and what becomes of each.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use ackwell_messages::{failure::Cause, limit::LimitKey};
use ackwell_store::queue::{Class, Gate, GateId, GateState, Group, Picked, TenantKey, Wanted};

use super::ledger::{Block, Grant, Ledger, Need};

/// A group that the worker has room for.
#[derive(Clone, Debug)]
pub(super) struct Ask {
    pub wanted: Wanted,
    pub need: Need,
    /// The keys that all its commands have.
    pub shared: Vec<LimitKey>,
    /// How many more commands to pick than can start, as most may have to be put behind gates.
    pub look_ahead: usize,
}

impl Ask {
    fn keys<'a>(&'a self, own: &'a [LimitKey]) -> Vec<&'a LimitKey> {
        self.shared.iter().chain(own).collect()
    }
}

/// Where to pick for one ask: among the commands that have met no gate yet, or behind one gate.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub ask: usize,
    pub wanted: Wanted,
}

/// How many commands to pick where. Groups that share a limit share its room, with the earlier ones first.
pub(super) fn sources(ledger: &Ledger, asks: &[Ask], gates: &[Gate]) -> Vec<Source> {
    let mut sources = Vec::new();
    for (index, ask) in asks.iter().enumerate() {
        let Ok(room) = ledger.room(&ask.keys(&[]), ask.need) else { continue };
        let priority = ask.wanted.group.class.priority();
        let is_peer = |other: &&Ask| other.shared == ask.shared && other.wanted.group.class.priority() == priority;
        let limit = ask.wanted.limit.min(room.div_ceil(asks.iter().filter(is_peer).count()));
        if !ask.wanted.group.class.is(Class::GATED) {
            sources.push(Source { ask: index, wanted: Wanted { limit: limit + ask.look_ahead, ..ask.wanted } });
            continue;
        }
        let own = gates.iter().filter(|gate| gate.group == ask.wanted.group);
        let open = own.filter_map(|gate| Some((gate, ledger.room(&ask.keys(&gate.keys), ask.need).ok()?)));
        let open = Vec::from_iter(open.take(limit));
        for (gate, room) in &open {
            let limit = limit.div_ceil(open.len()).min(*room);
            let wanted = Wanted { gate: gate.id, limit, last_tenant: gate.last_tenant, ..ask.wanted };
            sources.push(Source { ask: index, wanted });
        }
    }
    sources
}

/// A command that has been picked.
#[derive(Clone, Debug)]
pub(super) struct Command {
    pub source: usize,
    pub tenant: TenantKey,
    pub is_expired: bool,
    /// Its keys beside the shared ones, or why it has none.
    pub keys: Result<Vec<LimitKey>, Cause>,
    /// The gate behind which it would wait for those.
    pub gate: Option<GateId>,
}

impl Command {
    pub fn new(picked: &Picked, group: Group, keys: Result<Vec<LimitKey>, Cause>) -> Self {
        let gate = keys.as_ref().ok().filter(|keys| !keys.is_empty()).map(|keys| GateId::of(group, keys));
        Self { source: picked.wanted, tenant: picked.tenant_key, is_expired: picked.is_expired, keys, gate }
    }

    pub fn own_keys(&self) -> &[LimitKey] {
        self.keys.as_deref().unwrap_or_default()
    }

    pub fn is_only_to_be_ended(&self) -> bool {
        self.is_expired || self.keys.is_err()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Fate {
    /// It is leased with this. One that is only to be ended gets an empty grant.
    Leased(Grant),
    Parked(GateId),
    /// It stays where it is.
    Left,
}

/// Decides on the commands in order. `existing` has those of their gates that exist.
///
/// A command whose gate exists goes behind it even if its keys have room, so that it overtakes none that have waited.
pub(super) fn admit(
    ledger: &mut Ledger,
    asks: &[Ask],
    sources: &[Source],
    commands: &[Command],
    mut existing: HashSet<GateId>,
) -> Vec<Fate> {
    let (mut fates, mut leased) = (vec![Fate::Left; commands.len()], vec![0; asks.len()]);
    // A command that waits for a rate of its own would waste a shared rate's tokens until then, so it goes last.
    for may_waste in [false, true] {
        for (command, fate) in commands.iter().zip(&mut fates).filter(|(_, fate)| matches!(fate, Fate::Left)) {
            let Source { ask: index, wanted } = &sources[command.source];
            let (ask, has_slot) = (&asks[*index], leased[*index] < asks[*index].wanted.limit);
            let (keys, shared) = (ask.keys(command.own_keys()), ask.keys(&[]));
            let is_blocked = || ledger.room(&keys[shared.len()..], ask.need).is_err();
            let wastes = || {
                shared.iter().any(|key| ledger.has_rate(key.limit()))
                    && ledger.next_token(&keys, ask.need) > ledger.next_token(&shared, ask.need)
            };
            *fate = match command.gate.filter(|gate| *gate != wanted.gate) {
                _ if has_slot && command.is_only_to_be_ended() => Fate::Leased(Grant::default()),
                Some(gate) if existing.contains(&gate) || is_blocked() => {
                    existing.insert(gate);
                    Fate::Parked(gate)
                }
                _ if !has_slot || (!may_waste && wastes()) => Fate::Left,
                _ => ledger.take(&keys, ask.need).map_or(Fate::Left, Fate::Leased),
            };
            leased[*index] += usize::from(matches!(fate, Fate::Leased(_)));
        }
    }
    fates
}

/// The gates that have to be saved: the new ones, and those of the `open` ones that have had a turn or have closed.
pub(super) fn gate_states<'a>(
    ledger: &Ledger,
    asks: &[Ask],
    sources: &[Source],
    open: Vec<Gate>,
    existing: &HashSet<GateId>,
    decided: impl Iterator<Item = (&'a Command, &'a Fate)>,
) -> Vec<(Gate, GateState)> {
    let closed = |gate: &Gate| {
        let ask = asks.iter().find(|ask| ask.wanted.group.gated() == gate.group)?;
        Some(match ledger.room(&Vec::from_iter(&gate.keys), ask.need).err()? {
            Block::Full(key) => GateState::Full(key),
            Block::Timed { key, until, claim_at } => GateState::Timed { key, until, opens_at: claim_at },
        })
    };
    // For each gate that has given a command: the tenant of the last one that went on, if any did.
    let (mut turns, mut new) = (HashMap::<GateId, Option<TenantKey>>::new(), HashMap::new());
    for (command, fate) in decided {
        let wanted = sources[command.source].wanted;
        let turn = turns.entry(wanted.gate).or_default();
        *turn = if matches!(fate, Fate::Left) { *turn } else { Some(command.tenant) };
        if let (Fate::Parked(id), Ok(keys)) = (fate, &command.keys)
            && !existing.contains(id)
        {
            let group = wanted.group.gated();
            new.entry(*id).or_insert_with(|| Gate {
                id: *id,
                group,
                keys: keys.clone(),
                last_tenant: TenantKey::default(),
            });
        }
    }
    let asked: HashSet<GateId> = sources.iter().map(|source| source.wanted.gate).collect();
    let visited = open.into_iter().filter_map(|gate| {
        let turn = turns.get(&gate.id).copied();
        let state = match (closed(&gate), turn) {
            (Some(state), _) => state,
            (None, Some(Some(_))) => GateState::Open,
            (None, None) if asked.contains(&gate.id) => GateState::Stalled,
            (None, _) => return None,
        };
        Some((Gate { last_tenant: turn.flatten().unwrap_or(gate.last_tenant), ..gate }, state))
    });
    let new = new.into_values().map(|gate| (closed(&gate).unwrap_or(GateState::Open), gate));
    visited.chain(new.map(|(state, gate)| (gate, state))).collect()
}
