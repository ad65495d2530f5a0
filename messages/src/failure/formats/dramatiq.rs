//! Dramatiq's `QUEUE.XQ`: dead letters with their id, retries and traceback in a JSON body.
//!
//! A Dramatiq worker retries by publishing a new message with no headers. So the marks of a replay also travel in the
//! body's `options`, which the worker keeps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use super::{
    DEATHS, Details, Format, MAX_TEXT_BYTES, Sending, class_and_text, dead_letter, headline::headline, shown,
    timestamp_millis,
};
use crate::{
    Message,
    names::{self, REPLAY_ID},
};

/// The option that has the marks.
const MARKS_OPTION: &str = "ackwell";
const MARKS: [&str; 3] = [names::UNIQUE_MESSAGE_ID, names::EDIT_OF, REPLAY_ID];

/// The fields are in Dramatiq's order. Arguments stay as they were written, so that no number loses digits.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Body {
    queue_name: String,
    actor_name: String,
    args: Box<RawValue>,
    kwargs: Box<RawValue>,
    options: BTreeMap<String, Box<RawValue>>,
    message_id: String,
    message_timestamp: i64,
}

impl Body {
    fn of(message: &Message) -> Option<Self> {
        serde_json::from_slice(&message.body).ok()
    }

    fn option<'a, T: Deserialize<'a>>(&'a self, name: &str) -> Option<T> {
        serde_json::from_str(self.options.get(name)?.get()).ok()
    }
}

pub(super) struct Dramatiq;

impl Format for Dramatiq {
    fn reads_body(&self, message: &Message) -> bool {
        message.body.starts_with(br#"{"queue_name":"#) && message.headers.get(DEATHS).is_some()
    }

    fn read<'a>(&self, message: &'a Message, _: &str) -> Option<Details<'a>> {
        let body = self.reads_body(message).then(|| Body::of(message))??;
        let mut details = dead_letter::details(&message.headers)?;
        // A delayed message waits in `QUEUE.DQ`, and a replay is not delayed.
        details.queue = details.queue.and_then(|queue| shown(queue.strip_suffix(".DQ").unwrap_or(&queue)));
        details.sent_at = timestamp_millis(body.message_timestamp);
        details.message_id = shown(&body.message_id);
        details.message_type = shown(&body.actor_name).map(Into::into);
        if let Some(trace) = body.option::<String>("traceback") {
            // Python names the exception at the end.
            let end = &trace[trace.floor_char_boundary(trace.len().saturating_sub(MAX_TEXT_BYTES))..];
            if let Some((class, text)) = headline(end).and_then(class_and_text) {
                details.exception_type = shown(class).unwrap_or_default();
                details.exception_message = shown(text).unwrap_or_default();
            }
            details.stack_trace = shown(trace);
        }
        Some(details)
    }

    fn stable(&self, failed: &Message) -> Option<Message> {
        let body = Body::of(failed)?;
        // A retry writes the JSON afresh, so an edit's spacing and escapes do not survive it.
        let arguments =
            [&body.args, &body.kwargs].map(|raw| match serde_json::from_str::<serde_json::Value>(raw.get()) {
                Ok(value) => value.to_string(),
                Err(_) => raw.get().to_owned(),
            });
        let mut stable = Message { body: arguments.concat().into(), ..Message::default() };
        let marks: BTreeMap<String, String> = body.option(MARKS_OPTION).unwrap_or_default();
        stable.headers.extend(MARKS.into_iter().filter_map(|name| Some((name, marks.get(name)?))));
        Some(stable)
    }

    /// Dramatiq's queues name the key for their dead letters themselves.
    fn routing_key(&self, _: &Message) -> Option<String> {
        None
    }

    fn reset(&self, replay: &mut Message, sending: Sending<'_>) {
        let Some(mut body) = Body::of(replay) else { return };
        body.options.retain(|name, _| !["retries", "traceback", "requeue_timestamp", "eta"].contains(&name.as_str()));
        let marks: BTreeMap<_, _> = MARKS.iter().filter_map(|name| Some((name, replay.headers.text(name)?))).collect();
        body.options.extend(to_raw_value(&marks).map(|marks| (MARKS_OPTION.to_owned(), marks)));
        // Retries go to the queue that the body names.
        if let Some(queue) = sending.queue {
            body.queue_name = queue.to_owned();
        }
        // An actor with `max_age` would refuse a message that kept its first time.
        if let Some((seconds, nanos)) = sending.id.get_timestamp().map(|time| time.to_unix()) {
            body.message_timestamp = (seconds * 1000 + u64::from(nanos / 1_000_000)).cast_signed();
        }
        if sending.is_edit {
            body.message_id = sending.id.to_string();
        }
        if let Ok(written) = serde_json::to_vec(&body) {
            replay.body = written.into();
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::{super::tests::*, *};
    use crate::Route;

    const TRACE: &str = "Traceback (most recent call last):\n  File \"shop.py\", line 8, in charge\n    go()\n";

    pub fn sent() -> Message {
        let body = r#"{"queue_name":"billing","actor_name":"charge","args":[100000000000000000001],"kwargs":{"a":1.1},
            "options":{"max_retries":1},"message_id":"m-1","message_timestamp":1798700988185}"#;
        Message { body: body.into(), ..Message::default() }
    }

    /// A worker publishes its retry with no headers and no id, and rejects that when it fails too.
    fn fail_with(message: &Message, exception: &str) -> Message {
        let mut body = Body::of(message).unwrap();
        let added = [("retries", json!(1)), ("traceback", json!(format!("{TRACE}{exception}\n"))), ("eta", json!(5))];
        body.options.extend(added.map(|(name, value)| (name.to_owned(), to_raw_value(&value).unwrap())));
        died(Message { body: serde_json::to_vec(&body).unwrap().into(), ..Message::default() }, "billing", "rejected")
    }

    pub fn fail(message: Message) -> Message {
        fail_with(&message, "shop.NoCard: no card")
    }

    #[test]
    fn the_cause_is_in_the_traceback_if_there_was_a_retry() {
        for (failed, expected) in [
            (fail(sent()), ("shop.NoCard", "no card")),
            (fail_with(&sent(), "KeyError"), ("KeyError", "")),
            (fail_with(&sent(), "E: a\0b"), ("E", r"a\x00b")),
            (died(sent(), "billing", "rejected"), ("RabbitMQ.DeadLetter", "a consumer rejected it (rejected)")),
            (died(sent(), "billing.DQ", "rejected"), ("RabbitMQ.DeadLetter", "a consumer rejected it (rejected)")),
        ] {
            let details = Details::read(&failed, "billing.XQ");
            assert_eq!((cause(&details), details.queue.as_deref()), (expected, Some("billing")));
            assert_eq!((details.message_id.as_deref(), details.message_type.as_deref()), (Some("m-1"), Some("charge")));
            assert_eq!(details.sent_at.map(|at| at.timestamp_millis()), Some(1_798_700_988_185));
        }
    }

    #[test]
    fn a_replay_starts_afresh_in_the_queue_that_it_goes_to_and_keeps_its_arguments() {
        let failed = fail(sent());
        let replay = replay_of(&failed);
        let sent = replay.unchanged(&failed, Route::queue("other")).message;
        assert!(str::from_utf8(&sent.body).unwrap().contains(r#""args":[100000000000000000001],"kwargs":{"a":1.1}"#));
        let body: Value = serde_json::from_slice(&sent.body).unwrap();
        let marks = json!({names::UNIQUE_MESSAGE_ID: replay.failure, REPLAY_ID: replay.id});
        assert_eq!(body["options"], json!({"max_retries": 1, "ackwell": marks}));
        assert_eq!([&body["queue_name"], &body["message_id"]], ["other", "m-1"]);
        let age = chrono::Utc::now().timestamp_millis() - body["message_timestamp"].as_i64().unwrap();
        assert!((0..60_000).contains(&age), "{age}");
    }

    #[test]
    fn an_edit_has_its_new_id_in_the_body() {
        let failed = fail(sent());
        let edit = edited(&failed, &str::from_utf8(&failed.body).unwrap().replace("1.1", "2")).message;
        let body = Body::of(&edit).unwrap();
        assert_eq!((body.kwargs.get(), body.option::<u8>("retries")), (r#"{"a":2}"#, None));
        assert_eq!(Some(body.message_id.as_bytes()), edit.id());
    }
}
