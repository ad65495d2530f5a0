//! One run of a handler: its timeout, its cancellation and its panics.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use ackwell_messages::failure::Cause;
use ackwell_store::{commands, within};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::Instrument;

use super::engine::{Engine, Served};
use crate::{
    base::telemetry,
    handler::{Context, Effects, HandlerError, OwnTransaction, Problem},
};

/// The time that a handler which looks at its cancellation has to clean up.
pub const CLEAN_UP: Duration = Duration::from_millis(500);

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Outcome {
    Succeeded {
        result: Option<String>,
        effects: Effects,
        transaction: Option<OwnTransaction>,
    },
    Ended(Problem),
    /// It was told to stop, which costs nothing.
    Stopped,
}

/// Returns how it ended and how long it took.
pub(super) async fn run(engine: &Engine, served: &Served, context: &Context) -> (Outcome, Duration) {
    let (began, cancel, span) = (Instant::now(), context.cancel_token(), &context.surroundings().span);
    let handler = async { served.handler.call(context.clone()).await };
    let mut handler = Box::pin(AssertUnwindSafe(handler).catch_unwind().instrument(span.clone()));
    let ended = tokio::select! {
        biased;
        ended = &mut handler => Some(ended),
        () = cancel.cancelled() => None,
        () = time_is_up(context, began, served.policy.timeout) => None,
    };
    let took = began.elapsed();
    served.note_run(took.saturating_sub(context.waited()));
    // A handler that has seen the cancellation may return early, and even say that all is well.
    let stopped = cancel.is_cancelled();
    let result = match ended {
        Some(Ok(result)) => result,
        Some(Err(panic)) => {
            Err(HandlerError::failed("Ackwell.Panic", format!("the handler panicked: {}", said(&*panic))))
        }
        None => {
            cancel.cancel();
            let mut last_words = None;
            if context.heeds_cancel() {
                let cleaned_up = timeout(CLEAN_UP.min(engine.node.config.grace / 8), &mut handler).await;
                last_words = cleaned_up.ok().and_then(|ended| ended.ok()?.err());
            }
            let timed_out = timed_out(served.policy.timeout, last_words);
            // A destructor may panic too.
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| drop(handler)));
            let database_is_away = Box::pin(break_off(engine, served, context)).await;
            Err(database_is_away.map_or(timed_out, |error| Problem::Outage(error).into_error()))
        }
    };
    let effects = context.effects().close();
    let outcome = match result.and_then(|result| Ok((result, context.take_transaction()?))) {
        _ if stopped => Outcome::Stopped,
        Ok((result, transaction)) => Outcome::Succeeded { result, effects, transaction },
        Err(error) => {
            if !matches!(*error.problem, Problem::Rejected(_)) {
                telemetry::failed(span, &error.to_string());
            }
            Outcome::Ended(Box::pin(blame(context, error)).await)
        }
    };
    drop(context.take_transaction());
    (outcome, took)
}

/// What the handler said as it stopped may tell where it was stuck.
pub fn timed_out(limit: Duration, last_words: Option<HandlerError>) -> HandlerError {
    let problem = format!("the handler did not end within {}", humantime::format_duration(limit));
    let cause = match last_words.map(|error| *error.problem) {
        Some(Problem::Failed(said)) => {
            Cause::new("Ackwell.Timeout", format!("{problem}; {}", said.message)).with_detail(&said.detail)
        }
        _ => Cause::new("Ackwell.Timeout", problem),
    };
    Problem::Failed(cause).into_error()
}

async fn time_is_up(context: &Context, began: Instant, limit: Duration) {
    let deadline = || began + limit + context.waited();
    while Instant::now() < deadline() {
        sleep_until(deadline()).await;
    }
}

fn said(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("with no message")
}

/// Ends what a dropped handler has left running. Returns the error if it used the database and that cannot be reached.
async fn break_off(engine: &Engine, served: &Served, context: &Context) -> Option<String> {
    let mut failure = None;
    if let Some(lease) = context.surroundings().lease.as_ref().filter(|_| context.used_database()) {
        // Its statement would run on, and keep its locks.
        let end =
            async { commands::end_transactions(&mut *engine.node.store.connection().await?, &[lease.id()]).await };
        failure = within(Duration::from_secs(5), end).await.err().map(|error| error.to_string());
    }
    let _ = engine.leases.halt.run_until_cancelled(timeout(served.policy.timeout, context.idle())).await;
    failure
}

/// A handler may have wrapped an error of its transaction beyond recognition. If the rollback fails too, the database
/// is to blame, unless it has ended the session because the handler kept the transaction idle for too long.
async fn blame(context: &Context, error: HandlerError) -> Problem {
    let is_refused_statement = error.is_refused_statement();
    let problem = error.into_problem(context.used_database());
    let Ok(Some(OwnTransaction { tx, .. })) = context.take_transaction() else { return problem };
    let rolled_back = within(Duration::from_secs(5), async { Ok(tx.rollback().await?) }).await;
    match (problem, rolled_back) {
        (Problem::Failed(cause), Err(error))
            if !(is_refused_statement || error.is_transaction_timeout() || context.cancel_token().is_cancelled()) =>
        {
            Problem::Outage(format!("{}; then: {error}", cause.message))
        }
        (problem, _) => problem,
    }
}
