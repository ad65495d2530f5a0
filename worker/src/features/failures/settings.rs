//! The `[errors]` settings.

use serde::Deserialize;

use crate::{features::queues::Queues, support::setting::list};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FailureSettings {
    pub ingest: bool,
    #[serde(deserialize_with = "list")]
    pub extra_queues: Vec<String>,
}

impl Default for FailureSettings {
    fn default() -> Self {
        Self { ingest: true, extra_queues: Vec::new() }
    }
}

impl FailureSettings {
    /// Where the fleet's own failures go. Without ingest, they are left to the tool that reads the error queue.
    pub fn destination(&self, queues: &Queues) -> String {
        if self.ingest { queues.failures() } else { queues.error.clone() }
    }
}
