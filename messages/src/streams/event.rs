//! One event, as it is appended and as it is published.

use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::value::RawValue;
use uuid::Uuid;

use crate::{Message, names, time};

/// The most JSON that an event's data may have.
pub const MAX_DATA_BYTES: usize = 1024 * 1024;

/// The most JSON that an event's metadata may have. It is published as a header.
pub const MAX_METADATA_BYTES: usize = 16 * 1024;

/// The type is a routing key, and the id a message id.
const MAX_NAME_BYTES: usize = 255;

/// An event. It is read from `{"type": …, "data": …}`, which may also have `metadata` and `id`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Written")]
pub struct Event {
    /// The id of the message that publishes it.
    pub id: String,
    /// Its type.
    pub event_type: String,
    /// JSON, digit for digit as it was given.
    pub data: String,
    /// A JSON object.
    pub metadata: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an event, such as {\"type\": \"Debited\", \"data\": {}}")]
struct Written {
    id: Option<String>,
    #[serde(rename = "type")]
    event_type: String,
    #[serde(default = "empty_object")]
    data: Box<RawValue>,
    metadata: Option<Box<RawValue>>,
}

fn empty_object() -> Box<RawValue> {
    RawValue::from_string("{}".into()).expect("it is JSON")
}

impl TryFrom<Written> for Event {
    type Error = String;

    fn try_from(Written { id, event_type, data, metadata }: Written) -> Result<Self, String> {
        let event = Self::new(event_type, Some(&data), metadata.as_deref())?;
        Ok(Self { id: id.map(|id| name("id", id)).transpose()?.unwrap_or(event.id), ..event })
    }
}

fn name(field: &str, value: String) -> Result<String, String> {
    if !(1..=MAX_NAME_BYTES).contains(&value.len()) || value.contains('\0') {
        return Err(format!("an event's `{field}` must have from 1 to {MAX_NAME_BYTES} bytes, and no NUL"));
    }
    Ok(value)
}

impl Event {
    /// An event with a new id, or what is wrong with it. Data or metadata that is absent is `{}`.
    pub fn new(event_type: String, data: Option<&RawValue>, metadata: Option<&RawValue>) -> Result<Self, String> {
        let [data, metadata] = [data, metadata].map(|json| json.map_or("{}", RawValue::get));
        for (field, json, limit) in [("data", data, MAX_DATA_BYTES), ("metadata", metadata, MAX_METADATA_BYTES)] {
            if json.len() > limit {
                return Err(format!("an event's `{field}` has {} bytes; the limit is {limit}", json.len()));
            }
        }
        if !metadata.starts_with('{') {
            return Err("an event's `metadata` must be an object".into());
        }
        let (id, event_type) = (Uuid::now_v7().to_string(), name("type", event_type)?);
        Ok(Self { id, event_type, data: data.to_owned(), metadata: metadata.to_owned() })
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.id.len() + self.event_type.len() + self.data.len() + self.metadata.len() + size_of::<Self>()
    }

    /// The message that publishes it.
    pub fn message(&self, stream: &str, revision: i64, fleet: &str, now: DateTime<Utc>) -> Message {
        let mut message = Message::json(&self.id, &self.event_type, self.data.clone());
        message.headers.extend([
            (names::MESSAGE_INTENT, "Publish"),
            (names::ORIGINATING_ENDPOINT, fleet),
            (names::TIME_SENT, &time::to_wire(now)),
            (names::AGGREGATE, stream),
            (names::REVISION, &revision.to_string()),
        ]);
        if self.metadata != "{}" {
            message.headers.set(names::METADATA, self.metadata.as_str());
        }
        message
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::decode;

    #[test]
    fn data_is_kept_digit_for_digit() {
        let event: Event = decode(br#"{"type":"A","data":{"x":10000000000000001,"p":1.10},"id":"e"}"#).unwrap();
        assert_eq!([event.id, event.data, event.metadata], ["e", r#"{"x":10000000000000001,"p":1.10}"#, "{}"]);
        assert_eq!(decode::<Event>(br#"{"type":"A","data":null}"#).unwrap().data, "null");
    }

    #[test]
    fn a_bad_event_is_refused_by_field() {
        let large = format!(r#"{{"type":"A","data":"{}"}}"#, "x".repeat(MAX_DATA_BYTES));
        for (json, expected) in [
            (r#"{"data":{}}"#, "`type`"),
            (r#"{"type":""}"#, "`type`"),
            (r#"{"type":"a\u0000"}"#, "`type`"),
            (r#"{"type":"A","id":""}"#, "`id`"),
            (r#"{"type":"A","metadata":[]}"#, "`metadata`"),
            (r#"{"type":"A","date":1}"#, "`date`"),
            (&large, "the limit is 1048576"),
        ] {
            let error = decode::<Event>(json.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
