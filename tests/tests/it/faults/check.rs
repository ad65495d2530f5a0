//! Holds the promises against the records of the publisher, the handlers, the consumer and the endpoint.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt,
    time::Duration,
};

use ackwell_messages::Message;
use ackwell_tests::{
    Api, until,
    witness::{self, LIMITED, Mark, RATED},
};
use reqwest::Method;
use serde_json::Value;
use uuid::Uuid;

use super::{
    World,
    completer::COMPLETING,
    endpoint::due_time,
    fairness, keys, limits,
    outcomes::{self, Stored},
    over_time,
    overlap::{self, Run, most_at_once},
    plan::WORKERS,
    rig::HEAVY_LIMIT,
    traffic::{Ledger, Sent},
};

#[derive(Default)]
pub struct Findings {
    /// What no waiting can mend.
    pub broken: Vec<String>,
    /// What has yet to happen. If it never does, that breaks a promise too.
    pub open: Vec<String>,
    /// How much there was to check.
    pub figures: String,
}

impl Findings {
    pub fn is_clean(&self) -> bool {
        self.broken.is_empty() && self.open.is_empty()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} broken, {} never done; {}", self.broken.len(), self.open.len(), self.figures)?;
        self.broken.iter().take(12).chain(self.open.iter().take(12)).try_for_each(|line| write!(f, "\n  {line}"))
    }
}

pub async fn everything(world: &World) -> Findings {
    let mut findings = Findings::default();
    let waiting = "select c.id || ' is ' || q.state from ackwell.command_queue q join ackwell.commands c using (seq)
                   where position = 0 union all select 'the outbox has a message for ' || routing_key from ackwell.outbox";
    let db = world.rig.stage.db();
    match sqlx::query_scalar::<_, String>(waiting).fetch_all(db).await {
        Ok(waiting) => findings.open.extend(waiting.iter().map(|what| format!("progress: {what}"))),
        Err(error) => findings.open.push(format!("progress: {error}")),
    }
    if let Err(error) = limits::note_changes(world).await {
        findings.open.push(format!("progress: {error}"));
    }
    // Whatever had left the outbox by then arrives before this does.
    let barrier = Uuid::new_v4().to_string();
    world.rig.link().publish(witness::QUEUE, &Message::json(&barrier, "Barrier", "{}")).await;
    until("the consumer to catch up", async || world.ledger.borrow().barrier == barrier).await;

    // What arrives from here on may come from a command that the database's snapshot shows as running.
    let arrived = [world.ledger.borrow().marks.len(), world.ledger.borrow().events.len()];
    match Stored::read(db).await {
        Ok(stored) => commands(world, &stored, arrived, &mut findings),
        Err(error) => findings.open.push(format!("progress: {error}")),
    }
    if let Err(error) = over_time::check(world, &mut findings).await {
        findings.open.push(format!("progress: {error}"));
    }
    let shared = "select count(*) - count(distinct (o.xmin::text, aggregate))
                  from ackwell.command_outcomes o join ackwell.commands using (seq) where aggregate is not null and not heavy";
    let ran_ahead: i64 = sqlx::query_scalar(shared).fetch_one(db).await.unwrap_or_default();
    findings.figures += &format!(", {ran_ahead} ran ahead");
    findings.broken.extend(world.endpoint.borrow().broken.iter().cloned());
    if !world.endpoint.borrow().unsent.is_empty() {
        findings.open.push("the endpoint has more to send".into());
    }
    if views(world, &mut findings).await.is_none() {
        findings.open.push("progress: a worker is not ready, or does not answer".into());
    }
    findings
}

fn commands(world: &World, stored: &Stored, [mark_count, event_count]: [usize; 2], findings: &mut Findings) {
    let ledger = world.ledger.borrow();
    let sent: HashMap<&str, &Sent> = ledger.commands.iter().map(|sent| (&*sent.id, sent)).collect();
    let marks = firsts(&ledger.marks[..mark_count], |mark| &mark.command, findings);
    let events = firsts(&ledger.events[..event_count], |event| &event.mark.command, findings);
    let event_marks: Vec<_> = events.iter().map(|event| &event.mark).collect();
    let rows: Vec<_> = stored.rows.iter().collect();
    outcomes::check(&ledger, stored, [&marks, &rows, &event_marks], findings);

    let mut counts = HashMap::new();
    for event in &events {
        let count = counts.entry(&event.tally).or_insert(0);
        if event.seen != *count {
            findings.broken.push(format!("promise 4: {event:?} arrived as number {count} of its stream"));
        }
        *count = event.seen + 1;
    }

    let committed: HashSet<Uuid> = marks.iter().chain(&rows).chain(&event_marks).map(|mark| mark.run).collect();
    let runs = overlap::runs(world.rig.notes(), |mark| committed.contains(&mark.run));
    let of = |run: &Run| sent[&*run.mark.command];
    for run in runs.iter().filter(|run| run.attempt > of(run).task.fail + 1 && of(run).command_type != COMPLETING) {
        findings.broken.push(format!("promise 3: {run:?} follows only {} failures", of(run).task.fail));
    }
    for run in runs.iter().filter(|run| committed.contains(&run.mark.run) && run.attempt <= of(run).task.fail) {
        findings.broken.push(format!("promise 2: {run:?} failed, and yet has effects"));
    }

    let winners: Vec<_> = runs.iter().map(|run| &run.mark).filter(|mark| committed.contains(&mark.run)).collect();
    for (what, marks) in [("ran", &winners), ("wrote its row", &rows), ("sent its message", &marks)] {
        order(&ledger, what, marks, findings);
    }
    // Until a run's effects have arrived, it looks like one that did not commit, which can only excuse it.
    let mut exclusive = BTreeMap::<&str, Vec<&Run>>::new();
    runs.iter().for_each(|run| exclusive.entry(of(run).lane.as_ref().unwrap_or(&of(run).id)).or_default().push(run));
    for (name, runs) in exclusive {
        let together = most_at_once(runs.into_iter());
        if together.len() > 1 {
            findings.broken.push(format!("promise 4: runs of {name} overlap: {together:?}"));
        }
    }
    let heavy = most_at_once(runs.iter().filter(|run| of(run).heavy));
    if heavy.len() > HEAVY_LIMIT {
        findings.broken.push(format!("promise 5: {} heavy runs at once: {heavy:?}", heavy.len()));
    }

    let of_flow = flow(&ledger, stored, &Vec::from_iter(runs.iter().map(|run| (run, of(run)))), findings);

    let endpoint = world.endpoint.borrow();
    let of_completer =
        |status| sent.values().filter(|it| it.command_type == COMPLETING && stored.status(&it.id) == status).count();
    let figures = [
        ("commands", sent.len()),
        ("runs", runs.len()),
        ("events", events.len()),
        ("repeats", mark_count + event_count - marks.len() - events.len()),
        ("canceled", ledger.cancels.keys().filter(|id| stored.status(id) == "Canceled").count()),
        ("of them behind a running head", ledger.follower_cancels),
        ("pauses", ledger.pauses),
        ("broken replies", ledger.broken_replies),
        ("completed in SQL", of_completer("Completed")),
        ("of that type canceled", of_completer("Canceled")),
        ("faults of its handler", world.rig.completer.faults.get()),
        ("heavy at once", heavy.len()),
        ("reports", endpoint.reports),
        ("operations", endpoint.answered.len()),
        ("replays", ledger.to_replay.len()),
        ("bad messages", ledger.bad.len()),
    ];
    let figures = figures.into_iter().chain(of_flow).map(|(name, count)| format!("{count} {name}"));
    findings.figures = Vec::from_iter(figures).join(", ");
}

/// Promises 9 and 10, keys and expiry. Returns the figures.
fn flow(
    ledger: &Ledger,
    stored: &Stored,
    runs: &[(&Run, &Sent)],
    findings: &mut Findings,
) -> Vec<(&'static str, usize)> {
    for Sent { id, .. } in ledger.commands.iter().filter(|sent| [LIMITED, RATED].contains(&sent.command_type)) {
        let attempts = stored.outcomes.get(id).map_or(0, |outcome| outcome.attempts as usize);
        let count = runs.iter().filter(|(run, _)| run.mark.command == *id).count();
        if attempts > count {
            findings.broken.push(format!("promise 9: {id} has used {attempts} attempts in {count} runs"));
        }
    }
    let [fleet, tenant, rate] = limits::check(&ledger.changes, runs, findings);
    let passes = fairness::check(&ledger.waits, runs, findings);
    keys::check_runs(&ledger.commands, runs, findings);
    let [replaced, by_key, expired] = keys::check_cancels(&ledger.commands, stored, findings);
    vec![
        ("changes to limits", ledger.changes.len()),
        ("times the fleet's limit was full", fleet),
        ("times a tenant's", tenant),
        ("times the rate", rate),
        ("quiet commands", ledger.waits.len()),
        ("passes at most", passes),
        ("replaced", replaced),
        ("canceled by key", by_key),
        ("expired", expired),
    ]
}

/// The first arrival of each command's message. A repeat must be the same message under the same id.
fn firsts<'a, T: PartialEq + fmt::Debug>(
    arrivals: &'a [(String, T)],
    command: fn(&T) -> &String,
    findings: &mut Findings,
) -> Vec<&'a T> {
    let (mut seen, mut firsts) = (HashMap::new(), Vec::new());
    for arrival in arrivals {
        match seen.insert(command(&arrival.1), arrival) {
            None => firsts.push(&arrival.1),
            Some(earlier) if earlier == arrival => {}
            Some(earlier) => findings.broken.push(format!("promise 2: both {earlier:?} and {arrival:?} were sent")),
        }
    }
    firsts
}

fn order(ledger: &Ledger, what: &str, marks: &[&Mark], findings: &mut Findings) {
    let in_order = ledger.commands.iter().enumerate();
    let places: HashMap<_, _> = in_order.filter_map(|(n, sent)| Some((&sent.id, (sent.lane.as_ref()?, n)))).collect();
    let mut last = HashMap::new();
    for &(lane, place) in marks.iter().filter_map(|mark| places.get(&mark.command)) {
        if let Some(before) = last.insert(lane, place).filter(|before| *before > place) {
            let [early, late] = [before, place].map(|place| &ledger.commands[place].id);
            findings.broken.push(format!("promise 4: in {lane}, {early} {what} before {late}"));
        }
    }
}

/// Null for what does not exist.
async fn get(api: &Api, path: &str) -> Option<Value> {
    let reply = Api::try_send(api.request(Method::GET, path).timeout(Duration::from_secs(10))).await.ok()?;
    (reply.status == 200).then(|| reply.json()).or((reply.status == 404).then_some(Value::Null))
}

/// Compares what the workers show with what the others know. That takes many requests, so it waits for the rest.
async fn views(world: &World, findings: &mut Findings) -> Option<()> {
    for worker in 0..WORKERS {
        let request = world.rig.api(worker)?.request(Method::GET, "/health/ready");
        Api::try_send(request).await.ok().filter(|reply| reply.status == 200)?;
    }
    let api = world.rig.api(0)?;
    failures(world, &api, findings).await?;
    if findings.open.is_empty() {
        timeouts(world, &api, findings).await?;
    }
    Some(())
}

async fn failures(world: &World, api: &Api, findings: &mut Findings) -> Option<()> {
    let (mut bad, mut to_replay) = (world.ledger.borrow().bad.clone(), world.ledger.borrow().to_replay.clone());
    let mut listed = Vec::<Value>::new();
    for page in 1.. {
        match get(api, &format!("/api/errors?per_page=200&page={page}")).await? {
            Value::Array(more) if !more.is_empty() => listed.extend(more),
            _ => break,
        }
    }
    let mut bodies = Vec::new();
    for failure in &listed {
        let (id, status) = (failure["message_id"].as_str().unwrap_or_default(), &failure["status"]);
        let cause = failure["exception"]["message"].as_str().unwrap_or_default();
        if let Some(body) = bad.remove(id) {
            bodies.push((id, body, failure["id"].as_str()?, cause));
        } else if to_replay.remove(id) {
            let is_foreign = id.starts_with("foreign");
            if status != "resolved" || is_foreign && !world.endpoint.borrow().replayed.contains(id) {
                findings.open.push(format!("promise 1: the replay of {id} has not worked; it is {status}"));
            }
            if !is_foreign && !cause.contains("it needs a replay") {
                findings.broken.push(format!("promise 8: {id} failed with: {cause}"));
            }
        } else {
            findings.broken.push(format!("promise 8: {id} has a failure that it did not cause: {cause}"));
        }
    }
    findings.open.extend(bad.keys().chain(&to_replay).map(|id| format!("promise 1: {id} is not among the failures")));
    for (id, body, failure, cause) in if findings.open.is_empty() { bodies } else { Vec::new() } {
        let kept = Api::try_send(api.request(Method::GET, &format!("/api/messages/{failure}/body"))).await.ok()?;
        if Some(kept).filter(|reply| reply.status < 500)?.body != body || cause.is_empty() {
            findings.broken.push(format!("promise 8: {id} has lost its bytes or its cause"));
        }
    }
    Some(())
}

async fn timeouts(world: &World, api: &Api, findings: &mut Findings) -> Option<()> {
    let ids: Vec<_> = world.endpoint.borrow().timeouts.keys().cloned().collect();
    for id in ids {
        let view = get(api, &format!("/api/timeouts/{id}")).await?;
        let endpoint = world.endpoint.borrow();
        let own = &endpoint.timeouts[&id];
        let agrees = view["status"] == own.status
            && view["version"] == own.version
            && due_time(&view).as_ref() == own.due_times.last()
            && view["payload"] == format!("version {}", own.version)
            && view["history"].as_array().map(Vec::len) == Some(own.history.min(100))
            && view["pending_operation"].is_null();
        if if own.saga_completed { !view.is_null() } else { !agrees } {
            let own = (own.status, own.version, own.history, own.saga_completed);
            findings.open.push(format!("promise 6: {id} is {own:?} at the endpoint, but shown as {view}"));
        }
    }
    let mut operations = world.endpoint.borrow().accepted.clone();
    operations.extend(world.endpoint.borrow().answered.keys().cloned());
    for id in operations {
        let view = get(api, &format!("/api/operations/{id}")).await?;
        let expected = match world.endpoint.borrow().answered.get(&id) {
            Some((_, true)) => "Applied",
            Some((_, false)) => "Rejected",
            None => "Superseded",
        };
        if view["outcome"] != expected {
            findings.open.push(format!("promise 7: operation {id} should be {expected}, but is {view}"));
        }
    }
    Some(())
}
