//! Messages as each kind of source reads them, and the answers that follow from Celery's.

#![no_main]

use ackwell_messages::{
    HeaderValue, Message,
    failure::Cause,
    formats::{Ended, Format, Mapping, Selector},
};
use bytes::Bytes;
use chrono::{DateTime, Utc};

const NAMES: [&str; 18] = [
    "task",
    "id",
    "eta",
    "expires",
    "timelimit",
    "compression",
    "retries",
    "root_id",
    "ignore_result",
    "ce-specversion",
    "ce-id",
    "ce-source",
    "ce-type",
    "ce-partitionkey",
    "MessageId",
    "MT-MessageType",
    "NServiceBus.MessageId",
    "NServiceBus.EnclosedMessageTypes",
];

const CONTENT_TYPES: [&str; 4] =
    ["application/json", "application/cloudevents+json", "application/vnd.masstransit+json", "text/plain"];

/// Valid bodies with a hole at `@`, so that random bytes reach their inner parts.
const FRAMES: [&str; 8] = [
    "@",
    "[[],{},@]",
    r#"[[],{},{"chain":[{"task":"a","args":[],"kwargs":{},@}]}]"#,
    r#"[[],{},{"chain":[{"task":"a","args":@,"kwargs":{}}]}]"#,
    r#"[[],{},{"errbacks":[{"task":"a","args":[],"kwargs":{},"options":{@}}]}]"#,
    r#"[[],{},{"callbacks":[{"task":"a","args":[],"kwargs":{},"options":{"headers":{@}}}]}]"#,
    r#"{"specversion":"1.0","id":"1","source":"s","type":"t",@}"#,
    r#"{"messageType":["urn:message:A:B"],"message":{},@}"#,
];

const NOW: DateTime<Utc> = DateTime::UNIX_EPOCH;

/// The index of its name, its kind and its content.
type Header<'a> = (u8, u8, &'a [u8]);

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<Header>, &[u8])| {
    let (choice, named, hole) = input;
    let (before, after) = FRAMES[usize::from(choice) % FRAMES.len()].split_once('@').unwrap();
    let mut message =
        Message { body: [before.as_bytes(), hole, after.as_bytes()].concat().into(), ..Message::default() };
    message.properties.content_type =
        CONTENT_TYPES.get(usize::from(choice) / FRAMES.len() % 5).map(|it| Bytes::from(*it));
    message.properties.reply_to = Some("client".into());
    message.headers.extend([("task", "t"), ("id", "1")]);
    for (name, kind, content) in named.into_iter().take(NAMES.len()) {
        let value = HeaderValue::new(kind, content).or(HeaderValue::new(b'S', content)).unwrap();
        message.headers.set_value(NAMES[usize::from(name) % NAMES.len()].as_bytes(), value);
    }
    let plain = |format| Mapping { queue: "in".into(), format, ..Mapping::default() };
    let (command_type, body) = (Some(Selector::Pointer("/type".into())), Some("/data".into()));
    let mapped = Mapping { command_type, body, ..plain(Format::Ackwell) };
    for mapping in [plain(Format::Celery), plain(Format::CloudEvents), plain(Format::MassTransit), mapped] {
        match mapping.read(&message) {
            Ok(reading) => check(&mapping, &message, &reading.message),
            Err(cause) => {
                assert!(!cause.message.is_empty());
                mapping
                    .format
                    .answers(&message, "in", &Ended::SetAside(cause), NOW)
                    .iter()
                    .for_each(|it| _ = stored(&it.message));
            }
        }
    }
});

fn stored(message: &Message) -> Message {
    Message::decode(message.encode_properties().into(), message.body.clone()).unwrap()
}

fn check(mapping: &Mapping, delivered: &Message, read: &Message) {
    assert_eq!(read.body, delivered.body);
    assert_eq!(stored(read).payload().unwrap(), read.payload().unwrap());
    for ended in
        [Ended::Completed(Some("1".into())), Ended::Failed(Cause::invalid("no")), Ended::Canceled("Why".into())]
    {
        for answer in mapping.format.answers(read, "in", &ended, NOW) {
            let message = stored(&answer.message);
            serde_json::from_slice::<&serde_json::value::RawValue>(&message.body).unwrap();
            // A chain that was let in does not break off halfway.
            if message.headers.get("task").is_some() {
                ackwell_messages::command::Command::decode(&mapping.read(&message).unwrap().message).unwrap();
            }
        }
    }
}
