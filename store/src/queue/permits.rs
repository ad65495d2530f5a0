//! What the fleet's limits have given out: permits to run, and tokens to start.
//!
//! A permit is written on a leased row, so it lives and ends with the lease. Several rows of one worker may have the same
//! permit. The worker then runs them one after another, and the permit is never idle between two commands.

use std::{collections::HashMap, fmt};

use ackwell_messages::{
    limit::LimitKey,
    rate::{Bucket, Micros},
    text,
};
use sqlx::{Connection, types::Json};
use uuid::Uuid;

use super::Group;
use crate::{Db, Result, column, error::sqlstate, fleet_settings::FleetLimits, locks, notify};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Permit {
    pub key: LimitKey,
    /// Tells it from the other permits of its key.
    pub slot: u32,
}

impl Permit {
    pub(crate) fn parse(mut stored: String) -> Option<Self> {
        let colon = stored.find(':')?;
        let slot = stored[..colon].parse().ok()?;
        stored.drain(..=colon);
        Some(Self { key: stored.into(), slot })
    }
}

impl fmt::Display for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.slot, self.key.as_str())
    }
}

/// The limits, and the permits that are held.
#[derive(Debug)]
pub struct Usage {
    pub limits: FleetLimits,
    /// Each with whether it is this worker's. A permit may be listed several times.
    pub permits: Vec<(Permit, bool)>,
}

/// Returns false if another worker has one of them locked for over 100 ms. The transaction must then be rolled back.
async fn lock(db: &mut Db, names: impl Iterator<Item = &str>) -> Result<bool> {
    let mut buckets = Vec::from_iter(names.map(|name| locks::bucket(text::short_key(name))));
    buckets.sort_unstable();
    buckets.dedup();
    let lock = sqlx::query(
        "select count(pg_advisory_xact_lock($1, bucket)) from unnest($2::int[]) bucket
         where (select set_config('lock_timeout', '100ms', true)) is not null",
    );
    match lock.bind(locks::LIMITS).bind(buckets).execute(db).await {
        Err(error) if sqlstate(&error).as_deref() == Some("55P03") => Ok(false),
        locked => Ok(locked.map(|_| true)?),
    }
}

/// Keeps others from taking anything of these limits until the transaction ends, and reads their use. If another worker
/// has one of them locked for over 100 ms, it returns `None`, and the transaction must be rolled back.
///
/// With `count_silent`, the limits of workers that have not reported in count too.
pub async fn lock_limits(db: &mut Db, names: &[&str], worker: Uuid, count_silent: bool) -> Result<Option<Usage>> {
    if !lock(db, names.iter().copied()).await? {
        return Ok(None);
    }
    let (Json(limits), permits, is_own): (Json<FleetLimits>, Vec<String>, Vec<bool>) = sqlx::query_as(
        "select ackwell.limits($3), coalesce(array_agg(permit), '{}'), coalesce(array_agg(worker = $2), '{}')
         from (select unnest(permits) as permit, worker from ackwell.command_queue where permits is not null) held
         where split_part(permit, ':', 2) = any($1) and (select set_config('lock_timeout', '0', true)) is not null",
    )
    .bind(names)
    .bind(worker)
    .bind(count_silent)
    .fetch_one(db)
    .await?;
    let permits = permits.into_iter().zip(is_own).filter_map(|(permit, is_own)| Some((Permit::parse(permit)?, is_own)));
    Ok(Some(Usage { limits, permits: permits.collect() }))
}

/// The buckets of some keys, and the database's clock when they were read.
#[derive(Debug)]
pub struct Buckets {
    pub now: Micros,
    pub found: HashMap<LimitKey, Bucket>,
}

pub async fn buckets(db: &mut Db, keys: &[&LimitKey]) -> Result<Buckets> {
    let (now, keys, times, intervals): (Micros, Vec<String>, Vec<Micros>, Vec<Micros>) = sqlx::query_as(
        "select (extract(epoch from clock_timestamp()) * 1e6)::bigint, coalesce(array_agg(key), '{}'),
                coalesce(array_agg(paid_until), '{}'), coalesce(array_agg(token_interval), '{}')
         from ackwell.limit_buckets where key = any($1)",
    )
    .bind(column(keys, |key| key.as_str()))
    .fetch_one(db)
    .await?;
    let buckets = times.into_iter().zip(intervals).map(|(paid_until, interval)| Bucket { paid_until, interval });
    Ok(Buckets { now, found: keys.into_iter().map(LimitKey::from).zip(buckets).collect() })
}

/// Their limits must be locked.
pub async fn save_buckets(db: &mut Db, buckets: &[(&LimitKey, Bucket)]) -> Result<()> {
    if buckets.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.limit_buckets select * from unnest($1::text[], $2::bigint[], $3::bigint[])
         on conflict (key) do update set paid_until = excluded.paid_until, token_interval = excluded.token_interval",
    )
    .bind(column(buckets, |(key, _)| key.as_str()))
    .bind(column(buckets, |(_, bucket)| bucket.paid_until))
    .bind(column(buckets, |(_, bucket)| bucket.interval))
    .execute(db)
    .await?;
    Ok(())
}

/// Opens the gates of the `freed` keys, whose permits have ended. It also takes back the tokens of commands that never
/// started, each named by the bucket that it left, unless a later one has been given out.
///
/// If the limits are locked, it does nothing. The gates then open by themselves a little later, and the tokens are lost.
pub async fn give_back(db: &mut Db, freed: &[&LimitKey], unused: &[(LimitKey, Bucket)]) -> Result<()> {
    let mut tx = db.begin_with("begin; set local synchronous_commit = off").await?;
    if !lock(&mut tx, freed.iter().map(|key| key.limit())).await? {
        return Ok(());
    }
    let opened: Vec<Group> = sqlx::query_as(
        "with refunded as (
             update ackwell.limit_buckets b set paid_until = b.paid_until - b.token_interval
             from unnest($2::text[], $3::bigint[]) as unused (key, paid_until)
             where b.key between unused.key and unused.key and b.paid_until = unused.paid_until returning b.key
         ), opened as (
             update ackwell.limit_gates set opens_at = now()
             where blocked_on = any($1) and opens_at > now()
               and (until is null or blocked_on = any(array(select key from refunded)))
             returning type_key, class)
         select distinct * from opened",
    )
    .bind(column(freed, |key| key.as_str()))
    .bind(column(unused, |(key, _)| key.as_str()))
    .bind(column(unused, |(_, bucket)| bucket.paid_until))
    .fetch_all(&mut *tx)
    .await?;
    notify::runnable(&mut tx, &column(&opened, |group| group.gated())).await?;
    Ok(tx.commit().await?)
}

/// How many commands of these types are in a worker's pool, counted up to `most`.
pub async fn pool_size(db: &mut Db, worker: Uuid, types: &[i64], most: usize) -> Result<usize> {
    let statement = "select count(*) from (select from ackwell.command_queue where pool = $1 and type_key = any($2) limit $3) pooled";
    let size: i64 = sqlx::query_scalar(statement).bind(worker).bind(types).bind(most as i64).fetch_one(db).await?;
    Ok(size.unsigned_abs() as usize)
}
