//! The six reports that an endpoint sends about its sagas' timeouts.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::wire::{self, Fields};
use crate::{Message, json, text, type_name};

/// What every report says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Origin {
    /// The endpoint that runs the saga.
    pub endpoint_name: String,
    /// The saga's full type name.
    pub saga_type: String,
    /// The saga's id.
    pub saga_id: Uuid,
    /// The value by which messages find the saga, such as an order number.
    pub correlation_property_value: Option<String>,
    /// When it happened, on the endpoint's clock.
    #[serde(serialize_with = "wire::date")]
    pub changed_at: DateTime<Utc>,
    /// The endpoint's machine.
    pub host: Option<String>,
    /// The id of the endpoint's instance.
    pub host_id: Option<String>,
    /// The queue that takes requests to change the timeout.
    pub management_address: Option<String>,
}

/// A saga asked for a timeout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", try_from = "Fields")]
pub struct SagaTimeoutRequested {
    /// Who reports, and when.
    #[serde(flatten)]
    pub origin: Origin,
    /// The timeout's id: any text.
    pub timeout_id: String,
    /// The type of the timeout's message.
    pub timeout_type: String,
    /// Starts at 1, and rises with each reschedule.
    pub version: i64,
    /// Tells this version's delayed message from those of earlier versions.
    pub trigger_id: String,
    /// When it fires.
    #[serde(serialize_with = "wire::date")]
    pub due_time: DateTime<Utc>,
    /// The payload's content type.
    pub payload_content_type: Option<String>,
    /// The body of the timeout's message.
    #[serde(serialize_with = "crate::base64_bytes::serialize")]
    pub payload: Bytes,
}

/// A timeout got a new version, with a due time and payload of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", try_from = "Fields")]
pub struct SagaTimeoutRescheduled {
    /// The new version, in the fields of a first request.
    #[serde(flatten)]
    pub schedule: SagaTimeoutRequested,
    /// The operation that asked for it; none if the saga did.
    pub operation_id: Option<String>,
}

/// A timeout will not fire.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", try_from = "Fields")]
pub struct SagaTimeoutCanceled {
    /// Who reports, and when.
    #[serde(flatten)]
    pub origin: Origin,
    /// The timeout's id.
    pub timeout_id: String,
    /// The type of the timeout's message.
    pub timeout_type: String,
    /// The version that was canceled.
    pub version: i64,
    /// The operation that asked for it; none if the saga did.
    pub operation_id: Option<String>,
}

/// A timeout fired, and its saga handled it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", try_from = "Fields")]
pub struct SagaTimeoutTriggered {
    /// Who reports, and when.
    #[serde(flatten)]
    pub origin: Origin,
    /// The timeout's id.
    pub timeout_id: String,
    /// The type of the timeout's message.
    pub timeout_type: String,
    /// The version that fired.
    pub version: i64,
    /// That version's trigger id.
    pub trigger_id: String,
}

/// The endpoint refused a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase", try_from = "Fields")]
pub struct SagaTimeoutChangeRejected {
    /// Who reports, and when.
    #[serde(flatten)]
    pub origin: Origin,
    /// The timeout's id.
    pub timeout_id: String,
    /// What was asked.
    pub requested_change: RequestedChange,
    /// The due time that was asked for.
    #[serde(serialize_with = "wire::optional_date")]
    pub requested_due_time: Option<DateTime<Utc>>,
    /// Why not.
    pub reason: Reason,
    /// The operation that asked.
    pub operation_id: Option<String>,
}

/// A saga ended, and its timeouts with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Fields")]
pub struct SagaCompleted {
    /// Who reports, and when.
    #[serde(flatten)]
    pub origin: Origin,
}

/// What an endpoint can be asked. To trigger a timeout is to reschedule it to now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RequestedChange {
    /// Give it another due time.
    Reschedule,
    /// Don't fire it.
    Cancel,
}

/// Why an endpoint refused a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// The saga has no such pending timeout.
    TimeoutNotFound,
    /// The timeout has another version than the request expected.
    VersionMismatch,
    /// The saga has completed.
    SagaNotFound,
}

/// Any report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[allow(missing_docs)]
pub enum Report {
    Requested(SagaTimeoutRequested),
    Rescheduled(SagaTimeoutRescheduled),
    Canceled(SagaTimeoutCanceled),
    Triggered(SagaTimeoutTriggered),
    Rejected(SagaTimeoutChangeRejected),
    Completed(SagaCompleted),
}

/// A message that should be a report, and cannot be read. The text names the field.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReportError {
    /// Nothing says what the message is.
    #[error("the message has no type: set the header NServiceBus.EnclosedMessageTypes or the `type` property")]
    NoType,
    /// The type, and what is wrong with the body.
    #[error("the body is not a valid {0}: {1}")]
    Body(String, json::JsonError),
}

const REQUESTED: &str = "NServiceBus.SagaTimeoutRequested";
const RESCHEDULED: &str = "NServiceBus.SagaTimeoutRescheduled";
const CANCELED: &str = "NServiceBus.SagaTimeoutCanceled";
const TRIGGERED: &str = "NServiceBus.SagaTimeoutTriggered";
const REJECTED: &str = "NServiceBus.SagaTimeoutChangeRejected";
const COMPLETED: &str = "NServiceBus.SagaCompleted";

impl Report {
    /// Reads a message from the reports queue. `None` is other traffic, such as a heartbeat.
    pub fn decode(message: &Message) -> Result<Option<Self>, ReportError> {
        let types = text::storable(message.types().ok_or(ReportError::NoType)?);
        let body = &message.body[..];
        let report = type_name::full_names(&types).find_map(|name| {
            let report = match name {
                REQUESTED => json::decode(body).map(Self::Requested),
                RESCHEDULED => json::decode(body).map(Self::Rescheduled),
                CANCELED => json::decode(body).map(Self::Canceled),
                TRIGGERED => json::decode(body).map(Self::Triggered),
                REJECTED => json::decode(body).map(Self::Rejected),
                COMPLETED => json::decode(body).map(Self::Completed),
                _ => return None,
            };
            Some(report.map_err(|error| ReportError::Body(name.to_owned(), error)))
        });
        report.transpose()
    }

    /// The report as a message, under a new id.
    pub fn encode(&self) -> Message {
        // These types have no map and no float, so they always serialize.
        Message::json(&Uuid::now_v7().to_string(), self.type_name(), serde_json::to_vec(self).unwrap_or_default())
    }

    /// The full name of its message type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Requested(_) => REQUESTED,
            Self::Rescheduled(_) => RESCHEDULED,
            Self::Canceled(_) => CANCELED,
            Self::Triggered(_) => TRIGGERED,
            Self::Rejected(_) => REJECTED,
            Self::Completed(_) => COMPLETED,
        }
    }

    /// Who reports, and when.
    pub fn origin(&self) -> &Origin {
        match self {
            Self::Requested(schedule) | Self::Rescheduled(SagaTimeoutRescheduled { schedule, .. }) => &schedule.origin,
            Self::Canceled(report) => &report.origin,
            Self::Triggered(report) => &report.origin,
            Self::Rejected(report) => &report.origin,
            Self::Completed(report) => &report.origin,
        }
    }

    /// The timeout that it is about; none for a saga's completion.
    pub fn timeout_id(&self) -> Option<&str> {
        match self {
            Self::Canceled(report) => Some(&report.timeout_id),
            Self::Triggered(report) => Some(&report.timeout_id),
            Self::Rejected(report) => Some(&report.timeout_id),
            other => Some(&other.schedule()?.timeout_id),
        }
    }

    /// The type of the timeout's message, in the reports that have it.
    pub fn timeout_type(&self) -> Option<&str> {
        match self {
            Self::Canceled(report) => Some(&report.timeout_type),
            Self::Triggered(report) => Some(&report.timeout_type),
            other => Some(&other.schedule()?.timeout_type),
        }
    }

    /// The trigger id, in the reports that have it.
    pub fn trigger_id(&self) -> Option<&str> {
        match self {
            Self::Triggered(report) => Some(&report.trigger_id),
            other => Some(&other.schedule()?.trigger_id),
        }
    }

    /// The operation that it answers.
    pub fn operation_id(&self) -> Option<&str> {
        match self {
            Self::Rescheduled(report) => report.operation_id.as_deref(),
            Self::Canceled(report) => report.operation_id.as_deref(),
            Self::Rejected(report) => report.operation_id.as_deref(),
            Self::Requested(_) | Self::Triggered(_) | Self::Completed(_) => None,
        }
    }

    /// The version, due time and payload of a request or a reschedule.
    pub fn schedule(&self) -> Option<&SagaTimeoutRequested> {
        match self {
            Self::Requested(schedule) | Self::Rescheduled(SagaTimeoutRescheduled { schedule, .. }) => Some(schedule),
            _ => None,
        }
    }
}
