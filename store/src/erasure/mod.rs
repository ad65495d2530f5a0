//! Erasures: finding a text in everything that is stored, and removing it.

mod erase;
mod redact;
mod scan;
mod tables;

use serde::{Serialize, de::DeserializeOwned};
use sqlx::types::Json;
use uuid::Uuid;

pub use self::{
    erase::{Erasing, erase},
    scan::{Found, Position, Slice, scan},
    tables::{Kind, Table, columns},
};
use crate::{Db, Result};

/// Keeps the text of a new job, until that job is over.
pub async fn add(db: &mut Db, job: Uuid, text: &str, progress: &(impl Serialize + Sync)) -> Result<()> {
    let statement = "insert into ackwell.erasures (job_id, containing, progress) values ($1, $2, $3::json)";
    sqlx::query(statement).bind(job).bind(text.as_bytes()).bind(Json(progress)).execute(db).await?;
    Ok(())
}

/// A job's text, and how far it has come.
pub async fn load<P: DeserializeOwned + Send + Unpin + 'static>(db: &mut Db, job: Uuid) -> Result<(String, P)> {
    let statement = "select containing, progress from ackwell.erasures where job_id = $1";
    let (text, Json(progress)): (Vec<u8>, _) = sqlx::query_as(statement).bind(job).fetch_one(db).await?;
    Ok((String::from_utf8_lossy(&text).into_owned(), progress))
}

/// The `summary` goes into the audit log when the job is over.
pub async fn save(db: &mut Db, job: Uuid, progress: &(impl Serialize + Sync), summary: &str) -> Result<()> {
    let statement = "update ackwell.erasures set progress = $2::json, summary = $3 where job_id = $1";
    sqlx::query(statement).bind(job).bind(Json(progress)).bind(summary).execute(db).await?;
    Ok(())
}
