//! Several workers.

use std::time::Instant;

use futures_util::future::join_all;

use crate::{
    commands::{self, AGGREGATES},
    handlers::{WAIT, command},
    latency,
    results::{Figures, figures},
    rig::{self, COMMANDS, Rig},
};

/// 10,000 documents with four heavy commands of 20 ms each; three workers with ten connections each.
pub async fn heavy(rig: &Rig) -> Figures {
    const LIMIT: i64 = 4;
    let (stage, count) = (rig.prepared().await, rig.scaled(10_000) * 4);
    let workers =
        [(); 3].map(|()| rig::worker(&stage, &format!("database_connections = 10\nheavy.cluster_limit = {LIMIT}")));
    join_all(workers.iter().map(|worker| worker.ready())).await;
    let mut measured = latency::measure(rig, &stage, "heavy_before_latency").await;
    let steps = (0..count).map(|n| command(&format!("document-{}-{}", n / 4, n % 4), WAIT, Some(n / 4), 20));
    stage.publish_all("ackwell.heavy", steps).await;
    measured.extend(latency::measure(rig, &stage, "heavy_beside_latency").await);
    let pings = rig::count(&stage, "select count(*) from ackwell.commands where not heavy").await;
    rig::reach(count + pings, "heavy commands", async || rig::completed(&stage).await).await;
    commands::check(&stage, count + pings).await;

    // By the handlers' own clocks.
    let (busy, most): (f64, i64) = sqlx::query_as(
        "with runs as (
             select (result::json ->> 0)::bigint as began, (result::json ->> 1)::bigint as ended
             from ackwell.command_outcomes where result ~ '^\\[')
         select (select sum(ended - began)::float8 / (max(ended) - min(began)) from runs),
                (select max(running) from (
                     select sum(change) over (order by at, change) as running
                     from runs, lateral (values (began, 1), (ended, -1)) as edge (at, change)) edges)",
    )
    .fetch_one(stage.db())
    .await
    .expect("the runs");
    assert_eq!(most, LIMIT, "the most heavy commands at once");
    measured.extend(figures([("heavy_permits_busy_percent", busy * 100.0 / LIMIT as f64)]));
    measured
}

/// Handlers that wait 200 ms, so that a worker with 64 slots can do at most 320 a second.
pub async fn growth(rig: &Rig) -> Figures {
    let mut measured = Figures::new();
    for size in [1, 2, 4, 8] {
        let (stage, count) = (rig.prepared().await, rig.scaled(2560 * size));
        let workers: Vec<_> = (0..size).map(|_| rig::worker(&stage, "")).collect();
        join_all(workers.iter().map(|worker| worker.ready())).await;
        let began = Instant::now();
        stage.publish_all(COMMANDS, (0..count).map(|n| command(&n.to_string(), WAIT, Some(n % AGGREGATES), 200))).await;
        rig::reach(count, "waiting handlers", async || rig::completed(&stage).await).await;
        measured.push((format!("waiting_handlers_on_{size}_workers"), rig::rate(count, began)));
        commands::check(&stage, count).await;
    }
    measured
}
