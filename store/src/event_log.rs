//! What happened, for people to read.

use std::time::Duration;

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, FromRow, Row as _};

use crate::{Db, Result, column};

#[derive(Clone, Debug)]
pub struct NewRow {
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

pub async fn record(db: &mut Db, entries: &[NewRow]) -> Result<()> {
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

#[derive(Debug, FromRow)]
pub struct Row {
    pub id: i64,
    pub at: DateTime<Utc>,
    pub event_type: String,
    pub category: String,
    pub severity: String,
    pub description: String,
    pub related_to: Option<String>,
}

#[derive(Debug, Default)]
pub struct Filter {
    pub category: Option<String>,
    pub event_type: Option<String>,
    pub severity: Option<&'static str>,
    pub related_to: Option<String>,
    pub text: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

/// One page, newest first, and how many entries match.
pub async fn list(db: &mut Db, filter: &Filter, limit: i64, offset: i64) -> Result<(Vec<Row>, i64)> {
    let select = |columns: &str, order: &str| {
        let sql = format!(
            "select {columns} from ackwell.event_log
             where ($1::text is null or lower(category) = lower($1))
               and ($2::text is null or lower(event_type) = lower($2))
               and ($3::text is null or severity = $3)
               and ($4::text is null or related_to = $4)
               and ($5::text is null or strpos(lower(description), lower($5)) > 0)
               and ($6::timestamptz is null or at >= $6) and ($7::timestamptz is null or at <= $7) {order}"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(&filter.category).bind(&filter.event_type);
        query.bind(filter.severity).bind(&filter.related_to).bind(&filter.text).bind(filter.from).bind(filter.to)
    };
    let page = select(
        "id, at, event_type, category, severity, description, related_to",
        "order by at desc, id desc limit $8 offset $9",
    );
    let rows = page.bind(limit).bind(offset).try_map(|row| Row::from_row(&row)).fetch_all(&mut *db).await?;
    Ok((rows, select("count(*)", "").fetch_one(db).await?.try_get(0)?))
}

/// Removes up to `limit` entries that are older than `age`, and says how many.
pub async fn expire(db: &mut Db, age: Duration, limit: i64) -> Result<u64> {
    let delete = sqlx::query(
        "delete from ackwell.event_log where id = any(array(
             select id from ackwell.event_log where at < now() - make_interval(secs => $1) order by at limit $2))",
    );
    Ok(delete.bind(age.as_secs_f64()).bind(limit).execute(db).await?.rows_affected())
}
