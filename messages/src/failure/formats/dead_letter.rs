//! RabbitMQ's own dead-lettering.

use super::{Details, Format, timestamp};
use crate::{HeaderValue, Headers, Message};

pub(in crate::failure) const DEATHS: &str = "x-death";

pub(super) struct DeadLetter;

impl Format for DeadLetter {
    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        details(&message.headers)
    }
}

fn field<'a>(death: HeaderValue<'a>, name: &str) -> Option<HeaderValue<'a>> {
    death.entries().find(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value)
}

/// The entry of `x-death` for the queue where the message failed. The broker lists them newest first.
///
/// In a retry loop a message is rejected in its work queue and then expires in a wait queue, so the newest death that
/// a consumer caused counts before any other.
fn death(headers: &Headers) -> Option<HeaderValue<'_>> {
    let deaths = headers.get(DEATHS)?;
    let by_consumer = |death: &HeaderValue<'_>| {
        matches!(field(*death, "reason").and_then(HeaderValue::bytes), Some(b"rejected" | b"delivery_limit"))
    };
    deaths.items().find(by_consumer).or_else(|| deaths.items().next())
}

/// The routing key with which a dead letter had reached the queue where it failed.
pub(super) fn routing_key(headers: &Headers) -> Option<String> {
    let key = field(death(headers)?, "routing-keys")?.items().next()?.bytes()?;
    str::from_utf8(key).ok().map(str::to_owned)
}

/// Every queue in which the message has died, newest first.
pub(super) fn queues(headers: &Headers) -> impl Iterator<Item = &str> {
    let deaths = headers.get(DEATHS).into_iter().flat_map(HeaderValue::items);
    deaths.filter_map(|death| str::from_utf8(field(death, "queue")?.bytes()?).ok())
}

pub(super) fn details(headers: &Headers) -> Option<Details<'_>> {
    let death = death(headers)?;
    let field = |name| field(death, name);
    let queue = field("queue")?.text().filter(|queue| !queue.is_empty())?;
    let reason = field("reason").and_then(|reason| reason.text()).unwrap_or_default();
    let why = match &*reason {
        "rejected" => "a consumer rejected it",
        "expired" => "it expired in its queue",
        "maxlen" => "its queue was full",
        "delivery_limit" => "it reached its queue's delivery limit",
        _ => "the broker dead-lettered it",
    };
    Some(Details {
        queue: Some(queue),
        failed_at: field("time").and_then(|time| timestamp(time.integer()?)),
        exception_type: "RabbitMQ.DeadLetter".into(),
        exception_message: format!("{why} ({reason})").into(),
        ..Details::default()
    })
}
