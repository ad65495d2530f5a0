//! The HTTP routes for failures: ServiceControl's, and a few beside them.

pub(crate) mod act;
mod compatible;
pub(crate) mod edit;
mod filter;
pub(crate) mod groups;
mod pulse;
mod read;
pub(crate) mod transfer;
pub(crate) mod views;

use std::sync::Arc;

use ackwell_messages::failure::credentials;
use ackwell_store::{
    Db,
    failures::{self, Record, Stored},
};

use crate::{
    features::failures::feature::Failures,
    http::{ApiError, ApiResult, Routes, access::Caller},
};

pub(crate) fn routes() -> Routes<Arc<Failures>> {
    [groups::routes(), act::routes(), edit::routes(), transfer::routes(), compatible::routes(), pulse::routes()]
        .into_iter()
        .fold(read::routes(), Routes::merge)
}

fn unknown(id: &str) -> ApiError {
    ApiError::not_found(format!("there is no failure `{id}`"))
}

/// The failure with this id, or the only failure of the message with this id.
async fn find(db: &mut Db, id: &str) -> ApiResult<Record> {
    let mut found = failures::find(db, id).await?;
    if found.len() > 1 {
        let ids = found.iter().map(|record| record.id.to_string()).collect::<Vec<_>>().join(", ");
        return Err(ApiError::conflict(format!("the message `{id}` has several failures; name one of them: {ids}")));
    }
    found.pop().ok_or_else(|| unknown(id))
}

/// Masks the credentials in these attempts, unless the caller may see them. Returns whether any were masked.
fn mask<'a>(attempts: impl IntoIterator<Item = &'a mut Stored>, caller: &Caller) -> bool {
    let mut any = false;
    for attempt in attempts.into_iter().filter(|_| !caller.sees_credentials()) {
        if let Some(masked) = credentials::masked(&attempt.message) {
            (attempt.message, any) = (masked, true);
        }
    }
    any
}
