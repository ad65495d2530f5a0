//! A saga as one run sees it, and the changes that the run makes.

use ackwell_engine::handler::{Context, Envelope, HandlerError, HandlerResult};
use ackwell_messages::{
    command::Command,
    flow, names,
    sagas::{
        Changes, MAX_NAME_BYTES, MAX_STATE_BYTES, MAX_TIMEOUT_BYTES, MAX_TIMEOUTS, NewTimeout, Pointer, SagaName,
        State, Timers, Trigger,
    },
    text,
    time::Due,
};

#[derive(Debug)]
pub(super) struct Draft {
    pub saga: SagaName,
    /// `None` at the start.
    pub stored: Option<State>,
    /// The version of the handler.
    pub version: u32,
    /// The names of the timeouts that are pending, without the one that is firing.
    pub pending: Vec<String>,
    pub changes: Changes,
}

pub(super) fn invalid(problem: String) -> HandlerError {
    HandlerError::failed("Ackwell.InvalidEffect", problem)
}

impl Draft {
    pub fn new(saga: SagaName, stored: Option<State>, version: u32, timers: Timers, fired: Option<Trigger>) -> Self {
        let pending = timers.0.into_iter().filter(|timer| Some(timer.trigger) != fired).map(|timer| timer.name);
        Self { saga, stored, version, pending: pending.collect(), changes: Changes::default() }
    }

    pub fn set_state(&mut self, json: String) -> HandlerResult {
        if json.len() > MAX_STATE_BYTES {
            return Err(invalid(format!("the saga's state has {} bytes; the limit is {MAX_STATE_BYTES}", json.len())));
        }
        self.changes.state =
            Some(State { json, version: self.version }).filter(|new| Some(new) != self.stored.as_ref());
        Ok(())
    }

    pub fn has_timeout(&self, name: &str) -> bool {
        self.timeouts().any(|other| other == name)
    }

    fn timeouts(&self) -> impl Iterator<Item = &String> {
        let Changes { canceled, timeouts, .. } = &self.changes;
        let is_untouched = |name: &&String| !canceled.contains(name) && timeouts.iter().all(|new| new.name != **name);
        self.pending.iter().filter(is_untouched).chain(timeouts.iter().map(|new| &new.name))
    }

    /// The envelope's due time is the timeout's.
    pub fn set_timeout(&mut self, context: &Context, name: String, envelope: Envelope) -> HandlerResult {
        flow::check_name(&name, MAX_NAME_BYTES).map_err(|problem| invalid(format!("a timeout's name {problem}")))?;
        let refusal = |problem: &str| invalid(format!("cannot set the timeout `{name}`: {problem}"));
        if !self.has_timeout(&name) && self.timeouts().count() >= MAX_TIMEOUTS {
            return Err(refusal(&format!("a saga may have {MAX_TIMEOUTS} pending timeouts")));
        }
        if envelope.names_destination() {
            return Err(refusal("a timeout goes to its own saga, so it cannot have `queue`, `exchange` or `heavy`"));
        }
        let mut message = context.seal(envelope)?.outgoing.message;
        let Command { types, due, flow, aggregate, .. } =
            Command::decode(&message).map_err(|cause| refusal(&cause.message))?;
        let timeout_type = types.into_iter().next().unwrap_or_default();
        let saga_of = |pointer: &Option<String>| Some(Pointer::parse(pointer.as_ref()?)?.saga_type.to_owned());
        let problem = match context.routing(&timeout_type) {
            Some(routing) if saga_of(&routing.aggregate_pointer).as_ref() != Some(&self.saga.saga_type) => format!(
                "the handler for `{}` is not one of the saga `{}`",
                text::truncate(&timeout_type, 255),
                self.saga.saga_type
            ),
            _ if due == Due::Now => "it needs `delay` or `at`".into(),
            _ if aggregate.is_some() => "a timeout goes to its own saga, so it cannot have an `aggregate`".into(),
            _ if flow.key.is_some() || flow.expiry.is_some() => {
                "a timeout is moved or canceled by its name, so it cannot have `key` or `expires`".into()
            }
            _ if message.body.len() > MAX_TIMEOUT_BYTES => {
                format!("its body has {} bytes; the limit is {MAX_TIMEOUT_BYTES}", message.body.len())
            }
            _ => {
                // Its command is made when it is due, so it must not wait again.
                message
                    .headers
                    .retain(|name| ![names::DELAY, names::DELIVER_AT].iter().any(|it| names::matches(name, it)));
                self.changes.timeouts.retain(|earlier| earlier.name != name);
                self.changes.timeouts.push(NewTimeout { name, timeout_type, due, message });
                return Ok(());
            }
        };
        Err(refusal(&problem))
    }

    pub fn cancel_timeout(&mut self, name: &str) {
        self.changes.timeouts.retain(|new| new.name != name);
        if self.has_timeout(name) {
            self.changes.canceled.push(name.to_owned());
        }
    }
}
