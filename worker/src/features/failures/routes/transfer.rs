//! Export and import, as JSON Lines: one failure a line, with every attempt's bytes. Both are streamed.

use std::{io, sync::Arc};

use ackwell_messages::{
    Message,
    failure::{Attempt, Status},
    json, text,
};
use ackwell_store::{
    audit,
    failures::{self, Filter, Record, Stored, Whole, replays},
};
use axum::{
    Json,
    body::Body,
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use chrono::{DateTime, Datelike, Utc};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{
    filter::FailureFilter,
    mask,
    views::{ReplayView, message_id},
};
use crate::{
    features::failures::feature::{Failures, MANAGE, Shared, VIEW},
    http::{ApiError, ApiResult, Params, Routes, access::Caller},
};

const BATCH_COUNT: usize = 500;
const BATCH_BYTES: usize = 4 * 1024 * 1024;
const MAX_LINE_BYTES: u64 = 256 * 1024 * 1024;

pub(super) fn routes() -> Routes<Arc<Failures>> {
    Routes::default().add(VIEW, routes!(export_failures)).add(MANAGE, routes!(import_failures))
}

/// One line of an export.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
struct ExportedFailure {
    id: Uuid,
    status: String,
    /// For people and scripts, as is `error`. An import reads both from the message.
    #[serde(default)]
    message_id: String,
    #[serde(default)]
    error: String,
    last_modified: DateTime<Utc>,
    #[serde(skip_serializing_if = "Option::is_none")]
    acknowledged_at: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edit_of: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edited_as: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    possible_duplicate_of: Option<Uuid>,
    /// Whether credentials in its headers were masked, as for all but admins. Such a line cannot be imported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    masked: bool,
    /// The latest is last.
    attempts: Vec<ExportedAttempt>,
    #[serde(default)]
    replays: Vec<ReplayView>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
struct ExportedAttempt {
    received_at: DateTime<Utc>,
    received_from: String,
    /// The properties and headers, as AMQP encodes them in a content header frame.
    properties_base64: String,
    body_base64: String,
}

impl ExportedFailure {
    fn new(record: Record, mut attempts: Vec<Stored>, replays: Vec<replays::Replay>, caller: &Caller) -> Self {
        let masked = mask(&mut attempts, caller);
        let export = |attempt: &Stored| ExportedAttempt {
            received_at: attempt.received_at,
            received_from: attempt.source.clone(),
            properties_base64: STANDARD.encode(attempt.message.encode_properties()),
            body_base64: STANDARD.encode(&attempt.message.body),
        };
        Self {
            id: record.id,
            status: record.status.name().to_owned(),
            message_id: attempts.last().map(message_id).unwrap_or_default(),
            error: record.summary,
            last_modified: record.modified_at,
            acknowledged_at: record.acknowledged_at,
            edit_of: record.edit_of,
            edited_as: record.edited_as,
            replay_problem: record.problem,
            possible_duplicate_of: record.possible_duplicate_of,
            masked,
            attempts: attempts.iter().map(export).collect(),
            replays: replays.into_iter().map(ReplayView::new).collect(),
        }
    }

    fn into_whole(self) -> Result<Whole, String> {
        if self.masked {
            return Err("its credentials are masked, so it could not be replayed: export it as an admin".into());
        }
        let read = |(index, attempt): (usize, &ExportedAttempt)| {
            attempt.read(self.id).map_err(|error| format!("field `attempts[{index}]`: {error}"))
        };
        let attempts = self.attempts.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        let record = Record {
            status: Status::try_from(self.status).map_err(|error| format!("field `status`: {error}"))?,
            attempts: attempts.len().try_into().unwrap_or(i32::MAX),
            modified_at: self.last_modified,
            acknowledged_at: self.acknowledged_at,
            edit_of: self.edit_of,
            edited_as: self.edited_as,
            possible_duplicate_of: self.possible_duplicate_of,
            problem: self.replay_problem.map(|problem| text::storable(&problem).into_owned()),
            ..Record::of(attempts.last().ok_or("field `attempts`: is empty")?)
        };
        let replays: Vec<_> = self.replays.into_iter().map(|replay| replay.into_replay(self.id)).collect();
        let times = (attempts.iter().map(|attempt| attempt.received_at))
            .chain(replays.iter().flat_map(|replay| replay.settled_at.into_iter().chain([replay.requested_at])))
            .chain(record.acknowledged_at.into_iter().chain([record.modified_at]));
        if let Some(time) = times.into_iter().find(|time| !(0..=10_000).contains(&time.year())) {
            return Err(format!("the time {time} is out of range"));
        }
        Ok(Whole { record, attempts, replays })
    }
}

impl ExportedAttempt {
    fn read(&self, failure: Uuid) -> Result<Attempt, String> {
        let decode = |name, text| STANDARD.decode(text).map(Bytes::from).map_err(|error| format!("`{name}`: {error}"));
        let properties = decode("properties_base64", &self.properties_base64)?;
        let message = Message::decode(properties, decode("body_base64", &self.body_base64)?);
        let message = message.map_err(|error| error.to_string())?;
        let mut attempt = Attempt::read(&message, &text::storable(&self.received_from), self.received_at);
        attempt.place(failure, attempt.key);
        Ok(attempt)
    }
}

/// The failures that pass the filter, by id. An export that fails midway is cut off, so that it cannot pass for whole.
#[utoipa::path(get, path = "/api/errors/export", tag = "failures", params(FailureFilter),
    responses((status = 200, body = ExportedFailure, content_type = "application/x-ndjson")))]
async fn export_failures(
    State(feature): Shared,
    caller: Caller,
    Params(filter): Params<FailureFilter>,
) -> ApiResult<Response> {
    let filter = Arc::new(filter.parse(&Status::ALL, &caller)?);
    // Read before the answer begins, while a status can still tell of an outage.
    let (first, after) = export_page(&feature, &caller, &filter, None).await?;
    let rest = stream::try_unfold(after, move |after| {
        let (feature, caller, filter) = (feature.clone(), caller.clone(), filter.clone());
        async move {
            match after {
                Some(_) => export_page(&feature, &caller, &filter, after).await.map(Some),
                None => Ok(None),
            }
        }
    });
    let body = Body::from_stream(stream::once(async { Ok(first) }).chain(rest));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], body).into_response())
}

/// The next lines, and the id of the last of them.
async fn export_page(
    feature: &Failures,
    caller: &Caller,
    filter: &Filter,
    after: Option<Uuid>,
) -> ackwell_store::Result<(Vec<u8>, Option<Uuid>)> {
    let mut db = feature.store.snapshot().await?;
    let records = failures::export_page(&mut db, filter, after, BATCH_BYTES as i64).await?;
    let ids: Vec<_> = records.iter().map(|record| record.id).collect();
    let mut attempts = failures::attempts_of(&mut db, &records.iter().collect::<Vec<_>>(), true).await?;
    let mut replays = replays::of(&mut db, &ids).await?;
    let mut lines = Vec::new();
    for record in records {
        let attempts = attempts.remove(&record.id).unwrap_or_default();
        let replays = replays.remove(&record.id).unwrap_or_default();
        serde_json::to_writer(&mut lines, &ExportedFailure::new(record, attempts, replays, caller))
            .map_err(|error| sqlx::Error::Decode(error.into()))?;
        lines.push(b'\n');
    }
    Ok((lines, ids.last().copied()))
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct ImportAnswer {
    pub imported: usize,
    /// Failures whose id was known. They are left as they were.
    pub existing: usize,
}

/// Adds the failures of an export. A bad line ends it with 400 and the line's number; those before it are imported,
/// and importing them again changes nothing.
#[utoipa::path(post, path = "/api/errors/import", tag = "failures",
    request_body(content = ExportedFailure, content_type = "application/x-ndjson"),
    responses((status = 200, body = ImportAnswer)))]
async fn import_failures(State(feature): Shared, caller: Caller, body: Body) -> ApiResult<Json<ImportAnswer>> {
    let mut import = Import {
        feature: &feature,
        caller: &caller,
        batch: Vec::new(),
        bytes: 0,
        lines: 0,
        done: ImportAnswer::default(),
    };
    let read = import.read(body).await;
    import.flush().await?;
    read.map(|()| Json(import.done))
}

struct Import<'a> {
    feature: &'a Failures,
    caller: &'a Caller,
    batch: Vec<Whole>,
    bytes: usize,
    /// How many lines have been taken.
    lines: usize,
    done: ImportAnswer,
}

impl Import<'_> {
    async fn read(&mut self, body: Body) -> ApiResult<()> {
        let mut body = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        loop {
            let mut line = Vec::new();
            match (&mut body).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).await {
                Ok(0) => return Ok(()),
                Ok(length) if length as u64 <= MAX_LINE_BYTES => self.take(&line).await?,
                Ok(_) => return Err(self.bad_line(format!("it is longer than {MAX_LINE_BYTES} bytes"))),
                Err(error) => return Err(self.bad_line(format!("the request broke off: {error}"))),
            }
        }
    }

    async fn take(&mut self, line: &[u8]) -> ApiResult<()> {
        let line = json::without_bom(line).trim_ascii();
        if !line.is_empty() {
            let failure = json::decode::<ExportedFailure>(line).map_err(|error| error.to_string());
            let whole = failure.and_then(ExportedFailure::into_whole).map_err(|problem| self.bad_line(problem))?;
            self.batch.push(whole);
            self.bytes += line.len();
        }
        self.lines += 1;
        if self.batch.len() >= BATCH_COUNT || self.bytes >= BATCH_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    fn bad_line(&self, problem: String) -> ApiError {
        // The parser saw one line, and counts from there.
        let problem = problem.replace(" at line 1 column ", " at column ");
        ApiError::bad_request(format!("line {}: {problem}; the lines before it are imported", self.lines + 1))
    }

    async fn flush(&mut self) -> ApiResult<()> {
        let batch = std::mem::take(&mut self.batch);
        self.bytes = 0;
        let Some(first) = batch.first() else { return Ok(()) };
        let mut tx = self.feature.store.begin_request().await?;
        let imported = failures::import(&mut tx, &batch).await?;
        let existing = batch.len() - imported;
        let detail = format!("{imported} imported and {existing} known, starting with this one");
        let (actor, target, outcome) = (&self.caller.name, &first.record.id.to_string(), audit::AuditOutcome::Accepted);
        let entry = audit::NewRow { actor, action: "failure.import", target, outcome, detail: Some(&detail) };
        audit::record(&mut tx, entry).await?;
        tx.commit().await?;
        self.done.imported += imported;
        self.done.existing += existing;
        Ok(())
    }
}
