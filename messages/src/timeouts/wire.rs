//! How the fields of reports and requests are written in JSON.

use std::fmt;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, Visitor},
};
use uuid::Uuid;

use super::{Origin, Reason, RequestedChange};
use crate::{base64_bytes, text, time};

/// Names and ids travel back in a request's headers, which share one frame.
const MAX_TEXT_BYTES: usize = 32 * 1024;

/// Reads a string as bytes, which lets through what .NET writes and Rust's strings cannot hold: a lone surrogate.
fn string<'de, D: Deserializer<'de>, T>(from: D, read: fn(&[u8]) -> Result<T, String>) -> Result<T, D::Error> {
    struct Read<T>(fn(&[u8]) -> Result<T, String>);

    impl<T> Visitor<'_> for Read<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<T, E> {
            self.0(bytes).map_err(E::custom)
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            self.visit_bytes(text.as_bytes())
        }
    }

    from.deserialize_bytes(Read(read))
}

fn bounded(bytes: &[u8]) -> Result<&[u8], String> {
    match bytes.len() {
        0..=MAX_TEXT_BYTES => Ok(bytes),
        length => Err(format!("{length} bytes are more than the limit of {MAX_TEXT_BYTES}")),
    }
}

pub(super) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        string(from, |bytes| Ok(Self(text::storable(bounded(bytes)?).into_owned())))
    }
}

pub(super) struct Id(pub String);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        string(from, |bytes| match bounded(bytes)? {
            [] => Err("an id cannot be empty".into()),
            bytes => Ok(Self(text::identifier(bytes).into_owned())),
        })
    }
}

pub(super) struct Date(pub DateTime<Utc>);

impl<'de> Deserialize<'de> for Date {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        string(from, |bytes| time::parse(&text::storable(bytes)).map(Self).map_err(|error| error.to_string()))
    }
}

impl Serialize for Date {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let ticks = self.0.timestamp_subsec_nanos().min(999_999_999) / 100;
        to.collect_str(&format_args!("{}.{ticks:07}Z", self.0.format("%Y-%m-%dT%H:%M:%S")))
    }
}

pub(super) fn date<S: Serializer>(time: &DateTime<Utc>, to: S) -> Result<S::Ok, S::Error> {
    Date(*time).serialize(to)
}

pub(super) fn optional_date<S: Serializer>(time: &Option<DateTime<Utc>>, to: S) -> Result<S::Ok, S::Error> {
    time.map(Date).serialize(to)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Base64(#[serde(with = "base64_bytes")] pub Bytes);

/// The fields of all six reports. Each is read through this, as `#[serde(flatten)]` would buffer the whole body and
/// lose the name of a bad field.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a report")]
pub(super) struct Fields {
    endpoint_name: Option<Text>,
    saga_type: Option<Text>,
    saga_id: Uuid,
    correlation_property_value: Option<Text>,
    changed_at: Date,
    host: Option<Text>,
    host_id: Option<Text>,
    management_address: Option<Text>,
    timeout_id: Option<Id>,
    timeout_type: Option<Text>,
    version: Option<i64>,
    trigger_id: Option<Text>,
    due_time: Option<Date>,
    payload_content_type: Option<Text>,
    payload: Option<Base64>,
    operation_id: Option<Text>,
    requested_change: Option<RequestedChange>,
    requested_due_time: Option<Date>,
    reason: Option<Reason>,
}

fn required<T>(field: &mut Option<T>, name: &str) -> Result<T, String> {
    field.take().ok_or_else(|| format!("missing field `{name}`"))
}

/// An empty text counts as absent.
fn optional(field: &mut Option<Text>) -> Option<String> {
    field.take().map(|text| text.0).filter(|text| !text.is_empty())
}

impl Fields {
    fn origin(&mut self) -> Result<Origin, String> {
        Ok(Origin {
            endpoint_name: required(&mut self.endpoint_name, "EndpointName")?.0,
            saga_type: required(&mut self.saga_type, "SagaType")?.0,
            saga_id: self.saga_id,
            correlation_property_value: optional(&mut self.correlation_property_value),
            changed_at: self.changed_at.0,
            host: optional(&mut self.host),
            host_id: optional(&mut self.host_id),
            management_address: optional(&mut self.management_address),
        })
    }

    fn version(&mut self) -> Result<i64, String> {
        match required(&mut self.version, "Version")? {
            version @ 0.. => Ok(version),
            version => Err(format!("field `Version`: {version} is negative")),
        }
    }
}

impl TryFrom<Fields> for super::SagaTimeoutRescheduled {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        let operation_id = optional(&mut fields.operation_id);
        Ok(Self { schedule: fields.try_into()?, operation_id })
    }
}

impl TryFrom<Fields> for super::SagaTimeoutRequested {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        Ok(Self {
            origin: fields.origin()?,
            timeout_id: required(&mut fields.timeout_id, "TimeoutId")?.0,
            timeout_type: required(&mut fields.timeout_type, "TimeoutType")?.0,
            version: fields.version()?,
            trigger_id: required(&mut fields.trigger_id, "TriggerId")?.0,
            due_time: required(&mut fields.due_time, "DueTime")?.0,
            payload_content_type: optional(&mut fields.payload_content_type),
            payload: fields.payload.map(|payload| payload.0).unwrap_or_default(),
        })
    }
}

impl TryFrom<Fields> for super::SagaTimeoutCanceled {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        Ok(Self {
            origin: fields.origin()?,
            timeout_id: required(&mut fields.timeout_id, "TimeoutId")?.0,
            timeout_type: required(&mut fields.timeout_type, "TimeoutType")?.0,
            version: fields.version()?,
            operation_id: optional(&mut fields.operation_id),
        })
    }
}

impl TryFrom<Fields> for super::SagaTimeoutTriggered {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        Ok(Self {
            origin: fields.origin()?,
            timeout_id: required(&mut fields.timeout_id, "TimeoutId")?.0,
            timeout_type: required(&mut fields.timeout_type, "TimeoutType")?.0,
            version: fields.version()?,
            trigger_id: required(&mut fields.trigger_id, "TriggerId")?.0,
        })
    }
}

impl TryFrom<Fields> for super::SagaTimeoutChangeRejected {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        Ok(Self {
            origin: fields.origin()?,
            timeout_id: required(&mut fields.timeout_id, "TimeoutId")?.0,
            requested_change: required(&mut fields.requested_change, "RequestedChange")?,
            requested_due_time: fields.requested_due_time.map(|date| date.0),
            reason: required(&mut fields.reason, "Reason")?,
            operation_id: optional(&mut fields.operation_id),
        })
    }
}

impl TryFrom<Fields> for super::SagaCompleted {
    type Error = String;

    fn try_from(mut fields: Fields) -> Result<Self, String> {
        Ok(Self { origin: fields.origin()? })
    }
}
