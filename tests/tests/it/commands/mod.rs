//! Commands, from the queue to their end.

mod attempts;
mod heavy;
mod order;

use ackwell_tests::{Stage, Started, WorkerProcess, scripted};

const QUEUE: &str = "ackwell.commands";
const HEAVY_QUEUE: &str = "ackwell.heavy";

/// A scripted worker in this process.
async fn start(stage: &Stage, settings: &str) -> Started {
    stage.start(scripted::worker(&stage.database_url()), settings).await
}

/// A scripted worker in a process of its own.
fn spawn(stage: &Stage, settings: &str) -> WorkerProcess {
    WorkerProcess::spawn_with(env!("CARGO_BIN_EXE_scripted"), &stage.settings(settings), |command| {
        command.env("SCRIPTED_DATABASE_URL", stage.database_url());
    })
}

async fn texts(stage: &Stage, query: &'static str) -> Vec<String> {
    sqlx::query_scalar(query).fetch_all(stage.db()).await.unwrap()
}

async fn number(stage: &Stage, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(stage.db()).await.unwrap()
}

/// The most runs that were under way at one time, by the handlers' own record.
async fn most_at_once(stage: &Stage) -> i64 {
    let query = "select max(running) from (
                     select sum(change) over (order by at, change) as running
                     from runs, lateral (values (began, 1), (ended, -1)) as edge (at, change) where ended is not null) all_edges";
    number(stage, query).await
}
