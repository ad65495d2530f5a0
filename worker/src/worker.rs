//! Where a program puts its handlers, and starts them.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use ackwell_engine::handler::{
    Aggregate, Command, Context, HandlerOptions, HandlerResult, HandlerSpec, Kind, Limit, States, Typed,
};
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::migrate::Migrator;

use crate::{
    app::{self, Program},
    features::{
        saga_role::SagaRole,
        sagas::{self, Saga, SagaFn, SagaOptions},
        schedules::Schedule,
    },
    lifecycle::{self, Running, StartError},
    settings::Settings,
};

/// Builds a worker: add handlers, limits and schedules to it, and then start it.
///
/// ```no_run
/// use ackwell::{Command, Context, HandlerResult, Settings, Worker};
///
/// #[derive(serde::Deserialize)]
/// struct Greet {
///     name: String,
/// }
///
/// impl Command for Greet {
///     const TYPE: &str = "Greet";
/// }
///
/// async fn greet(command: Greet, _: Context) -> HandlerResult<String> {
///     Ok(format!("Hello, {}", command.name))
/// }
///
/// # async fn start(settings: Settings) -> Result<(), ackwell::StartError> {
/// let running = Worker::new().handle(greet).start(settings).await?;
/// # Ok(()) }
/// ```
#[derive(Default)]
#[must_use]
pub struct Worker {
    pub(crate) handler_specs: Vec<HandlerSpec>,
    pub(crate) saga_roles: Vec<(String, SagaRole)>,
    pub(crate) states: States,
    pub(crate) kinds: Vec<Kind>,
    pub(crate) limits: Vec<Limit>,
    pub(crate) schedules: Vec<Schedule>,
    pub(crate) migrator: Option<Arc<Migrator>>,
}

impl Worker {
    /// A worker with the built-in handlers, and those that its settings will list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the handler for one type of command. What it returns is the command's result.
    pub fn handle<C, F, Run, T>(self, handler: F) -> Self
    where
        C: Command + DeserializeOwned,
        F: Fn(C, Context) -> Run + Send + Sync + 'static,
        Run: Future<Output = HandlerResult<T>> + Send + 'static,
        T: Serialize,
    {
        self.handle_with(handler, HandlerOptions::new())
    }

    /// Like [`Worker::handle`], with options.
    pub fn handle_with<C, F, Run, T>(mut self, handler: F, options: HandlerOptions) -> Self
    where
        C: Command + DeserializeOwned,
        F: Fn(C, Context) -> Run + Send + Sync + 'static,
        Run: Future<Output = HandlerResult<T>> + Send + 'static,
        T: Serialize,
    {
        self.handler_specs.push(HandlerSpec::new(C::TYPE, Typed::new(handler), options));
        self
    }

    /// Adds the handler for one type of a [`Saga`]'s messages. It is an `async fn` of the message, the saga's
    /// [`&mut Instance`](crate::Instance) and the [`Context`].
    pub fn handle_saga<C, S, T, F>(mut self, handler: F, options: SagaOptions) -> Self
    where
        C: Command + DeserializeOwned,
        S: Saga,
        T: Serialize + 'static,
        F: for<'a> SagaFn<'a, C, S, T>,
    {
        let (spec, role) = sagas::handler_spec(handler, options);
        self.handler_specs.push(spec);
        self.saga_roles.push((C::TYPE.to_owned(), role));
        self
    }

    /// Adds an aggregate. Handlers can then [load](Context::load) it, and the worker keeps its states up to date with
    /// what other services append.
    pub fn aggregate<A: Aggregate>(mut self) -> Self {
        self.kinds.push(Kind::of::<A>());
        self
    }

    /// Declares a limit, which handlers can then [name](HandlerOptions::limit). A limit with the same name under
    /// `[[limits]]` in the settings overrides it.
    pub fn limit(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Declares a schedule. A schedule with the same name under `[[schedules]]` in the settings overrides it.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.schedules.push(schedule);
        self
    }

    /// Shares a value with all handlers, which get it by its type from [`Context::state`].
    pub fn state<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.states.insert(TypeId::of::<T>(), Arc::new(value));
        self
    }

    /// Sets the migrations for the handlers' own tables. They are applied right after Ackwell's, before any handler
    /// runs, and by the `migrate` command. If a migration fails, the worker refuses to start.
    ///
    /// Migrations that the database has and `migrator` lacks are ignored, so that an older worker can still start.
    pub fn migrations(mut self, mut migrator: Migrator) -> Self {
        migrator.set_ignore_missing(true);
        self.migrator = Some(Arc::new(migrator));
        self
    }

    /// Starts the worker in the background, and returns as soon as it serves HTTP.
    pub async fn start(self, settings: Settings) -> Result<Running, StartError> {
        self.start_with(settings, true).await
    }

    pub(crate) fn start_with(
        self,
        settings: Settings,
        migrate: bool,
    ) -> BoxFuture<'static, Result<Running, StartError>> {
        let program = self.into_program();
        Box::pin(async move { lifecycle::start(app::wire(program, &settings.0, migrate)?).await })
    }

    pub(crate) fn into_program(self) -> Program {
        let Self { handler_specs, saga_roles, states, kinds, limits, schedules, migrator } = self;
        Program { handler_specs, saga_roles, states, kinds, limits, schedules, migrator }
    }
}

impl std::fmt::Debug for Worker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let types: Vec<_> = self.handler_specs.iter().map(|spec| &spec.command_type).collect();
        f.debug_struct("Worker").field("handlers", &types).finish_non_exhaustive()
    }
}
