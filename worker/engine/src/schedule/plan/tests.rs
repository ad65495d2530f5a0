use ackwell_store::queue::Class;

use super::*;

const ORDINARY: Class = Class::new(false, false);
const HEAVY: Class = Class::new(true, false);

fn candidate(type_key: i64, class: Class, pace_ms: Option<u64>) -> Candidate {
    let pace = pace_ms.map(Duration::from_millis);
    Candidate { group: Group { type_key, class }, pace, has_long_lanes: false, probe: None }
}

fn leases(count: usize, of: Candidate) -> Vec<Held> {
    vec![Held { group: of.group, depth: of.depth(), slow_type: None, followers: 0, weight: 0, permit: None }; count]
}

fn limits(request: &ClaimRequest) -> Vec<(i64, usize)> {
    request.wanted.iter().map(|one| (one.group.type_key, one.limit)).collect()
}

#[test]
fn the_room_is_shared_and_no_type_takes_all_of_it() {
    let [slow, other, quick] = [(1, None), (2, Some(500)), (3, Some(1))].map(|(key, ms)| candidate(key, ORDINARY, ms));
    let turned_slow =
        |count| leases(count, quick).into_iter().map(|lease| Held { slow_type: Some(3), ..lease }).collect();
    let probe = Candidate { probe: Some(Probe::Any), ..quick };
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
        (3, [leases(40, slow), leases(23, other)].concat(), vec![quick, slow], vec![(3, 4)]),
        (3, [leases(40, slow), leases(23, other)].concat(), vec![slow, quick], vec![(1, 1)]),
        (3, [leases(40, slow), leases(24, other)].concat(), vec![other, slow, quick], vec![]),
        // Quick commands keep no slow one out, and are claimed in batches.
        (3, leases(440, quick), vec![quick, slow], vec![(1, 56)]),
        (3, leases(300, quick), vec![quick], vec![(3, 148)]),
    ] {
        let request = for_slots(Capacity::new(64, 8, handlers), &held, 0, candidates.iter().copied());
        assert_eq!(limits(&request), expected, "{} held, {candidates:?}", held.len());
    }
}

#[test]
fn a_claim_never_exceeds_the_room_and_names_few_groups() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..300 {
        let capacity = Capacity::new(random.usize(1..100), 8, 2);
        let pace = |random: &mut fastrand::Rng| [None, Some(0), Some(10), Some(20), Some(900)][random.usize(..5)];
        let types = [1, 3, 500][random.usize(..3)];
        let candidates: Vec<_> = (0..types).map(|key| candidate(key, ORDINARY, pace(&mut random))).collect();
        let mut held: Vec<Held> = Vec::new();
        for _ in 0..10 {
            held.retain(|_| random.bool());
            let request = for_slots(capacity, &held, 0, candidates.iter().copied());
            assert!(request.wanted.len() <= MAX_GROUPS && request.followers <= MAX_FOLLOWERS);
            assert!(!held.is_empty() || !request.wanted.is_empty());
            held.extend(
                request.wanted.iter().flat_map(|one| leases(one.limit, candidates[one.group.type_key as usize])),
            );
            let (slow, quick): (Vec<&Held>, _) = held.iter().partition(|lease| lease.depth == 1);
            assert!(slow.len() <= capacity.slots);
            assert!(quick.iter().map(|lease| PARTS / lease.depth).sum::<usize>() <= capacity.slots * PARTS);
            for one in &request.wanted {
                let own = held.iter().filter(|lease| lease.group == one.group);
                assert!(own.map(|lease| PARTS / lease.depth).sum::<usize>() <= capacity.slots_per_type * PARTS);
            }
        }
    }
}

#[test]
fn free_permits_go_first_and_a_line_is_filled_only_for_a_while() {
    let now = Instant::now() + PERMIT_TENURE;
    let [quick, slow] = [(1, Some(50)), (2, Some(900))].map(|(key, ms)| candidate(key, HEAVY, ms));
    let suspect = candidate(3, Class::new(true, true), Some(50));
    let on = |permit, age, count, of| -> Vec<Held> {
        leases(count, of).into_iter().map(|lease| Held { permit: Some((Permit(permit), now - age)), ..lease }).collect()
    };
    let (new, old) = (Duration::ZERO, PERMIT_TENURE);
    for (held, free, own, candidates, permits, expected) in [
        (vec![], vec![1, 2], vec![], vec![slow, quick], vec![1, 2], vec![(2, 1), (1, 1)]),
        (
            [on(1, new, 3, quick), on(2, new, 2, quick)].concat(),
            vec![3],
            vec![1, 2],
            vec![quick],
            vec![3, 2, 1, 2],
            vec![(1, 4)],
        ),
        (on(1, old, 1, quick), vec![], vec![1], vec![quick], vec![], vec![]),
        (on(1, new, 1, slow), vec![], vec![1], vec![quick], vec![], vec![]),
        // The permit has been taken over, or the limit was lowered.
        (on(1, new, 1, quick), vec![], vec![], vec![quick], vec![], vec![]),
        (on(1, new, 1, quick), vec![], vec![1], vec![suspect, quick], vec![1, 1, 1], vec![(1, 3)]),
        (on(1, new, 1, quick), vec![2], vec![1], vec![quick, suspect], vec![2, 1, 1, 1], vec![(3, 1), (1, 3)]),
    ] {
        let numbered = |numbers: Vec<i32>| numbers.into_iter().map(Permit).collect::<Vec<_>>();
        let available = Permits { free: numbered(free), own: numbered(own) };
        let request = for_permits(&held, &Lines::of(&held, now), available, candidates.iter().copied());
        assert_eq!((limits(&request), request.permits), (expected, numbered(permits)), "{held:?}");
    }
}

#[test]
fn a_heavy_suspect_takes_its_weight_only_with_its_permit() {
    let suspect = candidate(1, Class::new(false, true), None);
    let running = [Held { weight: SUSPECT_BUDGET / 4, ..leases(1, suspect)[0] }];
    let budget = |held| for_slots(Capacity::new(8, 8, 1), held, 8, [suspect].into_iter()).suspect_budget;
    assert_eq!([budget(&[]), budget(&running)], [SUSPECT_BUDGET, SUSPECT_BUDGET / 4 * 3]);
    let heavy = candidate(2, Class::new(true, true), None);
    let request = for_permits(&[], &Lines::of(&[], Instant::now()), Permits::default(), [heavy].into_iter());
    assert_eq!(request.wanted, []);
}
