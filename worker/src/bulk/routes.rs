//! The routes that show and control jobs. Each route also needs the permission of the job's kind.

use std::sync::Arc;

use ackwell_store::{
    Db, audit,
    bulk::{self, Counts, ItemOutcome, Job, Status},
};
use axum::{Json, extract::State, http::StatusCode};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    kinds::{Bulk, Kind, Kinds, Step, Subject},
    pace::Pace,
};
use crate::http::{
    ApiError, ApiResult, Id, Paged, Paging, Params, Routes,
    access::{Caller, Permission},
};

type Shared = State<Arc<Bulk>>;

pub(crate) fn routes() -> Routes<Arc<Bulk>> {
    Routes::default().add_all(
        Permission::VIEW_FLEET,
        [
            routes!(list_jobs),
            routes!(get_job),
            routes!(job_items),
            routes!(pause_job),
            routes!(resume_job),
            routes!(stop_job),
        ],
    )
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct JobView {
    pub id: Uuid,
    /// Such as `failure.replay`.
    pub kind: String,
    pub description: String,
    /// `Running`, `Paused`, `Stopped`, or `Completed` once every item has had its turn.
    #[schema(value_type = String)]
    pub status: Status,
    /// Why it is paused or stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub started_by: String,
    pub created_at: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_after: Option<i64>,
    /// The sum of the five counts that follow.
    pub total: i64,
    pub waiting: i64,
    /// Sent, with no answer yet.
    pub sent: i64,
    pub succeeded: i64,
    pub failed: i64,
    pub skipped: i64,
}

impl JobView {
    pub(super) fn new(job: Job, Counts { sent, succeeded, failed, skipped }: Counts) -> Self {
        Self {
            id: job.id,
            kind: job.kind,
            description: job.description,
            status: job.status,
            reason: job.reason,
            started_by: job.actor,
            created_at: job.created_at,
            finished_at: job.finished_at,
            rate: job.rate,
            pause_after: job.pause_after,
            total: job.total,
            waiting: job.total - sent - succeeded - failed - skipped,
            sent,
            succeeded,
            failed,
            skipped,
        }
    }

    async fn read(db: &mut Db, job: Job) -> ApiResult<Self> {
        let counts = bulk::counts(db, &[job.id]).await?.remove(&job.id).unwrap_or_default();
        Ok(Self::new(job, counts))
    }
}

fn unknown(id: &str) -> ApiError {
    ApiError::not_found(format!("there is no job `{id}`"))
}

fn with_kind<'a>(kinds: &'a Kinds, job: Option<Job>, id: &str) -> ApiResult<(Kind, &'a dyn Step, Job)> {
    job.and_then(|job| kinds.of(&job).map(|(kind, step)| (*kind, &**step, job))).ok_or_else(|| unknown(id))
}

async fn visible<'a>(kinds: &'a Kinds, db: &mut Db, caller: &Caller, id: &str) -> ApiResult<(JobView, &'a dyn Step)> {
    let (kind, feature, job) = with_kind(kinds, bulk::get(db, id.parse().map_err(|_| unknown(id))?).await?, id)?;
    caller.require(kind.view)?;
    Ok((JobView::read(db, job).await?, feature))
}

/// Reads a PascalCase word in any case.
fn word<T: DeserializeOwned>(parameter: &str, text: &str) -> ApiResult<T> {
    let mut name = text.trim().to_ascii_lowercase();
    if let Some(first) = name.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    serde_json::from_value(name.into())
        .map_err(|error| ApiError::bad_request(format!("query parameter `{parameter}`: {error}")))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct JobFilter {
    /// A comma list of `Running`, `Paused`, `Stopped` and `Completed`.
    status: Option<String>,
    /// A kind, or its noun: `failure.replay`, `failure`.
    kind: Option<String>,
}

/// Jobs, newest first.
#[utoipa::path(get, path = "/api/jobs", tag = "jobs", params(JobFilter, Paging),
    responses((status = 200, body = Vec<JobView>)))]
async fn list_jobs(
    State(bulk): Shared,
    caller: Caller,
    Params(filter): Params<JobFilter>,
    paging: Paging,
) -> ApiResult<Paged<JobView>> {
    let statuses = filter.status.iter().flat_map(|list| list.split(',')).map(|status| word("status", status));
    let statuses = statuses.collect::<ApiResult<Vec<Status>>>()?;
    let named =
        |name: &str| filter.kind.as_deref().is_none_or(|kind| name == kind || name.split('.').next() == Some(kind));
    if !bulk.kinds.iter().any(|kind| named(kind.name)) {
        let known = bulk.kinds.iter().map(|kind| kind.name).collect::<Vec<_>>().join(", ");
        return Err(ApiError::bad_request(format!("query parameter `kind`: must be one of {known}")));
    }
    let kinds: Vec<_> =
        bulk.kinds.iter().filter(|kind| caller.may(kind.view) && named(kind.name)).map(|it| it.name).collect();
    let mut db = bulk.store.query().await?;
    let (page, total) = bulk::list(&mut db, &kinds, &statuses, (paging.offset(), paging.limit())).await?;
    let ids: Vec<_> = page.iter().map(|job| job.id).collect();
    let mut counts = bulk::counts(&mut db, &ids).await?;
    let views = page.into_iter().map(|job| {
        let counts = counts.remove(&job.id).unwrap_or_default();
        JobView::new(job, counts)
    });
    Ok(paging.of(views.collect(), total))
}

/// A job and its progress.
#[utoipa::path(get, path = "/api/jobs/{id}", tag = "jobs", params(("id" = Uuid, Path)),
    responses((status = 200, body = JobView), (status = 404, body = ApiError)))]
async fn get_job(State(bulk): Shared, caller: Caller, Id(id): Id) -> ApiResult<Json<JobView>> {
    Ok(Json(visible(&bulk.kinds, &mut *bulk.store.query().await?, &caller, &id).await?.0))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ItemFilter {
    /// `Waiting`, `Sent`, `Succeeded`, `Failed` or `Skipped`.
    outcome: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct JobItem {
    pub position: i64,
    /// The id of what is acted on.
    pub id: String,
    /// The type of its message. It is left out, like `message_id`, once that has expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// `Waiting`, `Sent`, `Succeeded`, `Failed` or `Skipped`.
    #[schema(value_type = String)]
    pub outcome: ItemOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// What became of each item, in the job's order.
#[utoipa::path(get, path = "/api/jobs/{id}/items", tag = "jobs", params(("id" = Uuid, Path), ItemFilter, Paging),
    responses((status = 200, body = Vec<JobItem>), (status = 404, body = ApiError)))]
async fn job_items(
    State(bulk): Shared,
    caller: Caller,
    Id(id): Id,
    Params(filter): Params<ItemFilter>,
    paging: Paging,
) -> ApiResult<Paged<JobItem>> {
    let outcome = filter.outcome.map(|outcome| word("outcome", &outcome)).transpose()?;
    let mut db = bulk.store.query().await?;
    let (job, feature) = visible(&bulk.kinds, &mut db, &caller, &id).await?;
    let total = match outcome {
        None => job.total,
        Some(ItemOutcome::Waiting) => job.waiting,
        Some(ItemOutcome::Sent) => job.sent,
        Some(ItemOutcome::Succeeded) => job.succeeded,
        Some(ItemOutcome::Failed) => job.failed,
        Some(ItemOutcome::Skipped) => job.skipped,
    };
    let items = bulk::items(&mut db, job.id, outcome, (paging.offset(), paging.limit())).await?;
    let subjects = feature.subjects(&mut db, &items).await?;
    let items = items.into_iter().zip(subjects).map(|(item, Subject { message_type, message_id })| JobItem {
        position: item.position,
        id: item.target,
        message_type,
        message_id,
        outcome: item.outcome,
        detail: item.detail,
    });
    Ok(paging.of(items.collect(), total))
}

type Changed = ApiResult<(StatusCode, Json<JobView>)>;

/// Pauses a job. No step follows the answer.
#[utoipa::path(post, path = "/api/jobs/{id}/pause", tag = "jobs", params(("id" = Uuid, Path)),
    responses((status = 202, body = JobView), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn pause_job(State(bulk): Shared, caller: Caller, Id(id): Id) -> Changed {
    set_status(&bulk, &caller, &id, ("job.pause", Status::Paused), Pace::default()).await
}

/// Resumes a job, or changes the pace of one that runs.
#[utoipa::path(post, path = "/api/jobs/{id}/resume", tag = "jobs", params(("id" = Uuid, Path), Pace),
    responses((status = 202, body = JobView), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn resume_job(State(bulk): Shared, caller: Caller, Id(id): Id, Params(pace): Params<Pace>) -> Changed {
    set_status(&bulk, &caller, &id, ("job.resume", Status::Running), pace.checked()?).await
}

/// Ends a job permanently. The items that wait are left as they are.
#[utoipa::path(post, path = "/api/jobs/{id}/stop", tag = "jobs", params(("id" = Uuid, Path)),
    responses((status = 202, body = JobView), (status = 404, body = ApiError), (status = 409, body = ApiError)))]
async fn stop_job(State(bulk): Shared, caller: Caller, Id(id): Id) -> Changed {
    set_status(&bulk, &caller, &id, ("job.stop", Status::Stopped), Pace::default()).await
}

async fn set_status(bulk: &Bulk, caller: &Caller, id: &str, (action, wanted): (&str, Status), pace: Pace) -> Changed {
    let mut tx = bulk.store.begin_request().await?;
    let (kind, _, mut job) =
        with_kind(&bulk.kinds, bulk::lock(&mut tx, id.parse().map_err(|_| unknown(id))?).await?, id)?;
    caller.require(kind.manage)?;
    let refusal = (job.finished_at.is_some() && job.status != wanted)
        .then(|| format!("the job has finished: its status is {:?}", job.status));
    if refusal.is_none() {
        if job.status != wanted {
            job.round += i32::from(wanted == Status::Running);
            job.reason = (wanted != Status::Running).then(|| format!("asked for by {}", caller.name));
        }
        (job.status, job.rate) = (wanted, pace.rate.or(job.rate));
        job.pause_after = pace.pause_after.map(i64::from).or(job.pause_after);
        job = bulk::save(&mut tx, &job).await?;
    }
    let outcome = if refusal.is_none() { audit::AuditOutcome::Accepted } else { audit::AuditOutcome::Refused };
    let (target, detail) = (job.id.to_string(), refusal.as_deref().or(Some(&job.description)));
    audit::record(&mut tx, audit::NewRow { actor: &caller.name, action, target: &target, outcome, detail }).await?;
    let view = JobView::read(&mut tx, job).await?;
    tx.commit().await?;
    refusal.map_or(Ok((StatusCode::ACCEPTED, Json(view))), |refusal| Err(ApiError::conflict(refusal)))
}
