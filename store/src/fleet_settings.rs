//! The settings that bind the whole fleet. Each worker's heartbeat carries its own, and the lowest limit and the longest
//! retention hold.

use std::time::Duration;

use sqlx::{FromRow, Row, postgres::PgRow};

use crate::{Db, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BindingSettings {
    pub heavy_limit: usize,
    pub commands_retention: Duration,
    pub errors_retention: Duration,
    pub audit_retention: Duration,
}

impl BindingSettings {
    /// The retentions as the table has them, in the order of the fields.
    pub(crate) fn retention_seconds(&self) -> [f64; 3] {
        [self.commands_retention, self.errors_retention, self.audit_retention].map(|age| age.as_secs_f64())
    }
}

impl FromRow<'_, PgRow> for BindingSettings {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        // Rounding to milliseconds removes the error of a float.
        let age =
            |column| row.try_get(column).map(|seconds: f64| Duration::from_millis((seconds * 1e3).round() as u64));
        Ok(Self {
            heavy_limit: row.try_get::<i32, _>("heavy_limit")?.unsigned_abs() as usize,
            commands_retention: age("commands_retention")?,
            errors_retention: age("errors_retention")?,
            audit_retention: age("audit_retention")?,
        })
    }
}

/// The values that hold among `own` and the live workers. With `count_silent`, the workers whose heartbeats have
/// expired count too.
pub async fn in_force(db: &mut Db, own: &BindingSettings, count_silent: bool) -> Result<BindingSettings> {
    Ok(sqlx::query_as(
        "select ackwell.heavy_limit($1, $3) as heavy_limit,
                greatest(($2::float8[])[1], max(commands_retention)) as commands_retention,
                greatest($2[2], max(errors_retention)) as errors_retention,
                greatest($2[3], max(audit_retention)) as audit_retention
         from ackwell.workers where $3 or alive_until > now()",
    )
    .bind(own.heavy_limit as i32)
    .bind(own.retention_seconds())
    .bind(count_silent)
    .fetch_one(db)
    .await?)
}

#[derive(Debug, FromRow)]
pub struct WorkerSettings {
    pub host: String,
    pub pid: i64,
    #[sqlx(flatten)]
    pub settings: BindingSettings,
}

pub async fn of_live_workers(db: &mut Db) -> Result<Vec<WorkerSettings>> {
    let statement = "select host, pid, heavy_limit, commands_retention, errors_retention, audit_retention
                     from ackwell.workers where alive_until > now() and heavy_limit is not null order by host, pid";
    Ok(sqlx::query_as(statement).fetch_all(db).await?)
}
