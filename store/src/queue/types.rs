//! Command types: what workers have registered about them, and whether they are paused.

use ackwell_messages::{flow::Priority, text};
use sqlx::{FromRow, Row, postgres::PgRow};
use uuid::Uuid;

use crate::{
    Db, Result, column, locks,
    notify::{self, Topic},
};

/// What ingest must know of a type, whichever worker has its handler.
#[derive(Clone, Debug)]
pub struct Routing {
    pub name: String,
    pub heavy: bool,
    pub aggregate_pointer: Option<String>,
    pub hold_after_failure: bool,
    pub tenant_pointer: Option<String>,
    pub priority: Option<Priority>,
}

impl FromRow<'_, PgRow> for Routing {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            name: row.try_get("name")?,
            heavy: row.try_get("heavy")?,
            aggregate_pointer: row.try_get("aggregate_pointer")?,
            hold_after_failure: row.try_get("hold_after_failure")?,
            tenant_pointer: row.try_get("tenant_pointer")?,
            priority: row.try_get::<Option<i16>, _>("priority")?.map(Priority::from),
        })
    }
}

/// Records a worker's types, and the queues that commands are sent to.
pub async fn register(db: &mut Db, types: &[Routing], commands_queue: &str, heavy_queue: &str) -> Result<()> {
    locks::take(db, locks::COMMAND_TYPES, [0]).await?;
    sqlx::query(
        "with queues as (
             insert into ackwell.command_queues (commands, heavy) values ($5, $6)
             on conflict (only_row) do update set commands = excluded.commands, heavy = excluded.heavy)
         insert into ackwell.command_types
             (key, registered, registered_at, served_at, name, heavy, aggregate_pointer, hold_after_failure,
              tenant_pointer, priority)
         select ackwell.short_key(name), true, now(), now(), *
         from unnest($1::text[], $2::bool[], $3::text[], $4::bool[], $7::text[], $8::smallint[])
              as t (name, heavy, pointer, hold, tenant, priority)
         on conflict (key) do update
         set registered = true, registered_at = now(), served_at = now(), heavy = excluded.heavy,
             aggregate_pointer = excluded.aggregate_pointer, hold_after_failure = excluded.hold_after_failure,
             tenant_pointer = excluded.tenant_pointer, priority = excluded.priority",
    )
    .bind(column(types, |routing| routing.name.as_str()))
    .bind(column(types, |routing| routing.heavy))
    .bind(column(types, |routing| routing.aggregate_pointer.as_deref()))
    .bind(column(types, |routing| routing.hold_after_failure))
    .bind(commands_queue)
    .bind(heavy_queue)
    .bind(column(types, |routing| routing.tenant_pointer.as_deref()))
    .bind(column(types, |routing| routing.priority.map(|priority| priority as i16)))
    .execute(db)
    .await?;
    Ok(())
}

/// Puts a worker's options back for each type of which it is the newest live worker, as after a newer one has stopped.
/// A registration of the last five seconds stays, since its worker may not have sent a heartbeat yet.
pub async fn reassert(db: &mut Db, worker: Uuid, types: &[Routing]) -> Result<()> {
    sqlx::query(
        "with differing as materialized (
             select * from unnest($2::bigint[], $3::bool[], $4::text[], $5::bool[], $6::text[], $7::smallint[])
                           as own (key, heavy, pointer, hold, tenant, priority)
             where (select (t.heavy, t.aggregate_pointer, t.hold_after_failure, t.tenant_pointer, t.priority)
                           is distinct from (own.heavy, own.pointer, own.hold, own.tenant, own.priority)
                    from ackwell.command_types t where t.key = own.key))
         update ackwell.command_types t
         set heavy = own.heavy, aggregate_pointer = own.pointer, hold_after_failure = own.hold,
             tenant_pointer = own.tenant, priority = own.priority
         from differing own
         where t.key between own.key and own.key and t.registered_at < now() - interval '5 seconds'
           and $1 = (select id from ackwell.workers where alive_until > now() and t.name = any(handlers)
                     order by started_at desc limit 1)",
    )
    .bind(worker)
    .bind(column(types, |routing| text::short_key(&routing.name)))
    .bind(column(types, |routing| routing.heavy))
    .bind(column(types, |routing| routing.aggregate_pointer.as_deref()))
    .bind(column(types, |routing| routing.hold_after_failure))
    .bind(column(types, |routing| routing.tenant_pointer.as_deref()))
    .bind(column(types, |routing| routing.priority.map(|priority| priority as i16)))
    .execute(db)
    .await?;
    Ok(())
}

/// The fleet's name, its commands queue and its heavy queue.
pub async fn fleet_queues(db: &mut Db) -> Result<(String, String, String)> {
    Ok(sqlx::query_as(
        "select name, coalesce(commands, name || '.commands'), coalesce(heavy, name || '.heavy')
         from ackwell.fleet left join ackwell.command_queues using (only_row)",
    )
    .fetch_one(db)
    .await?)
}

/// Keeps types from being registered until the transaction ends. Whoever registers one later then finds every command
/// that was recorded without it.
pub async fn hold_registrations(db: &mut Db) -> Result<()> {
    sqlx::query("select pg_advisory_xact_lock_shared($1, 0)").bind(locks::COMMAND_TYPES).execute(db).await?;
    Ok(())
}

/// The newest registration of each of these types that has one.
pub async fn routings(db: &mut Db, names: &[&str]) -> Result<Vec<Routing>> {
    Ok(sqlx::query_as(
        "select name, heavy, aggregate_pointer, hold_after_failure, tenant_pointer, priority from ackwell.command_types
         where key = any($1) and registered",
    )
    .bind(column(names, |name| text::short_key(name)))
    .fetch_all(db)
    .await?)
}

/// Lists types that no worker has registered, so that the sweep finds their commands. Each comes with whether its
/// message names other types too.
pub async fn note_types(db: &mut Db, types: &[(&str, bool)]) -> Result<()> {
    sqlx::query(
        "insert into ackwell.command_types as t (key, name, has_bases)
         select ackwell.short_key(name), name, bool_or(has_bases)
         from unnest($1::text[], $2::bool[]) as given (name, has_bases) group by name order by 1
         on conflict (key) do update set has_bases = true where excluded.has_bases and not t.has_bases",
    )
    .bind(column(types, |(name, _)| *name))
    .bind(column(types, |(_, has_bases)| *has_bases))
    .execute(db)
    .await?;
    Ok(())
}

/// Whether the type's HTTP handler has ever stated effects in a reply.
pub async fn states_effects(db: &mut Db, name: &str) -> Result<bool> {
    let statement = "select exists (select from ackwell.command_types where key = $1 and states_effects)";
    Ok(sqlx::query_scalar(statement).bind(text::short_key(name)).fetch_one(db).await?)
}

pub async fn note_states_effects(db: &mut Db, name: &str) -> Result<()> {
    let statement = "update ackwell.command_types set states_effects = true where key = $1 and not states_effects";
    sqlx::query(statement).bind(text::short_key(name)).execute(db).await?;
    Ok(())
}

pub async fn set_paused(db: &mut Db, name: &str, paused: bool) -> Result<()> {
    // A pause is not time spent without a handler.
    sqlx::query(
        "insert into ackwell.command_types as t (key, name, paused) values (ackwell.short_key($1), $1, $2)
         on conflict (key) do update
         set paused = excluded.paused, served_at = case when t.paused then now() else t.served_at end",
    )
    .bind(name)
    .bind(paused)
    .execute(&mut *db)
    .await?;
    notify::send(db, Topic::Commands).await
}
