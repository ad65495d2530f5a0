//! The `[queues]` settings, which several features read.

use ackwell_amqp::QueueKind;
use ackwell_engine::ingest::Owner;
use ackwell_messages::text;
use serde::Deserialize;

use crate::support::setting::{keyword, list};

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

impl Queues {
    /// The queue for the fleet's own failures, which no other fleet or tool reads. It is named after the commands
    /// queue, because no two fleets share that, whatever their names.
    pub fn failures(&self) -> String {
        const SUFFIX: &str = ".failures";
        format!("{}{SUFFIX}", text::truncate(&self.commands, 255 - SUFFIX.len()))
    }

    /// The owner of a queue that may be a ServiceControl's. `setting` is the one that names it.
    ///
    /// ServiceControl and endpoints declare such a queue as well, and fail if `kind` differs from their own.
    pub fn shared(&self, name: &String, setting: &str, kind: QueueKind) -> Owner {
        let notice = format!(
            "the queue `{name}` is not consumed: this fleet did not create it, and it may be a ServiceControl's. To \
             consume it, add it to `queues.adopt`; to leave it, give `{setting}` another name"
        );
        if self.adopt.contains(name) { Owner::Fleet(kind) } else { Owner::Creator { kind, notice } }
    }
}
