//! Keeps a handler that belongs to no saga from running a saga's message, as it might during a rolling upgrade.

use std::time::Duration;

use ackwell_engine::handler::{Context, Handler, HandlerResult, HandlerSpec, Problem};
use ackwell_messages::{
    command::Command,
    failure::Cause,
    sagas::{self, Pointer, Trigger},
    text,
};
use ackwell_store::{Store, queue, within};
use futures_util::future::BoxFuture;

pub(crate) fn guard(spec: HandlerSpec, store: &Store) -> HandlerSpec {
    HandlerSpec { handler: Box::new(Guard { handler: spec.handler, store: store.clone() }), ..spec }
}

struct Guard {
    handler: Box<dyn Handler>,
    store: Store,
}

impl Handler for Guard {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        match foreign_saga(&context) {
            None => self.handler.call(context),
            Some(saga_type) => Box::pin(async move { Err(self.refusal(&context, &saga_type).await.into_error()) }),
        }
    }

    fn is_in_process(&self) -> bool {
        self.handler.is_in_process()
    }
}

/// The type of the saga that the command was recorded for, if its handler here belongs to none.
fn foreign_saga(context: &Context) -> Option<String> {
    let (aggregate, message) = (context.aggregate()?, context.message());
    let saga_type = sagas::type_in(aggregate)?;
    let pointer = context.routing(context.command_type()).and_then(|routing| routing.aggregate_pointer.as_deref());
    if pointer.and_then(Pointer::parse).is_some() {
        return None;
    }
    // An ordinary aggregate may have such a name too.
    let own = Command::decode(message).and_then(|command| command.aggregate_by(pointer, false)).ok().flatten();
    (own.as_deref() != Some(aggregate) || Trigger::of(message).is_some()).then(|| saga_type.to_owned())
}

impl Guard {
    /// The command is left to another worker for as long as the fleet has its type in a saga.
    async fn refusal(&self, context: &Context, saga_type: &str) -> Problem {
        let routings = async { queue::routings(&mut *self.store.connection().await?, &[context.command_type()]).await };
        let _waiting = context.waiting();
        let pointer = match within(Duration::from_secs(15), routings).await {
            Ok(mut routings) => routings.pop().and_then(|routing| routing.aggregate_pointer),
            Err(error) => return Problem::of_store(error),
        };
        let recorded = format!("it was recorded for the saga `{}`", text::truncate(saga_type, 255));
        if pointer.as_deref().and_then(Pointer::parse).is_some() {
            return Problem::Unfit(format!("{recorded}, and this worker's handler is not that saga's"));
        }
        let problem = format!("{recorded}, to which its type no longer belongs");
        Problem::TooEarly(Duration::ZERO, Cause::new("Ackwell.NoSagaKey", problem))
    }
}
