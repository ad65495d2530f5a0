//! Sagas, as operators see them.

use ackwell_messages::{sagas, text};
use chrono::{DateTime, Utc};
use sqlx::{FromRow, Postgres, QueryBuilder};
use uuid::Uuid;

use crate::{Db, Result};

#[derive(Debug, FromRow)]
pub struct SagaRow {
    pub id: Uuid,
    pub r#type: String,
    pub key: String,
    pub started_at: DateTime<Utc>,
    pub changed_at: DateTime<Utc>,
    pub completed_at: Option<DateTime<Utc>>,
    pub next_timeout: Option<DateTime<Utc>>,
}

const COLUMNS: &str = "id, type, key, started_at, changed_at, completed_at,
                       (select min(due_time) from ackwell.saga_timers where saga_id = s.id) as next_timeout";

#[derive(Debug, Default)]
pub struct Filter {
    pub saga_type: Option<String>,
    pub key: Option<String>,
    /// `None` for both.
    pub is_open: Option<bool>,
}

impl Filter {
    fn push(&self, query: &mut QueryBuilder<Postgres>) {
        query.push(match self.is_open {
            Some(true) => " from ackwell.sagas where completed_at is null",
            Some(false) => " from ackwell.sagas where completed_at is not null",
            None => " from ackwell.sagas where true",
        });
        match (&self.saga_type, &self.key) {
            (Some(saga_type), Some(key)) => {
                query.push(" and aggregate_key = ").push_bind(text::key(&sagas::aggregate(saga_type, key)))
            }
            (Some(saga_type), None) => query.push(" and type = ").push_bind(saga_type),
            // The index is on type and key together, and the types are those that handlers have been registered for.
            (None, Some(key)) => query
                .push(" and aggregate_key = any(array(select ackwell.key('saga:' || split_part(aggregate_pointer, ':', 2) || ':' || ")
                .push_bind(key)
                .push(") from ackwell.command_types where aggregate_pointer like 'saga:%'))"),
            (None, None) => query,
        };
    }
}

/// One page, newest first, and the total.
pub async fn list(db: &mut Db, filter: &Filter, limit: i64, offset: i64) -> Result<(Vec<SagaRow>, i64)> {
    let mut page = QueryBuilder::new(format!("select {COLUMNS} from (select *"));
    filter.push(&mut page);
    page.push(" order by id desc limit ")
        .push_bind(limit)
        .push(" offset ")
        .push_bind(offset)
        .push(") s order by id desc");
    let rows = page.build_query_as().fetch_all(&mut *db).await?;
    let mut total = QueryBuilder::new("select count(*)");
    filter.push(&mut total);
    Ok((rows, total.build_query_scalar().fetch_one(db).await?))
}

#[derive(Debug, FromRow)]
pub struct Detail {
    #[sqlx(flatten)]
    pub saga: SagaRow,
    pub state: String,
    pub state_version: i64,
    pub entries: i64,
    /// As JSON, oldest first.
    pub history: Vec<String>,
}

pub async fn detail(db: &mut Db, id: Uuid) -> Result<Option<Detail>> {
    let mut query = QueryBuilder::new(format!(
        "select {COLUMNS}, state, state_version, entries,
                array(select entry from ackwell.saga_history where saga_id = s.id order by number) as history
         from ackwell.sagas s where id = "
    ));
    Ok(query.push_bind(id).build_query_as().fetch_optional(db).await?)
}

#[derive(Debug, FromRow)]
pub struct TimerRow {
    pub id: Uuid,
    pub name: String,
    pub r#type: String,
    pub version: i64,
    pub due_time: DateTime<Utc>,
}

/// A saga's pending timeouts, by due time.
pub async fn timers(db: &mut Db, saga: Uuid) -> Result<Vec<TimerRow>> {
    let statement =
        "select id, name, type, version, due_time from ackwell.saga_timers where saga_id = $1 order by due_time, id";
    Ok(sqlx::query_as(statement).bind(saga).fetch_all(db).await?)
}

#[derive(Debug, FromRow)]
pub struct Unfinished {
    pub id: String,
    pub r#type: String,
    pub received_at: DateTime<Utc>,
    pub state: String,
    pub note: Option<String>,
}

/// The first fifty commands of an aggregate that wait, run, or have failed and hold it.
pub async fn unfinished(db: &mut Db, aggregate: &str) -> Result<Vec<Unfinished>> {
    Ok(sqlx::query_as(
        "select c.id, c.type, c.received_at, q.state, q.note
         from (select * from ackwell.command_queue where lane = $1 order by era, position limit 50) q
         join ackwell.commands c using (seq) order by q.position",
    )
    .bind(text::short_key(aggregate))
    .fetch_all(db)
    .await?)
}
