//! Edit and replay.

use std::{collections::BTreeMap, sync::Arc};

use ackwell_messages::{
    MAX_BODY_BYTES,
    failure::replay::{Edit, LOCKED_HEADERS},
    names,
};
use ackwell_store::{audit, failures};
use axum::{Json, extract::State, http::StatusCode};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{act::checked_queue, find, unknown};
use crate::{
    features::failures::{
        feature::{Failures, MANAGE, Shared, VIEW},
        replay::{self, EditRefusal},
    },
    http::{ApiError, ApiResult, Body, Id, Routes, access::Caller},
};

/// More than fit in a frame.
const MAX_HEADERS: usize = 20_000;

pub(super) fn routes() -> Routes<Arc<Failures>> {
    Routes::default().add(VIEW, routes!(edit_rules)).add(MANAGE, routes!(edit))
}

#[derive(Debug, Serialize, ToSchema)]
struct EditRules {
    enabled: bool,
    /// An edit cannot change these.
    locked_headers: Vec<&'static str>,
    /// Changing these sends the message or its reply elsewhere.
    sensitive_headers: Vec<&'static str>,
}

/// Which headers an edit may change.
#[utoipa::path(get, path = "/api/edit/config", tag = "failures", responses((status = 200, body = EditRules)))]
async fn edit_rules() -> Json<EditRules> {
    let sensitive_headers =
        vec![names::REPLY_TO, "NServiceBus.SagaType", "NServiceBus.OriginatingSagaType", names::AGGREGATE];
    Json(EditRules { enabled: true, locked_headers: LOCKED_HEADERS.to_vec(), sensitive_headers })
}

/// What is left out stays as it was.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EditRequest {
    /// The new body as text. It is compressed if the old one was.
    message_body: Option<String>,
    /// The new body, if it is not text.
    message_body_base64: Option<String>,
    /// All headers. One whose text is unchanged or still masked keeps its value and its AMQP type; one that is
    /// missing is removed, unless locked.
    message_headers: Option<BTreeMap<String, String>>,
    /// Send it to this queue, instead of the one in which it failed.
    queue: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct EditAnswer {
    /// True if the failure was edited before, and nothing was sent.
    pub edit_ignored: bool,
    /// The id under which the edit was sent.
    pub message_id: Uuid,
}

impl EditRequest {
    fn into_edit(self) -> ApiResult<Edit> {
        let body = match (self.message_body, self.message_body_base64) {
            (Some(text), None) => Some(text.into_bytes()),
            (None, Some(encoded)) => Some(
                (STANDARD.decode(encoded))
                    .map_err(|error| ApiError::bad_request(format!("`message_body_base64`: {error}")))?,
            ),
            (None, None) if self.message_headers.is_some() => None,
            (None, None) => return Err(ApiError::bad_request("give `message_body`, `message_headers` or both")),
            (Some(_), Some(_)) => {
                return Err(ApiError::bad_request("give `message_body` as text or as base64, not both"));
            }
        };
        if body.as_ref().is_some_and(|body| body.len() > MAX_BODY_BYTES) {
            return Err(ApiError::bad_request(format!("`message_body`: is longer than {MAX_BODY_BYTES} bytes")));
        } else if self.message_headers.as_ref().is_some_and(|headers| headers.len() > MAX_HEADERS) {
            return Err(ApiError::bad_request(format!("`message_headers`: has more than {MAX_HEADERS} entries")));
        }
        Ok(Edit { body: body.map(Into::into), headers: self.message_headers })
    }
}

/// Sends an edited copy under a new message id, and resolves the failure, which is kept as it was.
#[utoipa::path(post, path = "/api/edit/{id}", tag = "failures", params(("id" = String, Path)), request_body = EditRequest,
    responses((status = 202, body = EditAnswer), (status = 200, body = EditAnswer, description = "It was edited before."),
        (status = 404, body = ApiError), (status = 409, body = ApiError), (status = 422, body = ApiError)))]
async fn edit(
    State(feature): Shared,
    caller: Caller,
    Id(id): Id,
    Body(mut request): Body<EditRequest>,
) -> ApiResult<(StatusCode, Json<EditAnswer>)> {
    let (queue, edit) = (checked_queue(&feature, request.queue.take())?, request.into_edit()?);
    let mut tx = feature.store.begin_request().await?;
    let found = find(&mut tx, &id).await?;
    let record = failures::lock(&mut tx, &[found.id]).await?.pop().ok_or_else(|| unknown(&id))?;
    let answer = match record.edited_as {
        Some(message_id) => Ok(EditAnswer { edit_ignored: true, message_id }),
        None => (replay::edited(&feature, &mut tx, &caller.name, record, &edit, queue.as_deref()).await?)
            .map(|message_id| EditAnswer { edit_ignored: false, message_id }),
    };
    let (outcome, detail) = match &answer {
        Ok(sent) if !sent.edit_ignored => (audit::AuditOutcome::Accepted, format!("sent as {}", sent.message_id)),
        Ok(_) => (audit::AuditOutcome::Refused, "it was edited before".to_owned()),
        Err(refusal) => (audit::AuditOutcome::Refused, refusal.to_string()),
    };
    let (actor, target) = (&caller.name, &found.id.to_string());
    audit::record(&mut tx, audit::NewRow { actor, action: "failure.edit", target, outcome, detail: Some(&detail) })
        .await?;
    tx.commit().await?;
    match answer {
        Ok(answer) => Ok((if answer.edit_ignored { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(answer))),
        Err(EditRefusal::Invalid(_)) => Err(ApiError::bad_request(detail)),
        Err(EditRefusal::NotUnresolved(_)) => Err(ApiError::conflict(detail)),
        Err(EditRefusal::NoDestination(_)) => Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, detail)),
    }
}
