//! One run of a handler, by the worker's own executor.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, resume_unwind},
    pin::Pin,
    sync::{Arc, Mutex},
};

use ackwell_engine::{
    base::lock,
    execute::{CLEAN_UP, RunOutcome, run},
    handler::{Effects, Handler, Invocation, Registration},
};
use ackwell_messages::command::Command;
use ackwell_store::queue::Seq;
use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::sync::CancellationToken;

use super::{Finished, Outcome, TestHost, TestWorker};
use crate::{Context, Envelope, HandlerResult};

/// A run that has not begun. Await it.
#[derive(Debug)]
#[must_use = "it runs only when it is awaited"]
pub struct Run<'a> {
    worker: &'a TestWorker,
    command: Envelope,
    attempt: u32,
    cancel_after: Option<usize>,
}

impl<'a> Run<'a> {
    pub(super) fn new(worker: &'a TestWorker, command: Envelope) -> Self {
        Self { worker, command, attempt: 1, cancel_after: None }
    }

    /// Makes it this attempt, and not the first.
    pub fn attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// Cancels the command as soon as the handler has reported progress this many times. With 0, it starts canceled.
    pub fn cancel_after_progress(self, reports: usize) -> Self {
        Self { cancel_after: Some(reports), ..self }
    }

    async fn finish(self) -> Finished {
        let (worker, sender) = (self.worker, &self.worker.environment.sender);
        let entry = sender.seal(self.command, &[], None).unwrap_or_else(|problem| panic!("{problem}"));
        let command = Command::decode(&entry.outgoing.message).unwrap_or_else(|cause| panic!("{}", cause.message));
        let registered = worker.handlers.first_of(&command.types);
        let registered = registered.unwrap_or_else(|| panic!("the worker has no handler for `{}`", command.types[0]));
        let policy = &registered.policy;
        let aggregate = command.aggregate_by(policy.aggregate.as_deref(), policy.heavy);
        let (aggregate, tenant) = match aggregate.and_then(|it| Ok((it, command.tenant_by(policy.tenant.as_deref())?)))
        {
            Ok(found) => found,
            Err(cause) => return Finished::new(Outcome::GaveUp(cause.message), None, &[], Effects::default(), sender),
        };
        let Command { id, message, flow, .. } = command;
        let priority = flow.priority_by(policy.priority);
        let (command_type, attempt) = (registered.name.clone(), self.attempt);
        let host = Arc::new(TestHost::new(worker.connections.clone(), self.cancel_after));
        let context = worker.context(
            Invocation { seq: Seq(0), id, command_type, aggregate, tenant, priority, attempt, message },
            &host,
        );

        let handler = KeepsPanic { handler: registered.clone(), panic: Mutex::default() };
        let outcome = run(&handler, &context, policy.timeout, CLEAN_UP, &CancellationToken::new()).await;
        if let Some(panic) = lock(&handler.panic).take() {
            resume_unwind(panic);
        }
        let ended = match outcome {
            RunOutcome::Succeeded { result, effects, transaction } => {
                host.commit(transaction, &effects).await.map(|()| (result, effects)).map_err(Outcome::of)
            }
            RunOutcome::Problem(problem) => Err(Outcome::of(problem)),
            RunOutcome::Stopped => Err(Outcome::Canceled),
        };
        let progress = lock(&host.progress);
        match ended {
            Ok((result, effects)) => {
                worker.streams.absorb(&effects.changes);
                Finished::new(Outcome::Completed, result, &progress, effects, sender)
            }
            Err(outcome) => Finished::new(outcome, None, &progress, Effects::default(), sender),
        }
    }
}

impl<'a> IntoFuture for Run<'a> {
    type Output = Finished;
    type IntoFuture = Pin<Box<dyn Future<Output = Finished> + Send + 'a>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.finish())
    }
}

/// The executor turns a panic into a failed attempt. This keeps it for the test.
struct KeepsPanic {
    handler: Arc<Registration>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Handler for KeepsPanic {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        let running = AssertUnwindSafe(self.handler.handler.call(context)).catch_unwind();
        Box::pin(running.map(|ended| {
            ended.unwrap_or_else(|panic| {
                *lock(&self.panic) = Some(panic);
                Err("the handler panicked".into())
            })
        }))
    }
}
