//! Counts of open timeouts: in all, by group, and over time.

use std::{cmp::Reverse, collections::BTreeMap};

use ackwell_messages::time;
use ackwell_store::{
    Db,
    timeouts::{Filter, Standing, census::Cohort},
};
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    feature::Timeouts,
    params::{self, TimeoutFilter},
    queries::snapshot,
};
use crate::{
    features::timeout_counts::TimeoutCounts,
    http::{ApiError, ApiResult},
};

const MAX_BUCKETS: i64 = 1000;

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Scope {
    /// The endpoint's exact name.
    pub endpoint: Option<String>,
    /// The saga's exact type.
    pub saga_type: Option<String>,
    /// The timeout's exact type.
    pub timeout_type: Option<String>,
}

async fn census(
    feature: &Timeouts,
    db: &mut Db,
    Scope { endpoint, saga_type, timeout_type }: Scope,
) -> ApiResult<Vec<Cohort>> {
    let filter = Filter { endpoint, saga_type, timeout_type, ..Filter::default() };
    Ok(snapshot(feature, db).await?.census(&filter).await?)
}

pub(crate) async fn counts(feature: &Timeouts, db: &mut Db, scope: Scope) -> ApiResult<TimeoutCounts> {
    let mut counts = TimeoutCounts::default();
    census(feature, db, scope).await?.iter().for_each(|cohort| counts.add(cohort));
    Ok(counts)
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Grouping {
    /// `endpoint`, `saga_type` or `timeout_type`. By default, all three together.
    pub by: Option<String>,
}

/// The open timeouts that share some names.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutGroup {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub saga_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_type: Option<String>,
    /// Pending, overdue and failed together.
    pub count: i64,
    #[serde(flatten)]
    pub counts: TimeoutCounts,
    /// The earliest due time, which may be past.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_due_time: Option<DateTime<Utc>>,
}

/// The groups that have open timeouts, largest first.
pub(crate) async fn groups(feature: &Timeouts, scope: Scope, grouping: &Grouping) -> ApiResult<Vec<TimeoutGroup>> {
    let by = params::choose("by", grouping.by.as_deref(), &[("endpoint", 0), ("saga_type", 1), ("timeout_type", 2)])?;
    let mut groups = BTreeMap::new();
    let cohorts = census(feature, &mut *feature.store.query().await?, scope).await?;
    for cohort in cohorts.iter().filter(|cohort| cohort.count(Standing::Open) > 0) {
        let name = |place, name: &String| by.is_none_or(|by| by == place).then(|| name.clone());
        let names = (name(0, &cohort.endpoint_name), name(1, &cohort.saga_type), name(2, &cohort.timeout_type));
        let group = groups.entry(names).or_insert_with_key(|names| {
            let (endpoint_name, saga_type, timeout_type) = names.clone();
            TimeoutGroup { endpoint_name, saga_type, timeout_type, ..TimeoutGroup::default() }
        });
        group.count += cohort.count(Standing::Open);
        group.counts.add(cohort);
        group.next_due_time = group.next_due_time.into_iter().chain(cohort.first_due_time).min();
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.count));
    Ok(groups)
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Bucketing {
    /// The length of a bucket, such as `15m`. An hour by default.
    pub bucket: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct DueBucket {
    pub start: DateTime<Utc>,
    /// Where the next bucket starts.
    pub end: DateTime<Utc>,
    pub count: i64,
}

/// How many timeouts are due in each bucket from `due_after` (now) up to `due_before` (24 buckets later).
pub(crate) async fn due(
    feature: &Timeouts,
    filter: &TimeoutFilter,
    bucketing: &Bucketing,
) -> ApiResult<Vec<DueBucket>> {
    let mut filter = filter.checked(Standing::Open)?;
    let step = time::parse_duration(bucketing.bucket.as_deref().unwrap_or("1h"));
    let step = step.map_err(|error| ApiError::bad_request(format!("`bucket`: {error}")))?;
    if step.as_secs() == 0 || step.subsec_nanos() != 0 {
        return Err(ApiError::bad_request("`bucket`: must be a whole number of seconds, from 1s"));
    }
    let step = TimeDelta::seconds(step.as_secs() as i64);
    let mut db = feature.store.query().await?;
    let mut snapshot = snapshot(feature, &mut db).await?;
    let start = *filter.due_after.get_or_insert(snapshot.now);
    let end = *filter.due_before.get_or_insert(start + step * 24);
    let count = ((end - start).as_seconds_f64() / step.as_seconds_f64()).ceil() as i64;
    if !(1..=MAX_BUCKETS).contains(&count) {
        let detail = format!("`due_before` must be from 1 to {MAX_BUCKETS} buckets after `due_after`, not {count}");
        return Err(ApiError::bad_request(detail));
    }
    let counts: BTreeMap<_, _> = snapshot.due_counts(&filter, start, step).await?.into_iter().collect();
    let bucket = |place: i32| DueBucket {
        start: start + step * place,
        end: end.min(start + step * (place + 1)),
        count: counts.get(&place.into()).copied().unwrap_or(0),
    };
    Ok((0..count as i32).map(bucket).collect())
}
