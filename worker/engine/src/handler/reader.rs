//! The way from handlers to the streams.

use std::{collections::HashSet, sync::Arc};

use ackwell_store::{
    Db, Result, Store,
    streams::{
        self, Key, Recorded, Span,
        states::{self, Folded, Status},
    },
};

use super::{Problem, SharedReads};

pub struct Reader(Arc<SharedReads<Key, Option<Status>>>);

impl Reader {
    pub fn new(store: Store) -> Self {
        Self(SharedReads::new(store, |db, keys| Box::pin(statuses(db, keys))))
    }

    /// A stream and its stored state, as they are at some moment after the call.
    pub(super) async fn status(&self, key: Key) -> Result<Option<Status>, Problem> {
        self.0.read(key).await
    }

    /// The start of a span, if it is large.
    pub(super) async fn events(&self, span: Span) -> Result<Vec<Recorded>, Problem> {
        Ok(self.0.in_turn(async |db| streams::read(db, &[span]).await).await?.remove(0))
    }

    pub(super) async fn save(&self, state: Folded) -> Result<(), Problem> {
        self.0.in_turn(async |db| states::save(db, &[state]).await).await
    }
}

async fn statuses(db: &mut Db, keys: &[Key]) -> Result<Vec<Option<Status>>> {
    let wanted = Vec::from_iter(keys.iter().map(|key| (*key, true)).collect::<HashSet<_>>());
    let found = states::read(db, &wanted).await?;
    Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
}
