//! Commits the ends of commands with their effects: many in one transaction if it can, else one on its own.

mod batch;

use std::time::Duration;

use ackwell_messages::failure::Cause;
use ackwell_store::{
    Db, Result,
    commands::{self, End, LeaseId, Settled, Step},
    notify::{self, Topic},
    outbox, within,
};
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use self::batch::{Queue, Waiting};
use super::{PATIENCE, engine::Engine};
use crate::{
    aggregates::{self, Objection},
    handler::{Effects, OwnTransaction, Problem},
};

/// The end of one command.
pub(super) struct Ending {
    pub step: Step,
    pub effects: Effects,
    pub transaction: Option<Box<OwnTransaction>>,
}

impl Ending {
    pub fn has_sql(&self) -> bool {
        !self.effects.statements.is_empty() || self.transaction.is_some()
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
    /// It has to be tried after the others of its batch. No lane is told this.
    Crowded,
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
        let with_sql = submission.endings.iter().position(Ending::has_sql);
        let open = with_sql.and_then(|index| submission.endings[index].transaction.take());
        if open.is_none() {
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
        let verdict = Box::pin(alone(engine, &submission, index, open.map(|open| *open), stop)).await;
        (submission, verdict.unwrap_or_else(|problem| Verdict::Refused(index, Refusal::Problem(problem))))
    }
}

/// Commits in a transaction of its own. The ending at `index` has the SQL.
async fn alone(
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
    let Some(Some(mut own)) = ended else {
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
    let last_step = async {
        let wake = match write_alone(engine, &mut own.tx, submission).await.map_err(Problem::of_store)? {
            Ok(wake) => wake,
            Err(mut refused) => {
                let (_, index, refusal) = refused.swap_remove(0);
                return Ok(Verdict::Refused(index, refusal));
            }
        };
        // It fails if one of the handler's deferred constraints does not hold.
        own.tx.commit().await.map_err(Problem::of_statement)?;
        if wake {
            engine.news.tell();
        }
        Ok(Verdict::Committed)
    };
    let silent = |_| Problem::Outage(format!("the database did not answer within {PATIENCE:?}"));
    timeout(PATIENCE, last_step).await.map_err(silent)?
}

/// A submission, one of its endings, and why that cannot commit. No submission is named twice.
type Refused = Vec<(usize, usize, Refusal)>;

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
    let objections = aggregates::append(&engine.environment.kinds, db, &changes).await?;
    if !objections.is_empty() {
        let refusal = |((outer, inner), objection)| match objection {
            Objection::Problem(problem) => (outer, inner, Refusal::Problem(problem)),
            Objection::Crowded => (outer, inner, Refusal::Crowded),
        };
        return first_of_each(objections.into_iter().map(refusal).collect());
    }
    let steps: Vec<&Step> = endings.iter().map(|ending| &ending.step).collect();
    let promoted = match commands::settle(db, engine.holder(), &steps).await? {
        Settled::Done(promoted) => promoted,
        Settled::FencedOut(seqs) => {
            let fenced = places.iter().zip(&steps).filter(|(_, step)| seqs.contains(&step.seq));
            return first_of_each(fenced.map(|(&(outer, inner), _)| (outer, inner, Refusal::FencedOut)).collect());
        }
    };
    pass_on(engine, db, &endings, &promoted).await.map(Ok)
}

/// [`write`], in a transaction that still has the handler's settings.
async fn write_alone(engine: &Engine, db: &mut Db, submission: &Submission) -> Result<Result<bool, Refused>> {
    let (store, endings) = (&engine.node.store, Vec::from_iter(&submission.endings));
    let steps: Vec<&Step> = endings.iter().map(|ending| &ending.step).collect();
    let settled = match endings.iter().all(|ending| ending.effects.changes.is_empty()) {
        true => commands::complete_alone(db, store, engine.holder(), &steps).await?,
        false => None,
    };
    match settled {
        Some(Settled::Done(promoted)) => pass_on(engine, db, &endings, &promoted).await.map(Ok),
        Some(Settled::FencedOut(seqs)) => {
            Ok(Err(vec![(0, usize::from(!seqs.contains(&steps[0].seq)), Refusal::FencedOut)]))
        }
        None => {
            commands::enter_last_step(db, store, steps[0].lane).await?;
            write(engine, db, &[submission]).await
        }
    }
}

/// Adds the outgoing messages, and tells other workers of new commands. Returns whether this one has any.
async fn pass_on(engine: &Engine, db: &mut Db, endings: &[&Ending], promoted: &[i64]) -> Result<bool> {
    outbox::add(db, &endings.iter().flat_map(|ending| &ending.effects.outgoing).collect::<Vec<_>>()).await?;
    // A notification makes every worker claim, so it is only for what this one will not take.
    let can_take =
        |key| !engine.node.stopping.is_cancelled() && engine.served.get(key).is_some_and(|one| one.circuit.is_closed());
    let released = endings.iter().any(|ending| ending.step.end == End::Release);
    if released || !promoted.iter().all(can_take) {
        notify::send(db, Topic::Commands).await?;
    }
    if released {
        notify::send(db, Topic::Heavy).await?;
    }
    Ok(!promoted.is_empty())
}
