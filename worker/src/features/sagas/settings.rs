//! The `[sagas]` settings.

use std::time::Duration;

use serde::Deserialize;

use crate::support::setting::optional_duration;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SagaSettings {
    /// A queue that gets the six reports too.
    pub report_to: Option<String>,
    /// By default it is `commands.unavailable_after`.
    #[serde(deserialize_with = "optional_duration")]
    pub wait_for_start: Option<Duration>,
}
