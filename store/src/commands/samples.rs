//! What the commands of each type came to over time. Outcomes are summed up after the fact, so commits pay nothing for it.

use std::time::Duration;

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use sqlx::FromRow;

use crate::{Db, Result};

/// A histogram has this many buckets for each doubling of the time.
pub const BUCKETS_PER_DOUBLING: f64 = 4.0;

/// Sums up each whole `interval` that has passed since the last call, and drops samples older than `kept_for`.
///
/// It stays two seconds behind, as an outcome is visible only once it has committed. After a long gap it leaves out the start of
/// that, so that the work has a bound.
pub async fn take(db: &mut Db, interval: Duration, kept_for: Duration) -> Result<()> {
    sqlx::query(
        "with span as materialized (
             select greatest(sampled_until, upto - greatest(interval '5 minutes', 2 * step)) as since, upto, step
             from ackwell.type_sampling, make_interval(secs => $1) as step,
                  date_bin(step, now() - interval '2 seconds', timestamptz 'epoch') as upto
             where only_row and upto > sampled_until for update of type_sampling
         ), advanced as (
             update ackwell.type_sampling set sampled_until = upto from span
         ), expired as (
             delete from ackwell.type_samples where ctid = any(array(
                 select ctid from ackwell.type_samples where at < now() - make_interval(secs => $2) order by at limit 10000))
         ), events as (
             select type_key, greatest(date_bin(step, ended_at, timestamptz 'epoch'), since) as at, status,
                    case when waited is not null then floor($3 * ln(greatest(waited * 1e6, 1)) / ln(2::float8)) end as wait,
                    case when ran is not null then floor($3 * ln(greatest(ran * 1e6, 1)) / ln(2::float8)) end as run
             from span, lateral (
                 select type_key, finished_at as ended_at, status, date_part('epoch', finished_at - started_at) as ran,
                        case when attempts = 1 then date_part('epoch', started_at - queued_at) end as waited
                 from ackwell.command_outcomes where finished_at >= since and finished_at < upto
                 union all
                 select (select ackwell.short_key(type) from ackwell.commands where seq = r.seq), ended_at, 'Attempt', null, null
                 from ackwell.command_runs r where outcome = 'Failed' and ended_at >= since and ended_at < upto offset 0) found
             where type_key is not null
         ), counted as (
             select type_key, at, status, wait, run, count(*) from events
             group by type_key, at, grouping sets (status, wait, run))
         insert into ackwell.type_samples
         select type_key, at, coalesce(sum(count) filter (where status <> 'Attempt'), 0),
                coalesce(sum(count) filter (where status = 'Completed'), 0),
                coalesce(sum(count) filter (where status = 'Failed'), 0),
                coalesce(sum(count) filter (where status = 'Attempt'), 0),
                coalesce(array_agg(wait) filter (where wait is not null), '{}'),
                coalesce(array_agg(count) filter (where wait is not null), '{}'),
                coalesce(array_agg(run) filter (where run is not null), '{}'),
                coalesce(array_agg(count) filter (where run is not null), '{}')
         from counted group by type_key, at on conflict do nothing",
    )
    .bind(interval.as_secs_f64())
    .bind(kept_for.as_secs_f64())
    .bind(BUCKETS_PER_DOUBLING)
    .execute(db)
    .await?;
    Ok(())
}

/// The migration describes the columns.
#[derive(Debug, Default, FromRow)]
pub struct Sample {
    pub at: DateTime<Utc>,
    pub ended: i32,
    pub completed: i32,
    pub failed: i32,
    pub failed_attempts: i32,
    pub wait_buckets: Vec<i16>,
    pub wait_counts: Vec<i32>,
    pub run_buckets: Vec<i16>,
    pub run_counts: Vec<i32>,
}

/// The time up to which outcomes have been summed up.
pub async fn sampled_until(db: &mut Db) -> Result<DateTime<Utc>> {
    Ok(sqlx::query_scalar("select sampled_until from ackwell.type_sampling").fetch_one(db).await?)
}

/// The samples of a type from this time on, oldest first.
pub async fn since(db: &mut Db, command_type: &str, since: DateTime<Utc>) -> Result<Vec<Sample>> {
    let query = sqlx::query_as("select * from ackwell.type_samples where type_key = $1 and at >= $2 order by at");
    Ok(query.bind(text::short_key(command_type)).bind(since).fetch_all(db).await?)
}
