//! What a handler is told about its command, in forms that HTTP and the environment can carry.

use std::{borrow::Cow, fmt::Write};

use ackwell_engine::handler::{Context, HandlerResult, Problem};
use ackwell_messages::{HeaderValue, Message, names, text};
use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName};

use super::revisions::Revisions;
use crate::features::saga_role::SagaInput;

/// Tomcat and Jetty refuse a request whose line and headers have more than 8 KiB, and nginx and gunicorn one such header.
pub(super) const DEFAULT_HEADER_BYTES: u32 = 7 * 1024;

/// Common servers refuse a request with more than 100 headers, and proxies add some.
const MAX_HEADERS: usize = 90;

/// Linux starts no program that has a variable of over 128 KiB, which would look like an outage of the handler.
const VARIABLE_ROOM: Room = Room { count: usize::MAX, bytes: 120 * 1024 };

const MAX_TRACE_BYTES: usize = 512;

struct Room {
    count: usize,
    bytes: usize,
}

impl Room {
    /// Drops the largest headers until the rest fit, and returns how many it dropped.
    fn fit(&self, headers: &mut Vec<(String, String)>) -> usize {
        let size = |(name, value): &(String, String)| name.len() + value.len() + 4;
        let (before, mut bytes) = (headers.len(), 0);
        if before > self.count || headers.iter().map(size).sum::<usize>() > self.bytes {
            headers.sort_by_key(size);
            headers.truncate(self.count);
            headers.retain(|header| {
                bytes += size(header);
                bytes <= self.bytes
            });
        }
        before - headers.len()
    }
}

/// What one run tells its handler.
pub(super) struct About<'a> {
    context: &'a Context,
    /// The body of the request to an HTTP handler, or a program's input.
    pub body: Bytes,
    content_type: Cow<'a, str>,
    /// The body's compression.
    encoding: Option<&'static str>,
    /// For `ackwell.complete`, which explains its form.
    pub lease: String,
    /// That of the stream which has the name of the command's aggregate.
    revision: Option<i64>,
}

impl<'a> About<'a> {
    pub async fn new(context: &'a Context, revisions: &Revisions) -> HandlerResult<Self> {
        let (message, saga) = (context.message(), context.local::<SagaInput>());
        let content_type = message.payload_type().map_or("application/json".into(), text::identifier);
        let (body, content_type, encoding) = match &saga {
            Some(input) => (input.body.clone(), "application/json".into(), None),
            None if message.source().is_some() => {
                (message.payload().map_err(|cause| Problem::GaveUp(cause).into_error())?, content_type, None)
            }
            None => (message.body.clone(), content_type, message.content_coding()),
        };
        let revision = match context.aggregate().filter(|_| saga.is_none()) {
            Some(stream) => Some(revisions.of(stream, context).await?),
            None => None,
        };
        let mut lease = context.lend_lease().unwrap_or_default();
        lease.extend(context.reply_queue().map(|_| ".r"));
        lease.extend(saga.map(|input| input.memo.to_string()));
        Ok(Self { context, body, content_type, encoding, lease, revision })
    }

    /// The headers of the request to an HTTP handler. With `configured`, they take up to `max_bytes`.
    pub fn headers(&self, configured: &HeaderMap, max_bytes: usize) -> HeaderMap {
        let context = self.context;
        let facts: [(&str, Option<Cow<'_, str>>); _] = [
            ("ackwell-command-id", Some(context.id().into())),
            ("ackwell-command-type", Some(context.command_type().into())),
            ("ackwell-attempt", Some(context.attempt().to_string().into())),
            ("ackwell-lease", Some(self.lease.as_str().into())),
            ("ackwell-aggregate", context.aggregate().map(Cow::from)),
            ("ackwell-revision", self.revision.map(|revision| revision.to_string().into())),
            (names::TENANT, context.tenant().map(text::identifier)),
            ("idempotency-key", Some(context.id().into())),
            (names::TRACEPARENT, context.traceparent().filter(|it| it.len() <= MAX_TRACE_BYTES).map(Cow::from)),
            (names::TRACESTATE, context.tracestate().filter(|it| it.len() <= MAX_TRACE_BYTES).map(Cow::from)),
            ("content-type", Some(self.content_type.as_ref().into())),
            ("content-encoding", self.encoding.map(Cow::from)),
        ];
        let fact = |(name, value): (&str, Option<Cow<'_, str>>)| {
            Some((name.to_owned(), shortened(header_value(&value?), max_bytes / 7)))
        };
        let mut facts = Vec::from_iter(facts.into_iter().filter_map(fact));
        let mut own = Vec::from_iter(own_headers(context.message()).filter_map(|(name, value)| {
            let value = value.bytes().map(text::identifier).or_else(|| value.text())?;
            Some((format!("ackwell-header-{}", header_name(name)), header_value(&value)))
        }));
        let sizes = facts.iter().map(|(name, value)| name.len() + value.len());
        let sizes = sizes.chain(configured.iter().map(|(name, value)| name.as_str().len() + value.len()));
        let room = sizes.fold(Room { count: MAX_HEADERS, bytes: max_bytes }, |room, size| Room {
            count: room.count.saturating_sub(1),
            bytes: room.bytes.saturating_sub(size + 4),
        });
        let omitted = room.fit(&mut own);
        facts.extend((omitted > 0).then(|| ("ackwell-omitted-headers".to_owned(), omitted.to_string())));
        // Escaping leaves nothing that HTTP refuses.
        let parse = |(name, value): (String, String)| {
            HeaderName::try_from(name).ok().zip(header::HeaderValue::try_from(value).ok())
        };
        facts.into_iter().chain(own).filter_map(parse).collect()
    }

    /// The variables of a program's run. `None` is for one that must not be set.
    pub fn variables(&self) -> [(&'static str, Option<String>); 13] {
        let (context, quoted) = (self.context, |text: &str| serde_json::Value::from(text).to_string());
        let mut own: Vec<_> = own_headers(context.message())
            .filter_map(|(name, value)| Some((quoted(&text::identifier(name)), quoted(&value.text()?))))
            .collect();
        let omitted = VARIABLE_ROOM.fit(&mut own);
        let members: Vec<_> = own.iter().map(|(name, value)| format!("{name}:{value}")).collect();
        [
            ("COMMAND_ID", Some(context.id().to_owned())),
            ("COMMAND_TYPE", Some(context.command_type().to_owned())),
            ("COMMAND_ATTEMPT", Some(context.attempt().to_string())),
            ("COMMAND_LEASE", Some(self.lease.clone())),
            ("COMMAND_AGGREGATE", Some(context.aggregate().unwrap_or_default().to_owned())),
            ("COMMAND_REVISION", Some(self.revision.map(|revision| revision.to_string()).unwrap_or_default())),
            ("COMMAND_TENANT", Some(context.tenant().unwrap_or_default().to_owned())),
            ("COMMAND_CONTENT_TYPE", Some(text::truncate(&self.content_type, 1024).to_owned())),
            ("COMMAND_CONTENT_ENCODING", Some(self.encoding.unwrap_or_default().to_owned())),
            ("COMMAND_HEADERS", Some(format!("{{{}}}", members.join(",")))),
            ("COMMAND_OMITTED_HEADERS", (omitted > 0).then(|| omitted.to_string())),
            ("TRACEPARENT", context.traceparent().filter(|traceparent| traceparent.len() <= MAX_TRACE_BYTES)),
            ("TRACESTATE", context.tracestate()),
        ]
    }
}

/// A value that is too long ends in a hash of the whole, so that different ids stay different.
fn shortened(value: String, max_bytes: usize) -> String {
    match value.len() > max_bytes {
        true => format!("{}...{}", text::truncate(&value, max_bytes - 35), text::key(&value).simple()),
        false => value,
    }
}

/// Those that the sender wrote.
fn own_headers(message: &Message) -> impl Iterator<Item = (&[u8], HeaderValue<'_>)> {
    let added = [names::FAILURE_TOKEN.as_bytes(), names::DELIVERY_COUNT.as_bytes()];
    message.headers.iter().filter(move |(name, _)| !added.contains(name))
}

/// Writes what a header's name cannot hold as `%HH`.
fn header_name(name: &[u8]) -> String {
    const NOT_IN_NAMES: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'$');
    percent_encoding::percent_encode(name, NOT_IN_NAMES).to_string()
}

/// Carries on where [`text::identifier`] stops: writes all but visible ASCII and inner spaces as `\xHH`. Different ids
/// stay different, as an idempotency key must.
fn header_value(identifier: &str) -> String {
    let bytes = identifier.as_bytes();
    let mut escaped = String::with_capacity(bytes.len());
    for (at, &byte) in bytes.iter().enumerate() {
        let is_plain = match bytes[at..] {
            [b' ', ..] => at > 0 && at + 1 < bytes.len(),
            [b'\\', b'x', b'0', b'0', ..] | [b'\\', b'x', b'5', b'C', ..] => true,
            [b'\\', b'x', b'0'..=b'7', b'0'..=b'9' | b'A'..=b'F', ..] => false,
            _ => byte.is_ascii_graphic(),
        };
        let _ = if is_plain { escaped.write_char(byte.into()) } else { write!(escaped, r"\x{byte:02X}") };
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_http_cannot_carry_is_escaped() {
        for (id, sent) in [
            (&br"a\1 a/b a#b?c 50%2F"[..], r"a\1 a/b a#b?c 50%2F"),
            (b"a\r\nInjected: 1", r"a\x0D\x0AInjected: 1"),
            (br"a\x0A", r"a\x5Cx0A"),
            (b" a\0\xFF ", r"\x20a\x00\xFF\x20"),
            ("Zoë".as_bytes(), r"Zo\xC3\xAB"),
        ] {
            assert_eq!(header_value(&text::identifier(id)), sent);
        }
        assert_eq!(header_name(b"NServiceBus.Id: \xFF%"), "NServiceBus.Id%3A%20%FF%25");
    }

    #[test]
    fn an_escaped_value_is_valid_and_gives_the_bytes_back() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces: [&[u8]; _] =
            [br"\", br"\x", b"0", b"A", b"5C", b"C3", b" ", b"\n", b"\0", b"\xC3", b"\xAB", b"\x7F"];
        for _ in 0..5000 {
            let id: Vec<u8> = (0..8).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
            let sent = header_value(&text::identifier(&id));
            assert!(header::HeaderValue::from_str(&sent).is_ok() && sent.trim() == sent, "{sent}");
            let (mut rest, mut read) = (sent.as_str(), Vec::new());
            while !rest.is_empty() {
                let digits = rest.strip_prefix(r"\x").and_then(|after| after.get(..2));
                let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
                read.push(byte.unwrap_or(rest.as_bytes()[0]));
                rest = &rest[if byte.is_some() { 4 } else { 1 }..];
            }
            assert_eq!(read, id, "{sent}");
        }
    }
}
