//! Runs handlers in tests, with no broker, and with no database unless they need one.
//!
//! ```
//! use ackwell::{Command, Context, HandlerResult, Worker, testing::TestWorker};
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Countdown(u32);
//!
//! impl Command for Countdown {
//!     const TYPE: &str = "Countdown";
//! }
//!
//! async fn count_down(Countdown(left): Countdown, context: Context) -> HandlerResult<u32> {
//!     if left > 0 {
//!         context.send(&Countdown(left - 1))?;
//!     }
//!     Ok(left)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let worker = TestWorker::new(Worker::new().handle(count_down));
//! let run = worker.run(&Countdown(3)).await;
//! assert_eq!(run.result::<u32>(), 3);
//! assert_eq!(run.sent_as::<Countdown>(), [Countdown(2)]);
//! # }
//! ```
//!
//! To continue from there, [`TestWorker::deliver`] runs the messages that were sent, and [`TestWorker::advance`] moves
//! the clock.

mod batches;
mod clock;
mod finished;
mod fleet;
mod host;
mod queue;
mod run;
mod sagas;

use std::{
    any::Any,
    fmt::{self, Display},
    sync::{Arc, Mutex},
};

use ackwell_engine::{
    base::lock,
    handler::{Carry, Connections, Environment, Invocation, Registry, RunScope},
};
use ackwell_messages::Message;
use ackwell_store::queue::Seq;
use sqlx::PgPool;

use self::{
    fleet::Fleet,
    host::TestHost,
    queue::{Arrival, Origin},
    run::Input,
};
use crate::{Aggregate, Context, Envelope, Priority, Settings, Worker};

pub use self::{
    batches::BatchCounts,
    finished::{Appended, Finished, Outcome, Runs, Sent},
    run::Run,
    sagas::{PendingTimeout, StoredSaga},
};

/// Runs a [`Worker`]'s handlers, with its state, aggregates and schedules, under the default settings.
/// [`TestWorker::run`] runs one command, once. The messages that the run sends wait until the test asks for their
/// [delivery](TestWorker::deliver). Nothing is retried.
///
/// Event streams, sagas and batches are in memory, and keep what completed runs commit. Time passes only when the test
/// [moves the clock](TestWorker::advance).
pub struct TestWorker {
    handlers: Registry,
    connections: Option<Arc<Connections>>,
    environment: Arc<Environment>,
    streams: Carry,
    fleet: Arc<Mutex<Fleet>>,
    max_runs: usize,
}

impl TestWorker {
    /// Creates a test worker with no database. Buffered statements are listed but not run, and [`Context::transaction`]
    /// fails.
    ///
    /// # Panics
    /// If the worker's handlers, aggregates, sagas or schedules are invalid, so that a real worker would refuse to
    /// start.
    #[track_caller]
    pub fn new(worker: Worker) -> Self {
        Self::build(worker, None)
    }

    /// Creates a test worker with a database. A run's SQL commits there if the run completes. The database needs the
    /// handlers' own tables, and none of Ackwell's.
    #[track_caller]
    pub fn with_database(worker: Worker, pool: PgPool) -> Self {
        Self::build(worker, Some(Arc::new(Connections::new(pool))))
    }

    #[track_caller]
    fn build(worker: Worker, connections: Option<Arc<Connections>>) -> Self {
        let Settings(settings) = Settings::from_toml("").expect("the defaults are valid");
        let kinds = settings.kinds(worker.kinds).unwrap_or_else(|error| panic!("{error}"));
        settings.check_sagas(&worker.saga_roles).unwrap_or_else(|error| panic!("{error}"));
        let schedules = settings.declared_schedules(worker.schedules).unwrap_or_else(|error| panic!("{error}"));
        let handlers = Registry::new(worker.handler_specs, worker.states, kinds, &settings.commands.defaults());
        let handlers = handlers.unwrap_or_else(|problem| panic!("{problem}"));
        let environment = || handlers.environment(&settings.fleet, &settings.queues.commands, &settings.queues.heavy);
        let fleet = Arc::new(Mutex::new(Fleet::new(environment().sender, schedules)));

        let mut environment = environment();
        let runtime = sagas::runtime(fleet.clone(), settings.commands.unavailable_after);
        let members = batches::members(fleet.clone());
        environment.states.insert(runtime.type_id(), Arc::new(runtime));
        environment.states.insert(members.type_id(), Arc::new(members));
        let (environment, streams) = (Arc::new(environment), Carry::default());
        Self { handlers, connections, environment, streams, fleet, max_runs: clock::MAX_RUNS }
    }

    /// Prepares the run of a [`Command`](crate::Command), or of an [`Envelope`] with an id, an aggregate or headers.
    /// Await it to run it. If the handler panics, so does the test.
    ///
    /// # Panics
    /// When awaited, if the message is not valid or the worker has no handler for its type.
    pub fn run(&self, command: impl Into<Envelope>) -> Run<'_> {
        Run::new(self, Input::New(Box::new(command.into())))
    }

    /// Prepares another run of a command that did not complete, as a retry or an operator's replay would. It is still
    /// the member of its batch, or the timeout of its saga.
    ///
    /// # Panics
    /// If that run completed, or its command still waits for a delivery.
    #[track_caller]
    pub fn replay(&self, run: &Finished) -> Run<'_> {
        assert!(run.outcome != Outcome::Completed, "`{}` has completed, so it cannot be replayed", run.id);
        let is_waiting = lock(&self.fleet).queue.has(&run.id);
        assert!(!is_waiting, "`{}` still waits, and runs again with `deliver` or `advance`", run.id);
        let arrival = Arrival { origin: Origin::Fleet, expires_at: None, refusal: None, ..run.arrival.clone() };
        Run::new(self, Input::Recorded(Box::new(arrival)))
    }

    /// Gives an aggregate a history, by appending these events to its stream.
    ///
    /// # Panics
    /// If the worker lacks the aggregate, or an event cannot be stored.
    pub async fn given<A: Aggregate>(&self, id: impl Display, events: impl IntoIterator<Item = A::Event>) {
        let command = Invocation {
            seq: Seq(0),
            id: "given".into(),
            command_type: "Given".into(),
            aggregate: None,
            tenant: None,
            priority: Priority::Normal,
            attempt: 1,
            message: Message::default(),
        };
        let context = self.context(command, &Arc::new(TestHost::new(None, None)));
        let loaded = context.load::<A>(id).await;
        let emitted = loaded.and_then(|mut loaded| events.into_iter().try_for_each(|event| loaded.emit(event)));
        emitted.unwrap_or_else(|error| panic!("{error}"));
        self.streams.absorb(&context.effects().changes);
    }

    fn context(&self, command: Invocation, host: &Arc<TestHost>) -> Context {
        let scope = RunScope {
            environment: self.environment.clone(),
            host: host.clone(),
            cancel: host.cancel.clone(),
            carry: self.streams.clone(),
            is_ahead: false,
            span: tracing::Span::current(),
        };
        Context::new(command, scope)
    }
}

impl fmt::Debug for TestWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestWorker").field("handlers", &self.handlers.types()).finish_non_exhaustive()
    }
}
