//! The count of the messages that ran no handler.

use ackwell_engine::base::metrics::{Counters, Registry, register};

/// Why a saga's message ran no handler.
#[derive(Clone, Copy)]
pub(super) enum Ignored {
    Completed,
    StaleTimeout,
    NotFound,
}

impl Ignored {
    pub fn count(self, counters: &Counters, saga_type: &str, messages: u64) {
        let reason = match self {
            Self::Completed => "completed",
            Self::StaleTimeout => "stale_timeout",
            Self::NotFound => "not_found",
        };
        counters.get_or_create(&vec![("saga_type", saga_type.to_owned()), ("reason", reason.into())]).inc_by(messages);
    }
}

/// Each series starts at zero, so that its first increase can be seen.
pub(super) fn ignored(registry: &mut Registry, saga_types: &[String]) -> Counters {
    let counters = register(registry, "saga_messages_ignored", "Sagas' messages that ran no handler");
    for saga_type in saga_types {
        for reason in [Ignored::Completed, Ignored::StaleTimeout, Ignored::NotFound] {
            reason.count(&counters, saga_type, 0);
        }
    }
    counters
}
