//! Turns a failed message back into one to send.

use std::collections::BTreeMap;

use bytes::Bytes;
use uuid::Uuid;

use super::{
    Details,
    credentials::{self, MASK},
    formats::{self, DEATHS, Sending, time_in},
    is_failure_header,
};
use crate::{
    Headers, Message, Outgoing, Route,
    names::{self, REPLAY_ID},
    text,
};

/// Headers that an edit cannot change: ServiceControl's list, the token of a failed command, and its place in a batch.
pub const LOCKED_HEADERS: [&str; 26] = [
    names::MESSAGE_ID,
    "NServiceBus.SagaId",
    names::CORRELATION_ID,
    "NServiceBus.ControlMessage",
    "NServiceBus.OriginatingSagaId",
    names::RELATED_TO,
    names::CONVERSATION_ID,
    names::MESSAGE_INTENT,
    "NServiceBus.Version",
    "NServiceBus.IsSagaTimeoutMessage",
    "NServiceBus.IsDeferredMessage",
    "NServiceBus.Retries",
    "NServiceBus.Retries.Timestamp",
    "NServiceBus.FLRetries",
    "NServiceBus.ProcessingStarted",
    "NServiceBus.ProcessingEnded",
    names::EXCEPTION_TYPE,
    "NServiceBus.ExceptionInfo.HelpLink",
    names::EXCEPTION_MESSAGE,
    "NServiceBus.ExceptionInfo.Source",
    names::EXCEPTION_STACK_TRACE,
    names::TIME_OF_FAILURE,
    names::FAILED_QUEUE,
    names::FAILURE_TOKEN,
    names::BATCH,
    names::BATCH_MEMBER,
];

/// Where a failed message goes back to, if it says. `source` is the queue that it was taken from.
pub fn origin(message: &Message, source: &str) -> Option<Route> {
    match message.headers.text(names::EXCHANGE) {
        Some(exchange) => Some(Route::event(exchange, message.headers.text(names::ROUTING_KEY).unwrap_or_default())),
        None => {
            let Details { queue, published_to, .. } = formats::read(message, source).1;
            let to_exchange = |(exchange, key)| Route { mandatory: true, ..Route::event(exchange, key) };
            queue.map(Route::queue).or_else(|| published_to.map(to_exchange))
        }
    }
}

/// Sends a replay to a queue under the routing key that it had, through `exchange`, which routes by the header
/// [`names::REPLAY_QUEUE`] alone. The default exchange would put the queue's name in the key's place, and a dead-letter
/// exchange that routes by key would then drop the message when it fails again.
pub fn keep_routing_key(replay: &mut Outgoing, failed: &Message, exchange: &str) {
    if !replay.route.exchange.is_empty() {
        return;
    }
    let Some(key) = formats::read(failed, "").0.routing_key(failed) else { return };
    if key != replay.route.routing_key {
        let headers = &mut replay.message.headers;
        headers.set(names::REPLAY_QUEUE, &replay.route.routing_key);
        if let Some(further_keys) = failed.headers.get("CC") {
            headers.set_value(b"CC", further_keys);
        }
        replay.route = Route { exchange: exchange.to_owned(), routing_key: key, mandatory: true };
    }
}

/// An operator's changes to a failed message. What is `None` stays as it is.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// The new body. It is compressed as the old one was.
    pub body: Option<Bytes>,
    /// All headers, as text. One whose text is unchanged, or is still masked, keeps its type and bytes.
    pub headers: Option<BTreeMap<String, String>>,
}

/// An edit that cannot be made.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    /// It changes one of [`LOCKED_HEADERS`].
    #[error("the header `{0}` is locked: send it unchanged, or leave it out")]
    Locked(String),
    /// AMQP has no room for a header's name.
    #[error("the header name `{0}…` is longer than 255 bytes")]
    LongName(String),
}

/// One replay of one failure.
#[derive(Clone, Copy, Debug)]
pub struct Replay<'a> {
    /// This replay's id, which an edit takes as its message id.
    pub id: Uuid,
    /// The failure's id.
    pub failure: Uuid,
    /// Where the endpoint reports success.
    pub error_queue: &'a str,
    /// The broker user that publishes it.
    pub user: Option<&'a str>,
}

impl Replay<'_> {
    /// The message as it was before it failed, marked so that its success or next failure can be told.
    ///
    /// An event of the fleet's own is not marked: each subscriber that fails on it has a failure of its own.
    pub fn unchanged(&self, failed: &Message, route: Route) -> Outgoing {
        let (format, details) = formats::read(failed, "");
        let mut message = self.cleaned(format.unwrapped(failed).unwrap_or_else(|| failed.clone()), false);
        let (failure, replay) = (self.failure.to_string(), self.id.to_string());
        // NServiceBus takes no message without this property.
        if message.properties.message_id.as_ref().is_none_or(Bytes::is_empty) {
            let id = details.message_id.as_deref().map(str::as_bytes).or(failed.id());
            message.properties.message_id = Some(Bytes::copy_from_slice(id.unwrap_or(failure.as_bytes())));
        }
        if route.exchange.is_empty() || route.mandatory {
            let undated = time_in(&failed.headers, names::TIME_OF_FAILURE).is_none();
            let marks = [(names::UNIQUE_MESSAGE_ID, &*failure), (names::ACKNOWLEDGEMENT_QUEUE, self.error_queue)];
            let needs_id = undated || failed.headers.get(REPLAY_ID).is_some();
            message.headers.extend(marks.into_iter().chain(needs_id.then_some((REPLAY_ID, &*replay))));
        }
        format.reset(&mut message, self.sending(false, &route));
        Outgoing { route, message }
    }

    /// The edited message under a new id, so that nobody takes it for a duplicate.
    pub fn edited(&self, failed: &Message, edit: &Edit, route: Route) -> Result<Outgoing, EditError> {
        let format = formats::read(failed, "").0;
        let mut message = failed.clone();
        if let Some(wanted) = &edit.headers {
            edit_headers(&mut message.headers, wanted)?;
        }
        // Where the failed message is a wrapper, the new body is either an edited wrapper or the body to put inside.
        let rewrapped = edit.body.clone().and_then(|body| format.unwrapped(&Message { body, ..message.clone() }));
        let mut message = rewrapped.unwrap_or_else(|| {
            let mut message = format.unwrapped(&message).unwrap_or(message);
            if let Some(body) = &edit.body {
                message.replace_body(body.clone());
            }
            message
        });
        let original = format.unwrapped(failed);
        let changed = |name| message.headers.get(name) != original.as_ref().unwrap_or(failed).headers.get(name);
        if let Some(name) = LOCKED_HEADERS.into_iter().find(|name| original.is_some() && changed(name)) {
            return Err(EditError::Locked(name.to_owned()));
        }
        // Clients that know nothing of NServiceBus read the properties.
        if changed(names::CONTENT_TYPE) {
            message.properties.content_type = message.header_or(names::CONTENT_TYPE, &None).map(Bytes::copy_from_slice);
        }
        let new_delay = changed(names::DELAY);
        let mut message = self.cleaned(message, new_delay);
        let id = self.id.to_string();
        message.headers.extend([
            (names::MESSAGE_ID, &*id),
            (names::EDIT_OF, &self.failure.to_string()),
            (names::ACKNOWLEDGEMENT_QUEUE, self.error_queue),
        ]);
        message.properties.message_id = Some(id.into());
        format.reset(&mut message, self.sending(true, &route));
        Ok(Outgoing { route, message })
    }

    fn sending<'r>(&self, is_edit: bool, route: &'r Route) -> Sending<'r> {
        Sending { id: self.id, is_edit, queue: route.queue_name().map(String::as_str) }
    }

    /// The broker refuses a message that names another user than the one who publishes it.
    fn cleaned(&self, message: Message, keep_delay: bool) -> Message {
        let mut message = without_traces(message, keep_delay);
        message.properties.user_id.take_if(|user| self.user.is_none_or(|own| own.as_bytes() != &user[..]));
        message
    }
}

/// Takes off the last failure's traces, and what would make the broker drop or copy the message.
pub(crate) fn without_traces(mut message: Message, keep_delay: bool) -> Message {
    let dead_lettered = message.headers.get(DEATHS).is_some();
    message.headers.retain(|name| {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        let is = |known: &[&str]| known.iter().any(|known| names::matches(name, known));
        !(is_failure_header(name)
            || is_delivery_count(name)
            || starts(&[names::EDIT_OF, "MT-Fault-"])
            || is(&[names::UNIQUE_MESSAGE_ID, names::ACKNOWLEDGEMENT_QUEUE, names::EXCHANGE, names::ROUTING_KEY])
            || is(&[REPLAY_ID, names::REPLAY_QUEUE, DEATHS, "MT-Reason", "MT-Redelivery-Count", "CC", "BCC"])
            || (dead_lettered && starts(&["x-first-death-", "x-last-death-"]))
            || (!keep_delay && is(&[names::DELAY])))
    });
    message.properties.expiration = None;
    message
}

/// Whether a queue adds this header when it delivers a message again.
pub fn is_delivery_count(name: &[u8]) -> bool {
    name == names::DELIVERY_COUNT.as_bytes() || name == b"x-acquired-count"
}

/// Headers as people see and edit them.
pub fn shown_headers(headers: &Headers) -> BTreeMap<String, String> {
    let mut shown = BTreeMap::new();
    for (name, value) in headers.iter() {
        shown.entry(text::storable(name).into_owned()).or_insert_with(|| value.to_string());
    }
    shown
}

fn edit_headers(headers: &mut Headers, wanted: &BTreeMap<String, String>) -> Result<(), EditError> {
    let shown = shown_headers(headers);
    let mut wanted = wanted.clone();
    for (name, value) in headers.iter().filter(|(name, value)| credentials::is_credential(name, *value)) {
        if let Some(text) = wanted.get_mut(&*text::storable(name)).filter(|text| *text == MASK) {
            *text = value.to_string();
        }
    }
    let changes: Vec<_> = wanted.iter().filter(|(name, value)| shown.get(*name) != Some(*value)).collect();
    for (name, _) in &changes {
        if LOCKED_HEADERS.contains(&name.as_str()) {
            return Err(EditError::Locked((*name).clone()));
        } else if name.len() > 255 {
            return Err(EditError::LongName(text::truncate(name, 40).to_owned()));
        }
    }
    headers.retain(|name| {
        let name = text::storable(name);
        LOCKED_HEADERS.contains(&&*name) || wanted.get(&*name) == shown.get(&*name)
    });
    headers.extend(changes.into_iter().map(|(name, value)| (name.as_str(), value)));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HeaderValue;

    const REPLAY: Replay<'_> = Replay { id: Uuid::max(), failure: Uuid::nil(), error_queue: "error", user: Some("me") };

    fn failed(extra: &[&str]) -> Message {
        let mut message = Message::json("1", "A", "body");
        message.headers.extend([(names::FAILED_QUEUE, "Sales"), (names::TIME_OF_FAILURE, "2026-03-01T00:00:00Z")]);
        message.headers.extend(extra.iter().map(|name| (*name, "x")));
        message
    }

    #[test]
    fn a_replay_loses_what_would_harm_it_and_gains_two_marks() {
        let mut message =
            failed(&["NServiceBus.Retries", names::EDIT_OF, names::DELIVERY_COUNT, "Ackwell-Delay", "CC"]);
        message.headers.extend([(DEATHS, "x"), ("x-first-death-queue", "x"), (names::FAILURE_TOKEN, "kept")]);
        message.properties.expiration = Some("1".into());
        message.properties.user_id = Some("another".into());
        let mut expected = Message::json("1", "A", "body");
        expected.headers.extend([
            (names::FAILURE_TOKEN, "kept"),
            (names::UNIQUE_MESSAGE_ID, &Uuid::nil().to_string()),
            (names::ACKNOWLEDGEMENT_QUEUE, "error"),
        ]);
        assert_eq!(REPLAY.unchanged(&message, Route::queue("Sales")).message, expected);
        message.properties.user_id = Some("me".into());
        assert_eq!(REPLAY.unchanged(&message, Route::queue("Sales")).message.properties.user_id, Some("me".into()));
    }

    #[test]
    fn an_event_goes_back_to_its_exchange_as_it_was() {
        let message = failed(&[names::EXCHANGE, names::ROUTING_KEY, names::UNIQUE_MESSAGE_ID]);
        let sent = REPLAY.unchanged(&message, origin(&message, "error").unwrap());
        assert_eq!(sent, Outgoing { route: Route::event("x", "x"), message: Message::json("1", "A", "body") });
    }

    #[test]
    fn an_edit_changes_only_what_differs_and_cannot_touch_locked_headers() {
        let mut message = failed(&["dropped", "changed", names::FAILURE_TOKEN, names::UNIQUE_MESSAGE_ID]);
        message.headers.set_value(b"n\xFF", HeaderValue::new(b'B', &[7]).unwrap());
        let mut wanted = shown_headers(&message.headers);
        wanted.retain(|name, _| name != "dropped" && name != names::FAILURE_TOKEN);
        wanted.insert("changed".into(), "y".into());
        let edit = |wanted| REPLAY.edited(&message, &Edit { body: None, headers: Some(wanted) }, Route::queue("q"));

        let sent = edit(wanted.clone()).unwrap().message;
        let texts =
            ["dropped", "changed", names::FAILURE_TOKEN, names::UNIQUE_MESSAGE_ID].map(|n| sent.headers.text(n));
        assert_eq!(texts, [None, Some("y".into()), Some("x".into()), None]);
        assert!(sent.headers.iter().any(|(name, value)| name == b"n\xFF" && value.kind() == b'B'));
        assert_eq!((sent.id(), &sent.body), (Some(Uuid::max().to_string().as_bytes()), &message.body));

        wanted.insert(names::FAILED_QUEUE.into(), "Other".into());
        assert_eq!(edit(wanted), Err(EditError::Locked(names::FAILED_QUEUE.into())));
    }
}
