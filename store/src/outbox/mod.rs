//! Messages that are committed, and wait to be published.

mod relay;

use std::borrow::Borrow;

use ackwell_messages::{Outgoing, Route, text, time::Due};
use uuid::Uuid;

pub use self::relay::{
    Blocked, Bounds, Destination, Ready, RowId, Setback, blocked, destinations, note_setbacks, ready, remove,
};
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
    /// Messages with the same lane leave in the order in which they were added. A delayed one joins that order
    /// when it falls due.
    pub lane: Option<i64>,
    /// By the database's clock.
    pub due: Due,
    /// For a message whose purpose has no id: one by which a job can tell that it has not left.
    pub reference: Option<Uuid>,
}

impl Entry {
    pub fn new(outgoing: Outgoing, purpose: Purpose) -> Self {
        Self { outgoing, purpose, lane: None, due: Due::Now, reference: None }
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
pub async fn add<E: Borrow<Entry> + Sync>(db: &mut Db, entries: &[E]) -> Result<()> {
    insert(db, entries, true).await
}

/// Adds messages in an application's transaction, and leaves it to the relay to find them. Transactions that notify commit
/// one at a time on the whole server.
pub async fn add_unannounced(db: &mut Db, entries: &[Entry]) -> Result<()> {
    insert(db, entries, false).await
}

/// The commit is made to wait for the disk, or a message could leave for a transaction that a crash then undoes.
async fn insert<E: Borrow<Entry> + Sync>(db: &mut Db, entries: &[E], notifies: bool) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let entries: Vec<&Entry> = entries.iter().map(|entry| entry.borrow()).collect();
    sqlx::query(
        "with added as (
             insert into ackwell.outbox
                 (available_at, lane, purpose, reference, exchange, routing_key, mandatory, properties, body)
             select case when due > statement_timestamp() then due else '-infinity' end,
                    lane, purpose, reference, exchange, routing_key, mandatory, properties, body
             from (select unnest($1::timestamptz[]), unnest($2::bigint[]), unnest($3::text[]), unnest($4::uuid[]),
                          unnest($5::text[]), unnest($6::text[]), unnest($7::bool[]), unnest($8::bytea[]),
                          unnest($9::bytea[]), unnest($10::float8[]))
                  as entry (at, lane, purpose, reference, exchange, routing_key, mandatory, properties, body, delay),
                  coalesce(at, statement_timestamp() + make_interval(secs => delay)) as due)
         select case when $11 then pg_notify('ackwell', 'outbox') end,
                case when current_setting('synchronous_commit') = 'off'
                     then set_config('synchronous_commit', 'on', true) end",
    )
    .bind(column(&entries, |entry| if let Due::At(at) = entry.due { Some(at) } else { None }))
    .bind(column(&entries, |entry| entry.lane))
    .bind(column(&entries, |entry| entry.purpose.columns().0))
    .bind(column(&entries, |entry| entry.purpose.columns().1.or(entry.reference)))
    .bind(column(&entries, |entry| entry.outgoing.route.exchange.as_str()))
    .bind(column(&entries, |entry| entry.outgoing.route.routing_key.as_str()))
    .bind(column(&entries, |entry| entry.outgoing.route.mandatory))
    .bind(column(&entries, |entry| entry.outgoing.message.encode_properties()))
    .bind(column(&entries, |entry| &entry.outgoing.message.body[..]))
    .bind(column(&entries, |entry| if let Due::After(delay) = entry.due { Some(delay.as_secs_f64()) } else { None }))
    .bind(notifies)
    .execute(db)
    .await?;
    Ok(())
}

/// Removes the unsent messages of these operations or replays, and returns the references that it found.
pub async fn withdraw(db: &mut Db, references: &[Uuid]) -> Result<Vec<Uuid>> {
    let statement = "delete from ackwell.outbox where reference = any($1) returning reference";
    Ok(sqlx::query_scalar(statement).bind(references).fetch_all(db).await?)
}
