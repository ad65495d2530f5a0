//! Spans for the runs of commands, which continue the publisher's trace.

use ackwell_messages::{Message, names, text::truncate};
use tracing::{Span, field::Empty};

#[cfg(feature = "otel")]
use super::propagation;

/// Ids and types may be far longer than is useful in every log line and span.
const MAX_NAME_BYTES: usize = 256;

/// W3C Trace Context asks that this much of a `tracestate` is passed on.
const MAX_STATE_BYTES: usize = 512;

/// The span of one run of a handler, which is to be instrumented with it. It continues the message's trace.
pub fn command_span(id: &str, command_type: &str, attempt: u32, message: &Message) -> Span {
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
    if let Some(parent) = message.headers.text(names::TRACEPARENT) {
        propagation::set_parent(&span, &parent, tracestate(message, &parent));
    }
    span
}

/// Marks the run as failed.
pub fn failed(span: &Span, error: &str) {
    span.record("otel.status_description", truncate(error, 1024));
}

/// The `traceparent` for what is called or sent within the span. It is `None` while no traces are exported, and the
/// command's own header then passes on as it is.
pub fn traceparent(span: &Span) -> Option<String> {
    propagation::traceparent(span)
}

/// The message's `tracestate`, if `traceparent` continues the trace that it belongs to. One that is too long loses whole
/// entries, from the end.
pub fn tracestate(message: &Message, traceparent: &str) -> Option<String> {
    let parent = message.headers.text(names::TRACEPARENT)?;
    let state = str::from_utf8(message.header_or(names::TRACESTATE, &None)?).ok()?;
    let is_same_trace = parent.split('-').nth(1)? == traceparent.split('-').nth(1)?;
    let is_printable = state.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'));
    let state = Some(state).filter(|_| is_same_trace && is_printable)?;
    let end = if state.len() > MAX_STATE_BYTES { state[..=MAX_STATE_BYTES].rfind(',')? } else { state.len() };
    Some(state[..end].replace('\t', " ").trim().to_owned()).filter(|state| !state.is_empty())
}

#[cfg(not(feature = "otel"))]
mod propagation {
    pub(super) fn set_parent(_: &tracing::Span, _: &str, _: Option<String>) {}

    pub(super) fn traceparent(_: &tracing::Span) -> Option<String> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tracestate_is_passed_on_within_its_trace_and_in_whole_entries() {
        let entry = format!("a={}", "x".repeat(250));
        let (two, three) = ([&*entry; 2].join(","), [&*entry; 3].join(","));
        for (state, traceparent, expected) in [
            ("a=1, b=2", "00-t-other-01", Some("a=1, b=2")),
            ("a=1", "00-another-p-01", None),
            ("a=1\0", "00-t-p-01", None),
            ("", "00-t-p-01", None),
            (&three, "00-t-p-01", Some(&*two)),
        ] {
            let mut message = Message::default();
            message.headers.extend([(names::TRACEPARENT, "00-t-p-01"), (names::TRACESTATE, state)]);
            assert_eq!(tracestate(&message, traceparent).as_deref(), expected);
        }
    }
}
