//! A handler's view of one run.

use std::{
    any::{Any, TypeId},
    borrow::Cow,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_messages::{
    Message,
    flow::{self, Priority},
    names, text,
};
use ackwell_store::{
    Store,
    outbox::Entry,
    queue::{self, KeyId, Seq},
};
use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use serde::Serialize;
use sqlx::{Postgres, postgres::PgArguments, query::Query};
use tokio::{
    sync::{OwnedMappedMutexGuard, OwnedMutexGuard},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Span;

use super::{
    Carry, Effects, Envelope, Environment, HandlerError, HandlerResult, Host, OwnTransaction, Problem, Statement,
    States, Transaction,
};
use crate::base::{lock, telemetry};

/// The most JSON that a command's progress may have.
pub const MAX_PROGRESS_BYTES: usize = 4096;

/// Gives a handler its command's metadata, and lets it run SQL, send messages and append events.
///
/// These effects commit together with the command's completion, exactly once, or not at
/// all. Anything else that a handler does may happen again in a later run.
#[derive(Clone)]
pub struct Context(Arc<Run>);

/// The command of a run.
pub struct Invocation {
    pub seq: Seq,
    pub id: String,
    pub command_type: Arc<str>,
    pub aggregate: Option<String>,
    pub tenant: Option<String>,
    pub priority: Priority,
    pub attempt: u32,
    pub message: Message,
}

/// What a run gets from the worker.
pub struct RunScope {
    pub environment: Arc<Environment>,
    pub host: Arc<dyn Host>,
    /// Set when the run must stop.
    pub cancel: CancellationToken,
    /// The streams as the commands before it in the lane have left them.
    pub carry: Carry,
    /// Whether earlier commands of its aggregate have yet to commit.
    pub is_ahead: bool,
    pub span: Span,
}

struct Run {
    command: Invocation,
    payload: OnceLock<Option<Bytes>>,
    scope: RunScope,
    effects: Mutex<Effects>,
    transaction: Arc<tokio::sync::Mutex<Option<OwnTransaction>>>,
    used_database: AtomicBool,
    heeds_cancel: AtomicBool,
    has_lent: AtomicBool,
    /// Set when the handler needs the earlier commands committed, and when they are.
    needs_commit: CancellationToken,
    caught_up: CancellationToken,
    /// The time spent waiting for a connection, and since when it is waiting now.
    waits: Mutex<(Duration, Option<Instant>)>,
    blocking: TaskTracker,
    locals: Mutex<States>,
}

impl Context {
    /// The command's id, which is the same in every run. Use it as the idempotency key of outside calls.
    pub fn id(&self) -> &str {
        &self.0.command.id
    }

    /// The command's type.
    pub fn command_type(&self) -> &str {
        &self.0.command.command_type
    }

    /// The command's aggregate.
    pub fn aggregate(&self) -> Option<&str> {
        self.0.command.aggregate.as_deref()
    }

    /// The command's tenant. The messages that it sends inherit it.
    pub fn tenant(&self) -> Option<&str> {
        self.0.command.tenant.as_deref()
    }

    /// The command's priority. Commands that this run sends inherit it, unless they or their handlers have a priority
    /// of their own.
    pub fn priority(&self) -> Priority {
        self.0.command.priority
    }

    /// The number of this attempt, from 1. Waits and conflicts do not raise it.
    pub fn attempt(&self) -> u32 {
        self.0.command.attempt
    }

    /// The body, as it arrived. A compressed body is still compressed. For a command from a source, it is the part that
    /// the source gives to handlers, which is never compressed.
    pub fn body(&self) -> &[u8] {
        let message = self.message();
        let payload = self.0.payload.get_or_init(|| message.source().and_then(|_| message.payload().ok()));
        payload.as_ref().unwrap_or(&message.body)
    }

    /// A header of the message, if it is a string or a number.
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.0.command.message.headers.text(name)
    }

    /// The correlation id of the message.
    pub fn correlation_id(&self) -> Option<Cow<'_, str>> {
        self.correlation().map(text::identifier)
    }

    /// The value of this type that was given to `Worker::state`.
    pub fn state<T: Any + Send + Sync>(&self) -> HandlerResult<Arc<T>> {
        let state = self.environment().states.get(&TypeId::of::<T>()).and_then(|state| state.clone().downcast().ok());
        state.ok_or_else(|| {
            let problem = format!("the worker has no state of the type `{}`", std::any::type_name::<T>());
            HandlerError::failed("Ackwell.MissingState", format!("{problem}; add it with `Worker::state`"))
        })
    }

    /// Buffers a statement. It runs after the handler has returned, in a transaction that other commands may share
    /// unless it changes a setting. If it fails, this attempt fails. `commit`, `rollback` and the like are refused.
    pub fn sql(&self, query: Query<'_, Postgres, PgArguments>) -> HandlerResult {
        let statement = Statement::new(query)?;
        self.effects().add_statement(statement)
    }

    /// The command's own transaction, for SQL whose results the handler needs. The first call opens it, and the wait
    /// for a connection does not count towards the timeout. A second call waits until the first value is dropped.
    pub fn transaction(&self) -> impl Future<Output = HandlerResult<Transaction>> + Send {
        self.open_transaction().map_ok(Transaction).boxed()
    }

    /// The command's own transaction, for a built-in handler that runs Ackwell's statements and has run none yet.
    #[doc(hidden)]
    pub async fn bookkeeping_transaction(&self, store: &Store) -> HandlerResult<Transaction> {
        let mut own = self.open_transaction().await?;
        queue::join_bookkeeping(&mut own.tx, store).await.map_err(|error| Problem::of_store(error).into_error())?;
        own.is_bookkeeping = true;
        Ok(Transaction(own))
    }

    async fn open_transaction(&self) -> HandlerResult<OwnedMappedMutexGuard<Option<OwnTransaction>, OwnTransaction>> {
        let mut open = self.0.transaction.clone().lock_owned().await;
        self.effects().check_open()?;
        if open.is_none() {
            let _waiting = self.waiting();
            if self.0.scope.is_ahead {
                self.0.needs_commit.cancel();
                self.0.caught_up.cancelled().await;
            }
            *open = Some(self.host().begin().await?);
            self.0.used_database.store(true, Relaxed);
        }
        Ok(OwnedMutexGuard::map(open, |open| open.as_mut().expect("it was just opened")))
    }

    /// Sends a message when the command completes: a [`Command`](super::Command) to this fleet, or an [`Envelope`].
    pub fn send(&self, message: impl Into<Envelope>) -> HandlerResult {
        let entry = self.seal(message.into())?;
        self.effects().add_message(entry)
    }

    /// When the command completes, cancels the waiting command that has this [key](Envelope::key) and the same tenant, if
    /// there is one. A command that is already running continues, but is not retried. The messages that this run sends
    /// are not affected.
    pub fn cancel_key(&self, key: impl Into<String>) -> HandlerResult {
        let key = key.into();
        flow::check_name(&key, flow::MAX_KEY_BYTES)
            .map_err(|problem| HandlerError::failed("Ackwell.InvalidEffect", format!("the key to cancel {problem}")))?;
        let mut effects = self.effects();
        effects.admit(key.len())?;
        effects.canceled_keys.push((KeyId::of(self.tenant(), &key), key));
        Ok(())
    }

    /// Like [`Context::send`], but delays the message by `delay`.
    pub fn schedule(&self, delay: Duration, message: impl Into<Envelope>) -> HandlerResult {
        self.send(message.into().delay(delay))
    }

    /// Like [`Context::send`], to the queue in the header `NServiceBus.ReplyToAddress` or the `reply_to` property. If
    /// the command has neither, this returns an error that fails the command without a retry.
    pub fn reply(&self, message: impl Into<Envelope>) -> HandlerResult {
        let queue = self.reply_queue().ok_or_else(|| {
            HandlerError::give_up(format!("cannot reply: the command has no `reply_to` and no `{}`", names::REPLY_TO))
        })?;
        self.send(message.into().queue(String::from_utf8_lossy(queue)).header(names::MESSAGE_INTENT, "Reply"))
    }

    /// Reports the run's progress, which the API shows as the command's `progress`. The latest value is stored twice a
    /// second. A value that cannot be written as at most 4 KiB of JSON is ignored.
    pub fn progress(&self, progress: impl Serialize) {
        if let Some(json) = serde_json::to_string(&progress).ok().filter(|json| json.len() <= MAX_PROGRESS_BYTES) {
            self.host().report(self.0.command.seq, json);
        }
    }

    /// Whether the run must stop: it was canceled or timed out, its lease is lost, or the worker is shutting down. None
    /// of its effects will commit.
    pub fn is_cancelled(&self) -> bool {
        self.0.heeds_cancel.store(true, Relaxed);
        self.0.scope.cancel.is_cancelled()
    }

    /// Completes when the run must stop. A handler that has checked for cancellation gets up to half a second to clean
    /// up. Any other handler is dropped at its next `await`.
    pub async fn cancelled(&self) {
        self.0.heeds_cancel.store(true, Relaxed);
        self.0.scope.cancel.cancelled().await;
    }

    /// Runs CPU-bound or blocking work on a thread of its own, so that it does not block other commands.
    ///
    /// A thread cannot be stopped, so the work should check [`Context::is_cancelled`]. After a timeout or a cancel,
    /// the command keeps its lease and its permit until the work ends, for up to one more timeout.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Context) -> T + Send + 'static) -> T {
        let (context, runtime, tracked) = (self.clone(), tokio::runtime::Handle::current(), self.0.blocking.token());
        let (done, outcome) = tokio::sync::oneshot::channel();
        // Not one of tokio's threads: a runtime waits for those, so work that never ends would keep the process alive.
        std::thread::spawn(move || {
            let (_tracked, _runtime) = (tracked, runtime.enter());
            let work = std::panic::AssertUnwindSafe(|| context.0.scope.span.in_scope(|| work(&context)));
            let _ = done.send(std::panic::catch_unwind(work));
        });
        outcome.await.expect("the thread answers").unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The worker's side.
impl Context {
    #[doc(hidden)]
    pub fn new(command: Invocation, scope: RunScope) -> Self {
        Self(Arc::new(Run {
            command,
            payload: OnceLock::new(),
            scope,
            effects: Mutex::default(),
            transaction: Arc::default(),
            used_database: AtomicBool::new(false),
            heeds_cancel: AtomicBool::new(false),
            has_lent: AtomicBool::new(false),
            needs_commit: CancellationToken::new(),
            caught_up: CancellationToken::new(),
            waits: Mutex::default(),
            blocking: TaskTracker::new(),
            locals: Mutex::default(),
        }))
    }

    #[doc(hidden)]
    pub fn message(&self) -> &Message {
        &self.0.command.message
    }

    /// Makes a message that this run sends, with the headers that it inherits.
    #[doc(hidden)]
    pub fn seal(&self, message: Envelope) -> HandlerResult<Entry> {
        let (traceparent, incoming) = (self.traceparent(), &self.0.command.message);
        let tracestate = self.tracestate();
        let own_id = incoming.id().filter(|_| incoming.headers.get(names::REPLAY_AS).is_none());
        let lineage = [
            (names::RELATED_TO, Some(own_id.unwrap_or(self.id().as_bytes()))),
            (names::CORRELATION_ID, Some(self.correlation().unwrap_or(self.id().as_bytes()))),
            (names::CONVERSATION_ID, incoming.header_or(names::CONVERSATION_ID, &None)),
            (names::TENANT, self.tenant().map(str::as_bytes)),
            (
                names::INHERITED_PRIORITY,
                (self.priority() != Priority::Normal).then(|| self.priority().name().as_bytes()),
            ),
            (names::TRACEPARENT, traceparent.as_ref().map(String::as_bytes)),
            (names::TRACESTATE, tracestate.as_ref().map(String::as_bytes)),
        ];
        let lineage: Vec<_> = lineage.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let entry = self.environment().sender.seal(message, &lineage, self.aggregate());
        entry.map_err(|problem| HandlerError::failed("Ackwell.InvalidEffect", problem))
    }

    /// The token with which another process can complete the command. From now on, a receipt of that process counts in the
    /// place of what this run returns.
    #[doc(hidden)]
    pub fn lend_lease(&self) -> Option<String> {
        self.host().lease().inspect(|_| self.0.has_lent.store(true, Relaxed))
    }

    pub(crate) fn has_lent(&self) -> bool {
        self.0.has_lent.load(Relaxed)
    }

    /// The queue for [replies](Context::reply).
    #[doc(hidden)]
    pub fn reply_queue(&self) -> Option<&[u8]> {
        self.message().header_or(names::REPLY_TO, &self.message().properties.reply_to)
    }

    #[doc(hidden)]
    pub fn commands_queue(&self) -> &str {
        &self.environment().sender.commands_queue
    }

    pub(super) fn locals(&self) -> &Mutex<States> {
        &self.0.locals
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.0.scope.environment
    }

    pub(crate) fn host(&self) -> &dyn Host {
        &*self.0.scope.host
    }

    pub(crate) fn carry(&self) -> &Carry {
        &self.0.scope.carry
    }

    pub(crate) fn span(&self) -> &Span {
        &self.0.scope.span
    }

    #[doc(hidden)]
    pub fn effects(&self) -> MutexGuard<'_, Effects> {
        lock(&self.0.effects)
    }

    /// The `traceparent` for what the handler calls or sends: this run's span if that is exported, else the message's.
    #[doc(hidden)]
    pub fn traceparent(&self) -> Option<String> {
        telemetry::traceparent(&self.0.scope.span).or_else(|| self.header(names::TRACEPARENT).map(Cow::into_owned))
    }

    /// The `tracestate` that goes with [`Context::traceparent`].
    #[doc(hidden)]
    pub fn tracestate(&self) -> Option<String> {
        self.header(names::TRACESTATE).and_then(|_| telemetry::tracestate(self.message(), &self.traceparent()?))
    }

    fn correlation(&self) -> Option<&[u8]> {
        self.message().header_or(names::CORRELATION_ID, &self.message().properties.correlation_id)
    }

    /// Stops the clock of the timeout until the value is dropped.
    #[doc(hidden)]
    pub fn waiting(&self) -> impl Drop + use<'_> {
        struct Waiting<'a>(&'a Run);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                let (total, since) = &mut *lock(&self.0.waits);
                *total += since.take().map_or(Duration::ZERO, |since| since.elapsed());
            }
        }
        lock(&self.0.waits).1.get_or_insert_with(Instant::now);
        Waiting(&self.0)
    }

    /// How long the run has waited for Ackwell.
    pub(crate) fn waited(&self) -> Duration {
        let (total, since) = *lock(&self.0.waits);
        total + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn cancel_token(&self) -> &CancellationToken {
        &self.0.scope.cancel
    }

    pub(crate) fn heeds_cancel(&self) -> bool {
        self.0.heeds_cancel.load(Relaxed)
    }

    pub(crate) fn used_database(&self) -> bool {
        self.0.used_database.load(Relaxed)
    }

    /// Completes when the handler cannot go on until the commands before it have committed.
    pub(crate) async fn needs_commit(&self) {
        self.0.needs_commit.cancelled().await;
    }

    pub(crate) fn catch_up(&self) {
        self.0.caught_up.cancel();
    }

    /// Completes when no blocking work is left.
    pub(crate) async fn idle(&self) {
        self.0.blocking.close();
        self.0.blocking.wait().await;
    }

    /// Takes the open transaction. It fails if something that outlived the handler is still using it.
    #[doc(hidden)]
    pub fn take_transaction(&self) -> HandlerResult<Option<OwnTransaction>> {
        let in_use = |_| HandlerError::failed("Ackwell.InvalidEffect", "the handler ended with its transaction in use");
        Ok(self.0.transaction.try_lock().map_err(in_use)?.take())
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("id", &self.id()).field("attempt", &self.attempt()).finish_non_exhaustive()
    }
}
