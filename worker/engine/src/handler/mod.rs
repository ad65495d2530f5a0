//! What the author of a handler sees, and the form in which the worker calls any handler.

mod aggregate;
mod changes;
mod circuit;
mod conflict;
mod connections;
mod context;
mod effects;
mod envelope;
mod environment;
mod error;
mod kind;
mod limit;
mod load;
mod notes;
mod options;
mod reader;
mod registry;
mod shared_reads;
mod throttled;
mod transaction;

use std::marker::PhantomData;

use ackwell_messages::{failure::Cause, json};
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};

pub(crate) use self::{changes::Touch, conflict::conflict_wait};
// The crate `ackwell` exports these.
pub use self::{
    aggregate::{Aggregate, Loaded},
    context::Context,
    envelope::{EnqueueError, Envelope, enqueue},
    error::{HandlerError, HandlerResult},
    limit::Limit,
    options::HandlerOptions,
    transaction::Transaction,
};
pub use ackwell_messages::flow::Priority;
// These are for Ackwell's own use.
pub use self::{
    changes::{Carry, Changes},
    conflict::StreamConflict,
    connections::{Connections, OwnTransaction},
    context::{Invocation, MAX_PROGRESS_BYTES, RunScope},
    effects::{Effects, Statement},
    envelope::Sender,
    environment::{Environment, Host, Interpreter, States},
    error::{Conflict, Problem, RefusalKind},
    kind::{Cause as EventCause, Kind, Kinds, MAX_LINEAGE_BYTES, Position, decode_event},
    limit::declare_limits,
    load::Stored,
    notes::{IfRejected, Note, Participant, Written},
    options::{Defaults, Policy},
    reader::Reader,
    registry::{HandlerSpec, Registration, Registry},
    shared_reads::SharedReads,
};

/// A type of command, whose body is this Rust type as JSON.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct PlaceOrder {
///     order_id: String,
/// }
///
/// impl ackwell::Command for PlaceOrder {
///     const TYPE: &str = "Shop.PlaceOrder";
/// }
/// ```
pub trait Command: Send + 'static {
    /// The command's type, as publishers give it in the message's `type` property.
    const TYPE: &'static str;
}

/// A result is for a caller who waits, and not for bulk data.
const MAX_RESULT_BYTES: usize = 1024 * 1024;

/// A handler of any kind.
pub trait Handler: Send + Sync + 'static {
    /// Runs one command, and returns its result as JSON. The worker stops a run by dropping the future.
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>>;

    /// Whether all that it can learn of earlier commands comes through its context, so that it may start before they
    /// have committed.
    fn is_in_process(&self) -> bool {
        false
    }
}

/// An async function of a typed command.
pub struct Typed<C, F>(F, PhantomData<fn(C)>);

impl<C, F> Typed<C, F> {
    pub fn new(function: F) -> Self {
        Self(function, PhantomData)
    }
}

impl<C, F, Running, T> Handler for Typed<C, F>
where
    C: Command + DeserializeOwned,
    F: Fn(C, Context) -> Running + Send + Sync + 'static,
    Running: Future<Output = HandlerResult<T>> + Send + 'static,
    T: Serialize,
{
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        Box::pin(async move { result_json(&(self.0)(decode_command(&context)?, context).await?) })
    }

    fn is_in_process(&self) -> bool {
        true
    }
}

/// The body of the run's command. The error gives the command up.
pub fn decode_command<C: Command + DeserializeOwned>(context: &Context) -> HandlerResult<C> {
    let command = context.message().payload().and_then(|body| {
        json::decode(&body).map_err(|error| Cause::invalid(format!("the body is not a `{}`: {error}", C::TYPE)))
    });
    command.map_err(|cause| Problem::GaveUp(cause).into_error())
}

/// A result as it is stored. `null` is none.
pub fn result_json(result: &impl Serialize) -> HandlerResult<Option<String>> {
    let invalid = |problem: String| HandlerError::failed("Ackwell.InvalidEffect", problem);
    let json = serde_json::to_string(result).map_err(|error| invalid(format!("the result is not JSON: {error}")))?;
    if json.len() > MAX_RESULT_BYTES {
        return Err(invalid(format!("the result has {} bytes; the limit is {MAX_RESULT_BYTES}", json.len())));
    }
    Ok((json != "null").then_some(json))
}
