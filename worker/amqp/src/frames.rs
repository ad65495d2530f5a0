//! AMQP 0-9-1 framing, and the few frames that we write ourselves.

use ackwell_messages::{HeaderValue, Outgoing};
use bytes::{BufMut, BytesMut};

pub(super) const METHOD: u8 = 1;
pub(super) const HEADER: u8 = 2;
pub(super) const BODY: u8 = 3;
pub(super) const HEARTBEAT: u8 = 8;
const END: u8 = 0xCE;

/// Type, channel and size.
const PREFIX: usize = 7;
/// What a frame takes beside its payload.
const OVERHEAD: usize = PREFIX + 1;
/// What a content header's payload has before the properties: class, weight and body size.
const HEADER_PREFIX: usize = 12;
/// Far above the agreed frame size, which RabbitMQ itself exceeds when it adds `x-death` to full headers.
const MAX_PAYLOAD: usize = 64 << 20;
/// No broker can be set to take more.
pub(super) const MAX_BODY: usize = 512 << 20;

pub(super) const HEARTBEAT_FRAME: [u8; OVERHEAD] = [HEARTBEAT, 0, 0, 0, 0, 0, 0, END];

/// Methods, as class in the high half and method in the low half.
pub(super) mod method {
    const fn id(class: u32, method: u32) -> u32 {
        (class << 16) | method
    }
    pub(crate) const START: u32 = id(10, 10);
    pub(crate) const TUNE: u32 = id(10, 30);
    pub(crate) const TUNE_OK: u32 = id(10, 31);
    pub(crate) const CONNECTION_CLOSE: u32 = id(10, 50);
    pub(crate) const BLOCKED: u32 = id(10, 60);
    pub(crate) const UNBLOCKED: u32 = id(10, 61);
    pub(crate) const CHANNEL_CLOSE: u32 = id(20, 40);
    pub(crate) const CANCEL: u32 = id(60, 30);
    pub(crate) const PUBLISH: u32 = id(60, 40);
    pub(crate) const RETURN: u32 = id(60, 50);
    pub(crate) const DELIVER: u32 = id(60, 60);
    pub(crate) const ACK: u32 = id(60, 80);
    pub(crate) const NACK: u32 = id(60, 120);
}

/// The peer broke the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(super) struct Violation(pub(super) &'static str);

impl From<bytes::TryGetError> for Violation {
    fn from(_: bytes::TryGetError) -> Self {
        CUT
    }
}

pub(super) const CUT: Violation = Violation("it sent a frame that is cut short");

/// One whole frame.
pub(super) struct Frame(BytesMut);

impl Frame {
    /// Takes the first frame off `buffer`, if all of it is there.
    pub(super) fn take(buffer: &mut BytesMut) -> Result<Option<Self>, Violation> {
        let Some(&[kind, _, _, a, b, c, d]) = buffer.first_chunk::<PREFIX>() else { return Ok(None) };
        let size = u32::from_be_bytes([a, b, c, d]) as usize;
        if !matches!(kind, METHOD | HEADER | BODY | HEARTBEAT) || size > MAX_PAYLOAD {
            return Err(Violation("it does not speak AMQP 0-9-1; check the port, and amqp against amqps"));
        }
        match buffer.get(PREFIX + size) {
            None => Ok(None),
            Some(&END) => Ok(Some(Self(buffer.split_to(size + OVERHEAD)))),
            Some(_) => Err(Violation("it sent a frame without an end marker")),
        }
    }

    pub(super) fn kind(&self) -> u8 {
        self.0[0]
    }

    pub(super) fn channel(&self) -> u16 {
        u16::from_be_bytes([self.0[1], self.0[2]])
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.0[PREFIX..self.0.len() - 1]
    }

    pub(super) fn payload_mut(&mut self) -> &mut [u8] {
        let end = self.0.len() - 1;
        &mut self.0[PREFIX..end]
    }

    /// In `connection.tune` and `tune-ok`, replaces the heartbeat. Returns their frame size.
    pub(super) fn retune(&mut self, heartbeat: u16) -> Result<u32, Violation> {
        let [_, _, _, _, _, _, a, b, c, d, high, low] = self.payload_mut() else { return Err(CUT) };
        [*high, *low] = heartbeat.to_be_bytes();
        Ok(u32::from_be_bytes([*a, *b, *c, *d]))
    }

    pub(super) fn is_method(&self, id: u32) -> bool {
        self.kind() == METHOD && self.payload().starts_with(&id.to_be_bytes())
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Appends a frame whose payload is `parts`, one after another.
pub(super) fn put_frame(out: &mut Vec<u8>, kind: u8, channel: u16, parts: &[&[u8]]) {
    out.put_u8(kind);
    out.put_u16(channel);
    out.put_u32(parts.iter().map(|part| part.len() as u32).sum());
    parts.iter().for_each(|part| out.put_slice(part));
    out.put_u8(END);
}

/// Acknowledges every delivery up to `tag`.
pub(super) fn put_ack(out: &mut Vec<u8>, channel: u16, tag: u64) {
    put_frame(out, METHOD, channel, &[&method::ACK.to_be_bytes(), &tag.to_be_bytes(), &[0b01]]);
}

/// Acknowledges one delivery, and none before it.
pub(super) fn put_single_ack(out: &mut Vec<u8>, channel: u16, tag: u64) {
    put_frame(out, METHOD, channel, &[&method::ACK.to_be_bytes(), &tag.to_be_bytes(), &[0]]);
}

/// Requeues every delivery up to `tag`.
pub(super) fn put_requeue(out: &mut Vec<u8>, channel: u16, tag: u64) {
    put_frame(out, METHOD, channel, &[&method::NACK.to_be_bytes(), &tag.to_be_bytes(), &[0b11]]);
}

/// Appends the frames that publish a message, or says why sending it would cost the connection.
pub(super) fn put_publish(
    out: &mut Vec<u8>,
    channel: u16,
    frame_max: usize,
    outgoing: &Outgoing,
) -> Result<(), String> {
    let Outgoing { route, message } = outgoing;
    let length = |what: &str, text: &str| {
        u8::try_from(text.len()).map_err(|_| format!("the {what} has {} bytes, and AMQP allows 255", text.len()))
    };
    let (exchange, key) = (length("exchange name", &route.exchange)?, length("routing key", &route.routing_key)?);
    let properties = message.encode_properties();
    let room = frame_max.saturating_sub(OVERHEAD + HEADER_PREFIX);
    if properties.len() > room {
        return Err(format!("the headers and properties take {} bytes, and a frame holds {room}", properties.len()));
    }
    if message.body.len() > MAX_BODY {
        return Err(format!("the body has {} bytes, and RabbitMQ takes at most {MAX_BODY}", message.body.len()));
    }
    if let Some((name, _)) = message.headers.iter().find(|(_, value)| !is_readable(*value)) {
        return Err(format!("the header `{}` is not a value that RabbitMQ can read", name.escape_ascii()));
    }

    let (id, mandatory) = (method::PUBLISH.to_be_bytes(), [u8::from(route.mandatory)]);
    let (name, routing_key) = (route.exchange.as_bytes(), route.routing_key.as_bytes());
    put_frame(out, METHOD, channel, &[&id, &[0, 0, exchange], name, &[key], routing_key, &mandatory]);
    put_frame(out, HEADER, channel, &[&[0, 60, 0, 0], &(message.body.len() as u64).to_be_bytes(), &properties]);
    for chunk in message.body.chunks(frame_max - OVERHEAD) {
        put_frame(out, BODY, channel, &[chunk]);
    }
    Ok(())
}

/// Whether RabbitMQ can parse a value to its full depth. It has no `U`, and Erlang has no NaN and no infinity.
fn is_readable(value: HeaderValue<'_>) -> bool {
    // A list in place of recursion, as a frame has room for 26,000 levels.
    let mut pending = Vec::new();
    let mut next = Some(value);
    while let Some(value) = next {
        let mut parsed = 0;
        let members = value.entries().map(|(name, member)| (1 + name.len(), member));
        for (name_bytes, member) in members.chain(value.items().map(|item| (0, item))) {
            let prefix = if matches!(member.kind(), b'S' | b'x' | b'A' | b'F') { 4 } else { 0 };
            parsed += name_bytes + 1 + prefix + member.content().len();
            pending.push(member);
        }
        let readable = match (value.kind(), value.content()) {
            (b'U', _) => false,
            (b'f', bytes) => bytes.try_into().is_ok_and(|bytes| f32::from_be_bytes(bytes).is_finite()),
            (b'd', bytes) => bytes.try_into().is_ok_and(|bytes| f64::from_be_bytes(bytes).is_finite()),
            (b'A' | b'F', bytes) => parsed == bytes.len(),
            _ => true,
        };
        if !readable {
            return false;
        }
        next = pending.pop();
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_would_crash_the_brokers_parser_are_found_at_any_depth() {
        let cases: [(u8, &[u8], bool); 8] = [
            (b'd', &1.5f64.to_be_bytes(), true),
            (b'd', &f64::NAN.to_be_bytes(), false),
            (b'f', &f32::INFINITY.to_be_bytes(), false),
            (b'U', &[0, 1], false),
            (b'F', b"\x01aA\x00\x00\x00\x03s\x00\x01", true),
            (b'F', b"\x01aA\x00\x00\x00\x03U\x00\x01", false),
            (b'F', b"\x01aA\x00\x00\x00\x02s\x00", false),
            (b'A', b"V?", false),
        ];
        for (kind, content, expected) in cases {
            assert_eq!(is_readable(HeaderValue::new(kind, content).unwrap()), expected, "{content:?}");
        }
    }
}
