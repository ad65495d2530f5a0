//! The settings that bind the whole fleet. Each worker's heartbeat carries its own, and the lowest limit and the
//! longest retention apply.

use std::time::Duration;

use ackwell_messages::limit::{self, Limit, Override};
use serde::Deserialize;
use sqlx::{FromRow, Row, postgres::PgRow, types::Json};

use crate::{Db, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retentions {
    pub commands_retention: Duration,
    pub errors_retention: Duration,
    pub audit_retention: Duration,
}

impl Retentions {
    /// The retentions as the table has them, in the order of the fields.
    pub(crate) fn retention_seconds(&self) -> [f64; 3] {
        [self.commands_retention, self.errors_retention, self.audit_retention].map(|age| age.as_secs_f64())
    }
}

impl FromRow<'_, PgRow> for Retentions {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        // Rounding to milliseconds removes the error of a float.
        let age =
            |column| row.try_get(column).map(|seconds: f64| Duration::from_millis((seconds * 1e3).round() as u64));
        Ok(Self {
            commands_retention: age("commands_retention")?,
            errors_retention: age("errors_retention")?,
            audit_retention: age("audit_retention")?,
        })
    }
}

/// The values that hold among `own` and the live workers. With `count_silent`, the workers whose heartbeats have
/// expired count too.
pub async fn in_force(db: &mut Db, own: &Retentions, count_silent: bool) -> Result<Retentions> {
    Ok(sqlx::query_as(
        "select greatest(($1::float8[])[1], max(commands_retention)) as commands_retention,
                greatest($1[2], max(errors_retention)) as errors_retention,
                greatest($1[3], max(audit_retention)) as audit_retention
         from ackwell.workers where $2 or alive_until > now()",
    )
    .bind(own.retention_seconds())
    .bind(count_silent)
    .fetch_one(db)
    .await?)
}

/// What the workers and the operators have said about limits.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct FleetLimits {
    /// Each list is that of one or more workers.
    declared: Vec<Vec<Limit>>,
    pub overrides: Vec<Override>,
}

impl FleetLimits {
    /// The limits that would hold with no operator. `own` are those of the worker that asks, whose row may be missing.
    pub fn configured(&self, own: &[Limit]) -> Vec<Limit> {
        limit::strictest(own.iter().chain(self.declared.iter().flatten()).cloned())
    }

    pub fn in_force(&self, own: &[Limit]) -> Vec<Limit> {
        let apply = |limit: Limit| match self.override_of(&limit.name) {
            Some(by) => limit.overridden(by),
            None => limit,
        };
        self.configured(own).into_iter().map(apply).collect()
    }

    pub fn override_of(&self, name: &str) -> Option<&Override> {
        self.overrides.iter().find(|one| one.name == name)
    }
}

/// With `count_silent`, the workers whose heartbeats have expired count too.
pub async fn limits(db: &mut Db, count_silent: bool) -> Result<FleetLimits> {
    let Json(limits) = sqlx::query_scalar("select ackwell.limits($1)").bind(count_silent).fetch_one(db).await?;
    Ok(limits)
}

#[derive(Debug, FromRow)]
pub struct WorkerSettings {
    pub host: String,
    pub pid: i64,
    #[sqlx(flatten)]
    pub retentions: Retentions,
    #[sqlx(json)]
    pub limits: Vec<Limit>,
}

pub async fn of_live_workers(db: &mut Db) -> Result<Vec<WorkerSettings>> {
    let statement = "select host, pid, limits, commands_retention, errors_retention, audit_retention
                     from ackwell.workers where alive_until > now() and commands_retention is not null order by host, pid";
    Ok(sqlx::query_as(statement).fetch_all(db).await?)
}
