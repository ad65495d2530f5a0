//! Starts a worker's parts in order, watches them, and stops them in order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use ackwell_amqp::BrokerError;
use ackwell_engine::{
    base::{Health, Identity, Retry, ServiceError},
    commands,
    ingest::Declarations,
};
use ackwell_store::{Store, StoreError, schema, within};
use futures_util::future::BoxFuture;
use sqlx::migrate::Migrator;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use crate::{features::parts::Starter, http::Server, support::setting::SettingsError};

/// Why a worker could not start, or had to stop. An outage of the database or the broker causes no such error, because
/// the worker waits for it to end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting or a handler's option is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The database, a queue or the HTTP address cannot be used as it is. The message says how to fix that.
    #[error("{0}")]
    Unusable(String),
    /// A part of the worker panicked.
    #[error("the worker stopped on an internal error: {0}")]
    Internal(String),
}

/// A worker that has been started. Dropping it begins a graceful stop.
pub struct Running {
    id: Uuid,
    health: Arc<Health>,
    stopping: CancellationToken,
    address: SocketAddr,
    ended: CancellationToken,
    task: JoinHandle<Result<(), StartError>>,
    _stop_on_drop: DropGuard,
}

impl Running {
    /// The address on which the worker serves HTTP.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits until the database answers and the consumers are up. Returns `false` if the worker ends first, and then
    /// [`Running::stop`] has the reason.
    pub async fn ready(&self) -> bool {
        self.ended.run_until_cancelled(self.health.ready()).await.is_some()
    }

    /// Runs until `signal` completes or the worker fails, and then stops it.
    pub async fn run_until(self, signal: impl Future<Output = ()>) -> Result<(), StartError> {
        self.ended.run_until_cancelled(signal).await;
        self.stop().await
    }

    /// Stops taking work, gives running handlers `commands.shutdown_timeout` to finish, and releases the remaining
    /// commands to other workers.
    pub async fn stop(self) -> Result<(), StartError> {
        self.stopping.cancel();
        self.task.await.unwrap_or_else(|panic| Err(StartError::Internal(panic.to_string())))
    }
}

impl std::fmt::Debug for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Running").field("id", &self.id).field("address", &self.address).finish_non_exhaustive()
    }
}

/// A worker that has been wired, and has not started.
pub(crate) struct Lifecycle {
    pub setup: Setup,
    pub listen: SocketAddr,
    pub server: Server,
    /// It starts before all other tasks, and is the last to end, once `leave` is set.
    pub heartbeat: BoxFuture<'static, ()>,
    pub leave: CancellationToken,
    /// These end by themselves once `stopping` is set, within `shutdown_timeout`.
    pub work: Vec<Starter>,
    /// These run to the very end.
    pub support: Vec<BoxFuture<'static, ()>>,
    /// The relay and the server outlast the work, and get a moment to finish once `flush` is set.
    pub relay: BoxFuture<'static, ()>,
    pub stopping: CancellationToken,
    pub flush: CancellationToken,
    pub shutdown_timeout: Duration,
}

/// What it takes to set up the database and the broker, which comes before any work.
pub(crate) struct Setup {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub health: Arc<Health>,
    pub migrate: bool,
    /// The application's migrations.
    pub migrator: Option<Arc<Migrator>>,
    pub commands: Arc<commands::Sweeper>,
    pub declarations: Arc<Declarations>,
}

/// Returns once HTTP is served, so that health routes answer while the worker waits for its services.
pub(crate) async fn start(worker: Lifecycle) -> Result<Running, StartError> {
    let (id, health) = (worker.setup.identity.id, worker.setup.health.clone());
    let (listen, stopping) = (worker.listen, worker.stopping.clone());
    let cannot_listen = |error| {
        StartError::Unusable(format!(
            "cannot listen on {listen}: {error}; free it, or change the setting `http.listen`"
        ))
    };
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    tracing::info!(event = "http.listening", %address, worker = %id, "serving http://{address}");
    health.set_problem("worker", Some("starting".into()));
    health.set_database(Some("not reached yet".into()));
    let ended = CancellationToken::new();
    let ended_guard = ended.clone().drop_guard();
    let task = tokio::spawn(async move {
        let _ended = ended_guard;
        run(worker, listener).await
    });
    Ok(Running { _stop_on_drop: stopping.clone().drop_guard(), id, health, stopping, address, ended, task })
}

async fn run(worker: Lifecycle, listener: TcpListener) -> Result<(), StartError> {
    let Lifecycle { setup, stopping, flush, .. } = worker;
    let (health, mut last) = (&setup.health, JoinSet::new());
    last.spawn(worker.server.run(listener, flush.clone()));
    match stopping.run_until_cancelled(prepare(&setup)).await {
        Some(prepared) => prepared?,
        None => return Ok(()),
    }
    let (mut heartbeat, mut support, mut work) =
        (JoinSet::from_iter([worker.heartbeat]), JoinSet::new(), JoinSet::new());
    stopping.run_until_cancelled(health.first_heartbeat()).await;
    support.extend(worker.support);
    last.spawn(worker.relay);
    worker.work.into_iter().for_each(|start| start(&mut work));
    health.set_problem("worker", None);
    support.spawn({
        let (health, identity) = (health.clone(), setup.identity.clone());
        async move {
            health.ready().await;
            tracing::info!(event = "worker.ready", fleet = identity.fleet, "ready");
        }
    });

    let panic = loop {
        tokio::select! {
            () = stopping.cancelled() => break None,
            Some(ended) = work.join_next() => if let Err(panic) = ended { break Some(panic) },
            Some(ended) = support.join_next() => if let Err(panic) = ended { break Some(panic) },
            Some(ended) = heartbeat.join_next() => break ended.err(),
            Some(ended) = last.join_next() => if let Err(panic) = ended { break Some(panic) },
        }
    };
    stopping.cancel();
    health.set_problem("worker", Some("stopping".into()));
    tracing::info!(event = "worker.stopping", "finishing the work in progress");
    let _ = timeout(worker.shutdown_timeout + Duration::from_secs(10), join(&mut work)).await;
    flush.cancel();
    let _ = timeout(Duration::from_secs(3), join(&mut last)).await;
    work.shutdown().await;
    last.shutdown().await;
    support.shutdown().await;
    worker.leave.cancel();
    let _ = timeout(Duration::from_secs(3), join(&mut heartbeat)).await;
    heartbeat.shutdown().await;
    setup.store.close().await;
    tracing::info!(event = "worker.stopped", "stopped");
    panic.map_or(Ok(()), |panic| Err(StartError::Internal(panic.to_string())))
}

async fn join(tasks: &mut JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
}

/// Waits for the database and the broker, and sets both up.
async fn prepare(setup: &Setup) -> Result<(), StartError> {
    let mut retry = Retry::new(format!("use the database at {}", setup.store.address()));
    while let Err(error) = prepare_database(setup).await {
        if let StoreError::Unusable(problem) = error {
            return Err(StartError::Unusable(problem));
        }
        setup.health.set_database(Some(format!("{}: {error}", setup.store.address())));
        retry.failed(error).await;
    }
    retry.succeeded();
    setup.health.set_database(None);

    let mut retry = Retry::new("set up the queues");
    while let Err(error) = setup.declarations.declare().await {
        if let ServiceError::Broker(BrokerError::Mismatch { queue, detail }) = error {
            return Err(StartError::Unusable(mismatch_remedy(&queue, &detail)));
        }
        setup.health.set_problem("broker", Some(error.to_string()));
        retry.failed(error).await;
    }
    retry.succeeded();
    setup.health.set_problem("broker", None);
    Ok(())
}

async fn prepare_database(setup: &Setup) -> Result<(), StoreError> {
    if let Some(found) = setup.store.incompatibility().await? {
        return Err(found.into());
    }
    let mut db = setup.store.dedicated().await?;
    let fleet = &setup.identity.fleet;
    if setup.migrate {
        within(Duration::from_secs(3600), schema::migrate_with(db, fleet, setup.migrator.clone())).await?;
    } else {
        within(Duration::from_secs(30), schema::check(&mut db, fleet)).await?;
        drop(db);
    }
    setup.commands.register().await
}

fn mismatch_remedy(queue: &str, detail: &str) -> String {
    format!(
        "the queue `{queue}` exists with other arguments ({detail}). Order needs a durable quorum queue with \
         x-single-active-consumer = true and x-delivery-limit = 2147483647: empty and delete the queue, or give \
         `queues.commands` another name"
    )
}
