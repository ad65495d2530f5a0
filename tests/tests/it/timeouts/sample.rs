//! Reports as an endpoint writes them, built without Ackwell's own encoder.

use ackwell_messages::{Message, text};
use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{SecondsFormat, TimeDelta, Utc};
use serde::Serialize;
use serde_json::{Value, json};
use uuid::Uuid;

pub const SATELLITE: &str = "Sales.SagaTimeouts";

/// A whole second, written as the API writes it.
pub fn from_now(minutes: i64) -> String {
    (Utc::now() + TimeDelta::minutes(minutes)).to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// One timeout. It has a saga of its own, and is due in 2090.
#[derive(Clone)]
pub struct Sample(Value);

#[derive(Clone)]
pub struct Report {
    kind: &'static str,
    body: Value,
}

impl Sample {
    pub fn new(id: &str) -> Self {
        Self(json!({
            "TimeoutId": id,
            "TimeoutType": "Shop.PaymentDeadline",
            "EndpointName": "Sales",
            "SagaType": "Shop.OrderSaga",
            "SagaId": text::key(id),
            "CorrelationPropertyValue": format!("order-{id}"),
            "DueTime": "2090-01-01T00:00:00Z",
            "Host": "host-1",
            "HostId": "7ed84791511e84a9fb38f2be8391ac18",
            "ManagementAddress": SATELLITE,
        }))
    }

    pub fn with(mut self, field: &str, value: impl Serialize) -> Self {
        self.0[field] = json!(value);
        self
    }

    pub fn due(self, time: impl Serialize) -> Self {
        self.with("DueTime", time)
    }

    pub fn in_saga_of(self, other: &Self) -> Self {
        self.with("SagaId", other.saga_id())
    }

    pub fn saga_id(&self) -> Uuid {
        self.0["SagaId"].as_str().unwrap().parse().unwrap()
    }

    pub fn requested(&self) -> Report {
        self.report("SagaTimeoutRequested", 1, 0).payload("version 1")
    }

    pub fn rescheduled(&self, version: i64) -> Report {
        self.report("SagaTimeoutRescheduled", version, 0).payload(format!("version {version}"))
    }

    pub fn canceled(&self, version: i64) -> Report {
        self.report("SagaTimeoutCanceled", version, 2)
    }

    pub fn triggered(&self, version: i64) -> Report {
        self.report("SagaTimeoutTriggered", version, 3)
    }

    /// A refusal to cancel, made while the timeout was at `version`.
    pub fn rejected(&self, version: i64) -> Report {
        let report = self.report("SagaTimeoutChangeRejected", version, 1);
        report.with("RequestedChange", "Cancel").with("Reason", "VersionMismatch").with("TimeoutType", ())
    }

    pub fn saga_completed(&self) -> Report {
        self.report("SagaCompleted", 500, 0).with("TimeoutId", ())
    }

    /// Version n happens n minutes into March 2026.
    fn report(&self, kind: &'static str, version: i64, second: i64) -> Report {
        let changed_at = format!("2026-03-01T{:02}:{:02}:{second:02}+00:00", version / 60, version % 60);
        let report = Report { kind, body: self.0.clone() };
        report.with("Version", version).with("TriggerId", format!("t{version}")).with("ChangedAt", changed_at)
    }
}

impl Report {
    pub fn with(mut self, field: &str, value: impl Serialize) -> Self {
        self.body[field] = json!(value);
        self
    }

    pub fn payload(self, bytes: impl AsRef<[u8]>) -> Self {
        self.with("Payload", BASE64_STANDARD.encode(bytes)).with("PayloadContentType", "text/plain")
    }

    pub fn answering(self, operation: &str) -> Self {
        self.with("OperationId", operation)
    }
}

impl From<Report> for Message {
    fn from(Report { kind, body }: Report) -> Self {
        Self::json(&Uuid::now_v7().to_string(), &format!("NServiceBus.{kind}"), body.to_string())
    }
}
