//! What must hold for every format, and the helpers of each format's own tests.

use std::collections::HashMap;

use chrono::Utc;
use proptest::{prelude::*, test_runner::RngSeed};
use sha2::{Digest, Sha256};

use super::*;
use crate::{
    HeaderValue, Headers, Outgoing, Route,
    failure::{
        Attempt,
        identity::{self, Identity},
        replay::{self, Edit, Replay},
    },
};

pub fn plain() -> Message {
    Message { body: r#"{"order":7}"#.into(), ..Message::default() }
}

pub fn with(mut message: Message, headers: &[(&str, &str)]) -> Message {
    message.headers.extend(headers.iter().copied());
    message
}

/// The message after the broker has dead-lettered it.
pub fn died(mut message: Message, queue: &str, reason: &str) -> Message {
    let item = |kind, content: &[u8]| [&[kind][..], &(content.len() as u32).to_be_bytes(), content].concat();
    let mut death = Headers::default();
    death.extend([("queue", queue), ("reason", reason)]);
    death.set_value(b"routing-keys", HeaderValue::new(b'A', &item(b'S', queue.as_bytes())).unwrap());
    message.headers.set_value(DEATHS.as_bytes(), HeaderValue::new(b'A', &item(b'F', death.as_bytes())).unwrap());
    message
}

pub fn cause<'a>(details: &'a Details<'_>) -> (&'a str, &'a str) {
    (&details.exception_type, &details.exception_message)
}

fn attempt(failed: &Message) -> Attempt {
    Attempt::read(failed, "errors", Utc::now())
}

pub fn replay_of(failed: &Message) -> Replay<'static> {
    Replay { id: Uuid::now_v7(), failure: attempt(failed).failure, error_queue: "error", user: None }
}

pub fn replayed(failed: &Message) -> Outgoing {
    replay_of(failed).unchanged(failed, replay::origin(failed, "errors").unwrap())
}

pub fn edited(failed: &Message, body: &str) -> Outgoing {
    let edit = Edit { body: Some(body.to_owned().into()), headers: None };
    replay_of(failed).edited(failed, &edit, replay::origin(failed, "errors").unwrap()).unwrap()
}

/// The names of the headers that Ackwell did not add, sorted.
pub fn own_headers(message: &Message) -> Vec<String> {
    let names = replay::shown_headers(&message.headers).into_keys();
    names.filter(|name| !name.starts_with("ServiceControl.") && !name.starts_with("ackwell-")).collect()
}

/// What a framework makes of a message that its consumer gives up on.
type Fail = fn(Message) -> Message;

fn frameworks() -> [(Message, Fail); 7] {
    [
        (plain(), spring::tests::fail),
        (plain(), rebus::tests::fail),
        (plain(), easynetq::tests::fail),
        (plain(), wolverine::tests::fail),
        (plain(), symfony::tests::fail),
        (plain(), symfony::tests::fail_in_php),
        (dramatiq::tests::sent(), dramatiq::tests::fail),
    ]
}

#[test]
fn a_replay_that_fails_again_is_a_further_attempt_of_its_failure() {
    for (sent, fail) in frameworks() {
        let (mut failed, mut known) = (fail(sent), HashMap::new());
        for attempts in 1..=3 {
            let mut arrived = [attempt(&failed)];
            identity::assign(&mut arrived, &mut known);
            assert_eq!(Vec::from_iter(known.values().map(|it| it.keys.len())), [attempts], "{failed:?}");
            let (replay, stored) = (replayed(&failed), known.get_mut(&arrived[0].failure).unwrap());
            (stored.identity, stored.is_replayed) = (Identity::of(&failed, "errors"), true);
            stored.replayed_to.push(replay.route.routing_key);
            failed = fail(replay.message);
        }
    }
}

#[test]
fn an_edit_that_fails_is_a_new_failure_that_names_the_old() {
    for (sent, fail) in frameworks() {
        let failed = fail(sent);
        let again = attempt(&fail(edited(&failed, str::from_utf8(&failed.body).unwrap()).message));
        assert_eq!((again.edit_of, again.named), (Some(attempt(&failed).failure), None), "{failed:?}");
        assert_ne!(again.failure, attempt(&failed).failure);
    }
}

#[test]
fn a_message_reads_the_same_without_its_body_unless_its_start_asks_for_it() {
    let mut asked = 0;
    for failed in frameworks().map(|(sent, fail)| fail(sent)) {
        let cut = |length| Message { body: failed.body.slice(..failed.body.len().min(length)), ..failed.clone() };
        if Details::needs_body(&cut(Details::BODY_START_BYTES)) {
            asked += 1;
        } else {
            assert_eq!(Details::read(&cut(0), "errors"), Details::read(&failed, "errors"));
            let identity = Identity::with_digest(&cut(0), "errors", &Sha256::digest(&failed.body));
            assert_eq!(identity, Identity::of(&failed, "errors"));
        }
    }
    assert_eq!(asked, 3);
}

#[test]
fn the_fleets_own_failure_of_another_frameworks_message_is_replayed_as_it_came() {
    for (sent, fail) in frameworks() {
        let failed = with(fail(sent), &[(names::FAILED_QUEUE, "commands")]);
        let sent = replayed(&failed);
        assert_eq!((sent.route, sent.message.body), (Route::queue("commands"), failed.body.clone()));
        assert!(!Details::needs_body(&failed));
    }
}

/// Bytes that have a meaning in one of the formats, or that PostgreSQL does not store.
const SYNTAX: &[u8] = b"\0\xFF\\\"{}:;_ \n019rR";

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_failure_is_still_storable_and_can_be_replayed(
        which in 0..7usize,
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(SYNTAX)), 1..4),
    ) {
        let (sent, fail) = frameworks()[which].clone();
        let failed = fail(sent);
        let properties = failed.encode_properties();
        let mut bytes = [&properties[..], &failed.body].concat();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        let body = bytes.split_off(properties.len());
        let Ok(failed) = Message::decode(bytes.into(), body.into()) else { return Ok(()) };
        let details = Details::read(&failed, "errors");
        prop_assert!(!details.exception_type.is_empty());
        let texts = [&details.queue, &details.endpoint, &details.message_id, &details.stack_trace];
        let mut texts = texts.into_iter().flatten().chain([&details.exception_type, &details.exception_message]);
        prop_assert!(texts.all(|text| !text.contains('\0')));
        let replay = replay_of(&failed).unchanged(&failed, Route::queue("q")).message;
        let replay = Message::decode(replay.encode_properties().into(), replay.body).unwrap();
        prop_assert_eq!(attempt(&replay).failure, attempt(&failed).failure);
    }
}
