//! The filter of a bulk action, which is a list's query as a JSON object.

use std::collections::BTreeMap;

use ackwell_messages::text;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::http::{ApiError, ApiResult};

/// Reads a filter's parts. One that was ignored would widen the action, so none is. `aliases` are further names of parts.
pub(crate) fn strict_filter<T: IntoParams + DeserializeOwned>(
    parts: &BTreeMap<String, String>,
    aliases: &[&str],
) -> ApiResult<T> {
    let known = Vec::from_iter(T::into_params(|| None).into_iter().map(|parameter| parameter.name));
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (name, value) in parts {
        if !known.contains(name) && !aliases.contains(&name.as_str()) {
            return Err(ApiError::bad_request(format!(
                "`{name}`: is not a filter field; the fields are {}",
                known.join(", ")
            )));
        } else if value.trim().is_empty() {
            return Err(ApiError::bad_request(format!("`{name}`: is empty; leave it out to match everything")));
        }
        query.append_pair(name, &text::storable(value.trim()));
    }
    let query = query.finish();
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes())))
        .map_err(|error| ApiError::bad_request(format!("`filter`: {error}")))
}

/// Such as "type `A` and tenant `b`", for a job's description.
pub(crate) fn filter_in_words(parts: &BTreeMap<String, String>) -> String {
    Vec::from_iter(parts.iter().map(|(name, value)| format!("{name} `{value}`"))).join(" and ")
}
