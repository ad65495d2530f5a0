//! What an examination has found.

use std::fmt::Display;

use serde::Serialize;

use crate::support::setting::SettingsError;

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
}

/// What the database knows, and the examination of the broker needs.
#[derive(Default)]
pub(super) struct Known {
    pub owned_queues: Vec<String>,
    pub live_workers: i64,
    pub has_saga_timeouts: bool,
}
