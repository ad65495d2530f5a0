//! Limits for the whole fleet. A permit is a number on a leased row, so it lives and ends with the lease.
//!
//! Several rows of one worker may have the same permit. The worker then runs them one after another, and the permit is
//! never idle between two commands.

use ackwell_messages::text;
use sqlx::FromRow;
use uuid::Uuid;

use crate::{Db, Result, error::sqlstate, locks};

/// The name of the built-in limit.
pub(super) const HEAVY: &str = "heavy";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct Permit(pub i32);

/// The permits that a worker may give to the commands of its claim.
#[derive(Debug, Default, FromRow)]
pub struct Permits {
    pub free: Vec<Permit>,
    /// Those that it has already. There are none while the fleet is above its limit, as after that was lowered.
    pub own: Vec<Permit>,
}

/// Finds up to `most` free permits of the heavy limit, and keeps others from taking any until the transaction ends.
/// If another worker has them locked for over 100 ms, it returns `None`, and the transaction must be rolled back.
///
/// `limit` is this worker's setting, and a lower one of a live worker holds. With `count_silent`, so does that of a worker
/// that has not reported in.
pub async fn lock_permits(
    db: &mut Db,
    worker: Uuid,
    limit: usize,
    count_silent: bool,
    most: usize,
) -> Result<Option<Permits>> {
    let lock = sqlx::query("select set_config('lock_timeout', '100ms', true), pg_advisory_xact_lock($1, $2)");
    match lock.bind(locks::PERMITS).bind(locks::bucket(text::short_key(HEAVY))).execute(&mut *db).await {
        Err(error) if sqlstate(&error).as_deref() == Some("55P03") => return Ok(None),
        locked => locked?,
    };
    Ok(sqlx::query_as(
        "with used as materialized (
             select coalesce(array_agg(distinct permit_slot), '{}') as permits,
                    coalesce(array_agg(distinct permit_slot) filter (where worker = $2), '{}') as own,
                    ackwell.heavy_limit($3, $4) - count(distinct permit_slot) as spare
             from ackwell.command_queue where permit = $1)
         select array(select permit from generate_series(1, cardinality(permits) + $5) permit
                      where permit <> all(permits) limit greatest(0, least(spare, $5))) as free,
                case when spare >= 0 then own else '{}' end as own
         from used",
    )
    .bind(HEAVY)
    .bind(worker)
    .bind(i32::try_from(limit).unwrap_or(i32::MAX))
    .bind(count_silent)
    .bind(most.min(10_000) as i32)
    .fetch_optional(db)
    .await?)
}

/// How many commands of these types are in a worker's pool, counted up to `most`.
pub async fn pool_size(db: &mut Db, worker: Uuid, types: &[i64], most: usize) -> Result<usize> {
    let statement = "select count(*) from (select from ackwell.command_queue where pool = $1 and type_key = any($2) limit $3) pooled";
    let size: i64 = sqlx::query_scalar(statement).bind(worker).bind(types).bind(most as i64).fetch_one(db).await?;
    Ok(size.unsigned_abs() as usize)
}
