//! One type of command over time: its throughput, its failures, and how long its commands wait and run.

use std::{collections::BTreeMap, sync::Arc};

use ackwell_store::commands::samples::{self, BUCKETS_PER_DOUBLING, Sample};
use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    series::SeriesQuery,
    snapshot::{Overview, Shared},
};
use crate::http::{ApiResult, Id, Params, Routes, access::Permission};

pub(super) fn routes() -> Routes<Arc<Overview>> {
    Routes::default().add(Permission::VIEW_FLEET, routes!(get))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TypeSeries {
    pub step_seconds: f64,
    /// The whole range as one point.
    pub total: TypePoint,
    /// Oldest first.
    pub points: Vec<TypePoint>,
}

/// The commands that ended in one step. The times are right to within 10%, and are left out if no command ran.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TypePoint {
    /// The end of the step.
    pub at: DateTime<Utc>,
    pub seconds: f64,
    pub ended: i64,
    pub completed: i64,
    /// Those that failed and will not be retried.
    pub failed: i64,
    /// The runs that failed, whether or not another followed.
    pub failed_attempts: i64,
    /// From when a command fell due to the start of its run, for those that ended on their first attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Percentiles>,
    /// Of each command's last run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub running: Option<Percentiles>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Percentiles {
    pub median_seconds: f64,
    pub p95_seconds: f64,
}

impl Percentiles {
    /// Of a histogram whose buckets may repeat.
    fn of<'a>(buckets: impl Iterator<Item = (&'a i16, &'a i32)>) -> Option<Self> {
        let mut counts = BTreeMap::<i16, i64>::new();
        buckets.for_each(|(bucket, count)| *counts.entry(*bucket).or_default() += i64::from(*count));
        let total: i64 = counts.values().sum();
        let seconds_at = |percent: i64| {
            let mut below = 0;
            let (bucket, _) = counts.iter().find(|(_, count)| {
                below += **count;
                below * 100 >= total * percent
            })?;
            Some(((f64::from(*bucket) + 0.5) / BUCKETS_PER_DOUBLING).exp2() / 1e6)
        };
        Some(Self { median_seconds: seconds_at(50)?, p95_seconds: seconds_at(95)? })
    }
}

impl TypePoint {
    /// Both ends are in microseconds.
    fn of(samples: &[Sample], start: i64, end: i64) -> Self {
        let index = |time: i64| samples.partition_point(|sample| sample.at.timestamp_micros() < time);
        let samples = &samples[index(start)..index(end)];
        let sum = |count: fn(&Sample) -> i32| samples.iter().map(|sample| i64::from(count(sample))).sum();
        Self {
            at: DateTime::from_timestamp_micros(end).unwrap_or_default(),
            seconds: (end - start) as f64 / 1e6,
            ended: sum(|sample| sample.ended),
            completed: sum(|sample| sample.completed),
            failed: sum(|sample| sample.failed),
            failed_attempts: sum(|sample| sample.failed_attempts),
            waiting: Percentiles::of(
                samples.iter().flat_map(|sample| sample.wait_buckets.iter().zip(&sample.wait_counts)),
            ),
            running: Percentiles::of(
                samples.iter().flat_map(|sample| sample.run_buckets.iter().zip(&sample.run_counts)),
            ),
        }
    }
}

/// A type's throughput, failures, waiting time and running time. It is a few seconds behind.
#[utoipa::path(get, path = "/api/command-types/{type}/series", tag = "overview", operation_id = "command_type_series",
    params(("type" = String, Path), SeriesQuery), responses((status = 200, body = TypeSeries)))]
async fn get(State(feature): Shared, Id(name): Id, Params(query): Params<SeriesQuery>) -> ApiResult<Json<TypeSeries>> {
    let (range, step) = query.range_and_step(feature.sample_interval)?;
    // Each step has the same number of samples, and begins at a fixed time, so that a chart keeps its shape as it moves.
    let step = step.as_micros().next_multiple_of(feature.sample_interval.as_micros()) as i64;
    let mut db = feature.store.query().await?;
    let end = samples::sampled_until(&mut db).await?.timestamp_micros();
    let start = (end - (range.as_micros() as i64).max(1)).div_euclid(step) * step;
    let samples = samples::since(&mut db, &name, DateTime::from_timestamp_micros(start).unwrap_or_default()).await?;
    let points = (start..end).step_by(step as usize).map(|from| TypePoint::of(&samples, from, end.min(from + step)));
    Ok(Json(TypeSeries {
        step_seconds: step as f64 / 1e6,
        total: TypePoint::of(&samples, start, end),
        points: points.collect(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_a_tenth_of_the_exact_ones() {
        let mut random = fastrand::Rng::with_seed(19);
        for size in [1, 2, 20, 21, 1000] {
            let mut seconds = Vec::from_iter((0..size).map(|_| (random.f64() * 30.0).exp2() / 1e6));
            seconds.sort_by(f64::total_cmp);
            let buckets =
                Vec::from_iter(seconds.iter().map(|time| ((time * 1e6).log2() * BUCKETS_PER_DOUBLING) as i16));
            let found = Percentiles::of(buckets.iter().zip(std::iter::repeat(&1))).unwrap();
            for (estimate, percent) in [(found.median_seconds, 50_usize), (found.p95_seconds, 95)] {
                assert!((estimate / seconds[(size * percent).div_ceil(100) - 1] - 1.0).abs() < 0.1, "{size} {percent}");
            }
        }
        assert!(Percentiles::of(std::iter::empty()).is_none());
    }
}
