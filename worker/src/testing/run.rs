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
    handler::{Effects, Handler, IfRejected, Invocation, Problem, Registration},
};
use ackwell_messages::command::Command;
use ackwell_store::queue::Seq;
use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::sync::CancellationToken;

use super::{
    Finished, Outcome, TestHost, TestWorker,
    queue::{Arrival, Origin},
};
use crate::{Context, Envelope, HandlerResult};

/// A run that has not begun. Await it.
#[derive(Debug)]
#[must_use = "it runs only when it is awaited"]
pub struct Run<'a> {
    worker: &'a TestWorker,
    input: Input,
    attempt: u32,
    cancel_after: Option<usize>,
}

#[derive(Debug)]
pub(super) enum Input {
    New(Box<Envelope>),
    Recorded(Box<Arrival>),
}

impl<'a> Run<'a> {
    pub(super) fn new(worker: &'a TestWorker, input: Input) -> Self {
        Self { worker, input, attempt: 1, cancel_after: None }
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
        let arrival = match self.input {
            Input::New(envelope) => {
                let entry = sender.seal(*envelope, &[], None).unwrap_or_else(|problem| panic!("{problem}"));
                Arrival::new(&entry, sender, Origin::Test)
            }
            Input::Recorded(arrival) => *arrival,
        };
        let registered = worker.handlers.first_of(&arrival.command.types);
        let registered =
            registered.unwrap_or_else(|| panic!("the worker has no handler for `{}`", arrival.command.types[0]));
        let host = Arc::new(TestHost::new(worker.connections.clone(), self.cancel_after));
        let ended = match invocation(&arrival, registered, self.attempt) {
            Ok(invocation) => execute(worker, registered, &worker.context(invocation, &host), &host).await,
            Err(problem) => Ended::Problem(problem, None),
        };

        let (mut fleet, progress) = (lock(&worker.fleet), lock(&host.progress));
        let (outcome, result, effects) = match ended {
            Ended::Completed(result, effects) => {
                worker.streams.absorb(&effects.changes);
                fleet.complete(&arrival, result.as_deref(), &effects);
                (Outcome::Completed, result, effects)
            }
            Ended::Problem(problem, if_rejected) => {
                let outcome = fleet.conclude(&arrival, problem, if_rejected.as_deref(), &registered.policy);
                (outcome, None, Effects::default())
            }
            Ended::Canceled => {
                fleet.cancel(&arrival, "Operator");
                (Outcome::Canceled, None, Effects::default())
            }
        };
        fleet.send_callbacks();
        Finished::new(arrival, fleet.now, outcome, result, &progress, effects, sender)
    }
}

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Ended {
    Completed(Option<String>, Effects),
    Problem(Problem, Option<Arc<IfRejected>>),
    Canceled,
}

/// The error is for a message that a worker would set aside.
fn invocation(arrival: &Arrival, registered: &Registration, attempt: u32) -> Result<Invocation, Problem> {
    if let Some(cause) = &arrival.refusal {
        return Err(Problem::GaveUp(cause.clone()));
    }
    let (command, policy) = (&arrival.command, &registered.policy);
    let aggregate = command.aggregate_by(policy.aggregate.as_deref(), policy.heavy || arrival.heavy);
    let Command { id, message, flow, .. } = command;
    Ok(Invocation {
        seq: Seq(0),
        id: id.clone(),
        command_type: registered.name.clone(),
        aggregate: aggregate.map_err(Problem::GaveUp)?,
        tenant: command.tenant_by(policy.tenant.as_deref()).map_err(Problem::GaveUp)?,
        priority: flow.priority_by(policy.priority),
        attempt,
        message: message.clone(),
    })
}

/// Calls the handler, and commits its SQL.
async fn execute(worker: &TestWorker, registered: &Arc<Registration>, context: &Context, host: &TestHost) -> Ended {
    let handler = KeepsPanic { handler: registered.clone(), panic: Mutex::default() };
    let outcome = run(&handler, context, registered.policy.timeout, CLEAN_UP, &CancellationToken::new()).await;
    if let Some(panic) = lock(&handler.panic).take() {
        resume_unwind(panic);
    }
    match outcome {
        RunOutcome::Succeeded { result, effects, transaction } => {
            let checked = lock(&worker.fleet).batches.check(&effects.notes);
            let committed = match checked {
                Ok(()) => host.commit(transaction, &effects).await,
                Err(cause) => Err(Problem::GaveUp(cause)),
            };
            committed.map_or_else(|problem| Ended::Problem(problem, None), |()| Ended::Completed(result, effects))
        }
        RunOutcome::Problem(problem) => Ended::Problem(problem, context.local()),
        RunOutcome::Stopped => Ended::Canceled,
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
