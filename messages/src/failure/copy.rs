//! What Ackwell itself sends to an error queue: copies of failed messages, and word that a replay worked.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use md5::{Digest, Md5};
use uuid::Uuid;

use crate::{MAX_PROPERTIES_BYTES, Message, Outgoing, Route, names, text, time};

/// NServiceBus cuts an exception's message here.
const MAX_MESSAGE_BYTES: usize = 16_384;
const MAX_DETAIL_BYTES: usize = 32_768;

/// Room for what the broker and a later replay add to the headers.
const SPARE_BYTES: usize = 1024;

/// Why a message failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The kind of failure, in the place of an exception's type: `Ackwell.InvalidMessage`.
    pub kind: String,
    /// What happened.
    pub message: String,
    /// More about it, in the place of a stack trace. May be empty.
    pub detail: String,
}

impl Cause {
    /// A cause with no detail. The text is made storable, and cut to fit a header.
    pub fn new(kind: &str, message: impl AsRef<str>) -> Self {
        Self { kind: fit(kind, 255), message: fit(message.as_ref(), MAX_MESSAGE_BYTES), detail: String::new() }
    }

    /// A message that could not be read.
    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new("Ackwell.InvalidMessage", message)
    }

    /// Adds the detail.
    pub fn with_detail(self, detail: &str) -> Self {
        Self { detail: fit(detail, MAX_DETAIL_BYTES), ..self }
    }
}

fn fit(text: &str, max_bytes: usize) -> String {
    text::truncate(&text::storable(text::truncate(text, max_bytes)), max_bytes).to_owned()
}

/// Where, when and why a message failed.
#[derive(Clone, Copy, Debug)]
pub struct Failed<'a> {
    /// The queue that a replay goes to.
    pub queue: &'a str,
    /// The fleet's name.
    pub endpoint: &'a str,
    /// The worker's host.
    pub machine: &'a str,
    /// When.
    pub at: DateTime<Utc>,
    /// Why.
    pub cause: &'a Cause,
}

impl Failed<'_> {
    /// The failure's id: that of an earlier failure if this is its replay, else made from message id and endpoint.
    pub fn id(&self, message: &Message) -> Uuid {
        let earlier = message.headers.text(names::UNIQUE_MESSAGE_ID).and_then(|id| id.parse().ok());
        earlier
            .or_else(|| Some(deterministic_id(&[message.id()?, self.endpoint.as_bytes()])))
            .unwrap_or_else(Uuid::now_v7)
    }

    /// The copy for the error queue. The body is untouched, and the cause is cut to what the frame has room for.
    pub fn copy(&self, message: &Message) -> Message {
        let id = self.id(message).to_string();
        let mut copy = message.clone();
        copy.properties.delivery_mode = Some(2);
        // With these the copy would expire, or be refused because another user published the original.
        copy.properties.expiration = None;
        copy.properties.user_id = None;
        if message.id().is_none() {
            copy.properties.message_id = Some(id.clone().into());
        }
        // The broker would send the copy to the queues that these name, which may be the one that it failed in.
        let routes = |name: &[u8]| name == b"CC" || name == b"BCC";
        copy.headers
            .retain(|name| !is_failure_header(name) && !routes(name) && name != names::DELIVERY_COUNT.as_bytes());
        if let Some(queues) = message.headers.get("CC") {
            copy.headers.set_value(names::ORIGINAL_CC.as_bytes(), queues);
        }
        copy.headers.extend([
            (names::FAILED_QUEUE, self.queue),
            (names::TIME_OF_FAILURE, &time::to_wire(self.at)),
            (names::PROCESSING_ENDPOINT, self.endpoint),
            (names::PROCESSING_MACHINE, self.machine),
            (names::UNIQUE_MESSAGE_ID, &id),
            (names::EXCEPTION_TYPE, &self.cause.kind),
        ]);
        let room = MAX_PROPERTIES_BYTES.saturating_sub(copy.encode_properties().len() + SPARE_BYTES);
        let text = text::truncate(&self.cause.message, room.max(200));
        let detail = if self.cause.detail.is_empty() { &self.cause.message } else { &self.cause.detail };
        let detail = text::truncate(detail, room.saturating_sub(text.len()));
        copy.headers.extend([(names::EXCEPTION_MESSAGE, text), (names::EXCEPTION_STACK_TRACE, detail)]);
        copy
    }
}

/// Whether a header describes one failure of a message, and so does not belong on its next try.
pub fn is_failure_header(name: &[u8]) -> bool {
    ["NServiceBus.Retries", names::FAILED_QUEUE, names::TIME_OF_FAILURE, "NServiceBus.ExceptionInfo."]
        .iter()
        .any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// ServiceControl's id for some text: its MD5, read as a .NET GUID.
pub fn deterministic_id(parts: &[&[u8]]) -> Uuid {
    let mut hash = Md5::new();
    parts.iter().for_each(|part| hash.update(part));
    Uuid::from_bytes_le(hash.finalize().into())
}

/// If `message` is a replay, the message that tells its sender that it has now succeeded.
pub fn acknowledgement(message: &Message, now: DateTime<Utc>) -> Option<Outgoing> {
    let queue = message.headers.text(names::ACKNOWLEDGEMENT_QUEUE)?;
    let failure = message.headers.text(names::UNIQUE_MESSAGE_ID)?;
    let now = time::to_wire(now);
    let mut reply = Message::default();
    reply.properties.content_type = Some(Bytes::from_static(b"application/octet-stream"));
    reply.properties.delivery_mode = Some(2);
    reply.properties.message_id = Some(Uuid::now_v7().to_string().into());
    reply.headers.extend([
        ("NServiceBus.ControlMessage", "True"),
        (names::TIME_SENT, &now),
        (names::RETRY_SUCCESSFUL, &now),
        (names::UNIQUE_MESSAGE_ID, &failure),
    ]);
    Some(Outgoing { route: Route::queue(queue), message: reply })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(cause: &Cause) -> Failed<'_> {
        Failed { queue: "Sales", endpoint: "Sales", machine: "host", at: DateTime::UNIX_EPOCH, cause }
    }

    #[test]
    fn the_id_is_the_one_that_servicecontrol_gives() {
        let id = failed(&Cause::invalid("")).id(&Message::json("order-1", "A", ""));
        assert_eq!(id.to_string(), "73e1be8d-f647-a138-65a3-77d43fa51390");
    }

    #[test]
    fn a_huge_cause_is_cut_to_fit_the_frame() {
        let text = "é€".repeat(60_000);
        let cause = Cause::invalid(&text).with_detail(&text);
        let mut message = Message::json("1", "A", "body");
        message.headers.set("large", vec![b'x'; 120_000]);
        let copy = failed(&cause).copy(&message);
        assert!(copy.encode_properties().len() <= MAX_PROPERTIES_BYTES);
        assert!(text.starts_with(&*copy.headers.text(names::EXCEPTION_MESSAGE).unwrap()));
        assert_eq!(copy.body, message.body);
    }
}
