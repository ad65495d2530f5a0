//! Transactions in which handlers' SQL runs. They have the database's own settings until their last step.

use std::time::Duration;

use ackwell_messages::text;
use sqlx::{AssertSqlSafe, PgPool};

use super::LeaseId;
use crate::{
    Db, Result, Store, Tx, column,
    session::{OWN_SESSION, PINNED_PLANS},
};

/// A setting that is `on` for as long as a command's own transaction lasts.
pub(super) const OWN_MARK: &str = "ackwell.own_transaction";

impl LeaseId {
    /// The `application_name` by which a take-over finds this lease's open transaction. Every role can read it, so it
    /// must not give the epoch away.
    pub(super) fn tag(self) -> String {
        format!("ackwell command {} lease {}", self.seq.0, text::short_key(&self.epoch.0.to_string()))
    }

    /// The statements that begin this lease's transaction.
    fn begin(self) -> String {
        format!("begin; set local application_name = '{}'; set local {OWN_MARK} = on", self.tag())
    }
}

/// A transaction for one command. It may last as long as the lease.
pub async fn begin_own(pool: &PgPool, lease: LeaseId) -> Result<Tx, sqlx::Error> {
    pool.begin_with(AssertSqlSafe(lease.begin())).await
}

/// Whether the handler has ended its command's transaction with a `commit` or `rollback`. One that a failed statement has
/// aborted is not ended, and answers no question.
pub async fn own_has_ended(db: &mut Db) -> Result<bool> {
    match sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("show {OWN_MARK}"))).fetch_one(db).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("25P02") => Ok(false),
        mark => Ok(mark? != "on"),
    }
}

/// Commits, and in the same round trip begins the transaction of another lease, which `db` then is.
pub async fn commit_and_begin(db: &mut Db, next: LeaseId) -> Result<(), sqlx::Error> {
    sqlx::raw_sql(AssertSqlSafe(format!("commit; {}", next.begin()))).execute(db).await.map(drop)
}

/// A transaction for the buffered effects of many commands. A statement that is slow or has to wait fails, and is then
/// run on its own.
pub async fn begin_shared(store: &Store) -> Result<Tx> {
    let begin = format!(
        "begin isolation level read committed; set local lock_timeout = '100ms'; set local statement_timeout = '2s';
         set local idle_in_transaction_session_timeout = {}",
        store.idle_timeout().as_millis()
    );
    Ok(store.handler_pool().begin_with(AssertSqlSafe(begin)).await?)
}

/// Makes a command's own transaction, which has run no statement yet, one of Ackwell's. It then takes locks that others
/// wait for, so it needs their isolation level and their bound on idling.
pub async fn join_bookkeeping(db: &mut Db, store: &Store) -> Result<()> {
    sqlx::raw_sql("set transaction isolation level read committed").execute(&mut *db).await?;
    enter_last_step(db, store.idle_timeout()).await.map(drop)
}

/// Gives the rest of the transaction the settings of bookkeeping, which waits for locks. Returns whether it is a command's
/// own transaction, which it no longer is once the handler has [ended that](own_has_ended).
pub async fn enter_last_step(db: &mut Db, idle_timeout: Duration) -> Result<bool> {
    let idle_ms = idle_timeout.as_millis().to_string();
    let waits = [("lock_timeout", "0"), ("idle_in_transaction_session_timeout", &idle_ms)];
    let settings = [PINNED_PLANS, OWN_SESSION, &waits].concat();
    Ok(sqlx::query_scalar(
        "select count(set_config(name, value, true)) > 0 and current_setting($3, true) is not distinct from 'on'
         from unnest($1::text[], $2::text[]) as setting (name, value)",
    )
    .bind(column(&settings, |(name, _)| *name))
    .bind(column(&settings, |(_, value)| *value))
    .bind(OWN_MARK)
    .fetch_one(db)
    .await?)
}

/// After a write was refused as read-only: whether the transaction had been made so, in a session that can write. It
/// rolls the transaction back, and leaves an empty one in its place.
pub async fn was_made_read_only(db: &mut Db) -> Result<bool> {
    sqlx::raw_sql("rollback; begin").execute(&mut *db).await?;
    Ok(sqlx::query_scalar("select current_setting('transaction_read_only') = 'off'").fetch_one(db).await?)
}
