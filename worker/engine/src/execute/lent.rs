//! Ends a command whose lease is lent to another process, which may complete it with `ackwell.complete`.

use std::time::Duration;

use ackwell_messages::{failure::Cause, text};
use ackwell_store::{
    queue::{self, End, Step},
    within,
};
use tokio::time::{Instant, sleep};

use super::{Executor, conclude::Leased, turn::Turn};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Lease},
    commit::{Ending, Found},
    handler::Problem,
};

/// A wait for a handler's transaction is logged once it has lasted this long.
const LONG_WAIT: Duration = Duration::from_secs(5);

/// Follows each run that has lent the lease. Returns whether a receipt has ended the command, so that the run's own outcome
/// does not count. If the database cannot tell, the commit of that outcome finds the receipt.
pub(super) async fn end_by_receipt(
    executor: &Executor,
    lease: &Lease,
    turn: &mut Turn<Leased>,
    took: Duration,
) -> bool {
    let found = executor.stated.find(lease.id()).await;
    adopt(executor, turn, found.unwrap_or(Found::Nothing), Some(took))
}

/// Waits for the handler's transaction, which has kept the run's own outcome from committing, and then ends the command
/// by its receipt. If there is none, the outcome stands.
pub(super) async fn await_transaction(executor: &Executor, lease: &Lease, turn: &mut Turn<Leased>) {
    let Some(ending) = turn.take_back() else { return };
    let command = turn.current().expect("a command has ended");
    let waited = async {
        let was_open = outwait(executor, lease, &command.queued.id).await;
        (was_open, executor.stated.find(lease.id()).await)
    };
    let Some((was_open, found)) = executor.leases.halt.run_until_cancelled(waited).await else { return turn.abandon() };
    let (is_known, ran_for) = (found.is_ok(), ending.step.ran_for);
    if adopt(executor, turn, found.unwrap_or(Found::Nothing), ran_for) {
        return;
    }
    if was_open && is_known && matches!(ending.step.end, End::Completed(_)) {
        let problem = "the handler answered with success, but the transaction in which it called `ackwell.complete` was \
                       then rolled back";
        return executor.conclusions.problem(turn, Problem::Failed(Cause::new("Ackwell.RolledBack", problem)), ran_for);
    }
    turn.end(ending);
}

/// Polls with no connection in hand until no transaction is completing the command. Returns whether one was.
async fn outwait(executor: &Executor, lease: &Lease, command_id: &str) -> bool {
    let (began, mut was_open, mut is_logged) = (Instant::now(), false, false);
    loop {
        let ask = async {
            queue::completing_session(&mut *executor.receipts.store.connection().await?, lease.id().seq).await
        };
        let session = within(BOOKKEEPING_TIMEOUT, ask).await.ok().flatten();
        if session.is_none() && was_open {
            return true;
        }
        // Other locks on the row are short, but not so short that trying again at once would help.
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(500))).await;
        let Some(session) = session else { return false };
        was_open = true;
        if began.elapsed() > LONG_WAIT && !std::mem::replace(&mut is_logged, true) {
            let command_id = text::truncate(command_id, 256);
            tracing::warn!(
                event = "command.uncommitted",
                command_id,
                session,
                "its handler's transaction is still open"
            );
        }
    }
}

fn adopt(executor: &Executor, turn: &mut Turn<Leased>, found: Found, ran_for: Option<Duration>) -> bool {
    if matches!(found, Found::Nothing) {
        return false;
    }
    let command = turn.current().expect("a command has run");
    executor.conclusions.tell_circuit(command, None, ran_for);
    match found {
        Found::Ending(ending) => {
            let Ending { step, effects } = *ending;
            let ran_for = ran_for.or(step.ran_for);
            turn.end(Ending { step: Step { conflicts: command.conflicts, ran_for, ..step }, effects });
        }
        Found::Applied | Found::Nothing => turn.abandon(),
    }
    true
}
