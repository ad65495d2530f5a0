//! Gets a handler the state of an aggregate.

use std::{any::TypeId, fmt::Display, sync::Arc};

use ackwell_messages::{
    failure::Cause,
    streams::{self, NO_STREAM},
    text,
};
use ackwell_store::streams::{Head, Span, states::Status};
use futures_util::future::BoxFuture;

use super::{
    Aggregate, Context, HandlerError, HandlerResult, Kind, Loaded, Problem, Reader, StreamConflict,
    changes::{Seen, Touch},
    kind::Position,
};

const PAGE: i64 = 1000;

/// A load that has folded this many events stores the result, so that the next need not.
const SAVE_AFTER: i64 = 100;

/// The state of a stream that exists, and its size in the database.
pub struct Stored {
    seen: Seen,
    size: usize,
}

impl Context {
    /// Loads the aggregate with this id: `7` for the stream `account-7`. One with no events has its default state.
    ///
    /// The command commits only if nobody else has appended to that stream meanwhile, whether it emits to it or only
    /// reads. Otherwise it runs again, without using an attempt. Pass an error on with `?`: it may be such a conflict,
    /// or an outage. The time that a load takes does not count towards the timeout.
    pub fn load<A: Aggregate>(&self, id: impl Display) -> impl Future<Output = HandlerResult<Loaded<A>>> + Send {
        let stream: Arc<str> = text::identifier(&format!("{}-{id}", A::KIND)).into();
        async move {
            let kind = self.environment().kinds.of_stream(&stream).filter(|kind| kind.state_type == TypeId::of::<A>());
            let kind = kind.ok_or_else(|| {
                let problem = format!("the worker has no aggregate `{}`", std::any::type_name::<A>());
                HandlerError::failed("Ackwell.MissingAggregate", format!("{problem}; add it with `Worker::aggregate`"))
            })?;
            let Position { state, revision } = self.boxed_position(kind, &stream).await?;
            let state = state.downcast().expect("a stream has states of its kind");
            Ok(Loaded { context: self.clone(), stream, state, revision })
        }
    }

    fn boxed_position<'a>(&'a self, kind: &'a Kind, stream: &'a Arc<str>) -> BoxFuture<'a, HandlerResult<Position>> {
        Box::pin(self.position(kind, stream))
    }

    async fn position(&self, kind: &Kind, stream: &Arc<str>) -> HandlerResult<Position> {
        streams::check(stream, None).map_err(HandlerError::give_up)?;
        let position = |touch: &mut Touch| match touch.state.clone() {
            Some(state) => Ok(Position { state, revision: touch.revision() }),
            None => {
                Err(HandlerError::failed("Ackwell.InvalidEffect", format!("cannot load `{stream}` after an append")))
            }
        };
        if let Some(touch) = self.effects().changes.touch_mut(stream) {
            return position(touch);
        }
        let (Seen { key, head, state }, size) = match self.carry().get(stream) {
            Some(seen) => (seen, 0),
            None => match self.host().load(self, kind, stream).await? {
                Some(Stored { seen, size }) => (seen, size),
                None => {
                    let head = Head { revision: NO_STREAM, generation: 0 };
                    (Seen { key: text::key(stream), head, state: (kind.initial)() }, 0)
                }
            },
        };
        let (expected, generation, state) = (Some(head.revision), Some(head.generation), Some(state));
        let touch = Touch { key, expected, generation, is_own: false, events: Vec::new(), state };
        let mut effects = self.effects();
        effects.admit(stream.len() + size)?;
        position(effects.changes.touch(self, stream.clone(), touch))
    }

    pub(crate) async fn fetch(&self, reader: &Reader, kind: &Kind, stream: &str) -> HandlerResult<Option<Stored>> {
        let (key, _waiting) = (text::key(stream), self.waiting());
        let Some(status) = reader.status(key).await.map_err(Problem::into_error)? else { return Ok(None) };
        let (actual, stored) = (status.head.revision, status.stored.as_ref());
        let resumed = kind.resume(&status).and_then(Result::ok);
        // The projector is about to close the gap, unless it knows of none, has stopped or has far to go.
        let is_followed = kind.has_read_model
            && status.is_behind
            && status.error.is_none()
            && stored.is_some_and(|stored| stored.is_read_model && !stored.is_partial);
        if let Some(behind) = resumed.as_ref().filter(|position| is_followed && position.revision < actual) {
            // The commit would find the same, and the handler might refuse the command on what is no longer so.
            let conflict = StreamConflict { key, is_own: self.effects().changes.is_own(self, stream), actual };
            let note = format!(
                "revision conflict: `{stream}` is at revision {actual}, and its read model at {}",
                behind.revision
            );
            return Err(conflict.because(note).into_error());
        }
        let position = catch_up(reader, kind, &status, resumed.unwrap_or_else(|| kind.start()));
        let state = position.await.map_err(Problem::into_error)?.state;
        let size = stored.and_then(|stored| stored.state.as_ref()).map_or(0, String::len);
        Ok(Some(Stored { seen: Seen { key, head: status.head, state }, size }))
    }
}

/// Folds the events that the stored state lacks.
async fn catch_up(reader: &Reader, kind: &Kind, status: &Status, mut position: Position) -> Result<Position, Problem> {
    let (Status { id, head, .. }, began_at) = (status, position.revision);
    let unreadable = |problem| Problem::Failed(Cause::new("Ackwell.UnreadableStream", problem));
    while position.revision < head.revision {
        let (first, last) = (position.revision + 1, head.revision.min(position.revision + PAGE));
        let page = reader.events(Span { stream: text::key(id), first, last }).await?;
        if page.is_empty() {
            return Err(unreadable(format!("event {first} of `{id}` has been removed")));
        }
        let events: Vec<_> = page.iter().map(|recorded| &recorded.event).collect();
        kind.fold(id, &mut position, &events).map_err(unreadable)?;
    }
    if position.revision - began_at >= SAVE_AFTER {
        reader.save(kind.folded(id, &position.state, *head).map_err(unreadable)?).await?;
    }
    Ok(position)
}
