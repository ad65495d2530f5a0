//! Tells whether an old snapshot keeps dead rows in the queue, and finds where the live ones begin.

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use super::{Class, Group};
use crate::{Db, Result};

/// Two transaction ids, in the form that does not wrap around.
#[derive(Clone, Copy, Debug, FromRow)]
pub struct Horizon {
    /// Rows that this transaction or a later one has deleted cannot be removed yet.
    pub oldest: i64,
    pub next: i64,
}

/// An expression for the `age` of the oldest snapshot. Every role can read these columns, whoever owns the session. Autovacuum
/// has no user, and holds no rows back.
pub(super) const HORIZON_AGE: &str = "greatest(
    0, (select max(age(xmin)) from pg_replication_slots),
    (select max(age(backend_xmin)) from pg_stat_activity
     where usesysid is not null and coalesce(datname = current_database(), true)))";

pub async fn horizon(db: &mut Db) -> Result<Horizon> {
    let statement = format!(
        "select next, next - {HORIZON_AGE} as oldest
         from (select pg_snapshot_xmax(pg_current_snapshot())::text::bigint as next) present"
    );
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(statement)).fetch_one(db).await?)
}

/// Some groups, each with the earliest place in the queue that one of its commands has.
#[derive(Debug, Default, FromRow)]
pub struct Fronts {
    front_types: Vec<i64>,
    front_classes: Vec<Class>,
    front_places: Vec<DateTime<Utc>>,
}

impl Fronts {
    /// The columns, for the claimable commands of the types `$2` that meet a condition.
    pub(super) fn of(condition: &str) -> String {
        format!(
            "select coalesce(array_agg(type_key), '{{}}') as front_types, coalesce(array_agg(class), '{{}}') as front_classes,
                    coalesce(array_agg(place), '{{}}') as front_places
             from (select type_key, class, min(available_at) as place
                   from (select type_key, class, gate, available_at from ackwell.command_queue
                         where {condition} and available_at is not null offset 0) claimable
                   where type_key = any($2) and gate = 0 group by type_key, class) groups"
        )
    }

    pub fn iter(&self) -> impl Iterator<Item = (Group, DateTime<Utc>)> {
        let groups = self.front_types.iter().zip(&self.front_classes);
        groups.map(|(&type_key, &class)| Group { type_key, class }).zip(self.front_places.iter().copied())
    }
}

#[derive(Debug, FromRow)]
pub struct Survey {
    #[sqlx(flatten)]
    pub fronts: Fronts,
    pub at: DateTime<Utc>,
    /// The earliest time at which a lease expires or a receipt was written, or `at` if that is earlier.
    pub first_time: DateTime<Utc>,
}

/// Reads through all dead entries, and all claimable commands of these types.
pub async fn survey(db: &mut Db, types: &[i64]) -> Result<Survey> {
    let statement = format!(
        "select fronts.*, now() as at,
                least(now(), (select min(written_at) from ackwell.command_receipts),
                      (select min(lease_until) from ackwell.command_queue where worker is not null and lease_until < now()))
                    as first_time
         from ({}) fronts",
        Fronts::of("type_key = any($1) and gate = 0")
    );
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(statement)).bind(types).bind(types).fetch_one(db).await?)
}
