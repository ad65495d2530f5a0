//! The loop that commits whatever is waiting in one transaction, and finds the culprit if that fails.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_store::{Fault, Result, StoreError, commands, within};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep},
};

use super::{Refusal, Refused, Submission, Verdict, write};
use crate::{
    base::{Retry, lock},
    commands::{PATIENCE, engine::Engine},
    handler::Problem,
};

const MAX_ENDINGS: usize = 2000;
const MAX_BYTES: usize = 8 * 1024 * 1024;

/// Handlers' statements hold their locks until the commit, so a batch takes no more of them after this long.
const MAX_SQL_TIME: Duration = Duration::from_millis(250);

/// Each of the handlers' statements is a round trip, in which either the worker or the database waits. So while many
/// submissions with statements are waiting, several batches of this size are under way.
const SHARE: usize = 128;
const MOST_AT_ONCE: usize = 3;

/// Batches that write the same rows block each other. So after any trouble, they go one at a time for this long.
const SINGLE_FOR: Duration = Duration::from_secs(30);

/// How long a worker that is ending keeps trying.
const LAST_TRIES: Duration = Duration::from_secs(3);

pub(super) struct Waiting {
    pub submission: Submission,
    /// With no verdict, it must be committed on its own.
    pub answer: oneshot::Sender<(Submission, Option<Verdict>)>,
}

impl Waiting {
    fn answer(self, verdict: Option<Verdict>) {
        let _ = self.answer.send((self.submission, verdict));
    }
}

pub(in crate::commands) struct Queue {
    receiver: mpsc::UnboundedReceiver<Waiting>,
    with_sql: bool,
}

enum Tried {
    /// The first so many have committed.
    Committed(usize),
    Refused(Refused),
    /// A statement of this submission failed, perhaps only because it had company.
    Alone(usize),
}

impl Queue {
    pub(super) fn new(receiver: mpsc::UnboundedReceiver<Waiting>, with_sql: bool) -> Self {
        Self { receiver, with_sql }
    }

    pub async fn run(self, engine: Arc<Engine>) {
        let mut receiver = self.receiver;
        let writer = Writer { with_sql: self.with_sql, retry: Mutex::new(Retry::new("commit commands")) };
        let (mut under_way, mut single_until) = (FuturesUnordered::new(), Instant::now());
        loop {
            let several = self.with_sql && Instant::now() >= single_until;
            if under_way.is_empty() || several && under_way.len() < MOST_AT_ONCE && receiver.len() >= SHARE / 2 {
                let Some(batch) = gather(&mut receiver, if several { SHARE } else { usize::MAX }).await else { return };
                under_way.push(writer.work_off(&engine, batch));
            } else if under_way.next().await == Some(false) {
                single_until = Instant::now() + SINGLE_FOR;
            }
        }
    }
}

/// Waits for one submission, and takes those that are ready with it.
async fn gather(receiver: &mut mpsc::UnboundedReceiver<Waiting>, most: usize) -> Option<Vec<Waiting>> {
    let mut next = Some(receiver.recv().await?);
    // Lanes that were claimed together are about to end together.
    tokio::task::yield_now().await;
    let (mut batch, mut endings, mut bytes) = (Vec::new(), 0, 0);
    while let Some(waiting) = next {
        for ending in &waiting.submission.endings {
            let result = if let commands::End::Completed(Some(result)) = &ending.step.end { result.len() } else { 0 };
            (endings, bytes) = (endings + 1, bytes + ending.effects.bytes() + result);
        }
        batch.push(waiting);
        next = (batch.len() < most && endings < MAX_ENDINGS && bytes < MAX_BYTES)
            .then(|| receiver.try_recv().ok())
            .flatten();
    }
    Some(batch)
}

struct Writer {
    with_sql: bool,
    retry: Mutex<Retry>,
}

impl Writer {
    /// Answers every submission. Returns whether all went through at the first try.
    async fn work_off(&self, engine: &Engine, batch: Vec<Waiting>) -> bool {
        let mut smooth = true;
        // The parts of a batch that has been split.
        let mut parts = VecDeque::from([batch]);
        while let Some(mut batch) = parts.pop_front() {
            if batch.is_empty() {
                continue;
            }
            let submissions: Vec<_> = batch.iter().map(|waiting| &waiting.submission).collect();
            let tried = self.commit(engine, &submissions).await;
            smooth &= matches!(tried, Ok(Tried::Committed(_)));
            if tried.is_ok() {
                lock(&self.retry).succeeded();
            }
            match tried {
                Ok(Tried::Committed(count)) => {
                    parts.push_front(batch.split_off(count));
                    batch.into_iter().for_each(|waiting| waiting.answer(Some(Verdict::Committed)));
                }
                Ok(Tried::Refused(refused)) => {
                    let mut later = Vec::new();
                    for (outer, inner, refusal) in refused.into_iter().rev() {
                        match refusal {
                            None => later.insert(0, batch.remove(outer)),
                            Some(refusal) => batch.remove(outer).answer(Some(Verdict::Refused(inner, refusal))),
                        }
                    }
                    parts.push_front(later);
                    parts.push_front(batch);
                }
                Ok(Tried::Alone(culprit)) => {
                    // Those before it go first, so that no statement is run more than twice.
                    parts.push_front(batch.split_off(culprit + 1));
                    batch.remove(culprit).answer(None);
                    parts.push_front(batch);
                }
                Err(error) => match self.fault(&error) {
                    Fault::Data if batch.len() > 1 => {
                        parts.push_front(batch.split_off(batch.len() / 2));
                        parts.push_front(batch);
                    }
                    Fault::Data if batch[0].submission.endings.len() > 1 => {
                        let half = batch[0].submission.endings.len() / 2;
                        batch.remove(0).answer(Some(Verdict::Refused(half, Refusal::Halved)));
                    }
                    Fault::Data if self.with_sql => batch.remove(0).answer(None),
                    // Only what a handler has made can be a value that the database refuses.
                    Fault::Data if matches!(batch[0].submission.endings[0].step.end, commands::End::Completed(_)) => {
                        batch.remove(0).answer(Some(Verdict::Refused(0, Refusal::Problem(Problem::of_store(error)))));
                    }
                    Fault::Contention => {
                        sleep(Duration::from_millis(fastrand::u64(1..20))).await;
                        parts.push_front(batch);
                    }
                    _ if engine.node.stopping.is_cancelled() && lock(&self.retry).failing_for() > LAST_TRIES => {
                        batch.into_iter().for_each(|waiting| waiting.answer(Some(Verdict::Abandoned)));
                    }
                    // If the commit went through and only its reply was lost, the next try is fenced out.
                    Fault::Data | Fault::Outage => {
                        engine.node.health.write_failed(&error);
                        let pause = lock(&self.retry).failed(error);
                        pause.await;
                        parts.push_front(batch);
                    }
                },
            }
        }
        smooth
    }

    /// With handlers' SQL in the transaction, any error but the loss of the database may be their doing.
    fn fault(&self, error: &StoreError) -> Fault {
        match error {
            StoreError::Database(error) if self.with_sql && Fault::of_handler(error) != Fault::Outage => Fault::Data,
            error => error.fault(),
        }
    }

    async fn commit(&self, engine: &Engine, mut submissions: &[&Submission]) -> Result<Tried> {
        let store = &engine.node.store;
        let _turn = if self.with_sql { Some(engine.database().turns.take().await) } else { None };
        within(PATIENCE, async {
            let mut tx = if self.with_sql { commands::begin_shared(store).await? } else { store.begin().await? };
            if self.with_sql {
                let began = Instant::now();
                for (index, submission) in submissions.iter().enumerate() {
                    for statement in submission.endings.iter().flat_map(|ending| &ending.effects.statements) {
                        match statement.execute(&mut tx).await {
                            Ok(()) if began.elapsed() < MAX_SQL_TIME * 10 => {}
                            _ => return Ok(Tried::Alone(index)),
                        }
                    }
                    if began.elapsed() > MAX_SQL_TIME {
                        submissions = &submissions[..=index];
                        break;
                    }
                }
                commands::enter_last_step(&mut tx, store, None).await?;
            }
            Ok(match write(engine, &mut tx, submissions).await? {
                Ok(wake) => {
                    tx.commit().await?;
                    if wake {
                        engine.news.tell();
                    }
                    Tried::Committed(submissions.len())
                }
                Err(refused) => Tried::Refused(refused),
            })
        })
        .await
    }
}
