//! What arrives in an error queue: a failed attempt, or word that a replay worked. Reading never fails.

use chrono::{DateTime, SubsecRound, Utc};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    Cause, Class, deterministic_id,
    formats::{self, time_in},
    identity::Identity,
};
use crate::{Headers, Message, names, text};

/// Names the saga timeout that a message fires.
const SAGA_TIMEOUT_ID: &str = "NServiceBus.SagaTimeoutId";

/// One message from an error queue.
#[derive(Clone, Debug)]
pub enum Arrival {
    /// A message failed.
    Failed(Box<Attempt>),
    /// A replay succeeded.
    Succeeded(Acknowledgement),
}

/// Word that the replay of a failure succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acknowledgement {
    /// The failure's id.
    pub failure: Uuid,
    /// When, by the endpoint's clock.
    pub at: DateTime<Utc>,
}

impl Arrival {
    /// Reads a message that was taken from the queue `source` at `now`.
    pub fn read(message: &Message, source: &str, now: DateTime<Utc>) -> Self {
        let headers = &message.headers;
        let succeeded = headers.get(names::RETRY_SUCCESSFUL).is_some() && headers.get(names::FAILED_QUEUE).is_none();
        match succeeded.then(|| unique_id(headers)).flatten() {
            Some(failure) => {
                let at = time_in(headers, names::RETRY_SUCCESSFUL).unwrap_or(now.trunc_subsecs(6));
                Self::Succeeded(Acknowledgement { failure, at })
            }
            None => Self::Failed(Box::new(Attempt::read(message, source, now))),
        }
    }
}

/// One failed attempt to handle a message.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The failure's id. [`assign`](super::identity::assign) changes it if another message has it.
    pub failure: Uuid,
    /// Tells the attempts of one failure apart. A second delivery of one attempt has the same key.
    pub key: i64,
    /// The message, untouched.
    pub message: Message,
    /// The queue that it was taken from.
    pub source: String,
    /// When it was taken.
    pub received_at: DateTime<Utc>,
    /// When it failed; if it does not say, when it was taken.
    pub failed_at: DateTime<Utc>,
    /// When it was first sent.
    pub sent_at: Option<DateTime<Utc>>,
    /// The message's id; if it has none, the failure's.
    pub message_id: String,
    /// The start of the error's text.
    pub summary: String,
    /// Its groups.
    pub class: Class,
    /// The key of the saga timeout that it fires.
    pub trigger_key: Option<Uuid>,
    /// Set if it is one of Ackwell's own commands.
    pub token: Option<Uuid>,
    /// The failure of which it is an edit.
    pub edit_of: Option<Uuid>,
    /// The failure that it names, as a replay does.
    pub named: Option<Uuid>,
    /// Whether the broker may have delivered it before.
    pub redelivered: bool,
    /// A failure that is equal to it, and of which it may only be a second delivery.
    pub possible_duplicate_of: Option<Uuid>,
    pub(super) identity: Identity,
    /// Made up for this delivery, so that writing it twice can be told from two equal messages.
    pub(super) delivery: Uuid,
}

impl Attempt {
    /// Reads a message that was taken from the queue `source` at `now`.
    pub fn read(message: &Message, source: &str, now: DateTime<Utc>) -> Self {
        let (headers, now) = (&message.headers, now.trunc_subsecs(6));
        let (format, details) = formats::read(message, source);
        let stable = format.stable(message);
        let identity = Identity::new(message, &Sha256::digest(&message.body), &details, stable.as_ref());
        let details = details.completed(message, source);
        // Some frameworks hand back the marks of a replay inside the body.
        let marks = stable.as_ref().map_or(headers, |stable| &stable.headers);
        let named = unique_id(headers).or_else(|| unique_id(marks));
        let id = details.message_id.clone().or_else(|| message.id().map(text::storable));
        let failure = named.unwrap_or_else(|| identity.usual_id());
        // Other times are missing or too coarse to tell two attempts apart.
        let key = time_in(headers, names::TIME_OF_FAILURE)
            .map_or_else(|| identity.fingerprint.as_u64_pair().0.cast_signed(), |time| time.timestamp_micros());
        let uuid = |headers: &Headers, name| headers.text(name).and_then(|id| id.parse().ok());
        Self {
            failure,
            key,
            message: message.clone(),
            source: source.to_owned(),
            received_at: now,
            failed_at: details.failed_at.unwrap_or(now),
            sent_at: details.sent_at,
            message_id: id.map_or_else(|| failure.to_string(), Into::into),
            summary: details.summary().to_owned(),
            class: Class::of(&details, headers),
            trigger_key: headers.text(SAGA_TIMEOUT_ID).map(|id| text::key(&id)),
            token: uuid(headers, names::FAILURE_TOKEN),
            edit_of: uuid(marks, names::EDIT_OF),
            named,
            redelivered: false,
            possible_duplicate_of: None,
            identity,
            delivery: Uuid::now_v7(),
        }
    }

    /// Makes it the attempt `key` of this failure.
    pub fn place(&mut self, failure: Uuid, key: i64) {
        if self.identity.has_no_id() {
            self.message_id = failure.to_string();
        }
        (self.failure, self.key) = (failure, key);
    }

    /// Whether it is a replay of its failure.
    pub fn is_replay(&self) -> bool {
        self.named == Some(self.failure)
    }

    /// For a message that could not be stored as it reads: the same bytes, and nothing taken from them.
    pub fn opaque(message: &Message, source: &str, now: DateTime<Utc>, cause: &Cause) -> Self {
        let mut stand_in = Message::default();
        stand_in.headers.extend([(names::EXCEPTION_TYPE, &cause.kind), (names::EXCEPTION_MESSAGE, &cause.message)]);
        // Without its token, nothing that is done with the failure would release the aggregate that it holds.
        let token = message.headers.text(names::FAILURE_TOKEN).and_then(|token| token.parse().ok());
        let identity = Identity::of(message, source).anonymous();
        let failure = identity.usual_id();
        Self { failure, message: message.clone(), token, identity, ..Self::read(&stand_in, source, now) }
    }
}

/// Another tool's id need not be a GUID.
fn unique_id(headers: &Headers) -> Option<Uuid> {
    let id = headers.text(names::UNIQUE_MESSAGE_ID)?;
    Some(id.parse().unwrap_or_else(|_| deterministic_id(&[id.as_bytes()])))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::failure::acknowledgement;

    fn read(message: &Message) -> Attempt {
        Attempt::read(message, "error", Utc::now())
    }

    #[test]
    fn the_id_is_of_message_and_endpoint_unless_the_message_names_one() {
        let mut message = Message::json("order-1", "A", "");
        message.headers.set(names::FAILED_QUEUE, "Sales@box");
        let first = read(&message).failure;
        assert_eq!(first.to_string(), "73e1be8d-f647-a138-65a3-77d43fa51390");
        message.headers.set(names::PROCESSING_ENDPOINT, "Billing");
        assert_ne!(read(&message).failure, first);
        message.headers.set(names::UNIQUE_MESSAGE_ID, first.to_string());
        assert_eq!(read(&message).failure, first);
    }

    #[test]
    fn a_second_delivery_of_a_bare_message_is_the_same_attempt() {
        let first = Message { body: "x".into(), ..Message::default() };
        let mut second = first.clone();
        second.headers.set(names::DELIVERY_COUNT, "1");
        assert_eq!((read(&first).failure, read(&first).key), (read(&second).failure, read(&second).key));
        assert_ne!(read(&first).failure, read(&Message::default()).failure);
    }

    #[test]
    fn an_acknowledgement_is_no_failure_unless_it_names_none() {
        let (failure, at) = (Uuid::now_v7(), DateTime::UNIX_EPOCH);
        let mut replay = Message::default();
        replay.headers.extend([(names::UNIQUE_MESSAGE_ID, &*failure.to_string()), (names::ACKNOWLEDGEMENT_QUEUE, "e")]);
        let mut word = acknowledgement(&replay, at).unwrap().message;
        let expected = Acknowledgement { failure, at };
        assert!(matches!(Arrival::read(&word, "e", Utc::now()), Arrival::Succeeded(read) if read == expected));
        word.headers.set(names::UNIQUE_MESSAGE_ID, "");
        assert!(matches!(Arrival::read(&word, "e", Utc::now()), Arrival::Failed(_)));
    }
}
