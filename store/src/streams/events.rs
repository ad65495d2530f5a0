//! Appends and reads events.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::streams::Event;
use chrono::{DateTime, Utc};
use sqlx::{Row, postgres::PgRow};

use super::Key;
use crate::{Db, Result, column};

/// Where a stream stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub revision: i64,
    /// How often its state has been rebuilt.
    pub generation: i32,
}

/// Locks streams, also those with no events, until the transaction ends. No stream may be named twice. One that another
/// transaction keeps locked for longer than `patience` is left out.
pub async fn lock(db: &mut Db, streams: &[(Key, &str)], patience: Duration) -> Result<HashMap<Key, Head>> {
    let rows: Vec<(Key, i64, i32)> =
        sqlx::query_as("select * from ackwell.lock_streams($1, $2, $3) where reached is not null")
            .bind(column(streams, |(key, _)| *key))
            .bind(column(streams, |(_, id)| *id))
            .bind(patience.as_millis() as i32)
            .fetch_all(db)
            .await?;
    Ok(rows.into_iter().map(|(key, revision, generation)| (key, Head { revision, generation })).collect())
}

/// A locked stream that gets events.
#[derive(Debug)]
pub struct Appending<'a> {
    pub key: Key,
    pub id: &'a str,
    /// That of its last new event.
    pub revision: i64,
    /// Whether it leaves work for the projector.
    pub is_behind: bool,
}

#[derive(Debug)]
pub struct NewRow<'a> {
    pub stream: Key,
    pub revision: i64,
    pub event: &'a Event,
    pub command_id: Option<&'a str>,
}

pub async fn append(db: &mut Db, streams: &[Appending<'_>], events: &[NewRow<'_>]) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "with added as (
             insert into ackwell.events (stream, revision, id, type, command_id, data, metadata)
             select unnest($5::uuid[]), unnest($6::bigint[]), unnest($7::text[]), unnest($8::text[]), unnest($9::text[]),
                    unnest($10::text[])::json, unnest($11::text[])::json
         ), moved as (
             insert into ackwell.streams (key, id, revision) select * from unnest($1::uuid[], $2::text[], $3::bigint[])
             on conflict (key) do update set revision = excluded.revision
             returning key, kind
         ), behind as (
             insert into ackwell.stream_backlog (key, kind) select key, kind from moved where key = any($4::uuid[])
             on conflict (key) do update set stamp = excluded.stamp
         )
         select pg_notify('ackwell', 'streams') where cardinality($4) > 0",
    )
    .bind(column(streams, |stream| stream.key))
    .bind(column(streams, |stream| stream.id))
    .bind(column(streams, |stream| stream.revision))
    .bind(streams.iter().filter(|stream| stream.is_behind).map(|stream| stream.key).collect::<Vec<_>>())
    .bind(column(events, |row| row.stream))
    .bind(column(events, |row| row.revision))
    .bind(column(events, |row| row.event.id.as_str()))
    .bind(column(events, |row| row.event.event_type.as_str()))
    .bind(column(events, |row| row.command_id))
    .bind(column(events, |row| row.event.data.as_str()))
    .bind(column(events, |row| row.event.metadata.as_str()))
    .execute(db)
    .await?;
    Ok(())
}

/// The events of a stream from one revision to another, both included.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub stream: Key,
    pub first: i64,
    pub last: i64,
}

#[derive(Debug)]
pub struct Recorded {
    pub revision: i64,
    pub event: Event,
    pub command_id: Option<String>,
    pub recorded_at: DateTime<Utc>,
}

/// The most that one read returns, but for its last event.
const MAX_READ_BYTES: i64 = 8 * 1024 * 1024;

/// The events of each span, in order. When they are large, later spans are cut short or stay empty.
pub async fn read(db: &mut Db, spans: &[Span]) -> Result<Vec<Vec<Recorded>>> {
    let mut found: Vec<Vec<Recorded>> = spans.iter().map(|_| Vec::new()).collect();
    if spans.iter().all(|span| span.first > span.last) {
        return Ok(found);
    }
    let rows: Vec<PgRow> = sqlx::query(
        "select place, revision, id, type, data::text, metadata::text, command_id, recorded_at from (
             select place, e.*, sum(size + 300) over (order by place, revision) - size - 300 as bytes_before
             from unnest($1::uuid[], $2::bigint[], $3::bigint[]) with ordinality as span (key, first, last, place),
                  lateral (select * from ackwell.events
                           where stream = span.key and revision between span.first and span.last offset 0) e
         ) sized where bytes_before < $4 order by place, revision",
    )
    .bind(column(spans, |span| span.stream))
    .bind(column(spans, |span| span.first))
    .bind(column(spans, |span| span.last))
    .bind(MAX_READ_BYTES)
    .fetch_all(db)
    .await?;
    for row in rows {
        let event = Event {
            id: row.try_get(2)?,
            event_type: row.try_get(3)?,
            data: row.try_get(4)?,
            metadata: row.try_get(5)?,
        };
        let recorded =
            Recorded { revision: row.try_get(1)?, event, command_id: row.try_get(6)?, recorded_at: row.try_get(7)? };
        found[row.try_get::<i64, _>(0)? as usize - 1].push(recorded);
    }
    Ok(found)
}

/// The revision and the event, without its metadata, that each stream has under each id.
pub async fn find(db: &mut Db, ids: &[(Key, &str)]) -> Result<HashMap<Key, HashMap<String, (i64, Event)>>> {
    let mut found: HashMap<Key, HashMap<_, _>> = HashMap::new();
    if ids.is_empty() {
        return Ok(found);
    }
    let rows: Vec<(Key, i64, String, String, String)> = sqlx::query_as(
        "select e.* from (select distinct * from unnest($1::uuid[], $2::text[])) as wanted (stream, id), lateral (
             select stream, revision, id, type, data::text from ackwell.events
             where stream = wanted.stream and id = wanted.id limit 1) e",
    )
    .bind(column(ids, |(key, _)| *key))
    .bind(column(ids, |(_, id)| *id))
    .fetch_all(db)
    .await?;
    for (key, revision, id, event_type, data) in rows {
        let event = Event { id: id.clone(), event_type, data, metadata: "{}".into() };
        found.entry(key).or_default().insert(id, (revision, event));
    }
    Ok(found)
}
