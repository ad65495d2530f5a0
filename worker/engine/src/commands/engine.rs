//! What the parts that run commands share, and how they start and stop.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_store::{commands::Holder, notify::Topic};
use tokio::{
    sync::Semaphore,
    task::{JoinError, JoinSet},
};

use super::{
    commit::Committer,
    dispatch,
    metrics::TypeMetrics,
    pool::{self, Pool},
    sink::CommandSink,
    upkeep::{self, Alarm, News},
};
use crate::{
    base::leases::Leases,
    commands::Node,
    handler::{Database, Environment, Registration, Sender},
    ingest::Ingest,
};

pub(super) struct Engine {
    pub node: Arc<Node>,
    pub environment: Arc<Environment>,
    /// This worker's handlers, by the key of their type.
    pub served: HashMap<i64, Arc<Served>>,
    pub leases: Arc<Leases>,
    pub committer: Committer,
    pub pool: Pool,
    /// Whether the store may have ordinary commands for this worker.
    pub news: News,
    /// Whether it has no ordinary command in hand or on the way.
    pub is_idle: AtomicBool,
    pub alarm: Alarm,
    /// A worker runs one suspect at a time, so that the command that kills workers is found alone.
    pub suspect: Arc<Semaphore>,
}

/// A handler at work.
pub(super) struct Served {
    registration: Arc<Registration>,
    pub metrics: TypeMetrics,
    /// A moving average of its runs, in microseconds.
    pace: AtomicU64,
    /// Whether its last run had buffered SQL, so that the next command had to wait for a shared commit.
    buffers_sql: AtomicBool,
}

impl std::ops::Deref for Served {
    type Target = Registration;

    fn deref(&self) -> &Registration {
        &self.registration
    }
}

impl Served {
    pub fn note_run(&self, took: Duration) {
        self.metrics.duration.observe(took.as_secs_f64());
        let micros = u64::try_from(took.as_micros()).unwrap_or(u64::MAX >> 8);
        let pace = self.pace.load(Relaxed);
        self.pace.store(if pace == u64::MAX { micros } else { (pace * 7 + micros) / 8 }, Relaxed);
    }

    pub fn note_sql(&self, is_buffered: bool) {
        self.buffers_sql.store(is_buffered, Relaxed);
    }

    /// Whether a lane adds only one command to each shared commit. Others run ahead, or commit by themselves.
    pub fn waits_for_shared_commits(&self) -> bool {
        !self.handler.is_in_process() || self.buffers_sql.load(Relaxed)
    }

    /// False until it has run once.
    pub fn usually_ends_within(&self, time: Duration) -> bool {
        u128::from(self.pace.load(Relaxed)) < time.as_micros()
    }
}

impl Engine {
    pub fn holder(&self) -> Holder<'_> {
        super::holder(&self.node)
    }

    /// Whether this worker would claim a command of that type, given room.
    pub fn can_take(&self, type_key: i64) -> bool {
        !self.node.stopping.is_cancelled() && self.served.get(&type_key).is_some_and(|one| !one.circuit().is_resting())
    }

    pub fn database(&self) -> &Database {
        self.environment.database.as_ref().expect("a worker has a database")
    }
}

/// Starts tasks that end by themselves once the worker is stopping.
pub fn spawn(node: &Arc<Node>, ingest: &Ingest, tasks: &mut JoinSet<()>) {
    let (config, registry) = (&node.config, &node.handlers);
    let sender = Sender {
        fleet: node.identity.fleet.clone(),
        commands_queue: config.commands_source.queue.clone(),
        heavy_queue: config.heavy_source.queue.clone(),
        routings: registry.routings().into_iter().map(|routing| (routing.name.clone(), routing)).collect(),
    };
    let serve = |registration: &Arc<Registration>| {
        let metrics = node.metrics.of_type(&registration.name);
        (
            registration.key,
            Arc::new(Served {
                registration: registration.clone(),
                metrics,
                pace: u64::MAX.into(),
                buffers_sql: false.into(),
            }),
        )
    };
    let (committer, queues) = Committer::new();
    let engine = Arc::new(Engine {
        node: node.clone(),
        environment: Arc::new(Environment {
            sender,
            states: registry.states.clone(),
            kinds: registry.kinds.clone(),
            database: Some(Database::new(node.store.clone())),
        }),
        served: registry.handlers.values().map(serve).collect(),
        leases: Arc::new(Leases::new(config.grace)),
        committer,
        pool: Pool::new(node),
        news: News::default(),
        is_idle: false.into(),
        alarm: Alarm::default(),
        suspect: Arc::new(Semaphore::new(1)),
    });
    for (source, heavy) in [(&config.commands_source, false), (&config.heavy_source, true)] {
        ingest.spawn(tasks, source.clone(), CommandSink::new(engine.clone(), &source.queue, heavy));
    }

    tasks.spawn(async move {
        let node = &engine.node;
        let control = node.signals.subscribe(Topic::Control);
        let _renewing = engine.leases.clone().keep(node.store.clone(), control).expect("a thread for renewals");
        let (mut work, mut support) = (JoinSet::new(), JoinSet::new());
        work.spawn(dispatch::run(engine.clone()));
        work.spawn(pool::run(engine.clone()));
        support.spawn(upkeep::run(engine.clone()));
        support.spawn(halt_in_time(engine.clone()));
        for queue in queues {
            support.spawn(queue.run(engine.clone()));
        }
        while !work.is_empty() {
            tokio::select! {
                Some(ended) = work.join_next() => propagate(ended),
                Some(ended) = support.join_next() => propagate(ended),
            }
        }
    });
}

async fn halt_in_time(engine: Arc<Engine>) {
    engine.node.stopping.cancelled().await;
    tokio::time::sleep(engine.node.config.shutdown_timeout).await;
    engine.leases.halt.cancel();
}

/// A panic of Ackwell's own stops the worker. Handlers' panics never get here.
pub(super) fn propagate<T>(ended: Result<T, JoinError>) -> T {
    ended.unwrap_or_else(|error| panic!("running commands: {error}"))
}
