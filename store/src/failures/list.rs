//! Finds, lists and counts failures. These statements need ordinary planning: run them on a request's connection.

use ackwell_messages::text;
use sqlx::{AssertSqlSafe, FromRow};
use uuid::Uuid;

use super::{
    Filter, Record, Stored,
    filter::{Prepared, Query},
    latest_attempts,
    records::COLUMNS,
};
use crate::{Db, Result, bulk};

/// The order in which failures are replayed. Arrival decides between those whose times are only exact to the second.
const AS_THEY_FAILED: &str = " order by f.failed_at, f.received_at, f.id";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    Sent,
    Failed,
    Modified,
    Status,
    Id,
    MessageId,
    MessageType,
}

impl Sort {
    /// The order among failures of one status.
    fn key(self) -> &'static str {
        match self {
            Self::Sent | Self::Status => "f.sent_at",
            Self::Failed => "f.failed_at",
            Self::Modified => "f.modified_at",
            Self::Id => "f.id",
            Self::MessageId => "f.message_id",
            Self::MessageType => "(select c.type from ackwell.failure_classes c where c.id = f.class_id)",
        }
    }
}

/// A failure and its latest attempt, without the body.
#[derive(Debug)]
pub struct Listed {
    pub record: Record,
    pub latest: Stored,
}

/// The failure with this id; else those of the message with this id, newest first.
pub async fn find(db: &mut Db, id: &str) -> Result<Vec<Record>> {
    let statement = format!(
        "select {COLUMNS} from ackwell.failures where id = $1 or message_key = $2
         order by id = $1 desc, failed_at desc limit 20"
    );
    let own = id.parse::<Uuid>().ok();
    let mut found: Vec<Record> =
        sqlx::query_as(AssertSqlSafe(statement)).bind(own).bind(text::short_key(id)).fetch_all(db).await?;
    if found.first().is_some_and(|record| Some(record.id) == own) {
        found.truncate(1);
    }
    Ok(found)
}

/// For each of these failures, the type and the id of its message.
pub async fn types_and_message_ids(db: &mut Db, ids: &[Uuid]) -> Result<Vec<(Option<String>, Option<String>)>> {
    let statement = "select c.type, f.message_id from unnest($1::uuid[]) with ordinality as given (id, n)
                     left join ackwell.failures f using (id) left join ackwell.failure_classes c on c.id = f.class_id order by n";
    Ok(sqlx::query_as(statement).bind(ids).fetch_all(db).await?)
}

/// One page, and how many there are in all.
pub async fn list(
    db: &mut Db,
    filter: &Filter,
    (sort, descending): (Sort, bool),
    (offset, limit): (i64, i64),
) -> Result<(Vec<Listed>, i64)> {
    let prepared = filter.prepare(db).await?;
    let total = count_prepared(db, filter, &prepared).await?;
    if total <= offset {
        return Ok((Vec::new(), total));
    }
    let direction = if descending { "desc" } else { "asc" };
    let order = format!("{} {direction}, f.id {direction}", sort.key());
    // The indexes start with the status, so each status gives its own first rows, and those are merged.
    let mut query = Query::new(format!("select {COLUMNS} from ("));
    for (index, status) in filter.statuses.iter().enumerate() {
        query.push(if index == 0 { "(" } else { " union all (" });
        query.push(format!("select * from ackwell.failures f where f.status = '{}'", status.name()));
        prepared.push_conditions(&mut query);
        query.push(format!(" order by {order} limit ")).push_bind(offset + limit).push(")");
    }
    let first = if sort == Sort::Status { format!("f.status {direction}, ") } else { String::new() };
    query.push(format!(") f order by {first}{order} offset ")).push_bind(offset).push(" limit ").push_bind(limit);
    let records: Vec<Record> = query.build_query_as().persistent(false).fetch_all(&mut *db).await?;
    let mut latest = latest_attempts(db, &records.iter().collect::<Vec<_>>(), false).await?;
    let listed = records.into_iter().filter_map(|record| Some(Listed { latest: latest.remove(&record.id)?, record }));
    Ok((listed.collect(), total))
}

pub async fn count(db: &mut Db, filter: &Filter) -> Result<i64> {
    let prepared = filter.prepare(db).await?;
    count_prepared(db, filter, &prepared).await
}

async fn count_prepared(db: &mut Db, filter: &Filter, prepared: &Prepared<'_>) -> Result<i64> {
    if filter.is_counted() {
        let statement = "select coalesce(sum(count), 0)::bigint from ackwell.failure_totals
                         where status = any($1) and ($2::uuid[] is null or class_id = any($2))";
        let total = sqlx::query_scalar(statement).bind(filter.status_names()).bind(&prepared.classes);
        return Ok(total.fetch_one(db).await?);
    }
    let mut query = Query::new("select count(*)");
    prepared.push(&mut query);
    Ok(query.build_query_scalar().persistent(false).fetch_one(db).await?)
}

/// How many of the failures that [`enlist`] would take failed in each queue, most first.
pub async fn count_by_queue(db: &mut Db, filter: &Filter, limit: Option<i64>) -> Result<Vec<(Option<String>, i64)>> {
    let mut query = Query::new("select c.queue, count(*) from (select f.class_id");
    filter.prepare(db).await?.push(&mut query);
    if let Some(limit) = limit {
        query.push(AS_THEY_FAILED).push(" limit ").push_bind(limit);
    }
    query.push(") f join ackwell.failure_classes c on c.id = f.class_id group by 1 order by 2 desc, 1");
    Ok(query.build_query_as().persistent(false).fetch_all(db).await?)
}

/// Makes the first `limit` failures that pass the filter a job's items, as they failed, and returns their number. An
/// item's version is its number of attempts.
pub async fn enlist(db: &mut Db, job: Uuid, filter: &Filter, limit: i64) -> Result<i64> {
    let prepared = filter.prepare(db).await?;
    bulk::add_selected(db, job, |query| {
        query.push("select f.id, f.attempts");
        prepared.push(query);
        query.push(AS_THEY_FAILED).push(" limit ").push_bind(limit);
    })
    .await
}

#[derive(FromRow)]
struct Weighed {
    #[sqlx(flatten)]
    record: Record,
    bytes: i64,
}

/// The next failures by id, as many as have about `max_bytes` of attempts, but at least one.
pub async fn export_page(db: &mut Db, filter: &Filter, after: Option<Uuid>, max_bytes: i64) -> Result<Vec<Record>> {
    let mut query = Query::new(format!(
        "select {COLUMNS}, (select coalesce(sum(octet_length(properties) + octet_length(body)), 0)::bigint
                            from ackwell.failure_attempts where failure_id = f.id) as bytes"
    ));
    filter.prepare(db).await?.push(&mut query);
    if let Some(after) = after {
        query.push(" and f.id > ").push_bind(after);
    }
    let rows: Vec<Weighed> = query.push(" order by f.id limit 500").build_query_as().fetch_all(db).await?;
    let mut bytes = 0;
    let fitting = rows.into_iter().take_while(|row| {
        let has_room = bytes < max_bytes;
        bytes += row.bytes;
        has_room
    });
    Ok(fitting.map(|row| row.record).collect())
}
