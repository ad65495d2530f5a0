//! A noisy tenant that always has a backlog, and quiet tenants whose commands must not wait for it.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use ackwell::Priority;
use ackwell_tests::{
    DEADLINE,
    witness::{self, LIMITED, Task},
};
use fastrand::Rng;
use tokio::time::sleep;

use super::{
    World,
    check::Findings,
    overlap::Run,
    tenants::Flow,
    traffic::{Publisher, Sent},
};

const NOISY: &str = "noisy";

/// How many commands the noisy tenant keeps waiting. In the order of arrival, all would pass a quiet tenant's.
const BACKLOG: usize = 100;

/// Each of up to four permits has a line of commands that are already claimed, and each worker takes its own turns. A
/// worker that has missed a notification goes on with what it knows for a second more.
const MOST_PASSES: usize = 40;

/// In microseconds. Between two looks that are further apart, a command may have been claimed and have come back.
const LONGEST_GAP: u64 = 500_000;

/// A quiet tenant's command, and the spans of time in which it was recorded, and no worker had claimed it yet.
pub struct Wait {
    id: String,
    spans: Vec<Range<u64>>,
}

pub async fn publish(world: &World, mut random: Rng) {
    tokio::join!(keep_backlog(world, random.fork()), publish_quietly(world, random));
}

async fn keep_backlog(world: &World, mut random: Rng) {
    const ENDED: &str =
        "select count(*) from ackwell.commands join ackwell.command_outcomes using (seq) where id like 'noisy-%'";
    let (mut publisher, mut published) = (Publisher::new(world, NOISY, random.fork()), 0);
    while !world.is_calm.get() {
        let ended: i64 = sqlx::query_scalar(ENDED).fetch_one(world.rig.stage.db()).await.unwrap_or(0);
        while published < ended as usize + BACKLOG && !world.is_calm.get() {
            let task = Task { sleep_ms: random.u64(100..200), ..Task::default() };
            publisher.in_flow(LIMITED, None, task, Flow::of(NOISY)).await;
            published += 1;
        }
        sleep(Duration::from_millis(300)).await;
    }
}

/// Each command has a tenant of its own, so that it never waits for that tenant's limit. The last is sent when the
/// faults are over, and the noisy tenant still has its backlog.
async fn publish_quietly(world: &World, mut random: Rng) {
    let mut publisher = Publisher::new(world, "quiet", random.fork());
    let mut is_last = false;
    while !is_last {
        sleep(Duration::from_millis(random.u64(..200))).await;
        is_last = world.is_calm.get();
        let priority = (random.u8(..4) == 0).then_some(Priority::High);
        let flow = Flow { priority, ..Flow::of(&format!("quiet{}", random.u32(..))) };
        let id = publisher.in_flow(LIMITED, None, Task::default(), flow).await;
        let spans = watch(world, &id).await;
        world.ledger.borrow_mut().waits.push(Wait { id, spans });
    }
}

/// The time in the broker, or with a worker that a fault has struck, is not the scheduler's, so it is left out.
async fn watch(world: &World, id: &str) -> Vec<Range<u64>> {
    const IS_UNCLAIMED: &str = "select q.seq is not null and q.worker is null
                                from ackwell.commands left join ackwell.command_queue q using (seq)
                                where key = ackwell.key($1)";
    let (mut spans, mut last_seen, began) = (Vec::new(), None, Instant::now());
    while began.elapsed() < DEADLINE {
        let asked = witness::now();
        match sqlx::query_scalar(IS_UNCLAIMED).bind(id).fetch_optional(world.rig.stage.db()).await {
            Ok(Some(false)) => break,
            Ok(Some(true)) => {
                let answered = witness::now();
                spans.extend(last_seen.filter(|last| answered < last + LONGEST_GAP).map(|last| last..answered));
                last_seen = Some(answered).filter(|_| answered < asked + LONGEST_GAP);
            }
            Ok(None) | Err(_) => {}
        }
        sleep(Duration::from_millis(50)).await;
    }
    spans
}

/// Returns the most starts of the noisy tenant by which a command was passed.
pub fn check(waits: &[Wait], runs: &[(&Run, &Sent)], findings: &mut Findings) -> usize {
    let noisy = runs.iter().filter(|(_, sent)| sent.flow.tenant.as_deref() == Some(NOISY));
    let mut most = 0;
    for Wait { id, spans } in waits {
        let passes = noisy.clone().filter(|(run, _)| spans.iter().any(|span| span.contains(&run.began))).count();
        if passes > MOST_PASSES {
            findings.broken.push(format!("promise 10: {id} was passed by {passes} starts of the noisy tenant"));
        }
        most = most.max(passes);
    }
    most
}

#[test]
fn a_command_that_waits_for_the_whole_backlog_is_found_out() {
    let sent = Sent::plain("noisy-1", LIMITED, Flow::of(NOISY));
    let runs = Vec::from_iter((0..BACKLOG as u64).map(|n| Run::sample(&sent.id, n, n + 1)));
    let runs = Vec::from_iter(runs.iter().map(|run| (run, &sent)));
    for (until, passes, is_clean) in [(20, 15, true), (BACKLOG as u64, BACKLOG - 5, false)] {
        let (waits, mut findings) =
            ([Wait { id: "quiet-1".into(), spans: vec![0..5, 10..until] }], Findings::default());
        assert_eq!((check(&waits, &runs, &mut findings), findings.is_clean()), (passes, is_clean));
    }
}
