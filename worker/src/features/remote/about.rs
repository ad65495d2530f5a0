//! What a handler is told about its command, in forms that HTTP and the environment can carry.

use std::{borrow::Cow, fmt::Write};

use ackwell_engine::handler::Context;
use ackwell_messages::{HeaderValue, Message, names, text};
use bytes::Bytes;
use reqwest::header::{self, HeaderMap, HeaderName};

use crate::features::saga_role::SagaInput;

/// Common servers refuse a request with more than 100 headers.
const HTTP_ROOM: Room = Room { count: 80, bytes: 32 * 1024 };

/// Linux starts no program that has a variable of over 128 KiB, which would look like an outage of the handler.
const VARIABLE_ROOM: Room = Room { count: usize::MAX, bytes: 120 * 1024 };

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

/// The body of the request to an HTTP handler, or a program's input.
pub(super) fn body(context: &Context) -> Bytes {
    context.local::<SagaInput>().map_or_else(|| context.message().body.clone(), |input| input.0.clone())
}

/// The headers of the request to an HTTP handler.
pub(super) fn headers(context: &Context) -> HeaderMap {
    let message = context.message();
    let mut own: Vec<_> = own_headers(message)
        .filter_map(|(name, value)| {
            let value = value.bytes().map(text::identifier).or_else(|| value.text())?;
            Some((format!("ackwell-header-{}", header_name(name)), header_value(&value)))
        })
        .collect();
    let omitted = HTTP_ROOM.fit(&mut own);
    let content_type = message.header_or(names::CONTENT_TYPE, &message.properties.content_type);
    // Many clients put a character set in this property, which HTTP would take for a compression.
    let is_compression = |encoding: &&[u8]| matches!(*encoding, b"gzip" | b"deflate" | b"br" | b"zstd");
    let encoding = message.properties.content_encoding.as_deref().filter(is_compression);
    let is_as_sent = context.local::<SagaInput>().is_none();
    let (content_type, encoding) = (content_type.filter(|_| is_as_sent), encoding.filter(|_| is_as_sent));
    let facts: [(&str, Option<Cow<'_, str>>); _] = [
        ("ackwell-command-id", Some(context.id().into())),
        ("ackwell-command-type", Some(context.command_type().into())),
        ("ackwell-attempt", Some(context.attempt().to_string().into())),
        ("ackwell-aggregate", context.aggregate().map(Cow::from)),
        (names::TENANT, context.tenant().map(text::identifier)),
        ("ackwell-omitted-headers", (omitted > 0).then(|| omitted.to_string().into())),
        ("idempotency-key", Some(context.id().into())),
        (names::TRACEPARENT, context.traceparent().map(Cow::from)),
        (names::TRACESTATE, context.tracestate().map(Cow::from)),
        ("content-type", Some(content_type.map_or("application/json".into(), text::identifier))),
        ("content-encoding", encoding.map(text::identifier)),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), header_value(&value?))));
    // Escaping leaves nothing that HTTP refuses.
    let parse = |(name, value): (String, String)| {
        HeaderName::try_from(name).ok().zip(header::HeaderValue::try_from(value).ok())
    };
    facts.chain(own).filter_map(parse).collect()
}

/// The variables of a program's run. `None` is for one that must not be set.
pub(super) fn variables(context: &Context) -> [(&'static str, Option<String>); 9] {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let mut own: Vec<_> = own_headers(context.message())
        .filter_map(|(name, value)| Some((quoted(&text::identifier(name)), quoted(&value.text()?))))
        .collect();
    let omitted = VARIABLE_ROOM.fit(&mut own);
    let members: Vec<_> = own.iter().map(|(name, value)| format!("{name}:{value}")).collect();
    [
        ("COMMAND_ID", Some(context.id().to_owned())),
        ("COMMAND_TYPE", Some(context.command_type().to_owned())),
        ("COMMAND_ATTEMPT", Some(context.attempt().to_string())),
        ("COMMAND_AGGREGATE", Some(context.aggregate().unwrap_or_default().to_owned())),
        ("COMMAND_TENANT", Some(context.tenant().unwrap_or_default().to_owned())),
        ("COMMAND_HEADERS", Some(format!("{{{}}}", members.join(",")))),
        ("COMMAND_OMITTED_HEADERS", (omitted > 0).then(|| omitted.to_string())),
        ("TRACEPARENT", context.traceparent().filter(|traceparent| traceparent.len() <= 512)),
        ("TRACESTATE", context.tracestate()),
    ]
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
