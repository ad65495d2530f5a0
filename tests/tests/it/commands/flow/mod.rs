//! Flow control: limits, rates, fairness between tenants, priority, keys and expiry.

mod concurrency;
mod expiry;
mod input;
mod keys;
mod operator;
mod priority;
mod rates;
mod scale;
mod tenants;

use ackwell_messages::names::{AGGREGATE, DELAY, EXPIRES, KEEP_FIRST, KEY, MAX_DELAY, PRIORITY, TENANT};
use ackwell_tests::scripted::{ALSO_LIMITED, LIMITED};
use futures_util::future::join_all;

use super::*;

/// A worker in this process. `names` has the limits of [`LIMITED`], a `;`, and those of [`ALSO_LIMITED`].
async fn start_limited(stage: &Stage, names: &str, settings: &str) -> Started {
    let (first, second) = names.split_once(';').unwrap();
    stage.start(scripted::with_limits(scripted::worker(&stage.database_url()), first, second), settings).await
}

/// So many workers like that of [`start_limited`], each in a process of its own, and a client for the first.
async fn fleet(stage: &Stage, size: usize, names: &str, settings: &str) -> (Vec<WorkerProcess>, Api) {
    let spawn = |_| {
        WorkerProcess::spawn_with(env!("CARGO_BIN_EXE_scripted"), &stage.settings(settings), |command| {
            command.env("SCRIPTED_DATABASE_URL", stage.database_url()).env("SCRIPTED_LIMITS", names);
        })
    };
    let workers = Vec::from_iter((0..size).map(spawn));
    let api = join_all(workers.iter().map(WorkerProcess::ready)).await.remove(0);
    (workers, api)
}

fn message(id: &str, command_type: &str, script: Value, headers: &[(&str, &str)]) -> Message {
    let mut message = command(id, command_type, None, script);
    message.headers.extend(headers.iter().copied());
    message
}

/// A command of the type [`STEP`] that succeeds at once.
fn step(id: &str, headers: &[(&str, &str)]) -> Message {
    message(id, STEP, json!({}), headers)
}

/// Commands with the ids `NAME-0`, `NAME-1` and so on.
fn series(name: &str, count: usize, command_type: &str, script: Value, headers: &[(&str, &str)]) -> Vec<Message> {
    (0..count).map(|n| message(&format!("{name}-{n}"), command_type, script.clone(), headers)).collect()
}

/// Publishes the commands, and waits until the last is recorded.
async fn record(stage: &Stage, commands: impl AsRef<[Message]>) {
    let commands = commands.as_ref();
    stage.publish_all(QUEUE, commands).await;
    let last = str::from_utf8(commands.last().unwrap().id().unwrap()).unwrap();
    until(&format!("{last} to be recorded"), async || {
        let found = sqlx::query_scalar("select exists (select from ackwell.commands where key = ackwell.key($1))");
        found.bind(last).fetch_one(stage.db()).await.unwrap()
    })
    .await;
}

async fn pause(api: &Api, command_type: &str) {
    post(api, &format!("/api/command-types/{command_type}/pause")).await;
}

async fn resume(api: &Api, command_type: &str) {
    post(api, &format!("/api/command-types/{command_type}/resume")).await;
}

/// The ids of the runs, in the order in which their handlers were called.
async fn ran(stage: &Stage) -> Vec<String> {
    texts(stage, "select id from runs order by entered, n").await
}

/// How many of these ids are of one [`series`].
fn count_of(name: &str, ids: &[String]) -> usize {
    ids.iter().filter(|id| id.split('-').next() == Some(name)).count()
}

/// The most runs of any one [`series`] that were under way at one time.
async fn most_of_a_series_at_once(stage: &Stage) -> i64 {
    let query = "select max(running) from (
                     select sum(change) over (partition by split_part(id, '-', 1) order by at, change) as running
                     from runs, lateral (values (entered, 1), (ended, -1)) as edge (at, change)
                     where ended is not null) all_edges";
    number(stage, query).await
}

/// Checks every span of a second or more among the runs whose ids are like `pattern`.
///
/// A busy machine can suspend a thread just before its handler reads the clock, so a span may be 50 ms too short.
async fn assert_within_rate(stage: &Stage, pattern: &str, per_second: usize, burst: usize) {
    let query = "select extract(epoch from entered)::float8 from runs where id like $1 order by entered";
    let starts: Vec<f64> = sqlx::query_scalar(query).bind(pattern).fetch_all(stage.db()).await.unwrap();
    assert!(starts.len() >= per_second + burst, "{} starts are too few to exceed the rate", starts.len());
    for span in (per_second + burst..=starts.len()).flat_map(|count| starts.windows(count)) {
        let (took, least) = (span[span.len() - 1] - span[0], (span.len() - burst) as f64 / per_second as f64);
        assert!(took + 0.05 >= least, "{} starts like `{pattern}` took {took} s: {starts:?}", span.len());
    }
}

/// Waits until the command waits for the limit with this name, and returns its `waiting_for`.
async fn waits_for_limit(api: &Api, id: &str, limit: &str) -> Value {
    let waits =
        |command: &Value| command["waiting_for"]["reason"] == "Limit" && command["waiting_for"]["limit"] == limit;
    api.command_when(id, &format!("to wait for the limit {limit}"), waits).await["waiting_for"].take()
}

/// Waits until the command has ended, which must be as canceled for this reason.
async fn is_canceled(api: &Api, id: &str, because: &str) -> Value {
    let command = api.ended(id).await;
    assert_eq!([&command["status"], &command["canceled_because"]], ["Canceled", because], "{command}");
    command
}
