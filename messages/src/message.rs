//! A message as it travels and as it is stored.

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Headers, base64_bytes, names, text};

/// The largest body that RabbitMQ 4 accepts by default.
pub const MAX_BODY_BYTES: usize = 16 * 1024 * 1024;

/// The largest body of a command or a report. Only a broker that takes more than RabbitMQ 4 can deliver a larger one.
pub const MAX_INCOMING_BYTES: usize = 4 * MAX_BODY_BYTES;

/// Properties and headers share one frame of 131,072 bytes, of which framing takes 20. Past that, the broker closes
/// the whole connection.
pub const MAX_PROPERTIES_BYTES: usize = 131_072 - 20;

/// Bytes that are not the AMQP structure that they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message's {0} is not valid AMQP")]
pub struct Malformed(pub(crate) &'static str);

/// AMQP's basic properties, but for the headers. Strings are bytes, as publishers put anything in them; past 255
/// bytes they are cut.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Properties {
    pub content_type: Option<Bytes>,
    pub content_encoding: Option<Bytes>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<Bytes>,
    pub reply_to: Option<Bytes>,
    pub expiration: Option<Bytes>,
    pub message_id: Option<Bytes>,
    pub timestamp: Option<u64>,
    /// The `type` property.
    pub kind: Option<Bytes>,
    pub user_id: Option<Bytes>,
    pub app_id: Option<Bytes>,
    pub cluster_id: Option<Bytes>,
}

/// One AMQP message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Encoded", try_from = "Encoded")]
pub struct Message {
    /// The basic properties.
    pub properties: Properties,
    /// The headers.
    pub headers: Headers,
    /// The body, as opaque bytes.
    pub body: Bytes,
}

/// A message inside stored JSON: its properties, then its body.
#[derive(Serialize, Deserialize)]
struct Encoded(#[serde(with = "base64_bytes")] Bytes, #[serde(with = "base64_bytes")] Bytes);

impl From<Message> for Encoded {
    fn from(message: Message) -> Self {
        Self(message.encode_properties().into(), message.body)
    }
}

impl TryFrom<Encoded> for Message {
    type Error = Malformed;

    fn try_from(Encoded(properties, body): Encoded) -> Result<Self, Malformed> {
        Self::decode(properties, body)
    }
}

impl Message {
    /// A persistent JSON message that carries its id and type both as properties and as NServiceBus headers.
    pub fn json(id: &str, message_type: &str, body: impl Into<Bytes>) -> Self {
        const JSON: &str = "application/json";
        let short = |value: &str| Some(Bytes::copy_from_slice(text::truncate(value, 255).as_bytes()));
        let mut headers = Headers::default();
        headers.extend([(names::MESSAGE_ID, id), (names::MESSAGE_TYPES, message_type), (names::CONTENT_TYPE, JSON)]);
        let properties = Properties {
            content_type: Some(Bytes::from_static(JSON.as_bytes())),
            delivery_mode: Some(2),
            message_id: short(id),
            kind: short(message_type),
            ..Properties::default()
        };
        Self { properties, headers, body: body.into() }
    }

    /// The bytes of a header, else of a property. An empty value counts as absent.
    pub fn header_or<'a>(&'a self, header: &str, property: &'a Option<Bytes>) -> Option<&'a [u8]> {
        let header = self.headers.get(header).and_then(|value| value.bytes());
        header.into_iter().chain(property.as_deref()).find(|bytes| !bytes.is_empty())
    }

    /// The message id: NServiceBus's header, else the property.
    pub fn id(&self) -> Option<&[u8]> {
        self.header_or(names::MESSAGE_ID, &self.properties.message_id)
    }

    /// The type, or list of types: NServiceBus's header, else the property.
    pub fn types(&self) -> Option<&[u8]> {
        self.header_or(names::MESSAGE_TYPES, &self.properties.kind)
    }

    /// Removes the header [`names::MOVED_FROM`], and returns its text.
    pub fn take_moved_from(&mut self) -> Option<String> {
        let queue = self.headers.text(names::MOVED_FROM)?.into_owned();
        self.headers.retain(|name| name != names::MOVED_FROM.as_bytes());
        Some(queue)
    }

    /// Whether an operator has sent it again, after it failed, was set aside or ended.
    pub fn is_replay(&self) -> bool {
        [names::FAILURE_TOKEN, names::EDIT_OF, names::UNIQUE_MESSAGE_ID, names::RERUN_OF]
            .iter()
            .any(|name| self.headers.get(name).is_some())
    }

    /// Which member of a batch it is, if any.
    pub fn batch_member(&self) -> Option<Uuid> {
        self.headers.text(names::BATCH_MEMBER)?.parse().ok()
    }

    /// The bytes of its body and headers.
    pub fn content_size(&self) -> usize {
        self.body.len() + self.headers.as_bytes().len()
    }

    /// About how much memory the message takes.
    pub fn size(&self) -> usize {
        self.content_size() + size_of::<Self>()
    }

    /// Reads the property flags and property list of a content header frame, which is also the stored form.
    pub fn decode(mut encoded: Bytes, body: Bytes) -> Result<Self, Malformed> {
        const CUT: Malformed = Malformed("property list");
        let flags = encoded.try_get_u16().map_err(|_| CUT)?;
        let mut bit = 16;
        // Takes the next property: `prefix` bytes of length, or `fixed` bytes of content.
        let mut next = |prefix: usize, fixed: usize| -> Result<Option<Bytes>, Malformed> {
            bit -= 1;
            if flags & (1 << bit) == 0 {
                return Ok(None);
            }
            let length = if prefix == 0 { fixed } else { encoded.try_get_uint(prefix).map_err(|_| CUT)? as usize };
            if length > encoded.len() { Err(CUT) } else { Ok(Some(encoded.split_to(length))) }
        };
        let (content_type, content_encoding) = (next(1, 0)?, next(1, 0)?);
        let headers = Headers::decode(next(4, 0)?.unwrap_or_default())?;
        let properties = Properties {
            content_type,
            content_encoding,
            delivery_mode: next(0, 1)?.map(|byte| byte[0]),
            priority: next(0, 1)?.map(|byte| byte[0]),
            correlation_id: next(1, 0)?,
            reply_to: next(1, 0)?,
            expiration: next(1, 0)?,
            message_id: next(1, 0)?,
            timestamp: next(0, 8)?.map(|mut bytes| bytes.get_u64()),
            kind: next(1, 0)?,
            user_id: next(1, 0)?,
            app_id: next(1, 0)?,
            cluster_id: next(1, 0)?,
        };
        Ok(Self { properties, headers, body })
    }

    /// The properties and headers in the form that [`Message::decode`] reads.
    pub fn encode_properties(&self) -> Vec<u8> {
        let p = &self.properties;
        let mut out = Vec::with_capacity(self.headers.as_bytes().len() + 160);
        out.put_u16(0);
        let (mut flags, mut bit) = (0u16, 16);
        let mut put = |prefix: usize, value: Option<&[u8]>| {
            bit -= 1;
            let Some(value) = value else { return };
            let value = if prefix == 1 { &value[..value.len().min(255)] } else { value };
            flags |= 1 << bit;
            out.put_uint(if prefix == 0 { 0 } else { value.len() as u64 }, prefix);
            out.put_slice(value);
        };
        put(1, p.content_type.as_deref());
        put(1, p.content_encoding.as_deref());
        put(4, (!self.headers.is_empty()).then(|| self.headers.as_bytes()));
        put(0, p.delivery_mode.as_ref().map(std::slice::from_ref));
        put(0, p.priority.as_ref().map(std::slice::from_ref));
        for value in [&p.correlation_id, &p.reply_to, &p.expiration, &p.message_id] {
            put(1, value.as_deref());
        }
        put(0, p.timestamp.map(u64::to_be_bytes).as_ref().map(|bytes| &bytes[..]));
        for value in [&p.kind, &p.user_id, &p.app_id, &p.cluster_id] {
            put(1, value.as_deref());
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        out
    }
}

/// Where a message goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    /// The exchange; empty for the default one.
    pub exchange: String,
    /// The routing key.
    pub routing_key: String,
    /// Whether reaching no queue is an error.
    pub mandatory: bool,
}

impl Route {
    /// Straight to one queue, which must exist.
    pub fn queue(name: impl Into<String>) -> Self {
        Self { exchange: String::new(), routing_key: name.into(), mandatory: true }
    }

    /// To whoever listens on an exchange, which may be nobody.
    pub fn event(exchange: impl Into<String>, routing_key: impl Into<String>) -> Self {
        Self { exchange: exchange.into(), routing_key: routing_key.into(), mandatory: false }
    }

    /// The queue that it leads straight to, if it has no exchange.
    pub fn queue_name(&self) -> Option<&String> {
        self.exchange.is_empty().then_some(&self.routing_key)
    }
}

/// A message and where it goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outgoing {
    /// Where it goes.
    pub route: Route,
    /// The message.
    pub message: Message,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_property_survives_encoding() {
        let mut message = Message::json("id-1", "A.B", "{}");
        message.properties.correlation_id = Some(Bytes::from_static(b"\xFF\x00"));
        message.properties.priority = Some(3);
        message.properties.timestamp = Some(1_700_000_000);
        message.properties.cluster_id = Some(Bytes::new());
        for message in [message, Message::default()] {
            let decoded = Message::decode(message.encode_properties().into(), message.body.clone());
            assert_eq!(decoded, Ok(message));
        }
    }

    #[test]
    fn the_encoding_is_amqps() {
        let properties = Properties { delivery_mode: Some(2), message_id: Some("m".into()), ..Properties::default() };
        assert_eq!(Message { properties, ..Message::default() }.encode_properties(), b"\x10\x80\x02\x01m");
    }

    #[test]
    fn a_cut_property_list_is_malformed() {
        let encoded = Bytes::from(Message::json("id-1", "A.B", "").encode_properties());
        for length in 0..encoded.len() {
            assert!(Message::decode(encoded.slice(..length), Bytes::new()).is_err(), "{length}");
        }
    }
}
