//! One run of a handler, as a worker would make it.

use std::{
    pin::{Pin, pin},
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_engine::{
    base::lock,
    commands::{CLEAN_UP, timed_out},
    handler::{Effects, Handler, OwnTransaction, Problem, Subject},
};
use ackwell_messages::command::Command;
use ackwell_store::commands::{Seq, enter_last_step};
use tokio::time::timeout;

use super::{Finished, Outcome, TestWorker};
use crate::{Context, Envelope};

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
        let types = &command.types;
        let found = types.iter().find_map(|name| worker.handlers.get_key_value(name));
        let (name, (handler, policy)) = found.unwrap_or_else(|| panic!("the worker has no handler for `{}`", types[0]));
        let aggregate = match command.aggregate_by(policy.aggregate.as_deref(), policy.heavy) {
            Ok(aggregate) => aggregate,
            Err(cause) => return Finished::new(Outcome::GaveUp(cause.message), None, &[], Effects::default(), sender),
        };
        let Command { id, message, .. } = command;
        let (command_type, attempt) = (name.as_str().into(), self.attempt);
        let context = worker.context(Subject { seq: Seq(0), id, command_type, aggregate, attempt, message });

        let (progress, cancel) = (Arc::new(Mutex::new(Vec::new())), context.cancel_token().clone());
        if self.cancel_after == Some(0) {
            cancel.cancel();
        }
        let reports = progress.clone();
        context.watch_progress(move |json| {
            let mut reports = lock(&reports);
            reports.push(json);
            if self.cancel_after == Some(reports.len()) {
                cancel.cancel();
            }
        });

        let ended = call(&**handler, &context, policy.timeout).await;
        let effects = context.effects().close();
        let transaction = context.take_transaction();
        let ended = match (ended, transaction) {
            (Ok(result), Ok(open)) => commit(&context, open, &effects).await.map(|()| result).map_err(Outcome::of),
            (Ok(_), Err(in_use)) => Err(Outcome::of(*in_use.problem)),
            (Err(outcome), _) => Err(outcome),
        };
        let progress = std::mem::take(&mut *lock(&progress));
        match ended {
            Ok(result) => {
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

async fn call(handler: &dyn Handler, context: &Context, limit: Duration) -> Result<Option<String>, Outcome> {
    let (cancel, mut running) = (context.cancel_token(), pin!(handler.call(context.clone())));
    let ended = tokio::select! {
        biased;
        ended = timeout(limit, &mut running) => ended.ok(),
        () = cancel.cancelled() => None,
    };
    let is_canceled = cancel.is_cancelled();
    let result = match ended {
        Some(result) => result,
        None => {
            cancel.cancel();
            let last_words = if context.heeds_cancel() { timeout(CLEAN_UP, running).await.ok() } else { None };
            let _ = timeout(limit, context.idle()).await;
            Err(timed_out(limit, last_words.and_then(Result::err)))
        }
    };
    if is_canceled {
        return Err(Outcome::Canceled);
    }
    result.map_err(|error| Outcome::of(error.into_problem(context.used_database())))
}

async fn commit(context: &Context, open: Option<OwnTransaction>, effects: &Effects) -> Result<(), Problem> {
    let Some(database) = &context.environment().database else { return Ok(()) };
    let mut own = match open {
        Some(own) => own,
        None if effects.statements.is_empty() => return Ok(()),
        None => OwnTransaction::begin(database, context.lease_id()).await?,
    };
    for statement in &effects.statements {
        statement.execute(&mut own.tx).await.map_err(Problem::of_statement)?;
    }
    // The commit of a transaction that the handler has left broken would be a silent rollback.
    enter_last_step(&mut own.tx, &database.store, None).await.map_err(Problem::of_handler)?;
    own.tx.commit().await.map_err(Problem::of_statement)
}
