//! Exports spans over OTLP, as the standard `OTEL_*` variables say.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tracing::Subscriber;
use tracing_subscriber::{Layer, registry::LookupSpan};

static PROVIDER: OnceLock<SdkTracerProvider> = OnceLock::new();

/// The layer that exports spans, if an endpoint is set.
pub(crate) fn layer<S>() -> Result<Option<impl Layer<S>>, String>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
    let Some(endpoint) = endpoint(variable)? else { return Ok(None) };
    crate::support::http_client::install_tls();
    // The library's errors quote the endpoint.
    let is_secret = endpoint.contains(['@', '?']);
    let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().build().map_err(|error| {
        if is_secret { "an `OTEL_EXPORTER_OTLP_*` variable is wrong".to_owned() } else { error.to_string() }
    })?;
    let mut resource = Resource::builder().with_attribute(KeyValue::new("ackwell.version", env!("CARGO_PKG_VERSION")));
    let in_attributes = variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    if !in_attributes && variable("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name("ackwell");
    }
    let exporter = Reporting { otlp, is_secret, is_failing: AtomicBool::new(false) };
    let provider = SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build();
    let layer = tracing_opentelemetry::layer().with_tracer(PROVIDER.get_or_init(|| provider).tracer("ackwell"));
    Ok(Some(layer.with_location(false).with_threads(false).with_tracked_inactivity(false).with_target(false)))
}

fn endpoint(variable: impl Fn(&str) -> Option<String>) -> Result<Option<String>, String> {
    let otlp = |name| {
        variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|exporters| !exporters.contains("otlp"));
    let endpoint = otlp("ENDPOINT").filter(|_| !is_off);
    if endpoint.is_some() && otlp("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
        return Err("`OTEL_EXPORTER_OTLP_PROTOCOL` must be http/protobuf, which collectors take on port 4318".into());
    }
    Ok(endpoint)
}

/// Sends the spans that wait, but lets no collector hold up a stop.
pub(crate) async fn flush() {
    let Some(provider) = PROVIDER.get() else { return };
    let (done, flushed) = tokio::sync::oneshot::channel();
    // Not one of tokio's blocking threads, as its runtime waits for those when it ends.
    let _ = std::thread::Builder::new().spawn(move || done.send(provider.force_flush()));
    let _ = tokio::time::timeout(Duration::from_secs(3), flushed).await;
}

/// Logs the start of each outage of the collector, on which the library is silent.
#[derive(Debug)]
struct Reporting {
    otlp: opentelemetry_otlp::SpanExporter,
    is_secret: bool,
    is_failing: AtomicBool,
}

impl SpanExporter for Reporting {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.otlp.export(batch).await;
        if !self.is_failing.swap(outcome.is_err(), Ordering::Relaxed)
            && let Err(error) = &outcome
        {
            let error = (!self.is_secret).then(|| error.to_string());
            tracing::warn!(
                event = "traces.dropped",
                error,
                "cannot export traces; check `OTEL_EXPORTER_OTLP_ENDPOINT`"
            );
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn traces_are_exported_only_to_an_endpoint_that_is_set_and_not_switched_off() {
        for (variables, expected) in [
            ("", Ok(None)),
            ("EXPORTER_OTLP_PROTOCOL=grpc", Ok(None)),
            ("EXPORTER_OTLP_ENDPOINT=a", Ok(Some("a"))),
            ("EXPORTER_OTLP_ENDPOINT=a EXPORTER_OTLP_TRACES_ENDPOINT=b", Ok(Some("b"))),
            ("EXPORTER_OTLP_ENDPOINT=a SDK_DISABLED=TRUE", Ok(None)),
            ("EXPORTER_OTLP_ENDPOINT=a TRACES_EXPORTER=none", Ok(None)),
            ("EXPORTER_OTLP_ENDPOINT=a EXPORTER_OTLP_PROTOCOL=grpc", Err(())),
        ] {
            let set: HashMap<_, _> = variables.split(' ').filter_map(|pair| pair.split_once('=')).collect();
            let found = endpoint(|name| set.get(name.strip_prefix("OTEL_")?).map(ToString::to_string));
            assert_eq!(found.as_ref().map(Option::as_deref).map_err(drop), expected, "{variables}");
        }
    }
}
