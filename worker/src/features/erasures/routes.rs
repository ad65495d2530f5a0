//! Starts an erasure, or shows what one would do.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ackwell_messages::erasure::Eraser;
use ackwell_store::{
    bulk::add_items,
    erasure::{self, Kind, Slice},
};
use axum::{Json, extract::State, http::StatusCode};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    Consent, Erasures, MANAGE, Needs,
    job::{ERASE, Progress},
};
use crate::{
    bulk::{self, JobView, Pace, Plan},
    http::{ApiError, ApiResult, Body, Routes, access::Caller},
};

/// A dry run must end within its request. It also stops once it has found [`MAX_FOUND`] records.
const DRY_RUN_TIME: Duration = Duration::from_secs(55);
const MAX_FOUND: usize = 1_000_000;

/// How many records of each kind a dry run names.
const MAX_NAMED: usize = 20;

pub(super) fn routes() -> Routes<Arc<Erasures>> {
    Routes::default().add(MANAGE, routes!(erase))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ErasureRequest {
    /// At least six characters. It is found in either letter case, also as a part of a longer word.
    containing: String,
    /// Also cancel and erase unfinished commands, and drop unsent messages.
    #[serde(default)]
    unfinished: bool,
    /// Also delete every event stream that contains the text, with all its events.
    #[serde(default)]
    streams: bool,
    /// List what has the text, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct Erasure {
    /// Its items are the kinds of record, and each says how many were erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobView>,
    /// For a dry run, like the two that follow: how many records would be erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Vec<ErasureFinding>>,
    /// False if it stopped before it had searched everything. The job has no such limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub complete: Option<bool>,
}

/// Some records that have the text.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct ErasureFinding {
    /// `batches`, `messages`, `commands`, `batch_members`, `sagas`, `timeouts`, `failures`, `streams`, `limits`, `logs` or
    /// `settings`.
    pub kind: String,
    /// The field that a request must set for these to be erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs: Option<Needs>,
    /// Whether this request would erase them. What comes from the workers' settings is never erased.
    pub erased: bool,
    pub count: i64,
    /// The first twenty.
    pub ids: Vec<String>,
}

/// Removes a text from everything that Ackwell stores, as a job. The ids of erased commands are still known as duplicates.
#[utoipa::path(post, path = "/api/erasures", tag = "erasures", request_body = ErasureRequest,
    responses((status = 202, body = Erasure), (status = 200, body = Erasure, description = "A dry run.")))]
async fn erase(
    State(feature): State<Arc<Erasures>>,
    caller: Caller,
    Body(request): Body<ErasureRequest>,
) -> ApiResult<(StatusCode, Json<Erasure>)> {
    let ErasureRequest { containing, unfinished, streams, dry_run } = request;
    let eraser =
        Eraser::new(&containing).map_err(|problem| ApiError::bad_request(format!("`containing` {problem}")))?;
    let consent = Consent { unfinished, streams };
    if dry_run {
        return Ok((StatusCode::OK, Json(feature.dry_run(&eraser, consent).await?)));
    }
    let (mut tx, id) = (feature.store.begin_request().await?, Uuid::now_v7());
    erasure::add(&mut tx, id, &containing, &Progress::default()).await?;
    let also = [(unfinished, ", also from unfinished work"), (streams, ", with whole streams")];
    let plan = Plan {
        id,
        total: add_items(&mut tx, id, &Kind::ALL.map(Kind::name)).await?,
        kind: &ERASE,
        description: also
            .iter()
            .filter(|(is_set, _)| *is_set)
            .fold("Erase a text".into(), |text, (_, more)| text + more),
        parameters: serde_json::json!(consent),
        scope: None,
        pace: Pace { rate: None, pause_after: Some(0) },
    };
    let job = bulk::start(&mut tx, &caller, plan).await?;
    tx.commit().await?;
    Ok((StatusCode::ACCEPTED, Json(Erasure { job: Some(job), ..Erasure::default() })))
}

impl Erasures {
    async fn dry_run(&self, eraser: &Eraser, consent: Consent) -> ApiResult<Erasure> {
        let (began, mut seen, mut findings, mut complete) = (Instant::now(), HashSet::new(), BTreeMap::new(), true);
        for table in Kind::ALL.into_iter().flat_map(Kind::tables) {
            let mut after = None;
            while complete {
                let _turn = self.store.search_turn().await?;
                let Slice { found, last } =
                    erasure::scan(&mut *self.store.query().await?, table, after.as_ref(), eraser, usize::MAX).await?;
                for row in found {
                    let (kind, needs) = (table.kind, Needs::of(table.kind, &row));
                    let Some(label) = row.label.filter(|_| seen.insert((kind.name(), row.record))) else { continue };
                    let erased = consent.covers(kind, needs);
                    let new = || ErasureFinding { kind: kind.name().into(), needs, erased, count: 0, ids: Vec::new() };
                    let finding = findings.entry((kind, needs)).or_insert_with(new);
                    finding.count += 1;
                    finding.ids.extend(Some(label).filter(|_| finding.ids.len() < MAX_NAMED));
                }
                let Some(last) = last else { break };
                (after, complete) = (Some(last), began.elapsed() < DRY_RUN_TIME && seen.len() < MAX_FOUND);
            }
        }
        let count = findings.values().filter(|finding| finding.erased).map(|finding| finding.count).sum();
        Ok(Erasure {
            job: None,
            count: Some(count),
            found: Some(findings.into_values().collect()),
            complete: Some(complete),
        })
    }
}
