//! What all runs of one worker share. It knows no broker, so a test can make one.

use std::{
    any::{Any, TypeId},
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, Weak},
};

use ackwell_store::Store;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Sender, transaction::Successor};
use crate::{
    aggregates::{Kinds, Reader},
    runtime::Node,
};

/// The values that handlers share, by type.
pub(crate) type States = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

pub(crate) struct Environment {
    pub sender: Sender,
    pub states: States,
    pub kinds: Arc<Kinds>,
    pub database: Option<Database>,
    /// For the built-in handlers.
    pub node: Weak<Node>,
}

pub(crate) struct Database {
    pub store: Store,
    pub reader: Arc<Reader>,
    connections: Arc<Semaphore>,
    /// The share of them that heavy commands may have, which leaves some for ordinary ones.
    heavy_share: Arc<Semaphore>,
    /// The commands that wait for a transaction of their own.
    pub(super) successors: Mutex<VecDeque<Successor>>,
}

impl Database {
    pub fn new(store: Store) -> Self {
        let connections = store.handler_pool().options().get_max_connections() as usize;
        let heavy_share = Arc::new(Semaphore::new((connections - (connections / 4).max(1)).max(1)));
        Self {
            reader: Reader::new(store.clone()),
            store,
            connections: Arc::new(Semaphore::new(connections)),
            heavy_share,
            successors: Mutex::default(),
        }
    }

    /// What a heavy command waits for before its [`Database::turn`].
    pub async fn heavy_turn(&self) -> OwnedSemaphorePermit {
        self.heavy_share.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    /// Waits until one of the handlers' connections is free. The pool's own wait would end in an error, which could not
    /// be told from an outage.
    pub async fn turn(&self) -> OwnedSemaphorePermit {
        self.connections.clone().acquire_owned().await.expect("the semaphore is never closed")
    }
}
