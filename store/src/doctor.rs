//! What `doctor` reads. Nothing here writes.

use chrono::{DateTime, Utc};
use sqlx::FromRow;

use crate::{Db, Result};

#[derive(Debug, FromRow)]
pub struct Server {
    pub version: String,
    pub encoding: String,
    pub is_standby: bool,
    pub is_read_only: bool,
    /// Whether a commit is on disk when it is acknowledged.
    pub is_durable: bool,
    pub autovacuum: bool,
    /// Whether this role may create the schema, or tables in it if it exists.
    pub may_migrate: bool,
    /// Ackwell's tables that this role may not both read and write.
    pub closed_tables: i64,
    /// How many more sessions the server, the database and the role all allow, counting this one as free.
    pub free_connections: i64,
}

pub async fn server(db: &mut Db) -> Result<Server> {
    // Sessions whose details this role may not see have no `backend_type`, but do have a database.
    Ok(sqlx::query_as(
        "with others as (select datname, usename from pg_stat_activity
                         where datname is not null and usename is not null and pid <> pg_backend_pid())
         select split_part(current_setting('server_version'), ' ', 1) as version,
                current_setting('server_encoding') as encoding,
                pg_is_in_recovery() as is_standby,
                current_setting('transaction_read_only')::bool as is_read_only,
                current_setting('fsync')::bool as is_durable,
                current_setting('autovacuum')::bool as autovacuum,
                coalesce(has_schema_privilege(to_regnamespace('ackwell')::oid, 'create'),
                         has_database_privilege(current_database(), 'create')) as may_migrate,
                (select count(*) from pg_class c
                 where relnamespace = to_regnamespace('ackwell')::oid and relkind = 'r' and relname <> 'migrations'
                   and exists (select from unnest(array['select', 'insert', 'update', 'delete']) as needed
                               where not has_table_privilege(c.oid, needed))) as closed_tables,
                least(current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
                          - (select count(*) from others),
                      (select nullif(datconnlimit, -1) from pg_database where datname = current_database())
                          - (select count(*) from others where datname = current_database()),
                      (select nullif(rolconnlimit, -1) from pg_roles where rolname = current_user)
                          - (select count(*) from others where usename = current_user)) as free_connections",
    )
    .fetch_one(db)
    .await?)
}

/// The database's clock, at this very moment.
pub async fn clock(db: &mut Db) -> Result<DateTime<Utc>> {
    Ok(sqlx::query_scalar("select clock_timestamp()").fetch_one(db).await?)
}

/// A transaction that keeps dead rows from being removed. Its statement is left out, as that may hold anything.
#[derive(Debug, FromRow)]
pub struct OpenTransaction {
    pub pid: i32,
    pub user: String,
    pub application: String,
    pub database: String,
    pub state: String,
    pub seconds: f64,
}

/// The oldest one that this role may see.
pub async fn oldest_transaction(db: &mut Db) -> Result<Option<OpenTransaction>> {
    Ok(sqlx::query_as(
        r#"select pid, coalesce(usename::text, '') as "user", application_name as application,
                  datname::text as database, coalesce(state, '') as state,
                  extract(epoch from clock_timestamp() - xact_start)::float8 as seconds
           from pg_stat_activity
           where xact_start is not null and pid <> pg_backend_pid() and backend_type = 'client backend'
             and (backend_xid is not null or datname = current_database())
           order by xact_start limit 1"#,
    )
    .fetch_optional(db)
    .await?)
}

#[derive(Debug, FromRow)]
pub struct Fleet {
    pub live_workers: i64,
    /// Messages in the outbox that are due, counted up to 100,000.
    pub outbox_due: i64,
    pub outbox_refused: i64,
    pub outbox_first: Option<i64>,
    pub held_aggregates: i64,
    /// Whether any of the fleet's own sagas has a pending timeout.
    pub has_saga_timeouts: bool,
}

pub async fn fleet(db: &mut Db) -> Result<Fleet> {
    Ok(sqlx::query_as(
        "select (select count(*) from ackwell.workers where alive_until > now()) as live_workers,
                (select count(*) from (select from ackwell.outbox where available_at <= now() limit 100000) due)
                    as outbox_due,
                (select count(*) from ackwell.outbox where refusals > 0) as outbox_refused,
                (select id from ackwell.outbox where available_at <= now() order by available_at, id limit 1)
                    as outbox_first,
                (select count(*) from ackwell.command_queue where state = 'held') as held_aggregates,
                exists (select from ackwell.saga_timers) as has_saga_timeouts",
    )
    .fetch_one(db)
    .await?)
}

/// The handlers that a live worker has, but cannot reach.
pub async fn unreachable_handlers(db: &mut Db) -> Result<Vec<String>> {
    let statement =
        "select distinct unnest(unreachable) from ackwell.workers where alive_until > now() order by 1 limit 20";
    Ok(sqlx::query_scalar(statement).fetch_all(db).await?)
}
