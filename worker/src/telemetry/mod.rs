//! Spans for the runs of commands, which continue the publisher's trace.

// The exporter is installed with the log, so a program without the command line brings its own.
#[cfg(all(feature = "otel", feature = "cli"))]
pub(crate) mod otlp;
#[cfg(feature = "otel")]
mod propagation;

use ackwell_messages::text::truncate;
use tracing::{Span, field::Empty};

/// Ids and types may be far longer than is useful in every log line and span.
const MAX_NAME_BYTES: usize = 256;

/// The span of one run of a handler, which is to be instrumented with it. `parent` is the message's `traceparent`.
pub(crate) fn command_span(id: &str, command_type: &str, attempt: u32, parent: Option<&str>) -> Span {
    let (command_id, command_type) = (truncate(id, MAX_NAME_BYTES), truncate(command_type, MAX_NAME_BYTES));
    let span = tracing::info_span!(
        parent: None,
        "command",
        command_id,
        command_type,
        attempt = i64::from(attempt),
        otel.name = command_type,
        otel.kind = "consumer",
        otel.status_description = Empty,
    );
    if let Some(parent) = parent {
        propagation::set_parent(&span, parent);
    }
    span
}

/// Marks the run as failed.
pub(crate) fn failed(span: &Span, error: &str) {
    span.record("otel.status_description", truncate(error, 1024));
}

/// The `traceparent` for what is called or sent within the span. It is `None` while no traces are exported, and the
/// command's own header then passes on as it is.
pub(crate) fn traceparent(span: &Span) -> Option<String> {
    propagation::traceparent(span)
}

#[cfg(not(feature = "otel"))]
mod propagation {
    pub(super) fn set_parent(_: &tracing::Span, _: &str) {}

    pub(super) fn traceparent(_: &tracing::Span) -> Option<String> {
        None
    }
}
