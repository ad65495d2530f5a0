//! Plain streams: those of a kind that the fleet has no aggregate for. They have no state, and are only published.
//!
//! A kind has an aggregate for good once a worker has noted that. How far a plain stream is published is kept in a state
//! of version -1, which an aggregate that comes later folds anew.

use std::collections::HashMap;

use ackwell_messages::text;
use sqlx::FromRow;

use super::{Key, backlog::Behind};
use crate::{Db, Result, column};

#[derive(Debug, FromRow)]
pub struct Waiting {
    pub kind: String,
    #[sqlx(flatten)]
    pub entry: Behind,
}

/// Notes that the streams of `kind` are not plain.
pub async fn note_aggregate(db: &mut Db, kind: &str) -> Result<()> {
    let statement = "insert into ackwell.aggregate_kinds (kind) values ($1) on conflict do nothing";
    sqlx::query(statement).bind(kind).execute(db).await?;
    Ok(())
}

/// The plain streams in the backlog that follow `after`, by kind and key. `except` has the caller's own aggregates.
pub async fn next(db: &mut Db, except: &[&str], after: Option<&Waiting>, limit: usize) -> Result<Vec<Waiting>> {
    // It steps from kind to kind, so that an aggregate's long backlog is passed over and not read.
    Ok(sqlx::query_as(
        "with recursive kinds (kind) as (
             (select kind from ackwell.stream_backlog where kind >= $1 order by kind limit 1)
             union all
             select (select kind from ackwell.stream_backlog where kind > kinds.kind order by kind limit 1)
             from kinds where kind is not null)
         select kinds.kind, key, stamp, now() as seen_at
         from kinds cross join lateral (
             select key, stamp from ackwell.stream_backlog
             where kind = kinds.kind and (error is not null) = $6
               and key > case when kinds.kind = $1 then $2 else $3 end
             order by key limit $4) b
         where kinds.kind <> all($5)
           and (select true from ackwell.aggregate_kinds where kind = kinds.kind) is null
         limit $4",
    )
    .bind(after.map_or("", |after| after.kind.as_str()))
    .bind(after.map_or(Key::nil(), |after| after.entry.key))
    .bind(Key::nil())
    .bind(limit as i64)
    .bind(except)
    // A constant would be simplified to a form that the index does not have.
    .bind(false)
    .fetch_all(db)
    .await?)
}

/// Notes up to which revision each stream is published.
pub async fn note_published(db: &mut Db, streams: &[(&str, i64)]) -> Result<()> {
    sqlx::query(
        "insert into ackwell.stream_states as s
             (key, id, published, revision, generation, version, is_read_model, is_partial, state)
         select *, -1, 0, -1, false, false, 'null'::json from unnest($1::uuid[], $2::text[], $3::bigint[]) order by 1
         on conflict (key) do update set published = greatest(s.published, excluded.published)",
    )
    .bind(column(streams, |(id, _)| text::key(id)))
    .bind(column(streams, |(id, _)| *id))
    .bind(column(streams, |(_, revision)| *revision))
    .execute(db)
    .await?;
    Ok(())
}

/// The correlation ids of those of these commands that have one and are still on record, each cut to `max_chars`.
pub async fn correlation_ids(db: &mut Db, commands: &[&str], max_chars: i32) -> Result<HashMap<String, String>> {
    let statement =
        "select id, left(correlation_id, $2) from ackwell.commands where key = any($1) and correlation_id is not null";
    let query = sqlx::query_as(statement).bind(column(commands, |id| text::key(id))).bind(max_chars);
    Ok(query.fetch_all(db).await?.into_iter().collect())
}
