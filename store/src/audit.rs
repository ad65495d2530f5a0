//! Who did what.

use std::time::Duration;

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, FromRow, Row as _};

use crate::{Db, Result, column};

/// The actor of a request that showed no valid token.
pub const ANONYMOUS: &str = "anonymous";

/// The most that is kept of each text.
const MAX_TEXT_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug)]
pub struct NewRow<'a> {
    pub actor: &'a str,
    /// A noun and a verb, such as `timeout.cancel`.
    pub action: &'a str,
    /// The id of what was acted on.
    pub target: &'a str,
    pub outcome: AuditOutcome,
    pub detail: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditOutcome {
    Accepted,
    /// The caller may do it, but not to this target now.
    Refused,
    /// The caller may not do it.
    Denied,
}

pub async fn record(db: &mut Db, entry: NewRow<'_>) -> Result<()> {
    record_all(db, &[entry]).await
}

pub async fn record_all(db: &mut Db, entries: &[NewRow<'_>]) -> Result<()> {
    let fit = |value: &str| text::storable(text::truncate(value, MAX_TEXT_BYTES)).into_owned();
    sqlx::query(
        "insert into ackwell.audit (actor, action, target, outcome, detail)
         select * from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[])",
    )
    .bind(column(entries, |entry| fit(entry.actor)))
    .bind(column(entries, |entry| fit(entry.action)))
    .bind(column(entries, |entry| fit(entry.target)))
    .bind(column(entries, |entry| format!("{:?}", entry.outcome)))
    .bind(column(entries, |entry| entry.detail.map(fit)))
    .execute(db)
    .await?;
    Ok(())
}

#[derive(Debug, FromRow)]
pub struct Row {
    pub id: i64,
    pub at: DateTime<Utc>,
    pub actor: String,
    pub action: String,
    pub target: String,
    pub outcome: String,
    pub detail: Option<String>,
}

#[derive(Debug, Default)]
pub struct Filter {
    pub actor: Option<String>,
    /// A whole action, or its noun.
    pub action: Option<String>,
    pub target: Option<String>,
    pub outcome: Option<&'static str>,
    pub text: Option<String>,
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
}

/// One page, newest first, and how many entries match.
pub async fn list(db: &mut Db, filter: &Filter, limit: i64, offset: i64) -> Result<(Vec<Row>, i64)> {
    let select = |columns: &str, order: &str| {
        let sql = format!(
            "select {columns} from ackwell.audit
             where ($1::text is null or actor = $1)
               and ($2::text is null or action = $2 or starts_with(action, $2 || '.'))
               and ($3::text is null or ackwell.short_key(target) = ackwell.short_key($3) and target = $3)
               and ($4::text is null or outcome = $4)
               and ($5::text is null or strpos(lower(concat_ws(' ', actor, action, target, detail)), lower($5)) > 0)
               and ($6::timestamptz is null or at >= $6) and ($7::timestamptz is null or at <= $7) {order}"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(&filter.actor).bind(&filter.action).bind(&filter.target);
        query.bind(filter.outcome).bind(&filter.text).bind(filter.from).bind(filter.to)
    };
    let page = select("id, at, actor, action, target, outcome, detail", "order by at desc, id desc limit $8 offset $9");
    let rows = page.bind(limit).bind(offset).try_map(|row| Row::from_row(&row)).fetch_all(&mut *db).await?;
    Ok((rows, select("count(*)", "").fetch_one(db).await?.try_get(0)?))
}

/// Removes up to `limit` entries that are older than `age`, and says how many.
pub async fn expire(db: &mut Db, age: Duration, limit: i64) -> Result<u64> {
    let delete = sqlx::query(
        "delete from ackwell.audit where id = any(array(
             select id from ackwell.audit where at < now() - make_interval(secs => $1) order by at limit $2))",
    );
    Ok(delete.bind(age.as_secs_f64()).bind(limit).execute(db).await?.rows_affected())
}

/// Removes up to `limit` denials of unknown callers beyond the newest `keep`, and says how many.
pub async fn trim_anonymous_denials(db: &mut Db, keep: i64, limit: i64) -> Result<u64> {
    let delete = sqlx::query(
        "delete from ackwell.audit where id = any(array(
             select id from ackwell.audit where outcome = 'Denied' and actor = 'anonymous'
             order by id desc offset $1 limit $2))",
    );
    Ok(delete.bind(keep).bind(limit).execute(db).await?.rows_affected())
}
