//! The messages that applications have committed with `ackwell.enqueue`.

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use crate::{Db, Result};

#[derive(Debug, FromRow)]
pub struct Enqueued {
    pub added_at: DateTime<Utc>,
    /// The id that the application was told.
    pub id: String,
    /// JSON
    pub message: String,
}

pub async fn any(db: &mut Db) -> Result<bool> {
    let first = sqlx::query("select from ackwell.enqueued order by number limit 1").fetch_optional(db).await?;
    Ok(first.is_some())
}

/// Removes the first messages, up to `limit` and about 8 MiB, and returns them in order. A second caller waits for the
/// first, so that none overtakes another.
pub async fn take(db: &mut Db, limit: i64) -> Result<Vec<Enqueued>> {
    Ok(sqlx::query_as(
        "with first as materialized (
             select number, octet_length(message) as size from ackwell.enqueued order by number limit $1 for update
         ), taken as (
             delete from ackwell.enqueued where number = any(array(
                 select number from (select number, sum(size) over (order by number) - size as before from first) sized
                 where before < 8 * 1024 * 1024))
             returning *)
         select * from taken order by number",
    )
    .bind(limit)
    .fetch_all(db)
    .await?)
}
