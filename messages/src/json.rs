//! JSON bodies.

use serde::Deserialize;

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

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn a_byte_order_mark_is_skipped_and_errors_name_the_field() {
        assert_eq!(decode::<u8>(b"\xEF\xBB\xBF7"), Ok(7));
        let error = decode::<HashMap<String, u8>>(br#"{"count":"x"}"#).unwrap_err();
        assert!(error.to_string().starts_with("field `count`: invalid type"), "{error}");
    }
}
