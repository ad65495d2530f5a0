//! The streams whose states are behind, and what puts them there besides an append.

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use super::Key;
use crate::{
    Db, Result, column,
    notify::{self, Topic},
};

#[derive(Debug, FromRow)]
pub struct Behind {
    pub key: Key,
    stamp: i64,
    seen_at: DateTime<Utc>,
}

/// The entries of a kind that follow the key `after`: those that have stopped on an error, or the others.
pub async fn next(db: &mut Db, kind: &str, stopped: bool, after: Key, limit: usize) -> Result<Vec<Behind>> {
    Ok(sqlx::query_as(
        "select key, stamp, now() as seen_at from ackwell.stream_backlog
         where kind = $1 and (error is not null) = $2 and key > $3 order by key limit $4",
    )
    .bind(kind)
    .bind(stopped)
    .bind(after)
    .bind(limit as i64)
    .fetch_all(db)
    .await?)
}

/// How far the projector got with an entry.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    /// To the last event that it saw.
    Done,
    Unfinished,
    Stopped(String),
}

/// Removes the entries that are done, unless they were appended to since, and notes errors. It skips an entry that a
/// writer has locked, whose commit will wake the projector again.
pub async fn settle(db: &mut Db, entries: &[(&Behind, Progress)]) -> Result<()> {
    sqlx::query(
        "with free as materialized (
             select seen.*, seen.is_done and b.stamp = seen.stamp as is_over
             from unnest($1::uuid[], $2::bigint[], $3::timestamptz[], $4::bool[], $5::text[])
                  as seen (key, stamp, at, is_done, error),
                  lateral (select stamp from ackwell.stream_backlog where key = seen.key for update skip locked) b
         ), removed as (
             delete from ackwell.stream_backlog where key = any(array(select key from free where is_over))
         )
         update ackwell.stream_backlog b
         set error = free.error, since = case when free.is_done then free.at else b.since end
         from free where b.key between free.key and free.key and not free.is_over
                         and (free.is_done or b.error is distinct from free.error)",
    )
    .bind(column(entries, |(entry, _)| entry.key))
    .bind(column(entries, |(entry, _)| entry.stamp))
    .bind(column(entries, |(entry, _)| entry.seen_at))
    .bind(column(entries, |(_, progress)| *progress == Progress::Done))
    .bind(column(entries, |(_, progress)| match progress {
        Progress::Stopped(error) => Some(error.as_str()),
        Progress::Done | Progress::Unfinished => None,
    }))
    .execute(db)
    .await?;
    Ok(())
}

/// Adds up to `limit` streams whose states are of another version, and returns how many.
pub async fn add_outdated(db: &mut Db, kind: &str, version: u32, limit: i64) -> Result<u64> {
    let added = sqlx::query(
        "insert into ackwell.stream_backlog (key, kind)
         select key, $1 from (select key from ackwell.stream_states where kind = $1 and version < $2 union all
                              select key from ackwell.stream_states where kind = $1 and version > $2) outdated
         where (select true from ackwell.stream_backlog b where b.key = outdated.key) is null limit $3
         on conflict do nothing",
    );
    Ok(added.bind(kind).bind(i64::from(version)).bind(limit).execute(db).await?.rows_affected())
}

/// The streams of a kind that follow the key `after`.
pub async fn streams_of(db: &mut Db, kind: &str, after: Key, limit: i64) -> Result<Vec<Key>> {
    let statement = "select key from ackwell.streams where kind = $1 and key > $2 order by key limit $3";
    Ok(sqlx::query_scalar(statement).bind(kind).bind(after).bind(limit).fetch_all(db).await?)
}

/// Voids the states of these streams, and has the projector fold them anew. Returns how many of them have events.
pub async fn rebuild(db: &mut Db, keys: &[Key]) -> Result<u64> {
    let added = sqlx::query(
        "with voided as (
             update ackwell.streams set generation = generation + 1
             where key = any(array(select key from ackwell.streams where key = any($1) and revision >= 0
                                   order by key for no key update))
             returning key, kind)
         insert into ackwell.stream_backlog (key, kind) select key, kind from voided
         on conflict (key) do update set stamp = excluded.stamp, error = null",
    );
    let count = added.bind(keys).execute(&mut *db).await?.rows_affected();
    notify::send(db, Topic::Streams).await?;
    Ok(count)
}

#[derive(Debug, FromRow)]
pub struct Lag {
    pub kind: String,
    /// How many streams wait for the projector, and for how many seconds the oldest of them has.
    pub behind: i64,
    pub seconds: f64,
    pub stopped: i64,
}

/// The lag of each kind. It looks at no more than 100,000 streams of each sort.
pub async fn lag(db: &mut Db, kinds: &[&str]) -> Result<Vec<Lag>> {
    Ok(sqlx::query_as(
        "select asked.kind, count(*) filter (where not is_stopped and since is not null) as behind,
                count(since) filter (where is_stopped) as stopped,
                greatest(extract(epoch from now() - min(since) filter (where not is_stopped)), 0)::float8 as seconds
         from unnest($1::text[]) as asked (kind) cross join unnest(array[false, true]) as is_stopped
         left join lateral (select since from ackwell.stream_backlog
                            where kind = asked.kind and (error is not null) = is_stopped limit 100000) b on true
         group by asked.kind",
    )
    .bind(kinds)
    .fetch_all(db)
    .await?)
}
