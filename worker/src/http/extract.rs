//! Reads bodies, query strings and ids, with errors that name the field.

use std::{collections::HashMap, convert::Infallible};

use ackwell_messages::{json, text, time};
use axum::{
    extract::{FromRequest, FromRequestParts, MatchedPath, Request},
    http::{StatusCode, request::Parts},
};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::error::ApiError;

/// Room for the largest message, once it is written as JSON.
pub(super) const MAX_REQUEST_BYTES: usize = 32 * 1024 * 1024;

/// A JSON body, whatever its content type says.
pub(crate) struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes = Bytes::from_request(request, state).await;
        let bytes = bytes.map_err(|refusal| match refusal.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(
                status,
                format!("the request's body is too large; the limit is {MAX_REQUEST_BYTES} bytes"),
            ),
            status => ApiError::new(status, refusal.body_text()),
        })?;
        json::decode(&bytes).map(Self).map_err(|error| ApiError::bad_request(format!("the request's body: {error}")))
    }
}

/// A parameter's one spelling, so that `Status` and `per-page` count too.
pub(super) fn parameter_name(written: &str) -> String {
    written.trim().to_ascii_lowercase().replace('-', "_")
}

/// The query string. Values are trimmed and made storable, and an empty one counts as absent.
pub(crate) struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let mut clean = form_urlencoded::Serializer::new(String::new());
        for (name, value) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            // A query string turns the `+` of `until=+2h` into a space, and a bare `2h` there counts back.
            let lost_plus = value.starts_with(' ') && time::parse_duration(&value).is_ok();
            let (name, value) = (parameter_name(&name), text::storable(value.trim()));
            match name.as_str() {
                // To pass over a `dry_run` with no value would do for real what the caller only meant to count.
                _ if value.is_empty() && name != "dry_run" => continue,
                // Python and .NET write `True`.
                "dry_run" | "heavy" => clean.append_pair(&name, &value.to_ascii_lowercase()),
                "since" | "until" | "from" | "to" if lost_plus => clean.append_pair(&name, &format!("+{value}")),
                _ => clean.append_pair(&name, &value),
            };
        }
        let clean = clean.finish();
        serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(clean.as_bytes())))
            .map(Self)
            .map_err(|error| ApiError::bad_request(format!("query parameter `{}`: {}", error.path(), error.inner())))
    }
}

/// The query string's values as they were written, by name. An empty one counts as absent.
pub(crate) struct Untrimmed(pub HashMap<String, String>);

impl<S: Send + Sync> FromRequestParts<S> for Untrimmed {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let given = pairs.filter(|(_, value)| !value.is_empty());
        Ok(Self(given.map(|(name, value)| (parameter_name(&name), value.into_owned())).collect()))
    }
}

/// The route's first path parameter, as storable text. Unlike axum's `Path`, it takes any bytes.
pub(crate) struct Id(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pattern = parts.extensions.get::<MatchedPath>().map_or("", MatchedPath::as_str);
        let (_, segment) = (pattern.split('/').zip(parts.uri.path().split('/')))
            .find(|(pattern, _)| pattern.starts_with('{'))
            .ok_or_else(|| ApiError::not_found("the path has no id"))?;
        let bytes: Vec<u8> = percent_encoding::percent_decode_str(segment).collect();
        Ok(Self(text::storable(&bytes).into_owned()))
    }
}
