//! The way from handlers to the streams.
//!
//! Loads cannot use the handlers' connections: a handler that holds the last in its transaction would wait for itself.
//! So together they borrow one bookkeeping connection, a statement at a time, and those that wait share the next.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_store::{
    Db, Result, Store,
    streams::{
        self, Key, Recorded, Span,
        states::{self, Folded, Status},
    },
    within,
};
use tokio::{sync::oneshot, time::timeout};

use super::Problem;
use crate::base::lock;

/// The longest wait for a turn and an answer.
const READ_TIMEOUT: Duration = Duration::from_secs(15);

const MAX_BATCH: usize = 100;

type Answer = oneshot::Sender<Result<Option<Status>, String>>;

pub struct Reader {
    store: Store,
    turn: tokio::sync::Mutex<()>,
    /// At most one for each load that is under way.
    asked: Mutex<Vec<(Key, Answer)>>,
}

impl Reader {
    pub fn new(store: Store) -> Arc<Self> {
        Arc::new(Self { store, turn: tokio::sync::Mutex::default(), asked: Mutex::default() })
    }

    /// A stream and its stored state, as they are at some moment after the call.
    pub(super) async fn status(self: &Arc<Self>, key: Key) -> Result<Option<Status>, Problem> {
        let (answer, answered) = oneshot::channel();
        let is_first = {
            let mut asked = lock(&self.asked);
            asked.push((key, answer));
            asked.len() == 1
        };
        if is_first {
            // A task of its own, as the others must get their answers even if this run is dropped.
            tokio::spawn(self.clone().answer());
        }
        match timeout(READ_TIMEOUT, answered).await {
            Ok(Ok(answer)) => answer.map_err(Problem::Outage),
            _ => Err(Problem::Outage(format!("the database did not answer within {READ_TIMEOUT:?}"))),
        }
    }

    async fn answer(self: Arc<Self>) {
        let _turn = self.turn.lock().await;
        let mut asked = std::mem::take(&mut *lock(&self.asked));
        while !asked.is_empty() {
            let batch: Vec<_> = asked.drain(..asked.len().min(MAX_BATCH)).filter(|(_, to)| !to.is_closed()).collect();
            let wanted = Vec::from_iter(batch.iter().map(|(key, _)| (*key, true)).collect::<HashSet<_>>());
            let found =
                within(READ_TIMEOUT, async { states::read(&mut *self.store.connection().await?, &wanted).await });
            let found = found.await;
            for (key, answer) in batch {
                let _ = answer.send(found.as_ref().map(|found| found.get(&key).cloned()).map_err(ToString::to_string));
            }
        }
    }

    /// The start of a span, if it is large.
    pub(super) async fn events(&self, span: Span) -> Result<Vec<Recorded>, Problem> {
        Ok(self.in_turn(async |db| streams::read(db, &[span]).await).await?.remove(0))
    }

    pub(super) async fn save(&self, state: Folded) -> Result<(), Problem> {
        self.in_turn(async |db| states::save(db, &[state]).await).await
    }

    async fn in_turn<T>(&self, work: impl AsyncFnOnce(&mut Db) -> Result<T>) -> Result<T, Problem> {
        let done = within(READ_TIMEOUT, async {
            let _turn = self.turn.lock().await;
            work(&mut *self.store.connection().await?).await
        });
        done.await.map_err(|error| Problem::Outage(error.to_string()))
    }
}
