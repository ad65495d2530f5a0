//! JSON bodies.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::text;

/// JSON that could not be read. The text names the field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

/// `bytes` without a leading UTF-8 byte-order mark.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// Reads JSON, perhaps after a byte-order mark.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, JsonError> {
    let bytes = without_bom(bytes);
    // Tracking the path costs time, so only bad input pays for it.
    serde_json::from_slice(bytes).map_err(|plain| {
        let text = match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(bytes)) {
            _ if bytes.get(2..4).is_some_and(|unit| unit.contains(&0)) => format!("{plain}; JSON is UTF-8, not UTF-16"),
            Err(error) if error.path().iter().next().is_some() => format!("field `{}`: {plain}", error.path()),
            _ => plain.to_string(),
        };
        JsonError(text::storable(text::truncate(&text, 2000)).into_owned())
    })
}

/// The text or number at a JSON pointer in a body, or `None` for a `null`. Numbers keep their digits, so that long ids
/// stay apart. The error says what the pointer finds.
pub fn value_at(body: &[u8], pointer: &str) -> Result<Option<String>, String> {
    let raw = json_at(body, pointer)?.get();
    match raw.as_bytes() {
        b"null" => Ok(None),
        b"\"\"" => Err("finds empty text".into()),
        // A lone surrogate is no text, but its spelling still names one value.
        [b'"', ..] => Ok(Some(serde_json::from_str(raw).unwrap_or_else(|_| raw.trim_matches('"').to_owned()))),
        [b'-' | b'0'..=b'9', ..] => Ok(Some(raw.to_owned())),
        _ => untagged(raw).map(Some).ok_or_else(|| "finds neither a string nor a number".into()),
    }
}

/// The text of a UUID, a decimal or a date that a Celery client has written as an object with a type tag.
fn untagged(raw: &str) -> Option<String> {
    let tagged: serde_json::Value = serde_json::from_str(raw).ok()?;
    let value = &tagged["__value__"];
    match tagged["__type__"].as_str()? {
        "uuid" => Some(uuid::Uuid::try_parse(value["hex"].as_str()?).ok()?.to_string()),
        _ => value.as_str().filter(|text| !text.is_empty()).map(str::to_owned),
    }
}

/// The JSON at a pointer in a body, as it is written there. The error says what the pointer finds.
pub fn json_at<'a>(body: &'a [u8], pointer: &str) -> Result<&'a RawValue, String> {
    let mut value: &RawValue = serde_json::from_slice(without_bom(body))
        .map_err(|error| format!("finds nothing, as the body is not JSON ({error})"))?;
    for step in pointer.split('/').skip(1) {
        if value.get() != "null" {
            value = member(value, step).ok_or("finds nothing in the body")?;
        }
    }
    Ok(value)
}

/// A string's text, or a number or a boolean as it is written.
pub(crate) fn scalar(value: &RawValue) -> Option<String> {
    match value.get().as_bytes() {
        [b'"', ..] => serde_json::from_str(value.get()).ok(),
        [b'{' | b'[' | b'n', ..] => None,
        _ => Some(value.get().to_owned()),
    }
}

/// What one step of a JSON pointer names in a list or an object.
fn member<'a>(value: &'a RawValue, step: &str) -> Option<&'a RawValue> {
    if value.get().starts_with('[') {
        return serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(step.parse::<usize>().ok()?).copied();
    }
    let fields: std::collections::BTreeMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
    fields.get(&step.replace("~1", "/").replace("~0", "~")).copied()
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_value_that_celery_has_tagged_is_found_as_python_prints_it() {
        let uuid = r#"{"__type__": "uuid", "__value__": {"hex": "0123456789abcdef0123456789abcdef"}}"#;
        for (body, found) in [
            (uuid, Some("01234567-89ab-cdef-0123-456789abcdef")),
            (r#"{"__type__": "decimal", "__value__": "7.50"}"#, Some("7.50")),
            (r#"{"__type__": "date", "__value__": "2026-03-01"}"#, Some("2026-03-01")),
            (r#"{"__type__": "uuid", "__value__": {"hex": "no"}}"#, None),
            (r#"{"__type__": "bytes", "__value__": ""}"#, None),
            (r#"{"__value__": "7"}"#, None),
            (r#"["decimal", "7"]"#, None),
        ] {
            assert_eq!(value_at(body.as_bytes(), "").ok(), found.map(|found| Some(found.to_owned())), "{body}");
        }
    }

    #[test]
    fn a_byte_order_mark_is_skipped_and_errors_name_the_field() {
        assert_eq!(decode::<u8>(b"\xEF\xBB\xBF7"), Ok(7));
        let error = decode::<HashMap<String, u8>>(br#"{"count":"x"}"#).unwrap_err();
        assert!(error.to_string().starts_with("field `count`: invalid type"), "{error}");
    }
}
