//! Other frameworks' messages as commands.
//!
//! A source keeps a message as it came, and adds the headers by which it is a command like any other: its id, its type
//! and so on. Further headers say where in the body its handler's part is, which [`Message::payload`] then takes out. So a
//! failure has the publisher's bytes, and its replay can be read again.

mod celery;
mod cloudevents;
mod mapping;
mod masstransit;
mod terms;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, time::Duration};

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::Deserialize;

use self::terms::Description;
pub use self::{
    mapping::{Mapping, Reading, Selector},
    terms::Ended,
};
use crate::{HeaderValue, Message, Outgoing, failure::Cause, json, names, time};

/// How the messages of a queue are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// As for the commands queue.
    #[default]
    Ackwell,
    /// Celery's protocol 2.
    Celery,
    /// MassTransit's envelope, or its raw JSON.
    MassTransit,
    /// CloudEvents, in the structured or the binary mode.
    CloudEvents,
}

impl Format {
    /// As the settings write it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ackwell => "ackwell",
            Self::Celery => "celery",
            Self::MassTransit => "masstransit",
            Self::CloudEvents => "cloudevents",
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::Celery, Self::MassTransit, Self::CloudEvents].into_iter().find(|format| format.name() == name)
    }

    /// `body` is not compressed.
    fn describe(self, message: &Message, body: &[u8]) -> Result<Description, Cause> {
        match self {
            Self::Ackwell => {
                let (id, types) = (message.id().map(Vec::from), message.types().map(Vec::from));
                Ok(Description { id, types, ..Description::default() })
            }
            Self::Celery => celery::describe(message, body),
            Self::MassTransit => masstransit::describe(message, body),
            Self::CloudEvents => cloudevents::describe(message, body),
        }
    }

    /// What is inside the envelope.
    fn open(self, body: &Bytes) -> Result<Bytes, Cause> {
        match self {
            Self::Ackwell => Ok(body.clone()),
            Self::Celery => celery::open(body),
            Self::MassTransit => masstransit::open(body),
            Self::CloudEvents => cloudevents::open(body),
        }
    }

    /// A message that could not be read, with the id and the type that its headers show, by which people find its failure.
    pub fn labelled(self, mut message: Message) -> Message {
        let (id, kind) = match self {
            Self::Celery => ("id", "task"),
            Self::CloudEvents => ("ce-id", "ce-type"),
            Self::Ackwell | Self::MassTransit => return message,
        };
        let properties = &mut message.properties;
        for (property, header) in [(&mut properties.message_id, id), (&mut properties.kind, kind)] {
            let value = message.headers.get(header).and_then(HeaderValue::bytes).filter(|value| value.len() <= 255);
            *property = property.take().or_else(|| value.map(Bytes::copy_from_slice));
        }
        message
    }

    /// The messages that follow from the end of a command: what its publisher waits for, and the next step of a chain.
    /// `queue` is the one that it came from.
    pub fn answers(self, message: &Message, queue: &str, ended: &Ended, now: DateTime<Utc>) -> Vec<Outgoing> {
        match self {
            Self::Celery => celery::answers(message, queue, ended, now),
            Self::Ackwell | Self::MassTransit | Self::CloudEvents => Vec::new(),
        }
    }
}

impl Message {
    /// The queue of the source that has read it.
    pub fn source(&self) -> Option<Cow<'_, str>> {
        self.headers.text(names::SOURCE)
    }

    /// One of the headers that a source adds.
    fn mark(&self, name: &str) -> Option<Cow<'_, str>> {
        self.source().and_then(|_| self.headers.text(name))
    }

    /// The format of the envelope around its payload.
    pub fn envelope(&self) -> Format {
        self.mark(names::FORMAT).and_then(|name| Format::named(&name)).unwrap_or_default()
    }

    /// What its handler is meant to read: the body, with its compression undone and a source's envelope taken off.
    pub fn payload(&self) -> Result<Bytes, Cause> {
        let inner = self.envelope().open(&self.decoded_body()?)?;
        part_of(inner, self.mark(names::BODY_POINTER).as_deref())
    }

    /// The content type of the [payload](Self::payload), if the message names one.
    pub fn payload_type(&self) -> Option<&[u8]> {
        match self.envelope() {
            _ if self.mark(names::BODY_POINTER).is_some() => None,
            Format::Ackwell => self.header_or(names::CONTENT_TYPE, &self.properties.content_type),
            Format::CloudEvents => self.header_or(cloudevents::DATA_TYPE, &None),
            Format::Celery | Format::MassTransit => None,
        }
    }

    /// How long its publisher lets one run take.
    pub fn time_limit(&self) -> Option<Duration> {
        time::parse_duration(&self.mark(names::TIME_LIMIT)?).ok()
    }

    /// Whether [answers](Format::answers) may follow from its end.
    pub fn is_awaited(&self) -> bool {
        self.mark(names::AWAITED).is_some()
    }

    /// What tells it from other messages with the same id.
    pub fn id_scope(&self) -> Option<Cow<'_, str>> {
        self.mark(names::ID_SCOPE)
    }

    /// The media type in its content type, in lower case. Some publishers put that in a header.
    fn media_type(&self) -> Option<String> {
        let mut headers = self.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(b"content-type"));
        let stated = self.properties.content_type.as_deref().filter(|stated| !stated.is_empty());
        Some(terms::media_type(&String::from_utf8_lossy(stated.or_else(|| headers.next()?.1.bytes())?)))
    }
}

fn part_of(payload: Bytes, pointer: Option<&str>) -> Result<Bytes, Cause> {
    let Some(pointer) = pointer else { return Ok(payload) };
    let part = json::json_at(&payload, pointer);
    let part = part.map_err(|problem| Cause::invalid(format!("the source's `body` pointer `{pointer}` {problem}")))?;
    Ok(payload.slice_ref(part.get().as_bytes()))
}
