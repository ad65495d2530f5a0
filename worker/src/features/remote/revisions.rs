//! Reads the revisions of streams for handlers that cannot load an aggregate.

use std::{collections::HashSet, sync::Arc};

use ackwell_engine::handler::{Context, HandlerResult, Problem, SharedReads};
use ackwell_messages::{streams::NO_STREAM, text};
use ackwell_store::{
    Db, Result, Store,
    streams::{Key, states},
};

#[derive(Clone)]
pub(super) struct Revisions(Arc<SharedReads<Key, i64>>);

impl Revisions {
    pub fn new(store: Store) -> Self {
        Self(SharedReads::new(store, |db, keys| Box::pin(read(db, keys))))
    }

    /// The wait does not count towards the run's timeout.
    pub async fn of(&self, stream: &str, context: &Context) -> HandlerResult<i64> {
        let _waiting = context.waiting();
        self.0.read(text::key(stream)).await.map_err(Problem::into_error)
    }
}

async fn read(db: &mut Db, keys: &[Key]) -> Result<Vec<i64>> {
    let wanted = Vec::from_iter(keys.iter().map(|key| (*key, false)).collect::<HashSet<_>>());
    let found = states::read(db, &wanted).await?;
    Ok(keys.iter().map(|key| found.get(key).map_or(NO_STREAM, |status| status.head.revision)).collect())
}
