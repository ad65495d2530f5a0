//! All settings together. A section that belongs to a feature or to the HTTP server is defined there.

mod bodies;
mod check;
mod connections;
mod load;
mod misspelt;
mod sources;

use std::{path::PathBuf, sync::Arc, time::Duration};

use ackwell_engine::handler::{self, HandlerSpec, Kind, Kinds, declare_limits};
use ackwell_messages::limit::{HEAVY, Limit};
use ackwell_store::fleet_settings::Retentions;
use serde::Deserialize;

use crate::{
    features::{
        alerts::AlertSettings,
        commands::{CommandSettings, HeavySettings},
        failures::FailureSettings,
        integration::Events,
        limits::{self, LimitSettings},
        overview::MetricSettings,
        queues::Queues,
        remote::RemoteHandler,
        saga_role::{self, SagaRole},
        sagas::SagaSettings,
        schedules::{self, Declared, Schedule, ScheduleSettings},
        sources::SourceSettings,
        timeouts::TimeoutSettings,
    },
    http::{HttpSettings, access::AuthSettings},
    support::setting::{Secret, SettingsError, count, duration, keyword, list},
};

const DAY: Duration = Duration::from_secs(24 * 3600);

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
    pub http: HttpSettings,
    pub log: Log,
    pub queues: Queues,
    pub events: Events,
    pub commands: CommandSettings,
    pub heavy: HeavySettings,
    pub timeouts: TimeoutSettings,
    pub sagas: SagaSettings,
    pub errors: FailureSettings,
    pub retention: Retention,
    pub auth: AuthSettings,
    pub metrics: MetricSettings,
    pub alerts: AlertSettings,
    pub limits: Vec<LimitSettings>,
    pub handlers: Vec<RemoteHandler>,
    pub schedules: Vec<ScheduleSettings>,
    pub sources: Vec<SourceSettings>,
}

/// A worker's settings, read and checked. Only the two URLs are required; `docs/reference/settings.md` lists the rest.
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

    /// The limits that this worker declares: the heavy one, those of the settings, and the program's.
    pub fn declared_limits<'a>(
        &self,
        of_program: Vec<handler::Limit>,
        handlers: impl Iterator<Item = &'a HandlerSpec>,
    ) -> Result<Vec<Limit>, SettingsError> {
        let declared = declare_limits(of_program, limits::declared(&self.limits)?, handlers);
        let mut declared = declared.map_err(|problem| SettingsError::of("limits", problem))?;
        declared.push(Limit::of_concurrency(HEAVY, self.heavy.cluster_limit as u32));
        Ok(declared)
    }

    /// Checks the handlers of sagas, the program's together with those of the settings. Returns the sagas' types.
    pub fn check_sagas(&self, of_program: &[(String, SagaRole)]) -> Result<Vec<String>, SettingsError> {
        let remote = self.handlers.iter().filter_map(|handler| Some((&*handler.command_type, handler.saga.as_ref()?)));
        let roles = Vec::from_iter(of_program.iter().map(|(name, role)| (&**name, role)).chain(remote));
        saga_role::check_all(&roles).map_err(|problem| SettingsError::of("handlers", problem))?;
        Ok(roles.iter().map(|(_, role)| role.saga_type.clone()).collect())
    }

    /// The schedules that this worker declares: those of the settings, and the program's.
    pub fn declared_schedules(&self, of_program: Vec<Schedule>) -> Result<Vec<Declared>, SettingsError> {
        let declared = schedules::declare(of_program, schedules::declared(&self.schedules)?);
        declared.map_err(|problem| SettingsError::of("schedules", problem))
    }

    /// This worker's retentions, which bind the fleet.
    pub fn retentions(&self) -> Retentions {
        Retentions {
            commands_retention: self.retention.commands,
            errors_retention: self.retention.errors,
            audit_retention: self.retention.audit,
        }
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
            http: HttpSettings::default(),
            log: Log::default(),
            queues: Queues::default(),
            events: Events::default(),
            commands: CommandSettings::default(),
            heavy: HeavySettings::default(),
            timeouts: TimeoutSettings::default(),
            sagas: SagaSettings::default(),
            errors: FailureSettings::default(),
            retention: Retention::default(),
            auth: AuthSettings::default(),
            metrics: MetricSettings::default(),
            alerts: AlertSettings::default(),
            limits: Vec::new(),
            handlers: Vec::new(),
            schedules: Vec::new(),
            sources: Vec::new(),
        }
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
        Self { commands: DAY * 7, errors: DAY * 15, audit: DAY * 365 }
    }
}
