//! Starts a worker's parts in order, watches them, and stops them in order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use ackwell_store::{StoreError, fleet, schema, within};
use sqlx::migrate::Migrator;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Node, Retry, heartbeat, signals, sweeps};
use crate::{
    SettingsError, api,
    broker::BrokerError,
    commands::{self, Registry},
    errors, outbox, queues,
    settings::Values,
    timeouts,
};

/// Why a worker could not start, or had to stop. Outages are not among the reasons: a worker waits those out.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting or a handler's option is wrong.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The database, a queue or the HTTP address cannot be used as it is. The text has the remedy.
    #[error("{0}")]
    Unusable(String),
    /// A part of the worker panicked.
    #[error("the worker stopped on an internal error: {0}")]
    Internal(String),
}

pub(crate) struct StartOptions {
    pub migrate: bool,
    /// The application's migrations.
    pub migrator: Option<Arc<Migrator>>,
}

/// A worker that has been started. Dropping it begins a graceful stop.
pub struct Running {
    pub(crate) node: Arc<Node>,
    address: SocketAddr,
    ended: CancellationToken,
    task: JoinHandle<Result<(), StartError>>,
    _stop_on_drop: DropGuard,
}

impl Running {
    /// Where it serves HTTP.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Waits until the database answers and the consumers are up. Returns `false` if the worker ends first, and then
    /// [`Running::stop`] has the reason.
    pub async fn ready(&self) -> bool {
        self.ended.run_until_cancelled(self.node.health.ready()).await.is_some()
    }

    /// Runs until `signal` completes or the worker fails, and then stops it.
    pub async fn run_until(self, signal: impl Future<Output = ()>) -> Result<(), StartError> {
        self.ended.run_until_cancelled(signal).await;
        self.stop().await
    }

    /// Stops taking work, gives running handlers `commands.shutdown_timeout` to end, and releases what is left.
    pub async fn stop(self) -> Result<(), StartError> {
        self.node.stopping.cancel();
        self.task.await.unwrap_or_else(|panic| Err(StartError::Internal(panic.to_string())))
    }
}

impl std::fmt::Debug for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Running").field("id", &self.node.id).field("address", &self.address).finish_non_exhaustive()
    }
}

/// Returns once HTTP is served, so that health routes answer while the worker waits for its services.
pub(crate) async fn start(settings: Values, handlers: Registry, options: StartOptions) -> Result<Running, StartError> {
    let node = Arc::new(Node::new(settings, handlers)?);
    let listen = node.settings.http.listen;
    let cannot_listen = |error| {
        StartError::Unusable(format!(
            "cannot listen on {listen}: {error}; free it, or change the setting `http.listen`"
        ))
    };
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    tracing::info!(event = "http.listening", %address, worker = %node.id, "serving http://{address}");
    node.health.set_problem("worker", Some("starting".into()));
    node.health.set_database(Some("not reached yet".into()));
    let ended = CancellationToken::new();
    let task = tokio::spawn({
        let (node, ended) = (node.clone(), ended.clone().drop_guard());
        async move {
            let _ended = ended;
            run(node, listener, options).await
        }
    });
    Ok(Running { _stop_on_drop: node.stopping.clone().drop_guard(), node, address, ended, task })
}

async fn run(node: Arc<Node>, listener: TcpListener, options: StartOptions) -> Result<(), StartError> {
    // Support runs to the very end. Work ends by itself once `stopping` is set.
    let (mut support, mut work) = (JoinSet::new(), JoinSet::new());
    // The HTTP server and the relay outlast the work, and get a moment to finish once `flush` is set.
    let (mut last, flush) = (JoinSet::new(), CancellationToken::new());
    last.spawn(api::serve(node.clone(), listener, flush.clone()));
    match node.stopping.run_until_cancelled(prepare(&node, &options)).await {
        Some(prepared) => prepared?,
        None => return Ok(()),
    }
    support.spawn(heartbeat::run(node.clone()));
    support.spawn(signals::listen(node.clone()));
    support.spawn(sweeps::run(node.clone()));
    support.spawn(crate::overview::sample(node.clone()));
    support.spawn(crate::alerts::run(node.clone()));
    last.spawn(outbox::relay(node.clone(), flush.clone()));
    commands::spawn(&node, &mut work);
    crate::aggregates::spawn(&node, &mut work);
    timeouts::spawn(&node, &mut work);
    errors::spawn(&node, &mut work);
    work.spawn(crate::jobs::run(node.clone()));
    node.health.set_problem("worker", None);
    support.spawn({
        let node = node.clone();
        async move {
            node.health.ready().await;
            tracing::info!(event = "worker.ready", fleet = node.settings.fleet, "ready");
        }
    });

    let panic = loop {
        tokio::select! {
            () = node.stopping.cancelled() => break None,
            Some(ended) = work.join_next() => if let Err(panic) = ended { break Some(panic) },
            Some(ended) = support.join_next() => if let Err(panic) = ended { break Some(panic) },
            Some(ended) = last.join_next() => if let Err(panic) = ended { break Some(panic) },
        }
    };
    node.stopping.cancel();
    node.health.set_problem("worker", Some("stopping".into()));
    tracing::info!(event = "worker.stopping", "finishing the work under way");
    let _ = timeout(node.settings.commands.shutdown_timeout + Duration::from_secs(10), join(&mut work)).await;
    flush.cancel();
    let _ = timeout(Duration::from_secs(3), join(&mut last)).await;
    work.shutdown().await;
    last.shutdown().await;
    support.shutdown().await;
    let leave = async { fleet::leave(&mut *node.store.connection().await?, node.id).await };
    // If this fails, the worker's row and duties lapse by themselves.
    let _ = within(Duration::from_secs(2), leave).await;
    node.store.close().await;
    tracing::info!(event = "worker.stopped", "stopped");
    panic.map_or(Ok(()), |panic| Err(StartError::Internal(panic.to_string())))
}

async fn join(tasks: &mut JoinSet<()>) {
    while tasks.join_next().await.is_some() {}
}

/// Waits for the database and the broker, and sets both up.
async fn prepare(node: &Node, options: &StartOptions) -> Result<(), StartError> {
    let mut retry = Retry::new(format!("use the database at {}", node.store.address()));
    while let Err(error) = prepare_database(node, options).await {
        if let StoreError::Unusable(problem) = error {
            return Err(StartError::Unusable(problem));
        }
        node.health.set_database(Some(format!("{}: {error}", node.store.address())));
        retry.failed(error).await;
    }
    retry.succeeded();
    node.health.set_database(None);

    let mut retry = Retry::new("set up the queues");
    while let Err(error) = queues::declare_all(node).await {
        if let queues::QueueError::Broker(BrokerError::Mismatch { queue, detail }) = error {
            return Err(StartError::Unusable(queues::mismatch_remedy(&queue, &detail)));
        }
        node.health.set_problem("broker", Some(error.to_string()));
        retry.failed(error).await;
    }
    retry.succeeded();
    node.health.set_problem("broker", None);
    Ok(())
}

async fn prepare_database(node: &Node, options: &StartOptions) -> Result<(), StoreError> {
    if let Some(found) = node.store.incompatibility().await? {
        return Err(found.into());
    }
    let mut db = node.store.dedicated().await?;
    let fleet = &node.settings.fleet;
    if options.migrate {
        within(Duration::from_secs(3600), schema::migrate_with(db, fleet, options.migrator.clone())).await?;
    } else {
        within(Duration::from_secs(30), schema::check(&mut db, fleet)).await?;
        drop(db);
    }
    commands::register(node).await
}
