//! Records a batch of commands from a queue: new ones, duplicates, and replays of failed ones.

use std::collections::{HashMap, HashSet};

use ackwell_messages::{
    command::{Command, Due},
    text,
};
use sqlx::FromRow;
use uuid::Uuid;

use super::{
    Epoch, Holder, Lane, Seq,
    enqueue::{Entry, FRONT, enqueue},
    lanes,
};
use crate::{Db, Result, column, locks};

/// A command, with what its type's registration adds.
#[derive(Debug)]
pub struct Arrival<'a> {
    pub command: &'a Command,
    pub command_type: &'a str,
    pub type_key: i64,
    pub aggregate: Option<String>,
    pub heavy: bool,
    /// Whether its type is registered.
    pub routed: bool,
    /// Whether to lease it at once, into the holder's pool.
    pub pooled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// New, or restarted by the token of its failure.
    Queued(Seq),
    Duplicate {
        completed: bool,
    },
    /// Its id belongs to a command of this other type.
    OtherType(String),
}

#[derive(Debug)]
pub struct Recording {
    /// One for each arrival.
    pub recorded: Vec<Recorded>,
    /// The epoch of those that were pooled.
    pub epoch: Option<Epoch>,
}

/// Makes batches of ordinary commands commit one after another, even while the active consumer changes.
pub async fn lock_intake(db: &mut Db) -> Result<()> {
    locks::take(db, locks::COMMAND_INTAKE, [0]).await
}

pub async fn record(db: &mut Db, holder: Holder<'_>, queue: &str, arrivals: &[Arrival<'_>]) -> Result<Recording> {
    let keys = column(arrivals, |arrival| text::key(&arrival.command.id));
    let aggregates = column(arrivals, |arrival| arrival.aggregate.as_deref().map(Lane::of));
    let (numbers, inserted) = insert(db, queue, arrivals, &keys, &aggregates).await?;
    let inserted: HashSet<Seq> = inserted.into_iter().collect();
    let repeated: Vec<Uuid> =
        (keys.iter().zip(&numbers)).filter(|(_, seq)| !inserted.contains(seq)).map(|(key, _)| *key).collect();
    let mut known = known(db, &repeated).await?;

    let (mut recorded, mut entries, mut restarts) = (Vec::new(), Vec::new(), Vec::new());
    for (index, arrival) in arrivals.iter().enumerate() {
        let token = arrival.command.failure_token;
        let seq = match known.get_mut(&keys[index]).filter(|_| !inserted.contains(&numbers[index])) {
            None if inserted.contains(&numbers[index]) => Ok(numbers[index]),
            // It expired between the two statements, and was a duplicate when it arrived.
            None => Err(Recorded::Duplicate { completed: false }),
            Some(old) if !arrival.command.types.contains(&old.r#type) => Err(Recorded::OtherType(old.r#type.clone())),
            Some(old) if token.is_some() && old.failure_token == token => {
                // A second copy in this batch is a duplicate.
                old.failure_token = None;
                restarts.push((old.seq, arrival));
                Ok(old.seq)
            }
            Some(old) => Err(Recorded::Duplicate { completed: old.status.as_deref() == Some("Completed") }),
        };
        if let Ok(seq) = seq {
            let entry = Entry {
                seq,
                lane: aggregates[index].filter(|_| !arrival.heavy),
                position: numbers[index].0,
                type_key: arrival.type_key,
                heavy: arrival.heavy,
                routed: arrival.routed,
                size: arrival.command.message.size(),
                // A replay has waited for its time before.
                due: if token.is_some() { Due::Now } else { arrival.command.due },
                pooled: arrival.pooled,
            };
            entries.push((entry, token));
        }
        recorded.push(seq.map_or_else(|other| other, Recorded::Queued));
    }

    let tokens: Vec<Uuid> = entries.iter().filter_map(|(_, token)| *token).collect();
    let holds = holds(db, &tokens).await?;
    let held_lanes: Vec<Lane> = holds.iter().map(|hold| hold.lane).collect();
    let touched: Vec<Lane> = entries.iter().filter_map(|(entry, _)| entry.lane).chain(held_lanes.clone()).collect();
    lanes::lock(db, &touched).await?;
    remove_holds(db, &holds).await?;
    restart(db, queue, &restarts).await?;
    let mut entries: Vec<Entry> = (entries.into_iter())
        .map(|(entry, token)| {
            let keeps_place = holds.iter().any(|hold| Some(hold.token) == token && Some(hold.lane) == entry.lane);
            Entry { position: if keeps_place { FRONT } else { entry.position }, ..entry }
        })
        .collect();
    entries.sort_by_key(|entry| entry.position);
    let epoch = enqueue(db, Some(holder), &entries).await?;
    lanes::promote(db, &held_lanes).await?;
    Ok(Recording { recorded, epoch })
}

/// Numbers every arrival, in order, and inserts those with a new id. Returns all the numbers, and those inserted.
async fn insert(
    db: &mut Db,
    queue: &str,
    arrivals: &[Arrival<'_>],
    keys: &[Uuid],
    aggregates: &[Option<Lane>],
) -> Result<(Vec<Seq>, Vec<Seq>)> {
    Ok(sqlx::query_as(
        "with numbers as materialized (
             select array(select nextval('ackwell.command_order') from generate_series(1, cardinality($2::uuid[]))) as seqs
         ), inserted as (
             insert into ackwell.commands
                 (queue, seq, key, aggregate_key, heavy, id, type, aggregate, parent_id, correlation_id, properties, body)
             select $1, unnest(seqs), unnest($2), unnest($3::bigint[]), unnest($4::bool[]), unnest($5::text[]),
                    unnest($6::text[]), unnest($7::text[]), unnest($8::text[]), unnest($9::text[]),
                    unnest($10::bytea[]), unnest($11::bytea[])
             from numbers
             on conflict (key) do nothing returning seq)
         select seqs, array(select seq from inserted) from numbers",
    )
    .bind(queue)
    .bind(keys)
    .bind(column(aggregates, |aggregate| aggregate.map(|lane| lane.0)))
    .bind(column(arrivals, |arrival| arrival.heavy))
    .bind(column(arrivals, |arrival| arrival.command.id.as_str()))
    .bind(column(arrivals, |arrival| arrival.command_type))
    .bind(column(arrivals, |arrival| arrival.aggregate.as_deref()))
    .bind(column(arrivals, |arrival| arrival.command.parent_id.as_deref()))
    .bind(column(arrivals, |arrival| arrival.command.correlation_id.as_deref()))
    .bind(column(arrivals, |arrival| arrival.command.message.encode_properties()))
    .bind(column(arrivals, |arrival| &arrival.command.message.body[..]))
    .fetch_one(db)
    .await?)
}

#[derive(FromRow)]
struct Known {
    key: Uuid,
    seq: Seq,
    r#type: String,
    status: Option<String>,
    failure_token: Option<Uuid>,
}

/// Locks the outcomes, so that of two workers with copies of one replay, the second sees none.
async fn known(db: &mut Db, keys: &[Uuid]) -> Result<HashMap<Uuid, Known>> {
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let rows: Vec<Known> = sqlx::query_as(
        "select c.key, c.seq, c.type, o.status, o.failure_token from ackwell.commands c
         left join lateral (select status, failure_token from ackwell.command_outcomes where seq = c.seq for update) o
             on true
         where c.key = any($1)",
    )
    .bind(keys)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|row| (row.key, row)).collect())
}

/// A failed command that holds back its lane.
#[derive(FromRow)]
pub(super) struct Hold {
    seq: Seq,
    pub lane: Lane,
    token: Uuid,
}

pub(super) async fn holds(db: &mut Db, tokens: &[Uuid]) -> Result<Vec<Hold>> {
    if tokens.is_empty() {
        return Ok(Vec::new());
    }
    Ok(sqlx::query_as(
        "select o.seq, q.lane, o.failure_token as token from ackwell.command_outcomes o
         cross join lateral (select lane from ackwell.command_queue where seq = o.seq and state = 'held' limit 1) q
         where o.failure_token = any($1)",
    )
    .bind(tokens)
    .fetch_all(db)
    .await?)
}

pub(super) async fn remove_holds(db: &mut Db, holds: &[Hold]) -> Result<()> {
    if !holds.is_empty() {
        let statement = "delete from ackwell.command_queue where seq = any($1) and state = 'held'";
        sqlx::query(statement).bind(column(holds, |hold| hold.seq)).execute(db).await?;
    }
    Ok(())
}

/// Forgets the outcomes, and keeps the replayed messages: their headers say whom to tell of a success.
async fn restart(db: &mut Db, queue: &str, restarts: &[(Seq, &Arrival<'_>)]) -> Result<()> {
    if restarts.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "with forgotten as (delete from ackwell.command_outcomes where seq = any($2))
         update ackwell.commands c
         set queue = $1, heavy = r.heavy, aggregate = r.aggregate, aggregate_key = ackwell.short_key(r.aggregate),
             properties = r.properties, body = r.body
         from unnest($2::bigint[], $3::bool[], $4::text[], $5::bytea[], $6::bytea[])
              as r (seq, heavy, aggregate, properties, body)
         where c.seq between r.seq and r.seq",
    )
    .bind(queue)
    .bind(column(restarts, |(seq, _)| *seq))
    .bind(column(restarts, |(_, arrival)| arrival.heavy))
    .bind(column(restarts, |(_, arrival)| arrival.aggregate.as_deref()))
    .bind(column(restarts, |(_, arrival)| arrival.command.message.encode_properties()))
    .bind(column(restarts, |(_, arrival)| &arrival.command.message.body[..]))
    .execute(db)
    .await?;
    Ok(())
}
