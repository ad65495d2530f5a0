//! Properties and headers, and all that is read from them: commands, failures, their copies and replays.

#![no_main]

use ackwell_messages::{
    HeaderValue, MAX_PROPERTIES_BYTES, Message, Route,
    command::Command,
    failure::{
        Attempt, Cause, Details, Failed,
        replay::{Edit, Replay, shown_headers},
    },
    names, text,
};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use uuid::Uuid;

/// Those that have a meaning, which random names would never hit.
const NAMES: [&str; 38] = [
    names::MESSAGE_ID,
    names::MESSAGE_TYPES,
    names::AGGREGATE,
    names::DELAY,
    names::DELIVER_AT,
    names::CORRELATION_ID,
    names::FAILURE_TOKEN,
    names::FAILED_QUEUE,
    names::TIME_OF_FAILURE,
    names::TIME_SENT,
    names::PROCESSING_ENDPOINT,
    names::UNIQUE_MESSAGE_ID,
    names::EXCEPTION_TYPE,
    names::EXCEPTION_MESSAGE,
    names::EXCEPTION_STACK_TRACE,
    "x-death",
    "MT-Reason",
    "MT-Fault-InputAddress",
    "MT-Fault-Timestamp",
    "MT-Fault-MessageType",
    "x-original-exchange",
    "x-original-routingKey",
    "x-exception-message",
    "x-exception-stacktrace",
    "rbs2-error-details",
    "rbs2-source-queue",
    "rbs2-msg-id",
    "rbs2-msg-type",
    "exception-type",
    "failed-at",
    "original-destination",
    "attempts",
    "sent-at",
    r"X-Message-Stamp-Symfony\Component\Messenger\Stamp\SentToFailureTransportStamp",
    r"X-Message-Stamp-Symfony\Component\Messenger\Stamp\ErrorDetailsStamp",
    r"X-Message-Stamp-Symfony\Component\Messenger\Stamp\RedeliveryStamp",
    "type",
    names::REPLAY_QUEUE,
];

/// A list of deaths with one entry, for the queue `q`.
const DEATHS: &[u8] = b"F\0\0\0\x0c\x05queueS\0\0\0\x01q";

const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;

/// The index of its name, its kind and its content.
type Header<'a> = (u8, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (Vec<Header>, u8, &[u8], &[u8])| {
    let (named, framework, content, encoded) = input;
    let mut message = Message::decode(Bytes::copy_from_slice(encoded), Bytes::new()).unwrap_or_default();
    put_in_body(&mut message, framework, content);
    for (name, kind, content) in named.into_iter().take(NAMES.len()) {
        let name = NAMES[usize::from(name) % NAMES.len()];
        let value = HeaderValue::new(kind, content).or(HeaderValue::new(b'S', content)).unwrap();
        message.headers.set_value(name.as_bytes(), value);
        assert_eq!(message.headers.get(name), Some(value));
    }
    assert_eq!(stored(&message), message);
    for (name, value) in message.headers.iter() {
        assert!(!value.to_string().contains('\0'));
        assert_eq!(unescaped(&text::identifier(name)), name);
    }
    as_command(&message);
    as_failure(&message);
});

/// EasyNetQ, Dramatiq and Symfony write a failure into the body, in a frame that random bytes would never hit.
fn put_in_body(message: &mut Message, framework: u8, content: &[u8]) {
    let (before, after) = match framework % 4 {
        1 => {
            message.properties.kind = Some("EasyNetQ.SystemMessages.Error, EasyNetQ".into());
            (r#"{"Queue":"q","Message":"{}","BasicProperties":{"Headers":{"h":"#, "}}}")
        }
        2 => {
            message.headers.set_value(b"x-death", HeaderValue::new(b'A', DEATHS).unwrap());
            let before = r#"{"queue_name":"q","actor_name":"a","args":[],"kwargs":{},"options":{"traceback":"#;
            (before, r#"},"message_id":"1","message_timestamp":1}"#)
        }
        3 => {
            message.headers.set_value(b"x-death", HeaderValue::new(b'A', DEATHS).unwrap());
            (r#"O:36:\"Symfony\\Component\\Messenger\\Envelope\":2:{s:6:\"stamps\";a:1:{"#, "}")
        }
        _ => ("", ""),
    };
    message.body = [before.as_bytes(), content, after.as_bytes()].concat().into();
}

fn stored(message: &Message) -> Message {
    Message::decode(message.encode_properties().into(), message.body.clone()).unwrap()
}

/// Undoes `text::identifier`, which shows that it gives different ids different texts.
fn unescaped(mut text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(first) = text.chars().next() {
        let code = text.strip_prefix(r"\x").and_then(|rest| rest.get(..2));
        let byte = code.and_then(|code| u8::from_str_radix(code, 16).ok().filter(|byte| format!("{byte:02X}") == code));
        if let Some(byte @ (0 | b'\\' | 0x80..)) = byte {
            bytes.push(byte);
            text = &text[4..];
        } else {
            bytes.extend(&text.as_bytes()[..first.len_utf8()]);
            text = &text[first.len_utf8()..];
        }
    }
    bytes
}

fn as_command(message: &Message) {
    let cause = match Command::decode(message) {
        Ok(command) => {
            assert!(!command.id.is_empty() && !command.types.is_empty());
            assert!(message.id().is_none_or(|id| unescaped(&command.id) == id));
            let mut texts = command.types.iter().chain([&command.id]).chain(&command.aggregate);
            assert!(texts.all(|text| !text.is_empty() && !text.contains('\0')));
            Cause::invalid("the handler failed")
        }
        Err(cause) => cause,
    };
    let copy = Failed { queue: "commands", endpoint: "fleet", machine: "host", at: NOW, cause: &cause }.copy(message);
    assert!(copy.encode_properties().len() <= MAX_PROPERTIES_BYTES);
    let copy = stored(&copy);
    let details = Details::read(&copy, "error");
    assert_eq!((details.queue.as_deref(), details.failed_at), (Some("commands"), Some(NOW)));
    assert_eq!((&*details.exception_type, &*details.exception_message), (&*cause.kind, &*cause.message));
    assert!(message.id().is_none_or(|id| copy.id() == Some(id)));
}

fn as_failure(message: &Message) {
    let attempt = Attempt::read(message, "error", NOW);
    assert!(!attempt.message_id.is_empty() && !attempt.message_id.contains('\0') && !attempt.summary.contains('\0'));

    let mut redelivered = message.clone();
    redelivered.headers.set(names::DELIVERY_COUNT, "1");
    let again = Attempt::read(&redelivered, "error", NOW);
    assert_eq!((again.failure, again.key), (attempt.failure, attempt.key));

    let replay = Replay { id: Uuid::max(), failure: attempt.failure, error_queue: "error", user: None };
    let replayed = stored(&replay.unchanged(message, Route::queue("q")).message);
    assert_eq!(Attempt::read(&replayed, "error", NOW).failure, attempt.failure);

    // Headers that come back from the editor as they were shown keep their types and bytes.
    let edited = |headers| replay.edited(message, &Edit { body: None, headers }, Route::queue("q"));
    assert_eq!(edited(Some(shown_headers(&message.headers))), edited(None));
}
