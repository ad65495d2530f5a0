//! The JSON object that describes a message to send. Its body stays as it was written, digit for digit.

use std::{collections::BTreeMap, fmt::Display};

use ackwell_engine::{
    base::Identity,
    handler::{Envelope, HandlerError, HandlerResult},
};
use ackwell_messages::{Message, failure::Cause, names, time};
use ackwell_store::outbox::Entry;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use uuid::Uuid;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a message, with `type` and `body`")]
pub(crate) struct MessageJson<'a> {
    r#type: String,
    #[serde(borrow, default = "empty_object")]
    body: &'a RawValue,
    queue: Option<String>,
    exchange: Option<String>,
    routing_key: Option<String>,
    id: Option<Text>,
    aggregate: Option<Text>,
    delay: Option<String>,
    at: Option<String>,
    heavy: Option<bool>,
    tenant: Option<Text>,
    priority: Option<Text>,
    expires: Option<Text>,
    key: Option<Text>,
    keep_first: Option<bool>,
    max_delay: Option<Text>,
    headers: Option<BTreeMap<String, Text>>,
}

fn empty_object() -> &'static RawValue {
    serde_json::from_str("{}").expect("that is JSON")
}

/// A string, or the digits of a number.
pub(crate) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        if raw.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
            return Ok(Self(raw.to_owned()));
        }
        serde_json::from_str(raw).map(Self).map_err(|_| D::Error::custom("expected a string or a number"))
    }
}

/// The error of a handler whose effects cannot be read.
pub(crate) fn malformed(problem: impl Display) -> HandlerError {
    HandlerError::failed("Ackwell.InvalidEffect", format!("the handler's effects are malformed: {problem}"))
}

impl MessageJson<'_> {
    /// For a message that stands at `path` in a handler's effects.
    pub fn into_effect(self, path: std::fmt::Arguments<'_>) -> HandlerResult<Envelope> {
        self.into_envelope().map_err(|(field, problem)| malformed(format!("field `{path}.{field}`: {problem}")))
    }

    /// The error has the field and what is wrong with it. The fields of flow control become headers unread, so that a bad
    /// one fails that command, and not its sender.
    pub fn into_envelope(self) -> Result<Envelope, (&'static str, String)> {
        let envelope = Envelope::json(&self.r#type, self.body);
        let envelope = match (self.exchange, self.routing_key) {
            (Some(exchange), key) => envelope.exchange(exchange, key.unwrap_or(self.r#type)),
            (None, Some(_)) => return Err(("routing_key", "it has no effect without `exchange`".into())),
            (None, None) => envelope,
        };
        let mut envelope = match (self.delay, self.at) {
            (Some(_), Some(_)) => return Err(("at", "a message can have `delay` or `at`, but not both".into())),
            (Some(delay), None) => {
                envelope.delay(time::parse_duration(&delay).map_err(|it| ("delay", it.to_string()))?)
            }
            (None, Some(at)) => envelope.at(time::parse(&at).map_err(|it| ("at", it.to_string()))?),
            (None, None) => envelope,
        };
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
        let flow = [
            (names::TENANT, self.tenant),
            (names::PRIORITY, self.priority),
            (names::EXPIRES, self.expires),
            (names::KEY, self.key),
            (names::KEEP_FIRST, self.keep_first.map(|flag| Text(flag.to_string()))),
            (names::MAX_DELAY, self.max_delay),
        ];
        // Of two headers with one name, the first counts.
        let flow = flow.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
        let headers = flow.chain(self.headers.into_iter().flatten());
        Ok(headers.fold(envelope, |envelope, (name, Text(value))| envelope.header(name, value)))
    }
}

/// The failure that stands in for something which SQL has accepted, and which cannot be sent after all. Its sender has
/// committed, so this is all that is left of it.
pub(crate) fn unsendable(identity: &Identity, queue: &str, json: &str, problem: impl Display) -> Entry {
    const KIND: &str = "Ackwell.InvalidEffect";
    let message = Message::json(&Uuid::now_v7().to_string(), KIND, json.to_owned());
    identity.failure(queue, &message, &Cause::new(KIND, problem.to_string()))
}
