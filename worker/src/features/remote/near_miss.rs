//! Finds the key of a reply that was meant as an effect, but is misspelt or out of place.
//!
//! Existing services answer with JSON of their own, so a key counts only if its value also has that effect's shape.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

const MESSAGE_KEYS: [&str; 17] = [
    "type",
    "body",
    "queue",
    "exchange",
    "routing_key",
    "id",
    "aggregate",
    "delay",
    "at",
    "heavy",
    "headers",
    "tenant",
    "priority",
    "expires",
    "key",
    "keep_first",
    "max_delay",
];

type HasShape = fn(&RawValue) -> bool;

/// `result` is not here, as any value has its shape.
const EFFECTS: [(&str, HasShape); 7] = [
    ("send", |value| each(value, is_message)),
    ("append", |value| each(value, is_append)),
    ("reply", is_reply),
    ("reject", |value| value.get().starts_with('"')),
    ("cancel", |value| keys_to_cancel(value).is_some_and(|keys| !keys.is_empty())),
    ("saga", |value| saga_key(value).is_some()),
    ("batch", |value| items(value).into_iter().any(is_batch)),
];

/// The misspelt key of a JSON object, and the effect that it stands for. `is_saga` says whether a saga's handler wrote it.
pub(super) fn find(object: &RawValue, is_saga: bool) -> Option<(String, &'static str)> {
    members(object)?.into_iter().find_map(|(key, value)| {
        let is_near = |name| key != name && key.len() <= 12 && distance(&key, name) <= 1;
        let mut effects = EFFECTS.into_iter().filter(|(name, _)| is_saga || *name != "saga");
        let (name, _) = effects.find(|(name, has_shape)| is_near(*name) && has_shape(value))?;
        Some((key, name))
    })
}

/// A plural in `-es` counts as one step.
fn distance(key: &str, name: &str) -> usize {
    let key = key.to_lowercase();
    if key.strip_suffix("es") == Some(name) { 1 } else { strsim::osa_distance(&key, name) }
}

/// The effect whose beginning stands in a reply that is no JSON object: in a list, in a string, in UTF-16, or after a
/// warning that the server has printed.
pub(super) fn buried(body: &[u8]) -> Option<&'static str> {
    let is_filler = |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, b'\0' | b'\\');
    let bare: Vec<u8> = body.iter().copied().filter(|byte| !is_filler(byte)).collect();
    let bare = String::from_utf8_lossy(&bare);
    let beginnings = [
        ("send", r#""send":[{""#),
        ("append", r#""append":{""#),
        ("append", r#""append":[{""#),
        ("reject", r#"{"reject":""#),
        ("saga", r#""saga":{"state":"#),
    ];
    beginnings.into_iter().find(|(_, beginning)| bare.contains(beginning)).map(|(name, _)| name)
}

/// The keys, if the value has the shape of the effect `cancel`.
pub(super) fn keys_to_cancel(value: &RawValue) -> Option<Vec<String>> {
    serde_json::from_str(value.get()).ok()
}

/// The first key of an object that is one of those of the effect `saga`.
pub(super) fn saga_key(value: &RawValue) -> Option<String> {
    members(value)?.into_keys().find(|key| ["state", "timeouts", "cancel_timeouts", "complete"].contains(&key.as_str()))
}

/// Whether the value has the shape of the effect `batch`, which is an object with a member or a callback.
pub(super) fn is_batch(value: &RawValue) -> bool {
    let is_part = |(key, value): (String, &RawValue)| {
        ["send", "members", "then", "on_failure"].contains(&key.to_lowercase().as_str()) && each(value, is_message)
    };
    let is_empty_batch = |members: &BTreeMap<String, &RawValue>| {
        members.get("send").is_some_and(|send| items(send).is_empty())
            && members.keys().all(|key| ["id", "send"].contains(&key.as_str()))
    };
    members(value).is_some_and(|members| is_empty_batch(&members) || members.into_iter().any(is_part))
}

/// Whether the value has the shape of the effect `reply`. A chat service may well answer `{"reply": {"type": "text"}}`, so
/// it takes a `body` too, and no key that a message lacks.
pub(super) fn is_reply(value: &RawValue) -> bool {
    let is_whole = |keys: &[&str]| {
        keys.contains(&"type") && keys.contains(&"body") && keys.iter().all(|key| MESSAGE_KEYS.contains(key))
    };
    value.get().starts_with('{') && each(value, is_whole)
}

/// Whether the value is a list with a batch in it.
pub(super) fn lists_batch(value: &RawValue) -> bool {
    value.get().starts_with('[') && items(value).into_iter().any(is_batch)
}

/// The first key of an object that is the callback of a batch.
pub(super) fn callback_key(object: &RawValue) -> Option<String> {
    let is_callback =
        |(key, value): &(String, &RawValue)| ["then", "on_failure"].contains(&key.as_str()) && each(value, is_message);
    members(object)?.into_iter().find(is_callback).map(|(key, _)| key)
}

/// How many members the effect `batch` has.
pub(super) fn batch_size(value: &RawValue) -> usize {
    members(value).and_then(|members| Some(items(members.get("send")?).len())).unwrap_or_default()
}

/// The items of a list, or else the value itself.
fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value])
}

fn members(value: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(value.get()).ok()
}

/// Whether the value is an object, or a list of one or more, whose keys in lower case pass the check.
fn each(value: &RawValue, check: fn(&[&str]) -> bool) -> bool {
    let items = items(value);
    let passes = |item: &&RawValue| {
        let keys: Vec<String> = members(item).unwrap_or_default().keys().map(|key| key.to_lowercase()).collect();
        check(&keys.iter().map(String::as_str).collect::<Vec<_>>())
    };
    !items.is_empty() && items.iter().all(passes)
}

fn is_message(keys: &[&str]) -> bool {
    keys.contains(&"type") && (keys.contains(&"body") || keys.iter().all(|key| MESSAGE_KEYS.contains(key)))
}

fn is_append(keys: &[&str]) -> bool {
    keys.contains(&"stream") && keys.contains(&"events")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_a_near_miss_only_with_the_effects_shape() {
        for (json, meant) in [
            (r#"{"SEND": [{"Type": "A", "Body": 1, "Other": 2}]}"#, Some("send")),
            (r#"{"sned": {"type": "A"}}"#, Some("send")),
            (r#"{"appends": [{"stream": "a", "events": []}]}"#, Some("append")),
            (r#"{"rejects": "no"}"#, Some("reject")),
            (r#"{"cancels": ["k"]}"#, Some("cancel")),
            (r#"{"Cancel": true, "cancels": [7]}"#, None),
            (r#"{"send": [{"type": "A"}], "reject": "no"}"#, None),
            (r#"{"sent": true, "Send": [], "sends": [1], "Append": "a", "rejects": 3}"#, None),
            (r#"{"spend": [{"type": "card", "cents": 3}], "project": "x", "Result": 1}"#, None),
            (r#"{"Batch": {"then": {"type": "A"}}}"#, Some("batch")),
            (r#"{"batches": 1, "Batch": {"id": 17, "then": "later"}}"#, None),
            (r#"{"sagas": {"complete": true}}"#, Some("saga")),
            (r#"{"Saga": "Beowulf"}"#, None),
            (r#"{"Reply": {"type": "A", "body": 1}}"#, Some("reply")),
            (r#"{"Reply": {"type": "text"}, "replay": {"type": "a", "body": "b", "by": "c"}}"#, None),
            ("[1]", None),
        ] {
            let found = |is_saga| find(serde_json::from_str(json).unwrap(), is_saga).map(|(_, name)| name);
            assert_eq!((found(true), found(false)), (meant, meant.filter(|name| *name != "saga")), "{json}");
        }
    }
}
