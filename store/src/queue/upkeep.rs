//! What the passing of time does to commands.

use std::time::Duration;

use ackwell_messages::{Message, failure::Cause};
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use super::{Class, Fronts, Group, Lane, Seq, receipts::ABANDONED_AFTER};
use crate::{Db, Result, locks};

/// What there is for a worker to do, now and next.
#[derive(Debug, FromRow)]
pub struct Outlook {
    /// The groups that have a command to claim, as two columns.
    type_keys: Vec<i64>,
    classes: Vec<Class>,
    /// Those of its types that are paused.
    pub paused: Vec<i64>,
    /// How many heavy commands count against its pool.
    pub pool: i64,
    pub has_expired_lease: bool,
    pub has_abandoned_receipt: bool,
    pub has_due: bool,
    pub has_expired_command: bool,
    /// Seconds until the next command falls due or expires, a gate opens, or a lease could expire.
    pub next_in: Option<f64>,
    /// The earliest time at which a lease expires or a receipt was written, or the present if that is earlier.
    pub first_time: DateTime<Utc>,
    /// With a cursor: the commands that have been put back.
    #[sqlx(flatten)]
    pub put_back: Fronts,
}

impl Outlook {
    pub fn runnable(&self) -> impl Iterator<Item = Group> {
        self.type_keys.iter().zip(&self.classes).map(|(&type_key, &class)| Group { type_key, class })
    }
}

/// Looks at the queue for a worker with handlers for `types`. It also notes that those in `reachable` are served, and
/// takes back the crashes that were put down to this worker, which is evidently alive.
///
/// With the cursor `since`, it reads no index that every command passes through from its start. So it ignores earlier
/// leases and receipts, and lists only gated groups as runnable. Due times have no cursor, as they decide a lane's order.
pub async fn look(
    db: &mut Db,
    worker: Uuid,
    types: &[i64],
    reachable: &[i64],
    tick: Duration,
    since: Option<DateTime<Utc>>,
) -> Result<Outlook> {
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(format!(
        "with recursive served as (
             update ackwell.command_types set served_at = now() where key = any(array(
                 select key from ackwell.command_types
                 where key = any($3) and served_at < now() - make_interval(secs => $4) for update skip locked))
         ), blamed as materialized (
             select r.seq, r.id from ackwell.command_runs r where r.worker = $1 and r.outcome = 'Crashed'
             for update skip locked
         ), forgiven as (
             update ackwell.command_runs r set outcome = 'Lapsed' from blamed
             where r.seq between blamed.seq and blamed.seq and r.id = blamed.id
         ), in_queue as (
             update ackwell.command_queue q
             set crashes = greatest(0, crashes - (select count(*) from blamed where seq = q.seq))
             where seq = any(array(select seq from blamed))
         ), in_outcomes as (
             update ackwell.command_outcomes o
             set crashes = greatest(0, crashes - (select count(*) from blamed where seq = o.seq))
             where seq = any(array(select seq from blamed)) and status = 'Completed'
         ), own as materialized (
             select key from ackwell.command_types where key = any($2) and not paused
         ), claimable (key, class) as (
             select key, (-100)::smallint from own where $6::timestamptz is null
             union all
             select key, (select q.class from ackwell.command_queue q
                          where type_key = key and gate = 0 and q.class > claimable.class and available_at is not null
                          order by q.class limit 1)
             from claimable where class is not null
         ), gated (key, class, opens_at) as (
             select (-1)::bigint, 0::smallint, null::timestamptz
             union all
             select g.* from gated cross join lateral (
                 select g.type_key, g.class, g.opens_at from ackwell.limit_gates g
                 where (g.type_key, g.class) > (gated.key, gated.class) order by 1, 2, 3 limit 1) g
         ), own_gates as materialized (
             select * from gated where key = any(array(select key from own))
         ), runnable as materialized (
             select key, class from claimable where class > -100
             union all select key, class | 8::smallint from own_gates where opens_at <= now()
         ), times as materialized (
             select (select min(lease_until) from ackwell.command_queue where worker is not null
                       and lease_until between coalesce($6, '-infinity') and now() + make_interval(secs => $4)) as first_end,
                    (select min(written_at) from ackwell.command_receipts
                     where written_at >= coalesce($6, '-infinity')) as first_receipt,
                    (select due_at from ackwell.command_queue where due_at is not null order by due_at limit 1) as first_due,
                    (select expires_at from ackwell.command_queue where expires_at is not null and worker is null
                     order by expires_at limit 1) as first_expiry
         )
         select array(select key from runnable) as type_keys, array(select class from runnable) as classes,
                array(select key from ackwell.command_types where paused and key = any($2)) as paused,
                (select count(*) from ackwell.command_queue where pool = $1) as pool,
                coalesce(first_end < now(), false) as has_expired_lease, coalesce(first_due <= now(), false) as has_due,
                coalesce(first_expiry <= now(), false) as has_expired_command,
                coalesce(first_receipt < now() - make_interval(secs => $5), false) as has_abandoned_receipt,
                least(now(), first_end, first_receipt) as first_time, put_back.*,
                extract(epoch from (select min(at) from (select unnest(array[first_end, first_due, first_expiry])
                                                         union all select opens_at from own_gates) next (at)
                                    where at > now()) - now())::float8 as next_in
         from times, ({}) put_back",
        Fronts::of("$6 is not null and is_put_back and seq > 0")
    )))
    .bind(worker)
    .bind(types)
    .bind(reachable)
    .bind(tick.as_secs_f64())
    .bind(ABANDONED_AFTER.as_secs_f64())
    .bind(since)
    .fetch_one(db)
    .await?)
}

/// A command that no worker holds, and that fails with no run.
#[derive(Debug)]
pub struct Unleased {
    pub seq: Seq,
    pub lane: Option<Lane>,
    pub hold: bool,
    pub id: String,
    pub queue: String,
    pub message: Message,
    pub cause: Cause,
}

/// A command that has waited too long for a handler.
#[derive(Debug, FromRow)]
pub struct Unavailable {
    pub seq: Seq,
    pub lane: Option<Lane>,
    pub id: String,
    pub command_type: String,
    pub queue: String,
    pub hold_after_failure: bool,
    /// Why the handler could not be reached, if that was tried.
    pub note: Option<String>,
}

/// Unleased heads that have waited for `longest`, of types that no worker has served for that long. Their messages come
/// to about 16 MiB at most.
pub async fn unavailable(db: &mut Db, longest: Duration, limit: i64) -> Result<Vec<Unavailable>> {
    Ok(sqlx::query_as(
        "select seq, lane, c.id, command_type, c.queue, hold_after_failure, note
         from (select *, sum(size) over (order by seq) - size as bytes_before from (
                   select q.*, t.name as command_type, t.hold_after_failure or not t.registered as hold_after_failure
                   from ackwell.command_types t
                   cross join lateral (
                       select seq, lane, size, note from ackwell.command_queue q
                       where type_key = t.key and available_at is not null
                         and queued_at < now() - make_interval(secs => $1) and not cancel_requested
                       order by gate, class, tenant_key, available_at limit $2) q
                   where t.key >= 0 and not t.paused and t.served_at < now() - make_interval(secs => $1)
                     and not exists (select from ackwell.workers where alive_until > now()
                                     and t.name = any(handlers) and t.name <> all(unreachable))
                   limit $2) found) q
         cross join lateral (select id, queue from ackwell.commands where seq = q.seq limit 1) c
         where bytes_before < 16 * 1024 * 1024",
    )
    .bind(longest.as_secs_f64())
    .bind(limit)
    .fetch_all(db)
    .await?)
}

/// Deletes commands that ended more than `retention` ago, but for those that hold back their aggregate or have
/// yet to be answered. Returns how many.
pub async fn expire(db: &mut Db, retention: Duration, limit: i64) -> Result<u64> {
    let deleted = sqlx::query(
        "with old as materialized (
             select array(
                 select seq from ackwell.command_outcomes o where finished_at < now() - make_interval(secs => $1)
                   and (status <> 'Failed' or (select true from ackwell.command_queue where seq = o.seq) is null)
                   and seq not in (select seq from ackwell.answers)
                 order by finished_at limit $2 for update skip locked) as seqs
         ), outcomes as (delete from ackwell.command_outcomes where seq = any((select seqs from old)::bigint[])),
         runs as (delete from ackwell.command_runs where seq = any((select seqs from old)::bigint[]))
         delete from ackwell.commands where seq = any((select seqs from old)::bigint[])",
    )
    .bind(retention.as_secs_f64())
    .bind(limit)
    .execute(db)
    .await?;
    Ok(deleted.rows_affected())
}

/// Merges the tally into a row or two for each status.
pub async fn merge_tally(db: &mut Db) -> Result<()> {
    sqlx::query(
        "with merged as (
             delete from ackwell.command_tally where (select count(*) > 16 from ackwell.command_tally) returning *
         ), by_type as (
             select status, heavy, type_key, sum(coalesce(part, count))::bigint as count
             from merged left join unnest(type_keys, counts) as parts (type_key, part) on true group by 1, 2, 3)
         insert into ackwell.command_tally (status, heavy, count, type_keys, counts)
         select status, heavy, sum(count), array_agg(type_key) filter (where type_key is not null),
                array_agg(count) filter (where type_key is not null)
         from by_type where count <> 0 group by status, heavy",
    )
    .execute(db)
    .await?;
    Ok(())
}

/// Forgets the types that were only ever sent, and have no commands left.
pub async fn forget_types(db: &mut Db) -> Result<()> {
    let statement = "select pg_try_advisory_xact_lock($1, 0)";
    if sqlx::query_scalar(statement).bind(locks::COMMAND_TYPES).fetch_one(&mut *db).await? {
        sqlx::query(
            "delete from ackwell.command_types where not registered and not paused
               and key not in (select type_key from ackwell.command_queue where not routed)",
        )
        .execute(db)
        .await?;
    }
    Ok(())
}

/// Vacuums the tables that are queues if many of their rows are dead. Autovacuum comes once a minute at most, and by then
/// a busy lane's look-ups would wade through a million dead entries.
pub async fn vacuum_queue(db: &mut Db) -> Result<()> {
    let tables: Vec<String> = sqlx::query_scalar(
        "select t::text from unnest('{ackwell.command_queue, ackwell.command_receipts, ackwell.limit_gates,
                                       ackwell.outbox, ackwell.batch_changes, ackwell.enqueued, ackwell.answers,
                                       ackwell.command_tally, ackwell.lane_eras}'::regclass[]) t
         where pg_stat_get_dead_tuples(t) > 50000 + pg_stat_get_live_tuples(t) / 2",
    )
    .fetch_all(&mut *db)
    .await?;
    for table in tables {
        sqlx::query(sqlx::AssertSqlSafe(format!("vacuum (skip_locked, index_cleanup on) {table}")))
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}
