//! Reads that Ackwell makes on behalf of handlers.
//!
//! They cannot use the handlers' connections: a handler that holds the last in its transaction would wait for itself.
//! So together they borrow one bookkeeping connection, a statement at a time, and those that wait share the next.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_store::{Db, Result, Store, within};
use futures_util::future::BoxFuture;
use tokio::{sync::oneshot, time::timeout};

use super::Problem;
use crate::base::lock;

/// The longest wait for a turn and an answer.
const READ_TIMEOUT: Duration = Duration::from_secs(15);

const MAX_BATCH: usize = 100;

/// Gives one value for each key, in their order.
type ReadAll<K, V> = for<'a> fn(&'a mut Db, &'a [K]) -> BoxFuture<'a, Result<Vec<V>>>;

type Answer<V> = oneshot::Sender<Result<V, String>>;

pub struct SharedReads<K, V> {
    store: Store,
    read_all: ReadAll<K, V>,
    turn: tokio::sync::Mutex<()>,
    /// At most one for each read that is under way.
    asked: Mutex<Vec<(K, Answer<V>)>>,
}

impl<K: Send + Sync + 'static, V: Send + 'static> SharedReads<K, V> {
    pub fn new(store: Store, read_all: ReadAll<K, V>) -> Arc<Self> {
        Arc::new(Self { store, read_all, turn: tokio::sync::Mutex::default(), asked: Mutex::default() })
    }

    /// The key's value, as it is at some moment after the call.
    pub async fn read(self: &Arc<Self>, key: K) -> Result<V, Problem> {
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
            let batch = asked.drain(..asked.len().min(MAX_BATCH)).filter(|(_, to)| !to.is_closed());
            let (keys, answers): (Vec<K>, Vec<Answer<V>>) = batch.unzip();
            let found = async { (self.read_all)(&mut *self.store.connection().await?, &keys).await };
            match within(READ_TIMEOUT, found).await {
                Ok(values) => answers.into_iter().zip(values).for_each(|(to, value)| _ = to.send(Ok(value))),
                Err(error) => answers.into_iter().for_each(|to| _ = to.send(Err(error.to_string()))),
            }
        }
    }

    /// Has the connection for other work, which is not shared.
    pub(super) async fn in_turn<T>(&self, work: impl AsyncFnOnce(&mut Db) -> Result<T>) -> Result<T, Problem> {
        let done = within(READ_TIMEOUT, async {
            let _turn = self.turn.lock().await;
            work(&mut *self.store.connection().await?).await
        });
        done.await.map_err(|error| Problem::Outage(error.to_string()))
    }
}
