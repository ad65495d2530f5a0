use ackwell_messages::limit::{Limit, Per};
use ackwell_store::queue::Buckets;

use super::*;

fn ask(limit: usize, shared: &[&str]) -> Ask {
    let (group, gate, last_tenant) = (Group { type_key: 1, class: Class::ORDINARY }, GateId::default(), TenantKey(0));
    Ask {
        wanted: Wanted { group, gate, limit, last_tenant, with_followers: false, probe: None },
        need: Need { depth: 1, place: 1, lead: 0, priority: Default::default() },
        shared: shared.iter().map(|name| LimitKey::new(name, None)).collect(),
        look_ahead: 0,
    }
}

/// One command for each letter, which is its key under the limit `each`. A capital one has expired.
fn commands(letters: &str) -> Vec<Command> {
    let command = |letter: char| {
        let keys = vec![LimitKey::new("each", Some(&letter.to_lowercase().to_string()))];
        let gate = Some(GateId::of(ask(1, &[]).wanted.group, &keys));
        Command { source: 0, tenant: TenantKey(0), is_expired: letter.is_uppercase(), keys: Ok(keys), gate }
    };
    letters.chars().map(command).collect()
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
        let existing: HashSet<_> = self::commands(has_gate).iter().filter_map(|one| one.gate).collect();
        let fates = admit(&mut ledger, &asks, &sources, &commands, existing.clone());
        assert_eq!(shown(&fates), expected, "{slots} slots, {all} permits");
        let gates = gate_states(&ledger, &asks, &sources, Vec::new(), &existing, commands.iter().zip(&fates));
        let full =
            (has_gate.is_empty() && expected.contains('P')).then(|| GateState::Full(LimitKey::new("each", Some("a"))));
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
