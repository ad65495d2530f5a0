//! The routes that show the fleet's own sagas. Their timeouts are changed through `/api/timeouts`, as any endpoint's are.

use std::sync::Arc;

use ackwell_messages::{sagas, text};
use ackwell_store::sagas::views::{self, Filter};
use axum::{Json, extract::State, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    feature::Sagas,
    views::{SagaDetail, SagaItem},
};
use crate::http::{
    ApiError, ApiResult, Id, Paged, Paging, Params, Routes, Untrimmed,
    access::{Permission, Role},
};

const VIEW: Permission = Permission::new("sagas:view", Role::Reader);

type Shared = State<Arc<Sagas>>;

pub(super) fn routes() -> Routes<Arc<Sagas>> {
    Routes::default().add(VIEW, routes!(list_sagas)).add(VIEW, routes!(get_saga))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct SagaQuery {
    #[serde(rename = "type")]
    saga_type: Option<String>,
    /// It counts with any spaces at its ends.
    #[expect(dead_code, reason = "it is read from the query string, where it has not been trimmed")]
    key: Option<String>,
    /// `Open`, which is the default, `Completed` or `All`.
    status: Option<String>,
}

/// The fleet's own sagas, newest first.
#[utoipa::path(get, path = "/api/sagas", tag = "sagas", params(SagaQuery, Paging),
    responses((status = 200, body = [SagaItem]), (status = 400, body = ApiError)))]
async fn list_sagas(
    State(feature): Shared,
    Params(query): Params<SagaQuery>,
    Untrimmed(exact): Untrimmed,
    paging: Paging,
) -> ApiResult<Paged<SagaItem>> {
    let is_open = match query.status.map(|status| status.to_ascii_lowercase()).as_deref() {
        None | Some("open") => Some(true),
        Some("completed") => Some(false),
        Some("all") => None,
        Some(_) => return Err(ApiError::bad_request("query parameter `status`: must be Open, Completed or All")),
    };
    let key = exact.get("key").map(|key| text::identifier(key).into_owned());
    let filter = Filter { saga_type: query.saga_type, key, is_open };
    let (rows, total) =
        views::list(&mut *feature.store.snapshot().await?, &filter, paging.limit(), paging.offset()).await?;
    Ok(paging.of(rows.into_iter().map(SagaItem::from).collect(), total))
}

/// One of the fleet's own sagas, with its state, its history and what is still to come.
#[utoipa::path(get, path = "/api/sagas/{id}", tag = "sagas", params(("id" = Uuid, Path)),
    responses((status = 200, body = SagaDetail), (status = 400, body = ApiError), (status = 404, body = ApiError)))]
async fn get_saga(State(feature): Shared, Id(id): Id) -> ApiResult<Json<SagaDetail>> {
    let id = id.parse().map_err(|error| ApiError::bad_request(format!("a saga's id is a GUID: {error}")))?;
    let db = &mut *feature.store.snapshot().await?;
    let detail = views::detail(db, id).await?.ok_or_else(|| {
        ApiError::not_found("this fleet has no such saga; it may be another endpoint's, or have completed and expired")
    })?;
    let aggregate = sagas::aggregate(&detail.saga.r#type, &detail.saga.key);
    // The messages of a completed saga's aggregate are those of its successor.
    let (timers, unfinished) = match detail.saga.completed_at {
        None => (views::timers(db, id).await?, views::unfinished(db, &aggregate).await?),
        Some(_) => Default::default(),
    };
    let unreadable =
        |error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, format!("the saga cannot be read: {error}"));
    SagaDetail::new(detail, aggregate, timers, unfinished).map(Json).map_err(unreadable)
}
