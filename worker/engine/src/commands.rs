//! Wires up the parts that run commands, and starts and stops them.

use std::{sync::Arc, time::Duration};

use ackwell_messages::formats::Mapping;
use ackwell_store::{Store, notify::Topic};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    base::{
        FleetSettings, Health, Identity, Leases, Signals,
        metrics::{self, register},
    },
    commit::{BatchLoop, Batcher, Receipts, StatedReceipts, Writer},
    execute::{Conclusions, Executor, RunMetrics},
    handler::{Connections, Environment, Interpreter, Participant, Reader, Registry},
    ingest::{CommandSink, Ingest, Pool, Recorder, Source},
    schedule::{Concurrency, Scheduler, SharedCursors, Snapshots, Upkeep},
};

pub use crate::{commit::Dispatcher, schedule::Sweeper};

pub struct Config {
    pub commands_source: Source,
    pub heavy_source: Source,
    /// Further queues whose messages become commands.
    pub sources: Vec<(Source, Mapping)>,
    pub concurrency: usize,
    pub max_crashes: u32,
    pub unavailable_after: Duration,
    pub lease_duration: Duration,
    pub shutdown_timeout: Duration,
    pub heavy: HeavyConfig,
    pub fleet_settings: FleetSettings,
    pub participants: Vec<Arc<dyn Participant>>,
    pub interpreter: Arc<dyn Interpreter>,
}

pub struct HeavyConfig {
    pub concurrency: usize,
    pub queued_limit: usize,
}

/// The parts that run commands, before they have started.
pub struct Commands {
    pub sweeper: Arc<Sweeper>,
    pub dispatcher: Dispatcher,
    sinks: Vec<(Source, CommandSink)>,
    scheduler: Scheduler,
    upkeep: Upkeep,
    snapshots: Snapshots,
    batch_loops: Vec<BatchLoop>,
    leases: Arc<Leases>,
    shutdown_timeout: Duration,
    stopping: CancellationToken,
}

impl Commands {
    #[allow(clippy::too_many_arguments, reason = "it hands each part the few of them that it uses")]
    pub fn new(
        config: Config,
        registry: &Arc<Registry>,
        identity: &Arc<Identity>,
        store: &Store,
        health: &Arc<Health>,
        signals: &Arc<Signals>,
        stopping: &CancellationToken,
        metrics: &mut metrics::Registry,
    ) -> Self {
        let Config { commands_source, heavy_source, lease_duration, heavy, fleet_settings, participants, .. } = config;
        let environment = registry.environment(&identity.fleet, &commands_source.queue, &heavy_source.queue);
        let environment = Arc::new(Environment { participants, ..environment });
        let connections = Arc::new(Connections::new(store.handler_pool().clone()));
        let (leases, run_metrics) =
            (Arc::new(Leases::new(lease_duration)), Arc::new(RunMetrics::new(registry, metrics)));

        let duplicates = register(metrics, "command_duplicates", "Commands whose id was known");
        let recorder = Arc::new(Recorder {
            registry: registry.clone(),
            identity: identity.clone(),
            signals: signals.clone(),
            duplicates,
        });
        let pool = Pool {
            limit: heavy.queued_limit,
            worker: identity.id,
            store: store.clone(),
            registry: registry.clone(),
            signals: signals.clone(),
            nacks: register(metrics, "heavy_nacks", "Deliveries that were nacked because the pool was full"),
            size: 0.into(),
        };
        let own = [(commands_source, None, None), (heavy_source, Some(pool), None)];
        let others = config.sources.into_iter().map(|(source, mapping)| (source, None, Some(mapping)));
        let sinks = Vec::from_iter(own.into_iter().chain(others).map(|(source, pool, mapping)| {
            let sink =
                CommandSink::new(&source.queue, pool, mapping, recorder.clone(), store.clone(), stopping.clone());
            (source, sink)
        }));

        let writer =
            Arc::new(Writer { environment: environment.clone(), recorder, lease_duration, stopping: stopping.clone() });
        let (batcher, batch_loops) = Batcher::new(&writer, store, health, connections.clone());
        let receipts = Receipts { store: store.clone(), connections, environment };
        let stated = StatedReceipts::new(receipts.clone(), config.interpreter);

        let executor = Arc::new(Executor {
            registry: registry.clone(),
            leases: leases.clone(),
            reader: Reader::new(store.clone()),
            batcher: batcher.clone(),
            receipts,
            stated: stated.clone(),
            conclusions: Conclusions {
                identity: identity.clone(),
                health: health.clone(),
                signals: signals.clone(),
                metrics: run_metrics.clone(),
            },
            max_crashes: config.max_crashes,
            stopping: stopping.clone(),
        });
        let concurrency = Concurrency { ordinary: config.concurrency, heavy: heavy.concurrency };
        let cursors = SharedCursors::default();
        let snapshots = Snapshots { store: store.clone(), registry: registry.clone(), cursors: cursors.clone() };
        let scheduler = Scheduler::new(
            executor,
            store.clone(),
            identity.clone(),
            signals.clone(),
            fleet_settings.clone(),
            cursors.clone(),
            &concurrency,
        );
        let upkeep = Upkeep {
            store: store.clone(),
            identity: identity.clone(),
            registry: registry.clone(),
            signals: signals.clone(),
            cursors: cursors.clone(),
            batcher,
            receipts: stated,
            lease_duration,
            metrics: run_metrics,
            taken_over: register(metrics, "leases_taken_over", "Expired leases that this worker ended"),
            pool: register(metrics, "heavy_pool", "Heavy commands in this worker's pool, running or waiting"),
        };
        let (store, identity, health, unavailable_after) =
            (store.clone(), identity.clone(), health.clone(), config.unavailable_after);
        let dispatcher = Dispatcher(writer.clone());
        let sweeper = Arc::new(Sweeper { store, identity, health, fleet_settings, cursors, writer, unavailable_after });
        Self {
            sweeper,
            dispatcher,
            sinks,
            scheduler,
            upkeep,
            snapshots,
            batch_loops,
            leases,
            shutdown_timeout: config.shutdown_timeout,
            stopping: stopping.clone(),
        }
    }

    /// Starts tasks that end by themselves once the worker is stopping. Call [`Sweeper::register`] first.
    pub fn spawn(self, ingest: &Ingest, tasks: &mut JoinSet<()>) {
        let Self { sinks, scheduler, upkeep, snapshots, batch_loops, leases, shutdown_timeout, stopping, .. } = self;
        for (source, sink) in sinks {
            ingest.spawn(tasks, source, sink);
        }
        tasks.spawn(async move {
            let cancels = upkeep.signals.subscribe(Topic::Control);
            let _renewing = leases.clone().keep(upkeep.store.clone(), cancels).expect("a thread for renewals");
            let mut support = JoinSet::new();
            support.spawn(upkeep.run());
            support.spawn(snapshots.run());
            for batch_loop in batch_loops {
                support.spawn(batch_loop.run());
            }
            support.spawn(async move {
                stopping.cancelled().await;
                tokio::time::sleep(shutdown_timeout).await;
                leases.halt.cancel();
            });
            let panicked = async {
                while let Some(ended) = support.join_next().await {
                    ended.unwrap_or_else(|error| panic!("running commands: {error}"));
                }
            };
            tokio::select! {
                () = scheduler.run() => {}
                () = panicked => {}
            }
        });
    }
}
