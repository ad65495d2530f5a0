//! Chains of commands while another session keeps a snapshot open, as `pg_dump` does. No dead row can be removed meanwhile.

use std::time::{Duration, Instant};

use ackwell_tests::Stage;
use tokio::time::sleep;

use crate::{
    commands::AGGREGATES,
    handlers::{CHAIN, command},
    results::{Figures, figures},
    rig::{self, COMMANDS, Contender, Rig},
};

pub fn contenders() -> Vec<Contender> {
    vec![
        ("snapshot_unordered", |rig| Box::pin(chains(rig, "snapshot_unordered", false))),
        ("snapshot_ordered", |rig| Box::pin(chains(rig, "snapshot_ordered", true))),
    ]
}

/// The rate in the 20 s before the snapshot is taken, and in the 20 s after it has been open for two minutes.
async fn chains(rig: &Rig, name: &str, is_ordered: bool) -> Figures {
    let (stage, window) = (rig.prepared().await, Duration::from_secs(20).mul_f64(rig.scale));
    let first = |n: usize| command(&n.to_string(), CHAIN, is_ordered.then_some(n), n as i64);
    stage.publish_all(COMMANDS, (0..AGGREGATES).map(first)).await;
    let worker = rig::worker(&stage, "");
    worker.ready().await;
    sleep(window / 4).await;
    let before = rate(&stage, window).await;

    let mut dump = stage.db().begin_with("begin isolation level repeatable read, read only").await.expect("a snapshot");
    let tables = "select from ackwell.command_queue, ackwell.command_receipts, ackwell.commands limit 1";
    sqlx::raw_sql(tables).execute(&mut *dump).await.expect("the tables' locks");
    for _ in 0..6 {
        eprintln!("{name}: {:.0} a second", rate(&stage, window).await);
    }
    let after = rate(&stage, window).await;
    assert_eq!(rig::count(&stage, "select count(*) from ackwell.command_queue").await, AGGREGATES);
    dump.rollback().await.expect("the snapshot has lasted");
    figures([(&format!("{name}_before"), before), (&format!("{name}_after"), after)])
}

async fn rate(stage: &Stage, window: Duration) -> f64 {
    let (began, before) = (Instant::now(), rig::completed(stage).await);
    sleep(window).await;
    rig::rate(rig::completed(stage).await - before, began)
}
