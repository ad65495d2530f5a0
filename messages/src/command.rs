//! What a message says about the command that it carries.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::{
    HeaderValue, Message,
    failure::{Cause, deterministic_id, identity::Identity},
    flow::{self, Flow},
    json::value_at,
    names, sagas, text,
    time::{self, Due},
    type_name,
};

/// The longest id, type or aggregate, in bytes.
pub const MAX_NAME_BYTES: usize = 16 * 1024;

/// RabbitMQ's quorum queues deliver a message with a higher priority than this ahead of others.
const NORMAL_PRIORITY: u8 = 4;

/// The kind of failure of a command whose priority could break its aggregate's order.
pub const PRIORITY_FAILURE: &str = "Ackwell.Priority";

/// A command, as read from its message.
#[derive(Clone, Debug)]
pub struct Command {
    /// The message id, or a generated one, or else its [`substitute_id`].
    pub id: String,
    /// Its types, most derived first. Never empty.
    pub types: Vec<String>,
    /// The aggregate that its header names.
    pub aggregate: Option<String>,
    /// When it may run.
    pub due: Due,
    /// Its tenant, priority, expiry and key.
    pub flow: Flow,
    /// The id of the command that sent it.
    pub parent_id: Option<String>,
    /// The correlation id.
    pub correlation_id: Option<String>,
    /// Set on the copy of a failed command.
    pub failure_token: Option<Uuid>,
    /// Set on an edited replay: the id of the failure that it replaces.
    pub edit_of: Option<Uuid>,
    /// The message as it arrived.
    pub message: Message,
}

impl Command {
    /// Reads a command's headers and properties. The body stays opaque.
    pub fn decode(message: &Message) -> Result<Self, Cause> {
        let headers = &message.headers;
        let list = name("type", message.types().unwrap_or_default())?;
        let types: Vec<_> = type_name::full_names(&list).take(32).map(str::to_owned).collect();
        if types.is_empty() {
            let remedy = format!("set the `type` property or the header `{}`", names::MESSAGE_TYPES);
            return Err(Cause::invalid(format!("the command has no type: {remedy}")));
        }
        let aggregate = match headers.get(names::AGGREGATE).filter(|value| value.kind() != b'V') {
            None => None,
            Some(value) => Some(match value.bytes() {
                Some(bytes) => name("aggregate", bytes)?,
                None => {
                    value.text().ok_or_else(|| bad_header(names::AGGREGATE, "must be a string or a number"))?.into()
                }
            }),
        };
        let described = |bytes: &[u8]| text::identifier(&bytes[..bytes.len().min(MAX_NAME_BYTES)]).into_owned();
        let token = |header| headers.text(header).and_then(|token| token.parse().ok());
        // The header counts only on the message that it was made for, and not on an edit or a message that copied it.
        let substitute = token(names::REPLAY_AS).filter(|id| *id == substitute_id(message));
        Ok(Self {
            id: match (substitute, message.id()) {
                (None, Some(id)) => name("id", id)?,
                (substitute, _) => substitute.unwrap_or_else(Uuid::now_v7).to_string(),
            },
            types,
            aggregate: aggregate.filter(|aggregate| !aggregate.is_empty()),
            due: due(message)?,
            flow: Flow::decode(headers)?,
            parent_id: message.header_or(names::RELATED_TO, &None).map(described),
            correlation_id: message.header_or(names::CORRELATION_ID, &message.properties.correlation_id).map(described),
            failure_token: token(names::FAILURE_TOKEN),
            edit_of: token(names::EDIT_OF),
            message: message.clone(),
        })
    }

    /// Its aggregate, given the pointer of its type and whether it is heavy. The error says why its place in the order
    /// cannot be known or kept.
    pub fn aggregate_by(&self, pointer: Option<&str>, heavy: bool) -> Result<Option<String>, Cause> {
        let aggregate = match (pointer.and_then(sagas::Pointer::parse), &self.aggregate, pointer) {
            (Some(saga), named, _) => Some(saga.aggregate_of(&self.message, named.as_deref(), heavy)?),
            (None, None, Some(pointer)) => aggregate_at(&self.message.payload()?, pointer)?,
            (None, named, _) => named.clone(),
        };
        // The replay of a failed command has its place already. A source has the order that its publishers' queue gives it.
        let has_place = self.failure_token.is_some() || self.message.headers.get(names::SOURCE).is_some();
        let is_ordered = aggregate.is_some() && !heavy && !has_place;
        match self.message.properties.priority.filter(|priority| is_ordered && *priority > NORMAL_PRIORITY) {
            Some(priority) => Err(Cause::new(
                PRIORITY_FAILURE,
                format!(
                    "with the AMQP priority {priority}, the broker lets this command overtake others of its aggregate. \
                     Use the header `ackwell-priority` instead, which keeps the order. A replay has no AMQP \
                     priority"
                ),
            )),
            None => Ok(aggregate),
        }
    }

    /// Its tenant, given the pointer of its type.
    pub fn tenant_by(&self, pointer: Option<&str>) -> Result<Option<String>, Cause> {
        let Some(pointer) = pointer.filter(|_| self.flow.tenant.is_none()) else { return Ok(self.flow.tenant.clone()) };
        let refusal = |problem| Cause::new("Ackwell.NoTenant", format!("the tenant pointer `{pointer}` {problem}"));
        let found = value_at(&self.message.payload()?, pointer).map_err(|problem| {
            refusal(format!("{problem}: put a string or a number there, or `null` for no tenant"))
        })?;
        let checked = found.as_deref().map_or(Ok(()), |tenant| flow::check_name(tenant, flow::MAX_TENANT_BYTES));
        checked.map(|()| found).map_err(|problem| refusal(format!("finds no valid tenant: {problem}")))
    }

    /// For a message with no id: a hash of all that stays the same when the broker delivers it again.
    pub fn fingerprint(&self) -> Option<Uuid> {
        self.message.id().is_none().then(|| Identity::of(&self.message, "").fingerprint)
    }
}

/// Whether this message may hold its aggregate if it fails. A schedule's tick never does, or the next would not run.
pub fn may_hold(message: &Message) -> bool {
    message.headers.get(names::SCHEDULED_FOR).is_none()
}

/// The id for a message whose own id belongs to another command. Copies of one message get the same.
pub fn substitute_id(message: &Message) -> Uuid {
    let (id, types) = (message.id().unwrap_or_default(), message.types().unwrap_or_default());
    let aggregate = message.headers.text(names::AGGREGATE).unwrap_or_default();
    let lengths = [id.len(), types.len(), aggregate.len()].map(|length| (length as u64).to_be_bytes());
    deterministic_id(&[lengths.as_flattened(), id, types, aggregate.as_bytes(), &message.body])
}

fn name(what: &str, bytes: &[u8]) -> Result<String, Cause> {
    if bytes.len() > MAX_NAME_BYTES {
        let length = bytes.len();
        return Err(Cause::invalid(format!("the command's {what} has {length} bytes; the limit is {MAX_NAME_BYTES}")));
    }
    Ok(text::identifier(bytes).into_owned())
}

pub(crate) fn bad_header(header: &str, problem: impl std::fmt::Display) -> Cause {
    Cause::invalid(format!("header `{header}`: {problem}"))
}

/// Some clients write a date as an AMQP timestamp.
pub(crate) fn timestamp(value: HeaderValue<'_>) -> Option<DateTime<Utc>> {
    let seconds = value.integer().filter(|seconds| value.kind() == b'T' && (0..=253_402_300_799).contains(seconds))?;
    DateTime::from_timestamp(seconds, 0)
}

fn due(message: &Message) -> Result<Due, Cause> {
    if let Some(value) = message.headers.get(names::DELIVER_AT) {
        if let Some(at) = timestamp(value) {
            return Ok(Due::At(at));
        }
        let shown = value.to_string();
        if !shown.is_empty() {
            return time::parse(&shown).map(Due::At).map_err(|error| bad_header(names::DELIVER_AT, error));
        }
    }
    match message.headers.get(names::DELAY).map(|value| value.to_string()).filter(|delay| !delay.is_empty()) {
        Some(delay) => time::parse_duration(&delay).map(Due::After).map_err(|error| bad_header(names::DELAY, error)),
        None => Ok(Due::Now),
    }
}

/// The aggregate at a JSON pointer in a body. Text before the pointer's first `/` is put in front of what is found.
pub fn aggregate_at(body: &[u8], pointer: &str) -> Result<Option<String>, Cause> {
    let (prefix, path) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
    let found = value_at(body, path).map_err(|problem| {
        let remedy = "put a string or a number there, or `null` for no aggregate";
        Cause::new("Ackwell.NoAggregate", format!("the aggregate pointer `{path}` {problem}: {remedy}"))
    })?;
    Ok(found.map(|found| text::identifier(text::truncate(&format!("{prefix}{found}"), MAX_NAME_BYTES)).into_owned()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn headers_win_over_properties_and_an_empty_id_is_replaced() {
        let mut message = Message::json("", "A.B, A;A.I, A", "");
        message.properties.kind = Some("Other".into());
        message.headers.set_value(names::AGGREGATE.as_bytes(), HeaderValue::new(b'B', &[7]).unwrap());
        message.headers.set(names::DELAY, "90s");
        let command = Command::decode(&message).unwrap();
        assert_eq!(command.types, ["A.B", "A.I"]);
        assert_eq!((command.aggregate.as_deref(), command.due), (Some("7"), Due::After(Duration::from_secs(90))));
        assert!(command.id.parse::<Uuid>().is_ok());
    }

    #[test]
    fn bad_input_names_its_cause() {
        assert!(Command::decode(&Message::default()).unwrap_err().message.contains("no type"));
        for (header, value) in [(names::DELIVER_AT, "01.03.2026"), (names::DELAY, "90")] {
            let mut message = Message::json("1", "A", "");
            message.headers.set(header, value);
            let cause = Command::decode(&message).unwrap_err().message;
            assert!(cause.contains(header) && cause.contains(value), "{cause}");
        }
    }

    #[test]
    fn a_pointer_finds_text_and_numbers() {
        let body = r#"{"a":{"b/c":[1,"x"]},"n":100000000000000000001,"z":"a\u0000","s":"\ud800","none":null}"#;
        for (pointer, found) in [
            ("/a/b~1c/1", Some("x")),
            ("/n", Some("100000000000000000001")),
            ("/z", Some(r"a\x00")),
            ("/s", Some(r"\ud800")),
            ("/none", None),
            ("/none/id", None),
            ("kind-/n", Some("kind-100000000000000000001")),
        ] {
            assert_eq!(aggregate_at(body.as_bytes(), pointer).unwrap().as_deref(), found, "{pointer}");
        }
        for pointer in ["/a", "/missing", "/N", "/n/id", "/a/b~1c/2"] {
            let cause = aggregate_at(body.as_bytes(), pointer).unwrap_err();
            assert!(cause.message.contains(&format!("`{pointer}`")), "{cause:?}");
        }
    }

    #[test]
    fn a_substitute_id_counts_only_on_the_message_that_it_was_made_for() {
        let mut message = Message::json("1", "A", "body");
        let substitute = substitute_id(&message).to_string();
        message.headers.set(names::REPLAY_AS, &substitute);
        assert_eq!(Command::decode(&message).unwrap().id, substitute);
        message.body = "edited".into();
        assert_eq!(Command::decode(&message).unwrap().id, "1");
    }
}
