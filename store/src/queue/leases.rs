//! Renews leases, and takes over those that have expired.

use std::time::Duration;

use ackwell_messages::text;
use sqlx::FromRow;
use uuid::Uuid;

use super::{End, Group, Lane, LeaseId, Seq, Step};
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
pub async fn renew(db: &mut Db, leases: &[LeaseId], lease_duration: Duration) -> Result<Renewal> {
    Ok(sqlx::query_as(
        "with held as materialized (
             select h.*, q.cancel_requested from unnest($1::bigint[], $2::bigint[]) with ordinality as h (seq, epoch, n)
             cross join lateral (
                 select cancel_requested from ackwell.command_queue where seq = h.seq and epoch = h.epoch limit 1) q
         ), free as materialized (
             select held.* from held cross join lateral (
                 select from ackwell.command_queue where seq = held.seq and epoch = held.epoch
                 for no key update skip locked) q
         ), renewed as (
             update ackwell.command_queue q set lease_until = now() + make_interval(secs => $3)
             from free where q.seq between free.seq and free.seq returning free.n
         )
         select array(select n from renewed) as renewed, array(select n from held) as held,
                array(select n from held where cancel_requested) as cancel_requested",
    )
    .bind(column(leases, |lease| lease.seq))
    .bind(column(leases, |lease| lease.epoch))
    .bind(lease_duration.as_secs_f64())
    .fetch_one(db)
    .await?)
}

/// Whether the lease stands, with no request to cancel.
pub async fn is_held(db: &mut Db, lease: LeaseId) -> Result<bool> {
    let statement =
        "select exists (select from ackwell.command_queue where seq = $1 and epoch = $2 and not cancel_requested)";
    Ok(sqlx::query_scalar(statement).bind(lease.seq).bind(lease.epoch).fetch_one(db).await?)
}

impl LeaseId {
    /// The text by which another process proves that it holds this lease. `ackwell.complete` explains its form.
    pub fn token(self) -> String {
        format!("{}.{}", self.seq.0, text::key(&format!("{}.{}", self.seq.0, self.epoch.0)).simple())
    }
}

/// Stores the progress of the command that a [token](LeaseId::token) is for. Returns false if its lease has ended or a
/// cancel was requested.
pub async fn save_progress(db: &mut Db, token: &str, progress: &str) -> Result<bool> {
    let mut parts = token.split('.');
    let (seq, proof) = (parts.next().and_then(|it| it.parse().ok()), parts.next().and_then(|it| it.parse().ok()));
    let Some((seq, proof)): Option<(i64, Uuid)> = seq.zip(proof) else { return Ok(false) };
    let statement = "update ackwell.command_queue set state = 'running', progress = $3
                     where seq = $1 and ackwell.key(seq || '.' || epoch) = $2 and not cancel_requested";
    Ok(sqlx::query(statement).bind(seq).bind(proof).bind(progress).execute(db).await?.rows_affected() > 0)
}

/// Word that a command is running.
#[derive(Clone, Debug)]
pub struct Activity {
    pub lease: LeaseId,
    /// JSON
    pub progress: Option<String>,
}

/// Shows the commands as running, with their progress. It waits for no lock, and returns the commands that it saved.
pub async fn save_activity(db: &mut Db, reports: &[Activity]) -> Result<Vec<Seq>> {
    Ok(sqlx::query_scalar(
        "with free as materialized (
             select r.* from unnest($1::bigint[], $2::bigint[], $3::text[]) as r (seq, epoch, progress)
             cross join lateral (
                 select from ackwell.command_queue where seq = r.seq and epoch = r.epoch for no key update skip locked) q)
         update ackwell.command_queue q set state = 'running', progress = coalesce(free.progress, q.progress)
         from free where q.seq between free.seq and free.seq returning q.seq",
    )
    .bind(column(reports, |report| report.lease.seq))
    .bind(column(reports, |report| report.lease.epoch))
    .bind(column(reports, |report| report.progress.as_deref()))
    .fetch_all(db)
    .await?)
}

/// Up to `limit` leases that have expired. One whose command was asked to cancel comes with the step that ends it.
pub async fn expired(db: &mut Db, limit: i64) -> Result<Vec<(LeaseId, Option<Step>)>> {
    let rows: Vec<(Seq, super::Epoch, Option<Lane>, bool)> = sqlx::query_as(
        "select seq, epoch, lane, cancel_requested from ackwell.command_queue
         where worker is not null and lease_until < now() limit $1",
    )
    .bind(limit)
    .fetch_all(db)
    .await?;
    let cancel = |seq, epoch, lane| Step { fence: Some(epoch), ..Step::new(seq, lane, End::Canceled { token: None }) };
    Ok(column(&rows, |&(seq, epoch, lane, canceled)| {
        (LeaseId { seq, epoch }, canceled.then(|| cancel(seq, epoch, lane)))
    }))
}

/// Makes the commands of expired leases available again, which fences their holders out and frees their permits. It
/// leaves those that have a receipt or were asked to cancel, as they must not start again. Returns the group of each
/// command that it took over.
///
/// A command whose lease has expired twice while it ran is a possible poison message. Its group is half the size of the
/// one that it went down with, so each death clears half of the innocent. Only a death in a group of one is a crash.
pub async fn take_over(db: &mut Db, leases: &[LeaseId], lease_duration: Duration) -> Result<Vec<Group>> {
    // In a statement of its own, so that the next one sees every receipt that was written before the locks.
    let locked: Vec<Seq> = sqlx::query_scalar(
        "select seq from ackwell.command_queue where seq = any($1) and lease_until < now() and not cancel_requested
         for update skip locked",
    )
    .bind(column(leases, |lease| lease.seq))
    .fetch_all(&mut *db)
    .await?;
    Ok(sqlx::query_as(
        "with expired as materialized (
             select seq, worker, lane, era, run_length, started_at, state = 'running' as ran,
                    state = 'running' and lapses >= 1 as is_suspect,
                    state = 'running' and class & 2 = 2 and coalesce(group_size, 1) = 1 as crashed
             from ackwell.command_queue q
             where seq = any($1) and (select true from ackwell.command_receipts where seq = q.seq) is null
         ), groups as materialized (
             -- The leases of one worker expire at different times, so some may have been taken over already.
             select worker,
                    (select count(*) from ackwell.command_queue where worker = w.worker and state = 'running' and lapses >= 1)
                    + (select count(*) from ackwell.command_runs r
                       where worker = w.worker and outcome <> 'Failed' and ended_at > now() - make_interval(secs => $2)
                         and (select class & 2 = 2 and worker is distinct from w.worker
                              from ackwell.command_queue where seq = r.seq)) as size
             from (select distinct worker from expired where is_suspect) w
         ), freed as (
             update ackwell.command_queue q
             set worker = null, epoch = null, lease_until = null, permits = null, progress = null,
                 state = 'ready', available_at = q.queued_at, is_put_back = true, run_length = 0, solo = true,
                 lapses = q.lapses + e.ran::int, crashes = q.crashes + e.crashed::int,
                 class = case when e.is_suspect then q.class | 2::smallint else q.class end,
                 group_size = case when e.crashed then 1
                                   when e.is_suspect
                                   then (least(q.group_size, (select size from groups where worker = e.worker)) + 1) / 2
                                   else q.group_size end
             from expired e where q.seq between e.seq and e.seq returning q.type_key, q.class
         ), followers as (
             update ackwell.command_queue set solo = true where seq = any(array(
                 select f.seq from expired e cross join lateral (
                     select seq from ackwell.command_queue where lane = e.lane and era = e.era and position > 0
                     order by position limit e.run_length for update skip locked) f))
         ), runs as (
             insert into ackwell.command_runs (seq, started_at, worker, host, outcome)
             select seq, started_at, worker, (select host from ackwell.workers where id = e.worker),
                    case when crashed then 'Crashed' else 'Lapsed' end
             from expired e where ran
         )
         select * from freed",
    )
    .bind(locked)
    .bind(lease_duration.as_secs_f64())
    .fetch_all(db)
    .await?)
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
