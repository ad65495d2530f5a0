//! How a feature takes part in a run: it leaves a note with the effects, and writes it when the command commits.

use std::{
    any::{Any, TypeId},
    sync::Arc,
};

use ackwell_store::{
    Db, Result, StoreError,
    queue::{Lane, Routing},
};
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

use super::{Context, HandlerResult};
use crate::base::lock;

/// A feature that writes in the transactions in which commands commit.
pub trait Participant: Send + Sync {
    /// One word, which receipts store.
    fn name(&self) -> &'static str;

    /// Whether it can refuse a note. Its notes are then written in the handler's own transaction, if there is one.
    /// Other notes go into the receipt, and are written together with the outcome.
    fn can_refuse(&self) -> bool;

    /// Writes the notes of many commands, which are in order. The transaction may still be rolled back, and may have
    /// notes of commands whose leases are lost.
    fn write<'a>(&'a self, db: &'a mut Db, notes: &'a [&'a Note]) -> BoxFuture<'a, Result<Written>>;
}

#[derive(Debug, Default)]
pub struct Written {
    /// The indexes of the notes that cannot commit, each with what that means for its command.
    pub refused: Vec<(usize, super::Problem)>,
    /// The lanes whose parked commands go on. Their runs must have [ended their turns](Context::end_turn).
    pub recalled: Vec<Lane>,
}

/// A participant's name, a space, and JSON that the engine does not read.
#[derive(Clone, Debug)]
pub struct Note(pub(crate) String);

impl Note {
    pub fn new(participant: &str, content: &impl Serialize) -> Self {
        Self(format!("{participant} {}", serde_json::to_string(content).expect("a note is JSON")))
    }

    pub fn participant(&self) -> &str {
        self.0.split_once(' ').unwrap_or_default().0
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        let (participant, json) = self.0.split_once(' ').unwrap_or_default();
        serde_json::from_str(json)
            .map_err(|error| StoreError::Unreadable(format!("a note for `{participant}` cannot be read: {error}")))
    }
}

/// The note that commits in the place of all effects if the handler rejects its command. Give it to
/// [`Context::set_local`].
pub struct IfRejected(pub Note);

/// The features' side.
impl Context {
    #[doc(hidden)]
    pub fn add_note(&self, note: Note) -> HandlerResult {
        let mut effects = self.effects();
        effects.admit_bytes(note.0.len())?;
        effects.notes.push(note);
        Ok(())
    }

    /// Leaves the commands behind this one to the next claim, as its commit may put others in front of them.
    #[doc(hidden)]
    pub fn end_turn(&self) {
        self.effects().ends_turn = true;
    }

    /// Keeps a value for the rest of the run, in the place of any other of its type.
    #[doc(hidden)]
    pub fn set_local<T: Any + Send + Sync>(&self, value: T) {
        lock(self.locals()).insert(TypeId::of::<T>(), Arc::new(value));
    }

    #[doc(hidden)]
    pub fn local<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        lock(self.locals()).get(&TypeId::of::<T>())?.clone().downcast().ok()
    }

    /// What is known of a type for which this worker has a handler.
    #[doc(hidden)]
    pub fn routing(&self, command_type: &str) -> Option<&Routing> {
        self.environment().sender.routings.get(command_type)
    }
}
