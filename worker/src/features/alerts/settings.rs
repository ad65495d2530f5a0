//! The `[alerts]` settings.

use std::time::Duration;

use serde::Deserialize;

use crate::support::setting::{Secret, duration};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AlertSettings {
    /// A secret, as most chat services take the URL itself for the credential.
    pub webhook_url: Option<Secret>,
    pub webhook_secret: Option<Secret>,
    /// The least time between two notifications.
    #[serde(deserialize_with = "duration")]
    pub min_interval: Duration,
    /// How long a command may wait before the backlog counts as stalled.
    #[serde(deserialize_with = "duration")]
    pub stalled_after: Duration,
}

impl Default for AlertSettings {
    fn default() -> Self {
        Self {
            webhook_url: None,
            webhook_secret: None,
            min_interval: Duration::from_secs(60),
            stalled_after: Duration::from_secs(300),
        }
    }
}
