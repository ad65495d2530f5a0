//! Connections, divided so that neither handlers nor HTTP requests can use up those that bookkeeping needs.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use sqlx::{
    ConnectOptions, Connection, PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    Result, StoreError,
    session::{CUSTOM_PLANS, PINNED_PLANS, Session},
};

pub type Db = sqlx::PgConnection;
pub type Tx = sqlx::Transaction<'static, Postgres>;

/// The longest wait for a connection, and for one to answer a ping.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The longest wait for a [turn to search](Store::search_turn).
const SEARCH_WAIT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Options {
    /// The most connections that one worker opens. At least [`Options::MIN_CONNECTIONS`].
    pub connections: u32,
    /// How long one of Ackwell's transactions may idle. A frozen process keeps its locks until then.
    pub idle_timeout: Duration,
}

impl Options {
    /// One each for notifications, renewals, bookkeeping, HTTP requests and handlers.
    pub const MIN_CONNECTIONS: u32 = 5;

    /// Connections for bookkeeping, HTTP requests and handlers.
    fn shares(&self) -> (u32, u32, u32) {
        let shared = self.connections.max(Self::MIN_CONNECTIONS) - 2;
        let (bookkeeping, requests) = ((shared * 3 / 8).clamp(1, 8), (shared / 7).clamp(1, 6));
        (bookkeeping, requests, shared - bookkeeping - requests)
    }
}

/// A cheap handle on one worker's connections. They open on first use.
///
/// A pool may have a single connection, so never ask for a second while you hold one.
#[derive(Clone, Debug)]
pub struct Store {
    bookkeeping: PgPool,
    requests: PgPool,
    handlers: PgPool,
    connect: PgConnectOptions,
    /// `connect` leads through it.
    _relay: Option<Arc<crate::tls::Relay>>,
    retired: Retired,
    searching: Arc<Semaphore>,
    options: Options,
}

/// Connections that were opened before this moment are not used again.
type Retired = Arc<Mutex<Option<Instant>>>;

impl Store {
    pub fn new(url: &str, options: Options) -> Result<Self> {
        let (connect, relay) = crate::url::parse(url)?;
        let (bookkeeping, requests, handlers) = options.shares();
        let retired = Retired::default();
        Ok(Self {
            bookkeeping: pool(&connect, &retired, bookkeeping, Session::Own(PINNED_PLANS, options.idle_timeout)),
            requests: pool(&connect, &retired, requests, Session::Own(CUSTOM_PLANS, options.idle_timeout)),
            handlers: pool(&connect, &retired, handlers, Session::Plain),
            connect,
            _relay: relay.map(Arc::new),
            retired,
            searching: Arc::new(Semaphore::new(1)),
            options,
        })
    }

    pub fn idle_timeout(&self) -> Duration {
        self.options.idle_timeout
    }

    /// A bookkeeping transaction: short, and with statements that can only use indexes.
    pub async fn begin(&self) -> Result<Tx> {
        Ok(self.bookkeeping.begin().await?)
    }

    /// A bookkeeping connection, for statements that commit on their own.
    pub async fn connection(&self) -> Result<PoolConnection<Postgres>> {
        Ok(self.bookkeeping.acquire().await?)
    }

    /// A connection for an HTTP request or a report, with ordinary planning.
    pub async fn query(&self) -> Result<PoolConnection<Postgres>> {
        Ok(self.requests.acquire().await?)
    }

    /// A connection for reading the fleet's gauges. It is a bookkeeping one if requests keep all of theirs busy, so use it in
    /// a transaction that chooses its own planner settings.
    pub async fn for_metrics(&self) -> Result<PoolConnection<Postgres>> {
        let spare = async {
            tokio::time::sleep(Duration::from_millis(250)).await;
            self.connection().await
        };
        tokio::select! {
            connection = self.query() => connection,
            connection = spare => connection,
        }
    }

    /// Hold this during a statement that may read a whole table. Such statements take turns, which leaves the other
    /// connections to other requests. Ask for it before asking for a connection.
    pub async fn search_turn(&self) -> Result<SemaphorePermit<'_>> {
        within(SEARCH_WAIT, async { Ok(self.searching.acquire().await.expect("it is never closed")) }).await
    }

    /// A transaction for an HTTP request.
    pub async fn begin_request(&self) -> Result<Tx> {
        Ok(self.requests.begin().await?)
    }

    /// For an answer that takes several statements, which must all see the same moment. Dropping it ends it.
    pub async fn snapshot(&self) -> Result<Tx> {
        Ok(self.requests.begin_with("begin isolation level repeatable read, read only").await?)
    }

    /// Connections for the SQL that handlers write, with the database's own settings but for durable commits.
    pub fn handler_pool(&self) -> &PgPool {
        &self.handlers
    }

    /// A connection outside the pools, for what must never wait for one. Its failure names the real cause, which a
    /// pool hides behind its timeout.
    pub async fn dedicated(&self) -> Result<Db> {
        self.open(&self.connect).await
    }

    /// The [dedicated](Self::dedicated) connection for renewing leases, named so that an operator can tell it apart.
    pub async fn for_leases(&self) -> Result<Db> {
        let name = format!("{} leases", self.connect.get_application_name().unwrap_or_default());
        self.open(&self.connect.clone().application_name(&name)).await
    }

    async fn open(&self, connect: &PgConnectOptions) -> Result<Db> {
        within(CONNECT_TIMEOUT, async {
            let mut db = connect.connect().await?;
            Session::Own(PINNED_PLANS, self.options.idle_timeout).set_up(&mut db).await?;
            Ok(db)
        })
        .await
    }

    pub(crate) fn single_pool(&self) -> PgPool {
        pool(&self.connect, &self.retired, 1, Session::Plain)
    }

    /// Has the pools replace the connections that are open now, each when it is next asked for.
    pub fn retire_connections(&self) {
        if let Ok(mut retired) = self.retired.lock() {
            *retired = Some(Instant::now());
        }
    }

    /// Why Ackwell cannot work on this server, if there is a reason. Ask before any other use.
    pub async fn incompatibility(&self) -> Result<Option<crate::Incompatibility>> {
        crate::compatibility::check(&self.connect).await
    }

    /// Where the database is, with no password.
    pub fn address(&self) -> String {
        let connect = &self.connect;
        format!("{}:{}/{}", connect.get_host(), connect.get_port(), connect.get_database().unwrap_or_default())
    }

    pub async fn close(&self) {
        for pool in [&self.bookkeeping, &self.requests, &self.handlers] {
            let _ = tokio::time::timeout(Duration::from_secs(1), pool.close()).await;
        }
    }
}

fn pool(connect: &PgConnectOptions, retired: &Retired, size: u32, session: Session) -> PgPool {
    let retired = retired.clone();
    PgPoolOptions::new()
        .max_connections(size)
        .acquire_timeout(CONNECT_TIMEOUT)
        .acquire_slow_threshold(CONNECT_TIMEOUT * 2)
        .test_before_acquire(false)
        .after_connect(move |db, _| Box::pin(session.set_up(db)))
        .before_acquire(move |db, about| {
            let is_current = retired.lock().is_ok_and(|at| at.is_none_or(|at| about.age < at.elapsed()));
            Box::pin(async move {
                if is_current && about.idle_for > Duration::from_secs(1) {
                    answers(db.ping()).await
                } else {
                    Ok(is_current)
                }
            })
        })
        // sqlx waits without a bound for an abandoned statement, so a silent link would cost the pool a place for good.
        .after_release(|db, _| {
            Box::pin(async move {
                let answered = answers(db.flush()).await;
                // Each connection would keep room for the largest message that it has ever carried, both ways.
                db.shrink_buffers();
                answered
            })
        })
        .connect_lazy_with(connect.clone())
}

/// An error makes the pool drop the socket, where `false` would make it wait to say goodbye.
async fn answers(exchange: impl Future<Output = Result<(), sqlx::Error>>) -> Result<bool, sqlx::Error> {
    let answer = tokio::time::timeout(CONNECT_TIMEOUT / 2, exchange).await;
    answer.map_err(|_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into()))?.map(|()| true)
}

/// Bounds some database work. PostgreSQL's own timeouts cannot, when the link to it goes silent.
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(StoreError::Silent(limit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_use_gets_a_connection_and_the_total_holds() {
        for connections in Options::MIN_CONNECTIONS..200 {
            let (bookkeeping, requests, handlers) = Options { connections, idle_timeout: Duration::ZERO }.shares();
            assert!(bookkeeping >= 1 && requests >= 1 && handlers >= 1);
            assert_eq!(bookkeeping + requests + handlers + 2, connections);
        }
    }
}
