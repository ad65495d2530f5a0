//! The JSON in which a handler that has failed can describe its error.

use ackwell_messages::{failure::Cause, json};
use serde::Deserialize;

use super::mask::Mask;

#[derive(Deserialize)]
struct Described {
    error: Error,
}

#[derive(Deserialize)]
struct Error {
    r#type: Option<String>,
    message: String,
    stack: Option<String>,
}

/// The cause, if the bytes are `{"error": {"type", "message", "stack"}}`. Its kind is `default_kind` if they name none.
pub(super) fn cause(bytes: &[u8], default_kind: &str, mask: &Mask) -> Option<Cause> {
    let Described { error } = json::decode(bytes).ok()?;
    let kind = error.r#type.filter(|kind| !kind.is_empty());
    let cause = Cause::new(&mask.apply(kind.as_deref().unwrap_or(default_kind)), mask.apply(&error.message));
    Some(cause.with_detail(&mask.apply(&error.stack.unwrap_or_default()))).filter(|cause| !cause.message.is_empty())
}
