//! Symfony Messenger, which keeps a message's history in *stamps*. Its default serializer writes them into a PHP
//! envelope in the body, and its JSON serializer writes one header for each class of stamp.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;

use super::{Details, Format, Sending, dead_letter, parse_time, php, shown};
use crate::{Headers, Message, names};

const HEADER_PREFIX: &str = "X-Message-Stamp-";
const NAMESPACE: &str = r"Symfony\Component\Messenger\Stamp\";
const SENT_TO_FAILURE: &str = "SentToFailureTransportStamp";
const ERROR: &str = "ErrorDetailsStamp";
const REDELIVERY: &str = "RedeliveryStamp";

/// How the default serializer's bodies start. It adds backslashes, and uses base64 if the result is not UTF-8.
const ENVELOPE: &[u8] = br#"O:36:\"Symfony\\Component\\Messenger\\Envelope"#;

pub(super) struct Symfony;

impl Format for Symfony {
    fn reads_body(&self, message: &Message) -> bool {
        let mut decoded = [0; 48];
        let in_base64 = message.body.get(..64).is_some_and(|start| STANDARD.decode_slice(start, &mut decoded).is_ok());
        message.body.starts_with(ENVELOPE) || (in_base64 && decoded.starts_with(ENVELOPE))
    }

    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        let (headers, stamps) = (&message.headers, Stamps::of(message)?);
        let mut details = match stamps.text(SENT_TO_FAILURE, &["originalReceiverName"]) {
            Some(transport) => Details {
                queue: headers.text(names::REPLAY_QUEUE).or_else(|| queue(headers, &transport)),
                endpoint: Some(transport),
                failed_at: stamps.redelivered_at().and_then(|time| parse_time(&time)),
                ..Details::default()
            },
            None => dead_letter::details(headers)?,
        };
        details.message_type = stamps.message_type().map(Into::into);
        if let Some(class) = stamps.text(ERROR, &["exceptionClass"]) {
            let trace = |name| stamps.text(ERROR, &["flattenException", name]);
            details.exception_type = class;
            details.exception_message = stamps.text(ERROR, &["exceptionMessage"]).unwrap_or_default();
            details.stack_trace = trace("trace_as_string").or_else(|| trace("traceAsString"));
        }
        Some(details)
    }

    fn stable(&self, failed: &Message) -> Option<Message> {
        Some(Message { body: without_stamps(&serialized(failed)?, |_| true)?.into(), ..failed.clone() })
    }

    /// What the failure transport has received has only the deaths of its delay queues, whose keys are of no use.
    fn routing_key(&self, failed: &Message) -> Option<String> {
        let is_dead_letter = Stamps::of(failed)?.text(SENT_TO_FAILURE, &["originalReceiverName"]).is_none();
        dead_letter::routing_key(&failed.headers).filter(|_| is_dead_letter)
    }

    /// Symfony would discard a message that fails with the stamp of the failure transport still on it. The stamps of
    /// handlers that have succeeded stay, so those do not run again.
    fn reset(&self, replay: &mut Message, sending: Sending<'_>) {
        let is_removed = |class: &[u8]| {
            let name = class.strip_prefix(NAMESPACE.as_bytes());
            [SENT_TO_FAILURE, ERROR, REDELIVERY, "DelayStamp"].iter().any(|stamp| name == Some(stamp.as_bytes()))
        };
        replay.headers.retain(|name| !name.strip_prefix(HEADER_PREFIX.as_bytes()).is_some_and(is_removed));
        if let Some(envelope) = serialized(replay).and_then(|all| without_stamps(&all, is_removed)) {
            replay.body = body(&envelope);
        }
        // Symfony keeps headers, so if the replay fails again, this one tells where.
        replay.headers.extend(sending.queue.map(|queue| (names::REPLAY_QUEUE, queue)));
    }
}

/// A stamp names only the transport. But each retry has waited in a queue named `delay_EXCHANGE_QUEUE_MILLIS_retry`.
///
/// Both names can have underscores, so the two are told apart only where there is good reason. With no retry, the
/// transport's name is all there is.
fn queue(headers: &Headers, transport: &str) -> Option<Cow<'static, str>> {
    let both = |name| Some(str::strip_prefix(name, "delay_")?.strip_suffix("_retry")?.rsplit_once('_')?.0);
    let Some(both) = dead_letter::queues(headers).filter(|name| name.len() <= 255).find_map(both) else {
        return shown(transport);
    };
    let splits: Vec<_> = both.match_indices('_').map(|(at, _)| (&both[..at], &both[at + 1..])).collect();
    let found = (splits.iter().find(|(exchange, queue)| exchange == queue || splits.len() == 1))
        .or_else(|| splits.iter().find(|(exchange, queue)| queue.starts_with(exchange)))
        .or_else(|| splits.iter().find(|(_, queue)| *queue == transport));
    shown(found?.1)
}

enum Stamps<'a> {
    InHeaders(&'a Headers),
    /// The serialized envelope.
    InBody(Vec<u8>),
}

impl<'a> Stamps<'a> {
    fn of(message: &'a Message) -> Option<Self> {
        let has_header = || message.headers.iter().any(|(name, _)| name.starts_with(HEADER_PREFIX.as_bytes()));
        serialized(message).map(Self::InBody).or_else(|| has_header().then_some(Self::InHeaders(&message.headers)))
    }

    /// The text at a path of fields in the last stamp of a class.
    fn text(&self, class: &str, path: &[&str]) -> Option<Cow<'static, str>> {
        match self {
            Self::InHeaders(headers) => {
                let written = headers.get(&format!("{HEADER_PREFIX}{NAMESPACE}{class}"))?.bytes()?;
                let stamps: Vec<serde_json::Value> = serde_json::from_slice(written).ok()?;
                shown(path.iter().try_fold(stamps.last()?, |value, name| value.get(name))?.as_str()?)
            }
            Self::InBody(all) => {
                let stamps = php::Value::at(all, 0)?.get("stamps")?.get(&format!("{NAMESPACE}{class}"))?;
                shown(path.iter().try_fold(stamps.entries().last()?.1, |value, name| value.get(name))?.text()?)
            }
        }
    }

    fn message_type(&self) -> Option<Cow<'static, str>> {
        match self {
            Self::InHeaders(headers) => shown(headers.get("type")?.bytes()?),
            Self::InBody(all) => shown(php::Value::at(all, 0)?.get("message")?.text()?),
        }
    }

    /// The last redelivery is the one to the failure transport.
    fn redelivered_at(&self) -> Option<Cow<'static, str>> {
        let part = |name| self.text(REDELIVERY, &["redeliveredAt", name]);
        match self {
            Self::InHeaders(_) => self.text(REDELIVERY, &["redeliveredAt"]),
            Self::InBody(_) => Some(format!("{} {}", part("date")?, part("timezone")?).into()),
        }
    }
}

/// The envelope as PHP serialized it, if the body is one.
fn serialized(message: &Message) -> Option<Vec<u8>> {
    let escaped: Cow<'_, [u8]> = match Symfony.reads_body(message).then_some(&message.body[..])? {
        body if body.starts_with(ENVELOPE) => body.trim_ascii_end().into(),
        body => STANDARD.decode(body.trim_ascii_end()).ok()?.into(),
    };
    let (mut bytes, mut all) = (escaped.iter().copied(), Vec::with_capacity(escaped.len()));
    while let Some(byte) = bytes.next() {
        all.push(if byte == b'\\' { bytes.next().map(|next| if next == b'0' { 0 } else { next })? } else { byte });
    }
    Some(all)
}

/// The reverse of [`serialized`].
fn body(envelope: &[u8]) -> Bytes {
    let mut escaped = Vec::with_capacity(envelope.len());
    for &byte in envelope {
        match byte {
            0 => escaped.extend(br"\0"),
            b'\'' | b'"' | b'\\' => escaped.extend([b'\\', byte]),
            _ => escaped.push(byte),
        }
    }
    if str::from_utf8(&escaped).is_ok() { escaped.into() } else { STANDARD.encode(escaped).into() }
}

fn without_stamps(envelope: &[u8], is_removed: impl Fn(&[u8]) -> bool) -> Option<Vec<u8>> {
    php::without(envelope, php::Value::at(envelope, 0)?.get("stamps")?, is_removed)
}

#[cfg(test)]
pub(super) mod tests;
