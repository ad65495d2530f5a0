//! Batches and their members, as operators and callbacks see them.

use ackwell_messages::erasure::key_of;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, QueryBuilder};
use uuid::Uuid;

use crate::{Db, Result};

#[derive(Debug, FromRow)]
pub struct BatchRow {
    pub number: i64,
    pub id: String,
    pub parent_id: String,
    pub total: i64,
    pub completed: i64,
    pub failed: i64,
    pub created_at: DateTime<Utc>,
    pub failed_at: Option<DateTime<Utc>>,
    pub completed_at: Option<DateTime<Utc>>,
}

/// The batches, with the changes that have not been folded yet.
const BATCHES: &str = "
    (select number, key, id, parent_id, created_at, failed_at, completed_at,
            total + coalesce(c.added, 0)::bigint as total, b.completed + coalesce(c.completed, 0)::bigint as completed,
            b.failed + coalesce(c.failed, 0)::bigint as failed
     from ackwell.batches b
     left join (select batch, sum(added) as added, sum(completed) as completed, sum(failed - recovered) as failed
                from ackwell.batch_changes group by batch) c on c.batch = number
     where key is not null) batches";

pub async fn find(db: &mut Db, id: &str) -> Result<Option<BatchRow>> {
    let mut query = QueryBuilder::new(format!("select * from {BATCHES} where key = "));
    Ok(query.push_bind(key_of(id)).build_query_as().fetch_optional(db).await?)
}

/// Up to `limit` of the batches that these commands have started. Those with failed members come first, then the open ones.
pub async fn started_by(db: &mut Db, command_ids: &[&str], limit: i64) -> Result<Vec<BatchRow>> {
    let statement = format!(
        "select * from {BATCHES} where number = any(array(
             select b.number from unnest($1::text[]) as given (id), lateral (
                 select number from ackwell.batches
                 where hashtextextended(parent_id, 0) = hashtextextended(given.id, 0) and parent_id = given.id offset 0) b))
         order by failed = 0, completed_at is not null, number limit $2"
    );
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(statement)).bind(command_ids).bind(limit).fetch_all(db).await?)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    Failed,
    Completed,
}

/// One page, newest first, and the total.
pub async fn list(db: &mut Db, status: Option<Status>, limit: i64, offset: i64) -> Result<(Vec<BatchRow>, i64)> {
    let condition = match status {
        None => "true",
        Some(Status::Running) => "completed_at is null and failed = 0",
        Some(Status::Failed) => "failed > 0",
        Some(Status::Completed) => "completed_at is not null",
    };
    let mut page = QueryBuilder::new(format!("select * from {BATCHES} where {condition} order by number desc limit "));
    let rows = page.push_bind(limit).push(" offset ").push_bind(offset).build_query_as().fetch_all(&mut *db).await?;
    let mut total = QueryBuilder::new(format!("select count(*) from {BATCHES} where {condition}"));
    Ok((rows, total.build_query_scalar().fetch_one(db).await?))
}

#[derive(Debug, FromRow)]
pub struct MemberRow {
    pub command_id: String,
    pub r#type: String,
    pub status: Option<String>,
    pub result: Option<String>,
    /// Whether it has a result that did not fit.
    pub is_result_omitted: bool,
    pub error: Option<String>,
    pub failure_id: Option<Uuid>,
}

/// Some of a batch's members, in the order in which they were sent. With a `status`, those that have not ended, that
/// ended without completing, or that completed. Results are left out once they have come to `max_bytes`.
pub async fn members(
    db: &mut Db,
    batch: i64,
    status: Option<Status>,
    (limit, offset): (i64, i64),
    max_bytes: usize,
) -> Result<Vec<MemberRow>> {
    let condition = match status {
        None => "true",
        Some(Status::Running) => "status is null",
        Some(Status::Failed) => "status <> 'Completed'",
        Some(Status::Completed) => "status = 'Completed'",
    };
    let statement = format!(
        "select command_id, type, status, error, failure_id, case when bytes <= $4 then result end as result,
                result is not null and bytes > $4 as is_result_omitted
         from (select *, sum(octet_length(result)) over (order by member) as bytes
               from (select * from ackwell.batch_members where batch = $1 and {condition}
                     order by member limit $2 offset $3) page) counted
         order by member"
    );
    let query = sqlx::query_as(sqlx::AssertSqlSafe(statement)).bind(batch).bind(limit).bind(offset);
    Ok(query.bind(max_bytes as i64).fetch_all(db).await?)
}
