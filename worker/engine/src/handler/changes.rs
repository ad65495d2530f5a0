//! What a run has read and appended, and what the next run of its lane sees of that.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{Arc, Mutex},
};

use ackwell_messages::{
    streams::{self, Event, NO_STREAM},
    text,
};
use ackwell_store::streams::{Head, Key};

use super::{
    Context, HandlerError, HandlerResult,
    kind::{Cause, State},
};
use crate::base::lock;

/// What one run appends to streams, and the revisions that it read.
#[derive(Clone, Default)]
pub struct Changes {
    touches: HashMap<Arc<str>, Touch>,
    has_own: bool,
    command_id: String,
    correlation_id: Option<String>,
    traceparent: Option<String>,
    tracestate: Option<String>,
}

/// A run's dealings with one stream.
#[derive(Clone)]
pub struct Touch {
    pub key: Key,
    /// The revision that the stream must have, if any.
    pub expected: Option<i64>,
    /// That in which the state was loaded.
    pub generation: Option<i32>,
    /// Whether the stream is that of the command's own aggregate.
    pub is_own: bool,
    pub events: Vec<Event>,
    /// With the events folded in. An untyped append has none.
    pub state: Option<State>,
}

impl Touch {
    pub fn revision(&self) -> i64 {
        self.expected.unwrap_or(NO_STREAM) + self.events.len() as i64
    }
}

/// A stream's state, and where the stream stands with it.
#[derive(Clone)]
pub struct Seen {
    pub key: Key,
    pub head: Head,
    pub state: State,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.touches.is_empty()
    }

    pub fn touches(&self) -> impl Iterator<Item = (&str, &Touch)> {
        self.touches.iter().map(|(stream, touch)| (&**stream, touch))
    }

    /// What it appends, each stream's in order.
    pub fn events(&self) -> impl Iterator<Item = (&str, &Event)> {
        self.touches().flat_map(|(stream, touch)| touch.events.iter().map(move |event| (stream, event)))
    }

    pub fn touch_mut(&mut self, stream: &str) -> Option<&mut Touch> {
        self.touches.get_mut(stream)
    }

    pub fn cause(&self) -> Cause<'_> {
        let (correlation_id, traceparent) = (self.correlation_id.as_deref(), self.traceparent.as_deref());
        Cause {
            command_id: Some(&self.command_id),
            correlation_id,
            traceparent,
            tracestate: self.tracestate.as_deref(),
        }
    }

    /// A command's own stream is that of its aggregate, with or without the kind. If it has none, it is its first.
    pub fn is_own(&self, context: &Context, stream: &str) -> bool {
        !self.has_own && context.aggregate().is_none_or(|own| own == stream || own == streams::split_id(stream).1)
    }

    /// Notes a stream, unless the run has dealt with it before.
    pub fn touch(&mut self, context: &Context, stream: Arc<str>, touch: Touch) -> &mut Touch {
        if self.touches.is_empty() {
            self.command_id = context.id().to_owned();
        }
        if context.environment().kinds.of_stream(&stream).is_some_and(|kind| kind.publishes) {
            self.correlation_id = context.correlation_id().map(Into::into);
            self.traceparent = context.traceparent();
            self.tracestate = context.tracestate();
        }
        let is_own = self.is_own(context, &stream);
        self.has_own |= is_own;
        self.touches.entry(stream).or_insert(Touch { is_own, ..touch })
    }
}

impl Context {
    /// Appends events when the command completes, if the stream is then at `expected_revision`. With none, the append
    /// is unconditional. A run may do so once for a stream, and not for one that it loads.
    #[doc(hidden)]
    pub fn append(&self, stream: &str, expected_revision: Option<i64>, events: Vec<Event>) -> HandlerResult {
        let stream = text::storable(stream);
        streams::check(&stream, expected_revision).map_err(|problem| invalid(&stream, problem))?;
        let mut effects = self.effects();
        if effects.changes.touches.contains_key(&*stream) {
            return Err(invalid(&stream, "the run has used that stream already"));
        }
        events.iter().try_for_each(|event| effects.admit(event.size()))?;
        let (key, expected) = (text::key(&stream), expected_revision);
        let touch = Touch { key, expected, generation: None, is_own: false, events, state: None };
        effects.changes.touch(self, stream.into(), touch);
        Ok(())
    }
}

pub fn invalid(stream: &str, problem: impl Display) -> HandlerError {
    let stream = text::truncate(stream, 200);
    HandlerError::failed("Ackwell.InvalidEffect", format!("cannot append to `{stream}`: {problem}"))
}

/// The streams as the earlier commands of a lane have left them, committed or not. A cheap handle.
#[derive(Clone, Default)]
pub struct Carry(Arc<Mutex<HashMap<Arc<str>, Seen>>>);

impl Carry {
    /// Takes in the changes of a run that succeeded.
    pub fn absorb(&self, changes: &Changes) {
        let mut streams = lock(&self.0);
        for (stream, touch) in &changes.touches {
            match touch.state.clone().zip(touch.generation) {
                Some((state, generation)) => {
                    let head = Head { revision: touch.revision(), generation };
                    streams.insert(stream.clone(), Seen { key: touch.key, head, state })
                }
                None => streams.remove(stream),
            };
        }
    }

    pub fn get(&self, stream: &str) -> Option<Seen> {
        lock(&self.0).get(stream).cloned()
    }
}
