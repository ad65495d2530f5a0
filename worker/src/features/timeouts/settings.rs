//! The `[timeouts]` settings.

use std::time::Duration;

use serde::Deserialize;

use crate::support::setting::{duration, keyword};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TimeoutSettings {
    pub ingest: bool,
    /// Whether the three built-in commands act. They need no token, so by default they act only in a fleet
    /// that asks for none.
    pub commands: Option<bool>,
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

impl Default for TimeoutSettings {
    fn default() -> Self {
        Self {
            ingest: true,
            commands: None,
            changed_events: ChangedEvents::Existing,
            overdue_after: Duration::from_secs(300),
            operation_timeout: Duration::from_secs(600),
        }
    }
}
