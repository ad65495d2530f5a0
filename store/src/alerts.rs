//! What the webhook has been told, as one versioned document.

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use crate::{Db, Result};

#[derive(Debug, FromRow)]
pub struct Stored {
    pub version: i64,
    /// JSON.
    pub state: String,
    /// The database's clock.
    pub now: DateTime<Utc>,
}

pub async fn load(db: &mut Db) -> Result<Stored> {
    Ok(sqlx::query_as("select version, state, now() from ackwell.alerts").fetch_one(db).await?)
}

/// Replaces `version` with the next. Returns `false` if another worker has done so first.
pub async fn save(db: &mut Db, version: i64, state: &str) -> Result<bool> {
    let update = sqlx::query("update ackwell.alerts set version = version + 1, state = $2 where version = $1");
    Ok(update.bind(version).bind(state).execute(db).await?.rows_affected() == 1)
}
