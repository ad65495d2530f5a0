//! A source's rules for reading its messages.

use super::{Format, masstransit, part_of};
use crate::{Message, failure::Cause, json, names};

/// How the messages of one queue become commands. A selector takes the place of what the format finds.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Mapping {
    pub queue: String,
    pub format: Format,
    pub command_type: Option<Selector>,
    pub id: Option<Selector>,
    pub aggregate: Option<Selector>,
    pub tenant: Option<Selector>,
    /// A JSON pointer to what the handler gets.
    pub body: Option<String>,
}

/// Where a value is found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// It is always this.
    Text(String),
    /// In this header.
    Header(String),
    /// At this JSON pointer, into the body or into what is inside its envelope.
    Pointer(String),
    /// In the key that the message was published with.
    RoutingKey,
}

/// A message that a source has read.
#[derive(Debug)]
pub struct Reading {
    /// It has the headers of a command now.
    pub message: Message,
    /// The size of the body once it is decompressed, or 0 if it is not compressed.
    pub expansion: usize,
}

/// The headers that only a source may set.
const MARKS: [&str; 6] =
    [names::SOURCE, names::FORMAT, names::BODY_POINTER, names::ID_SCOPE, names::TIME_LIMIT, names::AWAITED];

/// What an envelope may add to the headers, so that a failure's copy still fits a frame.
const MAX_ADDED_BYTES: usize = 32 * 1024;

impl Mapping {
    /// The error names what does not fit the format or a selector.
    pub fn read(&self, delivered: &Message) -> Result<Reading, Cause> {
        // A replay has its command's id already, and an edit has a new one.
        let is_replay = delivered.source().as_deref() == Some(&self.queue) && delivered.is_replay();
        let mut message = delivered.clone();
        if self.format == Format::MassTransit && !is_replay {
            masstransit::drop_copied_headers(&mut message.headers);
        }
        let body = message.decoded_body()?;
        let expansion = if message.is_compressed() { body.len() } else { 0 };
        let description = self.format.describe(&message, &body)?;
        if description.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > MAX_ADDED_BYTES {
            return Err(Cause::invalid(format!(
                "its attributes or its envelope's headers are over {MAX_ADDED_BYTES} bytes"
            )));
        }
        let has = |name| delivered.headers.get(name).is_some();
        if is_replay && has(names::FAILURE_TOKEN) && !has(names::EDIT_OF) {
            // It restarts its command, so it must not get another type or aggregate from a mapping that has changed.
            message.headers.retain(|name| !names::matches(name, names::BODY_POINTER));
            message.headers.extend(self.body.as_ref().map(|pointer| (names::BODY_POINTER, pointer)));
            return Ok(Reading { expansion, message });
        }
        let envelope = if description.is_wrapped { self.format } else { Format::Ackwell };
        let inner = envelope.open(&body)?;
        message.headers.retain(|name| !MARKS.iter().any(|mark| names::matches(name, mark)));
        message.headers.extend(description.headers.iter().map(|(name, value)| (name.as_str(), value)));

        let select = |setting, selector: &Option<Selector>| match selector {
            Some(selector) => selector.find(&message, &inner).map_err(|problem| {
                Cause::invalid(format!("the source `{}` finds no `{setting}`: {problem}", self.queue))
            }),
            None => Ok(None),
        };
        let types = select("type", &self.command_type)?.or(description.types).ok_or_else(|| {
            Cause::invalid(format!(
                "the message has no type: set `type` on the source `{}` to say where the type is",
                self.queue
            ))
        })?;
        let id = match select("id", &self.id)?.or(description.id) {
            _ if is_replay => message.id().map(Vec::from),
            // Its client waits for it under that id.
            id if self.format == Format::Celery => id,
            id => id.as_deref().or(message.id()).map(|id| [self.queue.as_bytes(), b":", id].concat()),
        };
        let added = [
            (names::MESSAGE_ID, id),
            (names::MESSAGE_TYPES, Some(types)),
            (names::AGGREGATE, select("aggregate", &self.aggregate)?),
            (names::TENANT, select("tenant", &self.tenant)?),
            (names::SOURCE, Some(self.queue.clone().into())),
            (names::FORMAT, description.is_wrapped.then(|| self.format.name().into())),
            (names::BODY_POINTER, self.body.clone().map(Vec::from)),
        ];
        message.headers.extend(added.into_iter().filter_map(|(name, value)| Some((name, value?))));
        part_of(inner, self.body.as_deref())?;
        Ok(Reading { expansion, message })
    }
}

impl Selector {
    /// `None` if a pointer finds `null`.
    fn find(&self, message: &Message, json: &[u8]) -> Result<Option<Vec<u8>>, String> {
        let header = |name: &str| {
            let value = message.headers.get(name)?;
            value.bytes().map(Vec::from).or_else(|| Some(value.text()?.into_owned().into())).filter(|it| !it.is_empty())
        };
        match self {
            Self::Text(text) => Ok(Some(text.clone().into())),
            Self::Header(name) => {
                header(name).map(Some).ok_or_else(|| format!("the header `{name}` is missing, empty or not a string"))
            }
            Self::Pointer(pointer) => match json::value_at(json, pointer) {
                Ok(found) => Ok(found.map(Vec::from)),
                Err(problem) => Err(format!("the pointer `{pointer}` {problem}")),
            },
            Self::RoutingKey => header(names::SOURCE_ROUTING_KEY).map(Some).ok_or("the routing key is empty".into()),
        }
    }
}
