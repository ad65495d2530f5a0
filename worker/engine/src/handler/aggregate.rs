//! What the author of an aggregate sees.

use std::{fmt::Display, ops::Deref, sync::Arc};

use ackwell_messages::streams::NO_STREAM;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::{RawValue, to_raw_value};

use super::{Context, HandlerResult, changes::invalid, kind};

/// An event-sourced state, which is computed from a stream of events. Its `Default` is the state before the first
/// event.
///
/// Add it with `Worker::aggregate`, and load it with [`Context::load`].
///
/// ```
/// use ackwell::{Aggregate, Context, HandlerResult};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Clone, Default, Serialize, Deserialize)]
/// struct Account {
///     balance: i64,
/// }
///
/// #[derive(Serialize, Deserialize)]
/// enum AccountEvent {
///     Credited { cents: i64 },
/// }
///
/// impl Aggregate for Account {
///     const KIND: &str = "account";
///     type Event = AccountEvent;
///
///     fn apply(&mut self, event: AccountEvent) {
///         match event {
///             AccountEvent::Credited { cents } => self.balance += cents,
///         }
///     }
/// }
///
/// async fn credit(context: Context) -> HandlerResult<i64> {
///     let mut account = context.load::<Account>(7).await?;
///     account.emit(AccountEvent::Credited { cents: 500 })?;
///     Ok(account.balance)
/// }
/// ```
pub trait Aggregate: Default + Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The prefix of the aggregate's stream ids, such as `account` in `account-7`. It may contain letters, digits, `_`
    /// and `.`.
    const KIND: &'static str;

    /// Change this when the state's fields or `apply` change. Stored states of another version are rebuilt from their
    /// events.
    const VERSION: u32 = 1;

    /// Whether the state is a read model: others can query it, and commands wait for it to catch up with what other
    /// services append. If this is false, a load applies the events that follow a private snapshot.
    const READ_MODEL: bool = true;

    /// Whether its events are published to `events.exchange`, in the order of their stream.
    const PUBLISH: bool = false;

    /// An enum in serde's default form. A variant's name is the event's type, and its content the data.
    type Event: Serialize + DeserializeOwned;

    /// Applies one event to the state. The result must depend only on the state and the event.
    fn apply(&mut self, event: Self::Event);

    /// The id of the stream of one aggregate, which is also its name in [`Envelope::aggregate`](super::Envelope::aggregate).
    fn stream(id: impl Display) -> String {
        format!("{}-{id}", Self::KIND)
    }
}

/// An aggregate as one run sees it, from [`Context::load`]. It derefs to the state.
pub struct Loaded<A> {
    pub(super) context: Context,
    pub(super) stream: Arc<str>,
    pub(super) state: Arc<A>,
    pub(super) revision: i64,
}

impl<A: Aggregate> Loaded<A> {
    /// The revision of the last event in the state, from 0, or -1 if there is none.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// Whether it has any events.
    pub fn exists(&self) -> bool {
        self.revision > NO_STREAM
    }

    /// Applies an event to the state now, and appends it when the command completes.
    pub fn emit(&mut self, event: A::Event) -> HandlerResult {
        self.add(&event, None)
    }

    /// Like [`Loaded::emit`], with metadata, which must be a JSON object.
    pub fn emit_with(&mut self, event: A::Event, metadata: impl Serialize) -> HandlerResult {
        let metadata = to_raw_value(&metadata).map_err(|error| invalid(&self.stream, error))?;
        self.add(&event, Some(&metadata))
    }

    fn add(&mut self, event: &A::Event, metadata: Option<&RawValue>) -> HandlerResult {
        let event = kind::encode_event(event, metadata).map_err(|problem| invalid(&self.stream, problem))?;
        // The fold gets what a rebuild would give it, and an event that could never be read is never stored.
        let decoded = kind::decode_event(&event).map_err(|error| {
            invalid(&self.stream, format!("the event `{}` cannot be read back: {error}", event.event_type))
        })?;
        let mut effects = self.context.effects();
        effects.admit(event.size())?;
        let touch = effects.changes.touch_mut(&self.stream);
        // The run's state counts, as another handle on the stream may have emitted. Taking it saves a copy.
        let taken = touch.and_then(|touch| Some((touch.state.take()?.downcast().ok()?, touch)));
        let (state, touch) = taken.ok_or_else(|| invalid(&self.stream, "the run that loaded it has ended"))?;
        self.state = state;
        Arc::make_mut(&mut self.state).apply(decoded);
        touch.state = Some(self.state.clone());
        touch.events.push(event);
        self.revision = touch.revision();
        Ok(())
    }
}

impl<A> Deref for Loaded<A> {
    type Target = A;

    fn deref(&self) -> &A {
        &self.state
    }
}

impl<A: std::fmt::Debug> std::fmt::Debug for Loaded<A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { stream, revision, state, .. } = self;
        f.debug_struct("Loaded").field("stream", stream).field("revision", revision).field("state", state).finish()
    }
}
