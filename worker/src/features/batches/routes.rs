//! The routes that show batches.

use ackwell_messages::text;
use ackwell_store::batches::views::{self, Status};
use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    Batches,
    escaped::unescape,
    views::{BatchView, MemberView},
};
use crate::http::{
    ApiError, ApiResult, Id, Paged, Paging, Params, Routes,
    access::{Permission, Role},
};

const VIEW: Permission = Permission::new("batches:view", Role::Reader);

/// Room for the default page with results of the largest size.
const MAX_PAGE_BYTES: usize = 50 * 1024 * 1024;

pub(super) fn routes() -> Routes<Batches> {
    Routes::default().add(VIEW, routes!(list_batches)).add(VIEW, routes!(get_batch))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ByStatus {
    /// `Running` (or `Pending`), `Failed` or `Completed`. A member that was rejected or canceled counts as failed.
    status: Option<String>,
}

impl ByStatus {
    fn parse(self) -> ApiResult<Option<Status>> {
        let parse = |status: String| match status.to_ascii_lowercase().as_str() {
            "running" | "pending" => Ok(Status::Running),
            "failed" => Ok(Status::Failed),
            "completed" => Ok(Status::Completed),
            _ => Err(ApiError::bad_request("query parameter `status`: must be Running, Failed or Completed")),
        };
        self.status.map(parse).transpose()
    }
}

/// Batches, newest first.
#[utoipa::path(get, path = "/api/batches", tag = "batches", params(ByStatus, Paging),
    responses((status = 200, body = [BatchView]), (status = 400, body = ApiError)))]
async fn list_batches(
    State(feature): State<Batches>,
    Params(by): Params<ByStatus>,
    paging: Paging,
) -> ApiResult<Paged<BatchView>> {
    let db = &mut *feature.store.snapshot().await?;
    let (rows, total) = views::list(db, by.parse()?, paging.limit(), paging.offset()).await?;
    Ok(paging.of(rows.into_iter().map(BatchView::from).collect(), total))
}

/// One batch, with a page of its members and their results. `status` selects among the members.
#[utoipa::path(get, path = "/api/batches/{id}", tag = "batches", params(("id" = String, Path), ByStatus, Paging),
    responses((status = 200, body = BatchView), (status = 400, body = ApiError), (status = 404, body = ApiError)))]
async fn get_batch(
    State(feature): State<Batches>,
    Id(id): Id,
    Params(by): Params<ByStatus>,
    paging: Paging,
) -> ApiResult<Json<BatchView>> {
    let db = &mut *feature.store.snapshot().await?;
    let missing =
        || ApiError::not_found(format!("there is no batch `{}`; it may have expired", text::truncate(&id, 255)));
    let batch = match views::find(db, &id).await? {
        Some(batch) => batch,
        None => views::find(db, &unescape(&id)).await?.ok_or_else(missing)?,
    };
    let members =
        views::members(db, batch.number, by.parse()?, (paging.limit(), paging.offset()), MAX_PAGE_BYTES).await?;
    if members.iter().any(|member| member.is_result_omitted) {
        let limit = MAX_PAGE_BYTES >> 20;
        return Err(ApiError::bad_request(format!(
            "the results on this page have more than {limit} MiB; ask for fewer at a time"
        )));
    }
    let members = members.into_iter().map(|member| MemberView::new(member, &feature.fleet));
    Ok(Json(BatchView { members: Some(members.collect()), ..batch.into() }))
}
