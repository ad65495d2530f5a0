//! How remote handlers report their progress: over HTTP, or in a file.

use std::{convert::Infallible, io, path::Path, time::Duration};

use ackwell_engine::handler::{Context, MAX_PROGRESS_BYTES};
use ackwell_messages::json;
use ackwell_store::{Store, queue};
use axum::{
    body::{Body, to_bytes},
    extract::State,
    http::{HeaderMap, StatusCode},
};
use serde_json::value::RawValue;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use utoipa_axum::routes;

use crate::http::{ApiError, ApiResult, Routes};

const FILE_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) fn routes() -> Routes<Store> {
    Routes::default().add_open(routes!(report))
}

/// Shows how far a handler's run has got. The lease is the credential, so it needs no token.
#[utoipa::path(put, path = "/api/progress", tag = "commands", operation_id = "report_progress",
    params(("Ackwell-Lease" = String, Header, description = "As the handler got it.")),
    request_body(content = Value, description = "Any JSON of up to 4 KiB."),
    responses((status = 204), (status = 400, body = ApiError),
        (status = 410, body = ApiError, description = "The run is over, and nothing of it will commit.")))]
async fn report(State(store): State<Store>, headers: HeaderMap, body: Body) -> ApiResult<StatusCode> {
    let lease = headers.get("ackwell-lease").and_then(|lease| lease.to_str().ok());
    let lease = lease.ok_or_else(|| ApiError::bad_request("give the header `Ackwell-Lease` as the handler got it"))?;
    let too_large = |_| ApiError::bad_request(format!("progress may have up to {MAX_PROGRESS_BYTES} bytes"));
    let body = to_bytes(body, MAX_PROGRESS_BYTES).await.map_err(too_large)?;
    let progress: &RawValue =
        json::decode(&body).map_err(|error| ApiError::bad_request(format!("the request's body: {error}")))?;
    match queue::save_progress(&mut *store.query().await?, lease, progress.get()).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(ApiError::new(StatusCode::GONE, "the lease has ended, or its command was canceled")),
    }
}

/// Reports the last line of a program's file whenever that is new, and is JSON.
pub(super) async fn follow(file: &Path, context: &Context) -> Infallible {
    let mut reported = Vec::new();
    loop {
        tokio::time::sleep(FILE_INTERVAL).await;
        let end = end_of(file).await.unwrap_or_default();
        let line = end.trim_ascii_end().rsplit(|byte| *byte == b'\n').next().unwrap_or_default();
        if line != reported
            && let Ok(progress) = json::decode::<&RawValue>(line)
        {
            context.progress(progress);
            reported = line.to_vec();
        }
    }
}

/// Enough for a line that is too long to be seen as that.
async fn end_of(path: &Path) -> io::Result<Vec<u8>> {
    const BYTES: u64 = 2 * MAX_PROGRESS_BYTES as u64;
    // Opening a pipe would wait for a writer.
    let (metadata, mut end) = (tokio::fs::metadata(path).await?, Vec::new());
    if metadata.is_file() {
        let mut file = tokio::fs::File::open(path).await?;
        file.seek(io::SeekFrom::Start(metadata.len().saturating_sub(BYTES))).await?;
        file.take(BYTES).read_to_end(&mut end).await?;
    }
    Ok(end)
}
