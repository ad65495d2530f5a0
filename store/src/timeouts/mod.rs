//! Saga timeouts, and operators' operations on them.
//!
//! Whoever changes or deletes a timeout's record first takes its saga's lock.

pub mod census;
pub mod operations;
pub mod records;
pub mod search;
pub mod upkeep;
pub mod views;

mod filter;
mod grams;

use std::time::Duration;

use ackwell_messages::timeouts::Timeout;
use chrono::{DateTime, Utc};
pub use filter::{Filter, Standing};
use sqlx::{AssertSqlSafe, Connection, Postgres, Transaction};

use crate::{Db, Result, session::ORDINARY_PLANS};

/// The failures that make a trigger a failed one. A replay changes nothing until it has succeeded.
const OPEN_FAILURES: &str = "(select id, trigger_key from ackwell.failures
                              where trigger_key is not null and status in ('unresolved', 'retryIssued'))";

/// The values of the column `stage`. Statements spell them as numbers.
mod stage {
    pub const UNKNOWN: i16 = 0;
    pub const PENDING: i16 = 1;
    /// Only a hint, which keeps counts cheap: whether a timeout is overdue is judged by its due time.
    pub const LATE: i16 = 2;
    pub const TRIGGERED: i16 = 3;
    pub const CANCELED: i16 = 4;
}

fn decode(record: &[u8]) -> Result<Timeout> {
    serde_json::from_slice(record).map_err(|error| sqlx::Error::Decode(error.into()).into())
}

/// One unchanging view of the timeouts, so that a page agrees with its total.
pub struct Snapshot<'a> {
    tx: Transaction<'a, Postgres>,
    /// The database's clock.
    pub now: DateTime<Utc>,
    /// What is pending and was due before this is late.
    pub cutoff: DateTime<Utc>,
}

impl<'a> Snapshot<'a> {
    pub async fn take(db: &'a mut Db, overdue_after: Duration) -> Result<Self> {
        Self::begin(db, overdue_after, "read only").await
    }

    /// A snapshot for [`Snapshot::enlist`].
    pub async fn take_to_write(db: &'a mut Db, overdue_after: Duration) -> Result<Self> {
        Self::begin(db, overdue_after, "read write").await
    }

    async fn begin(db: &'a mut Db, overdue_after: Duration, access: &str) -> Result<Self> {
        // Statistics lag behind a backlog that drains, and a plan made from them may read a whole table for one page.
        let begin = format!(
            "begin isolation level repeatable read {access}; {ORDINARY_PLANS};
             set local enable_seqscan = off; set local enable_bitmapscan = off; set local enable_sort = off"
        );
        let mut tx = db.begin_with(AssertSqlSafe(begin)).await?;
        let (now, cutoff) = sqlx::query_as("select now(), now() - make_interval(secs => $1)")
            .bind(overdue_after.as_secs_f64())
            .fetch_one(&mut *tx)
            .await?;
        Ok(Self { tx, now, cutoff })
    }
}
