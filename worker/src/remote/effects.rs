//! The JSON in which a handler states its effects. Bodies, data and results stay as they were written, digit for digit.

use std::collections::BTreeMap;

use ackwell_messages::{MAX_BODY_BYTES, json, streams::Event, time::parse_duration};
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;

use crate::{Context, Envelope, HandlerError, HandlerResult, handler::result_json};

/// Room for one message of the largest size, and a result.
pub(super) const MAX_BYTES: usize = MAX_BODY_BYTES + 2 * 1024 * 1024;

/// Other keys are ignored, as a reply may be meant for other callers too.
#[derive(Deserialize)]
struct Effects<'a> {
    #[serde(borrow)]
    send: Option<Vec<Outgoing<'a>>>,
    append: Option<Append>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a message, with `type` and `body`")]
struct Outgoing<'a> {
    r#type: String,
    #[serde(borrow, default = "empty_object")]
    body: &'a RawValue,
    queue: Option<String>,
    id: Option<Text>,
    aggregate: Option<Text>,
    delay: Option<String>,
    heavy: Option<bool>,
    headers: Option<BTreeMap<String, Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `stream` and `events`")]
struct Append {
    stream: String,
    expected_revision: Option<i64>,
    events: Vec<Event>,
}

fn empty_object() -> &'static RawValue {
    serde_json::from_str("{}").expect("that is JSON")
}

/// A string, or the digits of a number.
struct Text(String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        if raw.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return Ok(Self(raw.to_owned()));
        }
        serde_json::from_str(raw).map(Self).map_err(|_| D::Error::custom("expected text or a number"))
    }
}

/// Checks that the bytes are JSON, of whatever shape.
pub(super) fn parse(bytes: &[u8]) -> serde_json::Result<&RawValue> {
    serde_json::from_slice(json::without_bom(bytes))
}

/// Buffers the effects in the context, and returns the result. Only an object has any.
pub(super) fn apply(context: &Context, json: &RawValue) -> HandlerResult<Option<String>> {
    if !json.get().starts_with('{') {
        return Ok(None);
    }
    let effects: Effects<'_> = json::decode(json.get().as_bytes()).map_err(malformed)?;
    for (index, message) in effects.send.into_iter().flatten().enumerate() {
        let delay = message.delay.as_deref().map(parse_duration).transpose();
        let delay = delay.map_err(|error| malformed(format!("field `send[{index}].delay`: {error}")))?;
        match delay {
            Some(delay) => context.schedule(delay, message.into_envelope())?,
            None => context.send(message.into_envelope())?,
        }
    }
    if let Some(Append { stream, expected_revision, events }) = effects.append {
        context.append(&stream, expected_revision, events)?;
    }
    result_json(&effects.result)
}

impl Outgoing<'_> {
    fn into_envelope(self) -> Envelope {
        let mut envelope = Envelope::json(self.r#type, self.body);
        if let Some(queue) = self.queue {
            envelope = envelope.queue(queue);
        }
        if let Some(Text(id)) = self.id {
            envelope = envelope.id(id);
        }
        if let Some(Text(aggregate)) = self.aggregate {
            envelope = envelope.aggregate(aggregate);
        }
        if self.heavy == Some(true) {
            envelope = envelope.heavy();
        }
        self.headers.into_iter().flatten().fold(envelope, |envelope, (name, Text(value))| envelope.header(name, value))
    }
}

pub(super) fn malformed(problem: impl std::fmt::Display) -> HandlerError {
    HandlerError::failed("Ackwell.InvalidEffect", format!("the handler's effects are malformed: {problem}"))
}

pub(super) fn too_large(what: &str) -> HandlerError {
    HandlerError::failed("Ackwell.InvalidEffect", format!("{what} is over the limit of {} MiB", MAX_BYTES >> 20))
}
