//! Groups of failures.

use std::sync::Arc;

use ackwell_messages::failure::{Classifier, Status};
use ackwell_store::{
    audit,
    bulk::{self, Job},
    failures,
};
use axum::{Json, extract::State, http::StatusCode};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;
use uuid::Uuid;

use super::filter;
use crate::{
    features::failures::{
        actions::{ARCHIVE, REPLAY, UNARCHIVE},
        feature::{Failures, MANAGE, Shared, VIEW},
    },
    http::{ApiError, ApiResult, Id, Paged, Paging, Params, Routes, access::Caller},
};

/// ServiceControl's clients ask for no pages, and get this many.
const GROUPS_PER_PAGE: u32 = 200;
const MAX_COMMENT_BYTES: usize = 4000;

pub(super) fn routes() -> Routes<Arc<Failures>> {
    Routes::default()
        .add_all(
            VIEW,
            [
                routes!(classifiers),
                routes!(default_groups),
                routes!(list_groups),
                routes!(get_group),
                routes!(default_archived_groups),
                routes!(archived_groups),
                routes!(get_archived_group),
            ],
        )
        .add(MANAGE, routes!(comment_group, uncomment_group))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureGroup {
    pub id: Uuid,
    pub title: String,
    /// The classifier.
    #[serde(rename = "type")]
    classifier: String,
    pub count: i64,
    /// The oldest and the newest time of failure.
    pub first: Option<DateTime<Utc>>,
    pub last: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    /// `None`; while a job acts on the group, `Forwarding`, `ArchiveProgressing` or, if it is paused, `Waiting`.
    operation_status: String,
    /// From 0 to 1.
    operation_progress: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation_remaining_count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    operation_start_time: Option<DateTime<Utc>>,
    /// Always false.
    need_user_acknowledgement: bool,
    /// The job that acts on the group.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<Uuid>,
}

impl FailureGroup {
    fn new(classifier: Classifier, group: failures::Group, open_jobs: &[Job]) -> Self {
        let job = open_jobs.iter().find(|job| job.scope == Some(group.id));
        Self {
            id: group.id,
            title: group.title,
            classifier: classifier.name().into(),
            count: group.count,
            first: group.first,
            last: group.last,
            comment: group.comment,
            operation_status: match job {
                None => "None",
                Some(job) if job.status == bulk::Status::Paused => "Waiting",
                Some(job) if job.kind == REPLAY.name => "Forwarding",
                Some(_) => "ArchiveProgressing",
            }
            .into(),
            operation_progress: job.map_or(0.0, |job| job.handled as f64 / job.total.max(1) as f64),
            operation_remaining_count: job.map(|job| job.total - job.handled),
            operation_start_time: job.map(|job| job.created_at),
            need_user_acknowledgement: false,
            job_id: job.map(|job| job.id),
        }
    }
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct GroupFilter {
    /// The statuses of the failures to count, as for a list of failures.
    status: Option<String>,
    /// Only the group with this title.
    #[serde(rename = "classifierFilter", alias = "classifierfilter")]
    title: Option<String>,
}

async fn read(
    feature: &Failures,
    classifier: Classifier,
    (filter, status): (GroupFilter, Status),
    page: (i64, i64),
) -> ApiResult<(Vec<FailureGroup>, i64)> {
    let statuses = filter::statuses(filter.status.as_deref(), &[status])?;
    let only = filter.title.map(|title| classifier.group_id(&title));
    let mut db = feature.store.query().await?;
    let groups = failures::groups(&mut db, classifier, &statuses, only, page).await?;
    let (kinds, open) = ([REPLAY.name, ARCHIVE.name, UNARCHIVE.name], [bulk::Status::Running, bulk::Status::Paused]);
    let (open_jobs, _) = bulk::list(&mut db, &kinds, &open, (0, 1000)).await?;
    let total = match groups.first() {
        Some(group) => group.total,
        None if page.0 == 0 => 0,
        None => failures::groups(&mut db, classifier, &statuses, only, (0, 1)).await?.pop().map_or(0, |it| it.total),
    };
    Ok((groups.into_iter().map(|group| FailureGroup::new(classifier, group, &open_jobs)).collect(), total))
}

type Groups = ApiResult<Paged<FailureGroup>>;

async fn page(feature: &Failures, classifier: &str, filter: (GroupFilter, Status), paging: Paging) -> Groups {
    let classifier = Classifier::parse(classifier).ok_or_else(|| {
        let known = Classifier::ALL.map(Classifier::name).join(", ");
        ApiError::bad_request(format!("`{classifier}` is not a classifier; those are {known}"))
    })?;
    let paging = paging.or_per_page(GROUPS_PER_PAGE);
    let (groups, total) = read(feature, classifier, filter, (paging.offset(), paging.limit())).await?;
    Ok(paging.of(groups, total))
}

/// A group's id, classifier and title.
pub(super) async fn find(feature: &Failures, id: &str) -> ApiResult<(Uuid, Classifier, String)> {
    let unknown = || ApiError::not_found(format!("there is no group `{id}`"));
    let id = id.parse().map_err(|_| unknown())?;
    let (classifier, title) =
        failures::find_group(&mut *feature.store.query().await?, id).await?.ok_or_else(unknown)?;
    Ok((id, classifier, title))
}

async fn one(feature: &Failures, id: &str, (filter, status): (GroupFilter, Status)) -> ApiResult<Json<FailureGroup>> {
    let (id, classifier, title) = find(feature, id).await?;
    let filter = GroupFilter { title: Some(title.clone()), ..filter };
    let (mut found, _) = read(feature, classifier, (filter, status), (0, 1)).await?;
    let empty = failures::Group { id, title, count: 0, first: None, last: None, comment: None, total: 0 };
    Ok(Json(found.pop().unwrap_or_else(|| FailureGroup::new(classifier, empty, &[]))))
}

/// The ways to group failures, the default first.
#[utoipa::path(get, path = "/api/recoverability/classifiers", tag = "failures",
    responses((status = 200, body = Vec<String>)))]
async fn classifiers() -> Json<Vec<&'static str>> {
    Json(Classifier::ALL.map(Classifier::name).to_vec())
}

/// Groups of unresolved failures under the default classifier, largest first.
#[utoipa::path(get, path = "/api/recoverability/groups", tag = "failures", params(GroupFilter, Paging),
    responses((status = 200, body = Vec<FailureGroup>)))]
async fn default_groups(State(feature): Shared, Params(filter): Params<GroupFilter>, paging: Paging) -> Groups {
    page(&feature, Classifier::Stack.name(), (filter, Status::Unresolved), paging).await
}

/// Groups of unresolved failures, largest first, 200 to a page.
#[utoipa::path(get, path = "/api/recoverability/groups/{classifier}", tag = "failures",
    params(("classifier" = String, Path, description = "A name, or cause, stack, type, endpoint, queue or instance."),
        GroupFilter, Paging),
    responses((status = 200, body = Vec<FailureGroup>)))]
async fn list_groups(
    State(feature): Shared,
    Id(by): Id,
    Params(filter): Params<GroupFilter>,
    paging: Paging,
) -> Groups {
    page(&feature, &by, (filter, Status::Unresolved), paging).await
}

/// Groups of archived failures under the default classifier.
#[utoipa::path(get, path = "/api/errors/groups", tag = "failures", params(GroupFilter, Paging),
    responses((status = 200, body = Vec<FailureGroup>)))]
async fn default_archived_groups(
    State(feature): Shared,
    Params(filter): Params<GroupFilter>,
    paging: Paging,
) -> Groups {
    page(&feature, Classifier::Stack.name(), (filter, Status::Archived), paging).await
}

/// Groups of archived failures.
#[utoipa::path(get, path = "/api/errors/groups/{classifier}", tag = "failures",
    params(("classifier" = String, Path), GroupFilter, Paging), responses((status = 200, body = Vec<FailureGroup>)))]
async fn archived_groups(
    State(feature): Shared,
    Id(by): Id,
    Params(filter): Params<GroupFilter>,
    paging: Paging,
) -> Groups {
    page(&feature, &by, (filter, Status::Archived), paging).await
}

/// One group, with the count of its unresolved failures.
#[utoipa::path(get, path = "/api/recoverability/groups/id/{id}", tag = "failures",
    params(("id" = Uuid, Path), GroupFilter),
    responses((status = 200, body = FailureGroup), (status = 404, body = ApiError)))]
async fn get_group(
    State(feature): Shared,
    Id(id): Id,
    Params(filter): Params<GroupFilter>,
) -> ApiResult<Json<FailureGroup>> {
    one(&feature, &id, (filter, Status::Unresolved)).await
}

/// One group, with the count of its archived failures.
#[utoipa::path(get, path = "/api/archive/groups/id/{id}", tag = "failures", params(("id" = Uuid, Path), GroupFilter),
    responses((status = 200, body = FailureGroup), (status = 404, body = ApiError)))]
async fn get_archived_group(
    State(feature): Shared,
    Id(id): Id,
    Params(filter): Params<GroupFilter>,
) -> ApiResult<Json<FailureGroup>> {
    one(&feature, &id, (filter, Status::Archived)).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Comment {
    /// The note. With none, the old one is removed.
    comment: Option<String>,
}

/// Leaves a note on a group.
#[utoipa::path(post, path = "/api/recoverability/groups/{id}/comment", tag = "failures",
    params(("id" = Uuid, Path), Comment),
    responses((status = 202, description = "Saved."), (status = 404, body = ApiError)))]
async fn comment_group(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Params(note): Params<Comment>,
) -> ApiResult<StatusCode> {
    set_comment(&feature, &caller, &id, note.comment.as_deref()).await
}

/// Removes a group's note.
#[utoipa::path(delete, path = "/api/recoverability/groups/{id}/comment", tag = "failures", params(("id" = Uuid, Path)),
    responses((status = 202, description = "Removed."), (status = 404, body = ApiError)))]
async fn uncomment_group(State(feature): Shared, caller: Caller, Id(id): Id) -> ApiResult<StatusCode> {
    set_comment(&feature, &caller, &id, None).await
}

async fn set_comment(feature: &Failures, caller: &Caller, target: &str, detail: Option<&str>) -> ApiResult<StatusCode> {
    if detail.is_some_and(|comment| comment.len() > MAX_COMMENT_BYTES) {
        return Err(ApiError::bad_request(format!("`comment`: is longer than {MAX_COMMENT_BYTES} bytes")));
    }
    let (id, ..) = find(feature, target).await?;
    let mut tx = feature.store.begin_request().await?;
    failures::set_comment(&mut tx, id, detail).await?;
    let outcome = audit::AuditOutcome::Accepted;
    audit::record(&mut tx, audit::NewRow { actor: &caller.name, action: "group.comment", target, outcome, detail })
        .await?;
    tx.commit().await?;
    Ok(StatusCode::ACCEPTED)
}
