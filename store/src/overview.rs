//! The whole fleet in a few numbers, now and over time.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use crate::{Db, Result};

#[derive(Clone, Debug, FromRow)]
pub struct Reading {
    pub at: DateTime<Utc>,
    pub workers: i64,
    pub waiting: i64,
    /// The waiting commands that are not delayed into the future.
    pub backlog: i64,
    pub running: i64,
    /// Failed commands that hold back their aggregates.
    pub held: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    /// These three include what has since expired or been restarted.
    pub ever_completed: i64,
    pub ever_failed: i64,
    pub ever_canceled: i64,
    pub permits_in_use: i64,
    /// The longest that a command has waited for a worker or a handler. Waits that are by design do not count: for a
    /// pause, a due time, a retry, its turn in the aggregate, or a heavy permit.
    pub oldest_waiting_seconds: f64,
    /// Ten at most of each, by name: types with a backlog that no live worker has a handler for, or can reach it.
    pub unhandled_types: Vec<String>,
    pub unreachable_types: Vec<String>,
    pub paused_types: Vec<String>,
    pub unresolved_failures: i64,
    /// Messages that are due to be sent.
    pub outbox: i64,
}

/// Reads the command queue and the outbox whole, so it is not for a bookkeeping connection.
pub async fn read(db: &mut Db) -> Result<Reading> {
    Ok(sqlx::query_as(
        "with queued as (
             select type_key, count(*) filter (where state not in ('running', 'held')) as waiting,
                    count(*) filter (where state not in ('running', 'held') and queued_at <= now()) as backlog,
                    count(*) filter (where state = 'running') as running, count(*) filter (where state = 'held') as held,
                    min(available_at) as claimable_since,
                    min(available_at) filter (where class & 1 = 0) as ordinary_since,
                    min(queued_at) filter (where state = 'unreachable') as unreachable_since
             from ackwell.command_queue group by type_key
         ), live as materialized (
             select handlers, unreachable from ackwell.workers where alive_until > now()
         ), types as materialized (
             select q.*, left(t.name, 200) as name, coalesce(t.paused, false) as paused, served.*
             from queued q left join ackwell.command_types t on t.key = q.type_key
             cross join lateral (
                 select count(*) > 0 as handled, coalesce(bool_or(t.name <> all(unreachable)), false) as reachable
                 from live where t.name = any(handlers)) served
         )
         select now() as at, (select count(*) from live) as workers, totals.*, ended.*,
                (select count(distinct (permit, permit_slot)) from ackwell.command_queue
                 where permit is not null and permit_slot is not null) as permits_in_use,
                array(select name from types where backlog > 0 and not paused and not handled and name is not null
                      order by 1 limit 10) as unhandled_types,
                array(select name from types where backlog > 0 and not paused and handled and not reachable
                      order by 1 limit 10) as unreachable_types,
                array(select left(name, 200) from ackwell.command_types where paused order by 1 limit 10) as paused_types,
                (select coalesce(sum(count), 0)::bigint from ackwell.failure_totals
                 where status = 'unresolved') as unresolved_failures,
                (select count(*) from ackwell.outbox where available_at <= now()) as outbox
         from (select coalesce(sum(waiting), 0)::bigint as waiting, coalesce(sum(backlog), 0)::bigint as backlog,
                      coalesce(sum(running), 0)::bigint as running, coalesce(sum(held), 0)::bigint as held,
                      extract(epoch from now() - least(now(), min(least(
                          case when reachable then ordinary_since else claimable_since end, unreachable_since
                      )) filter (where not paused)))::float8 as oldest_waiting_seconds
               from types) totals,
              (select coalesce(sum(count) filter (where status = 'Completed'), 0)::bigint as completed,
                      coalesce(sum(count) filter (where status = 'Failed'), 0)::bigint as failed,
                      coalesce(sum(count) filter (where status = 'Canceled'), 0)::bigint as canceled,
                      coalesce(sum(count) filter (where status like '%Completed'), 0)::bigint as ever_completed,
                      coalesce(sum(count) filter (where status like '%Failed'), 0)::bigint as ever_failed,
                      coalesce(sum(count) filter (where status like '%Canceled'), 0)::bigint as ever_canceled
               from ackwell.command_tally) ended",
    )
    .fetch_one(db)
    .await?)
}

/// Keeps a reading for the charts, with what others have counted, and drops samples older than `kept_for`.
pub async fn record(
    db: &mut Db,
    reading: &Reading,
    queued: Option<i64>,
    overdue_timeouts: i64,
    kept_for: Duration,
) -> Result<()> {
    sqlx::query(
        "with expired as (
             delete from ackwell.samples where at = any(array(
                 select at from ackwell.samples where at < now() - make_interval(secs => $10) order by at limit 1000)))
         insert into ackwell.samples (at, ever_completed, ever_failed, backlog, queued, running, permits_in_use,
                                      unresolved_failures, overdue_timeouts)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9) on conflict do nothing",
    )
    .bind(reading.at)
    .bind(reading.ever_completed)
    .bind(reading.ever_failed)
    .bind(reading.backlog)
    .bind(queued)
    .bind(reading.running)
    .bind(reading.permits_in_use)
    .bind(reading.unresolved_failures)
    .bind(overdue_timeouts)
    .bind(kept_for.as_secs_f64())
    .execute(db)
    .await?;
    Ok(())
}

/// The samples of one step of time: what ended since the step before, and the highest of each gauge.
#[derive(Debug, FromRow)]
pub struct Step {
    pub at: DateTime<Utc>,
    pub seconds: f64,
    pub completed: i64,
    pub failed: i64,
    pub backlog: i64,
    pub queued: Option<i64>,
    pub running: i64,
    pub permits_in_use: i64,
    pub unresolved_failures: i64,
    pub overdue_timeouts: i64,
}

/// The last `range`, oldest first. Steps are counted from a fixed time, so that a chart keeps its shape as it moves.
pub async fn steps(db: &mut Db, range: Duration, step: Duration) -> Result<Vec<Step>> {
    Ok(sqlx::query_as(
        "with changes as (
             select *, at - lag(at) over by_time as took, ever_completed - lag(ever_completed) over by_time as completed,
                    ever_failed - lag(ever_failed) over by_time as failed
             from ackwell.samples
             where at >= coalesce((select max(at) from ackwell.samples where at <= now() - make_interval(secs => $1)),
                                  '-infinity')
             window by_time as (order by at))
         select max(at) as at, coalesce(extract(epoch from sum(took)), 0)::float8 as seconds,
                greatest(sum(completed), 0)::bigint as completed, greatest(sum(failed), 0)::bigint as failed,
                max(backlog) as backlog, max(queued) as queued, max(running) as running,
                max(permits_in_use) as permits_in_use, max(unresolved_failures) as unresolved_failures,
                max(overdue_timeouts) as overdue_timeouts
         from changes where at > now() - make_interval(secs => $1)
         group by floor(extract(epoch from at)::float8 / $2) order by 1",
    )
    .bind(range.as_secs_f64())
    .bind(step.as_secs_f64())
    .fetch_all(db)
    .await?)
}
