//! What a run gets from outside its command.

use std::{
    any::{Any, TypeId},
    collections::HashMap,
    sync::Arc,
};

use ackwell_store::queue::Seq;
use futures_util::future::BoxFuture;

use super::{Context, HandlerResult, Kind, Kinds, OwnTransaction, Participant, Problem, Sender, Stored};

/// The values that handlers share, by type.
pub type States = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// What all runs of one worker share.
pub struct Environment {
    pub sender: Sender,
    pub states: States,
    pub kinds: Arc<Kinds>,
    pub participants: Vec<Arc<dyn Participant>>,
}

/// Whoever runs a command, as the way to the database and to those who watch. A run keeps it alive until its last
/// thread has ended, and a worker renews the lease for as long.
pub trait Host: Send + Sync {
    /// Opens the command's own transaction.
    fn begin(&self) -> BoxFuture<'_, HandlerResult<OwnTransaction>>;

    /// Ends that transaction from outside, as a statement of a dropped handler would run on and keep its locks.
    fn end_transaction(&self) -> BoxFuture<'_, ackwell_store::Result<()>>;

    /// Reads the state of a stream, if it exists.
    fn load<'a>(
        &'a self,
        run: &'a Context,
        kind: &'a Kind,
        stream: &'a str,
    ) -> BoxFuture<'a, HandlerResult<Option<Stored>>>;

    /// `progress` is JSON.
    fn report(&self, command: Seq, progress: String);

    /// The token of the run's lease, if it has one.
    fn lease(&self) -> Option<String> {
        None
    }
}

/// Reads the effects that a handler has given to `ackwell.complete`.
pub trait Interpreter: Send + Sync {
    /// Buffers them in the context, and returns the result. `memo` is what followed the token that the handler was lent.
    /// The handler has committed, so this may fail only if the database does.
    fn buffer<'a>(
        &'a self,
        effects: &'a str,
        memo: &'a str,
        context: &'a Context,
    ) -> BoxFuture<'a, Result<Option<String>, Problem>>;
}
