//! Makes a new command from one that has ended.

use crate::{Message, failure::replay::without_traces, names, text};

/// These belong to the first command: its times, its failure, its place in a batch and the client that waited for it.
const NOT_REPEATED: [&str; 7] = [
    names::DELIVER_AT,
    names::EXPIRES,
    names::FAILURE_TOKEN,
    names::REPLAY_AS,
    names::BATCH_MEMBER,
    names::AWAITED,
    names::MOVED_FROM,
];

/// The message of the command `original_id` under a new id, to run at once. It counts as sent by that command, and so is part
/// of the same flow.
pub fn rerun(message: Message, original_id: &str, new_id: &str) -> Message {
    let (mut message, original_id) = (without_traces(message, false), text::original(original_id));
    message.headers.retain(|name| !NOT_REPEATED.iter().any(|known| names::matches(name, known)));
    if message.header_or(names::CORRELATION_ID, &message.properties.correlation_id).is_none() {
        message.headers.set(names::CORRELATION_ID, &original_id);
    }
    message.headers.extend([
        (names::MESSAGE_ID, new_id),
        (names::RELATED_TO, &original_id),
        (names::RERUN_OF, &original_id),
    ]);
    let properties = &mut message.properties;
    properties.message_id = Some(new_id.to_owned().into());
    (properties.delivery_mode, properties.priority, properties.user_id) = (Some(2), None, None);
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{command::Command, time::Due};

    #[test]
    fn a_rerun_is_due_at_once_under_a_new_id_and_in_the_same_flow() {
        let mut first = Message::json("first", "A", "body");
        first.headers.extend([
            (names::DELAY, "1h"),
            ("Ackwell-Expires", "2020-01-01T00:00:00Z"),
            (names::BATCH_MEMBER, "00000000-0000-0000-0000-000000000001"),
            (names::TENANT, "acme"),
            ("CC", "elsewhere"),
        ]);
        let again = Command::decode(&rerun(first, "first", "second")).unwrap();
        assert_eq!((&*again.id, again.due, again.flow.expiry), ("second", Due::Now, None));
        assert_eq!(
            [again.parent_id, again.correlation_id, again.flow.tenant],
            ["first", "first", "acme"].map(|it| Some(it.into()))
        );
        assert_eq!((again.message.batch_member(), again.message.headers.get("CC")), (None, None));
        assert!(again.message.is_replay() && again.message.body == "body");
    }
}
