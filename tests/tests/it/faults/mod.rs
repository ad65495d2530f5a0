//! The fault run: traffic of every kind goes through three workers while things break, and then the promises are
//! checked. docs/guarantees.md has the method and the variables.
//!
//! A seed fixes the [`plan`] of faults and the [`traffic`], but not how the processes interleave.

mod check;
mod completer;
mod endpoint;
mod eras;
mod fairness;
mod keys;
mod limits;
mod link;
mod operator;
mod outcomes;
mod over_time;
mod overlap;
mod plan;
mod regressions;
mod rig;
mod service;
mod steering;
mod tenants;
mod traffic;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    env,
    io::Write,
    sync::Arc,
    time::{Duration, Instant},
};

use ackwell_tests::{DEADLINE, services_builder};
use fastrand::Rng;
use tokio::time::sleep;

use self::{check::Findings, endpoint::Endpoint, rig::Rig, traffic::Ledger};

/// All that one seed's parts share. They run in one task.
struct World {
    rig: Rig,
    ledger: RefCell<Ledger>,
    endpoint: RefCell<Endpoint>,
    /// Whether the faults are over, and with them the new work.
    is_calm: Cell<bool>,
    lanes_moved: Cell<i64>,
}

#[tokio::test]
async fn the_promises_hold_while_workers_services_and_links_fail() {
    let seeds = env::var("ACKWELL_FAULT_SEEDS").unwrap_or_else(|_| "1".into());
    let (first, last) = seeds.split_once('-').unwrap_or((&seeds, &seeds));
    let [first, last] = [first, last].map(|seed| seed.parse::<u64>().expect("ACKWELL_FAULT_SEEDS is like 7 or 1-20"));
    assert!(first <= last, "ACKWELL_FAULT_SEEDS has no seed");
    let count: usize =
        env::var("ACKWELL_FAULTS").map_or(25, |count| count.parse().expect("ACKWELL_FAULTS is a number"));

    let services = Arc::new(services_builder().fsync(true).start().await.unwrap_or_else(|error| panic!("{error}")));
    let mut failed = Vec::new();
    for seed in first..=last {
        let began = Instant::now();
        let world = World {
            rig: Rig::new(services.clone(), seed).await,
            ledger: RefCell::default(),
            endpoint: RefCell::default(),
            is_calm: Cell::new(false),
            lanes_moved: Cell::new(0),
        };
        let findings = run(&world, seed, count).await;
        // Unlike `eprintln!`, this is not captured, so a long run shows how far it is.
        let _ = writeln!(std::io::stderr(), "seed {seed}, {:.0?}: {findings}", began.elapsed());
        if findings.is_clean() {
            world.rig.discard_evidence();
        } else {
            failed.push(format!("seed {seed}: see {}", world.rig.keep_evidence().display()));
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

async fn run(world: &World, seed: u64, count: usize) -> Findings {
    let mut random = Rng::with_seed(seed);
    let plan = plan::draw(&mut random, count);
    let [for_traffic, for_endpoint, for_reports, for_operator, for_steering] = [(); 5].map(|()| random.fork());
    let [for_tenants, for_fairness, for_limits, for_time] = [(); 4].map(|()| random.fork());
    let for_completer = random.fork();
    let background = async {
        tokio::join!(
            traffic::witness(world),
            endpoint::serve(world),
            service::serve(world),
            endpoint::report(world, for_reports),
            operator::work(world, for_operator),
            limits::keep_watching(world),
            eras::keep_moving(world),
            limits::change_at_random(world, for_limits),
        )
    };
    let story = async {
        let storm = async {
            world.rig.suffer(&plan).await;
            world.is_calm.set(true);
        };
        let backlog = async {
            fairness::publish(world, for_fairness).await;
            limits::open_all(world).await;
        };
        tokio::join!(
            storm,
            traffic::publish(world, for_traffic),
            tenants::publish(world, for_tenants),
            backlog,
            completer::work(world, for_completer),
            over_time::publish(world, for_time),
            endpoint::live(world, for_endpoint),
            steering::work(world, for_steering)
        );
        let healed = Instant::now();
        let mut findings = settle(world).await;
        if world.ledger.borrow().follower_cancels < steering::LEAST_FOLLOWER_CANCELS {
            findings.broken.push("the run has too seldom canceled the follower of a running command".into());
        }
        if world.lanes_moved.get() == 0 {
            findings.broken.push("the run has moved no lane to a new era".into());
        }
        findings.figures += &format!(", {} lanes moved", world.lanes_moved.get());
        let mut kinds = BTreeMap::new();
        plan.iter().for_each(|step| *kinds.entry(step.fault.name()).or_insert(0) += 1);
        findings.figures += &format!(", settled in {:.0?}, {} faults {kinds:?}", healed.elapsed(), plan.len());
        findings
    };
    let mut findings = tokio::select! {
        findings = Box::pin(story) => findings,
        _ = Box::pin(background) => unreachable!("these go on for ever"),
    };
    findings.broken.extend(world.rig.stop().await);
    findings
}

/// Checks until nothing is left to do, or until what is left has stopped shrinking.
async fn settle(world: &World) -> Findings {
    let (mut least, mut since) = (usize::MAX, Instant::now());
    loop {
        steering::resume_all(world).await;
        limits::open_all(world).await;
        let findings = check::everything(world).await;
        if findings.open.len() < least {
            (least, since) = (findings.open.len(), Instant::now());
        }
        if findings.open.is_empty() || since.elapsed() > DEADLINE {
            return findings;
        }
        sleep(Duration::from_millis(500)).await;
    }
}
