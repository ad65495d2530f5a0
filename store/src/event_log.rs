//! What happened, for people to read.

use ackwell_messages::text;

use crate::{Db, Result, column};

#[derive(Clone, Debug)]
pub struct Entry {
    /// Such as `MessageFailed`.
    pub event_type: &'static str,
    /// Such as `MessageFailures`.
    pub category: &'static str,
    pub severity: Severity,
    pub description: String,
    /// The path of what it is about, such as `/message/{id}`.
    pub related_to: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

pub async fn record(db: &mut Db, entries: &[Entry]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.event_log (event_type, category, severity, description, related_to)
         select * from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[])",
    )
    .bind(column(entries, |entry| entry.event_type))
    .bind(column(entries, |entry| entry.category))
    .bind(column(entries, |entry| match entry.severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::Error => "error",
    }))
    .bind(column(entries, |entry| text::storable(text::truncate(&entry.description, 1000)).into_owned()))
    .bind(column(entries, |entry| entry.related_to.as_deref()))
    .execute(db)
    .await?;
    Ok(())
}
