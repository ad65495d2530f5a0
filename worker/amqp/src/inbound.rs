//! Turns the broker's frames into events, and picks out those that lapin must see. No I/O.

use ackwell_messages::{Headers, Message, text};
use bytes::{Buf, Bytes};

use super::{
    frames::{self, CUT, Frame, Violation, method},
    inbox::Delivery,
};

/// Holds the raw property list of a delivery whose properties could not be read.
pub(super) const RAW_PROPERTIES: &str = "ackwell-raw-properties";

/// Something that the broker told us.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Event {
    Started { version: Option<String> },
    Blocked(String),
    Unblocked,
    ConnectionClosed { code: u16, text: String },
    ChannelClosed { channel: u16, code: u16, text: String },
    Canceled { channel: u16 },
    Delivered { channel: u16, delivery: Box<Delivery> },
    Answered { channel: u16, answer: Answer },
}

/// The broker's word on something that we published.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Confirm { tag: u64, multiple: bool, accepted: bool },
    Return(Box<Returned>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Returned {
    pub(super) reason: String,
    pub(super) exchange: Vec<u8>,
    pub(super) routing_key: Vec<u8>,
    pub(super) message: Message,
}

/// The method that announced a message.
enum Envelope {
    Deliver(Box<Delivery>),
    Return(Box<Returned>),
}

/// A message of which some frames have arrived.
struct Partial {
    channel: u16,
    envelope: Envelope,
    /// The properties and the body's size, once the content header is in.
    header: Option<(Bytes, usize)>,
    body: Vec<u8>,
}

/// The reading side of one connection.
#[derive(Default)]
pub(super) struct Inbound {
    /// At most one for each channel.
    partial: Vec<Partial>,
}

impl Inbound {
    /// Reads one frame. If it is lapin's, it is appended to `for_lapin`.
    pub(super) fn read(&mut self, frame: Frame, for_lapin: &mut Vec<u8>) -> Result<Option<Event>, Violation> {
        match frame.kind() {
            frames::METHOD => self.method(frame, for_lapin),
            frames::HEARTBEAT => Ok(None),
            _ => self.content(&frame),
        }
    }

    fn method(&mut self, mut frame: Frame, for_lapin: &mut Vec<u8>) -> Result<Option<Event>, Violation> {
        let channel = frame.channel();
        // A method abandons the content that its channel was in the middle of.
        self.partial.retain(|partial| partial.channel != channel);
        let mut arguments = frame.payload();
        let id = arguments.try_get_u32()?;
        let mut announce = |envelope| {
            self.partial.push(Partial { channel, envelope, header: None, body: Vec::new() });
            Ok(None)
        };
        let event = match id {
            method::DELIVER => {
                let _consumer = short_string(&mut arguments)?;
                let (tag, redelivered) = (arguments.try_get_u64()?, arguments.try_get_u8()? & 1 == 1);
                let (exchange, routing_key) =
                    (short_string(&mut arguments)?.to_vec(), short_string(&mut arguments)?.to_vec());
                let delivery = Delivery { tag, redelivered, exchange, routing_key, message: Message::default() };
                return announce(Envelope::Deliver(Box::new(delivery)));
            }
            method::RETURN => {
                let _code = arguments.try_get_u16()?;
                return announce(Envelope::Return(Box::new(Returned {
                    reason: text::storable(short_string(&mut arguments)?).into_owned(),
                    exchange: short_string(&mut arguments)?.to_vec(),
                    routing_key: short_string(&mut arguments)?.to_vec(),
                    message: Message::default(),
                })));
            }
            method::ACK | method::NACK => {
                let (tag, multiple) = (arguments.try_get_u64()?, arguments.try_get_u8()? & 1 == 1);
                let answer = Answer::Confirm { tag, multiple, accepted: id == method::ACK };
                return Ok(Some(Event::Answered { channel, answer }));
            }
            method::BLOCKED => {
                return Ok(Some(Event::Blocked(text::storable(short_string(&mut arguments)?).into_owned())));
            }
            method::UNBLOCKED => return Ok(Some(Event::Unblocked)),
            method::CANCEL => Some(Event::Canceled { channel }),
            method::START => Some(Event::Started { version: server_version(arguments) }),
            method::TUNE => {
                // The pump does the heartbeats. lapin would take a pause in reading for a dead link.
                frame.retune(0)?;
                None
            }
            method::CONNECTION_CLOSE | method::CHANNEL_CLOSE => {
                let code = arguments.try_get_u16()?;
                let raw = short_string(&mut arguments)?;
                let (text, length) = (text::storable(raw).into_owned(), raw.len());
                // The text quotes the offending bytes, and is cut without regard for UTF-8.
                let quoted = frame.payload_mut().iter_mut().skip(7).take(length);
                quoted.filter(|byte| !(b' '..=b'~').contains(&**byte)).for_each(|byte| *byte = b'?');
                Some(match id {
                    method::CHANNEL_CLOSE => Event::ChannelClosed { channel, code, text },
                    _ => Event::ConnectionClosed { code, text },
                })
            }
            _ => None,
        };
        for_lapin.extend_from_slice(frame.as_bytes());
        Ok(event)
    }

    /// Content is copied out, so that a message that is kept does not keep the read buffer with it.
    fn content(&mut self, frame: &Frame) -> Result<Option<Event>, Violation> {
        const UNEXPECTED: Violation = Violation("it sent message content out of sequence");
        let index = self.partial.iter().position(|partial| partial.channel == frame.channel()).ok_or(UNEXPECTED)?;
        let partial = &mut self.partial[index];
        let mut payload = frame.payload();
        let size = match (frame.kind(), &partial.header) {
            (frames::HEADER, None) => {
                let _class_and_weight = payload.try_get_u32()?;
                let size = usize::try_from(payload.try_get_u64()?).unwrap_or(usize::MAX);
                if size > frames::MAX_BODY {
                    return Err(Violation("it announced a body of more than 512 MiB"));
                }
                partial.body.reserve_exact(size);
                partial.header = Some((Bytes::copy_from_slice(payload), size));
                size
            }
            (frames::BODY, &Some((_, size))) if partial.body.len() + payload.len() <= size => {
                partial.body.extend_from_slice(payload);
                size
            }
            _ => return Err(UNEXPECTED),
        };
        if partial.body.len() < size {
            return Ok(None);
        }
        let Partial { channel, envelope, header, body } = self.partial.swap_remove(index);
        let message = decode(header.unwrap_or_default().0, body.into());
        Ok(Some(match envelope {
            Envelope::Deliver(mut delivery) => {
                delivery.message = message;
                Event::Delivered { channel, delivery }
            }
            Envelope::Return(mut returned) => {
                returned.message = message;
                Event::Answered { channel, answer: Answer::Return(returned) }
            }
        }))
    }
}

fn decode(properties: Bytes, body: Bytes) -> Message {
    Message::decode(properties.clone(), body.clone()).unwrap_or_else(|_| {
        let mut message = Message { body, ..Message::default() };
        message.headers.set(RAW_PROPERTIES, properties);
        message
    })
}

fn short_string<'a>(arguments: &mut &'a [u8]) -> Result<&'a [u8], Violation> {
    let length = arguments.try_get_u8()?;
    arguments.split_off(..usize::from(length)).ok_or(CUT)
}

fn server_version(mut arguments: &[u8]) -> Option<String> {
    let _protocol_version = arguments.try_get_u16().ok()?;
    let length = arguments.try_get_u32().ok()? as usize;
    let properties = Headers::decode(Bytes::copy_from_slice(arguments.get(..length)?)).ok()?;
    Some(properties.text("version")?.into_owned())
}

#[cfg(test)]
mod tests;
