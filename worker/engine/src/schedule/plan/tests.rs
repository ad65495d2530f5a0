use super::{super::rotation::Rotation, *};

const ORDINARY: Class = Class::ORDINARY;

fn candidate(type_key: i64, class: Class, pace_ms: Option<u64>) -> Candidate {
    let (group, pace) = (Group { type_key, class }, pace_ms.map(Duration::from_millis));
    Candidate { group, last_tenant: TenantKey(0), pace, has_long_lanes: false, is_limited: false, owed: 0, probe: None }
}

fn leases(count: usize, of: Candidate) -> Vec<Held> {
    vec![Held { group: of.group, depth: of.depth(), slow_type: None, followers: 0, weight: 0 }; count]
}

fn plan(capacity: Capacity, held: &[Held], candidates: &[Candidate]) -> Plan {
    for_slots(capacity, held, |priority, _| {
        candidates.iter().copied().filter(move |one| one.group.class.priority() == priority)
    })
}

fn limits(plan: &Plan) -> Vec<(i64, usize)> {
    plan.wanted.iter().map(|(_, one)| (one.group.type_key, one.limit)).collect()
}

#[test]
fn the_room_is_shared_and_no_type_takes_all_of_it() {
    let [slow, other, quick] = [(1, None), (2, Some(500)), (3, Some(1))].map(|(key, ms)| candidate(key, ORDINARY, ms));
    let turned_slow =
        |count| leases(count, quick).into_iter().map(|lease| Held { slow_type: Some(3), ..lease }).collect();
    let probe = Candidate { probe: Some(Probe::Any), ..quick };
    let [urgent, quick_urgent] =
        [(4, 500), (5, 1)].map(|(key, ms)| candidate(key, Class::of(Priority::High), Some(ms)));
    for (handlers, held, candidates, expected) in [
        (1, vec![], vec![slow], vec![(1, 64)]),
        (3, vec![], vec![slow], vec![(1, 56)]),
        (3, vec![], vec![slow, other], vec![(1, 32), (2, 32)]),
        (3, vec![], vec![quick], vec![(3, 448)]),
        (3, vec![], vec![Candidate { has_long_lanes: true, ..quick }], vec![(3, 112)]),
        (3, vec![], vec![probe, slow], vec![(3, 1), (1, 56)]),
        // A type that hangs leaves its eighth to the others.
        (3, leases(56, slow), vec![slow, other], vec![(2, 8)]),
        (3, leases(56, slow), vec![slow, quick], vec![(3, 64)]),
        (3, turned_slow(56), vec![quick, slow], vec![(1, 8)]),
        // The last slot goes to the group whose turn it is.
        (3, [leases(40, slow), leases(23, other)].concat(), vec![other, slow], vec![(2, 1)]),
        (3, [leases(40, slow), leases(23, other)].concat(), vec![quick, slow], vec![(3, 8)]),
        (3, [leases(40, slow), leases(23, other)].concat(), vec![slow, quick], vec![(1, 1)]),
        (3, [leases(40, slow), leases(24, other)].concat(), vec![other, slow, quick], vec![]),
        // Quick commands keep no slow one out, and are claimed in batches.
        (3, leases(440, quick), vec![quick, slow], vec![(1, 56)]),
        (3, leases(300, quick), vec![quick], vec![(3, 148)]),
        // A higher priority goes first, but for what a lower one is owed.
        (3, vec![], vec![slow, urgent], vec![(4, 56), (1, 8)]),
        (3, leases(50, other), vec![slow, urgent], vec![(4, 14)]),
        (3, leases(50, other), vec![Candidate { owed: 2, ..slow }, urgent], vec![(1, 2), (4, 12)]),
        (3, leases(440, quick_urgent), vec![slow, quick_urgent], vec![(1, 9)]),
    ] {
        let request = plan(Capacity::new(64, handlers), &held, &candidates);
        assert_eq!(limits(&request), expected, "{} held, {candidates:?}", held.len());
    }
}

#[test]
fn among_many_quick_groups_each_that_has_a_turn_gets_the_line_of_a_slot() {
    let candidates = Vec::from_iter((0..500).map(|key| candidate(key, ORDINARY, Some(1))));
    let request = plan(Capacity::new(64, 500), &[], &candidates);
    assert_eq!(limits(&request), Vec::from_iter((0..64).map(|key| (key, 8))));
}

#[test]
fn a_claim_never_exceeds_the_room_and_names_few_groups() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let capacity = Capacity::new(random.usize(1..100), 2);
        let pace = |random: &mut fastrand::Rng| [None, Some(0), Some(10), Some(20), Some(900)][random.usize(..5)];
        let types = [1, 3, 500][random.usize(..3)];
        let candidates: Vec<_> = (0..types).map(|key| candidate(key, ORDINARY, pace(&mut random))).collect();
        let mut held: Vec<Held> = Vec::new();
        for _ in 0..10 {
            held.retain(|_| random.bool());
            let request = plan(capacity, &held, &candidates);
            assert!(request.wanted.len() <= MAX_GROUPS && request.followers <= MAX_FOLLOWERS);
            assert!(!held.is_empty() || !request.wanted.is_empty());
            held.extend(request.wanted.iter().flat_map(|(candidate, one)| leases(one.limit, *candidate)));
            let (slow, quick): (Vec<&Held>, _) = held.iter().partition(|lease| lease.depth == 1);
            assert!(slow.len() <= capacity.slots);
            assert!(quick.iter().map(|lease| PARTS / lease.depth).sum::<usize>() <= capacity.slots * PARTS);
            for (_, one) in &request.wanted {
                let own = held.iter().filter(|lease| lease.group == one.group);
                assert!(own.map(|lease| PARTS / lease.depth).sum::<usize>() <= capacity.slots_per_type * PARTS);
            }
        }
    }
}

#[test]
fn each_lower_priority_gets_about_one_start_in_twenty_whatever_the_size_of_the_claims() {
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..100 {
        let (slots, is_heavy, mut rotation) = (random.usize(1..100), random.bool(), Rotation::default());
        let groups = Priority::ALL.map(|priority| Group { type_key: 1, class: Class::of(priority) });
        groups.into_iter().for_each(|group| rotation.add(group));
        let mut starts = HashMap::<Priority, usize>::new();
        for _ in 0..1000 {
            let candidates = |priority, _| {
                let owed = rotation.owed(None, priority);
                rotation.in_order(priority).map(move |group| Candidate { owed, ..candidate(1, group.class, None) })
            };
            let mut room = random.usize(1..=slots);
            let plan =
                if is_heavy { for_heavy(room, candidates) } else { for_slots(Capacity::new(room, 1), &[], candidates) };
            let started = Vec::from_iter(plan.wanted.iter().map(|(candidate, one)| {
                let count = one.limit.min(room);
                room -= count;
                (one.group.class.priority(), count, candidate.owed > 0)
            }));
            started.iter().for_each(|(priority, count, _)| *starts.entry(*priority).or_default() += count);
            rotation.started(None, started.into_iter());
        }
        let all: usize = starts.values().sum();
        for lower in [Priority::Normal, Priority::Low] {
            assert!((all / 30..=all / 19).contains(&starts[&lower]), "{starts:?} with {slots} slots");
        }
    }
}

#[test]
fn suspects_share_one_budget() {
    let suspect = candidate(1, Class::SUSPECT, None);
    let running = [Held { weight: SUSPECT_BUDGET / 4, ..leases(1, suspect)[0] }];
    assert_eq!([suspect_budget(&[]), suspect_budget(&running)], [SUSPECT_BUDGET, SUSPECT_BUDGET / 4 * 3]);
}
