//! Schedules. `0014_schedules.sql` explains the tables.
//!
//! A schedule's row is locked before any lock of the command queue.

use std::time::Duration;

use ackwell_messages::{Outgoing, Route, time::Due};
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use crate::{
    Db, Result, column,
    outbox::{Entry, Purpose},
};

/// What a worker says about a schedule, apart from the message.
#[derive(Clone, Debug, FromRow)]
pub struct Definition {
    pub name: String,
    /// It changes with any part of the definition or the message.
    pub digest: Uuid,
    pub cron: String,
    pub timezone: String,
    pub catch_up: String,
    pub overlap: String,
    pub r#type: String,
}

/// Notes which schedules the fleet has run without: for longer than `absence`, or for the whole life of a worker, counted
/// from when that worker declared its own. Those that no worker has had for `retention` are deleted. `worker` is about to
/// declare, so it does not count. This locks every schedule.
pub async fn note_removals(db: &mut Db, worker: Uuid, absence: Duration, retention: Duration) -> Result<()> {
    sqlx::query("select from ackwell.schedules order by name for update").execute(&mut *db).await?;
    sqlx::query(
        "with departed as (delete from ackwell.departed_workers returning id, declared_at, seen_at),
         lifetimes as (
             select id, declared_at, seen_at, alive_until < now() as is_over from ackwell.workers
             where declared_at is not null
             union all select *, true from departed
         ), forgotten as (
             delete from ackwell.schedule_declarations d
             where not exists (select from ackwell.workers where id = d.worker)
         ), last_declared as (
             select name, greatest(declared_until, (
                 select max(greatest(l.seen_at, l.declared_at))
                 from ackwell.schedule_declarations d join lifetimes l on l.id = d.worker
                 where d.name = s.name)) as until
             from ackwell.schedules s
         )
         update ackwell.schedules s
         set declared_until = until, was_removed = was_removed or exists (
             select from lifetimes where id <> $1 and (
                 seen_at - greatest(declared_at, until) > make_interval(secs => $2) or (is_over and declared_at > until)))
         from last_declared where last_declared.name = s.name",
    )
    .bind(worker)
    .bind(absence.as_secs_f64())
    .execute(&mut *db)
    .await?;
    sqlx::query(
        "delete from ackwell.schedules where was_removed and declared_until < now() - make_interval(secs => $1)",
    )
    .bind(retention.as_secs_f64())
    .execute(db)
    .await?;
    Ok(())
}

/// Stores a worker's schedules, each with the message that its ticks are copies of. A new schedule begins now.
pub async fn declare(db: &mut Db, worker: Uuid, schedules: &[(Definition, Entry)]) -> Result<()> {
    let delay = |entry: &Entry| if let Due::After(delay) = entry.due { Some(delay.as_secs_f64()) } else { None };
    sqlx::query(
        "with given as (
             select * from unnest($2::text[], $3::uuid[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[],
                                  $9::text[], $10::text[], $11::bool[], $12::bigint[], $13::float8[], $14::bytea[],
                                  $15::bytea[])
                 as given (name, digest, cron, timezone, catch_up, overlap, type, exchange, routing_key, mandatory, lane,
                           delay, properties, body)
         ), noted as (
             update ackwell.workers set declared_at = statement_timestamp() where id = $1
         ), added as (
             insert into ackwell.schedules (name, position, digest, cron, timezone)
             select name, statement_timestamp(), digest, cron, timezone from given order by name on conflict do nothing
         )
         insert into ackwell.schedule_declarations (worker, name, digest, cron, timezone, catch_up, overlap, type, exchange,
                                                    routing_key, mandatory, lane, delay, properties, body)
         select $1, * from given on conflict do nothing",
    )
    .bind(worker)
    .bind(column(schedules, |(it, _)| it.name.as_str()))
    .bind(column(schedules, |(it, _)| it.digest))
    .bind(column(schedules, |(it, _)| it.cron.as_str()))
    .bind(column(schedules, |(it, _)| it.timezone.as_str()))
    .bind(column(schedules, |(it, _)| it.catch_up.as_str()))
    .bind(column(schedules, |(it, _)| it.overlap.as_str()))
    .bind(column(schedules, |(it, _)| it.r#type.as_str()))
    .bind(column(schedules, |(_, entry)| entry.outgoing.route.exchange.as_str()))
    .bind(column(schedules, |(_, entry)| entry.outgoing.route.routing_key.as_str()))
    .bind(column(schedules, |(_, entry)| entry.outgoing.route.mandatory))
    .bind(column(schedules, |(_, entry)| entry.lane))
    .bind(column(schedules, |(_, entry)| delay(entry)))
    .bind(column(schedules, |(_, entry)| entry.outgoing.message.encode_properties()))
    .bind(column(schedules, |(_, entry)| &entry.outgoing.message.body[..]))
    .execute(db)
    .await?;
    Ok(())
}

/// How many schedules the database knows this worker to have. A restore or a long silence can lose them.
pub async fn count_declared(db: &mut Db, worker: Uuid) -> Result<i64> {
    let statement = "select count(*) from ackwell.schedule_declarations where worker = $1";
    Ok(sqlx::query_scalar(statement).bind(worker).fetch_one(db).await?)
}

/// How far a schedule has come.
#[derive(Clone, Debug, PartialEq, Eq, FromRow)]
pub struct Progress {
    /// Every tick up to this time has been sent, skipped or put in `waiting`.
    pub position: DateTime<Utc>,
    /// Ticks that are still to be sent, oldest first.
    pub waiting: Vec<DateTime<Utc>>,
}

/// A schedule that a live worker has.
#[derive(Debug, FromRow)]
pub struct ScheduleRow {
    /// The definition that holds, which is that of `worker`.
    #[sqlx(flatten)]
    pub definition: Definition,
    pub worker: Uuid,
    #[sqlx(flatten)]
    pub progress: Progress,
    pub skipped: i64,
    pub paused: bool,
    /// Whether `progress` belongs to an earlier definition, or to the time before the schedule was removed.
    pub is_changed: bool,
    /// Whether that change is from one running worker to another.
    pub is_handover: bool,
    pub earlier_cron: String,
    pub earlier_timezone: String,
    /// The database's clock.
    pub now: DateTime<Utc>,
}

/// The schedules that live workers have, by name: all, or those named. For those in `kept`, the definition in use counts
/// even if the heartbeats of its workers have expired.
pub async fn load(db: &mut Db, names: Option<&[String]>, kept: &[String]) -> Result<Vec<ScheduleRow>> {
    Ok(sqlx::query_as(
        "select s.name, d.digest, d.cron, d.timezone, d.catch_up, d.overlap, d.type, d.worker, s.position, s.waiting,
                s.skipped, s.paused, s.was_removed or s.digest <> d.digest as is_changed,
                not s.was_removed and s.digest <> d.digest and (d.declared_at < s.defined_at or exists (
                    select from ackwell.schedule_declarations earlier join ackwell.workers w on w.id = earlier.worker
                    where earlier.name = s.name and earlier.digest = s.digest
                      and w.seen_at > d.declared_at - interval '2 seconds')) as is_handover,
                s.cron as earlier_cron, s.timezone as earlier_timezone, statement_timestamp() as now
         from unnest(coalesce($1::text[], array(select name from ackwell.schedules))) as wanted (name),
              lateral (select * from ackwell.schedules where name = wanted.name limit 1) s,
              lateral (select d.* from ackwell.schedule_declarations d join ackwell.workers w on w.id = d.worker
                       where d.name = s.name
                         and (w.alive_until > statement_timestamp() or (d.digest = s.digest and s.name = any($2)))
                       order by w.started_at desc, w.id desc limit 1) d
         order by s.name",
    )
    .bind(names)
    .bind(kept)
    .fetch_all(db)
    .await?)
}

/// Locks those of the schedules that no other transaction has, and returns their names. [`load`] them afterwards.
pub async fn lock_free(db: &mut Db, names: &[String]) -> Result<Vec<String>> {
    let statement = "select name from ackwell.schedules where name = any($1) for update skip locked";
    Ok(sqlx::query_scalar(statement).bind(names).fetch_all(db).await?)
}

/// Waits for a schedule's lock. [`load`] it afterwards.
pub async fn lock(db: &mut Db, name: &str) -> Result<()> {
    sqlx::query("select from ackwell.schedules where name = $1 for update").bind(name).execute(db).await?;
    Ok(())
}

/// Stores the progress under this definition, and adds to the count of skipped ticks.
pub async fn save(db: &mut Db, definition: &Definition, progress: &Progress, skipped: u64) -> Result<()> {
    sqlx::query(
        "update ackwell.schedules
         set position = $2, waiting = $3, skipped = skipped + $4, digest = $5, cron = $6, timezone = $7,
             defined_at = case when digest = $5 then defined_at else statement_timestamp() end, was_removed = false
         where name = $1",
    )
    .bind(&definition.name)
    .bind(progress.position)
    .bind(&progress.waiting)
    .bind(skipped.cast_signed())
    .bind(definition.digest)
    .bind(&definition.cron)
    .bind(&definition.timezone)
    .execute(db)
    .await?;
    Ok(())
}

/// Pauses or resumes a schedule, unless it is so already. Neither the waiting ticks nor those of the pause are ever sent.
pub async fn set_paused(db: &mut Db, name: &str, paused: bool) -> Result<()> {
    sqlx::query(
        "update ackwell.schedules
         set paused = $2, position = greatest(position, statement_timestamp()), waiting = '{}'
         where name = $1 and paused <> $2",
    )
    .bind(name)
    .bind(paused)
    .execute(db)
    .await?;
    Ok(())
}

/// The message that a schedule's ticks are copies of.
pub async fn template(db: &mut Db, schedule: &ScheduleRow) -> Result<Entry> {
    let (exchange, routing_key, mandatory, lane, delay, properties, body): (_, _, _, _, Option<f64>, _, _) =
        sqlx::query_as(
            "select exchange, routing_key, mandatory, lane, delay, properties, body
             from ackwell.schedule_declarations where name = $1 and worker = $2",
        )
        .bind(&schedule.definition.name)
        .bind(schedule.worker)
        .fetch_one(db)
        .await?;
    let route = Route { exchange, routing_key, mandatory };
    let outgoing = Outgoing { route, message: crate::message(properties, body)? };
    let due = delay.map_or(Due::Now, |seconds| Due::After(Duration::from_secs_f64(seconds)));
    Ok(Entry { lane, due, ..Entry::new(outgoing, Purpose::Message) })
}

/// How a schedule's message reaches its handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It is recorded in the transaction that sends it.
    Recorded,
    /// It comes back to this fleet through the broker.
    Broker,
    /// This fleet never learns of its end.
    Elsewhere,
}

#[derive(Debug, FromRow)]
pub struct Run {
    pub name: String,
    pub is_triggered: bool,
    pub command_id: String,
    pub scheduled_for: DateTime<Utc>,
    pub sent_at: DateTime<Utc>,
}

pub async fn note_run(db: &mut Db, run: &Run, delivery: Delivery) -> Result<()> {
    sqlx::query(
        "insert into ackwell.schedule_runs (name, is_triggered, command_id, scheduled_for, sent_at, delivery)
         values ($1, $2, $3, $4, $5, $6)
         on conflict (name, is_triggered) do update set command_id = $3, scheduled_for = $4, sent_at = $5, delivery = $6",
    )
    .bind(&run.name)
    .bind(run.is_triggered)
    .bind(&run.command_id)
    .bind(run.scheduled_for)
    .bind(run.sent_at)
    .bind(match delivery {
        Delivery::Recorded => "recorded",
        Delivery::Broker => "broker",
        Delivery::Elsewhere => "elsewhere",
    })
    .execute(db)
    .await?;
    Ok(())
}

#[derive(Debug, FromRow)]
pub struct RunRow {
    #[sqlx(flatten)]
    pub run: Run,
    /// Its command's status. If there is no such command: `Failed` for a message that was set aside, `Sent` for one that
    /// is on its way or went elsewhere, and else `None`.
    pub status: Option<String>,
    /// Whether it is still expected to end.
    pub is_open: bool,
}

/// The last runs of these schedules, newest first. A message that has gone through the broker, and that the fleet has no
/// trace of, is taken to be on its way for `transit`.
pub async fn last_runs(db: &mut Db, names: &[String], transit: Duration) -> Result<Vec<RunRow>> {
    Ok(sqlx::query_as(
        "select r.*, found.status,
                coalesce(found.status in ('Waiting', 'Running') or (found.status = 'Sent' and r.delivery = 'broker'), false)
                    as is_open
         from ackwell.schedule_runs r
         left join lateral (select seq from ackwell.commands where key = ackwell.key(r.command_id) limit 1) c on true
         cross join lateral (select case
             when c.seq is not null then coalesce(
                 (select status from ackwell.command_outcomes where seq = c.seq),
                 (select 'Running' from ackwell.command_queue where seq = c.seq and state = 'running'), 'Waiting')
             when (select true from ackwell.failures where message_key = ackwell.short_key(r.command_id) limit 1)
                 then 'Failed'
             when r.delivery = 'elsewhere' or (r.delivery = 'broker' and r.sent_at > now() - make_interval(secs => $2))
                 then 'Sent'
             end as status offset 0) found
         where r.name = any($1) order by r.sent_at desc",
    )
    .bind(names)
    .bind(transit.as_secs_f64())
    .fetch_all(db)
    .await?)
}
