//! `/metrics`: this worker's counters, and the fleet's gauges.

use std::sync::{Arc, atomic::AtomicU64};

use ackwell_store::{limits::waiting_under, overview::Reading};
use axum::{
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::{ConstGauge, Gauge},
    },
    registry::Registry,
};
use utoipa_axum::routes;

use super::snapshot::{Overview, Snapshot, snapshot};
use crate::http::{ApiError, ApiResult, Routes, access::Permission};

/// It takes the registry, so it comes after everything that has metrics.
pub(crate) fn metrics_route(feature: Arc<Overview>, registry: Registry) -> Routes {
    Routes::default().add(Permission::VIEW_FLEET, routes!(metrics)).with_state((feature, Arc::new(registry)))
}

/// Metrics for Prometheus. During an outage, the gauges that cannot be read are left out.
#[utoipa::path(get, path = "/metrics", tag = "overview", responses((status = 200, body = String)))]
async fn metrics(State((feature, registry)): State<(Arc<Overview>, Arc<Registry>)>) -> ApiResult<impl IntoResponse> {
    let (gauges, mut text) = (gauges(&feature, &*snapshot(&feature).await), String::new());
    let written = encode(&mut text, &registry).and_then(|()| encode(&mut text, &gauges));
    written.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn gauges(feature: &Overview, Snapshot { stored, queues }: &Snapshot) -> Registry {
    let mut registry = Registry::with_prefix("ackwell");
    let build = Family::<_, Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION").to_owned()), ("fleet", feature.fleet.clone())]).set(1);
    registry.register("build_info", "This worker's version and fleet", build);
    let [depths, ignored] = [(); 2].map(|()| Family::<_, Gauge>::default());
    for queue in queues {
        let labels = [("queue", queue.name.clone()), ("role", queue.role.to_owned())];
        ignored.get_or_create(&labels).set(queue.not_consumed.is_some().into());
        if let Some(messages) = queue.messages {
            depths.get_or_create(&labels).set(messages);
        }
    }
    registry.register("fleet_queue_messages", "Messages that wait in the broker, by queue", depths);
    registry.register(
        "queue_not_consumed",
        "Whether a queue is not consumed, because it is missing or has not been adopted",
        ignored,
    );
    let mut gauge = |name: &str, help: &str, value: i64| registry.register(name, help, ConstGauge::new(value));
    gauge("ready", "Whether this worker is ready", feature.health.problems().is_empty().into());
    gauge("fleet_readable", "Whether the fleet's gauges could be read from the database", stored.is_ok().into());
    let Ok((fleet, timeouts)) = stored else { return registry };
    gauge("fleet_workers", "Workers that are alive", fleet.workers);
    gauge(
        "fleet_backlog_commands",
        "Recorded commands that wait, and are neither delayed nor held back",
        fleet.backlog,
    );
    gauge("fleet_delayed_commands", "Commands that are not due yet", fleet.delayed);
    gauge("fleet_running_commands", "Commands that run", fleet.running);
    gauge("fleet_held_aggregates", "Aggregates that a failed command holds back", fleet.held);
    gauge("fleet_held_back_commands", "Commands that wait in those aggregates", fleet.held_back);
    gauge("fleet_permits_in_use", "Heavy permits that are held", fleet.permits_in_use);
    gauge("fleet_permit_limit", "Heavy permits in all", fleet.permit_limit as i64);
    gauge("fleet_unresolved_failures", "Failures that wait for an operator", fleet.unresolved_failures);
    gauge("fleet_pending_timeouts", "Saga timeouts that are neither overdue nor failed", timeouts.pending);
    gauge("fleet_overdue_timeouts", "Saga timeouts that should have fired", timeouts.overdue);
    gauge("fleet_failed_timeouts", "Saga timeouts whose trigger failed", timeouts.failed);
    gauge("fleet_outbox_messages", "Messages that are due to be sent", fleet.outbox);
    let help = "The longest that a command has waited for a worker or a handler";
    registry.register("fleet_oldest_waiting_seconds", help, ConstGauge::new(fleet.oldest_waiting_seconds));
    let blocked = fleet.blocked.first().map_or(0.0, |longest| longest.seconds);
    let help = "The longest that a message has been tried without leaving the outbox";
    registry.register("fleet_outbox_blocked_seconds", help, ConstGauge::new(blocked));
    let ended = Family::<_, Counter>::default();
    for (status, count) in [
        ("completed", fleet.ever_completed),
        ("failed", fleet.ever_failed),
        ("canceled", fleet.ever_canceled),
        ("rejected", fleet.ever_rejected),
    ] {
        ended.get_or_create(&[("status", status)]).inc_by(count.unsigned_abs());
    }
    registry.register("fleet_ended_commands", "Commands that have ended, by status", ended);
    limit_gauges(fleet, &mut registry);
    registry
}

/// A limit's keys come from messages, and have no bound in number. So its name is the only label.
fn limit_gauges(fleet: &Reading, registry: &mut Registry) {
    let [concurrency, running, waiting] = [(); 3].map(|()| Family::<_, Gauge>::default());
    let rates = Family::<_, Gauge<f64, AtomicU64>>::default();
    for limit in &fleet.limits {
        let labels = [("limit", limit.name.clone())];
        running.get_or_create(&labels).set(fleet.permits.get(&limit.name).copied().unwrap_or_default());
        waiting.get_or_create(&labels).set(waiting_under(limit, &fleet.due_by_type));
        if let Some(most) = limit.concurrency {
            concurrency.get_or_create(&labels).set(most.into());
        }
        if let Some(rate) = limit.rate {
            rates.get_or_create(&labels).set(rate.per_second());
        }
    }
    registry.register(
        "fleet_limit_concurrency",
        "The maximum number of commands that a limit lets run, for each key",
        concurrency,
    );
    registry.register(
        "fleet_limit_starts_per_second",
        "The maximum starts per second under a limit, for each key",
        rates,
    );
    registry.register("fleet_limit_running_commands", "Commands that hold a permit of a limit", running);
    registry.register("fleet_limit_waiting_commands", "A limit's commands that are due and not running", waiting);
}
