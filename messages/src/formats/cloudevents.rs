//! CloudEvents. In the structured mode the body is the event, and in the binary mode it is the event's data.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde_json::value::RawValue;

use super::{
    Format,
    terms::{Description, media_type},
};
use crate::{Message, failure::Cause, flow::quoted, json, names, text};

const STRUCTURED: &str = "application/cloudevents+json";

/// What stands before an attribute's name in a header. Handlers get every attribute with the first.
const PREFIXES: [&str; 4] = ["ce-", "ce_", "cloudevents_", "cloudevents:"];

pub(super) const DATA_TYPE: &str = "ce-datacontenttype";

const MAX_ATTRIBUTES: usize = 200;

type Event<'a> = BTreeMap<String, &'a RawValue>;

fn invalid(problem: impl std::fmt::Display) -> Cause {
    Cause::invalid(format!("the message is not a CloudEvent: {problem}"))
}

pub(super) fn describe(message: &Message, body: &[u8]) -> Result<Description, Cause> {
    let mut attributes = in_headers(message);
    let is_wrapped = match message.media_type().as_deref() {
        Some(STRUCTURED) => true,
        Some(other) if other.starts_with("application/cloudevents") => {
            let problem =
                format!("the content type `{}` is not supported: send each event by itself, as JSON", quoted(other));
            return Err(Cause::invalid(problem));
        }
        // A replay of a structured event has the attributes in its headers too.
        _ => !attributes.contains_key("specversion") || message.envelope() == Format::CloudEvents,
    };
    if is_wrapped {
        let event: Event<'_> = json::decode(body).map_err(|error| {
            invalid(format!("it has no header `ce-specversion`, and its body is not an event: {error}"))
        })?;
        let is_bytes = event.contains_key("data_base64");
        let own = event.into_iter().filter(|(name, _)| name != "data" && name != "data_base64");
        attributes = own.filter_map(|(name, value)| Some((name, json::scalar(value)?))).collect();
        if is_bytes {
            attributes.entry("datacontenttype".into()).or_insert_with(|| "application/octet-stream".into());
        }
    }
    if attributes.len() > MAX_ATTRIBUTES {
        return Err(invalid(format!("it has more than {MAX_ATTRIBUTES} attributes")));
    }
    let get = |name: &str| attributes.get(name).filter(|value| !value.is_empty()).cloned();
    let required =
        |name| get(name).ok_or_else(|| invalid(format!("the attribute `{name}` is missing, empty or not a string")));
    let version = required("specversion")?;
    if !version.starts_with("1.") && version != "0.3" {
        return Err(invalid(format!("its `specversion` is `{}`, and not 1.0", quoted(&version))));
    }
    // These would make it a list of types, or a type and its assembly.
    if required("type")?.contains([';', ',']) {
        return Err(Cause::invalid("the event's `type` has a `;` or a `,`, which a command's type cannot have"));
    }
    let mut description = Description {
        id: Some(required("id")?.into()),
        types: Some(required("type")?.into()),
        is_wrapped,
        headers: attributes.iter().map(|(name, value)| (format!("{}{name}", PREFIXES[0]), value.clone())).collect(),
    };
    description.add(names::ID_SCOPE, Some(required("source")?));
    description.add(names::AGGREGATE, get("partitionkey"));
    description.add(names::TRACEPARENT, get("traceparent"));
    description.add(names::TRACESTATE, get("tracestate"));
    Ok(description)
}

fn in_headers(message: &Message) -> BTreeMap<String, String> {
    let mut attributes = BTreeMap::new();
    for (name, value) in message.headers.iter().filter(|(_, value)| !b"VAF".contains(&value.kind())) {
        let name = text::storable(name).to_ascii_lowercase();
        if let Some(attribute) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) {
            attributes.entry(attribute.to_owned()).or_insert_with(|| value.to_string());
        }
    }
    attributes
}

/// The data of a structured event. It is `null` if there is none.
pub(super) fn open(body: &Bytes) -> Result<Bytes, Cause> {
    let mut event: Event<'_> = json::decode(body).map_err(invalid)?;
    event.retain(|_, value| value.get() != "null");
    let text = |value: &RawValue| serde_json::from_str::<String>(value.get());
    let media_type = media_type(&event.get("datacontenttype").and_then(|value| text(value).ok()).unwrap_or_default());
    let is_json = media_type.is_empty() || media_type.ends_with("/json") || media_type.ends_with("+json");
    match (event.get("data"), event.get("data_base64")) {
        (Some(_), Some(_)) => Err(invalid("it has both `data` and `data_base64`")),
        (None, None) => Ok(Bytes::from_static(b"null")),
        (None, Some(encoded)) => {
            let decoded = text(encoded).ok().and_then(|encoded| STANDARD.decode(encoded).ok());
            decoded.map(Bytes::from).ok_or_else(|| invalid("`data_base64` is not Base64"))
        }
        // Data of another type, such as XML, is written as a string.
        (Some(data), None) => {
            let as_text = (!is_json).then(|| text(data).ok()).flatten();
            Ok(as_text.map_or_else(|| body.slice_ref(data.get().as_bytes()), Bytes::from))
        }
    }
}
