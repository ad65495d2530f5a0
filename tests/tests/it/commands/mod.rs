//! Commands, from the queue to their end.

mod attempts;
mod batches;
mod binding_settings;
mod blame;
mod broker;
mod control;
mod database;
mod effects;
mod enqueue;
mod failover;
mod fairness;
mod fencing;
mod flow;
mod heavy;
mod holds;
mod identity;
mod input;
mod leases;
mod limits;
mod migrations;
mod operators;
mod order;
mod outbox;
mod own_sends;
mod poison;
mod postgres;
mod receipts;
mod routing;
mod sagas;
mod servers;
mod snapshots;
mod sources;
mod stopping;
mod transactions;
mod waiting;

use ackwell_messages::Message;
use ackwell_tests::{
    Api, Proxy, Stage, Started, WorkerProcess, eventually,
    scripted::{self, CONTINUING, HEAVY, STEP, command},
    until,
};
use serde_json::{Value, json};

const QUEUE: &str = "ackwell.commands";
const HEAVY_QUEUE: &str = "ackwell.heavy";

/// How many runs have begun, by the handlers' own record.
const RUNS: &str = "select count(*) from runs";
/// How many of the database's sessions wait for a lock.
const BLOCKED: &str =
    "select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'";
/// How many of them are in `pg_sleep`.
const SLEEPING: &str =
    "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'";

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

async fn sql(stage: &Stage, statements: &str) {
    sqlx::raw_sql(sqlx::AssertSqlSafe(statements.to_owned())).execute(stage.db()).await.unwrap();
}

async fn until_at_least(stage: &Stage, least: i64, query: &'static str) {
    until(&format!("{least} from `{query}`"), async || number(stage, query).await >= least).await;
}

/// Keeps the commands whose scripts name this gate running.
async fn shut(stage: &Stage, gate: &str) {
    sql(stage, &format!("insert into gates values ('{gate}')")).await;
}

async fn open(stage: &Stage, gate: &str) {
    sql(stage, &format!("delete from gates where name = '{gate}'")).await;
}

/// Holds a transaction that has inserted into one of the tables within its commit, for as long as a gate is shut. `gate`
/// is the SQL for that gate's name, in a trigger on the row.
async fn hold_commits(stage: &Stage, tables: &[&str], gate: &str) {
    let function = format!(
        "create function linger() returns trigger language plpgsql as $$ begin
             while exists (select from gates where name = {gate}) loop perform pg_sleep(0.02); end loop;
             return null;
         end $$"
    );
    sql(stage, &function).await;
    for table in tables {
        let trigger = format!(
            "create constraint trigger linger after insert on {table} initially deferred
                 for each row execute function linger()"
        );
        sql(stage, &trigger).await;
    }
}

/// Waits for a commit that [`hold_commits`] holds at this gate, lets it through, and cuts the link before its reply.
async fn lose_reply_to_commit(stage: &Stage, proxy: &Proxy, gate: &str) {
    until_at_least(stage, 1, SLEEPING).await;
    proxy.stall_replies();
    open(stage, gate).await;
    until("the commit to end", async || number(stage, SLEEPING).await == 0).await;
    proxy.cut();
    proxy.heal();
}

/// Ends every lease, as the passing of `commands.grace` would.
async fn expire_leases(stage: &Stage) {
    sql(stage, "update ackwell.command_queue set lease_until = now() where lease_until is not null").await;
}

/// How many rows and index entries of the queue have been read. A session hands in its statistics as it ends.
async fn stop_and_count_queue_reads(stage: &Stage, worker: Started) -> i64 {
    worker.running.stop().await.unwrap();
    let sessions =
        "select count(*) from pg_stat_activity where datname = current_database() and application_name like 'ackwell%'";
    until("the worker's sessions to end", async || number(stage, sessions).await == 0).await;
    let read =
        "select (seq_tup_read + (select sum(idx_tup_read) from pg_stat_user_indexes where relid = t.relid))::bigint
                from pg_stat_user_tables t where relname = 'command_queue'";
    number(stage, read).await
}

/// Commands of no aggregate, whose ids are the numbers.
fn numbered(numbers: std::ops::Range<u64>, script: Value) -> impl Iterator<Item = Message> {
    numbers.map(move |n| command(&n.to_string(), STEP, None, script.clone()))
}

/// A command that succeeds at once.
fn plain(id: &str, aggregate: Option<&str>) -> Message {
    command(id, STEP, aggregate, json!({}))
}

fn with_header(mut message: Message, name: &str, value: impl AsRef<[u8]>) -> Message {
    message.headers.set(name, value);
    message
}

async fn get(api: &Api, path: &str) -> Value {
    api.get(path).await.expect(200).json()
}

async fn post(api: &Api, path: &str) {
    api.post_empty(path).await.expect(202);
}

/// Waits until the command's handler is at its gate.
async fn at_gate(api: &Api, id: &str) -> Value {
    api.command_when(id, "to reach its gate", |command| command["progress"].is_string()).await
}

/// Waits until the command waits for this reason, and returns its `waiting_for`.
async fn waits_for(api: &Api, id: &str, reason: &str) -> Value {
    let waits = |command: &Value| command["waiting_for"]["reason"] == reason;
    api.command_when(id, &format!("to wait for {reason}"), waits).await["waiting_for"].take()
}

/// Waits until the command has this status, and checks its attempts.
async fn ends_as(api: &Api, id: &str, status: &str, attempts: u32) -> Value {
    let command = api.command_when(id, &format!("to be {status}"), |command| command["status"] == status).await;
    assert_eq!(command["attempts"], attempts, "{command}");
    command
}

/// Waits for `count` commands, each of which must complete on its first attempt and commit one effect.
async fn each_commits_once(stage: &Stage, api: &Api, count: u64) {
    assert_eq!(api.all_ended(count).await["completed"], count);
    assert_eq!(number(stage, "select max(attempts)::bigint from ackwell.command_outcomes").await, 1);
    let effects = "select count(*) || ' for ' || count(distinct id) from effects";
    assert_eq!(texts(stage, effects).await, [format!("{count} for {count}")]);
}

/// Waits until the worker is not ready, for a cause that includes this text.
async fn not_ready(api: &Api, cause: &str) {
    until(&format!("the worker not to be ready because of `{cause}`"), async || {
        let reply = api.get("/health/ready").await;
        reply.status == 503 && reply.text().contains(cause)
    })
    .await;
}

async fn ready(api: &Api) {
    until("the worker to be ready", async || api.get("/health/ready").await.status == 200).await;
}

/// Waits until the message with this id is listed as a failure, and replays it.
async fn replay(api: &Api, id: &str) {
    failure_kind(api, id).await;
    post(api, &format!("/api/errors/{id}/retry")).await;
}

/// Ends the sessions of a killed worker that wait for a lock, as they do not notice that their client is gone.
async fn end_blocked_sessions(stage: &Stage) {
    let end_blocked = "select count(pg_terminate_backend(pid)) from pg_stat_activity
                       where datname = current_database() and wait_event_type = 'Lock'";
    until("the killed worker's sessions to end", async || number(stage, end_blocked).await == 0).await;
}

#[track_caller]
fn assert_says(value: &Value, part: &str) {
    assert!(value.as_str().is_some_and(|text| text.contains(part)), "{value} should say `{part}`");
}

/// Waits until the message with this id is listed as a failure, and returns the kind of that.
async fn failure_kind(api: &Api, id: &str) -> Value {
    eventually(&format!("{id} to be listed as a failure"), async || {
        let failures = get(api, "/api/errors").await;
        let failure = failures.as_array().unwrap().iter().find(|failure| failure["message_id"] == id)?;
        Some(failure["exception"]["exception_type"].clone())
    })
    .await
}
