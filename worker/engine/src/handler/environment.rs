//! What all runs of one worker share. It knows no broker, so a test can make one.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

use ackwell_store::Store;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Kinds, Reader, Sender, turns::Turns};

/// The values that handlers share, by type.
pub type States = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

pub struct Environment {
    pub sender: Sender,
    pub states: States,
    pub kinds: Arc<Kinds>,
    pub database: Option<Database>,
}

pub struct Database {
    pub store: Store,
    pub reader: Arc<Reader>,
    pub turns: Turns,
    /// The share of the connections that heavy commands may have, which leaves some for ordinary ones.
    heavy_share: Arc<Semaphore>,
}

impl Database {
    pub fn new(store: Store) -> Self {
        let connections = store.handler_pool().options().get_max_connections() as usize;
        let heavy_share = Arc::new(Semaphore::new((connections - (connections / 4).max(1)).max(1)));
        Self { reader: Reader::new(store.clone()), store, turns: Turns::new(connections), heavy_share }
    }

    /// What a heavy command waits for before its turn.
    pub async fn heavy_turn(&self) -> OwnedSemaphorePermit {
        self.heavy_share.clone().acquire_owned().await.expect("the semaphore is never closed")
    }
}
