//! The workers of the fleet, their leader leases, and the queues that the fleet created.

use std::time::Duration;

use ackwell_messages::limit::Limit;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, types::Json};
use uuid::Uuid;

use crate::{
    Db, Result,
    fleet_settings::{FleetLimits, Retentions},
};

/// What a worker says about itself on every heartbeat.
#[derive(Debug)]
pub struct Heartbeat<'a> {
    pub id: Uuid,
    pub host: &'a str,
    pub pid: u32,
    pub version: &'a str,
    pub handlers: &'a [String],
    pub unreachable: &'a [String],
    /// The tenants that rest, each [for one type](crate::queue::TenantKey::of_type).
    pub throttled: &'a [i64],
    pub retentions: Retentions,
    pub limits: &'a [Limit],
    /// Whether the limits of workers whose heartbeats have expired count.
    pub count_silent: bool,
    /// The leader leases for which it competes.
    pub leader_leases: &'a [String],
    /// How long it counts as alive, and keeps its leader leases, without another heartbeat.
    pub valid_for: Duration,
}

#[derive(Debug, FromRow)]
pub struct Pulse {
    /// The leader leases that this worker holds.
    pub leader_leases: Vec<String>,
    /// Seconds until the outbox's first message is due; 0 if it is due now.
    pub outbox_in: Option<f64>,
    pub has_enqueued: bool,
    pub has_answers: bool,
    #[sqlx(json)]
    pub limits: FleetLimits,
}

/// Writes a heartbeat. It renews the worker's leader leases, takes vacant ones, and gives up those that it no longer wants.
pub async fn beat(db: &mut Db, beat: &Heartbeat<'_>) -> Result<Pulse> {
    Ok(sqlx::query_as(
        "with seen as (
             insert into ackwell.workers (id, host, pid, version, handlers, unreachable, started_at, seen_at, alive_until,
                                          limits, commands_retention, errors_retention, audit_retention, throttled)
             values ($1, $2, $3, $4, $5, $6, now(), now(), now() + make_interval(secs => $8),
                     $9, ($10::float8[])[1], $10[2], $10[3], $11)
             on conflict (id) do update
             set unreachable = excluded.unreachable, throttled = excluded.throttled, seen_at = excluded.seen_at,
                 alive_until = excluded.alive_until
         ), given_up as (
             delete from ackwell.duties where name in (
                 select name from ackwell.duties where worker = $1 and name <> all($7) for update skip locked)
         ), taken as (
             insert into ackwell.duties as d (name, worker, held_until)
             select name, $1, now() + make_interval(secs => $8) from unnest($7::text[]) as offered (name)
             where not exists (select from ackwell.duties other
                               where other.name = offered.name and other.worker <> $1 and other.held_until > now())
             order by name
             on conflict (name) do update set worker = excluded.worker, held_until = excluded.held_until
             where d.worker = excluded.worker or d.held_until <= now()
             returning name
         )
         select array(select name from taken) as leader_leases, ackwell.limits($12) as limits,
                (select extract(epoch from greatest(available_at, now()) - now())::float8
                 from ackwell.outbox order by available_at limit 1) as outbox_in,
                (select true from ackwell.enqueued order by number limit 1) is not null as has_enqueued,
                (select true from ackwell.answers order by number limit 1) is not null as has_answers",
    )
    .bind(beat.id)
    .bind(beat.host)
    .bind(i64::from(beat.pid))
    .bind(beat.version)
    .bind(beat.handlers)
    .bind(beat.unreachable)
    .bind(beat.leader_leases)
    .bind(beat.valid_for.as_secs_f64())
    .bind(Json(beat.limits))
    .bind(beat.retentions.retention_seconds())
    .bind(beat.throttled)
    .bind(beat.count_silent)
    .fetch_one(db)
    .await?)
}

/// Takes a worker off the list and frees its leader leases. Workers that died long ago go with it. Their lifetimes are kept
/// for [`note_removals`](crate::schedules::note_removals).
pub async fn leave(db: &mut Db, id: Uuid) -> Result<()> {
    sqlx::query(
        "with freed as (delete from ackwell.duties where worker = $1),
         departed as (
             delete from ackwell.workers where id in (
                 select id from ackwell.workers where id = $1 or alive_until < now() - interval '1 hour'
                 for update skip locked)
             returning id, declared_at, seen_at)
         insert into ackwell.departed_workers
         select * from departed where declared_at is not null and exists (select from ackwell.schedules)
         on conflict (id) do update set seen_at = excluded.seen_at",
    )
    .bind(id)
    .execute(db)
    .await?;
    Ok(())
}

/// Notes that the fleet creates this queue. Call it before declaring, so that a crash between the two leaves no queue
/// that looks like someone else's.
pub async fn own_queue(db: &mut Db, virtual_host: &str, name: &str) -> Result<()> {
    sqlx::query("insert into ackwell.owned_queues (virtual_host, name) values ($1, $2) on conflict do nothing")
        .bind(virtual_host)
        .bind(name)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn owns_queue(db: &mut Db, virtual_host: &str, name: &str) -> Result<bool> {
    Ok(sqlx::query_scalar("select exists (select from ackwell.owned_queues where virtual_host = $1 and name = $2)")
        .bind(virtual_host)
        .bind(name)
        .fetch_one(db)
        .await?)
}

/// The database's clock, which is the fleet's. It stands still during a transaction.
pub async fn now(db: &mut Db) -> Result<DateTime<Utc>> {
    Ok(sqlx::query_scalar("select now()").fetch_one(db).await?)
}
