//! Renews leases, and takes over those that have lapsed.

use std::time::Duration;

use sqlx::FromRow;

use super::{LeaseId, Seq};
use crate::{Db, Result, column};

/// What one renewal found. A lease that is in neither of the first two lists is lost.
#[derive(Debug, FromRow)]
pub struct Renewal {
    /// Indexes, from 1, into the leases that were given.
    pub renewed: Vec<i64>,
    /// Those that are still the worker's, renewed or skipped because they were locked.
    pub held: Vec<i64>,
    pub cancel_requested: Vec<i64>,
}

/// Renews leases in one statement, and waits for no lock.
pub async fn renew(db: &mut Db, leases: &[LeaseId], grace: Duration) -> Result<Renewal> {
    Ok(sqlx::query_as(
        "with held as materialized (
             select h.*, q.cancel_requested from unnest($1::bigint[], $2::bigint[]) with ordinality as h (seq, epoch, n)
             cross join lateral (
                 select cancel_requested from ackwell.command_queue where seq = h.seq and epoch = h.epoch limit 1) q
         ), free as materialized (
             select held.* from held cross join lateral (
                 select from ackwell.command_queue where seq = held.seq and epoch = held.epoch for update skip locked) q
         ), renewed as (
             update ackwell.command_queue q set lease_until = now() + make_interval(secs => $3)
             from free where q.seq between free.seq and free.seq returning free.n
         )
         select array(select n from renewed) as renewed, array(select n from held) as held,
                array(select n from held where cancel_requested) as cancel_requested",
    )
    .bind(column(leases, |lease| lease.seq))
    .bind(column(leases, |lease| lease.epoch))
    .bind(grace.as_secs_f64())
    .fetch_one(db)
    .await?)
}

/// Stores each command's progress, which is JSON.
pub async fn save_progress(db: &mut Db, reports: &[(LeaseId, String)]) -> Result<()> {
    sqlx::query(
        "with free as materialized (
             select r.* from unnest($1::bigint[], $2::bigint[], $3::text[]) as r (seq, epoch, progress)
             cross join lateral (
                 select from ackwell.command_queue where seq = r.seq and epoch = r.epoch for update skip locked) q)
         update ackwell.command_queue q set progress = free.progress from free where q.seq between free.seq and free.seq",
    )
    .bind(column(reports, |(lease, _)| lease.seq))
    .bind(column(reports, |(lease, _)| lease.epoch))
    .bind(column(reports, |(_, progress)| progress.as_str()))
    .execute(db)
    .await?;
    Ok(())
}

/// Makes commands whose leases have lapsed available again, which fences their holders out and frees their permits.
/// Returns the old leases, and which of their commands were asked to cancel.
pub async fn take_over_lapsed(db: &mut Db, limit: i64) -> Result<(Vec<LeaseId>, Vec<Seq>)> {
    let rows: Vec<(Seq, super::Epoch, bool)> = sqlx::query_as(
        "with lapsed as materialized (
             select seq, epoch, worker, lane, run_length, started_at, cancel_requested, state = 'running' as ran,
                    state = 'running' and class >= 2 as crashed
             from ackwell.command_queue where worker is not null and lease_until < now()
             limit $1 for update skip locked
         ), freed as (
             update ackwell.command_queue q
             set worker = null, epoch = null, lease_until = null, permit = null, permit_slot = null, progress = null,
                 state = 'ready', available_at = q.queued_at, run_length = 0, solo = q.solo or q.permit is not null,
                 lapses = q.lapses + l.ran::int, crashes = q.crashes + l.crashed::int,
                 class = case when q.lapses + l.ran::int >= 2 then q.class | 2::smallint else q.class end
             from lapsed l where q.seq between l.seq and l.seq
         ), followers as (
             update ackwell.command_queue set solo = true where seq = any(array(
                 select f.seq from lapsed l cross join lateral (
                     select seq from ackwell.command_queue where lane = l.lane and position > 0
                     order by position limit l.run_length for update skip locked) f))
         ), runs as (
             insert into ackwell.command_runs (seq, started_at, worker, host, outcome)
             select seq, started_at, worker, (select host from ackwell.workers where id = l.worker),
                    case when crashed then 'Crashed' else 'Lapsed' end
             from lapsed l where ran
         )
         select seq, epoch, cancel_requested from lapsed",
    )
    .bind(limit)
    .fetch_all(db)
    .await?;
    let canceled = rows.iter().filter(|(.., cancel)| *cancel).map(|(seq, ..)| *seq).collect();
    Ok((column(&rows, |&(seq, epoch, _)| LeaseId { seq, epoch }), canceled))
}

/// Ends the open transactions of these leases, whose locks would block the next run.
pub async fn end_transactions(db: &mut Db, leases: &[LeaseId]) -> Result<()> {
    sqlx::query(
        "select pg_terminate_backend(pid) from pg_stat_activity
         where datname = current_database() and application_name = any($1)",
    )
    .bind(column(leases, |lease| lease.tag()))
    .execute(db)
    .await?;
    Ok(())
}
