//! The whole fleet in a few numbers, now and over time.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::limit::Limit;
use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, Connection, FromRow, PgTransaction};

use crate::{
    Db, Result,
    limits::OfType,
    outbox::{self, Blocked},
    session::ORDINARY_PLANS,
};

#[derive(Clone, Debug, FromRow)]
pub struct Reading {
    pub at: DateTime<Utc>,
    pub workers: i64,
    pub waiting: i64,
    /// The waiting commands that are neither delayed into the future nor held back.
    pub backlog: i64,
    pub delayed: i64,
    /// The waiting commands behind a failed one that holds back their aggregate.
    pub held_back: i64,
    pub running: i64,
    /// Failed commands that hold back their aggregates.
    pub held: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    pub rejected: i64,
    /// These four include what has since expired or been restarted.
    pub ever_completed: i64,
    pub ever_failed: i64,
    pub ever_canceled: i64,
    pub ever_rejected: i64,
    pub permits_in_use: i64,
    /// The caller fills these two in, as they depend on the caller's own settings.
    #[sqlx(skip)]
    pub permit_limit: usize,
    #[sqlx(skip)]
    pub limits: Vec<Limit>,
    /// The permits that are held, by the name of their limit.
    #[sqlx(json)]
    pub permits: HashMap<String, i64>,
    #[sqlx(json)]
    pub due_by_type: Vec<OfType>,
    /// The longest that a command has waited for a worker or a handler. Waits that are by design do not count: for a
    /// pause, a due time, a retry, its turn in the aggregate, or a limit.
    pub oldest_waiting_seconds: f64,
    /// Ten at most of each, by name: types with a backlog that no live worker has a handler for, or can reach it.
    pub unhandled_types: Vec<String>,
    pub unreachable_types: Vec<String>,
    pub paused_types: Vec<String>,
    pub unresolved_failures: i64,
    /// Messages that are due to be sent.
    pub outbox: i64,
    #[sqlx(skip)]
    pub blocked: Vec<Blocked>,
}

impl Reading {
    /// Whether a command has waited for a worker or a handler for longer than `least`.
    pub fn is_stalled(&self, least: Duration) -> bool {
        self.oldest_waiting_seconds > least.as_secs_f64()
    }

    /// The destinations that have been blocked for longer than `least`.
    pub fn blocked_for(&self, least: Duration) -> impl Iterator<Item = &Blocked> {
        self.blocked.iter().filter(move |blocked| blocked.seconds > least.as_secs_f64())
    }
}

/// A command queue is counted up to this length, and sampled beyond it.
const COUNTED_ROWS: i64 = 50_000;

/// The rows of the queue, each with the number of rows that it stands for.
const WHOLE: &str = "select *, 1::float8 as weight from ackwell.command_queue";

/// As [`WHOLE`], from a sample of `$1` percent. What must not be missed comes through indexes: the commands that
/// workers hold, those that hold back their aggregates, and the first of each type that can be claimed.
const SAMPLED: &str = "select *, 100 / $1::float8 as weight
    from ackwell.command_queue tablesample system ($1::float8::float4) repeatable (0)
    where worker is null and state <> 'held'
    union all select *, 1 from ackwell.command_queue where worker is not null
    union all select q.*, 1
    from (select seq from ackwell.command_outcomes where status = 'Failed' order by seq desc limit $2) failed,
         lateral (select * from ackwell.command_queue where seq = failed.seq offset 0) q
    where q.state = 'held' and q.worker is null
    union all select q.*, 1
    from ackwell.command_types t, unnest('{-16, -15, 0, 1, 2, 3, 4, 16, 17}'::smallint[]) as wanted,
         lateral (select * from ackwell.command_queue
                  where type_key = t.key and gate = 0 and class = wanted and available_at is not null
                  order by tenant_key, available_at limit 1) q
    where q.worker is null";

/// A transaction with the ordinary planning that [`read`] needs, on any connection.
pub async fn begin(db: &mut Db) -> Result<PgTransaction<'_>> {
    Ok(db.begin_with(AssertSqlSafe(format!("begin read only; {ORDINARY_PLANS}"))).await?)
}

/// In a long queue, the numbers of waiting commands are estimates.
pub async fn read(db: &mut Db) -> Result<Reading> {
    // The statistics lag behind a queue that has drained, so the rows themselves must agree.
    let percent: Option<f64> = sqlx::query_scalar(
        "select case when reltuples > $1 and exists (select from ackwell.command_queue offset $1)
                     then 100 * $1 / reltuples::float8 end
         from pg_class where oid = 'ackwell.command_queue'::regclass",
    )
    .bind(COUNTED_ROWS)
    .fetch_one(&mut *db)
    .await?;
    let rows = if percent.is_some() { SAMPLED } else { WHOLE };
    let statement = format!(
        "with weighed as materialized (
             select type_key, lane, state, class, gate, queued_at, available_at, due_at, weight from ({rows}) every_column
         ), holds as materialized (
             select lane from weighed where state = 'held' and lane is not null
         ), queued as (
             select type_key, coalesce(sum(weight) filter (where state not in ('running', 'held')), 0) as waiting,
                    coalesce(sum(weight) filter (where state not in ('running', 'held', 'parked') and queued_at <= now()
                                                       and not is_behind), 0) as backlog,
                    coalesce(sum(weight) filter (where state not in ('running', 'held') and not is_behind
                                                       and (queued_at > now() or state = 'parked')), 0) as delayed,
                    coalesce(sum(weight) filter (where state not in ('running', 'held') and is_behind), 0) as held_back,
                    sum(weight) filter (where state not in ('running', 'held') and due_at is null) as due,
                    sum(weight * (class & 1)) filter (where state not in ('running', 'held') and due_at is null) as due_heavy,
                    count(*) filter (where state = 'running') as running, count(*) filter (where state = 'held') as held,
                    min(available_at) as claimable_since,
                    min(available_at) filter (where class & 1 = 0 and gate = 0) as ordinary_since,
                    min(queued_at) filter (where state = 'unreachable') as unreachable_since
             from (select *, coalesce(lane in (select lane from holds), false) as is_behind from weighed) marked
             group by type_key
         ), permits as materialized (
             select split_part(permit, ':', 2) as name, count(distinct permit)
             from ackwell.command_queue, unnest(permits) as permit where permits is not null group by 1
         ), live as materialized (
             select handlers, unreachable, limits from ackwell.workers where alive_until > now()
         ), types as materialized (
             select q.*, left(t.name, 200) as name, coalesce(t.paused, false) as paused, served.*
             from queued q left join ackwell.command_types t on t.key = q.type_key
             cross join lateral (
                 select count(*) > 0 as handled, coalesce(bool_or(t.name <> all(unreachable)), false) as reachable,
                        coalesce(bool_or(limits @> jsonb_build_array(jsonb_build_object('types', array[t.name]))), false)
                            as is_limited
                 from live where t.name = any(handlers)) served
         )
         select now() as at, (select count(*) from live) as workers, totals.*, ended.*,
                coalesce((select count from permits where name = 'heavy'), 0) as permits_in_use,
                (select coalesce(jsonb_object_agg(name, count), '{{}}') from permits) as permits,
                to_jsonb(array(select jsonb_build_object('type_key', type_key, 'all', due::bigint, 'heavy', due_heavy::bigint)
                               from queued where due > 0)) as due_by_type,
                array(select name from types where backlog > 0 and not paused and not handled and name is not null
                      order by 1 limit 10) as unhandled_types,
                array(select name from types where backlog > 0 and not paused and handled and not reachable
                      order by 1 limit 10) as unreachable_types,
                array(select left(name, 200) from ackwell.command_types where paused order by 1 limit 10) as paused_types,
                (select coalesce(sum(count), 0)::bigint from ackwell.failure_totals
                 where status = 'unresolved') as unresolved_failures,
                (select count(*) from ackwell.outbox where available_at <= now())
                    + (select count(*) from ackwell.outbox where refusals > 0 and available_at > now()) as outbox
         from (select coalesce(sum(waiting), 0)::bigint as waiting, coalesce(sum(backlog), 0)::bigint as backlog,
                      coalesce(sum(delayed), 0)::bigint as delayed,
                      -- A sample can miss a few commands behind a hold, so those are also counted through the index.
                      greatest(sum(held_back)::bigint, (
                          select count(*) from (
                              select from holds, lateral (select from ackwell.command_queue q
                                                          where q.lane = holds.lane and state <> 'held' offset 0) behind
                              limit {COUNTED_ROWS}) counted)) as held_back,
                      coalesce(sum(running), 0)::bigint as running, coalesce(sum(held), 0)::bigint as held,
                      extract(epoch from now() - least(now(), min(least(
                          case when not reachable then claimable_since when not is_limited then ordinary_since end,
                          unreachable_since
                      )) filter (where not paused)))::float8 as oldest_waiting_seconds
               from types) totals,
              (select coalesce(sum(count) filter (where status = 'Completed'), 0)::bigint as completed,
                      coalesce(sum(count) filter (where status = 'Failed'), 0)::bigint as failed,
                      coalesce(sum(count) filter (where status = 'Canceled'), 0)::bigint as canceled,
                      coalesce(sum(count) filter (where status = 'Rejected'), 0)::bigint as rejected,
                      coalesce(sum(count) filter (where status like '%Rejected'), 0)::bigint as ever_rejected,
                      coalesce(sum(count) filter (where status like '%Completed'), 0)::bigint as ever_completed,
                      coalesce(sum(count) filter (where status like '%Failed'), 0)::bigint as ever_failed,
                      coalesce(sum(count) filter (where status like '%Canceled'), 0)::bigint as ever_canceled
               from ackwell.command_tally) ended"
    );
    let mut query = sqlx::query_as(AssertSqlSafe(statement));
    if let Some(percent) = percent {
        query = query.bind(percent).bind(COUNTED_ROWS);
    }
    let reading = query.fetch_one(&mut *db).await?;
    Ok(Reading { blocked: outbox::blocked(db).await?, ..reading })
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
