//! An operator's request to the endpoint that owns a timeout, in the two forms that endpoints take.

use std::{fmt::Display, str::FromStr};

use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    RequestedChange,
    wire::{Base64, Date},
};
use crate::{MAX_BODY_BYTES, MAX_PROPERTIES_BYTES, Message, Outgoing, Route, json, names, text, time, type_name};

/// The longest delay that an endpoint can dispatch. It would save a later due time, and never fire it.
pub const MAX_DELAY: TimeDelta = TimeDelta::seconds((1 << 28) - 1);

const JSON_SUFFIX: &str = ".control";
const JSON_TYPE: &str = "NServiceBus.SagaTimeoutChangeRequest";
const JSON_CONTENT_TYPE: &str = "application/vnd.particular.control+json";

const OPERATION_ID: &str = "NServiceBus.SagaTimeoutManagement.OperationId";
const SAGA_TYPE: &str = "NServiceBus.SagaTimeoutManagement.SagaType";
const SAGA_ID: &str = "NServiceBus.SagaTimeoutManagement.SagaId";
const TIMEOUT_ID: &str = "NServiceBus.SagaTimeoutManagement.TimeoutId";
const EXPECTED_VERSION: &str = "NServiceBus.SagaTimeoutManagement.ExpectedVersion";
const CHANGE: &str = "NServiceBus.SagaTimeoutManagement.Change";
const DUE_TIME: &str = "NServiceBus.SagaTimeoutManagement.DueTime";

/// A request to change one version of a timeout.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChangeRequest {
    /// Comes back in the report that answers the request. It is the message id too.
    pub operation_id: Uuid,
    /// The saga's full type name.
    pub saga_type: String,
    /// The saga's id.
    pub saga_id: Uuid,
    /// The timeout's id.
    pub timeout_id: String,
    /// The endpoint rejects the request if the timeout has another version.
    pub expected_version: i64,
    /// What to do.
    pub change: Change,
}

/// What a request asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Give the timeout a new version.
    Reschedule {
        /// When it fires.
        due_time: DateTime<Utc>,
        /// None keeps the old one.
        payload: Option<Payload>,
    },
    /// Don't fire it.
    Cancel,
}

/// The body of a timeout's message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload {
    /// Such as `application/json`.
    pub content_type: String,
    /// The bytes.
    pub body: Bytes,
}

/// A request that cannot be read, or that no broker would carry.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RequestError(String);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Body {
    operation_id: Uuid,
    saga_type: String,
    saga_id: Uuid,
    timeout_id: String,
    expected_version: i64,
    change: RequestedChange,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_time: Option<Date>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Base64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_content_type: Option<String>,
}

impl ChangeRequest {
    /// The message for an endpoint's management address: JSON if that ends in `.control`, else headers.
    pub fn encode(&self, address: &str) -> Result<Outgoing, RequestError> {
        let id = self.operation_id.to_string();
        let mut message = Message::default();
        message.properties.delivery_mode = Some(2);
        message.properties.message_id = Some(id.clone().into());
        let saga_id = self.saga_id.to_string();
        message.headers.extend([(names::MESSAGE_ID, &id), (SAGA_TYPE, &self.saga_type), (SAGA_ID, &saga_id)]);
        if address.ends_with(JSON_SUFFIX) {
            self.write_json(&mut message);
        } else {
            self.write_headers(&mut message);
        }
        for (what, size, limit) in [
            ("the management address", address.len(), 255),
            ("the request's headers", message.encode_properties().len(), MAX_PROPERTIES_BYTES),
            ("the request's body", message.body.len(), MAX_BODY_BYTES),
        ] {
            if size > limit {
                return Err(RequestError(format!("{what} would take {size} bytes, and the broker allows {limit}")));
            }
        }
        Ok(Outgoing { route: Route::queue(address), message })
    }

    /// Reads either form.
    pub fn decode(message: &Message) -> Result<Self, RequestError> {
        let body = if is_json(message) {
            json::decode(&message.body).map_err(|error| RequestError(format!("the request's body: {error}")))?
        } else {
            read_headers(message)?
        };
        let payload = body.payload.filter(|payload| !payload.0.is_empty()).map(|Base64(bytes)| Payload {
            content_type: body.payload_content_type.unwrap_or_else(|| "application/json".into()),
            body: bytes,
        });
        let change = match (body.change, body.due_time, payload) {
            (RequestedChange::Reschedule, Some(Date(due_time)), payload) => Change::Reschedule { due_time, payload },
            (RequestedChange::Reschedule, None, _) => return Err(RequestError("a Reschedule needs a DueTime".into())),
            (RequestedChange::Cancel, _, None) => Change::Cancel,
            (RequestedChange::Cancel, _, Some(_)) => return Err(RequestError("a Cancel takes no payload".into())),
        };
        let Body { operation_id, saga_type, saga_id, timeout_id, expected_version, .. } = body;
        Ok(Self { operation_id, saga_type, saga_id, timeout_id, expected_version, change })
    }

    /// The operation of a message that is a request, even one that is malformed otherwise.
    pub fn operation_of(message: &Message) -> Option<Uuid> {
        #[derive(Deserialize)]
        struct Start {
            #[serde(rename = "OperationId")]
            id: Uuid,
        }
        if is_json(message) {
            return json::decode(&message.body).ok().map(|start: Start| start.id);
        }
        header(message, OPERATION_ID).ok()
    }

    fn parts(&self) -> (RequestedChange, Option<DateTime<Utc>>, Option<&Payload>) {
        match &self.change {
            Change::Reschedule { due_time, payload } => {
                (RequestedChange::Reschedule, Some(*due_time), payload.as_ref())
            }
            Change::Cancel => (RequestedChange::Cancel, None, None),
        }
    }

    fn write_json(&self, message: &mut Message) {
        let (change, due_time, payload) = self.parts();
        let body = Body {
            operation_id: self.operation_id,
            saga_type: self.saga_type.clone(),
            saga_id: self.saga_id,
            timeout_id: self.timeout_id.clone(),
            expected_version: self.expected_version,
            change,
            due_time: due_time.map(Date),
            payload: payload.map(|payload| Base64(payload.body.clone())),
            payload_content_type: payload.map(|payload| payload.content_type.clone()),
        };
        message.headers.set(names::MESSAGE_TYPES, JSON_TYPE);
        // `Body` has no map and no float, so it always serializes.
        set_body(message, JSON_CONTENT_TYPE, serde_json::to_vec(&body).unwrap_or_default().into());
    }

    fn write_headers(&self, message: &mut Message) {
        let (change, due_time, payload) = self.parts();
        let always = [
            (OPERATION_ID, self.operation_id.to_string()),
            (TIMEOUT_ID, self.timeout_id.clone()),
            (EXPECTED_VERSION, self.expected_version.to_string()),
            (CHANGE, format!("{change:?}")),
        ];
        message.headers.extend(always.into_iter().chain(due_time.map(|due| (DUE_TIME, time::to_wire(due)))));
        if let Some(payload) = payload {
            set_body(message, &payload.content_type, payload.body.clone());
        }
    }
}

fn set_body(message: &mut Message, content_type: &str, body: Bytes) {
    message.headers.set(names::CONTENT_TYPE, content_type);
    message.properties.content_type = Some(content_type.to_owned().into());
    message.body = body;
}

fn is_json(message: &Message) -> bool {
    message.types().is_some_and(|types| type_name::full_names(&text::storable(types)).any(|name| name == JSON_TYPE))
}

fn header<T: FromStr<Err: Display>>(message: &Message, name: &str) -> Result<T, RequestError> {
    let text = message.headers.text(name).ok_or_else(|| RequestError(format!("the header {name} is missing")))?;
    text.parse().map_err(|error| RequestError(format!("the header {name}: {error}")))
}

fn read_headers(message: &Message) -> Result<Body, RequestError> {
    let due_time = message.headers.text(DUE_TIME).map(|text| time::parse(&text)).transpose();
    Ok(Body {
        operation_id: header(message, OPERATION_ID)?,
        saga_type: header(message, SAGA_TYPE)?,
        saga_id: header(message, SAGA_ID)?,
        timeout_id: header(message, TIMEOUT_ID)?,
        expected_version: header(message, EXPECTED_VERSION)?,
        change: match header::<String>(message, CHANGE)?.as_str() {
            "Reschedule" => RequestedChange::Reschedule,
            "Cancel" => RequestedChange::Cancel,
            _ => return Err(RequestError(format!("the header {CHANGE} is neither Reschedule nor Cancel"))),
        },
        due_time: due_time.map_err(|error| RequestError(format!("the header {DUE_TIME}: {error}")))?.map(Date),
        payload: Some(Base64(message.body.clone())),
        payload_content_type: header(message, names::CONTENT_TYPE).ok(),
    })
}
