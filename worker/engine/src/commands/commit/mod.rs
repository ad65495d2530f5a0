//! Commits the ends of commands with their effects: many in one transaction if it can, else one on its own.

mod alone;
mod batch;

use std::time::Duration;

use ackwell_store::{
    Db, Result,
    commands::{self, End, LeaseId, Settled, Step},
    notify::{self, Topic},
    outbox,
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use self::batch::{Queue, Waiting};
use super::engine::Engine;
use crate::{
    commands::append::{Objection, append},
    handler::{Effects, OwnTransaction, Problem},
};

/// The end of one command.
pub(super) struct Ending {
    pub step: Step,
    pub effects: Effects,
    pub transaction: HandlerTransaction,
}

/// The transaction in which a handler has run SQL of its own.
pub(super) enum HandlerTransaction {
    Unused,
    Open(Box<OwnTransaction>),
    /// It was used to try a commit. If that was refused, its SQL is gone, so the ending can never be committed.
    Spent,
}

impl HandlerTransaction {
    fn spend(&mut self) -> Option<OwnTransaction> {
        match std::mem::replace(self, Self::Spent) {
            Self::Open(open) => Some(*open),
            other @ (Self::Unused | Self::Spent) => {
                *self = other;
                None
            }
        }
    }
}

impl Ending {
    pub fn has_sql(&self) -> bool {
        !self.effects.statements.is_empty() || !matches!(self.transaction, HandlerTransaction::Unused)
    }
}

/// The ends of one lease's commands, in order, which commit together or not at all. At most one has SQL.
pub(super) struct Submission {
    pub lease: LeaseId,
    pub endings: Vec<Ending>,
    /// For its buffered statements.
    pub time_limit: Duration,
}

pub(super) enum Verdict {
    Committed,
    /// Because of the ending with this index.
    Refused(usize, Refusal),
    /// The worker is ending and the database is away. The lease will lapse.
    Abandoned,
}

pub(super) enum Refusal {
    /// The command is not this lease's, or it was asked to cancel.
    FencedOut,
    /// Its run counts as if it had ended in this way.
    Problem(Problem),
    /// One of the commands up to here or from here on is to blame. The latter are dropped at no cost, to find out.
    Halved,
    /// Its own transaction was rolled back with an earlier submission. It has to run again, at no cost.
    RolledBack,
}

/// The way to the loops that commit in batches. Their queues hold at most one submission for each lease.
pub(super) struct Committer {
    plain: mpsc::UnboundedSender<Waiting>,
    with_sql: mpsc::UnboundedSender<Waiting>,
}

impl Committer {
    /// Handlers' SQL has a loop and connections of its own, so that it cannot hold up other commands.
    pub fn new() -> (Self, [Queue; 2]) {
        let ((plain, first), (with_sql, second)) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        (Self { plain, with_sql }, [Queue::new(first, false), Queue::new(second, true)])
    }

    /// Gives the submission back with the verdict.
    pub async fn commit(
        &self,
        engine: &Engine,
        mut submission: Submission,
        stop: &CancellationToken,
    ) -> (Submission, Verdict) {
        let is_spent = |ending: &Ending| matches!(ending.transaction, HandlerTransaction::Spent);
        if let Some(index) = submission.endings.iter().position(is_spent) {
            return (submission, Verdict::Refused(index, Refusal::RolledBack));
        }
        let with_sql = submission.endings.iter().position(Ending::has_sql);
        let open = with_sql.and_then(|index| submission.endings[index].transaction.spend());
        let is_shareable = |ending: &Ending| ending.effects.statements.iter().all(|statement| statement.is_shareable);
        if open.is_none() && submission.endings.iter().all(is_shareable) {
            let (answer, answered) = oneshot::channel();
            let _ = if with_sql.is_some() { &self.with_sql } else { &self.plain }.send(Waiting { submission, answer });
            match answered.await {
                Ok((submission, Some(verdict))) => return (submission, verdict),
                Ok((returned, None)) => submission = returned,
                // The loops end only with the worker, which drops this future too.
                Err(_) => return std::future::pending().await,
            }
        }
        let index = with_sql.unwrap_or(0);
        // Boxed, as its future is large and every lane has room for this one.
        let verdict = Box::pin(alone::commit(engine, &submission, index, open, stop)).await;
        (submission, verdict.unwrap_or_else(|problem| Verdict::Refused(index, Refusal::Problem(problem))))
    }
}

/// A submission, one of its endings, and why that cannot commit. With no refusal, it only has to be tried after the
/// others of its batch. No submission is named twice.
type Refused = Vec<(usize, usize, Option<Refusal>)>;

/// Writes all but the handlers' SQL. Returns whether this worker has new commands to claim, or else what is refused,
/// and then the transaction must be rolled back.
async fn write(engine: &Engine, db: &mut Db, submissions: &[&Submission]) -> Result<Result<bool, Refused>> {
    let numbered = submissions.iter().enumerate();
    let (places, endings): (Vec<_>, Vec<_>) = numbered
        .flat_map(|(outer, one)| one.endings.iter().enumerate().map(move |(inner, ending)| ((outer, inner), ending)))
        .unzip();
    let first_of_each = |mut refused: Refused| {
        refused.sort_by_key(|(outer, inner, _)| (*outer, *inner));
        refused.dedup_by_key(|(outer, ..)| *outer);
        Ok(Err(refused))
    };

    let changes: Vec<_> =
        places.iter().zip(&endings).map(|(place, ending)| (*place, &ending.effects.changes)).collect();
    let objections = append(&engine.environment.kinds, db, &changes).await?;
    if !objections.is_empty() {
        let refusal = |((outer, inner), objection)| match objection {
            Objection::Problem(problem) => (outer, inner, Some(Refusal::Problem(problem))),
            Objection::Crowded => (outer, inner, None),
        };
        return first_of_each(objections.into_iter().map(refusal).collect());
    }
    let steps: Vec<&Step> = endings.iter().map(|ending| &ending.step).collect();
    let promoted = match commands::settle(db, engine.holder(), &steps).await? {
        Settled::Done(promoted) => promoted,
        Settled::FencedOut(seqs) => {
            let fenced = places.iter().zip(&steps).filter(|(_, step)| seqs.contains(&step.seq));
            return first_of_each(
                fenced.map(|(&(outer, inner), _)| (outer, inner, Some(Refusal::FencedOut))).collect(),
            );
        }
    };
    add_outgoing(db, &endings).await?;
    let released = steps.iter().any(|step| step.end == End::Release);
    if released || needs_others(engine, &promoted) {
        notify::send(db, Topic::Commands).await?;
    }
    if released {
        notify::send(db, Topic::Heavy).await?;
    }
    Ok(Ok(!promoted.is_empty()))
}

/// Adds the outgoing messages.
async fn add_outgoing(db: &mut Db, endings: &[&Ending]) -> Result<()> {
    outbox::add(db, &endings.iter().flat_map(|ending| &ending.effects.outgoing).collect::<Vec<_>>()).await
}

/// A notification makes every worker claim, so it is only for the types of new heads that this one will not take.
fn needs_others(engine: &Engine, promoted: &[i64]) -> bool {
    !promoted.iter().all(|key| engine.can_take(*key))
}
