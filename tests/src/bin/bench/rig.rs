//! What every measurement needs: a stage, workers, and a clock that waits for the end.

use std::{
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use ackwell::dev::Services;
use ackwell_tests::{Stage, WorkerProcess};
use futures_util::future::LocalBoxFuture;
use sqlx::AssertSqlSafe;

use crate::results::{Figures, Results};

pub const COMMANDS: &str = "ackwell.commands";

/// A measurement that is made once in every round.
pub type Contender = (&'static str, for<'a> fn(&'a Rig) -> LocalBoxFuture<'a, Figures>);

/// A workload that makes no progress for this long has lost something.
const STALLED: Duration = Duration::from_secs(90);

pub struct Rig {
    pub services: Arc<Services>,
    pub rounds: usize,
    pub scale: f64,
}

impl Rig {
    pub fn scaled(&self, size: usize) -> usize {
        ((size as f64 * self.scale) as usize).max(1)
    }

    pub async fn stage(&self) -> Stage {
        Stage::on(self.services.clone()).await
    }

    /// A stage with Ackwell's schema and queues, and the table that handlers insert into. No worker is running.
    pub async fn prepared(&self) -> Stage {
        let stage = self.stage().await;
        let worker = worker(&stage, "");
        worker.ready().await;
        assert_eq!(worker.terminate().await, Some(0));
        execute(&stage, "create table inserted (id text, n bigint)").await;
        stage
    }

    /// Every other round has the opposite order, so that a drift of the machine favours nobody.
    pub async fn race(&self, contenders: &[Contender], results: &mut Results) {
        for round in 0..self.rounds {
            let mut order: Vec<_> = contenders.iter().collect();
            if round % 2 == 1 {
                order.reverse();
            }
            for (_, measure) in order {
                results.add(measure(self).await);
            }
        }
    }
}

pub fn worker(stage: &Stage, settings: &str) -> WorkerProcess {
    worker_with(stage, settings, |_| {})
}

/// `BENCH_SETTINGS` may have more settings, as dotted TOML keys.
pub fn worker_with(stage: &Stage, settings: &str, adjust: impl FnOnce(&mut Command)) -> WorkerProcess {
    let settings = &format!("{}\n{settings}", std::env::var("BENCH_SETTINGS").unwrap_or_default());
    WorkerProcess::spawn_with(std::env::current_exe().expect("this program's path"), &stage.settings(settings), adjust)
}

pub async fn execute(stage: &Stage, sql: &str) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(stage.db()).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
}

pub async fn count(stage: &Stage, sql: &str) -> usize {
    let count: i64 = sqlx::query_scalar(AssertSqlSafe(sql))
        .fetch_one(stage.db())
        .await
        .unwrap_or_else(|error| panic!("{sql}: {error}"));
    count as usize
}

pub async fn completed(stage: &Stage) -> usize {
    count(stage, "select coalesce(sum(count), 0)::bigint from ackwell.command_tally where status = 'Completed'").await
}

/// Writes out what the set-up has left in the database's buffers, so that no contender pays for another.
pub async fn settle(stage: &Stage) {
    execute(stage, "checkpoint").await;
}

/// Waits until `progress` reaches `total`. It looks seldom while the end is far, as looking costs the same two cores.
pub async fn reach(total: usize, what: &str, mut progress: impl AsyncFnMut() -> usize) {
    let (began, mut last) = (Instant::now(), (0, Instant::now()));
    loop {
        let done = progress().await;
        if done >= total {
            return;
        }
        if done != last.0 {
            last = (done, Instant::now());
        }
        assert!(last.1.elapsed() < STALLED, "{what}: stalled at {done} of {total}");
        let left = began.elapsed().mul_f64((total - done) as f64 / done.max(1) as f64);
        tokio::time::sleep((left / 3).clamp(Duration::from_millis(10), Duration::from_millis(500))).await;
    }
}

/// How many messages of a queue a worker has committed.
pub async fn taken_in(api: &ackwell_tests::Api, queue: &str) -> usize {
    let labels = format!("ackwell_messages_total{{queue=\"{queue}\",outcome=\"recorded\"}} ");
    let metrics = api.get("/metrics").await.expect(200);
    metrics.text().lines().find_map(|line| line.strip_prefix(&labels)?.parse().ok()).unwrap_or(0)
}

pub fn rate(count: usize, since: Instant) -> f64 {
    count as f64 / since.elapsed().as_secs_f64()
}

/// The most memory that the process has had resident. Linux only.
pub fn peak_mib(worker: &WorkerProcess) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", worker.id())).unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    kib.unwrap_or(f64::NAN) / 1024.0
}

/// The CPU time of all the process's threads. Linux only.
pub fn cpu_seconds(worker: &WorkerProcess) -> f64 {
    let Ok(threads) = std::fs::read_dir(format!("/proc/{}/task", worker.id())) else { return f64::NAN };
    let nanos = |thread: std::fs::DirEntry| {
        std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<f64>().ok()
    };
    threads.flatten().filter_map(nanos).sum::<f64>() / 1e9
}
