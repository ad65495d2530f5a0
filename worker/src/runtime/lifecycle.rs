//! Starts a worker's parts in order, watches them, and stops them in order.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use ackwell_amqp::BrokerError;
use ackwell_engine::{
    base::{HandlerTypes, Heartbeat, Retry, ServiceError, Sweep, metrics, sweeps, tick},
    commands,
    handler::Registry,
    ingest::{Declarer, Ingest},
    outbox::{self, Outbox, Undeliverable},
};
use ackwell_store::{Db, StoreError, fleet, notify::Topic, outbox::Purpose, schema, within};
use futures_util::future::BoxFuture;
use sqlx::migrate::Migrator;
use tokio::{
    net::TcpListener,
    task::{JoinHandle, JoinSet},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Node;
use crate::{
    Worker,
    features::{
        failures,
        queues::{self, Role},
        timeouts,
    },
    http,
    settings::Values,
    support::setting::SettingsError,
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

struct StartOptions {
    commands: Arc<commands::Node>,
    ingest: Ingest,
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
        f.debug_struct("Running")
            .field("id", &self.node.identity.id)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

/// Returns once HTTP is served, so that health routes answer while the worker waits for its services.
pub(crate) async fn start(worker: Worker, settings: Values, migrate: bool) -> Result<Running, StartError> {
    let mut metrics = metrics::Registry::with_prefix("ackwell");
    let kinds = settings.kinds(worker.kinds)?;
    let node = Arc::new(Node::new(settings, kinds.clone(), &mut metrics)?);
    let settings = &node.settings;
    let remote = crate::features::remote::offers(settings, &node.store, &node.stopping)?;
    let offers = timeouts::handlers(&node).into_iter().chain(worker.offers).chain(remote).collect();
    let handlers = Registry::new(offers, worker.states, kinds, &settings.commands.defaults())
        .map_err(|problem| SettingsError::of("handlers", problem))?;
    let commands = Arc::new(commands::Node {
        config: commands::Config {
            commands_source: queues::source(settings, &settings.queues.commands, Role::Commands),
            heavy_source: queues::source(settings, &settings.queues.heavy, Role::Heavy),
            concurrency: settings.commands.concurrency,
            max_crashes: settings.commands.max_crashes,
            unavailable_after: settings.commands.unavailable_after,
            grace: settings.commands.grace,
            shutdown_timeout: settings.commands.shutdown_timeout,
            heavy: commands::HeavyConfig {
                cluster_limit: settings.heavy.cluster_limit,
                concurrency: settings.heavy.concurrency,
                queued_limit: settings.heavy.queued_limit,
            },
        },
        identity: node.identity.clone(),
        store: node.store.clone(),
        handlers: Arc::new(handlers),
        fleet_settings: node.fleet_settings.clone(),
        health: node.health.clone(),
        signals: node.signals.clone(),
        metrics: commands::CommandMetrics::new(&mut metrics),
        stopping: node.stopping.clone(),
    });
    let ingest =
        Ingest::new(declarer(&node), node.identity.clone(), node.health.clone(), node.stopping.clone(), &mut metrics);
    let (names, failures) = (&settings.queues, queues::failures_queue(settings));
    let config = outbox::Config {
        own_queues: vec![names.commands.clone(), names.heavy.clone(), names.error.clone(), failures.clone()],
        own_exchange: settings.events.exchange.clone(),
        failure_queues: vec![names.error.clone(), failures],
        tick: tick(settings.commands.grace),
    };
    let outbox = Outbox::new(
        node.store.clone(),
        node.broker.clone(),
        node.identity.clone(),
        config,
        Recovery(node.clone()),
        &mut metrics,
    );
    let _ = node.metrics.registry.set(metrics);
    let options = StartOptions { migrate, migrator: worker.migrator, commands, ingest };
    let listen = node.settings.http.listen;
    let cannot_listen = |error| {
        StartError::Unusable(format!(
            "cannot listen on {listen}: {error}; free it, or change the setting `http.listen`"
        ))
    };
    let listener = TcpListener::bind(listen).await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    tracing::info!(event = "http.listening", %address, worker = %node.identity.id, "serving http://{address}");
    node.health.set_problem("worker", Some("starting".into()));
    node.health.set_database(Some("not reached yet".into()));
    let ended = CancellationToken::new();
    let task = tokio::spawn({
        let (node, ended) = (node.clone(), ended.clone().drop_guard());
        async move {
            let _ended = ended;
            run(node, listener, options, outbox).await
        }
    });
    Ok(Running { _stop_on_drop: node.stopping.clone().drop_guard(), node, address, ended, task })
}

async fn run(node: Arc<Node>, listener: TcpListener, options: StartOptions, outbox: Outbox) -> Result<(), StartError> {
    // Support runs to the very end. Work ends by itself once `stopping` is set.
    let (mut support, mut work) = (JoinSet::new(), JoinSet::new());
    // The HTTP server and the relay outlast the work, and get a moment to finish once `flush` is set.
    let (mut last, flush) = (JoinSet::new(), CancellationToken::new());
    last.spawn(http::serve(node.clone(), listener, flush.clone()));
    match node.stopping.run_until_cancelled(prepare(&node, &options)).await {
        Some(prepared) => prepared?,
        None => return Ok(()),
    }
    let heartbeat = Heartbeat {
        store: node.store.clone(),
        identity: node.identity.clone(),
        health: node.health.clone(),
        signals: node.signals.clone(),
        fleet_settings: node.fleet_settings.clone(),
        leader_leases: node.leader_leases.clone(),
        lease_duration: node.settings.commands.grace,
    };
    let handlers = options.commands.handlers.clone();
    support.spawn(
        heartbeat.run(move || HandlerTypes { all: handlers.types(), unreachable: handlers.unreachable_types() }),
    );
    node.stopping.run_until_cancelled(node.health.first_heartbeat()).await;
    support.spawn(node.signals.clone().listen(node.store.clone(), node.health.clone()));
    let (retention, of_timeouts) = (&node.settings.retention, &node.settings.timeouts);
    let all_sweeps =
        vec![
            Sweep::new(
                "commands",
                retention.commands.min(node.settings.commands.unavailable_after),
                options.commands.clone(),
                commands::sweep,
            ),
            Sweep::new(
                "timeouts",
                of_timeouts.operation_timeout.min(of_timeouts.overdue_after),
                node.clone(),
                |node| async move { timeouts::sweep(&node).await },
            ),
            Sweep::new("failures", retention.errors, node.clone(), |node| async move { failures::sweep(&node).await }),
            Sweep::new("jobs", retention.errors, node.clone(), |node| async move { crate::bulk::sweep(&node).await }),
            Sweep::new("logs", retention.audit, node.clone(), |node| async move {
                crate::features::logs::sweep(&node).await
            }),
        ];
    support.spawn(sweeps::run(all_sweeps, node.leader_leases.clone()));
    support.spawn(crate::features::overview::sample(node.clone()));
    support.spawn(crate::features::alerts::run(node.clone()));
    last.spawn(outbox::relay(outbox, node.signals.subscribe(Topic::Outbox), node.leader_leases.clone(), flush.clone()));
    commands::spawn(&options.commands, &options.ingest, &mut work);
    crate::features::streams::spawn(&node, &mut work);
    timeouts::spawn(&node, &options.ingest, &mut work);
    failures::spawn(&node, &options.ingest, &mut work);
    work.spawn(crate::bulk::run(node.clone()));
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
    let leave = async { fleet::leave(&mut *node.store.connection().await?, node.identity.id).await };
    // If this fails, the worker's row and duties lapse by themselves.
    let _ = within(Duration::from_secs(2), leave).await;
    node.store.close().await;
    tracing::info!(event = "worker.stopped", "stopped");
    panic.map_or(Ok(()), |panic| Err(StartError::Internal(panic.to_string())))
}

fn declarer(node: &Node) -> Declarer {
    Declarer {
        store: node.store.clone(),
        broker: node.broker.clone(),
        virtual_host: queues::virtual_host(&node.settings),
    }
}

async fn declare_all(node: &Node) -> Result<(), ServiceError> {
    declarer(node).declare_all(&queues::declared(&node.settings), &node.settings.events.exchange).await
}

struct Recovery(Arc<Node>);

impl outbox::Recovery for Recovery {
    fn redeclare(&self) -> BoxFuture<'_, Result<(), ServiceError>> {
        Box::pin(declare_all(&self.0))
    }

    fn undeliverable<'a>(
        &'a self,
        db: &'a mut Db,
        messages: &'a [Undeliverable],
    ) -> BoxFuture<'a, Result<(), StoreError>> {
        Box::pin(async move {
            let (mut requests, mut replays, mut failures) = (Vec::new(), Vec::new(), Vec::new());
            for Undeliverable { purpose, message, reason } in messages {
                match *purpose {
                    Purpose::Request(operation) => requests.push((operation, reason.clone())),
                    Purpose::Replay(replay) => replays.push((replay, reason.clone())),
                    Purpose::Failure | Purpose::Message => failures.push(message.clone()),
                }
            }
            // In the order in which a batch from the error queue takes its locks: the gate, failures, operations.
            failures::store_directly(&self.0, db, &failures).await?;
            failures::replays_undeliverable(&self.0, db, &replays).await?;
            timeouts::requests_undeliverable(&self.0, db, &requests).await
        })
    }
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
    while let Err(error) = declare_all(node).await {
        if let ServiceError::Broker(BrokerError::Mismatch { queue, detail }) = error {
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
    commands::register(&options.commands).await
}
