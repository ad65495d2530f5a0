//! One run of a handler: its timeout, its cancellation and its panics.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use ackwell_messages::failure::Cause;
use ackwell_store::{queue, within};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    base::telemetry,
    handler::{Context, Effects, Handler, HandlerError, OwnTransaction, Problem},
};

/// The most time that a handler which looks at its cancellation has to clean up.
pub const CLEAN_UP: Duration = Duration::from_millis(500);

#[allow(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum RunOutcome {
    Succeeded {
        result: Option<String>,
        effects: Effects,
        transaction: Option<OwnTransaction>,
    },
    Problem(Problem),
    /// It was told to stop, which costs nothing.
    Stopped,
}

/// Runs the handler for up to `limit`. One that has to stop gets `clean_up` to do so, and its blocking work is then
/// waited for until `halt`, or for one more `limit`.
pub async fn run(
    handler: &dyn Handler,
    context: &Context,
    limit: Duration,
    clean_up: Duration,
    halt: &CancellationToken,
) -> RunOutcome {
    let (began, cancel, span) = (Instant::now(), context.cancel_token(), context.span());
    let running = async { handler.call(context.clone()).await };
    let mut running = Box::pin(AssertUnwindSafe(running).catch_unwind().instrument(span.clone()));
    let ended = tokio::select! {
        biased;
        ended = &mut running => Some(ended),
        () = cancel.cancelled() => None,
        () = time_is_up(context, began, limit) => None,
    };
    // A handler that has seen the cancellation may return early, and even say that all is well.
    let stopped = cancel.is_cancelled();
    let result = match ended {
        Some(Ok(result)) => result,
        Some(Err(panic)) => {
            Err(HandlerError::failed("Ackwell.Panic", format!("the handler panicked: {}", panic_message(&*panic))))
        }
        None => {
            cancel.cancel();
            let mut last_error = None;
            if context.heeds_cancel() {
                last_error = timeout(clean_up, &mut running).await.ok().and_then(|ended| ended.ok()?.err());
            }
            // A destructor may panic too.
            let _ = std::panic::catch_unwind(AssertUnwindSafe(|| drop(running)));
            let ended = if context.used_database() { context.host().end_transaction().await } else { Ok(()) };
            let _ = Box::pin(halt.run_until_cancelled(timeout(limit, context.idle()))).await;
            Err(ended
                .map_or_else(|error| Problem::Outage(error.to_string()), |()| timed_out(limit, last_error))
                .into_error())
        }
    };
    let effects = context.effects().close();
    let outcome = match result.and_then(|result| Ok((result, context.take_transaction()?))) {
        _ if stopped => RunOutcome::Stopped,
        Ok((result, transaction)) => RunOutcome::Succeeded { result, effects, transaction },
        Err(error) => {
            if !matches!(*error.problem, Problem::Rejected(_) | Problem::TooEarly(..)) {
                telemetry::failed(span, &error.to_string());
            }
            RunOutcome::Problem(Box::pin(blame(context, error)).await)
        }
    };
    drop(context.take_transaction());
    outcome
}

/// What the handler said as it stopped may tell where it was stuck.
fn timed_out(limit: Duration, last_error: Option<HandlerError>) -> Problem {
    let problem = format!("the handler did not finish within {}", humantime::format_duration(limit));
    Problem::Failed(if let Some(Problem::Failed(said)) = last_error.map(|error| *error.problem) {
        Cause::new("Ackwell.Timeout", format!("{problem}; {}", said.message)).with_detail(&said.detail)
    } else {
        Cause::new("Ackwell.Timeout", problem)
    })
}

async fn time_is_up(context: &Context, began: Instant, limit: Duration) {
    let deadline = || began + limit + context.waited();
    while Instant::now() < deadline() {
        sleep_until(deadline()).await;
    }
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<&str>().copied().or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    text.unwrap_or("with no message")
}

/// A handler may have wrapped an error of its transaction beyond recognition. If the rollback fails too, the database
/// is to blame, unless it has ended the session because the handler kept the transaction idle for too long.
async fn blame(context: &Context, error: HandlerError) -> Problem {
    let is_refused_statement = error.is_refused_statement();
    let problem = error.into_problem(context.used_database());
    let Ok(Some(OwnTransaction { mut tx, .. })) = context.take_transaction() else { return problem };
    let rolling_back = async {
        let had_ended = queue::own_has_ended(&mut tx).await?;
        tx.rollback().await?;
        Ok(had_ended)
    };
    match (problem, within(Duration::from_secs(5), rolling_back).await) {
        (_, Ok(true)) => Problem::transaction_ended(),
        (Problem::Failed(cause), Err(error))
            if !(is_refused_statement || error.is_transaction_timeout() || context.cancel_token().is_cancelled()) =>
        {
            Problem::Outage(format!("{}; then: {error}", cause.message))
        }
        (problem, _) => problem,
    }
}
