//! Sagas, their timeouts, and batches.

use std::time::{Duration, UNIX_EPOCH};

use ackwell::{Batch, Command, Context, Envelope, HandlerResult, Instance, Saga, SagaOptions, Worker};
use ackwell_messages::Message;
use ackwell_tests::{Stage, WorkerProcess};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    commands::{self, AGGREGATES},
    handlers::{self, EMPTY, command, now},
    meter::Meter,
    results::{Figures, figures, percentile},
    rig::{self, COMMANDS, Contender, Rig},
};

/// The variable that gives a worker these handlers. The others have none, as a worker with sagas looks for timeouts.
pub const ENABLED: &str = "BENCH_OVER_TIME";

const MEMBERS: usize = 100_000;

pub const PENDING_TIMEOUTS: Contender = ("timeouts_pending", |rig| Box::pin(pending_timeouts(rig)));

pub fn contenders() -> Vec<Contender> {
    vec![
        ("saga_messages", |rig| Box::pin(saga_messages(rig))),
        ("saga_lifecycle_messages", |rig| Box::pin(saga_lifecycles(rig))),
        ("batch_plain_backlog", |rig| Box::pin(plain_backlog(rig))),
        ("batch_plain_sends", |rig| Box::pin(fan_out(rig, "batch_plain_sends", false))),
        ("batch_members", |rig| Box::pin(fan_out(rig, "batch_members", true))),
    ]
}

#[derive(Default, Serialize, Deserialize)]
struct Counter {
    messages: usize,
}

impl Saga for Counter {
    const TYPE: &str = "Counter";
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Count {
    key: usize,
    /// How many messages the saga must have seen.
    after: usize,
    /// Sets so many timeouts, each this many milliseconds ahead.
    timeouts: (usize, i64),
    complete: bool,
}

impl Command for Count {
    const TYPE: &str = "Bench.Count";
}

impl Count {
    fn message(&self) -> Message {
        Message::json(&uuid::Uuid::new_v4().to_string(), Self::TYPE, json!(self).to_string())
    }
}

/// It has its due time, as a time of [`now`]. Its result is the microseconds since then.
#[derive(Serialize, Deserialize)]
struct Due(i64);

impl Command for Due {
    const TYPE: &str = "Bench.Due";
}

#[derive(Serialize, Deserialize)]
struct Fan {
    count: usize,
    is_batch: bool,
}

impl Command for Fan {
    const TYPE: &str = "Bench.Fan";
}

pub fn worker() -> Worker {
    let worker = handlers::worker().handle(fan);
    worker.handle_saga(count, SagaOptions::starts("/key")).handle_saga(due, SagaOptions::timeout())
}

async fn count(message: Count, counter: &mut Instance<Counter>, _: Context) -> HandlerResult {
    if counter.messages != message.after {
        return Err(format!("message {} came after {}", message.after, counter.messages).into());
    }
    counter.messages += 1;
    let (count, millis) = message.timeouts;
    for name in 0..count {
        let at = now() + millis * 1000;
        counter.set_timeout_at(name.to_string(), UNIX_EPOCH + Duration::from_micros(at.unsigned_abs()), &Due(at))?;
    }
    if message.complete {
        counter.complete();
    }
    Ok(())
}

async fn due(Due(at): Due, _: &mut Instance<Counter>, _: Context) -> HandlerResult<i64> {
    Ok(now() - at)
}

async fn fan(Fan { count, is_batch }: Fan, context: Context) -> HandlerResult {
    let empty = |n| Envelope::json(EMPTY, &json!({ "n": n }));
    match is_batch {
        true => Batch::new(context.id()).members((0..count).map(empty)).then(empty(count)).send(&context),
        false => (0..count).try_for_each(|n| context.send(empty(n))),
    }
}

fn start(stage: &Stage) -> WorkerProcess {
    rig::worker_with(stage, "", |command| _ = command.env(ENABLED, "1"))
}

/// One worker takes the messages through `count` commands. The clock includes the worker's start.
async fn drain(rig: &Rig, name: &str, messages: impl Iterator<Item = Message>, count: usize) -> Figures {
    let stage = rig.prepared().await;
    stage.publish_all(COMMANDS, messages).await;
    rig::settle(&stage).await;
    let meter = Meter::start();
    let worker = start(&stage);
    rig::reach(count, name, async || rig::completed(&stage).await).await;
    let mut measured = meter.figures(name, count);
    measured.extend(figures([
        (&format!("{name}_resident_mib"), rig::peak_mib(&worker)),
        (&format!("{name}_worker_cpu_us"), rig::cpu_seconds(&worker) * 1e6 / count as f64),
    ]));
    commands::check(&stage, count).await;
    measured
}

/// Each message changes the state of one of 1,000 sagas.
async fn saga_messages(rig: &Rig) -> Figures {
    let count = rig.scaled(50_000);
    let message = |n| Count { key: n % AGGREGATES, after: n / AGGREGATES, ..Count::default() }.message();
    drain(rig, "saga_messages", (0..count).map(message), count).await
}

/// Each saga starts with a timeout, and a second message completes it.
async fn saga_lifecycles(rig: &Rig) -> Figures {
    let sagas = rig.scaled(15_000);
    let starts = (0..sagas).map(|key| Count { key, timeouts: (1, 3_600_000), ..Count::default() });
    let ends = (0..sagas).map(|key| Count { key, after: 1, complete: true, ..Count::default() });
    drain(rig, "saga_lifecycle_messages", starts.chain(ends).map(|count| count.message()), 2 * sagas).await
}

async fn plain_backlog(rig: &Rig) -> Figures {
    let count = rig.scaled(MEMBERS);
    let messages = (0..count).map(|n| command(&uuid::Uuid::new_v4().to_string(), EMPTY, None, n as i64));
    drain(rig, "batch_plain_backlog", messages, count).await
}

/// One handler sends all the commands. A batch has ended when its callback has completed.
async fn fan_out(rig: &Rig, name: &str, is_batch: bool) -> Figures {
    let count = rig.scaled(MEMBERS);
    let fan = Message::json("fan", Fan::TYPE, json!(Fan { count, is_batch }).to_string());
    drain(rig, name, [fan].into_iter(), count + 1 + usize::from(is_batch)).await
}

/// How late timeouts start beside 1,000,000 that are pending, which handlers have set: ten in each saga.
async fn pending_timeouts(rig: &Rig) -> Figures {
    let (stage, sagas, probes) = (rig.prepared().await, rig.scaled(100_000), rig.scaled(200));
    let _worker = start(&stage);
    let day = 86_400_000;
    let far = (0..sagas).map(|key| Count { key, timeouts: (10, fastrand::i64(day..2 * day)), ..Count::default() });
    stage.publish_all(COMMANDS, far.map(|count| count.message())).await;
    rig::reach(sagas, "setting the timeouts", async || rig::completed(&stage).await).await;
    assert_eq!(rig::count(&stage, "select count(*) from ackwell.saga_timers").await, 10 * sagas);
    for key in sagas..sagas + probes {
        let probe = Count { key, timeouts: (1, fastrand::i64(100..4000)), ..Count::default() };
        stage.publish(COMMANDS, &probe.message()).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    rig::reach(sagas + 2 * probes, "the timeouts", async || rig::completed(&stage).await).await;
    let late =
        sqlx::query_scalar("select result::float8 / 1000 from ackwell.command_outcomes where result is not null");
    let late: Vec<f64> = late.fetch_all(stage.db()).await.expect("the results");
    assert!(late.len() == probes && late.iter().all(|late| *late >= 0.0), "each timeout fires once, and not early");
    figures([
        ("timeouts_pending_late_median_ms", percentile(&late, 0.5)),
        ("timeouts_pending_late_most_ms", percentile(&late, 1.0)),
    ])
}
