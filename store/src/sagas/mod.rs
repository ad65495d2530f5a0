//! The fleet's own sagas. `0012_sagas.sql` explains the tables.
//!
//! Whoever changes a saga first takes [its lock](crate::timeouts::records::lock_sagas), which also covers its reports.

pub mod answers;
pub mod timers;
pub mod views;

use std::{collections::HashMap, time::Duration};

use ackwell_messages::{
    sagas::{self, SagaName, State, Timers},
    text,
};
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use crate::{Db, Result, column};

/// How many entries of a saga's history are kept.
pub const HISTORY_ENTRIES: i64 = 200;

/// The newest saga with some type and key.
#[derive(Clone, Debug)]
pub struct Found {
    pub id: Uuid,
    /// `None` once it has completed.
    pub state: Option<State>,
    pub timers: Timers,
}

/// For each of these aggregates, its newest saga.
pub async fn find(db: &mut Db, aggregates: &[String]) -> Result<Vec<Option<Found>>> {
    #[derive(FromRow)]
    struct Row {
        id: Option<Uuid>,
        state: Option<String>,
        state_version: Option<i64>,
        #[sqlx(json)]
        timers: Timers,
    }
    let rows: Vec<Row> = sqlx::query_as(
        "select s.id, case when s.completed_at is null then s.state end as state, s.state_version,
                (select coalesce(json_agg(json_build_object('trigger', json_build_object('id', id, 'version', version),
                                                            'name', name, 'timeout_type', type)), '[]')
                 from ackwell.saga_timers where saga_id = s.id) as timers
         from unnest($1::uuid[]) with ordinality as given (key, n)
         left join lateral (
             select * from ackwell.sagas where aggregate_key = given.key order by completed_at desc limit 1) s on true
         order by n",
    )
    .bind(column(aggregates, |aggregate| text::key(aggregate)))
    .fetch_all(db)
    .await?;
    let found = |Row { id, state, state_version, timers }| {
        let state = state.zip(state_version).map(|(json, version)| State { json, version: version as u32 });
        Some(Found { id: id?, state, timers })
    };
    Ok(rows.into_iter().map(found).collect())
}

/// Those of these sagas that are open.
pub async fn open(db: &mut Db, ids: &[Uuid]) -> Result<HashMap<Uuid, SagaName>> {
    let rows: Vec<(Uuid, String, String)> = sqlx::query_as(
        "select id, type, key from ackwell.sagas where id = any($1) and coalesce(completed_at is null, false)",
    )
    .bind(ids)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|(id, saga_type, key)| (id, SagaName { id, saga_type, key })).collect())
}

/// What one transaction does to one saga.
#[derive(Debug)]
pub struct Update<'a> {
    pub saga: &'a SagaName,
    /// A saga that starts has a state.
    pub starts: bool,
    pub state: Option<&'a State>,
    pub completes: bool,
    /// For its history, as JSON.
    pub entries: Vec<String>,
}

/// Writes one update for each saga. One whose saga has expired changes nothing.
pub async fn save(db: &mut Db, updates: &[Update<'_>], now: DateTime<Utc>) -> Result<()> {
    if updates.is_empty() {
        return Ok(());
    }
    let entries = updates.iter().flat_map(|update| {
        let newest_first = update.entries.iter().rev().zip(0..HISTORY_ENTRIES);
        newest_first.map(|(entry, from_end)| (update.saga.id, from_end, entry.as_str()))
    });
    let entries = Vec::from_iter(entries);
    sqlx::query(
        "with given as materialized (
             select * from unnest($2::uuid[], $3::bool[], $4::bool[], $5::bigint[], $6::bigint[], $7::text[], $8::uuid[],
                                  $9::text[], $10::text[])
                      as u (id, starts, completes, entries, state_version, state, aggregate_key, type, key)
         ), started as (
             insert into ackwell.sagas
             select id, aggregate_key, $1, $1, case when completes then $1 end, entries, state_version, type, key, state
             from given where starts on conflict do nothing
         )
         update ackwell.sagas s
         set changed_at = $1, completed_at = coalesce(s.completed_at, case when u.completes then $1 end),
             entries = s.entries + u.entries, state_version = coalesce(u.state_version, s.state_version),
             state = coalesce(u.state, s.state)
         from given u where s.id between u.id and u.id and not u.starts",
    )
    .bind(now)
    .bind(column(updates, |update| update.saga.id))
    .bind(column(updates, |update| update.starts))
    .bind(column(updates, |update| update.completes))
    .bind(column(updates, |update| update.entries.len() as i64))
    .bind(column(updates, |update| update.state.map(|state| i64::from(state.version))))
    .bind(column(updates, |update| update.state.map(|state| state.json.as_str())))
    .bind(column(updates, |update| text::key(&sagas::aggregate(&update.saga.saga_type, &update.saga.key))))
    .bind(column(updates, |update| update.starts.then_some(update.saga.saga_type.as_str())))
    .bind(column(updates, |update| update.starts.then_some(update.saga.key.as_str())))
    .execute(&mut *db)
    .await?;
    sqlx::query(
        "insert into ackwell.saga_history
         select id, (entries - from_end) % $1, entries - from_end, entry
         from unnest($2::uuid[], $3::bigint[], $4::text[]) as given (id, from_end, entry)
         cross join lateral (select entries from ackwell.sagas where id = given.id limit 1) s
         on conflict (saga_id, slot) do update set number = excluded.number, entry = excluded.entry",
    )
    .bind(HISTORY_ENTRIES)
    .bind(column(&entries, |(id, ..)| *id))
    .bind(column(&entries, |(_, from_end, _)| *from_end))
    .bind(column(&entries, |(.., entry)| *entry))
    .execute(db)
    .await?;
    Ok(())
}

/// Deletes up to `limit` sagas that completed more than `age` ago, with their histories. Returns how many.
pub async fn expire(db: &mut Db, age: Duration, limit: i64) -> Result<usize> {
    let statement = "select id from ackwell.sagas where completed_at < now() - make_interval(secs => $1)
                     order by completed_at limit $2";
    let old: Vec<Uuid> = sqlx::query_scalar(statement).bind(age.as_secs_f64()).bind(limit).fetch_all(&mut *db).await?;
    if !old.is_empty() {
        crate::timeouts::records::lock_sagas(db, &old).await?;
        let statement = "with history as (delete from ackwell.saga_history where saga_id = any($1))
                         delete from ackwell.sagas where id = any($1)";
        sqlx::query(statement).bind(&old).execute(db).await?;
    }
    Ok(old.len())
}

/// The database's clock, which unlike [`crate::fleet::now`] is later than the locks that the transaction has waited for.
pub async fn now(db: &mut Db) -> Result<DateTime<Utc>> {
    Ok(sqlx::query_scalar("select clock_timestamp()").fetch_one(db).await?)
}
