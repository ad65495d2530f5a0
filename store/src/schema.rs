//! Migrations, and the checks that a database is this fleet's and that this program can use it.

use std::{sync::Arc, time::Duration};

use sqlx::{
    Connection,
    migrate::{MigrateError, Migrator},
};
use tokio_util::task::{AbortOnDropHandle, LocalPoolHandle};

use crate::{
    Db, Fault, Result, StoreError,
    error::sqlstate,
    locks,
    session::{DURABLE_COMMITS, notice_closing},
};

/// The files of `migrations/`. A released migration is never edited.
fn migrations() -> Migrator {
    sqlx::migrate!()
}

/// The newest migration that this program knows.
pub fn latest() -> i64 {
    migrations().iter().last().map_or(0, |migration| migration.version)
}

/// The SQLSTATE with which a migration refuses to run beside older workers. Its message has the remedy.
const OBJECT_IN_USE: &str = "55006";

/// The default `search_path` starts with the schema that has the user's name. For a user named `ackwell`, creating our
/// schema would have the application's tables made among ours. So that user keeps the path that was in effect before.
const KEEP_SEARCH_PATH: &str = r#"do $$ begin
    if session_user = 'ackwell' and current_setting('search_path') = '"$user", public' then
        execute format('alter role ackwell in database %I set search_path = public', current_database());
    end if;
end $$"#;

/// A role's setting reaches only new sessions, and this one may go on to the application's migrations.
const FOLLOW_SEARCH_PATH: &str = r#"
    select set_config('search_path', 'public', false)
    from pg_db_role_setting setting join pg_database db on db.oid = setting.setdatabase
    where session_user = 'ackwell' and current_setting('search_path') = '"$user", public'
      and setting.setrole = to_regrole('ackwell') and db.datname = current_database()
      and 'search_path=public' = any (setting.setconfig)"#;

/// Applies the missing migrations in one transaction, and claims the database for `fleet`. Several workers may do so
/// at once. `db` keeps changed settings, so don't use it afterwards.
pub async fn migrate(db: &mut Db, fleet: &str) -> Result<()> {
    sqlx::raw_sql("reset all; set default_transaction_isolation = 'read committed'").execute(&mut *db).await?;
    sqlx::raw_sql(DURABLE_COMMITS).execute(&mut *db).await?;
    notice_closing(db).await?;
    let mut tx = db.begin().await?;
    sqlx::raw_sql("set local idle_in_transaction_session_timeout = '30s'; set local client_min_messages = warning")
        .execute(&mut *tx)
        .await?;
    locks::take(&mut tx, locks::SCHEMA, [0]).await?;
    let mut migrator = migrations();
    migrator.dangerous_set_table_name("ackwell.migrations");
    // Creating the schema takes a right on the whole database, even when the schema is there already.
    if sqlx::query_scalar("select to_regnamespace('ackwell') is null").fetch_one(&mut *tx).await? {
        migrator.create_schema("ackwell");
        sqlx::raw_sql(KEEP_SEARCH_PATH).execute(&mut *tx).await?;
    }
    sqlx::raw_sql(FOLLOW_SEARCH_PATH).execute(&mut *tx).await?;
    // A newer release's migrations are fine, unless `check` says otherwise.
    migrator.set_ignore_missing(true).set_locking(false);
    migrator.run(&mut *tx).await.map_err(|error| match error {
        MigrateError::ExecuteMigration(sqlx::Error::Database(refusal), _)
            if refusal.code().as_deref() == Some(OBJECT_IN_USE) =>
        {
            StoreError::Unusable(refusal.message().to_owned())
        }
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)
            if sqlstate(&error).is_none_or(|code| !code.starts_with("42")) =>
        {
            StoreError::from(error)
        }
        other => StoreError::Unusable(format!("the database cannot be migrated: {other}")),
    })?;
    sqlx::query("update ackwell.fleet set name = $1 where name is null").bind(fleet).execute(&mut *tx).await?;
    check(&mut tx, fleet).await?;
    Ok(tx.commit().await?)
}

/// [`migrate`], and then the application's missing migrations. It returns a future that is `Send`, which the future of
/// sqlx's migrator is not, by running that on a thread of its own.
pub async fn migrate_with(mut db: Db, fleet: &str, application: Option<Arc<Migrator>>) -> Result<()> {
    let (thread, fleet) = (LocalPoolHandle::new(1), fleet.to_owned());
    let task = thread.spawn_pinned(move || async move {
        migrate(&mut db, &fleet).await?;
        match application {
            Some(migrator) => migrate_application(&mut db, &migrator).await,
            None => Ok(()),
        }
    });
    AbortOnDropHandle::new(task).await.expect("migrating does not panic")
}

/// `db` keeps a lock until it is closed.
async fn migrate_application(db: &mut Db, migrator: &Migrator) -> Result<()> {
    // A `create index concurrently` that ended with its worker would leave an invalid index.
    sqlx::raw_sql("reset client_connection_check_interval; set idle_in_transaction_session_timeout = '30s'")
        .execute(&mut *db)
        .await?;
    // A statement that waited for the lock would have a snapshot, for which `create index concurrently` waits in turn.
    let try_lock = || sqlx::query_scalar::<_, bool>("select pg_try_advisory_lock($1, 1)").bind(locks::SCHEMA);
    while !try_lock().fetch_one(&mut *db).await? {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    migrator.run(db).await.map_err(|error| match error {
        MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _)
            if Fault::of_handler(&error) != Fault::Data =>
        {
            StoreError::from(error)
        }
        other => StoreError::Unusable(format!("the application's migrations have failed: {other}")),
    })
}

/// The newest migration that was applied; 0 for none.
pub async fn version(db: &mut Db) -> Result<i64> {
    if sqlx::query_scalar("select to_regclass('ackwell.migrations') is null").fetch_one(&mut *db).await? {
        return Ok(0);
    }
    Ok(sqlx::query_scalar("select coalesce(max(version), 0) from ackwell.migrations").fetch_one(db).await?)
}

/// Fails with [`StoreError::Unusable`] unless this program can work on the database as `fleet`.
pub async fn check(db: &mut Db, fleet: &str) -> Result<()> {
    let unusable = |problem: String| Err(StoreError::Unusable(problem));
    let (version, latest) = (version(db).await?, latest());
    if version < latest {
        return unusable(format!("the schema is at version {version}, and {latest} is needed: run `ackwell migrate`"));
    }
    let (name, oldest): (String, i64) =
        sqlx::query_as("select name, oldest_version from ackwell.fleet").fetch_one(db).await?;
    if oldest > latest {
        return unusable(format!(
            "the schema needs a program that knows version {oldest}, and this one knows {latest}: upgrade Ackwell"
        ));
    }
    if name != fleet {
        return unusable(format!(
            "the database belongs to the fleet `{name}`, not `{fleet}`: change the setting `fleet`, or give this \
             fleet a database of its own"
        ));
    }
    Ok(())
}
