use ackwell_messages::limit::Per;

use super::*;

const NOW: Micros = 1_800_000_000_000_000;
const SLOW: Need = Need { depth: 1, place: usize::MAX, lead: 0, priority: Priority::Normal };
const QUICK: Need = Need { depth: 3, ..SLOW };

fn limit(name: &str, concurrency: Option<u32>, rate: Option<&str>) -> Limit {
    let rate = rate.map(|rate| rate.parse().unwrap());
    Limit { name: name.into(), concurrency, rate, burst: 1, per: Per::Fleet, types: Vec::new() }
}

fn key(name: &str) -> LimitKey {
    LimitKey::new(name, None)
}

fn permit(name: &str, slot: u32) -> Permit {
    Permit { key: key(name), slot }
}

#[test]
fn a_command_takes_all_its_limits_or_none() {
    let (vendor, customer) = (key("vendor"), key("customer"));
    let limits = vec![limit("vendor", Some(5), Some("1/s")), limit("customer", Some(1), None)];
    let mut ledger = Ledger::new(limits, 8, vec![(permit("customer", 1), false)], [].into_iter());
    ledger.add_buckets(&[&vendor], Buckets { now: NOW, found: HashMap::new() });
    assert_eq!(ledger.take(&[&vendor, &customer], SLOW).unwrap_err(), Block::Full(customer.clone()));
    assert_eq!(ledger.changed_buckets(), []);
    let grant = ledger.take(&[&vendor], SLOW).unwrap();
    assert_eq!((grant.permits, grant.token.unwrap().at), (vec![permit("vendor", 1)], NOW));
    let until = NOW + 1_025_000;
    assert_eq!(
        ledger.room(&[&vendor], SLOW),
        Err(Block::Timed { key: vendor.clone(), until, claim_at: until - REFILL })
    );
}

#[test]
fn a_key_is_left_to_a_higher_priority_that_waits_for_it() {
    let (mut ledger, each) =
        (Ledger::new(vec![limit("each", Some(5), None)], 8, Vec::new(), [].into_iter()), key("each"));
    ledger.add_rivals(
        [Priority::High, Priority::Normal].map(|priority| Rival { key: key("each"), priority, opens_at: NOW }).into(),
    );
    assert_eq!(ledger.take(&[&each], SLOW).unwrap_err(), Block::Full(each.clone()));
    assert!(ledger.take(&[&each], Need { priority: Priority::High, ..SLOW }).is_ok());
}

#[test]
fn free_permits_go_first_and_then_the_shortest_of_the_workers_own_lines() {
    let suspect = Need { place: 1, ..SLOW };
    // Each case has the limit, the permits in the store, the lines as (slot, leases, depth), and the slots that are given.
    for (most, held, lines, need, expected) in [
        (2, vec![], vec![], SLOW, vec![1, 2]),
        (2, vec![], vec![], QUICK, vec![1, 2, 1, 2, 1, 2]),
        (3, vec![(1, true), (2, false)], vec![(1, 2, 3)], QUICK, vec![3, 3, 1, 3]),
        (1, vec![(1, true)], vec![(1, 1, 3)], SLOW, vec![1]),
        (1, vec![(1, true)], vec![(1, 1, 3)], suspect, vec![]),
        // The lease has been taken over; the limit has been lowered; the worker's share of the heavy limit is used up.
        (1, vec![(1, false)], vec![(1, 1, 3)], QUICK, vec![]),
        (1, vec![(1, true), (2, false)], vec![(1, 1, 3)], QUICK, vec![]),
        (9, vec![(1, true), (2, true)], vec![(1, 1, 1), (2, 1, 1)], SLOW, vec![3]),
    ] {
        let held = held.into_iter().map(|(slot, is_own)| (permit(HEAVY, slot), is_own)).collect();
        let lines = Vec::from_iter(lines.into_iter().map(|(slot, leases, depth)| (permit(HEAVY, slot), leases, depth)));
        let own = lines.iter().map(|(permit, leases, depth)| (permit, *leases, *depth));
        let mut ledger = Ledger::new(vec![limit(HEAVY, Some(most), None)], 3, held, own);
        let slots = std::iter::from_fn(|| Some(ledger.take(&[&key(HEAVY)], need).ok()?.permits[0].slot));
        assert_eq!(Vec::from_iter(slots), expected, "{most}, {lines:?}");
    }
}

/// Three workers claim for random sets of keys, and their leases end at random.
#[test]
fn no_key_ever_has_more_permits_than_its_limit_nor_one_on_two_workers() {
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..200 {
        let limits = ["a", "b", "c"].map(|name| limit(name, Some(random.u32(1..5)), random.bool().then_some("500/s")));
        let keys = limits.each_ref().map(|limit| key(&limit.name));
        let (mut leases, mut found, mut now) = (Vec::<(usize, Vec<Permit>)>::new(), HashMap::new(), NOW);
        let (mut last_token, mut granted) = (HashMap::<LimitKey, Micros>::new(), 0);
        for _ in 0..50 {
            leases.retain(|_| random.bool());
            now += random.i64(0..20_000);
            let worker = random.usize(..3);
            let all =
                || leases.iter().flat_map(|(holder, permits)| permits.iter().map(move |permit| (permit, *holder)));
            let held = all().map(|(permit, holder)| (permit.clone(), holder == worker)).collect();
            let lines = all().filter(|(_, holder)| *holder == worker).map(|(permit, _)| (permit, 1, 3));
            let mut ledger = Ledger::new(limits.to_vec(), 8, held, lines);
            ledger.add_buckets(&keys.each_ref(), Buckets { now, found: found.clone() });
            for _ in 0..random.usize(..10) {
                let own = Vec::from_iter(keys.iter().filter(|_| random.bool()));
                let need =
                    Need { place: random.usize(1..4), lead: random.i64(0..9000), ..[SLOW, QUICK][random.usize(..2)] };
                let (room, taken) = (ledger.room(&own, need), ledger.take(&own, need));
                assert_eq!(room.map(|room| room > 0), taken.as_ref().map(|_| true).map_err(Block::clone));
                let Ok(Grant { permits, token, .. }) = taken else { continue };
                for (key, bucket) in token.iter().flat_map(|token| &token.buckets) {
                    let at = token.as_ref().unwrap().at;
                    assert!(at >= now + need.lead && last_token.insert(key.clone(), at) <= Some(at - bucket.interval));
                }
                leases.push((worker, permits));
                granted += 1;
            }
            found.extend(ledger.changed_buckets().into_iter().map(|(key, bucket)| (key.clone(), bucket)));
            let mut holders = HashMap::new();
            for (holder, permits) in &leases {
                assert!(permits.iter().all(|permit| holders.entry(permit).or_insert(holder) == &holder));
            }
            for (key, limit) in keys.iter().zip(&limits) {
                assert!(
                    holders.keys().filter(|permit| permit.key == *key).count() as u32 <= limit.concurrency.unwrap()
                );
            }
        }
        assert!(granted > 20);
    }
}
