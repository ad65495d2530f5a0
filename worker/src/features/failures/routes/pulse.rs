//! What ServicePulse's pages about failures ask for, beside the failures and their groups.

use std::sync::Arc;

use ackwell_messages::failure::{Status, replay::shown_headers};
use ackwell_store::{
    bulk::{self, Job},
    failures::{self, Listed},
};
use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    filter::{FailureFilter, Order},
    mask,
    views::{FailureEndpoint, FailureView, Holds},
};
use crate::{
    features::failures::{
        actions::REPLAY,
        feature::{Failures, Shared, VIEW},
    },
    http::{ApiResult, Id, Paged, Paging, Params, Routes, access::Caller},
};

/// As many as ServiceControl keeps.
const HISTORY_DEPTH: i64 = 10;

pub(super) fn routes() -> Routes<Arc<Failures>> {
    Routes::default().add_all(
        VIEW,
        [routes!(search_messages), routes!(search_messages_for), routes!(replay_history), routes!(configuration)],
    )
}

/// A failure's latest attempt, in the form that ServiceControl gives any message.
#[derive(Debug, Serialize, ToSchema)]
struct FailedMessage {
    /// The failure's id.
    id: Uuid,
    message_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sending_endpoint: Option<FailureEndpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    receiving_endpoint: Option<FailureEndpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_sent: Option<DateTime<Utc>>,
    processed_at: DateTime<Utc>,
    is_system_message: bool,
    /// `failed`, `repeatedFailure`, `retryIssued`, `resolvedSuccessfully` or `archivedFailure`.
    status: &'static str,
    headers: Vec<MessageHeader>,
    /// Below `/api`.
    body_url: String,
    body_size: i32,
}

#[derive(Debug, Serialize, ToSchema)]
struct MessageHeader {
    key: String,
    value: String,
}

impl FailedMessage {
    fn new(Listed { record, latest }: &Listed) -> Self {
        let view = FailureView::new(record, latest, &Holds::new());
        let headers = shown_headers(&latest.message.headers).into_iter();
        Self {
            id: record.id,
            message_id: view.message_id,
            message_type: view.message_type,
            sending_endpoint: view.sending_endpoint,
            receiving_endpoint: view.receiving_endpoint,
            time_sent: view.time_sent,
            processed_at: record.failed_at,
            is_system_message: view.is_system_message,
            status: match record.status {
                Status::Unresolved if record.attempts > 1 => "repeatedFailure",
                Status::Unresolved => "failed",
                Status::RetryIssued => "retryIssued",
                Status::Resolved => "resolvedSuccessfully",
                Status::Archived => "archivedFailure",
            },
            headers: headers.map(|(key, value)| MessageHeader { key, value }).collect(),
            body_url: format!("/messages/{}/body", record.id),
            body_size: latest.body_size,
        }
    }
}

type Found = ApiResult<Paged<FailedMessage>>;

async fn search(feature: &Failures, caller: &Caller, filter: FailureFilter, order: Order, paging: Paging) -> Found {
    let (filter, order) = (filter.parse(&Status::ALL, caller)?, order.parse()?);
    let mut db = feature.store.snapshot().await?;
    let (mut listed, total) = failures::list(&mut db, &filter, order, (paging.offset(), paging.limit())).await?;
    mask(listed.iter_mut().map(|it| &mut it.latest), caller);
    Ok(paging.of(listed.iter().map(FailedMessage::new).collect(), total))
}

/// Failed messages with their headers.
#[utoipa::path(get, path = "/api/messages/search", tag = "failures", params(FailureFilter, Order, Paging),
    responses((status = 200, body = Vec<FailedMessage>)))]
async fn search_messages(
    State(feature): Shared,
    caller: Caller,
    Params(filter): Params<FailureFilter>,
    Params(order): Params<Order>,
    paging: Paging,
) -> Found {
    search(&feature, &caller, filter, order, paging).await
}

/// Failed messages with their headers, by an id or by words.
#[utoipa::path(get, path = "/api/messages/search/{keyword}", tag = "failures",
    params(("keyword" = String, Path), Order, Paging), responses((status = 200, body = Vec<FailedMessage>)))]
async fn search_messages_for(
    State(feature): Shared,
    caller: Caller,
    Id(q): Id,
    Params(order): Params<Order>,
    paging: Paging,
) -> Found {
    search(&feature, &caller, FailureFilter { q: Some(q), ..FailureFilter::default() }, order, paging).await
}

#[derive(Debug, Serialize, ToSchema)]
struct ReplayHistory {
    historic_operations: Vec<FinishedReplay>,
    /// Always empty: a job needs no acknowledgement.
    unacknowledged_operations: Vec<FinishedReplay>,
}

#[derive(Debug, Serialize, ToSchema)]
struct FinishedReplay {
    /// The job's id.
    request_id: Uuid,
    /// `FailureGroup` or `MultipleMessages`.
    retry_type: &'static str,
    start_time: DateTime<Utc>,
    completion_time: Option<DateTime<Utc>>,
    originator: String,
    /// Whether it was stopped.
    failed: bool,
    number_of_messages_processed: i64,
}

/// The last ten replay jobs that are over. `/api/jobs` has them all, and more about each.
#[utoipa::path(get, path = "/api/recoverability/history", tag = "failures",
    responses((status = 200, body = ReplayHistory)))]
async fn replay_history(State(feature): Shared) -> ApiResult<Json<ReplayHistory>> {
    let over = [bulk::Status::Completed, bulk::Status::Stopped];
    let (jobs, _) = bulk::list(&mut *feature.store.query().await?, &[REPLAY.name], &over, (0, HISTORY_DEPTH)).await?;
    let finished = |job: Job| FinishedReplay {
        request_id: job.id,
        retry_type: if job.scope.is_some() { "FailureGroup" } else { "MultipleMessages" },
        start_time: job.created_at,
        completion_time: job.finished_at,
        originator: job.description,
        failed: job.status == bulk::Status::Stopped,
        number_of_messages_processed: job.handled,
    };
    let historic_operations = jobs.into_iter().map(finished).collect();
    Ok(Json(ReplayHistory { historic_operations, unacknowledged_operations: Vec::new() }))
}

/// `data_retention.error_retention_period`, as a .NET time span, and `transport.error_queue`.
#[utoipa::path(get, path = "/api/configuration", tag = "failures", responses((status = 200, body = Object)))]
async fn configuration(State(feature): Shared) -> ApiResult<Json<serde_json::Value>> {
    let seconds = feature.fleet_settings.in_force(&mut *feature.store.query().await?).await?.errors_retention.as_secs();
    let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
    Ok(Json(serde_json::json!({
        "data_retention": {"error_retention_period": format!("{days}.{hours:02}:{minutes:02}:{:02}", seconds % 60)},
        "transport": {"transport_type": "RabbitMQ", "error_queue": feature.queues.error},
    })))
}
