//! The failures for messages that are not recorded as commands. They hold no aggregate.

use ackwell_messages::{
    Message,
    command::{Command, PRIORITY_FAILURE, substitute_id},
    failure::Cause,
    formats::{Ended, Format},
    names, text,
};
use ackwell_store::{
    Db, Result, StoreError,
    outbox::{self, Entry, Purpose},
    queue,
};
use chrono::Utc;

use crate::base::Identity;

/// Sends the copies of commands to the error queue, and tells the batches of which they are members and the publishers
/// that wait for them.
pub(super) async fn keep(
    db: &mut Db,
    identity: &Identity,
    queue: &str,
    refused: &[(Message, Cause)],
    format: impl Fn(&Message) -> Format,
) -> Result<()> {
    let labelled = |message: &Message| format(message).labelled(message.clone());
    let mut copies =
        Vec::from_iter(refused.iter().map(|(message, cause)| copy(identity, queue, labelled(message), cause)));
    queue::set_members_aside(db, &copies).await?;
    for (message, cause) in refused {
        let answers = format(message).answers(message, queue, &Ended::SetAside(cause.clone()), Utc::now());
        copies.extend(answers.into_iter().map(|answer| Entry::new(answer, Purpose::Message)));
    }
    outbox::add(db, &copies).await
}

/// The copy for the error queue. If its priority was the cause, it has none, so that a replay works.
pub(crate) fn copy(identity: &Identity, queue: &str, mut message: Message, cause: &Cause) -> Entry {
    message.properties.priority.take_if(|_| cause.kind == PRIORITY_FAILURE);
    identity.failure(queue, &message, cause)
}

/// For a message whose id belongs to a command of `other_type`, or else to one with another body or aggregate.
/// This is not that command's failure, so it has an identity of its own, and no token that could restart or release
/// that command.
pub(super) fn taken_id(command: &Command, other_type: Option<&str>) -> (Message, Cause) {
    let (mut message, new_id) = (command.message.clone(), substitute_id(&command.message).to_string());
    message.headers.retain(|name| !names::matches(name, names::FAILURE_TOKEN));
    message.headers.set(names::REPLAY_AS, &new_id);
    if message.headers.get(names::UNIQUE_MESSAGE_ID).is_none() {
        message.headers.set(names::UNIQUE_MESSAGE_ID, &new_id);
    }
    let owner = other_type
        .map_or_else(|| "a command with another body or aggregate".to_owned(), |other| format!("a `{other}`"));
    let (id, this) = (text::truncate(&command.id, 256), &command.types[0]);
    let problem = format!(
        "the id `{id}` of this `{this}` belongs to {owner}. Give each command its own id. A replay runs this one under \
         the id `{new_id}`"
    );
    (message, Cause::new("Ackwell.DuplicateId", problem))
}

/// For a redelivered message with no id that equals the recent command `twin`.
pub(super) fn possible_duplicate(command: &Command, twin: &str) -> (Message, Cause) {
    let mut message = command.message.clone();
    message.properties.message_id = Some(command.id.clone().into());
    let problem = format!(
        "the broker delivered this message again, it has no id, and it equals the command `{twin}`. Archive it if it \
         is that command, or replay it if it is another. Give each command an id, so that Ackwell can detect duplicates"
    );
    (message, Cause::new("Ackwell.PossibleDuplicate", problem))
}

pub(crate) fn unstorable(error: &StoreError) -> Cause {
    Cause::new("Ackwell.UnstorableMessage", format!("the database refused it: {error}"))
}
