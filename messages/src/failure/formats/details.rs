//! Where, when and why a message failed, in whichever format the message says so.

use std::borrow::Cow;

use chrono::{DateTime, Utc};

use super::headline::headline;
use crate::{Headers, Message, names, text, type_name};

/// What a failed message says about its failure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Details<'a> {
    /// The queue where it failed.
    pub queue: Option<Cow<'a, str>>,
    /// The exchange and the routing key by which it came, if it names those and no queue.
    pub published_to: Option<(Cow<'a, str>, Cow<'a, str>)>,
    /// The endpoint that failed to handle it.
    pub endpoint: Option<Cow<'a, str>>,
    /// That endpoint's machine.
    pub host: Option<Cow<'a, str>>,
    /// When it failed.
    pub failed_at: Option<DateTime<Utc>>,
    /// When it was first sent.
    pub sent_at: Option<DateTime<Utc>>,
    /// Its id, if the format has that where [`Message::id`] does not look.
    pub message_id: Option<Cow<'a, str>>,
    /// The full name of its most derived type.
    pub message_type: Option<String>,
    /// The kind of error. Never empty.
    pub exception_type: Cow<'a, str>,
    /// The error's text.
    pub exception_message: Cow<'a, str>,
    /// The stack trace.
    pub stack_trace: Option<Cow<'a, str>>,
}

impl<'a> Details<'a> {
    /// How much of a body [`Details::needs_body`] looks at.
    pub const BODY_START_BYTES: usize = 64;

    /// Whether reading this message takes its whole body. Any other reads the same with no body at all.
    pub fn needs_body(message: &Message) -> bool {
        super::reads_body(message)
    }

    /// Reads any message. `source` is the error or dead-letter queue that it was taken from.
    pub fn read(message: &'a Message, source: &str) -> Self {
        super::read(message, source).1.completed(message, source)
    }

    /// Fills in what the format left open.
    pub(in crate::failure) fn completed(self, message: &'a Message, source: &str) -> Self {
        let (mut details, headers) = (self, &message.headers);
        if details.exception_type.is_empty() {
            details.exception_type = "Ackwell.UnknownFailure".into();
            if details.exception_message.is_empty() {
                details.exception_message =
                    format!("it arrived in `{source}` without the reason for its failure").into();
            }
        }
        let exchange = || details.published_to.as_ref().map(|(exchange, _)| exchange.clone());
        details.endpoint = details.endpoint.take().or_else(exchange);
        let stamp = || super::timestamp(message.properties.timestamp?.try_into().ok()?);
        details.sent_at = details.sent_at.or_else(|| time_in(headers, names::TIME_SENT)).or_else(stamp);
        let types = details.message_type.take().map(Cow::Owned).or_else(|| message.types().map(text::storable));
        let types = types.or_else(|| headers.text("MT-Fault-MessageType"));
        details.message_type = types.and_then(|types| type_name::full_names(&types).next().map(str::to_owned));
        details
    }

    /// The same details, free of their message.
    pub fn into_owned(self) -> Details<'static> {
        let owned = |text: Cow<'_, str>| -> Cow<'static, str> { text.into_owned().into() };
        Details {
            queue: self.queue.map(owned),
            published_to: self.published_to.map(|(exchange, key)| (owned(exchange), owned(key))),
            endpoint: self.endpoint.map(owned),
            host: self.host.map(owned),
            failed_at: self.failed_at,
            sent_at: self.sent_at,
            message_id: self.message_id.map(owned),
            message_type: self.message_type,
            exception_type: owned(self.exception_type),
            exception_message: owned(self.exception_message),
            stack_trace: self.stack_trace.map(owned),
        }
    }

    /// The line that names the exception, if the error's text is a trace or is cut out of one.
    pub(in crate::failure) fn headline(&self) -> Option<&str> {
        let message = &*self.exception_message;
        // A program's text is the end of what it printed, and the stack trace has more of that.
        let is_programs = ["Ackwell.Exit", "Ackwell.Signal"].iter().any(|kind| self.exception_type.starts_with(kind));
        let printed = self.stack_trace.as_deref().filter(|_| is_programs);
        printed.and_then(headline).or_else(|| headline(message))
    }

    /// The error in a few words.
    pub fn summary(&self) -> &str {
        text::truncate(self.headline().unwrap_or(&self.exception_message), 300)
    }
}

/// A header's time, as exact as PostgreSQL keeps it.
pub(in crate::failure) fn time_in(headers: &Headers, name: &str) -> Option<DateTime<Utc>> {
    super::parse_time(&headers.text(name)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(headers: &[(&str, &str)]) -> Message {
        let mut message = Message::default();
        message.headers.extend(headers.iter().copied());
        message
    }

    #[test]
    fn the_origin_comes_from_whichever_header_has_it() {
        let address = |address| vec![("MT-Reason", "fault"), ("MT-Fault-InputAddress", address)];
        for (headers, source, queue, endpoint) in [
            (vec![(names::FAILED_QUEUE, "Sales@box")], "error", Some("Sales@box"), Some("Sales")),
            (address("rabbitmq://host/vhost/orders?bind=true"), "errors", Some("orders"), Some("orders")),
            (address("rabbitmq://host/a%20b"), "a b_error", Some("a b"), Some("a b")),
            (vec![("MT-Reason", "dead-letter")], "orders_skipped", Some("orders"), Some("orders")),
            (vec![(super::super::DEATHS, "not an array")], "error", None, None),
            (vec![], "orders_error", None, None),
        ] {
            let message = with(&headers);
            let details = Details::read(&message, source);
            assert_eq!((details.queue.as_deref(), details.endpoint.as_deref()), (queue, endpoint), "{headers:?}");
            assert!(!details.exception_type.is_empty());
        }
    }

    #[test]
    fn a_time_that_cannot_be_read_is_no_time() {
        let mut message = with(&[(names::TIME_OF_FAILURE, "01.03.2026")]);
        message.properties.timestamp = Some(1_700_000_000_000_000);
        let details = Details::read(&message, "error");
        assert_eq!((details.failed_at, details.sent_at), (None, None));
    }
}
