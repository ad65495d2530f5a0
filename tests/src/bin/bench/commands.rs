//! One worker drains a backlog of commands.

use std::time::{Duration, Instant};

use ackwell_messages::Message;
use ackwell_tests::Stage;

use crate::{
    handlers::{BUFFERED, EMPTY, EVENT, OWN, command},
    meter::Meter,
    remote::instant_service,
    results::{Figures, figures},
    rig::{self, COMMANDS, Contender, Rig},
};

pub const AGGREGATES: usize = 1000;

pub fn contenders() -> Vec<Contender> {
    vec![
        ("commands_empty", |rig| Box::pin(drain(rig, "commands_empty", EMPTY, 100_000, AGGREGATES))),
        ("commands_buffered_insert", |rig| {
            Box::pin(drain(rig, "commands_buffered_insert", BUFFERED, 100_000, AGGREGATES))
        }),
        ("commands_own_transaction", |rig| Box::pin(drain(rig, "commands_own_transaction", OWN, 30_000, AGGREGATES))),
        ("commands_hot_aggregate", |rig| Box::pin(drain(rig, "commands_hot_aggregate", EVENT, 100_000, 1))),
        ("commands_burst_after_idling", |rig| Box::pin(burst(rig))),
        ("commands_over_1_type", |rig| Box::pin(over_types(rig, "commands_over_1_type", 1))),
        ("commands_over_500_types", |rig| Box::pin(over_types(rig, "commands_over_500_types", 500))),
    ]
}

/// Commands with the numbers in `range`, in turn for each aggregate.
pub fn backlog(command_type: &str, range: std::ops::Range<usize>, aggregates: usize) -> impl Iterator<Item = Message> {
    range.map(move |n| command(&uuid::Uuid::new_v4().to_string(), command_type, Some(n % aggregates), n as i64))
}

/// The clock includes the worker's start.
pub async fn drain(rig: &Rig, name: &str, command_type: &str, count: usize, aggregates: usize) -> Figures {
    let (stage, count) = (rig.prepared().await, rig.scaled(count));
    stage.publish_all(COMMANDS, backlog(command_type, 0..count, aggregates)).await;
    rig::settle(&stage).await;
    let meter = Meter::start();
    let worker = rig::worker(&stage, "");
    rig::reach(count, name, async || rig::completed(&stage).await).await;
    let mut measured = meter.figures(name, count);
    measured.extend(figures([
        (&format!("{name}_resident_mib"), rig::peak_mib(&worker)),
        (&format!("{name}_worker_cpu_us"), rig::cpu_seconds(&worker) * 1e6 / count as f64),
    ]));
    check(&stage, count).await;
    if [BUFFERED, OWN].contains(&command_type) {
        assert_eq!(rig::count(&stage, "select count(*) from inserted").await, count);
        assert_eq!(rig::count(&stage, "select count(distinct n) from inserted").await, count);
    }
    measured
}

/// Commands with no aggregate, in turn for each type. The handlers are HTTP ones, as those can be listed in settings.
async fn over_types(rig: &Rig, name: &str, types: usize) -> Figures {
    const WAL_POSITION: &str = "select (pg_current_wal_insert_lsn() - '0/0')::bigint";
    let (stage, count, (url, _server)) = (rig.prepared().await, rig.scaled(30_000), instant_service().await);
    let one = |n| command(&uuid::Uuid::new_v4().to_string(), &format!("Bench.Type{}", n % types), None, n as i64);
    stage.publish_all(COMMANDS, (0..count).map(one)).await;
    rig::settle(&stage).await;
    let handlers = String::from_iter((0..types).map(|n| format!("[[handlers]]\ntype = 'Bench.Type{n}'\n{url}\n")));
    let (wal_before, meter) = (rig::count(&stage, WAL_POSITION).await, Meter::start());
    let _worker = rig::worker(&stage, &handlers);
    rig::reach(count, name, async || rig::completed(&stage).await).await;
    let mut measured = meter.figures(name, count);
    let wal = rig::count(&stage, WAL_POSITION).await - wal_before;
    measured.push((format!("{name}_wal_bytes"), wal as f64 / count as f64));
    check(&stage, count).await;
    measured
}

/// Every command has completed, on its first attempt.
pub async fn check(stage: &Stage, count: usize) {
    let first_attempts = "select count(*) from ackwell.command_outcomes where status = 'Completed' and attempts = 1";
    assert_eq!(rig::count(stage, first_attempts).await, count);
    assert_eq!(rig::count(stage, "select count(*) from ackwell.command_queue").await, 0);
}

/// The worker has made its plans on tables that the database knows to be empty. It is frozen while the queue fills, so
/// that the publisher takes none of its time.
async fn burst(rig: &Rig) -> Figures {
    let (stage, count, early) = (rig.prepared().await, rig.scaled(100_000), 20);
    rig::execute(&stage, "vacuum analyze").await;
    let worker = rig::worker(&stage, "");
    worker.ready().await;
    for (done, message) in backlog(EMPTY, 0..early, AGGREGATES).enumerate() {
        stage.publish(COMMANDS, &message).await;
        rig::reach(done + 1, "the first commands", async || rig::completed(&stage).await).await;
    }
    tokio::time::sleep(Duration::from_secs(2)).await;
    worker.freeze();
    stage.publish_all(COMMANDS, backlog(EMPTY, 0..count, AGGREGATES)).await;
    rig::settle(&stage).await;
    let began = Instant::now();
    worker.resume();
    rig::reach(count, "the burst", async || rig::completed(&stage).await - early).await;
    let rate = rig::rate(count, began);
    check(&stage, count + early).await;
    figures([("commands_burst_after_idling", rate)])
}
