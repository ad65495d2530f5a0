//! Decides which failure an attempt belongs to.
//!
//! An id or a header alone never proves that two messages are one: publishers reuse ids, and consumers copy headers. An
//! attempt joins a failure only if its type and body are the same too. In doubt it becomes a failure of its own.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Attempt, Details, deterministic_id, formats, replay::is_delivery_count};
use crate::{Message, names};

/// What tells one failed message from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    message_id: Option<Vec<u8>>,
    /// A hash of its type and body.
    content: Uuid,
    /// A hash of all that stays the same when it is delivered again.
    pub(crate) fingerprint: Uuid,
    endpoint: Option<String>,
    queue: Option<String>,
    /// Whether it has NServiceBus's headers, so that its id is known to name one message.
    is_nservicebus: bool,
}

impl Identity {
    /// For a message that was taken from the queue `source`.
    pub fn of(message: &Message, source: &str) -> Self {
        let (format, details) = formats::read(message, source);
        Self::new(message, &Sha256::digest(&message.body), &details, format.stable(message).as_ref())
    }

    /// For a message of whose body only the SHA-256 is at hand, unless [`Details::needs_body`] holds for it.
    pub fn with_digest(message: &Message, source: &str, body_digest: &[u8]) -> Self {
        Self::new(message, body_digest, &formats::read(message, source).1, None)
    }

    /// `details` and `stable` are as the message's format gives them.
    pub(super) fn new(message: &Message, body_digest: &[u8], details: &Details<'_>, stable: Option<&Message>) -> Self {
        let stable_digest = stable.map(|stable| Sha256::digest(&stable.body));
        let kind = details.message_type.as_deref().map(str::as_bytes).or(message.types()).unwrap_or_default();
        Self {
            message_id: details.message_id.as_deref().map(str::as_bytes).or(message.id()).map(<[u8]>::to_vec),
            content: deterministic_id(&[stable_digest.as_ref().map_or(body_digest, |digest| digest), kind]),
            fingerprint: deterministic_id(&[body_digest, &stable_properties(message)]),
            endpoint: details.endpoint.as_deref().map(Into::into),
            queue: details.queue.as_deref().map(Into::into),
            is_nservicebus: message.headers.text(names::FAILED_QUEUE).is_some(),
        }
    }

    /// The id that ServiceControl would give the failure, or for a message with no id, its fingerprint.
    pub(super) fn usual_id(&self) -> Uuid {
        let endpoint = self.endpoint.as_deref().unwrap_or_default().as_bytes();
        self.message_id.as_ref().map_or(self.fingerprint, |id| deterministic_id(&[id, endpoint]))
    }

    /// The same for all attempts of one message in one queue, as far as the message shows that.
    fn exact_id(&self) -> Uuid {
        let rest = if self.is_nservicebus { self.content } else { self.fingerprint };
        let queue = self.queue.as_deref().unwrap_or_default();
        deterministic_id(&[self.usual_id().as_bytes(), rest.as_bytes(), queue.as_bytes()])
    }

    /// For a message whose id must not be stored.
    pub(super) fn anonymous(self) -> Self {
        Self { message_id: None, ..self }
    }

    pub(super) fn has_no_id(&self) -> bool {
        self.message_id.is_none()
    }

    /// Without an id and an endpoint, two equal arrivals may well be two messages.
    fn is_anonymous(&self) -> bool {
        self.message_id.is_none() || self.endpoint.is_none()
    }
}

/// The properties and headers, without those that change when a message is delivered again or moved.
fn stable_properties(message: &Message) -> Vec<u8> {
    let mut bare = Message { properties: message.properties.clone(), ..Message::default() };
    (bare.properties.delivery_mode, bare.properties.expiration, bare.properties.user_id) = (None, None, None);
    let is_stable = |name: &[u8]| !is_delivery_count(name) && name != b"CC" && name != b"BCC";
    let mut headers: Vec<_> = message.headers.iter().filter(|(name, _)| is_stable(name)).collect();
    // The broker sorts the headers when it adds one.
    headers.sort_by_key(|(name, _)| *name);
    let mut bytes = bare.encode_properties();
    for (name, value) in headers {
        let lengths = [name.len(), value.content().len()].map(|length| (length as u32).to_be_bytes());
        bytes.extend([lengths.as_flattened(), name, &[value.kind()], value.content()].concat());
    }
    bytes
}

/// A failure that exists.
#[derive(Clone, Debug)]
pub struct Known {
    /// That of its latest attempt.
    pub identity: Identity,
    /// The keys of its attempts.
    pub keys: Vec<i64>,
    /// The queues that it was replayed to.
    pub replayed_to: Vec<String>,
    /// Whether a replay has been sent since its latest attempt.
    pub is_replayed: bool,
}

impl Known {
    /// Whether a message that names this failure is its replay, and no other message with a copy of the headers.
    fn is_replayed_as(&self, failure: Uuid, new: &Identity) -> bool {
        let old = &self.identity;
        // A replay gives a message with no id that of its failure.
        let sent_id = old.message_id.clone().unwrap_or_else(|| failure.to_string().into_bytes());
        // A consumer that leaves out the id did so the first time, too.
        let is_unnamed = old.has_no_id() && new.has_no_id() && self.is_replayed;
        let same_id = new.message_id == Some(sent_id) || is_unnamed;
        let is_destination = |queue: &String| [&new.endpoint, &new.queue].iter().any(|it| it.as_ref() == Some(queue));
        let same_place = match new.endpoint {
            Some(_) if old.endpoint == new.endpoint && (old.queue == new.queue || self.is_replayed) => true,
            Some(_) => self.replayed_to.iter().any(is_destination),
            None => self.is_replayed,
        };
        old.content == new.content && same_id && same_place
    }
}

impl Attempt {
    /// The ids that its failure can have, in the order of preference.
    pub fn candidates(&self) -> impl Iterator<Item = Uuid> + use<> {
        self.named.into_iter().chain([self.identity.usual_id(), self.identity.exact_id(), self.delivery])
    }

    /// The key under which the failure `id` has or will have this attempt, if it is proved to belong there.
    fn key_in(&self, id: Uuid, known: &Known, is_taken: bool) -> Option<i64> {
        let (old, new) = (&known.identity, &self.identity);
        if known.keys.contains(&self.own_key()) {
            // This very delivery was written before, and the reply to the commit was lost.
            Some(self.own_key())
        } else if !new.is_anonymous() {
            let is_earlier_attempt = !known.replayed_to.is_empty()
                && known.keys.contains(&self.key)
                && old.content == new.content
                && old.usual_id() == new.usual_id();
            let is_same = old.exact_id() == new.exact_id() || is_earlier_attempt;
            (is_same || (self.named == Some(id) && known.is_replayed_as(id, new))).then_some(self.key)
        } else if self.named == Some(id) && known.is_replayed_as(id, new) {
            Some(self.own_key())
        } else {
            let is_repeat = self.redelivered && new.message_id.is_some() && old.fingerprint == new.fingerprint;
            known.keys.first().copied().filter(|_| is_repeat && !is_taken)
        }
    }

    /// A key that no other delivery has.
    fn own_key(&self) -> i64 {
        self.delivery.as_u64_pair().1.cast_signed()
    }
}

/// Sets the failure and the key of each attempt, in order. `known` must have each of their candidates that exists.
pub fn assign(attempts: &mut [Attempt], known: &mut HashMap<Uuid, Known>) {
    // Two equal messages in one batch are two, so each failure accounts for only one redelivery.
    let mut taken = HashSet::new();
    for attempt in attempts {
        let found =
            attempt.candidates().find_map(|id| Some((id, attempt.key_in(id, known.get(&id)?, taken.contains(&id))?)));
        let (failure, key) = found.unwrap_or_else(|| {
            let is_equal =
                |id: &Uuid| known.get(id).is_some_and(|it| it.identity.fingerprint == attempt.identity.fingerprint);
            attempt.possible_duplicate_of = attempt.candidates().find(is_equal).filter(|_| attempt.redelivered);
            let free = attempt.candidates().find(|id| !known.contains_key(id)).unwrap_or(attempt.delivery);
            (free, if attempt.identity.is_anonymous() { attempt.own_key() } else { attempt.key })
        });
        attempt.place(failure, key);
        taken.insert(failure);
        let identity = attempt.identity.clone();
        let first = || Known { identity, keys: Vec::new(), replayed_to: Vec::new(), is_replayed: false };
        let entry = known.entry(failure).or_insert_with(first);
        if !entry.keys.contains(&key) {
            entry.keys.push(key);
            entry.is_replayed = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::Utc;

    use super::*;

    fn message(id: &str, kind: &str, body: &'static str, queue: &str) -> Message {
        let mut message = Message::json(id, kind, body);
        message.headers.set(names::FAILED_QUEUE, queue);
        message
    }

    fn failures(messages: &[Message], known: &mut HashMap<Uuid, Known>) -> Vec<Uuid> {
        let mut attempts: Vec<_> = messages.iter().map(|it| Attempt::read(it, "error", Utc::now())).collect();
        let mut again = attempts.clone();
        assign(&mut attempts, known);
        assign(&mut again, known);
        let places = |attempts: &[Attempt]| attempts.iter().map(|it| (it.failure, it.key)).collect::<Vec<_>>();
        assert_eq!(places(&attempts), places(&again), "a batch that is written twice");
        attempts.iter().map(|attempt| attempt.failure).collect()
    }

    #[test]
    fn two_arrivals_are_one_failure_only_with_the_same_id_endpoint_type_and_body() {
        let undeliverable = |queue| {
            let mut message = message("1", "A", "x", queue);
            message.headers.extend([(names::PROCESSING_ENDPOINT, "fleet"), (names::UNIQUE_MESSAGE_ID, "same")]);
            message
        };
        for (first, second, is_one) in [
            (undeliverable("q"), undeliverable("r"), false),
            (message("1", "A", "x", "q"), message("1", "A", "x", "q"), true),
            (message("1", "A", "x", "q"), message("2", "A", "x", "q"), false),
            (message("1", "A", "x", "q"), message("1", "B", "x", "q"), false),
            (message("1", "A", "x", "q"), message("1", "A", "y", "q"), false),
            (message("1", "A", "x", "q"), message("1", "A", "x", "r"), false),
            (message("", "A", "x", "q"), message("", "A", "x", "q"), false),
            (message("1", "A", "x", ""), message("1", "A", "x", ""), false),
        ] {
            let found = failures(&[first.clone(), second.clone()], &mut HashMap::new());
            assert_eq!(found[0] == found[1], is_one, "{first:?} {second:?}");
        }
    }
}
