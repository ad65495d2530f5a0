//! Looks up timeouts, their histories and their operations, for the API and the console.

use std::cmp::Reverse;

use ackwell_messages::{
    text,
    timeouts::{Timeout, VersionPayload},
};
use ackwell_store::{
    Db,
    timeouts::{Snapshot, Standing, operations, views::View},
};
use uuid::Uuid;

use super::{
    feature::Timeouts,
    params::{Sorting, TimeoutFilter},
    views::{OperationDetail, SagaTimeline, TimeoutChange, TimeoutDetail, TimeoutItem},
};
use crate::http::{ApiError, ApiResult};

/// How far back the history across timeouts can be paged. Each entry up to there may cost a whole record.
const MAX_HISTORY_DEPTH: i64 = 5000;

/// A saga's timeouts are not paged.
const MAX_OF_SAGA: i64 = 10_000;

pub(super) async fn snapshot<'a>(feature: &Timeouts, db: &'a mut Db) -> ApiResult<Snapshot<'a>> {
    Ok(Snapshot::take(db, feature.settings.overdue_after).await?)
}

/// One page of timeouts, and how many match.
pub(crate) async fn list(
    feature: &Timeouts,
    filter: &TimeoutFilter,
    sorting: &Sorting,
    offset: i64,
    limit: i64,
) -> ApiResult<(Vec<TimeoutItem>, i64)> {
    let (filter, window) = (filter.checked(Standing::Pending)?, sorting.window(offset, limit)?);
    let mut db = feature.store.query().await?;
    let mut snapshot = snapshot(feature, &mut db).await?;
    let found = snapshot.search(&filter, window).await?;
    Ok((snapshot.views(&found.keys).await?.iter().map(Into::into).collect(), found.timeouts))
}

async fn view(snapshot: &mut Snapshot<'_>, id: &str) -> ApiResult<View> {
    let missing = || ApiError::not_found("there is no such timeout; its saga may have completed");
    snapshot.views(&[text::key(id)]).await?.pop().ok_or_else(missing)
}

pub(crate) async fn detail(feature: &Timeouts, id: &str) -> ApiResult<TimeoutDetail> {
    let mut db = feature.store.query().await?;
    let mut snapshot = snapshot(feature, &mut db).await?;
    let view = view(&mut snapshot, id).await?;
    let payload = match view.timeout.scheduled_version() {
        Some(version) => snapshot.payload(&view.timeout, version).await?,
        None => None,
    };
    let as_text = |body: &[u8]| str::from_utf8(body).map_or_else(|_| text::storable(body).into_owned(), Into::into);
    Ok(TimeoutDetail {
        item: (&view).into(),
        payload: payload.as_ref().map(|payload| as_text(&payload.body)),
        payload_content_type: payload.and_then(|payload| payload.content_type),
        history: view.timeout.history().iter().map(Into::into).collect(),
        history_truncated: view.timeout.history_truncated(),
    })
}

/// The payload of one version, or the current one.
pub(crate) async fn payload(feature: &Timeouts, id: &str, version: Option<i64>) -> ApiResult<VersionPayload> {
    let mut db = feature.store.query().await?;
    let mut snapshot = snapshot(feature, &mut db).await?;
    let timeout = view(&mut snapshot, id).await?.timeout;
    let version = version.or(timeout.scheduled_version()).unwrap_or(timeout.version());
    let missing = || ApiError::not_found(format!("no report has brought the payload of version {version}"));
    snapshot.payload(&timeout, version).await?.ok_or_else(missing)
}

/// One page of the changes of all timeouts that match, newest first, and how many there are.
pub(crate) async fn history(
    feature: &Timeouts,
    filter: &TimeoutFilter,
    offset: i64,
    limit: i64,
) -> ApiResult<(Vec<TimeoutChange>, i64)> {
    let filter = filter.checked(Standing::All)?;
    if filter.standing != Standing::All {
        return Err(ApiError::bad_request("`status`: the history covers timeouts of every status"));
    }
    if offset + limit > MAX_HISTORY_DEPTH {
        let detail = format!("`page`: the history goes back {MAX_HISTORY_DEPTH} changes; a filter reaches older ones");
        return Err(ApiError::bad_request(detail));
    }
    let mut db = feature.store.query().await?;
    let mut snapshot = snapshot(feature, &mut db).await?;
    let found = snapshot.latest_changed(&filter, offset + limit).await?;
    let views = snapshot.views(&found.keys).await?;
    let mut entries = Vec::new();
    for View { timeout, .. } in &views {
        let key = text::key(timeout.id());
        entries.extend(timeout.history().iter().enumerate().map(|(place, entry)| (key, place, timeout, entry)));
    }
    // The order in which the store chose the timeouts, or ties would move between pages.
    entries.sort_by_key(|(key, place, _, entry)| Reverse((entry.changed_at.whole_micros(), *key, *place)));
    let page = entries.into_iter().skip(offset as usize).take(limit as usize);
    let page = page.map(|(_, _, timeout, entry)| TimeoutChange { names: timeout.into(), entry: entry.into() });
    Ok((page.collect(), found.entries))
}

async fn saga_views(feature: &Timeouts, saga_id: Uuid) -> ApiResult<Vec<View>> {
    let mut db = feature.store.query().await?;
    let mut snapshot = snapshot(feature, &mut db).await?;
    let keys = snapshot.of_saga(saga_id, MAX_OF_SAGA).await?;
    Ok(snapshot.views(&keys).await?)
}

/// A saga's timeouts, by due time.
pub(crate) async fn of_saga(feature: &Timeouts, saga_id: Uuid) -> ApiResult<Vec<TimeoutItem>> {
    Ok(saga_views(feature, saga_id).await?.iter().map(Into::into).collect())
}

pub(crate) async fn timeline(feature: &Timeouts, saga_id: Uuid) -> ApiResult<SagaTimeline> {
    let views = saga_views(feature, saga_id).await?;
    let mut changes: Vec<_> = views.iter().flat_map(|view| changes(&view.timeout)).collect();
    changes.sort_by_key(|change| change.entry.changed_at);
    let truncated = views.len() as i64 == MAX_OF_SAGA || views.iter().any(|view| view.timeout.history_truncated());
    Ok(SagaTimeline { saga_id, timeouts: views.iter().map(Into::into).collect(), changes, truncated })
}

fn changes(timeout: &Timeout) -> impl Iterator<Item = TimeoutChange> {
    timeout.history().iter().map(move |entry| TimeoutChange { names: timeout.into(), entry: entry.into() })
}

pub(crate) async fn operation(feature: &Timeouts, id: &str) -> ApiResult<OperationDetail> {
    let missing = || ApiError::not_found("there is no such operation");
    let id = id.parse().map_err(|_| missing())?;
    Ok(operations::get(&mut *feature.store.query().await?, id).await?.ok_or_else(missing)?.into())
}
