//! MassTransit's JSON envelope, and its raw JSON.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::terms::Description;
use crate::{Headers, Message, failure::Cause, flow::quoted, json, names, time};

const ENVELOPE: &str = "application/vnd.masstransit+json";
const TYPES_HEADER: &str = "MT-MessageType";

/// Where MassTransit has a W3C `traceparent`.
const TRACE_HEADER: &str = "MT-Activity-Id";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a MassTransit envelope")]
struct Envelope<'a> {
    #[serde(alias = "MessageId")]
    message_id: Option<String>,
    #[serde(alias = "CorrelationId")]
    correlation_id: Option<String>,
    #[serde(alias = "ConversationId")]
    conversation_id: Option<String>,
    #[serde(alias = "ExpirationTime")]
    expiration_time: Option<String>,
    #[serde(alias = "MessageType")]
    message_type: Option<Vec<String>>,
    #[serde(alias = "Headers", borrow)]
    headers: Option<BTreeMap<String, &'a RawValue>>,
    #[serde(alias = "Message", borrow)]
    message: Option<&'a RawValue>,
}

fn invalid(problem: impl std::fmt::Display) -> Cause {
    Cause::invalid(format!("the body is not a MassTransit envelope: {problem}"))
}

pub(super) fn describe(message: &Message, body: &[u8]) -> Result<Description, Cause> {
    let header = |name| message.headers.text(name).map(String::from);
    let is_wrapped = match message.media_type().as_deref() {
        Some(ENVELOPE) => true,
        Some(other) if other.starts_with("application/vnd.masstransit") => {
            let problem = format!("the content type `{}` is not supported: use MassTransit's JSON", quoted(other));
            return Err(Cause::invalid(problem));
        }
        Some(_) => false,
        None => header(TYPES_HEADER).is_none(),
    };
    let envelope = match is_wrapped {
        true => json::decode(body).map_err(invalid)?,
        false => Envelope {
            message_id: header("MessageId"),
            correlation_id: header("CorrelationId"),
            conversation_id: header("ConversationId"),
            message_type: header(TYPES_HEADER).map(|list| list.split(';').map(str::to_owned).collect()),
            ..Envelope::default()
        },
    };
    let types = Vec::from_iter(envelope.message_type.iter().flatten().flat_map(|urn| spellings(urn.trim())));
    if is_wrapped && types.is_empty() {
        return Err(invalid("`messageType` is missing or empty"));
    }
    if let Some(Err(error)) = envelope.expiration_time.as_deref().map(time::parse) {
        return Err(invalid(format!("`expirationTime`: {error}")));
    }

    let own = envelope.headers.unwrap_or_default();
    let is_copy = own.contains_key(names::MESSAGE_ID);
    let own = own.into_iter().filter(|(name, _)| !(is_copy && is_about_one_message(name.as_bytes())));
    let headers = Vec::from_iter(own.filter_map(|(name, value)| Some((name, json::scalar(value)?))));
    let trace = headers.iter().find(|(name, _)| name == TRACE_HEADER).map(|(_, trace)| trace.clone());
    let mut description = Description {
        id: envelope.message_id.filter(|id| !id.is_empty()).map(Vec::from),
        types: (!types.is_empty()).then(|| types.join(";").into()),
        is_wrapped,
        headers,
    };
    description.add(names::TRACEPARENT, trace.or_else(|| header(TRACE_HEADER)));
    description.add(names::CORRELATION_ID, envelope.correlation_id);
    description.add(names::CONVERSATION_ID, envelope.conversation_id);
    description.add(names::EXPIRES, envelope.expiration_time);
    Ok(description)
}

pub(super) fn open(body: &Bytes) -> Result<Bytes, Cause> {
    let envelope: Envelope<'_> = json::decode(body).map_err(invalid)?;
    Ok(body.slice_ref(envelope.message.ok_or_else(|| invalid("`message` is missing"))?.get().as_bytes()))
}

/// The names that a handler can have for `urn:message:Shop:Placed`: the type's, the exchange's and the URN itself.
fn spellings(urn: &str) -> Vec<String> {
    let name = urn.strip_prefix("urn:message:").unwrap_or(urn);
    let mut all = vec![name.replace(':', "."), name.to_owned(), urn.to_owned()];
    all.dedup();
    all.retain(|name| !name.is_empty());
    all
}

fn is_about_one_message(header: &[u8]) -> bool {
    let header = header.to_ascii_lowercase();
    (header.starts_with(b"ackwell-") || header.starts_with(b"nservicebus."))
        && header != names::SOURCE_ROUTING_KEY.as_bytes()
}

/// A consumer copies the headers of the message that it handles to all that it sends. If that was one of Ackwell's, the
/// copies would pass for this message's own id, key or delay.
pub(super) fn drop_copied_headers(headers: &mut Headers) {
    if headers.get(names::MESSAGE_ID).is_some() {
        headers.retain(|name| !is_about_one_message(name));
    }
}
