//! The routes that show and change limits.

use ackwell_engine::base::FleetSettings;
use ackwell_messages::{
    limit::{Override, check_count},
    text,
};
use ackwell_store::{Db, Store, audit, limits};
use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::views::{BUSIEST_KEYS, LimitView};
use crate::http::{
    ApiError, ApiResult, Body, Id, Routes,
    access::{Caller, Permission, Role},
};

const VIEW: Permission = Permission::new("limits:view", Role::Reader);
const MANAGE: Permission = Permission::new("limits:manage", Role::Writer);

/// What the routes work with.
#[derive(Clone)]
pub(crate) struct Limits {
    pub store: Store,
    pub fleet_settings: FleetSettings,
}

type Shared = State<Limits>;

pub(super) fn routes() -> Routes<Limits> {
    Routes::default()
        .add(VIEW, routes!(list))
        .add(VIEW, routes!(show))
        .add(MANAGE, routes!(set))
        .add(MANAGE, routes!(reset))
}

impl Limits {
    async fn views(&self) -> ApiResult<Vec<LimitView>> {
        let db = &mut *self.store.query().await?;
        let fleet = self.fleet_settings.limits(db).await?;
        let configured = fleet.configured(&self.fleet_settings.own_limits);
        let (waiting, running) = (limits::waiting(db, &configured).await?, limits::running(db).await?);
        let lines = limits::longest_lines(db, BUSIEST_KEYS as i64).await?;
        let view = |(limit, waiting): (ackwell_messages::limit::Limit, i64)| {
            let by = fleet.override_of(&limit.name);
            LimitView::new(limit, by, waiting, &running, &lines)
        };
        Ok(configured.into_iter().zip(waiting).map(view).collect())
    }

    async fn view(&self, name: &str) -> ApiResult<Json<LimitView>> {
        self.views().await?.into_iter().find(|view| view.name == name).map(Json).ok_or_else(|| unknown(name))
    }

    async fn check_exists(&self, db: &mut Db, name: &str) -> ApiResult<()> {
        let configured = self.fleet_settings.limits(db).await?.configured(&self.fleet_settings.own_limits);
        if configured.iter().any(|limit| limit.name == name) { Ok(()) } else { Err(unknown(name)) }
    }
}

fn unknown(name: &str) -> ApiError {
    ApiError::not_found(format!("no live worker has a limit named `{}`", text::truncate(name, 200)))
}

/// The limits of the live workers, by name, with the heavy limit among them.
#[utoipa::path(get, path = "/api/limits", tag = "limits", operation_id = "list_limits",
    responses((status = 200, body = Vec<LimitView>)))]
async fn list(State(feature): Shared) -> ApiResult<Json<Vec<LimitView>>> {
    feature.views().await.map(Json)
}

/// One limit.
#[utoipa::path(get, path = "/api/limits/{name}", tag = "limits", operation_id = "show_limit",
    params(("name" = String, Path)), responses((status = 200, body = LimitView), (status = 404, body = ApiError)))]
async fn show(State(feature): Shared, Id(name): Id) -> ApiResult<Json<LimitView>> {
    feature.view(&name).await
}

/// One of the two, or both. One that is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct LimitChange {
    concurrency: Option<u32>,
    /// Such as `10/s`, `100/m` or `5/10s`.
    rate: Option<String>,
}

/// Sets a limit's concurrency or rate for the whole fleet, from the next claim on. The values outlive restarts, and take
/// the place of the workers' settings. Commands that are running will finish.
#[utoipa::path(put, path = "/api/limits/{name}", tag = "limits", operation_id = "set_limit",
    params(("name" = String, Path)), request_body = LimitChange,
    responses((status = 200, body = LimitView), (status = 400, body = ApiError), (status = 404, body = ApiError)))]
async fn set(
    State(feature): Shared,
    caller: Caller,
    Id(name): Id,
    Body(change): Body<LimitChange>,
) -> ApiResult<Json<LimitView>> {
    let LimitChange { concurrency, rate } = change;
    let rate = rate.as_deref().map(str::parse).transpose().map_err(ApiError::bad_request)?;
    check_count("concurrency", concurrency.unwrap_or(1))
        .map_err(|problem| ApiError::bad_request(format!("{problem}; to stop its commands, pause their types")))?;
    let values = Override { name, concurrency, rate };
    let said = [concurrency.map(|most| format!("concurrency {most}")), rate.map(|rate| format!("rate {rate}"))];
    let detail = Vec::from_iter(said.into_iter().flatten()).join(", ");
    if detail.is_empty() {
        return Err(ApiError::bad_request("the request's body needs `concurrency`, `rate` or both"));
    }
    let mut tx = feature.store.begin_request().await?;
    feature.check_exists(&mut tx, &values.name).await?;
    limits::set_override(&mut tx, &values).await?;
    record(&mut tx, &caller, "limit.set", &values.name, Some(&detail)).await?;
    tx.commit().await?;
    feature.view(&values.name).await
}

/// Takes an operator's values away, so that the workers' settings hold again.
#[utoipa::path(delete, path = "/api/limits/{name}", tag = "limits", operation_id = "reset_limit",
    params(("name" = String, Path)), responses((status = 200, body = LimitView), (status = 404, body = ApiError)))]
async fn reset(State(feature): Shared, caller: Caller, Id(name): Id) -> ApiResult<Json<LimitView>> {
    let mut tx = feature.store.begin_request().await?;
    feature.check_exists(&mut tx, &name).await?;
    limits::remove_override(&mut tx, &name).await?;
    record(&mut tx, &caller, "limit.reset", &name, None).await?;
    tx.commit().await?;
    feature.view(&name).await
}

async fn record(db: &mut Db, caller: &Caller, action: &str, target: &str, detail: Option<&str>) -> ApiResult<()> {
    let outcome = audit::AuditOutcome::Accepted;
    Ok(audit::record(db, audit::NewRow { actor: &caller.name, action, target, outcome, detail }).await?)
}
