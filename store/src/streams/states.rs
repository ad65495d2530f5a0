//! What has been folded from each stream.

use std::collections::HashMap;

use ackwell_messages::streams::NO_STREAM;
use sqlx::FromRow;

use super::{Head, Key};
use crate::{Db, Result, column};

/// A stream and its state, at one moment.
#[derive(Clone, Debug)]
pub struct Status {
    pub id: String,
    pub head: Head,
    /// `None` if there is none, or a rebuild has voided it.
    pub stored: Option<Stored>,
    /// The last revision that needs no publishing.
    pub published: i64,
    /// Whether it is in the projector's backlog.
    pub is_behind: bool,
    /// Why its projection has stopped.
    pub error: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub revision: i64,
    pub version: i64,
    pub is_read_model: bool,
    /// Whoever folded it knew of later events.
    pub is_partial: bool,
    /// As JSON, if it was asked for.
    pub state: Option<String>,
}

#[derive(FromRow)]
struct Row {
    key: Key,
    id: String,
    revision: i64,
    generation: i32,
    reached: Option<i64>,
    version: i64,
    is_read_model: bool,
    is_partial: bool,
    state: Option<String>,
    published: Option<i64>,
    is_behind: bool,
    error: Option<String>,
}

/// The streams that are known, each with its state's JSON if that is wanted.
pub async fn read(db: &mut Db, wanted: &[(Key, bool)]) -> Result<HashMap<Key, Status>> {
    if wanted.is_empty() {
        return Ok(HashMap::new());
    }
    let rows: Vec<Row> = sqlx::query_as(
        "select s.key, s.id, s.revision, s.generation, t.published, b.key is not null as is_behind, b.error,
                case when t.generation = s.generation then t.revision end as reached,
                coalesce(t.version, 0) as version, t.is_read_model is true as is_read_model,
                t.is_partial is true as is_partial, case when with_state then t.state::text end as state
         from unnest($1::uuid[], $2::bool[]) as wanted (key, with_state)
         cross join lateral (select * from ackwell.streams where key = wanted.key offset 0) s
         left join lateral (select * from ackwell.stream_states where key = wanted.key offset 0) t on true
         left join lateral (select * from ackwell.stream_backlog where key = wanted.key offset 0) b on true",
    )
    .bind(column(wanted, |(key, _)| *key))
    .bind(column(wanted, |(_, with_state)| *with_state))
    .fetch_all(db)
    .await?;
    let status = |row: Row| {
        let Row { id, revision, generation, version, is_read_model, is_partial, state, is_behind, error, .. } = row;
        let stored = row.reached.map(|revision| Stored { revision, version, is_read_model, is_partial, state });
        let (head, published) = (Head { revision, generation }, row.published.unwrap_or(NO_STREAM));
        (row.key, Status { id, head, stored, published, is_behind, error })
    };
    Ok(rows.into_iter().map(status).collect())
}

/// A state to store.
#[derive(Debug)]
pub struct Folded {
    pub key: Key,
    pub id: String,
    /// The revision that it has reached, and the generation in which it was begun.
    pub head: Head,
    pub version: u32,
    pub is_read_model: bool,
    pub is_partial: bool,
    pub published: i64,
    pub state: String,
}

/// Stores states, except where one that is further on is there already. No stream may be named twice.
///
/// Another version's state gives way to one that is behind it only while the projector is on its way through the
/// stream, as nobody else would close the gap. A state whose stream has been erased since it was folded is not stored.
pub async fn save(db: &mut Db, states: &[Folded]) -> Result<()> {
    if states.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.stream_states as s
             (key, id, revision, generation, version, is_read_model, is_partial, published, state)
         select key, id, revision, generation, version, is_read_model, is_partial, published, state::json
         from unnest($1::uuid[], $2::text[], $3::bigint[], $4::int[], $5::bigint[], $6::bool[], $7::bool[],
                     $8::bigint[], $9::text[])
              as folded (key, id, revision, generation, version, is_read_model, is_partial, published, state)
         where (select revision from ackwell.streams where key = folded.key for key share) >= folded.revision
         order by key
         on conflict (key) do update
         set revision = excluded.revision, generation = excluded.generation, version = excluded.version,
             is_read_model = excluded.is_read_model, is_partial = excluded.is_partial, state = excluded.state,
             published = greatest(s.published, excluded.published)
         where excluded.generation > s.generation or excluded.generation = s.generation
               and (excluded.revision >= s.revision
                    or excluded.version <> s.version and excluded.is_partial
                       and (select true from ackwell.stream_backlog b where b.key = excluded.key))",
    )
    .bind(column(states, |one| one.key))
    .bind(column(states, |one| one.id.as_str()))
    .bind(column(states, |one| one.head.revision))
    .bind(column(states, |one| one.head.generation))
    .bind(column(states, |one| i64::from(one.version)))
    .bind(column(states, |one| one.is_read_model))
    .bind(column(states, |one| one.is_partial))
    .bind(column(states, |one| one.published))
    .bind(column(states, |one| one.state.as_str()))
    .execute(db)
    .await?;
    Ok(())
}

/// Notes how far streams are published, also where [`save`] found a state that was further on.
pub async fn note_published(db: &mut Db, states: &[Folded]) -> Result<()> {
    sqlx::query(
        "update ackwell.stream_states s set published = sent.revision
         from unnest($1::uuid[], $2::bigint[]) as sent (key, revision)
         where s.key between sent.key and sent.key and s.published < sent.revision",
    )
    .bind(column(states, |one| one.key))
    .bind(column(states, |one| one.published))
    .execute(db)
    .await?;
    Ok(())
}

/// Marks a state as one that no version of the code can go on from.
pub async fn discard(db: &mut Db, key: Key) -> Result<()> {
    sqlx::query("update ackwell.stream_states set version = -1 where key = $1").bind(key).execute(db).await?;
    Ok(())
}
