//! Commits one submission in a transaction of its own: the handler's, or one for statements that failed in company.

use std::time::Duration;

use ackwell_messages::failure::Cause;
use ackwell_store::{
    Fault, StoreError,
    commands::{self, Completed, Completion, Step},
    notify::{self, Topic},
    within,
};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Refusal, Submission, Verdict, add_outgoing, needs_others, write};
use crate::{
    commands::{PATIENCE, engine::Engine},
    handler::{OwnTransaction, Problem},
};

/// The ending at `index` has the SQL.
pub(super) async fn commit(
    engine: &Engine,
    submission: &Submission,
    index: usize,
    open: Option<OwnTransaction>,
    stop: &CancellationToken,
) -> Result<Verdict, Problem> {
    let (ending, store) = (&submission.endings[index], &engine.node.store);
    let statements = async {
        let mut own = match open {
            Some(own) => own,
            None => OwnTransaction::begin(engine.database(), submission.lease).await?,
        };
        let executed = timeout(submission.time_limit, async {
            for statement in &ending.effects.statements {
                statement.execute(&mut own.tx).await?;
            }
            Ok(())
        });
        executed.await.ok().transpose().map(|ended| ended.map(|()| own)).map_err(Problem::of_statement)
    };
    let ended = tokio::select! {
        biased;
        ended = statements => Some(ended?),
        () = stop.cancelled() => None,
    };
    let Some(Some(own)) = ended else {
        let end = async { commands::end_transactions(&mut *store.connection().await?, &[submission.lease]).await };
        within(PATIENCE, end).await.map_err(Problem::of_store)?;
        let limit = humantime::format_duration(submission.time_limit);
        return Err(match ended {
            Some(_) => {
                Problem::Failed(Cause::new("Ackwell.Timeout", format!("its statements did not end within {limit}")))
            }
            None => Problem::Later(Some(Duration::ZERO)),
        });
    };
    let steps: Vec<&Step> = submission.endings.iter().map(|ending| &ending.step).collect();
    let appends = submission.endings.iter().any(|ending| !ending.effects.changes.is_empty());
    let last_step = async {
        match Completion::of(&steps).filter(|_| !appends) {
            Some(completion) => complete(engine, submission, own, completion).await,
            None => Box::pin(settle(engine, submission, own)).await,
        }
    };
    let silent = |_| Problem::Outage(format!("the database did not answer within {PATIENCE:?}"));
    timeout(PATIENCE, last_step).await.map_err(silent)?
}

/// The usual case, which has a quick way.
async fn complete(
    engine: &Engine,
    submission: &Submission,
    mut own: OwnTransaction,
    completion: Completion<'_>,
) -> Result<Verdict, Problem> {
    let store = &engine.node.store;
    let sends = !submission.endings[0].effects.outgoing.is_empty();
    if sends {
        // The handler's own statement timeout is not for this.
        if let Err(error) = commands::enter_last_step(&mut own.tx, store, None).await {
            return Err(blame_first(own, error).await);
        }
        if let Err(error) = add_outgoing(&mut own.tx, &[&submission.endings[0]]).await {
            return Err(blame(own, error).await);
        }
    }
    let successor = own.successor(engine.database());
    let completed = completion.write(&mut own.tx, store, engine.holder(), successor.as_ref().map(|next| next.lease));
    let completed = match completed.await {
        Ok(completed) => completed,
        Err(error) if sends => return Err(blame(own, error).await),
        Err(error) => return Err(blame_first(own, error).await),
    };
    let promoted = match completed {
        Completed::Done(promoted) => promoted,
        Completed::FencedOut(seq) => {
            return Ok(Verdict::Refused(usize::from(seq != submission.endings[0].step.seq), Refusal::FencedOut));
        }
        Completed::NotCommitted(error) => return Err(Problem::of_statement(error)),
    };
    match successor {
        Some(successor) => own.hand_on(successor),
        None => finish(own).await?,
    }
    if promoted.is_some() {
        engine.news.tell();
    }
    if needs_others(engine, promoted.as_slice()) {
        // The commit stands whatever becomes of this, and the others also poll.
        let tell = async { notify::send(&mut *store.connection().await?, Topic::Commands).await };
        let _ = within(Duration::from_secs(1), tell).await;
    }
    Ok(Verdict::Committed)
}

async fn settle(engine: &Engine, submission: &Submission, mut own: OwnTransaction) -> Result<Verdict, Problem> {
    let lane = submission.endings[0].step.lane;
    if let Err(error) = commands::enter_last_step(&mut own.tx, &engine.node.store, lane).await {
        return Err(blame_first(own, error).await);
    }
    let wake = match write(engine, &mut own.tx, &[submission]).await {
        Err(error) => return Err(blame(own, error).await),
        Ok(Ok(wake)) => wake,
        Ok(Err(mut refused)) => {
            let (_, index, refusal) = refused.swap_remove(0);
            return Ok(Verdict::Refused(index, refusal.unwrap_or(Refusal::Halved)));
        }
    };
    finish(own).await?;
    if wake {
        engine.news.tell();
    }
    Ok(Verdict::Committed)
}

/// It fails if one of the handler's deferred constraints does not hold.
async fn finish(own: OwnTransaction) -> Result<(), Problem> {
    own.tx.commit().await.map_err(|error| match StoreError::from(error) {
        // By now the timeout is Ackwell's own, and only a frozen worker or a stalled link can run into it.
        error if error.is_transaction_timeout() => Problem::of_store(error),
        error => Problem::of_handler(error),
    })
}

/// For the first of Ackwell's statements in the transaction, which finds the session as the handler has left it.
async fn blame_first(own: OwnTransaction, error: StoreError) -> Problem {
    if error.is_transaction_timeout() { Problem::of_fault(Fault::Data, error) } else { blame(own, error).await }
}

/// A handler that makes its transaction read-only would otherwise pass for an outage in every run.
async fn blame(mut own: OwnTransaction, error: StoreError) -> Problem {
    if error.is_read_only() && commands::was_made_read_only(&mut own.tx).await.unwrap_or(false) {
        let problem = format!("the handler made its transaction read-only, but the command completes in it: {error}");
        return Problem::of_fault(Fault::Data, problem);
    }
    Problem::of_store(error)
}
