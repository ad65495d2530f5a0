//! What every handler of a saga does: find the saga, decide whether the message is for it, and note the changes.

use std::time::Duration;

use ackwell_engine::{
    base::metrics::Counters,
    handler::{Context, Handler, HandlerOptions, HandlerResult, HandlerSpec, IfRejected, Note, Problem, result_json},
};
use ackwell_messages::{
    failure::Cause,
    names,
    sagas::{Changes, Handled, Outcome, SagaName, State, Timers, Trigger},
    text,
};
use ackwell_store::sagas::Found;
use futures_util::future::BoxFuture;
use uuid::Uuid;

use super::{commit::PARTICIPANT, draft::Draft, metrics::Ignored};
use crate::features::saga_role::{NotFound, SagaRole};

/// Finds the newest saga of an aggregate.
pub(crate) type Find = Box<dyn Fn(String) -> BoxFuture<'static, Result<Option<Found>, Problem>> + Send + Sync>;

/// What the handlers of sagas get from their worker, or from the test kit.
pub(crate) struct Runtime {
    pub find: Find,
    pub wait_for_start: Duration,
    pub ignored: Counters,
}

/// The user's part of a handler. It returns the draft's changes, and the command's result.
pub(super) trait Body: Send + Sync + 'static {
    fn call(&self, draft: Draft, context: Context) -> BoxFuture<'_, HandlerResult<(Changes, Option<String>)>>;
}

pub(super) fn spec(command_type: &str, role: &SagaRole, body: impl Body, options: HandlerOptions) -> HandlerSpec {
    HandlerSpec::new(
        command_type,
        SagaHandler { role: role.clone(), body: Box::new(body) },
        options.saga(role.pointer()),
    )
}

struct SagaHandler {
    role: SagaRole,
    body: Box<dyn Body>,
}

impl Handler for SagaHandler {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        Box::pin(self.run(context))
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Start,
    Handle(Uuid, State, Timers),
    /// The saga has completed.
    Late(Uuid),
    /// The timeout has been moved or canceled, or its saga is gone.
    Stale,
    Missing,
    Wait,
    Fail(&'static str),
}

/// What becomes of a message, which is the timeout `fired` if that is set.
fn judge(role: &SagaRole, found: Option<Found>, fired: Option<Trigger>) -> Verdict {
    match (found, fired, role.not_found) {
        (Some(Found { id, state: Some(state), timers }), ..) if fired.is_none_or(|fired| timers.awaits(fired)) => {
            Verdict::Handle(id, state, timers)
        }
        (_, Some(_), _) => Verdict::Stale,
        _ if role.starts => Verdict::Start,
        (Some(_), _, NotFound::Fail) => Verdict::Fail("has completed"),
        (Some(Found { id, .. }), _, NotFound::Wait | NotFound::Ignore) => Verdict::Late(id),
        (None, _, NotFound::Wait) => Verdict::Wait,
        (None, _, NotFound::Ignore) => Verdict::Missing,
        (None, _, NotFound::Fail) => Verdict::Fail("has not started"),
    }
}

impl SagaHandler {
    async fn run(&self, context: Context) -> HandlerResult<Option<String>> {
        let (role, runtime) = (&self.role, context.state::<Runtime>()?);
        let (saga_type, aggregate) = (&role.saga_type, context.aggregate().unwrap_or_default());
        let key = role.pointer().key_in(aggregate).ok_or_else(|| {
            let problem = format!("it was recorded before its type belonged to the saga `{saga_type}`. Replay it");
            Problem::TooEarly(Duration::ZERO, Cause::new("Ackwell.NoSagaKey", problem)).into_error()
        })?;
        let fired = role.pointer().trigger_of(context.message(), context.header(names::AGGREGATE).as_deref());
        let found = {
            let _waiting = context.waiting();
            (runtime.find)(aggregate.to_owned()).await.map_err(Problem::into_error)?
        };

        let name = |id| SagaName { id, saga_type: saga_type.clone(), key: key.to_owned() };
        let note = |id, outcome| note(&context, name(id), outcome, fired, Changes::default());
        let ignore = |reason: Ignored, words: &str| {
            reason.count(&runtime.ignored, saga_type, 1);
            result_json(&serde_json::json!({ "ignored": words }))
        };
        let not_found = |wait, words: &str| {
            let problem = format!("the saga `{saga_type}` with the key `{}` {words}", text::truncate(key, 255));
            Err(Problem::TooEarly(wait, Cause::new("Ackwell.SagaNotFound", problem)).into_error())
        };
        let (id, stored, timers) = match judge(role, found, fired) {
            Verdict::Start => (Uuid::now_v7(), None, Timers::default()),
            Verdict::Handle(id, state, timers) => (id, Some(state), timers),
            Verdict::Late(id) => {
                context.add_note(note(id, Outcome::Ignored))?;
                return ignore(Ignored::Completed, "its saga has completed");
            }
            Verdict::Stale => return ignore(Ignored::StaleTimeout, "its timeout is no longer pending"),
            Verdict::Missing => return ignore(Ignored::NotFound, "its saga has not started"),
            Verdict::Wait => {
                let wait = runtime.wait_for_start;
                return not_found(wait, &format!("did not start within {}", humantime::format_duration(wait)));
            }
            Verdict::Fail(words) => return not_found(Duration::ZERO, words),
        };

        let version = role.version();
        match &stored {
            Some(State { version: newer, .. }) if *newer > version => {
                let problem = format!("its saga's state has version {newer}, and this worker knows only {version}");
                return Err(Problem::Unfit(problem).into_error());
            }
            Some(_) => context.set_local(IfRejected(note(id, Outcome::Rejected))),
            None => {}
        }
        let draft = Draft::new(name(id), stored, version, timers, fired);
        let handling = Handling::of(&draft, fired);
        let (changes, result) = self.body.call(draft, context.clone()).await?;
        handling.note(changes, &context)?;
        Ok(result)
    }
}

/// A message that its saga's handler takes.
pub(super) struct Handling {
    saga: SagaName,
    starts: bool,
    version: u32,
    fired: Option<Trigger>,
}

impl Handling {
    pub fn of(draft: &Draft, fired: Option<Trigger>) -> Self {
        Self { saga: draft.saga.clone(), starts: draft.stored.is_none(), version: draft.version, fired }
    }

    /// Has the handler's changes commit with its command.
    pub fn note(self, mut changes: Changes, context: &Context) -> HandlerResult {
        if self.starts {
            changes.state.get_or_insert_with(|| State { json: "null".into(), version: self.version });
            // The messages that have waited for the start go in front of those behind it.
            context.end_turn();
        }
        let outcome = if self.starts { Outcome::Started } else { Outcome::Handled };
        context.add_note(note(context, self.saga, outcome, self.fired, changes))
    }
}

fn note(context: &Context, saga: SagaName, outcome: Outcome, fired: Option<Trigger>, changes: Changes) -> Note {
    let (command_id, command_type) = (context.id().to_owned(), context.command_type().to_owned());
    Note::new(PARTICIPANT, &Handled { saga, command_id, command_type, outcome, fired, changes })
}

#[cfg(test)]
mod tests {
    use ackwell_messages::sagas::Timer;

    use super::*;

    #[test]
    fn a_message_is_judged_by_its_saga_and_its_role() {
        let (id, state) = (Uuid::from_u128(1), State { json: "{}".into(), version: 1 });
        let trigger = Trigger { id: Uuid::from_u128(2), version: 3 };
        let timers = Timers(vec![Timer { trigger, name: "a".into(), timeout_type: "A".into() }]);
        let open = || Some(Found { id, state: Some(state.clone()), timers: timers.clone() });
        let completed = || Some(Found { id, state: None, timers: Timers::default() });
        let handle = || Verdict::Handle(id, state.clone(), timers.clone());
        let (wait, ignore, fail) = (NotFound::Wait, NotFound::Ignore, NotFound::Fail);
        for (starts, not_found, found, fired, expected) in [
            (true, wait, None, None, Verdict::Start),
            (true, fail, completed(), None, Verdict::Start),
            (true, wait, open(), None, handle()),
            (false, fail, open(), None, handle()),
            (false, wait, None, None, Verdict::Wait),
            (false, ignore, None, None, Verdict::Missing),
            (false, fail, None, None, Verdict::Fail("has not started")),
            (false, wait, completed(), None, Verdict::Late(id)),
            (false, ignore, completed(), None, Verdict::Late(id)),
            (false, fail, completed(), None, Verdict::Fail("has completed")),
            (false, wait, open(), Some(trigger), handle()),
            (false, fail, open(), Some(Trigger { version: 2, ..trigger }), Verdict::Stale),
            (true, wait, completed(), Some(trigger), Verdict::Stale),
            (true, fail, None, Some(trigger), Verdict::Stale),
        ] {
            let role = SagaRole { starts, not_found, ..SagaRole::default() };
            assert_eq!(judge(&role, found, fired), expected, "{role:?} {fired:?}");
        }
    }
}
