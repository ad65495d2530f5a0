//! What every part of a worker shares.

use std::{sync::Arc, time::Duration};

use ackwell_amqp::Broker;
use ackwell_engine::{
    base::{FleetSettings, Health, Identity, LeaderLeases, Signals, metrics::Registry},
    handler::Kinds,
};
use ackwell_messages::{Message, Outgoing, Route, names, time};
use ackwell_store::{
    Options, Store,
    outbox::{Entry, Purpose},
};
use chrono::Utc;
use serde::Serialize;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{
    features::{alerts::Webhook, overview::Snapshots},
    http::access::Access,
    metrics::Metrics,
    settings::Values,
    support::setting::SettingsError,
};

pub(crate) struct Node {
    pub identity: Arc<Identity>,
    pub settings: Values,
    pub store: Store,
    pub broker: Broker,
    pub kinds: Arc<Kinds>,
    pub access: Access,
    pub health: Arc<Health>,
    pub fleet_settings: FleetSettings,
    pub signals: Arc<Signals>,
    pub leader_leases: Arc<LeaderLeases>,
    pub metrics: Metrics,
    pub snapshots: Snapshots,
    pub webhook: Option<Webhook>,
    /// Take no new work, and finish what is under way.
    pub stopping: CancellationToken,
}

impl Node {
    pub fn new(settings: Values, kinds: Arc<Kinds>, metrics: &mut Registry) -> Result<Self, SettingsError> {
        crate::support::http_client::install_tls();
        let identity =
            Arc::new(Identity::new(settings.fleet.clone(), crate::features::queues::failures_destination(&settings)));
        let health = Arc::<Health>::default();
        Ok(Self {
            fleet_settings: FleetSettings::new(settings.binding(), health.clone()),
            store: connect_store(&settings)?,
            broker: connect_broker(&settings, &format!("{}@{}", settings.fleet, identity.host))?,
            access: Access::new(&settings)?,
            webhook: Webhook::new(&settings.alerts)?,
            identity,
            settings,
            kinds,
            health,
            signals: Arc::default(),
            leader_leases: Arc::default(),
            metrics: Metrics::new(metrics),
            snapshots: Snapshots::default(),
            stopping: CancellationToken::new(),
        })
    }

    /// An event about a timeout or a failure, under an id of its own, unless those events are switched off.
    pub fn integration_event(&self, event_type: &str, body: &impl Serialize) -> Option<Entry> {
        let events = &self.settings.events;
        let body = events.integration.then(|| serde_json::to_vec(body).ok())??;
        let mut message = Message::json(&Uuid::now_v7().to_string(), event_type, body);
        message.headers.extend([
            (names::MESSAGE_INTENT, "Publish"),
            (names::ORIGINATING_ENDPOINT, &self.settings.fleet),
            (names::TIME_SENT, &time::to_wire(Utc::now())),
        ]);
        Some(Entry::new(Outgoing { route: Route::event(&events.exchange, event_type), message }, Purpose::Message))
    }
}

fn missing(key: &str, example: &str) -> SettingsError {
    let variable = format!("ACKWELL_{}", key.to_uppercase());
    let remedy = format!("put it in ackwell.toml or {variable}, as in {example}; `ackwell dev` needs none");
    SettingsError::of(key, format!("is missing: {remedy}"))
}

/// Opens nothing yet.
pub(crate) fn connect_store(settings: &Values) -> Result<Store, SettingsError> {
    let url = settings.database_url.expose();
    if url.is_empty() {
        return Err(missing("database_url", "postgres://app:password@localhost/app"));
    }
    let idle_timeout = (settings.commands.grace / 3).clamp(Duration::from_secs(2), Duration::from_secs(10));
    Store::new(url, Options { connections: settings.database_connections, idle_timeout })
        .map_err(|error| SettingsError::of("database_url", error))
}

/// Opens nothing yet. `name` shows in the broker's list of connections.
pub(crate) fn connect_broker(settings: &Values, name: &str) -> Result<Broker, SettingsError> {
    if settings.amqp_url.is_empty() {
        return Err(missing("amqp_url", "amqp://app:password@localhost/%2f"));
    }
    let urls: Vec<_> = settings.amqp_url.iter().map(Into::into).collect();
    Broker::new(&urls, settings.amqp_ca_file.as_deref(), name).map_err(|error| SettingsError::of("amqp_url", error))
}
