//! Carries a span's context in W3C's `traceparent`.

use std::collections::HashMap;

use ackwell_messages::names::{TRACEPARENT, TRACESTATE};
use opentelemetry::{Context, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Makes a span that has not been entered yet the child of another process's. A malformed parent is ignored.
pub(super) fn set_parent(span: &Span, traceparent: &str, tracestate: Option<String>) {
    let mut headers = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
    headers.extend(tracestate.map(|state| (TRACESTATE.to_owned(), state)));
    let _ = span.set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers));
}

/// `None` unless the span belongs to a trace.
pub(super) fn traceparent(span: &Span) -> Option<String> {
    let context = Some(span.context()).filter(|context| context.span().span_context().is_valid())?;
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&context, &mut headers);
    headers.remove(TRACEPARENT)
}
