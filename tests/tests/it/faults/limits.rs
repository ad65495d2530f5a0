//! An operator who changes the limits, and the check that no more has run or started than they allowed.

use std::{collections::BTreeMap, time::Duration};

use ackwell_tests::{
    Api,
    witness::{self, EACH_TENANT, FLEET, LIMITED, RATED, VENDOR},
};
use fastrand::Rng;
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use super::{
    World,
    check::Findings,
    overlap::{Run, SLACK},
    plan::{GRACE, WORKERS},
    traffic::Sent,
};

/// In microseconds.
const SECOND: u64 = 1_000_000;

/// For how long after a limit was lowered a command may start that was claimed before that.
const LINGER: u64 = GRACE.as_micros() as u64 + SLACK;

/// Each limit, with the value that the workers declare, and the lowest and highest that the operator gives it.
const LIMITS: [(&str, u32, [u32; 2]); 3] = [
    (FLEET, witness::FLEET_CONCURRENCY, [2, 4]),
    (EACH_TENANT, witness::TENANT_CONCURRENCY, [1, 4]),
    (VENDOR, witness::RATE, [6, 12]),
];

/// What every limit is raised to when the faults are over, so that the backlogs do not prolong the run.
const WIDE_OPEN: u32 = 40;

/// A value that an operator has set. It took effect between the two times.
#[derive(Debug)]
pub struct Change {
    limit: String,
    value: u32,
    began: u64,
    seen: u64,
}

/// The changes by their number in the audit log, which for each limit is the order in which they took effect.
pub type Changes = BTreeMap<i64, Change>;

pub async fn change_at_random(world: &World, mut random: Rng) {
    loop {
        sleep(Duration::from_millis(random.u64(500..2500))).await;
        if world.is_calm.get() {
            return;
        }
        let (limit, _, [lowest, highest]) = random.choice(LIMITS).unwrap();
        set(world, random.usize(..WORKERS), limit, random.u32(lowest..=highest)).await;
    }
}

/// A request that a worker has not answered can take effect later, so this is repeated until the run ends.
pub async fn open_all(world: &World) {
    for (limit, ..) in LIMITS {
        let last = world.ledger.borrow().changes.values().rfind(|change| change.limit == limit).map(|last| last.value);
        if last != Some(WIDE_OPEN) {
            set(world, 0, limit, WIDE_OPEN).await;
        }
    }
}

/// Whether it has worked is learned from the audit log.
async fn set(world: &World, worker: usize, limit: &str, value: u32) {
    let Some(api) = world.rig.api(worker) else { return };
    let body = if limit == VENDOR { json!({"rate": format!("{value}/s")}) } else { json!({"concurrency": value}) };
    let request = api.request(Method::PUT, &format!("/api/limits/{limit}")).json(&body);
    let _ = Api::try_send(request.timeout(Duration::from_secs(1))).await;
}

pub async fn keep_watching(world: &World) {
    loop {
        let _ = note_changes(world).await;
        sleep(Duration::from_millis(250)).await;
    }
}

pub async fn note_changes(world: &World) -> sqlx::Result<()> {
    let audited = "select id, target, substring(detail from '[0-9]+')::int, (extract(epoch from at) * 1e6)::bigint
                   from ackwell.audit where action = 'limit.set'";
    let rows: Vec<(i64, String, i32, i64)> = sqlx::query_as(audited).fetch_all(world.rig.stage.db()).await?;
    for (id, limit, value, began) in rows {
        let change = Change { limit, value: value.unsigned_abs(), began: began.unsigned_abs(), seen: witness::now() };
        world.ledger.borrow_mut().changes.entry(id).or_insert(change);
    }
    Ok(())
}

/// The highest value that may have let a command start between these two times.
fn allowed(changes: &Changes, limit: &str, from: u64, until: u64) -> usize {
    let (_, mut most, _) = LIMITS.into_iter().find(|(name, ..)| *name == limit).unwrap();
    for change in changes.values().filter(|change| change.limit == limit && change.began <= until) {
        most = if change.seen + LINGER < from { change.value } else { most.max(change.value) };
    }
    most as usize
}

/// Describes each start at which more of these runs were under way than the limit allowed. Also returns how many starts
/// took the last permit.
fn overlaps(changes: &Changes, limit: &str, runs: &[&Run]) -> (Vec<String>, usize) {
    let (mut broken, mut filled) = (Vec::new(), 0);
    for run in runs.iter().filter(|run| run.began < run.until) {
        let running = Vec::from_iter(runs.iter().filter(|other| (other.began..other.until).contains(&run.began)));
        let (count, allowed) = (running.len(), allowed(changes, limit, run.began, run.began));
        filled += usize::from(count == allowed);
        if count > allowed {
            broken.push(format!("promise 9: {count} runs at once where {limit} allowed {allowed}: {running:?}"));
        }
    }
    (broken, filled)
}

/// The same for spans of one to four seconds that have too many starts. A run notes its start a moment after the worker
/// has checked its token, and a busy machine can stretch that moment, so a span may have one start that belongs before it.
fn excess_starts(changes: &Changes, runs: &[&Run]) -> (Vec<String>, usize) {
    let mut starts = Vec::from_iter(runs.iter().filter(|run| !run.follows_halt).map(|run| run.began));
    starts.sort_unstable();
    let (mut broken, mut filled) = (Vec::new(), 0);
    for (first, &from) in starts.iter().enumerate() {
        for seconds in 1..=4 {
            let until = from + seconds * SECOND;
            let count = starts[first..].partition_point(|at| *at < until);
            let allowed = allowed(changes, VENDOR, from, until) * seconds as usize;
            filled += usize::from(seconds == 1 && count >= allowed);
            if count > allowed + 1 {
                broken
                    .push(format!("promise 9: {count} starts in {seconds} s from {from}; {VENDOR} allowed {allowed}"));
                break;
            }
        }
    }
    (broken, filled)
}

/// Returns how often the fleet's limit, a tenant's and the rate were used in full.
pub fn check(changes: &Changes, runs: &[(&Run, &Sent)], findings: &mut Findings) -> [usize; 3] {
    let (mut all, mut rated, mut by_tenant) = (Vec::new(), Vec::new(), BTreeMap::<_, Vec<&Run>>::new());
    for &(run, sent) in runs {
        match sent.command_type {
            LIMITED => by_tenant.entry(&sent.flow.tenant).or_default().push(run),
            RATED => rated.push(run),
            _ => continue,
        }
        all.push(run);
    }
    let mut report = |(broken, filled): (Vec<String>, usize)| {
        findings.broken.extend(broken.into_iter().take(3));
        filled
    };
    [
        report(overlaps(changes, FLEET, &all)),
        by_tenant.values().map(|runs| report(overlaps(changes, EACH_TENANT, runs))).sum(),
        report(excess_starts(changes, &rated)),
    ]
}

#[test]
fn a_lowered_limit_binds_once_the_earlier_claims_have_started() {
    let change = |value, at| Change { limit: EACH_TENANT.into(), value, began: at * SECOND, seen: at * SECOND };
    let changes = Changes::from([(1, change(3, 10)), (2, change(1, 20))]);
    for (at, count, is_allowed) in [(5, 2, true), (5, 3, false), (15, 3, true), (21, 3, true), (25, 2, false)] {
        let runs = Vec::from_iter((0..count).map(|n| Run::sample("a", at * SECOND + n, at * SECOND + 10)));
        let (broken, _) = overlaps(&changes, EACH_TENANT, &Vec::from_iter(&runs));
        assert_eq!(broken.is_empty(), is_allowed, "{count} runs at {at} s");
    }
}

#[test]
fn one_start_too_many_in_each_second_is_found_out() {
    for (per_second, is_allowed) in [(witness::RATE, true), (witness::RATE + 1, false)] {
        let start = |n| n * SECOND / u64::from(per_second);
        let runs = Vec::from_iter((0..50).map(|n| Run::sample("a", start(n), start(n) + 1)));
        assert_eq!(excess_starts(&Changes::new(), &Vec::from_iter(&runs)).0.is_empty(), is_allowed);
    }
}
