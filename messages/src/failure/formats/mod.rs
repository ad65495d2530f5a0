//! The forms in which frameworks write a failed message. Each has a module, and a place in [`FORMATS`].

mod dead_letter;
mod details;
mod dramatiq;
mod easynetq;
mod headline;
mod mass_transit;
mod nservicebus;
mod php;
mod rebus;
mod spring;
mod symfony;
mod wolverine;

use std::borrow::Cow;

use chrono::{DateTime, SubsecRound, Utc};
use uuid::Uuid;

pub use self::details::Details;
pub(super) use self::{dead_letter::DEATHS, details::time_in};
use crate::{Message, names, text, time};

/// The first that reads a message is its format. Any message can have been a dead letter once, so those come last.
const FORMATS: [&dyn Format; 9] = [
    &nservicebus::NServiceBus,
    &mass_transit::MassTransit,
    &easynetq::EasyNetQ,
    &rebus::Rebus,
    &spring::Spring,
    &wolverine::Wolverine,
    &symfony::Symfony,
    &dramatiq::Dramatiq,
    &dead_letter::DeadLetter,
];

/// A header cannot be much longer than this, but text in a body can.
const MAX_TEXT_BYTES: usize = 32_768;

/// The last second of the year 9999.
const MAX_TIMESTAMP: i64 = 253_402_300_799;

/// One framework's way to write a failed message.
pub(super) trait Format {
    /// What the message says of its failure, if it has this format. Whether it has does not depend on `source`.
    fn read<'a>(&self, message: &'a Message, source: &str) -> Option<Details<'a>>;

    /// Whether [`Format::read`] looks at the body. Only [`Details::BODY_START_BYTES`] of it need be at hand.
    fn reads_body(&self, _message: &Message) -> bool {
        false
    }

    /// The message that failed, if the framework has put it inside another.
    fn unwrapped(&self, _failed: &Message) -> Option<Message> {
        None
    }

    /// The id, type, body and marks that stay the same over all attempts, if those of the message itself do not.
    fn stable(&self, failed: &Message) -> Option<Message> {
        self.unwrapped(failed)
    }

    /// The routing key under which a replay should reach its queue, if that matters.
    fn routing_key(&self, failed: &Message) -> Option<String> {
        dead_letter::routing_key(&failed.headers)
    }

    /// The last step of a replay: removes the framework's record of the failure and its count of retries.
    fn reset(&self, _replay: &mut Message, _sending: Sending<'_>) {}
}

/// What a format may need to know of a replay.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sending<'a> {
    /// The replay's id, which has the time at which it was made.
    pub id: Uuid,
    /// Whether it is an edit, which takes `id` as its message id.
    pub is_edit: bool,
    /// Where it goes, unless that is an exchange.
    pub queue: Option<&'a str>,
}

/// The format of any message, and what that format reads in it.
pub(super) fn read<'a>(message: &'a Message, source: &str) -> (&'static dyn Format, Details<'a>) {
    let found = FORMATS.into_iter().find_map(|format| Some((format, format.read(message, source)?)));
    let (format, mut details) = found.unwrap_or((FORMATS[0], nservicebus::details(&message.headers)));
    let queue_name = || Some(details.queue.as_ref()?.split('@').next()?.to_owned().into());
    details.endpoint = details.endpoint.take().or_else(queue_name);
    (format, details)
}

/// Whether any format would look at this message's body.
pub(super) fn reads_body(message: &Message) -> bool {
    message.headers.text(names::FAILED_QUEUE).is_none() && FORMATS.iter().any(|format| format.reads_body(message))
}

/// A time in seconds since 1970, if PostgreSQL can store it.
pub(super) fn timestamp(seconds: i64) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(seconds, 0).filter(|_| (0..=MAX_TIMESTAMP).contains(&seconds))
}

fn timestamp_millis(millis: i64) -> Option<DateTime<Utc>> {
    timestamp(millis.div_euclid(1000)).and(DateTime::from_timestamp_millis(millis))
}

/// A time, as exact as PostgreSQL keeps it.
pub(super) fn parse_time(text: &str) -> Option<DateTime<Utc>> {
    Some(time::parse(text).ok()?.trunc_subsecs(6))
}

/// Text out of a body, made storable and cut to a length that a list can show. Empty text counts as absent.
fn shown(text: impl AsRef<[u8]>) -> Option<Cow<'static, str>> {
    let bytes = text.as_ref();
    // A character has at most four bytes, so one that is cut here lies beyond the final cut.
    let text = text::storable(&bytes[..bytes.len().min(MAX_TEXT_BYTES + 4)]);
    (!text.is_empty()).then(|| text::truncate(&text, MAX_TEXT_BYTES).to_owned().into())
}

/// The class and the text in `Shop.NoCard: text`, which is how .NET, Java and Python name an exception.
fn class_and_text(line: &str) -> Option<(&str, &str)> {
    let (class, text) = line.split_once(": ").unwrap_or((line.trim_end(), ""));
    // .NET puts some exceptions' error code after the class, as in `SqlException (0x80131904)`.
    let class = class.split_once(" (").filter(|(_, code)| code.ends_with(')')).map_or(class, |(class, _)| class);
    (!class.is_empty() && !class.contains(char::is_whitespace)).then_some((class, text.trim()))
}

/// The cause in an exception as .NET prints it: the class and the text, then inner exceptions and frames.
fn dotnet_exception(printed: &str) -> Details<'static> {
    let ends = [" ---> ", "\n   "].into_iter().filter_map(|mark| printed.find(mark));
    let head = printed[..ends.min().unwrap_or(printed.len())].trim_end();
    let (class, text) = class_and_text(head).unwrap_or(("", head));
    Details {
        exception_type: shown(class).unwrap_or_default(),
        exception_message: shown(text).unwrap_or_default(),
        stack_trace: shown(printed),
        ..Details::default()
    }
}

fn remove_headers(message: &mut Message, names: &[&str]) {
    message.headers.retain(|name| names.iter().all(|removed| removed.as_bytes() != name));
}

#[cfg(test)]
mod tests;
