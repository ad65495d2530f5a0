//! Saga timeouts: what endpoints report, the rule that folds reports into a timeout, and what operators request.

mod facts;
mod fold;
mod history;
mod report;
mod request;
mod ticks;
mod timeout;
mod wire;

#[cfg(test)]
mod tests;

pub use fold::{Changed, Folded, Move, fold};
pub use history::{HistoryItem, Kind, MAX_HISTORY, Source};
pub use report::{
    Origin, Reason, Report, ReportError, RequestedChange, SagaCompleted, SagaTimeoutCanceled,
    SagaTimeoutChangeRejected, SagaTimeoutRequested, SagaTimeoutRescheduled, SagaTimeoutTriggered,
};
pub use request::{Change, ChangeRequest, MAX_DELAY, Payload, RequestError};
pub use ticks::Ticks;
pub use timeout::{Status, Step, Timeout, VersionPayload};

/// On a timeout's own message: `{TimeoutId}-{TriggerId}`.
pub const TRIGGER_HEADER: &str = "NServiceBus.SagaTimeoutId";
