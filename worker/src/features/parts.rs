//! What the features add to a worker.

use std::{any::Any, sync::Arc};

use ackwell_engine::{
    base::{Sweep, metrics::Registry},
    commands::Dispatcher,
    handler::{HandlerSpec, Participant, States},
    ingest::{Ingest, Sink, Source},
};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::{
    bulk::Kinds,
    http::{ApiResult, Routes},
};

/// Starts tasks, once the database and the broker have been set up.
pub(crate) type Starter = Box<dyn FnOnce(&mut JoinSet<()>) + Send>;

/// Makes a task that sends messages, once the engine has been built.
pub(crate) type Dispatching = Box<dyn FnOnce(Dispatcher) -> BoxFuture<'static, ()>>;

/// A question that one feature asks another. The app wires it.
pub(crate) type Ask<T> = Box<dyn Fn() -> BoxFuture<'static, ApiResult<T>> + Send + Sync>;

/// Each feature adds to this in its `install`, and the app then hands each list to the part that runs it.
pub(crate) struct Parts {
    pub routes: Routes,
    pub sweeps: Vec<Sweep>,
    pub job_kinds: Kinds,
    pub handlers: Vec<HandlerSpec>,
    /// What the features' code finds through the context of a run.
    pub states: States,
    pub participants: Vec<Arc<dyn Participant>>,
    pub metrics: Registry,
    /// The fleet's queues, each with the role under which the overview lists it.
    pub queues: Vec<(&'static str, Source)>,
    /// Tasks that end by themselves once the worker is stopping.
    pub work: Vec<Starter>,
    /// Tasks that run until the worker has stopped.
    pub support: Vec<BoxFuture<'static, ()>>,
    pub dispatching: Vec<Dispatching>,
    ingest: Ingest,
    stopping: CancellationToken,
}

impl Parts {
    pub fn new(ingest: Ingest, metrics: Registry, stopping: CancellationToken) -> Self {
        Self {
            routes: Routes::default(),
            sweeps: Vec::new(),
            job_kinds: Kinds::default(),
            handlers: Vec::new(),
            states: States::new(),
            participants: Vec::new(),
            metrics,
            queues: Vec::new(),
            work: Vec::new(),
            support: Vec::new(),
            dispatching: Vec::new(),
            ingest,
            stopping,
        }
    }

    pub fn serve<S: Clone + Send + Sync + 'static>(&mut self, routes: Routes<S>, state: S) {
        self.routes = std::mem::take(&mut self.routes).merge(routes.with_state(state));
    }

    /// Lets runs get the value by its type.
    pub fn share<T: Any + Send + Sync>(&mut self, value: T) {
        self.states.insert(value.type_id(), Arc::new(value));
    }

    pub fn consume(&mut self, role: &'static str, source: Source, sink: impl Sink) {
        self.queues.push((role, source.clone()));
        let ingest = self.ingest.clone();
        self.work.push(Box::new(move |tasks| ingest.spawn(tasks, source, sink)));
    }

    /// Like [`Parts::run_until_stopping`], for a task that sends messages.
    pub fn dispatch<F: Future<Output = ()> + Send + 'static>(&mut self, task: impl FnOnce(Dispatcher) -> F + 'static) {
        self.dispatching.push(Box::new(|dispatcher| task(dispatcher).boxed()));
    }

    /// Runs a task, and drops it as soon as the worker begins to stop.
    pub fn run_until_stopping(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stopping.clone().run_until_cancelled_owned(task);
        self.work.push(Box::new(|tasks| drop(tasks.spawn(task.map(drop)))));
    }
}
