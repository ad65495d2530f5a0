//! The routes that show and steer schedules.

use std::sync::Arc;

use ackwell_messages::text;
use ackwell_store::{
    Db, audit,
    schedules::{self, ScheduleRow},
};
use axum::{Json, extract::State, http::StatusCode};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::{
    feature::{Feature, Occasion},
    views::{ScheduleView, Triggered},
};
use crate::{
    http::{
        ApiError, ApiResult, Id, Params, Routes,
        access::{Caller, Permission, Role},
    },
    support::moment::{self, Meaning},
};

const VIEW: Permission = Permission::new("schedules:view", Role::Reader);
const MANAGE: Permission = Permission::new("schedules:manage", Role::Writer);

type Shared = State<Arc<Feature>>;
type Accepted<T> = ApiResult<(StatusCode, Json<T>)>;

pub(super) fn routes() -> Routes<Arc<Feature>> {
    Routes::default()
        .add(VIEW, routes!(list))
        .add(VIEW, routes!(show))
        .add(MANAGE, routes!(pause))
        .add(MANAGE, routes!(resume))
        .add(MANAGE, routes!(trigger))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct NextQuery {
    /// `next` has the times after this one. The default is now.
    from: Option<String>,
}

impl NextQuery {
    fn time(&self) -> ApiResult<Option<DateTime<Utc>>> {
        let time = self.from.as_deref().map(|text| moment::in_query(text, Meaning::Due)).transpose();
        time.map_err(|problem| ApiError::bad_request(format!("query parameter `from`: {problem}")))
    }
}

async fn find(feature: &Feature, db: &mut Db, name: &str) -> ApiResult<ScheduleRow> {
    let found = feature.load(db, Some(&[name.to_owned()])).await?.pop();
    found.ok_or_else(|| {
        ApiError::not_found(format!("no live worker has a schedule named `{}`", text::truncate(name, 200)))
    })
}

async fn view(feature: &Feature, db: &mut Db, name: &str, from: Option<DateTime<Utc>>) -> ApiResult<ScheduleView> {
    let row = find(feature, db, name).await?;
    Ok(ScheduleView::new(row, &feature.last_runs(db, &[name.to_owned()]).await?, from))
}

/// The schedules of the live workers, by name.
#[utoipa::path(get, path = "/api/schedules", tag = "schedules", operation_id = "list_schedules", params(NextQuery),
    responses((status = 200, body = Vec<ScheduleView>), (status = 400, body = ApiError)))]
async fn list(State(feature): Shared, Params(query): Params<NextQuery>) -> ApiResult<Json<Vec<ScheduleView>>> {
    let (from, db) = (query.time()?, &mut *feature.store.snapshot().await?);
    let rows = feature.load(db, None).await?;
    let runs = feature.last_runs(db, &Vec::from_iter(rows.iter().map(|row| row.definition.name.clone()))).await?;
    Ok(Json(rows.into_iter().map(|row| ScheduleView::new(row, &runs, from)).collect()))
}

/// One schedule.
#[utoipa::path(get, path = "/api/schedules/{name}", tag = "schedules", operation_id = "show_schedule",
    params(("name" = String, Path), NextQuery),
    responses((status = 200, body = ScheduleView), (status = 400, body = ApiError), (status = 404, body = ApiError)))]
async fn show(State(feature): Shared, Id(name): Id, Params(query): Params<NextQuery>) -> ApiResult<Json<ScheduleView>> {
    let from = query.time()?;
    view(&feature, &mut *feature.store.snapshot().await?, &name, from).await.map(Json)
}

/// Sends no more ticks until the schedule is resumed. The pause outlives restarts. A command that was sent still runs.
#[utoipa::path(post, path = "/api/schedules/{name}/pause", tag = "schedules", operation_id = "pause_schedule",
    params(("name" = String, Path)), responses((status = 202, body = ScheduleView), (status = 404, body = ApiError)))]
async fn pause(State(feature): Shared, caller: Caller, Id(name): Id) -> Accepted<ScheduleView> {
    set_paused(&feature, &caller, &name, true).await
}

/// Lets a paused schedule continue with its next tick. Nothing is sent for the time of the pause.
#[utoipa::path(post, path = "/api/schedules/{name}/resume", tag = "schedules", operation_id = "resume_schedule",
    params(("name" = String, Path)), responses((status = 202, body = ScheduleView), (status = 404, body = ApiError)))]
async fn resume(State(feature): Shared, caller: Caller, Id(name): Id) -> Accepted<ScheduleView> {
    set_paused(&feature, &caller, &name, false).await
}

async fn set_paused(feature: &Feature, caller: &Caller, name: &str, paused: bool) -> Accepted<ScheduleView> {
    let mut tx = feature.store.begin_request().await?;
    schedules::lock(&mut tx, name).await?;
    schedules::set_paused(&mut tx, name, paused).await?;
    let view = view(feature, &mut tx, name, None).await?;
    record(&mut tx, caller, if paused { "schedule.pause" } else { "schedule.resume" }, name, None).await?;
    tx.commit().await?;
    Ok((StatusCode::ACCEPTED, Json(view)))
}

/// Sends the schedule's message now, even during a pause or while its last command runs. Its ticks stay as they are.
#[utoipa::path(post, path = "/api/schedules/{name}/trigger", tag = "schedules", operation_id = "trigger_schedule",
    params(("name" = String, Path)), responses((status = 202, body = Triggered), (status = 404, body = ApiError)))]
async fn trigger(State(feature): Shared, caller: Caller, Id(name): Id) -> Accepted<Triggered> {
    let mut tx = feature.store.begin_request().await?;
    schedules::lock(&mut tx, &name).await?;
    let row = find(&feature, &mut tx, &name).await?;
    let entries = feature.prepare(&mut tx, &row, &[Occasion::Trigger]).await?;
    let id = text::storable(entries[0].outgoing.message.id().unwrap_or_default()).into_owned();
    record(&mut tx, &caller, "schedule.trigger", &name, Some(&format!("command {id}"))).await?;
    feature.dispatcher().commit(tx, &entries).await?;
    Ok((StatusCode::ACCEPTED, Json(Triggered { id })))
}

async fn record(db: &mut Db, caller: &Caller, action: &str, target: &str, detail: Option<&str>) -> ApiResult<()> {
    let outcome = audit::AuditOutcome::Accepted;
    Ok(audit::record(db, audit::NewRow { actor: &caller.name, action, target, outcome, detail }).await?)
}
