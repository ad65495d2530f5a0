//! The PostgreSQL settings that each kind of connection gets.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use crate::Db;

type Settings = &'static [(&'static str, &'static str)];

/// The queue tables swing between empty and huge, and a plan made while they were empty reads them whole. So
/// bookkeeping statements are held to plain index plans, made once.
pub(crate) const PINNED_PLANS: Settings = &[
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("enable_material", "off"),
    ("enable_memoize", "off"),
    ("plan_cache_mode", "force_generic_plan"),
    ("max_parallel_workers_per_gather", "0"),
];

/// Undoes [`PINNED_PLANS`] for the rest of a transaction.
pub(crate) const ORDINARY_PLANS: &str = "select set_config(name, 'on', true), set_config('plan_cache_mode', 'force_custom_plan', true)
    from unnest('{enable_seqscan, enable_bitmapscan, enable_hashjoin, enable_mergejoin, enable_material, enable_memoize}'::text[]) name";

/// Requests filter in many ways, so each is planned for its own values.
pub(crate) const CUSTOM_PLANS: Settings = &[("plan_cache_mode", "force_custom_plan")];

/// Ackwell's locking is written for this isolation level, whatever the database's default is.
pub(crate) const OWN_SESSION: Settings =
    &[("jit", "off"), ("default_transaction_isolation", "read committed"), ("statement_timeout", "25s")];

/// A delivery is acknowledged once its commit returns, so every session waits for the disk, the handlers' too. A
/// stricter value stays. The session keeps the value even if the server's own is turned off later.
pub(crate) const DURABLE_COMMITS: &str = "select set_config('synchronous_commit',
    coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), false);";

#[derive(Clone, Copy)]
pub(crate) enum Session {
    /// The database's own settings, but for durable commits.
    Plain,
    /// For Ackwell's own statements, with their planner settings and the time for which a transaction may idle.
    Own(Settings, Duration),
}

impl Session {
    pub async fn set_up(self, db: &mut Db) -> Result<(), sqlx::Error> {
        let mut sql = DURABLE_COMMITS.to_owned();
        if let Self::Own(plans, idle_timeout) = self {
            notice_closing(db).await?;
            sql.extend(plans.iter().chain(OWN_SESSION).map(|(name, value)| format!("set {name} = '{value}';")));
            sql += &format!("set idle_in_transaction_session_timeout = {};", idle_timeout.as_millis());
        }
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(db).await.map(drop)
    }
}

/// A backend that waits for a lock would not notice that its connection was closed, and would keep its place on the server
/// beside the connection that replaces it. Some servers refuse the setting, such as those on Windows.
pub(crate) async fn notice_closing(db: &mut Db) -> Result<(), sqlx::Error> {
    match sqlx::raw_sql("set client_connection_check_interval = '500ms'").execute(db).await {
        Ok(_) | Err(sqlx::Error::Database(_)) => Ok(()),
        Err(error) => Err(error),
    }
}
