//! The handlers that are measured, and their commands.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ackwell::{Aggregate, Command, Context, Envelope, HandlerResult, Worker};
use ackwell_messages::{Message, names};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::commands::AGGREGATES;

pub const EMPTY: &str = "Bench.Empty";
pub const BUFFERED: &str = "Bench.Buffered";
pub const OWN: &str = "Bench.Own";
pub const EVENT: &str = "Bench.Event";
/// Sleeps for `n` milliseconds. Its result is when it began and ended.
pub const WAIT: &str = "Bench.Wait";
/// `n` is the time of publishing. Its result is the microseconds since then.
pub const PING: &str = "Bench.Ping";
/// Sends the next of its chain. If it has an aggregate, that one has the next aggregate.
pub const CHAIN: &str = "Bench.Chain";

pub const INSERT: &str = "insert into inserted (id, n) values ($1, $2)";

#[derive(Deserialize)]
struct Body<const KIND: usize> {
    n: i64,
}

impl<const KIND: usize> Command for Body<KIND> {
    const TYPE: &str = [EMPTY, BUFFERED, OWN, EVENT, WAIT, PING, CHAIN][KIND];
}

pub fn command(id: &str, command_type: &str, aggregate: Option<usize>, n: i64) -> Message {
    let mut message = Message::json(id, command_type, format!("{{\"n\":{n}}}"));
    message.headers.extend(aggregate.map(|aggregate| (names::AGGREGATE, format!("account-{aggregate}"))));
    message
}

/// Microseconds on the clock that all processes share.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock past 1970").as_micros() as i64
}

pub fn worker() -> Worker {
    Worker::new()
        .handle(async |_: Body<0>, _| Ok(()))
        .handle(async |body: Body<1>, context: Context| {
            context.sql(sqlx::query(INSERT).bind(context.id()).bind(body.n))
        })
        .handle(own_transaction)
        .aggregate::<Account>()
        .handle(add_event)
        .handle(wait)
        .handle(async |body: Body<5>, _| Ok(now() - body.n))
        .handle(chain)
}

async fn chain(body: Body<6>, context: Context) -> HandlerResult {
    let n = (body.n + 1) % AGGREGATES as i64;
    let next = Envelope::json(CHAIN, &json!({ "n": n }));
    context.send(if context.aggregate().is_some() { next.aggregate(format!("account-{n}")) } else { next })
}

async fn own_transaction(body: Body<2>, context: Context) -> HandlerResult {
    sqlx::query(INSERT).bind(context.id()).bind(body.n).execute(&mut *context.transaction().await?).await?;
    Ok(())
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Account {
    events: i64,
}

#[derive(Serialize, Deserialize)]
enum Event {
    Added { n: i64 },
}

impl Aggregate for Account {
    const KIND: &str = "account";
    type Event = Event;

    fn apply(&mut self, _: Event) {
        self.events += 1;
    }
}

/// Fails unless it sees exactly the commands before it.
async fn add_event(body: Body<3>, context: Context) -> HandlerResult {
    let mut account = context.load::<Account>("0").await?;
    if account.events != body.n {
        return Err(format!("command {} came after {} events", body.n, account.events).into());
    }
    account.emit(Event::Added { n: body.n })
}

async fn wait(body: Body<4>, _: Context) -> HandlerResult<[i64; 2]> {
    let began = now();
    tokio::time::sleep(Duration::from_millis(body.n.unsigned_abs())).await;
    Ok([began, now()])
}
