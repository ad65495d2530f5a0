//! Serves a message's body, which is someone else's bytes.

use ackwell_messages::{Message, names};
use axum::{
    http::header,
    response::{IntoResponse, Response},
};

/// The body, under a type that no browser would run.
pub(crate) fn message_body(message: Message) -> Response {
    let headers = [
        (header::CONTENT_TYPE, safe_type(&message)),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'; frame-ancestors 'none'"),
    ];
    (headers, message.body).into_response()
}

fn safe_type(message: &Message) -> &'static str {
    let stated = message.header_or(names::CONTENT_TYPE, &message.properties.content_type).unwrap_or_default();
    let stated = String::from_utf8_lossy(stated).to_ascii_lowercase();
    if str::from_utf8(&message.body).is_err() {
        "application/octet-stream"
    } else if stated.split(';').next().is_some_and(|kind| kind.trim().ends_with("json")) {
        "application/json"
    } else {
        "text/plain; charset=utf-8"
    }
}
