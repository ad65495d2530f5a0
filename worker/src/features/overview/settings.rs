//! The `[metrics]` settings.

use std::time::Duration;

use serde::Deserialize;

use crate::support::setting::duration;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MetricSettings {
    /// How often the charts get a point, and alerts are checked.
    #[serde(deserialize_with = "duration")]
    pub sample_interval: Duration,
}

impl Default for MetricSettings {
    fn default() -> Self {
        Self { sample_interval: Duration::from_secs(10) }
    }
}
