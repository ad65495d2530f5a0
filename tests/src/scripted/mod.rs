//! A worker whose handlers do what each command's body says, and keep their own record of it.
//!
//! The table `runs` has every run, written at once on a connection of the handlers' own. The table `effects` has what
//! was committed with a completion. A run's `began` is when its row was written, and `entered` when its handler was called.

mod batches;
pub mod sagas;

use std::{collections::BTreeMap, time::Duration};

use ackwell::{Command, Context, Envelope, HandlerError, HandlerOptions, HandlerResult, Worker};
use ackwell_messages::{Message, names};
use serde::Deserialize;
use serde_json::Value;
use sqlx::{PgPool, postgres::PgPoolOptions};

use crate::{DEADLINE, Stage, witness};

/// An ordinary command.
pub const STEP: &str = "Test.Step";
/// One whose handler is marked heavy.
pub const HEAVY: &str = "Test.Heavy";
/// One whose handler lets its aggregate go on after a failure.
pub const CONTINUING: &str = "Test.Continuing";
/// Two more types, which a worker has only with [`with_limits`].
pub const LIMITED: &str = "Test.Limited";
/// The second of them.
pub const ALSO_LIMITED: &str = "Test.AlsoLimited";

/// The steps happen in the order of the fields.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    /// Keeps no record of the run, which makes it as quick as a handler can be.
    unrecorded: bool,
    /// The isolation level of its own transaction.
    isolation: Option<String>,
    /// `buffered` or `own`: how it adds a row to `effects`.
    effect: Option<String>,
    /// One more buffered statement.
    sql: Option<String>,
    /// A statement in its own transaction.
    own_sql: Option<String>,
    sleep_ms: u64,
    /// Keeps a thread for this long, and heeds no cancellation.
    block_ms: u64,
    /// Runs for as long as the table `gates` has this name.
    gate: Option<String>,
    /// Keys to cancel.
    cancel: Vec<String>,
    /// Commands of the type [`STEP`], as `[id, body]`, and the headers of each.
    send: Vec<(String, Value)>,
    send_headers: BTreeMap<String, String>,
    batch: Option<batches::BatchScript>,
    /// `results` or `failures`: what it reads of its batch, to return as its result.
    read_batch: Option<String>,
    /// A queue that gets one message, whose body is the command's id.
    notify: Option<String>,
    /// Fails this many attempts.
    fail: u32,
    /// The text of those failures.
    error: Option<String>,
    /// `abort`, `panic`, `give_up`, `reject`, `later`, `conflict`, `unavailable` or `throttled`.
    end: Option<String>,
    /// In how many runs it ends that way. The default is all.
    times: Option<i64>,
    result: Value,
    /// For limits to point at.
    #[serde(rename = "value")]
    _value: Value,
}

#[derive(Deserialize)]
struct Scripted<const KIND: usize>(Script);

impl<const KIND: usize> Command for Scripted<KIND> {
    const TYPE: &str = [STEP, HEAVY, CONTINUING, LIMITED, ALSO_LIMITED][KIND];
}

/// A worker that keeps its record in this database. The program `scripted` takes that from `SCRIPTED_DATABASE_URL`.
pub fn worker(database_url: &str) -> Worker {
    let pool = PgPoolOptions::new().max_connections(3).acquire_timeout(DEADLINE).connect_lazy(database_url);
    Worker::new()
        .state(pool.expect("the database's URL"))
        .handle(follow::<0>)
        .handle_with(follow::<1>, HandlerOptions::new().heavy())
        .handle_with(follow::<2>, HandlerOptions::new().continue_after_failure())
}

/// Adds the handlers for [`LIMITED`] and [`ALSO_LIMITED`]. Each list has the names of that type's limits, with commas
/// between them. The program `scripted` takes both from `SCRIPTED_LIMITS`, with a `;` between them.
pub fn with_limits(worker: Worker, first: &str, second: &str) -> Worker {
    let options = |names: &str| names.split_terminator(',').fold(HandlerOptions::new(), HandlerOptions::limit);
    worker.handle_with(follow::<3>, options(first)).handle_with(follow::<4>, options(second))
}

/// A stage with the tables for the record.
pub async fn stage() -> Stage {
    let stage = Stage::new().await;
    create_tables(&stage).await;
    stage
}

/// Creates the tables for the record.
pub async fn create_tables(stage: &Stage) {
    let tables =
        "create table runs (n bigserial primary key, id text, aggregate text, attempt int, pid int, tenant text,
                                     entered timestamptz, began timestamptz default clock_timestamp(), ended timestamptz);
                  create table effects (n bigserial primary key, id text, aggregate text);
                  create table gates (name text)";
    sqlx::raw_sql(tables).execute(stage.db()).await.expect("creating the tables");
}

/// A command with this script.
pub fn command(id: &str, command_type: &str, aggregate: Option<&str>, script: Value) -> Message {
    let mut message = Message::json(id, command_type, script.to_string());
    message.headers.extend(aggregate.map(|aggregate| (names::AGGREGATE, aggregate)));
    message
}

async fn follow<const KIND: usize>(Scripted(script): Scripted<KIND>, context: Context) -> HandlerResult<Value> {
    let entered = witness::now();
    let pool = context.state::<PgPool>()?;
    if script.unrecorded {
        return act(script, &context, &pool, 1).await;
    }
    let (run, runs): (i64, i64) = sqlx::query_as(
        "insert into runs (id, aggregate, attempt, pid, tenant, entered)
         values ($1, $2, $3, $4, $6, to_timestamp($7 / 1e6))
         returning n, 1 + (select count(*) from runs where id = $1 and $5)",
    )
    .bind(context.id())
    .bind(context.aggregate())
    .bind(context.attempt().cast_signed())
    .bind(std::process::id().cast_signed())
    .bind(script.times.is_some())
    .bind(context.tenant())
    .bind(entered.cast_signed())
    .fetch_one(&*pool)
    .await
    .map_err(|_| HandlerError::later())?;
    let result = act(script, &context, &pool, runs).await;
    let ended = sqlx::query("update runs set ended = clock_timestamp() where n = $1").bind(run).execute(&*pool).await;
    ended.map_err(|_| HandlerError::later())?;
    result
}

async fn act(script: Script, context: &Context, pool: &PgPool, runs: i64) -> HandlerResult<Value> {
    if let Some(level) = script.isolation {
        let statement = sqlx::AssertSqlSafe(format!("set transaction isolation level {level}"));
        sqlx::query(statement).execute(&mut *context.transaction().await?).await?;
    }
    let effect =
        sqlx::query("insert into effects (id, aggregate) values ($1, $2)").bind(context.id()).bind(context.aggregate());
    match script.effect.as_deref() {
        Some("own") => _ = effect.execute(&mut *context.transaction().await?).await?,
        Some(_) => context.sql(effect)?,
        None => {}
    }
    if let Some(sql) = script.sql {
        context.sql(sqlx::query(sqlx::AssertSqlSafe(sql)))?;
    }
    if let Some(sql) = script.own_sql {
        sqlx::query(sqlx::AssertSqlSafe(sql)).execute(&mut *context.transaction().await?).await?;
    }
    if script.block_ms > 0 {
        context.progress("blocking");
        context.blocking(move |_| std::thread::sleep(Duration::from_millis(script.block_ms))).await;
    }
    if script.sleep_ms > 0 {
        tokio::time::sleep(Duration::from_millis(script.sleep_ms)).await;
    }
    while let Some(gate) = &script.gate {
        context.progress(gate);
        let is_shut =
            sqlx::query_scalar("select exists (select from gates where name = $1)").bind(gate).fetch_one(pool);
        if !is_shut.await.unwrap_or(true) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    script.cancel.iter().try_for_each(|key| context.cancel_key(key))?;
    for (id, body) in &script.send {
        let envelope = Envelope::json(STEP, body).id(id);
        context
            .send(script.send_headers.iter().fold(envelope, |envelope, (name, value)| envelope.header(name, value)))?;
    }
    script.batch.map_or(Ok(()), |batch| batch.send(context))?;
    let result = match script.read_batch {
        Some(what) => batches::read(&what, context).await?,
        None => script.result,
    };
    if let Some(queue) = script.notify {
        context.send(Envelope::json("Test.Notice", context.id()).queue(queue))?;
    }
    if context.attempt() <= script.fail {
        return Err(script.error.unwrap_or_else(|| format!("attempt {} fails as told", context.attempt())).into());
    }
    match script.end.as_deref().filter(|_| script.times.is_none_or(|times| runs <= times)) {
        None => Ok(result),
        Some("abort") => std::process::abort(),
        Some("panic") => panic!("as told"),
        Some("reject") => Err(HandlerError::reject("as told")),
        Some("later") => Err(HandlerError::after(Duration::from_millis(10))),
        Some("conflict") => Err(HandlerError::conflict("as told")),
        Some("unavailable") => Err(HandlerError::unavailable("as told")),
        Some("throttled") => Err(HandlerError::throttled("as told", None)),
        Some(_) => Err(HandlerError::give_up("as told")),
    }
}
