//! What a worker can be told, and the defaults.

mod check;
mod load;
mod misspelt;
mod sources;

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use ackwell_engine::handler::{Defaults, Kind, Kinds};
use ackwell_store::fleet_settings::BindingSettings;
use serde::Deserialize;

use crate::{
    features::{alerts::AlertSettings, overview::MetricSettings},
    http::access::AuthSettings,
    support::setting::{
        Secret, SettingsError, address, count, duration, keyword, list, optional_count, optional_duration,
    },
};

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

const DAY: u64 = 24 * 3600;

/// Every setting.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Values {
    pub fleet: String,
    pub database_url: Secret,
    #[serde(deserialize_with = "count")]
    pub database_connections: u32,
    #[serde(deserialize_with = "list")]
    pub amqp_url: Vec<Secret>,
    pub amqp_ca_file: Option<PathBuf>,
    pub http: Http,
    pub log: Log,
    pub queues: Queues,
    pub events: Events,
    pub commands: Commands,
    pub heavy: Heavy,
    pub timeouts: Timeouts,
    pub errors: Errors,
    pub retention: Retention,
    pub auth: AuthSettings,
    pub metrics: MetricSettings,
    pub alerts: AlertSettings,
    pub handlers: Vec<RemoteHandler>,
}

/// A worker's settings, read and checked. Only the two URLs are required; `docs/settings.md` lists the rest.
///
/// ```
/// let settings = ackwell::Settings::from_toml(
///     r#"
///     database_url = "postgres://app@db/app"
///     amqp_url = "amqp://app:secret@rabbit/%2f"
///     heavy.cluster_limit = 4
///     "#,
/// )?;
/// # Ok::<(), ackwell::SettingsError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Settings(pub(crate) Values);

impl Values {
    /// Checks a program's aggregates, and tells them where their events are published.
    pub fn kinds(&self, kinds: Vec<Kind>) -> Result<Arc<Kinds>, SettingsError> {
        let kinds = Kinds::new(kinds, self.fleet.clone(), self.events.exchange.clone());
        kinds.map(Arc::new).map_err(|problem| SettingsError::of("aggregates", problem))
    }

    /// This worker's values of the settings that bind the fleet.
    pub fn binding(&self) -> BindingSettings {
        BindingSettings {
            heavy_limit: self.heavy.cluster_limit,
            commands_retention: self.retention.commands,
            errors_retention: self.retention.errors,
            audit_retention: self.retention.audit,
        }
    }

    /// The built-in commands need no token, so a fleet that asks for tokens has them only if it says so.
    pub fn allows_timeout_commands(&self) -> bool {
        self.timeouts.commands.unwrap_or(!self.auth.is_on())
    }
}

impl Default for Values {
    fn default() -> Self {
        Self {
            fleet: "ackwell".into(),
            database_url: Secret::default(),
            database_connections: 16,
            amqp_url: Vec::new(),
            amqp_ca_file: None,
            http: Http::default(),
            log: Log::default(),
            queues: Queues::default(),
            events: Events::default(),
            commands: Commands::default(),
            heavy: Heavy::default(),
            timeouts: Timeouts::default(),
            errors: Errors::default(),
            retention: Retention::default(),
            auth: AuthSettings::default(),
            metrics: MetricSettings::default(),
            alerts: AlertSettings::default(),
            handlers: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Http {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    #[serde(deserialize_with = "list")]
    pub allowed_origins: Vec<String>,
}

impl Default for Http {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 33333).into(), allowed_origins: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Log {
    #[serde(deserialize_with = "keyword")]
    pub format: LogFormat,
    /// A level, or a filter in the form of `RUST_LOG`.
    pub level: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum LogFormat {
    /// Text on a terminal, JSON elsewhere.
    #[default]
    Auto,
    Text,
    Json,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Queues {
    /// Empty until it is filled in from the fleet's name, as is `heavy`.
    pub commands: String,
    pub heavy: String,
    pub reports: String,
    pub error: String,
    #[serde(deserialize_with = "keyword")]
    pub error_type: QueueType,
    #[serde(deserialize_with = "list")]
    pub adopt: Vec<String>,
}

/// The type with which a missing error queue is created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum QueueType {
    Quorum,
    Classic,
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            commands: String::new(),
            heavy: String::new(),
            reports: "Particular.ServiceControl".into(),
            error: "error".into(),
            error_type: QueueType::Quorum,
            adopt: Vec::new(),
        }
    }
}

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

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Commands {
    #[serde(deserialize_with = "count")]
    pub concurrency: usize,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    #[serde(deserialize_with = "count")]
    pub max_attempts: u32,
    #[serde(deserialize_with = "duration")]
    pub retry_delay: Duration,
    #[serde(deserialize_with = "count")]
    pub max_conflicts: u32,
    #[serde(deserialize_with = "count")]
    pub max_crashes: u32,
    #[serde(deserialize_with = "duration")]
    pub unavailable_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub grace: Duration,
    #[serde(deserialize_with = "duration")]
    pub shutdown_timeout: Duration,
}

impl Commands {
    pub fn defaults(&self) -> Defaults {
        let Self { timeout, max_attempts, retry_delay, max_conflicts, unavailable_after, .. } = *self;
        Defaults { timeout, max_attempts, retry_delay, max_conflicts, unavailable_after }
    }
}

impl Default for Commands {
    fn default() -> Self {
        Self {
            concurrency: 64,
            timeout: secs(300),
            max_attempts: 10,
            retry_delay: secs(1),
            max_conflicts: 100,
            max_crashes: 3,
            unavailable_after: secs(DAY),
            grace: secs(30),
            shutdown_timeout: secs(30),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Heavy {
    #[serde(deserialize_with = "count")]
    pub cluster_limit: usize,
    #[serde(deserialize_with = "count")]
    pub concurrency: usize,
    #[serde(deserialize_with = "count")]
    pub queued_limit: usize,
}

impl Default for Heavy {
    fn default() -> Self {
        Self { cluster_limit: 8, concurrency: 8, queued_limit: 256 }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Timeouts {
    pub ingest: bool,
    /// Whether the three built-in commands act. If it is not set, [`Values::allows_timeout_commands`] decides.
    commands: Option<bool>,
    #[serde(deserialize_with = "keyword")]
    pub changed_events: ChangedEvents,
    #[serde(deserialize_with = "duration")]
    pub overdue_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub operation_timeout: Duration,
}

/// Which changes of timeouts are published. Each event costs about as much as the report behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ChangedEvents {
    /// Those that an operator caused.
    Operator,
    /// Also every other change of a timeout that was known before.
    Existing,
    /// Also a timeout's first report.
    All,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            ingest: true,
            commands: None,
            changed_events: ChangedEvents::Existing,
            overdue_after: secs(300),
            operation_timeout: secs(600),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Errors {
    pub ingest: bool,
    #[serde(deserialize_with = "list")]
    pub extra_queues: Vec<String>,
}

impl Default for Errors {
    fn default() -> Self {
        Self { ingest: true, extra_queues: Vec::new() }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Retention {
    #[serde(deserialize_with = "duration")]
    pub commands: Duration,
    #[serde(deserialize_with = "duration")]
    pub errors: Duration,
    #[serde(deserialize_with = "duration")]
    pub audit: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self { commands: secs(7 * DAY), errors: secs(15 * DAY), audit: secs(365 * DAY) }
    }
}

/// A handler in another language: a URL or a program.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RemoteHandler {
    #[serde(rename = "type")]
    pub command_type: String,
    pub url: Option<Secret>,
    pub exec: Option<Vec<String>>,
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    #[serde(default)]
    pub env: BTreeMap<String, Secret>,
    /// Variables of the worker's own that the program gets too.
    #[serde(default, deserialize_with = "list")]
    pub pass_env: Vec<String>,
    #[serde(default)]
    pub heavy: bool,
    pub aggregate: Option<String>,
    #[serde(default, deserialize_with = "optional_duration")]
    pub timeout: Option<Duration>,
    #[serde(default, deserialize_with = "optional_count")]
    pub max_attempts: Option<u32>,
    #[serde(default, deserialize_with = "optional_duration")]
    pub retry_delay: Option<Duration>,
    #[serde(default)]
    pub hold_after_failure: Option<bool>,
}
