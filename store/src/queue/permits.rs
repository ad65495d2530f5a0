//! What the fleet's limits have given out: permits to run, and tokens to start.
//!
//! A permit is written on a leased row, so it lives and ends with the lease. Several rows of one worker may have the same
//! permit. The worker then runs them one after another, and the permit is never idle between two commands.

use std::{
    collections::{HashMap, HashSet},
    fmt,
};

use ackwell_messages::{
    limit::LimitKey,
    rate::{Bucket, Micros},
    text,
};
use sqlx::types::Json;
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

/// Keeps others from taking anything of these limits until the transaction ends, and reads their use. If another worker
/// has one of them locked for over 100 ms, it returns `None`, and the transaction must be rolled back.
///
/// With `count_silent`, the limits of workers that have not reported in count too.
pub async fn lock_limits(db: &mut Db, names: &[&str], worker: Uuid, count_silent: bool) -> Result<Option<Usage>> {
    let mut buckets = column(names, |name| locks::bucket(text::short_key(name)));
    buckets.sort_unstable();
    let lock = sqlx::query(
        "select count(pg_advisory_xact_lock($1, bucket)) from unnest($2::int[]) bucket
         where (select set_config('lock_timeout', '100ms', true)) is not null",
    );
    match lock.bind(locks::LIMITS).bind(buckets).execute(&mut *db).await {
        Err(error) if sqlstate(&error).as_deref() == Some("55P03") => return Ok(None),
        locked => locked?,
    };
    let (Json(limits), permits, is_own, _): (Json<FleetLimits>, Vec<String>, Vec<bool>, String) = sqlx::query_as(
        "select ackwell.limits($3), coalesce(array_agg(permit), '{}'), coalesce(array_agg(worker = $2), '{}'),
                set_config('lock_timeout', '0', true)
         from (select unnest(permits) as permit, worker from ackwell.command_queue where permits is not null) held
         where split_part(permit, ':', 2) = any($1)",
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

/// What may have given gates' commands room.
#[derive(Debug, Default)]
pub struct Returns {
    /// The keys whose permits have ended.
    pub freed: HashSet<LimitKey>,
    /// Other workers' permits, because of which a claim has closed gates. One that ended during that claim found the gates
    /// open, so it is looked for again once they are closed.
    pub in_the_way: Vec<Permit>,
    /// The tokens of commands that never started, each named by the bucket that it left.
    pub unused: Vec<(LimitKey, Bucket)>,
}

impl Returns {
    pub fn is_empty(&self) -> bool {
        self.freed.is_empty() && self.in_the_way.is_empty() && self.unused.is_empty()
    }
}

/// Takes back the unused tokens, unless later ones have been given out, and opens the gates that may have room now. It
/// waits for no lock.
pub async fn give_back(db: &mut Db, Returns { freed, in_the_way, unused }: &Returns) -> Result<()> {
    let opened: Vec<Group> = sqlx::query_as(
        "with refunded as (
             update ackwell.limit_buckets set paid_until = paid_until - token_interval where key = any(array(
                 select b.key from unnest($2::text[], $3::bigint[]) as unused (key, paid_until) cross join lateral (
                     select key from ackwell.limit_buckets where key = unused.key and paid_until = unused.paid_until
                     for update skip locked) b))
             returning key
         ), gone as (
             select unnest($4::text[]) as permit
             except select unnest(permits) from ackwell.command_queue where permits is not null and cardinality($4) > 0
         ), keys as materialized (
             select array(select key from refunded) as refunded,
                    $1::text[] || array(select substr(permit, strpos(permit, ':') + 1) from gone) as freed
         ), opened as (
             update ackwell.limit_gates set opens_at = now() where id = any(array(
                 select g.id from keys cross join lateral (
                     select id from ackwell.limit_gates where blocked_on = any(freed || refunded) and opens_at > now()
                       and (until is null or blocked_on = any(refunded)) for update skip locked) g))
             returning type_key, class)
         select distinct * from opened",
    )
    .bind(Vec::from_iter(freed.iter().map(LimitKey::as_str)))
    .bind(column(unused, |(key, _)| key.as_str()))
    .bind(column(unused, |(_, bucket)| bucket.paid_until))
    .bind(column(in_the_way, Permit::to_string))
    .fetch_all(&mut *db)
    .await?;
    notify::runnable(db, &column(&opened, |group| group.gated())).await
}

/// How many commands of these types are in a worker's pool, counted up to `most`.
pub async fn pool_size(db: &mut Db, worker: Uuid, types: &[i64], most: usize) -> Result<usize> {
    let statement = "select count(*) from (select from ackwell.command_queue where pool = $1 and type_key = any($2) limit $3) pooled";
    let size: i64 = sqlx::query_scalar(statement).bind(worker).bind(types).bind(most as i64).fetch_one(db).await?;
    Ok(size.unsigned_abs() as usize)
}
