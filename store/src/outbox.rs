//! Messages that are committed, and wait to be published.

use std::time::Duration;

use ackwell_messages::{Outgoing, Route, text};
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use crate::{Db, Result, column};

/// Why a message is sent, which decides what happens if it cannot be delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It becomes a failure.
    Message,
    /// This operation ends.
    Request(Uuid),
    /// The failure of this replay is reopened.
    Replay(Uuid),
    /// It is on its way to the error queue already, and is stored as a failure directly.
    Failure,
}

impl Purpose {
    fn columns(self) -> (&'static str, Option<Uuid>) {
        match self {
            Self::Message => ("message", None),
            Self::Request(id) => ("request", Some(id)),
            Self::Replay(id) => ("replay", Some(id)),
            Self::Failure => ("failure", None),
        }
    }

    fn from_columns(purpose: &str, reference: Option<Uuid>) -> Self {
        match (purpose, reference) {
            ("request", Some(id)) => Self::Request(id),
            ("replay", Some(id)) => Self::Replay(id),
            ("failure", _) => Self::Failure,
            _ => Self::Message,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub outgoing: Outgoing,
    pub purpose: Purpose,
    /// Messages with the same lane leave in the order in which they were added.
    pub lane: Option<i64>,
    pub not_before: Option<DateTime<Utc>>,
}

impl Entry {
    pub fn new(outgoing: Outgoing, purpose: Purpose) -> Self {
        Self { outgoing, purpose, lane: None, not_before: None }
    }

    /// Keeps the message in order with the others of this aggregate or stream that go to the same queue or exchange.
    pub fn in_order_of(mut self, aggregate: &str) -> Self {
        let Route { exchange, routing_key, .. } = &self.outgoing.route;
        self.lane = Some(
            text::short_key(aggregate)
                ^ text::short_key(if exchange.is_empty() { routing_key } else { exchange }).rotate_left(1),
        );
        self
    }
}

/// Adds messages, in order, and wakes the relay on commit.
pub async fn add<E: std::borrow::Borrow<Entry> + Sync>(db: &mut Db, entries: &[E]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let entries: Vec<&Entry> = entries.iter().map(|entry| entry.borrow()).collect();
    sqlx::query(
        "with added as (
             insert into ackwell.outbox
                 (available_at, lane, purpose, reference, exchange, routing_key, mandatory, properties, body)
             select coalesce(not_before, '-infinity'), lane, purpose, reference, exchange, routing_key, mandatory,
                    properties, body
             from unnest($1::timestamptz[], $2::bigint[], $3::text[], $4::uuid[], $5::text[], $6::text[], $7::bool[],
                         $8::bytea[], $9::bytea[])
                  as entry (not_before, lane, purpose, reference, exchange, routing_key, mandatory, properties, body))
         select pg_notify('ackwell', 'outbox')",
    )
    .bind(column(&entries, |entry| entry.not_before))
    .bind(column(&entries, |entry| entry.lane))
    .bind(column(&entries, |entry| entry.purpose.columns().0))
    .bind(column(&entries, |entry| entry.purpose.columns().1))
    .bind(column(&entries, |entry| entry.outgoing.route.exchange.as_str()))
    .bind(column(&entries, |entry| entry.outgoing.route.routing_key.as_str()))
    .bind(column(&entries, |entry| entry.outgoing.route.mandatory))
    .bind(column(&entries, |entry| entry.outgoing.message.encode_properties()))
    .bind(column(&entries, |entry| &entry.outgoing.message.body[..]))
    .execute(db)
    .await?;
    Ok(())
}

/// A message whose turn has come.
#[derive(Debug)]
pub struct Ready {
    pub id: i64,
    /// How often the broker has refused it.
    pub refusals: u32,
    pub entry: Entry,
}

#[derive(FromRow)]
struct Row {
    id: i64,
    lane: Option<i64>,
    refusals: i32,
    purpose: String,
    reference: Option<Uuid>,
    exchange: String,
    routing_key: String,
    mandatory: bool,
    properties: Vec<u8>,
    body: Vec<u8>,
}

/// The next messages, in order. Those behind a refused message of their lane wait for it.
pub async fn ready(db: &mut Db, max_count: usize, max_bytes: usize) -> Result<Vec<Ready>> {
    // Half of a batch is kept for delayed and refused messages, or a steady stream of others would starve them.
    let rows: Vec<Row> = sqlx::query_as(
        "with due as (
             select * from ackwell.outbox where available_at > '-infinity' and available_at <= now()
             order by available_at, id limit $1 / 2
         ), immediate as (
             select * from ackwell.outbox o
             where available_at = '-infinity'
               and (lane is null or not exists (
                   select from ackwell.outbox refused
                   where refused.lane = o.lane and refused.id < o.id and refused.refusals > 0))
             order by available_at, id limit $1 - (select count(*) from due)
         )
         select * from (
             select *, sum(octet_length(body) + octet_length(properties))
                           over (order by id rows between unbounded preceding and 1 preceding) as bytes_before
             from (select * from due union all select * from immediate) both_kinds
         ) sized
         where coalesce(bytes_before, 0) < $2 order by id",
    )
    .bind(max_count as i64)
    .bind(max_bytes as i64)
    .fetch_all(db)
    .await?;
    rows.into_iter()
        .map(|row| {
            let route = Route { exchange: row.exchange, routing_key: row.routing_key, mandatory: row.mandatory };
            let outgoing = Outgoing { route, message: crate::message(row.properties, row.body)? };
            let purpose = Purpose::from_columns(&row.purpose, row.reference);
            let entry = Entry { lane: row.lane, ..Entry::new(outgoing, purpose) };
            Ok(Ready { id: row.id, refusals: row.refusals.unsigned_abs(), entry })
        })
        .collect()
}

/// Removes messages, and returns the ids of those that were still there.
pub async fn remove(db: &mut Db, ids: &[i64]) -> Result<Vec<i64>> {
    Ok(sqlx::query_scalar("delete from ackwell.outbox where id = any($1) returning id").bind(ids).fetch_all(db).await?)
}

/// Counts a refusal for each message, and holds it back for a while.
pub async fn postpone(db: &mut Db, messages: &[(i64, Duration)]) -> Result<()> {
    sqlx::query(
        "update ackwell.outbox o set refusals = refusals + 1, available_at = now() + make_interval(secs => p.seconds)
         from unnest($1::bigint[], $2::float8[]) as p (id, seconds) where o.id = p.id",
    )
    .bind(column(messages, |(id, _)| *id))
    .bind(column(messages, |(_, wait)| wait.as_secs_f64()))
    .execute(db)
    .await?;
    Ok(())
}

/// Removes the unsent messages of these operations or replays, and returns the references that it found.
pub async fn withdraw(db: &mut Db, references: &[Uuid]) -> Result<Vec<Uuid>> {
    let statement = "delete from ackwell.outbox where reference = any($1) returning reference";
    Ok(sqlx::query_scalar(statement).bind(references).fetch_all(db).await?)
}

/// How many messages are due to be sent, counted up to `limit`.
pub async fn backlog(db: &mut Db, limit: i64) -> Result<i64> {
    let statement = "select count(*) from (select from ackwell.outbox where available_at <= now() limit $1) due";
    Ok(sqlx::query_scalar(statement).bind(limit).fetch_one(db).await?)
}
