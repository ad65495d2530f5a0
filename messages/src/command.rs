//! What a message says about the command that it carries.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{Message, failure::Cause, json, names, text, time, type_name};

/// The longest id, type or aggregate, in bytes.
pub const MAX_NAME_BYTES: usize = 16 * 1024;

/// When a command may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Due {
    /// At once.
    Now,
    /// At this time.
    At(DateTime<Utc>),
    /// This long after it is recorded.
    After(Duration),
}

/// A command, as read from its message.
#[derive(Clone, Debug)]
pub struct Command {
    /// The message id, or a generated one.
    pub id: String,
    /// Its types, most derived first. Never empty.
    pub types: Vec<String>,
    /// The aggregate that its header names.
    pub aggregate: Option<String>,
    /// When it may run.
    pub due: Due,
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
                None => value.text().ok_or_else(|| bad_header(names::AGGREGATE, "must be text or a number"))?.into(),
            }),
        };
        let described = |bytes: &[u8]| text::identifier(&bytes[..bytes.len().min(MAX_NAME_BYTES)]).into_owned();
        let token = |header| headers.text(header).and_then(|token| token.parse().ok());
        Ok(Self {
            id: message.id().map_or_else(|| Ok(Uuid::now_v7().to_string()), |id| name("id", id))?,
            types,
            aggregate: aggregate.filter(|aggregate| !aggregate.is_empty()),
            due: due(message)?,
            parent_id: message.header_or(names::RELATED_TO, &None).map(described),
            correlation_id: message.header_or(names::CORRELATION_ID, &message.properties.correlation_id).map(described),
            failure_token: token(names::FAILURE_TOKEN),
            edit_of: token(names::EDIT_OF),
            message: message.clone(),
        })
    }
}

fn name(what: &str, bytes: &[u8]) -> Result<String, Cause> {
    if bytes.len() > MAX_NAME_BYTES {
        let length = bytes.len();
        return Err(Cause::invalid(format!("the command's {what} has {length} bytes; the limit is {MAX_NAME_BYTES}")));
    }
    Ok(text::identifier(bytes).into_owned())
}

fn bad_header(header: &str, problem: impl std::fmt::Display) -> Cause {
    Cause::invalid(format!("header `{header}`: {problem}"))
}

fn due(message: &Message) -> Result<Due, Cause> {
    if let Some(value) = message.headers.get(names::DELIVER_AT) {
        // Some clients write a date as an AMQP timestamp.
        let stamp = value.integer().filter(|_| value.kind() == b'T');
        let stamp = stamp.filter(|seconds| (0..=253_402_300_799).contains(seconds));
        if let Some(at) = stamp.and_then(|seconds| DateTime::from_timestamp(seconds, 0)) {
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

/// The text or number at a JSON pointer in a body. Numbers keep their digits, so that long ids stay apart. Text
/// before the pointer's first `/` is put in front of what is found.
pub fn aggregate_at(body: &[u8], pointer: &str) -> Option<String> {
    let mut value: &RawValue = serde_json::from_slice(json::without_bom(body)).ok()?;
    for step in pointer.split('/').skip(1) {
        value = if value.get().starts_with('[') {
            *serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(step.parse::<usize>().ok()?)?
        } else {
            let fields: std::collections::BTreeMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
            fields.get(&step.replace("~1", "/").replace("~0", "~"))?
        };
    }
    let raw = value.get();
    let found = match raw.as_bytes().first()? {
        // A lone surrogate is no text, but its spelling still names one aggregate.
        b'"' => serde_json::from_str(raw).unwrap_or_else(|_| raw.trim_matches('"').to_owned()),
        b'-' | b'0'..=b'9' => raw.to_owned(),
        _ => return None,
    };
    let prefix = pointer.split('/').next().unwrap_or_default();
    (!found.is_empty())
        .then(|| text::identifier(text::truncate(&format!("{prefix}{found}"), MAX_NAME_BYTES)).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HeaderValue;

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
            ("/a", None),
            ("/missing", None),
        ] {
            assert_eq!(aggregate_at(body.as_bytes(), pointer).as_deref(), found, "{pointer}");
        }
    }
}
