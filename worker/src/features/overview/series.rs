//! The fleet over time: one worker takes samples, and any worker serves them.

use std::{sync::Arc, time::Duration};

use ackwell_engine::base::{LeaderLeases, Retry};
use ackwell_messages::time::parse_duration;
use ackwell_store::{
    commands::samples,
    overview::{self, Step},
    within,
};
use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::snapshot::{Overview, Shared, snapshot};
use crate::http::{ApiError, ApiResult, Params, Routes, access::Permission};

const SAMPLE_TIMEOUT: Duration = Duration::from_secs(30);
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
const MAX_POINTS: u32 = 1000;

pub(super) async fn sample(feature: Arc<Overview>, leader_leases: Arc<LeaderLeases>) {
    let lease = leader_leases.offer("samples");
    let mut retry = Retry::new("sample the fleet for the charts");
    let mut ticks = tokio::time::interval(feature.sample_interval);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        ticks.tick().await;
        lease.held().await;
        match sample_once(&feature).await {
            Ok(()) => retry.succeeded(),
            Err(error) => drop(retry.failed(error.detail)),
        }
    }
}

async fn sample_once(feature: &Overview) -> ApiResult<()> {
    let snapshot = snapshot(feature).await;
    let ((fleet, timeouts), queued) = (snapshot.stored.as_ref().map_err(Clone::clone)?, snapshot.queued_commands());
    let record = async {
        let mut db = feature.store.connection().await?;
        overview::record(&mut db, fleet, queued, timeouts.overdue, KEPT_FOR).await?;
        samples::take(&mut db, feature.sample_interval, KEPT_FOR).await
    };
    Ok(within(SAMPLE_TIMEOUT, record).await?)
}

pub(super) fn routes() -> Routes<Arc<Overview>> {
    Routes::default().add(Permission::VIEW_FLEET, routes!(get))
}

#[derive(Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct SeriesQuery {
    /// How far back, up to `24h`. One hour by default.
    #[param(example = "6h")]
    range: Option<String>,
    /// About how many steps the range is cut into, at most. 120 by default.
    #[param(minimum = 1, maximum = 1000)]
    points: Option<u32>,
}

impl SeriesQuery {
    /// The range, and the length of a step, which is at least `shortest`.
    pub fn range_and_step(&self, shortest: Duration) -> ApiResult<(Duration, Duration)> {
        let wrong = |name, problem: String| ApiError::bad_request(format!("query parameter `{name}`: {problem}"));
        let range =
            parse_duration(self.range.as_deref().unwrap_or("1h")).map_err(|error| wrong("range", error.to_string()))?;
        if range > KEPT_FOR {
            return Err(wrong("range", "samples are kept for 24h".into()));
        }
        let points = self.points.unwrap_or(120);
        if !(1..=MAX_POINTS).contains(&points) {
            return Err(wrong("points", format!("must be from 1 to {MAX_POINTS}")));
        }
        Ok((range, (range / points).max(shortest)))
    }
}

#[derive(Debug, Serialize, ToSchema)]
struct Series {
    step_seconds: f64,
    /// Oldest first. A step in which no sample was taken has no point.
    points: Vec<SeriesPoint>,
}

/// Rates are the step's mean, and the other values its highest.
#[derive(Debug, Serialize, ToSchema)]
struct SeriesPoint {
    /// The time of the step's last sample.
    at: DateTime<Utc>,
    /// How long a time the rates cover.
    seconds: f64,
    completed_per_second: f64,
    failed_per_second: f64,
    backlog: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<i64>,
    running: i64,
    permits_in_use: i64,
    unresolved_failures: i64,
    overdue_timeouts: i64,
}

impl From<Step> for SeriesPoint {
    fn from(step: Step) -> Self {
        let rate = |count: i64| if step.seconds > 0.0 { count as f64 / step.seconds } else { 0.0 };
        Self {
            at: step.at,
            seconds: step.seconds,
            completed_per_second: rate(step.completed),
            failed_per_second: rate(step.failed),
            backlog: step.backlog,
            queued: step.queued,
            running: step.running,
            permits_in_use: step.permits_in_use,
            unresolved_failures: step.unresolved_failures,
            overdue_timeouts: step.overdue_timeouts,
        }
    }
}

/// The fleet's throughput, backlog and failures over time.
#[utoipa::path(get, path = "/api/overview/series", tag = "overview", params(SeriesQuery),
    responses((status = 200, body = Series)))]
async fn get(State(feature): Shared, Params(query): Params<SeriesQuery>) -> ApiResult<Json<Series>> {
    let (range, step) = query.range_and_step(feature.sample_interval)?;
    let steps = overview::steps(&mut *feature.store.query().await?, range, step).await?;
    Ok(Json(Series { step_seconds: step.as_secs_f64(), points: steps.into_iter().map(Into::into).collect() }))
}
