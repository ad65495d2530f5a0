//! The choices of a claim under limits, as pure functions: how many commands to pick, and what becomes of each.

use std::collections::{HashMap, HashSet};

use ackwell_messages::{failure::Cause, limit::LimitKey};
use ackwell_store::queue::{Class, Gate, GateId, GateState, Seq, TenantKey, Wanted};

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
    pub seq: Seq,
    pub source: usize,
    pub tenant: TenantKey,
    pub is_expired: bool,
    /// Its keys beside the shared ones, or why it has none.
    pub keys: Result<Vec<LimitKey>, Cause>,
}

impl Command {
    /// The gate behind which it would wait.
    pub fn gate(&self, sources: &[Source]) -> Option<GateId> {
        let keys = self.keys.as_ref().ok().filter(|keys| !keys.is_empty())?;
        Some(GateId::of(sources[self.source].wanted.group, keys))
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
            let (own, gate) = (command.keys.as_deref().unwrap_or_default(), command.gate(sources));
            let (keys, shared) = (ask.keys(own), ask.keys(&[]));
            let is_blocked = || ledger.room(&keys[shared.len()..], ask.need).is_err();
            let wastes = || {
                ledger.has_rate(&shared) && ledger.next_token(&keys, ask.need) > ledger.next_token(&shared, ask.need)
            };
            *fate = match gate.filter(|gate| *gate != wanted.gate) {
                _ if has_slot && (command.is_expired || command.keys.is_err()) => Fate::Leased(Grant::default()),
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
pub(super) fn gate_states(
    ledger: &Ledger,
    (asks, sources): (&[Ask], &[Source]),
    (open, existing): (Vec<Gate>, &HashSet<GateId>),
    decided: &[(&Command, &Fate)],
) -> Vec<(Gate, GateState)> {
    let closed = |gate: &Gate| {
        let ask = asks.iter().find(|ask| {
            ask.wanted.group.class.with(Class::GATED, true) == gate.group.class
                && ask.wanted.group.type_key == gate.group.type_key
        })?;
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
            let mut group = wanted.group;
            group.class = group.class.with(Class::GATED, true);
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

#[cfg(test)]
mod tests {
    use ackwell_messages::limit::{Limit, Per};
    use ackwell_store::queue::{Buckets, Group};

    use super::*;

    fn ask(limit: usize, shared: &[&str]) -> Ask {
        let (group, gate, last_tenant) =
            (Group { type_key: 1, class: Class::ORDINARY }, GateId::default(), TenantKey(0));
        Ask {
            wanted: Wanted { group, gate, limit, last_tenant, with_followers: false, probe: None },
            need: Need { depth: 1, place: 1, place_under_rate: 1, lead: 0 },
            shared: shared.iter().map(|name| LimitKey::new(name, None)).collect(),
            look_ahead: 0,
        }
    }

    /// One command for each letter, which is its key under the limit `each`. A capital one has expired.
    fn commands(letters: &str) -> Vec<Command> {
        let command = |(seq, letter): (i64, char)| Command {
            seq: Seq(seq),
            source: 0,
            tenant: TenantKey(0),
            is_expired: letter.is_uppercase(),
            keys: Ok(vec![LimitKey::new("each", Some(&letter.to_lowercase().to_string()))]),
        };
        (0..).zip(letters.chars()).map(command).collect()
    }

    fn shown(fates: &[Fate]) -> String {
        let letter = |fate: &Fate| match fate {
            Fate::Leased(grant) if grant.permits.is_empty() => 'e',
            Fate::Leased(_) => 'L',
            Fate::Parked(_) => 'P',
            Fate::Left => '-',
        };
        fates.iter().map(letter).collect()
    }

    #[test]
    fn a_command_whose_key_is_full_goes_behind_a_gate_and_the_others_pass() {
        for (slots, all, letters, has_gate, expected) in [
            (9, 9, "aaabab", "", "LLPLPL"),
            (2, 9, "aaabab", "", "LLP-P-"),
            (9, 3, "aaabab", "", "LLPLP-"),
            (9, 9, "ab", "a", "PL"),
            (9, 2, "aaAb", "", "LLe-"),
        ] {
            let limits = vec![Limit::of_concurrency("each", 2), Limit::of_concurrency("all", all)];
            let (mut ledger, asks) = (Ledger::new(limits, 1, Vec::new(), [].into_iter()), [ask(slots, &["all"])]);
            let (sources, commands) = (sources(&ledger, &asks, &[]), commands(letters));
            let existing: HashSet<_> = self::commands(has_gate).iter().filter_map(|one| one.gate(&sources)).collect();
            let fates = admit(&mut ledger, &asks, &sources, &commands, existing.clone());
            assert_eq!(shown(&fates), expected, "{slots} slots, {all} permits");
            let decided = Vec::from_iter(commands.iter().zip(&fates));
            let gates = gate_states(&ledger, (&asks, &sources), (Vec::new(), &existing), &decided);
            let full = (has_gate.is_empty() && expected.contains('P'))
                .then(|| GateState::Full(LimitKey::new("each", Some("a"))));
            assert_eq!(Vec::from_iter(gates.into_iter().map(|(_, state)| state)), Vec::from_iter(full));
        }
    }

    #[test]
    fn a_tenants_rate_wastes_none_of_the_fleets() {
        let rated = |name: &str, rate: &str| Limit {
            concurrency: None,
            rate: rate.parse().ok(),
            per: Per::Fleet,
            ..Limit::of_concurrency(name, 1)
        };
        let mut ledger = Ledger::new(vec![rated("all", "100/s"), rated("each", "20/s")], 1, Vec::new(), [].into_iter());
        let (asks, commands) = ([ask(9, &["all"])], commands("aabc"));
        let keys = Vec::from_iter(commands.iter().flat_map(|one| one.keys.as_ref().unwrap()).chain(&asks[0].shared));
        ledger.add_buckets(&keys, Buckets { now: 1_000_000, found: HashMap::new() });
        let sources = sources(&ledger, &asks, &[]);
        let start_ms =
            |fate| if let Fate::Leased(Grant { token: Some(token), .. }) = fate { token.at / 1000 - 1000 } else { -1 };
        let fates = admit(&mut ledger, &asks, &sources, &commands, HashSet::new());
        assert_eq!(Vec::from_iter(fates.into_iter().map(start_ms)), [0, 51, 10, 20]);
    }
}
