//! Measures Ackwell and its peers in one run, on the same services. `docs/performance.md` has the method.
//!
//! The workers under test are this same program, started as `bench worker`: the whole of `ackwell`, with the handlers
//! of [`handlers`].

mod capacity;
mod commands;
mod enqueue;
mod failures;
mod fleet;
mod floors;
mod flow;
mod handlers;
mod large;
mod latency;
mod limited;
mod meter;
mod over_time;
mod peers;
mod remote;
mod reports;
mod results;
mod rig;
mod river;
mod searches;
mod snapshot;
mod sources;

use std::{process::ExitCode, sync::Arc};

use clap::{Parser, ValueEnum};

use self::{
    results::Results,
    rig::{Contender, Rig},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Reports, commands and failures against the floors and the peers.
    Rates,
    /// Reports against the floors.
    Reports,
    /// Commands against the floor and the peers.
    Commands,
    /// Failures and their replay against the floor.
    Failures,
    /// From publish to handler in an idle fleet, and what an idle worker costs.
    Latency,
    /// 40,000 heavy commands against a limit of 4.
    Heavy,
    /// HTTP and program handlers.
    Remote,
    /// Fleets of 1 to 8 workers.
    Fleet,
    /// A rate, limits and tenants, and the wait beside a noisy tenant.
    Flow,
    /// Sagas, 1,000,000 pending timeouts, and a batch of 100,000.
    OverTime,
    /// An application's commits with and without `ackwell.enqueue`, from 32 clients.
    Enqueue,
    /// Intake from one source, and from four.
    Sources,
    /// Chains of commands under a snapshot that stays open.
    Snapshot,
    /// A backlog of 1,000,000.
    Backlog,
    /// The memory for 200 messages of 10 MiB, on each queue.
    Large,
    /// Pages and searches over 1,000,000 failures, timeouts and commands.
    Searches,
    /// Ten minutes of load, with retention running.
    Steady,
}

/// Measures Ackwell against the floors of broker and database, and against River, Dramatiq and Celery. All of it takes
/// about an hour, and needs the machine to itself.
#[derive(Debug, Parser)]
struct Options {
    /// Print the results as JSON.
    #[arg(long)]
    json: bool,
    /// Run only these parts.
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "rates,latency,heavy,remote,fleet,flow,over-time,enqueue,sources,snapshot,backlog,large,searches,steady"
    )]
    only: Vec<Part>,
    /// The rounds of which rates and latencies are the median.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// A factor on every size and duration, for a quick look.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// In the parts that have several workloads, measure only those whose name has one of these words.
    #[arg(long, value_delimiter = ',')]
    named: Vec<String>,
}

#[tokio::main]
async fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("worker") {
        return match std::env::var_os(limited::STARTS) {
            Some(starts) => limited::add_to(handlers::worker(), starts.as_ref()).run_cli().await,
            None if std::env::var_os(over_time::ENABLED).is_some() => over_time::worker().run_cli().await,
            None => handlers::worker().run_cli().await,
        };
    }
    let options = Options::parse();
    if cfg!(debug_assertions) {
        eprintln!("This is a debug build, so its figures mean nothing. Add --release.");
    }
    let services = ackwell_tests::services_builder().fsync(true).on_progress(|line| eprintln!("{line}")).start().await;
    let services = Arc::new(services.unwrap_or_else(|error| panic!("{error}")));
    let rig = Rig { services, rounds: options.rounds.into(), scale: options.scale };
    let mut results = Results::new(&rig).await;
    let has = |part| options.only.contains(&part);
    let is_named = |name: &str| options.named.is_empty() || options.named.iter().any(|word| name.contains(word));
    let named = |mut contenders: Vec<Contender>| {
        contenders.retain(|(name, _)| is_named(name));
        contenders
    };

    let mut contenders = Vec::new();
    if has(Part::Rates) || has(Part::Reports) {
        contenders.extend(reports::contenders());
    }
    if has(Part::Rates) || has(Part::Commands) {
        contenders.extend(commands::contenders().into_iter().chain([river::EMPTY]).chain(peers::contenders()));
    }
    if has(Part::Rates) || has(Part::Failures) {
        contenders.extend(failures::contenders());
    }
    if !contenders.is_empty() {
        contenders.insert(0, floors::BATCH);
    }
    rig.race(&named(contenders), &mut results).await;
    if has(Part::Latency) {
        rig.race(&latency::contenders(), &mut results).await;
        results.add(latency::idle_cost(&rig).await);
    }
    if has(Part::Heavy) {
        results.add(fleet::heavy(&rig).await);
    }
    if has(Part::Remote) {
        rig.race(&named(remote::contenders()), &mut results).await;
    }
    if has(Part::Fleet) {
        results.add(fleet::growth(&rig).await);
    }
    if has(Part::Flow) {
        rig.race(&named(flow::contenders()), &mut results).await;
        for (_, measure) in named(flow::on_a_fleet()) {
            results.add(measure(&rig).await);
        }
    }
    if has(Part::OverTime) {
        rig.race(&named(over_time::contenders()), &mut results).await;
        for (_, measure) in named(vec![over_time::PENDING_TIMEOUTS]) {
            results.add(measure(&rig).await);
        }
    }
    if has(Part::Enqueue) {
        rig.race(&enqueue::contenders(), &mut results).await;
    }
    if has(Part::Sources) {
        rig.race(&sources::contenders(), &mut results).await;
    }
    if has(Part::Snapshot) {
        for (_, measure) in named(snapshot::contenders()) {
            results.add(measure(&rig).await);
        }
    }
    if has(Part::Backlog) {
        results.add(capacity::backlog(&rig).await);
    }
    if has(Part::Large) {
        large::memory(&rig, &options.named, &mut results).await;
    }
    if has(Part::Searches) {
        if is_named("failures") {
            results.add(searches::failures(&rig).await);
        }
        if is_named("timeouts") {
            results.add(searches::timeouts(&rig).await);
        }
        if is_named("commands") {
            results.add(searches::commands(&rig).await);
        }
    }
    if has(Part::Steady) {
        results.add(capacity::steady(&rig).await);
    }
    println!("{}", if options.json { results.json() } else { results.table() });
    ExitCode::SUCCESS
}
