//! The workers, and work in the database that is not moving.

use std::{collections::BTreeMap, time::Duration};

use ackwell_messages::limit::{self, HEAVY, Limit};
use ackwell_store::{
    Db, Result, commands, doctor, fleet,
    fleet_settings::{self, Retentions, WorkerSettings},
};

use super::findings::{Findings, Known};
use crate::{cli::shell::quoted, settings::Values};

/// The outbox keeps no times, so a stall shows as a first message that is still the first after this long.
const OUTBOX_WATCH: Duration = Duration::from_secs(3);
const LONG_OUTBOX: i64 = 10_000;

pub(super) async fn examine(found: &mut Findings, db: &mut Db, settings: &Values) -> Result<Known> {
    let state = doctor::fleet(db).await?;
    match state.live_workers {
        0 => found.advice("fleet.workers", "none is running", "Start one with `ackwell worker`."),
        workers => found.ok("fleet.workers", format!("{workers} running")),
    }
    binding_settings(found, db).await?;
    outbox(found, db, &state).await?;
    handlers(found, db).await?;
    if state.held_aggregates > 0 {
        let summary = format!("aggregates that a failed command holds: {}", state.held_aggregates);
        let remedy = "Replay, archive or cancel those commands. `ackwell errors list` has their failures.";
        found.advice("fleet.holds", summary, remedy);
    }

    let doctor::Fleet { live_workers, has_saga_timeouts, .. } = state;
    let mut known = Known { live_workers, has_saga_timeouts, owned_queues: Vec::new() };
    for queue in [&settings.queues.reports, &settings.queues.error] {
        if fleet::owns_queue(db, &settings.virtual_host(), queue).await? {
            known.owned_queues.push(queue.clone());
        }
    }
    Ok(known)
}

/// Reports each setting that binds the fleet, and in which the live workers disagree.
async fn binding_settings(found: &mut Findings, db: &mut Db) -> Result<()> {
    let workers = fleet_settings::of_live_workers(db).await?;
    let Some(any) = workers.first() else { return Ok(()) };
    for in_force in limit::strictest(workers.iter().flat_map(|worker| worker.limits.clone())) {
        let key =
            if in_force.name == HEAVY { "heavy.cluster_limit".into() } else { format!("limits.{}", in_force.name) };
        let own = |worker: &WorkerSettings| worker.limits.iter().find(|own| own.name == in_force.name).map(described);
        disagreement(found, &workers, &key, &described(&in_force), own);
    }
    let in_force = fleet_settings::in_force(db, &any.retentions, false).await?;
    let ages = |it: &Retentions| [it.commands_retention, it.errors_retention, it.audit_retention];
    for (index, key) in ["retention.commands", "retention.errors", "retention.audit"].into_iter().enumerate() {
        let shown = |retentions: &Retentions| humantime::format_duration(ages(retentions)[index]).to_string();
        disagreement(found, &workers, key, &shown(&in_force), |worker| Some(shown(&worker.retentions)));
    }
    Ok(())
}

fn described(Limit { concurrency, rate, burst, per, .. }: &Limit) -> String {
    let values =
        Vec::from_iter(concurrency.map(|most| most.to_string()).into_iter().chain(rate.map(|it| it.to_string())));
    let burst = if *burst > 1 { format!(" with a burst of {burst}") } else { String::new() };
    let per = if *per == limit::Per::Fleet { String::new() } else { format!(" per {per}") };
    format!("{}{burst}{per}", values.join(" and "))
}

/// `value` is `None` for a worker that does not have the setting.
fn disagreement(
    found: &mut Findings,
    workers: &[WorkerSettings],
    key: &str,
    in_force: &str,
    value: impl Fn(&WorkerSettings) -> Option<String>,
) {
    let mut by_value = BTreeMap::<_, Vec<_>>::new();
    for (value, WorkerSettings { host, pid, .. }) in workers.iter().filter_map(|worker| Some((value(worker)?, worker)))
    {
        by_value.entry(value).or_default().push(format!("{host} (pid {pid})"));
    }
    if by_value.len() > 1 {
        let values = Vec::from_iter(by_value.iter().map(|(value, names)| format!("{value} on {}", names.join(", "))));
        let summary = format!("workers disagree on `{key}`, and {in_force} applies: {}", values.join("; "));
        let remedy = "Give every worker the same value. Until then, the lowest limit and the longest retention apply.";
        found.advice("fleet.settings", summary, remedy);
    }
}

async fn outbox(found: &mut Findings, db: &mut Db, state: &doctor::Fleet) -> Result<()> {
    const CHECK: &str = "fleet.outbox";
    let mut is_stalled = state.outbox_first.is_some();
    for _ in 0..10 {
        if is_stalled && state.live_workers > 0 {
            tokio::time::sleep(OUTBOX_WATCH / 10).await;
            is_stalled = doctor::fleet(db).await?.outbox_first == state.outbox_first;
        }
    }
    let waiting = format!("messages that wait to be published: {}", state.outbox_due);
    let look = "Look for a resource alarm in RabbitMQ, and for `outage.began` in the workers' logs.";
    if is_stalled && state.live_workers == 0 {
        found.advice(CHECK, waiting, "Start a worker, which sends them.");
    } else if is_stalled {
        found.problem(CHECK, format!("{waiting}; the first has not moved for {OUTBOX_WATCH:?}"), look);
    } else if state.outbox_due >= LONG_OUTBOX {
        found.advice(CHECK, format!("{waiting}; they are moving"), look);
    } else if state.outbox_refused > 0 {
        let summary =
            format!("messages that the broker has refused, and that are tried again: {}", state.outbox_refused);
        found.advice(CHECK, summary, "Look for a queue that is full.");
    } else {
        found.ok(CHECK, "no backlog");
    }
    Ok(())
}

async fn handlers(found: &mut Findings, db: &mut Db) -> Result<()> {
    const CHECK: &str = "fleet.handlers";
    let before = found.0.len();
    for kind in commands::types(db).await? {
        let (name, waiting) = (&kind.name, kind.counts.waiting);
        if kind.paused {
            let summary = format!("{name} is paused; commands that wait: {waiting}");
            found.advice(CHECK, summary, format!("To let them run: ackwell commands resume {}", quoted(name)));
        } else if kind.workers == 0 && waiting > 0 {
            let summary = format!("no worker has a handler for {name}; commands that wait: {waiting}");
            let remedy = "Start a worker that has it, or cancel them. They fail after `commands.unavailable_after`.";
            found.advice(CHECK, summary, remedy);
        }
    }
    for name in doctor::unreachable_handlers(db).await? {
        let remedy = "Start the service or install the program, or correct the handler's `url` or `exec`.";
        found.advice(CHECK, format!("a worker cannot reach its handler for {name}"), remedy);
    }
    if found.0.len() == before {
        found.ok(CHECK, "every waiting command has one");
    }
    Ok(())
}
