//! The `[commands]` and `[heavy]` settings.

use std::time::Duration;

use ackwell_engine::handler::Defaults;
use serde::Deserialize;

use crate::support::setting::{count, duration};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CommandSettings {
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

impl CommandSettings {
    pub fn defaults(&self) -> Defaults {
        let Self { timeout, max_attempts, retry_delay, max_conflicts, unavailable_after, .. } = *self;
        Defaults { timeout, max_attempts, retry_delay, max_conflicts, unavailable_after }
    }
}

impl Default for CommandSettings {
    fn default() -> Self {
        Self {
            concurrency: 64,
            timeout: Duration::from_secs(300),
            max_attempts: 10,
            retry_delay: Duration::from_secs(1),
            max_conflicts: 100,
            max_crashes: 3,
            unavailable_after: Duration::from_secs(24 * 3600),
            grace: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(30),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HeavySettings {
    #[serde(deserialize_with = "count")]
    pub cluster_limit: usize,
    #[serde(deserialize_with = "count")]
    pub concurrency: usize,
    #[serde(deserialize_with = "count")]
    pub queued_limit: usize,
}

impl Default for HeavySettings {
    fn default() -> Self {
        Self { cluster_limit: 8, concurrency: 8, queued_limit: 256 }
    }
}
