//! The routes for streams.

use std::time::Duration;

use ackwell_messages::{
    streams as rules,
    streams::{Event, NO_STREAM, Sifted},
    text,
};
use ackwell_store::{
    Db, Store, audit,
    streams::{self, Appending, Key, NewRow, Recorded, Span, backlog, states},
};
use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::http::{
    ApiError, ApiResult, Body, Id, Paging, Params, Routes,
    access::{Caller, Permission, Role},
};

const PER_PAGE: u32 = 500;
const MAX_APPENDED: usize = 10_000;
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);

/// A rebuild locks this many streams at a time.
const REBUILD_BATCH: i64 = 500;

const VIEW: Permission = Permission::new("streams:view", Role::Reader);
const MANAGE: Permission = Permission::new("streams:manage", Role::Writer);

type Shared = State<Store>;

pub(super) fn routes() -> Routes<Store> {
    Routes::default()
        .add(VIEW, routes!(show))
        .add(MANAGE, routes!(append))
        .add(MANAGE, routes!(rebuild))
        .add(MANAGE, routes!(rebuild_kind))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ShowQuery {
    /// The revision at which the first page starts; 0 by default.
    from: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct StreamView {
    pub id: String,
    /// That of its last event, or -1 if it has none.
    pub revision: i64,
    /// Null if its kind has none, and until it is first folded.
    pub read_model: Option<ReadModelView>,
    /// Why the projector has stopped at this stream.
    pub projection_error: Option<String>,
    /// The `from` of the next page, if there is one. A page of large events is cut short, so go by this.
    pub next: Option<i64>,
    pub events: Vec<StreamEventView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ReadModelView {
    pub revision: i64,
    #[schema(value_type = Object)]
    pub state: Box<RawValue>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct StreamEventView {
    pub revision: i64,
    pub id: String,
    pub r#type: String,
    #[schema(value_type = Object)]
    pub data: Box<RawValue>,
    #[schema(value_type = Object)]
    pub metadata: Box<RawValue>,
    /// Null if another service appended it.
    pub command_id: Option<String>,
    pub recorded_at: DateTime<Utc>,
}

/// PostgreSQL has checked it.
fn stored_json(json: String) -> Box<RawValue> {
    RawValue::from_string(json).unwrap_or_default()
}

impl From<Recorded> for StreamEventView {
    fn from(Recorded { revision, event, command_id, recorded_at }: Recorded) -> Self {
        let (data, metadata) = (stored_json(event.data), stored_json(event.metadata));
        Self { revision, id: event.id, r#type: event.event_type, data, metadata, command_id, recorded_at }
    }
}

/// A stream, its read model, and a page of its events, oldest first. A page has 500 by default.
#[utoipa::path(get, path = "/api/streams/{id}", tag = "streams", params(("id" = String, Path), ShowQuery, Paging),
    responses((status = 200, body = StreamView)))]
async fn show(
    State(store): Shared,
    Id(id): Id,
    Params(query): Params<ShowQuery>,
    paging: Paging,
) -> ApiResult<Json<StreamView>> {
    let (key, paging, mut db) = (text::key(&id), paging.or_per_page(PER_PAGE), store.query().await?);
    let status = states::read(&mut db, &[(key, true)]).await?.remove(&key);
    let (revision, stored, projection_error) =
        status.map_or((NO_STREAM, None, None), |status| (status.head.revision, status.stored, status.error));
    let read_model = stored
        .filter(|stored| stored.is_read_model)
        .and_then(|stored| Some(ReadModelView { revision: stored.revision, state: stored_json(stored.state?) }));
    let first = paging.offset().saturating_add_unsigned(query.from.unwrap_or(0));
    let span = Span { stream: key, first, last: revision.min(first.saturating_add(paging.limit() - 1)) };
    let events: Vec<StreamEventView> =
        streams::read(&mut db, &[span]).await?.remove(0).into_iter().map(Into::into).collect();
    let next = events.last().map(|last| last.revision + 1).filter(|next| *next <= revision);
    Ok(Json(StreamView { id, revision, read_model, projection_error, next, events }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct AppendRequest {
    /// The revision that the stream must have, or -1 if it must be new. Without it, the append is unconditional.
    expected_revision: Option<i64>,
    /// Each has `type` and `data`, and may have `metadata` and `id`.
    #[schema(value_type = Vec<Object>)]
    events: Vec<Event>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Appended {
    /// That of the stream's last event, or if the stream had these events already, that of the last of them.
    pub revision: i64,
}

#[derive(Serialize, ToSchema)]
struct RevisionConflict {
    detail: String,
    actual_revision: i64,
}

/// Appends events, all or none, but for those whose id the stream has already. The read model follows a little later.
#[utoipa::path(post, path = "/api/streams/{id}", tag = "streams", params(("id" = String, Path)),
    request_body = AppendRequest,
    responses((status = 200, body = Appended), (status = 409, body = RevisionConflict),
        (status = 422, body = ApiError, description = "An id is in use for another event.")))]
async fn append(
    State(store): Shared,
    caller: Caller,
    Id(id): Id,
    Body(body): Body<AppendRequest>,
) -> ApiResult<Response> {
    let AppendRequest { expected_revision, events } = body;
    rules::check(&id, expected_revision).map_err(ApiError::bad_request)?;
    if events.len() > MAX_APPENDED {
        return Err(ApiError::bad_request(format!("one append may have {MAX_APPENDED} events, not {}", events.len())));
    }
    let (key, mut tx) = (text::key(&id), store.begin_request().await?);
    let locked = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "another transaction keeps this stream locked");
    let actual = streams::lock(&mut tx, &[(key, &id)], LOCK_TIMEOUT).await?.get(&key).ok_or_else(locked)?.revision;
    let stored = streams::find(&mut tx, &Vec::from_iter(events.iter().map(|event| (key, event.id.as_str())))).await?;
    let Sifted { new: events, repeated_at } = rules::sift(&events, stored.get(&key))
        .map_err(|problem| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, problem))?;
    if let Some(revision) = repeated_at {
        return Ok(Json(Appended { revision }).into_response());
    }
    if let Some(expected) = expected_revision.filter(|expected| *expected != actual) {
        let conflict = RevisionConflict { detail: rules::mismatch(&id, expected, actual), actual_revision: actual };
        return Ok((StatusCode::CONFLICT, Json(conflict)).into_response());
    }
    let revision = actual + events.len() as i64;
    let row = |(revision, event)| NewRow { stream: key, revision, event, command_id: None };
    let rows: Vec<_> = (actual + 1..).zip(events).map(row).collect();
    if !rows.is_empty() {
        streams::append(&mut tx, &[Appending { key, id: &id, revision, is_behind: true }], &rows).await?;
        record(&mut tx, &caller, "stream.append", &id, &format!("revisions {} to {revision}", actual + 1)).await?;
        tx.commit().await?;
    }
    Ok(Json(Appended { revision }).into_response())
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Rebuilding {
    /// How many streams will be rebuilt.
    pub streams: u64,
}

/// Rebuilds a stream's state from its first event. Commands continue, and nothing is published twice.
#[utoipa::path(post, path = "/api/streams/{id}/rebuild", tag = "streams", params(("id" = String, Path)),
    responses((status = 202, body = Rebuilding), (status = 404, body = ApiError)))]
async fn rebuild(State(store): Shared, caller: Caller, Id(id): Id) -> ApiResult<(StatusCode, Json<Rebuilding>)> {
    let mut tx = store.begin_request().await?;
    if backlog::rebuild(&mut tx, &[text::key(&id)]).await? == 0 {
        return Err(ApiError::not_found("no stream has this id"));
    }
    record(&mut tx, &caller, "stream.rebuild", &id, "1 stream").await?;
    tx.commit().await?;
    Ok((StatusCode::ACCEPTED, Json(Rebuilding { streams: 1 })))
}

/// Rebuilds the states of all streams of a kind.
#[utoipa::path(post, path = "/api/aggregates/{kind}/rebuild", tag = "streams", params(("kind" = String, Path)),
    responses((status = 202, body = Rebuilding), (status = 404, body = ApiError)))]
async fn rebuild_kind(State(store): Shared, caller: Caller, Id(kind): Id) -> ApiResult<(StatusCode, Json<Rebuilding>)> {
    let (mut after, mut count) = (Key::nil(), 0);
    loop {
        let mut tx = store.begin_request().await?;
        let keys = backlog::streams_of(&mut tx, &kind, after, REBUILD_BATCH).await?;
        let Some(last) = keys.last() else { break };
        let voided = backlog::rebuild(&mut tx, &keys).await?;
        if count == 0 && voided > 0 {
            record(&mut tx, &caller, "aggregate.rebuild", &kind, "all streams of the kind").await?;
        }
        tx.commit().await?;
        (after, count) = (*last, count + voided);
    }
    if count == 0 {
        return Err(ApiError::not_found("no stream is of this kind; the kind of `account-7` is `account`"));
    }
    Ok((StatusCode::ACCEPTED, Json(Rebuilding { streams: count })))
}

async fn record(db: &mut Db, caller: &Caller, action: &str, target: &str, detail: &str) -> ApiResult<()> {
    let (outcome, detail) = (audit::AuditOutcome::Accepted, Some(detail));
    Ok(audit::record(db, audit::NewRow { actor: &caller.name, action, target, outcome, detail }).await?)
}
