//! Examines the settings, the database and the broker, and changes nothing.

use std::fmt::Display;

use serde::Serialize;

use super::{broker, database};
use crate::{http::access::Access, settings::Values, support::setting::SettingsError};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Ok,
    /// Worth knowing, though a worker can do its job.
    Advice,
    /// A worker cannot start, or work is stuck.
    Problem,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    /// A stable name, such as `database.schema`.
    pub check: &'static str,
    pub level: Level,
    pub summary: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

/// Whatever is not in order comes with a remedy.
#[derive(Debug, Default)]
pub(crate) struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn ok(&mut self, check: &'static str, summary: impl Display) {
        self.0.push(Finding { check, level: Level::Ok, summary: summary.to_string(), remedy: None });
    }

    pub fn advice(&mut self, check: &'static str, summary: impl Display, remedy: impl Display) {
        self.add(Level::Advice, check, summary, remedy);
    }

    pub fn problem(&mut self, check: &'static str, summary: impl Display, remedy: impl Display) {
        self.add(Level::Problem, check, summary, remedy);
    }

    pub fn add(&mut self, level: Level, check: &'static str, summary: impl Display, remedy: impl Display) {
        self.0.push(Finding { check, level, summary: summary.to_string(), remedy: Some(remedy.to_string()) });
    }

    /// The value, or else the mistake as a finding.
    pub fn setting<T>(&mut self, checked: Result<T, SettingsError>) -> Option<T> {
        let remedy = "Correct it in the settings file, or in its ACKWELL_* variable.";
        checked.map_err(|error| self.problem("settings", error, remedy)).ok()
    }

    pub async fn examine(&mut self, settings: &Values) {
        self.setting(Access::new(&settings.auth, &settings.http));
        let store = self.setting(settings.connect_store());
        let broker = self.setting(settings.connect_broker("ackwell doctor"));
        if self.0.is_empty() {
            self.ok("settings", format!("valid, for the fleet `{}`", settings.fleet));
        }
        self.programs(settings);
        if settings.auth.allow_anonymous {
            let summary = format!("anyone who can reach {} may read and replay messages", settings.http.listen);
            self.advice("settings.auth", summary, "Replace `auth.allow_anonymous` with `auth.tokens` or `auth.oidc`.");
        }
        let known = match store {
            Some(store) => database::examine(self, &store, settings).await,
            None => None,
        };
        if let Some(broker) = broker {
            broker::examine(self, &broker, settings, known.as_ref()).await;
        }
    }

    /// Advice only, as the workers may run on another machine than this one.
    fn programs(&mut self, settings: &Values) {
        for handler in &settings.handlers {
            let Some(program) = handler.exec.iter().flatten().next() else { continue };
            let path = handler.env.get("PATH").map(|path| path.expose().into()).or_else(|| std::env::var_os("PATH"));
            let is_there = match program.contains('/') {
                true => std::path::Path::new(program).is_file(),
                false => path.iter().flat_map(std::env::split_paths).any(|folder| folder.join(program).is_file()),
            };
            if !is_there {
                let summary = format!("the program `{program}`, which handles {}, is not here", handler.command_type);
                self.advice("settings.handlers", summary, "Install it where the workers run, or correct `exec`.");
            }
        }
    }
}

/// What the database knows, and the examination of the broker needs.
#[derive(Default)]
pub(super) struct Known {
    pub owned_queues: Vec<String>,
    pub live_workers: i64,
    pub has_saga_timeouts: bool,
}
