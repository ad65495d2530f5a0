//! Integration events, which tell other services about timeouts and failures, and the `[events]` settings.

use ackwell_messages::{Message, Outgoing, Route, names, time};
use ackwell_store::outbox::{Entry, Purpose};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Events {
    /// Empty until it is filled in from the fleet's name.
    pub exchange: String,
    /// Whether changes of timeouts and failures are published.
    pub integration: bool,
}

impl Default for Events {
    fn default() -> Self {
        Self { exchange: String::new(), integration: true }
    }
}

#[derive(Clone)]
pub(crate) struct IntegrationEvents {
    pub fleet: String,
    pub settings: Events,
}

impl IntegrationEvents {
    /// Makes an event with an id of its own, unless integration events are switched off.
    pub fn event(&self, event_type: &str, body: &impl Serialize) -> Option<Entry> {
        let events = &self.settings;
        let body = events.integration.then(|| serde_json::to_vec(body).ok())??;
        let mut message = Message::json(&Uuid::now_v7().to_string(), event_type, body);
        message.headers.extend([
            (names::MESSAGE_INTENT, "Publish"),
            (names::ORIGINATING_ENDPOINT, &self.fleet),
            (names::TIME_SENT, &time::to_wire(Utc::now())),
        ]);
        Some(Entry::new(Outgoing { route: Route::event(&events.exchange, event_type), message }, Purpose::Message))
    }
}
