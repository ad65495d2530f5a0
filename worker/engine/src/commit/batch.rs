//! Commits whatever is waiting in one transaction, and finds the culprit if that fails.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_store::{Fault, Result, Store, StoreError, Tx, queue, within};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep},
};

use super::{
    Ending, Refusal, Verdict, Writer,
    gather::{Waiting, gather},
    write::Refused,
};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Health, Retry, lock},
    handler::{Connections, Problem},
};

/// Handlers' statements hold their locks until the commit, so a batch takes no more of them after this long.
const MAX_SQL_TIME: Duration = Duration::from_millis(250);

/// Each of the handlers' statements is a round trip, in which either the worker or the database waits. So while many
/// submissions with statements are waiting, several batches of this size are under way.
const SQL_BATCH: usize = 128;
const MOST_AT_ONCE: usize = 3;

/// Batches that write the same rows block each other. So after any trouble, they go one at a time for this long.
const SINGLE_FOR: Duration = Duration::from_secs(30);

/// How long a worker that is stopping keeps trying.
const LAST_TRIES: Duration = Duration::from_secs(3);

/// A submission that sends more messages than this is large. Recording 100,000 commands takes seconds.
const LARGE_ABOVE: usize = 1000;

/// The way to the loops that commit. Their queues hold at most one submission for each lease.
///
/// Large submissions, and those with handlers' statements, have loops of their own, so that they cannot hold up others.
#[derive(Clone)]
pub(crate) struct Batcher {
    plain: BySize,
    with_sql: BySize,
}

#[derive(Clone)]
struct BySize {
    ordinary: mpsc::UnboundedSender<Waiting>,
    large: mpsc::UnboundedSender<Waiting>,
}

pub(crate) struct BatchLoop {
    receiver: mpsc::UnboundedReceiver<Waiting>,
    batches: Batches,
}

struct Batches {
    writer: Arc<Writer>,
    store: Store,
    health: Arc<Health>,
    connections: Arc<Connections>,
    /// Whether this is a loop for handlers' statements.
    runs_statements: bool,
    retry: Mutex<Retry>,
}

impl Batcher {
    pub fn new(
        writer: &Arc<Writer>,
        store: &Store,
        health: &Arc<Health>,
        connections: Arc<Connections>,
    ) -> (Self, Vec<BatchLoop>) {
        let mut loops = Vec::new();
        let mut add_loop = |runs_statements| {
            let ((sender, receiver), retry) = (mpsc::unbounded_channel(), Mutex::new(Retry::new("commit commands")));
            let batches = Batches {
                writer: writer.clone(),
                store: store.clone(),
                health: health.clone(),
                connections: connections.clone(),
                runs_statements,
                retry,
            };
            loops.push(BatchLoop { receiver, batches });
            sender
        };
        let [plain, with_sql] = [false, true]
            .map(|runs_statements| BySize { ordinary: add_loop(runs_statements), large: add_loop(runs_statements) });
        (Self { plain, with_sql }, loops)
    }

    /// Commits the endings together or not at all, and gives them back with the verdict. Those of one aggregate are in
    /// order, and at most one has SQL.
    pub async fn commit(&self, endings: Vec<Ending>) -> (Vec<Ending>, Verdict) {
        let has_statements = endings.iter().any(|ending| !ending.effects.statements.is_empty());
        let BySize { ordinary, large } = if has_statements { &self.with_sql } else { &self.plain };
        let is_large = endings.iter().map(|ending| ending.effects.outgoing.len()).sum::<usize>() > LARGE_ABOVE;
        let (answer, answered) = oneshot::channel();
        let _ = if is_large { large } else { ordinary }.send(Waiting { endings, answer });
        match answered.await {
            Ok(answer) => answer,
            // The loops end only with the worker, which drops this future too.
            Err(_) => std::future::pending().await,
        }
    }
}

impl BatchLoop {
    pub async fn run(self) {
        let Self { mut receiver, batches } = self;
        let (mut under_way, mut single_until) = (FuturesUnordered::new(), Instant::now());
        loop {
            let several = batches.runs_statements && Instant::now() >= single_until;
            if under_way.is_empty() || several && under_way.len() < MOST_AT_ONCE && receiver.len() >= SQL_BATCH / 2 {
                let most = if several { SQL_BATCH } else { usize::MAX };
                let Some(batch) = gather(&mut receiver, most, || batches.connections.are_awaited()).await else {
                    return;
                };
                under_way.push(batches.work_off(batch));
            } else if under_way.next().await == Some(false) {
                single_until = Instant::now() + SINGLE_FOR;
            }
        }
    }
}

enum Tried {
    /// The first so many submissions have committed.
    Committed(usize),
    Refused(Vec<Refused>),
    /// A statement of this submission has failed.
    StatementFailed(usize),
}

impl Batches {
    /// Answers every submission. Returns whether all went through at the first try.
    async fn work_off(&self, batch: Vec<Waiting>) -> bool {
        let mut smooth = true;
        // The parts of a batch that has been split.
        let mut parts = VecDeque::from([batch]);
        while let Some(mut batch) = parts.pop_front() {
            if batch.is_empty() {
                continue;
            }
            let tried = self.try_commit(&Vec::from_iter(batch.iter().map(|waiting| &waiting.endings[..]))).await;
            smooth &= matches!(tried, Ok(Tried::Committed(_)));
            if tried.is_ok() {
                lock(&self.retry).succeeded();
            }
            match tried {
                Ok(Tried::Committed(count)) => {
                    batch.drain(..count).for_each(|waiting| waiting.answer(Verdict::Committed))
                }
                Ok(Tried::Refused(refused)) => {
                    let mut later = Vec::new();
                    for Refused { submission, ending, refusal } in refused.into_iter().rev() {
                        match refusal {
                            None => later.insert(0, batch.remove(submission)),
                            Some(refusal) => batch.remove(submission).answer(Verdict::Refused(ending, refusal)),
                        }
                    }
                    parts.push_front(later);
                }
                Ok(Tried::StatementFailed(culprit)) => {
                    // Those before it go first, so that no statement is run more than twice.
                    parts.push_front(batch.split_off(culprit + 1));
                    let culprit = batch.remove(culprit);
                    let with_sql = culprit.endings.iter().position(Ending::has_sql).unwrap_or_default();
                    culprit.answer(Verdict::Refused(with_sql, Refusal::Alone));
                }
                Err(error) if batch.len() > 1 && self.fault(&error) == Fault::Data => {
                    parts.push_front(batch.split_off(batch.len() / 2));
                }
                Err(error) => self.recover(&mut batch, error).await,
            }
            parts.push_front(batch);
        }
        smooth
    }

    /// Answers the submissions that cannot be tried again, and waits until the others can.
    async fn recover(&self, batch: &mut Vec<Waiting>, error: StoreError) {
        let fault = self.fault(&error);
        if fault == Fault::Contention {
            return sleep(Duration::from_millis(fastrand::u64(1..20))).await;
        }
        if fault == Fault::Data {
            let (endings, step) = (&batch[0].endings, &batch[0].endings[0].step);
            let ended = endings.iter().filter(|ending| !ending.step.end.is_keep()).count();
            if ended > 1 {
                return batch.remove(0).answer(Verdict::Refused(ended / 2, Refusal::Split));
            } else if endings.len() > 1 {
                // The follower that was to take over the lease may be what is refused, so it is left behind.
                return batch.remove(0).answer(Verdict::Refused(1, Refusal::FencedOut));
            } else if self.runs_statements {
                return batch.remove(0).answer(Verdict::Refused(0, Refusal::Alone));
            } else if step.has_receipt {
                tracing::warn!(event = "receipt.refused", %error, "cannot complete a command yet; its receipt is kept");
                return batch.remove(0).answer(Verdict::Abandoned);
            } else if matches!(step.end, queue::End::Completed(_)) {
                // Only what a handler has made can be a value that the database refuses.
                return batch.remove(0).answer(Verdict::Refused(0, Refusal::Problem(Problem::of_store(error))));
            }
        }
        if self.writer.stopping.is_cancelled() && lock(&self.retry).failing_for() > LAST_TRIES {
            return batch.drain(..).for_each(|waiting| waiting.answer(Verdict::Abandoned));
        }
        // If the commit went through and only its reply was lost, the next try is fenced out.
        self.health.write_failed(&error);
        let pause = lock(&self.retry).failed(error);
        pause.await;
    }

    /// With handlers' SQL in the transaction, any error but the loss of the database may be their doing.
    fn fault(&self, error: &StoreError) -> Fault {
        let is_handlers = |error| self.runs_statements && Fault::of_handler(error) != Fault::Outage;
        if matches!(error, StoreError::Database(error) if is_handlers(error)) { Fault::Data } else { error.fault() }
    }

    async fn try_commit(&self, submissions: &[&[Ending]]) -> Result<Tried> {
        if !self.runs_statements {
            let attempt = async { self.finish(self.store.begin().await?, submissions).await };
            return within(BOOKKEEPING_TIMEOUT, attempt).await;
        }
        let _connection = self.connections.reserve().await;
        within(BOOKKEEPING_TIMEOUT, self.try_with_statements(submissions)).await
    }

    async fn try_with_statements(&self, mut submissions: &[&[Ending]]) -> Result<Tried> {
        let mut tx = queue::begin_shared(&self.store).await?;
        let began = Instant::now();
        for (index, submission) in submissions.iter().enumerate() {
            for statement in submission.iter().flat_map(|ending| &ending.effects.statements) {
                if statement.execute(&mut tx).await.is_err() || began.elapsed() >= MAX_SQL_TIME * 10 {
                    return Ok(Tried::StatementFailed(index));
                }
            }
            if began.elapsed() > MAX_SQL_TIME {
                submissions = &submissions[..=index];
                break;
            }
        }
        queue::enter_last_step(&mut tx, self.store.idle_timeout()).await?;
        self.finish(tx, submissions).await
    }

    async fn finish(&self, tx: Tx, submissions: &[&[Ending]]) -> Result<Tried> {
        let refused = self.writer.commit(tx, submissions, &[]).await?;
        Ok(if refused.is_empty() { Tried::Committed(submissions.len()) } else { Tried::Refused(refused) })
    }
}
