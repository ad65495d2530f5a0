//! Whether the rate holds under a huge backlog, and over time.

use std::time::{Duration, Instant};

use crate::{
    commands::{self, AGGREGATES},
    handlers::EMPTY,
    results::{Figures, figures},
    rig::{self, COMMANDS, Rig},
};

pub async fn backlog(rig: &Rig) -> Figures {
    let mut measured = commands::drain(rig, "backlog_small", EMPTY, 100_000, AGGREGATES).await;
    measured.extend(commands::drain(rig, "backlog_large", EMPTY, 1_000_000, AGGREGATES).await);
    measured
}

/// A publisher keeps the worker busy for ten minutes, and commands expire after one.
pub async fn steady(rig: &Rig) -> Figures {
    const AHEAD: usize = 20_000;
    const CHUNK: usize = 5000;
    let (stage, tenth) = (rig.prepared().await, Duration::from_secs(60).mul_f64(rig.scale));
    let worker = rig::worker(&stage, &format!("retention.commands = '{}ms'", tenth.as_millis()));
    let api = worker.ready().await;
    let completed = async || {
        let metrics = api.get("/metrics").await.expect(200);
        let labels = format!("ackwell_command_outcomes_total{{type=\"{EMPTY}\",outcome=\"completed\"}} ");
        metrics.text().lines().find_map(|line| line.strip_prefix(&labels)?.parse::<usize>().ok()).expect("the counter")
    };
    let size = "select sum(pg_total_relation_size(oid))::bigint from pg_class
                where relkind = 'r' and relnamespace = 'ackwell'::regnamespace";
    let (mut published, mut rates, mut sizes) = (0, Vec::new(), Vec::new());
    for _ in 0..10 {
        let (began, before) = (Instant::now(), completed().await);
        while began.elapsed() < tenth {
            if published < completed().await + AHEAD {
                stage.publish_all(COMMANDS, commands::backlog(EMPTY, published..published + CHUNK, AGGREGATES)).await;
                published += CHUNK;
            } else {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        rates.push(rig::rate(completed().await - before, began));
        sizes.push(rig::count(&stage, size).await as f64 / f64::from(1 << 20));
        eprintln!("steady: {:.0} a second, {:.0} MiB of tables", rates[rates.len() - 1], sizes[sizes.len() - 1]);
    }
    rig::reach(published, "the steady load", completed).await;
    assert_eq!(completed().await, published);
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    figures([
        ("steady_first", mean(&rates[..3])),
        ("steady_last", mean(&rates[7..])),
        ("steady_tables_at_minute_3_mib", sizes[2]),
        ("steady_tables_at_minute_7_mib", sizes[6]),
        ("steady_tables_at_minute_10_mib", sizes[9]),
        ("steady_resident_mib", rig::peak_mib(&worker)),
    ])
}
