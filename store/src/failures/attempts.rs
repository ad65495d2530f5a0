//! The failed messages themselves.

use std::collections::{HashMap, HashSet};

use ackwell_messages::{
    Message,
    failure::{Attempt, Details},
};
use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use super::{Record, search};
use crate::{Db, Result, column};

/// How much [`read_whole`] holds at a time. The attempt that crosses the bound still goes.
const STEP_BYTES: i64 = 4 << 20;

/// One attempt, as it was stored.
#[derive(Clone, Debug)]
pub struct Stored {
    pub failure_id: Uuid,
    pub key: i64,
    pub failed_at: DateTime<Utc>,
    pub received_at: DateTime<Utc>,
    pub source: String,
    /// Its body is empty unless it was asked for.
    pub message: Message,
    pub body_size: i32,
    /// Set if the body was left out, but has the details.
    details_in_body: Option<Box<Details<'static>>>,
}

impl Stored {
    /// What it says about its failure, whether or not its body was asked for.
    pub fn details(&self) -> Details<'_> {
        match &self.details_in_body {
            Some(details) => Details::clone(details),
            None => Details::read(&self.message, &self.source),
        }
    }
}

#[derive(FromRow)]
struct Row {
    failure_id: Uuid,
    key: i64,
    failed_at: DateTime<Utc>,
    received_at: DateTime<Utc>,
    source: String,
    properties: Vec<u8>,
    body: Vec<u8>,
    body_size: i32,
}

impl Row {
    fn decode(self) -> Result<Stored> {
        let Self { failure_id, key, failed_at, received_at, source, properties, body, body_size } = self;
        let message = crate::message(properties, body)?;
        Ok(Stored { failure_id, key, failed_at, received_at, source, message, body_size, details_in_body: None })
    }
}

/// Decodes rows that have whole bodies, or else only the start of each, which shows whether the details are in it.
async fn decode_all(db: &mut Db, rows: Vec<Row>, bodies: bool) -> Result<Vec<Stored>> {
    let mut attempts = rows.into_iter().map(Row::decode).collect::<Result<Vec<_>>>()?;
    if bodies {
        return Ok(attempts);
    }
    let mut wanted = Vec::new();
    for attempt in &mut attempts {
        if Details::needs_body(&attempt.message) {
            wanted.push((attempt.failure_id, attempt.key, attempt.body_size));
        }
        attempt.message.body.clear();
    }
    let mut found = read_whole(db, &wanted, owned_details).await?;
    for attempt in &mut attempts {
        attempt.details_in_body = found.remove(&(attempt.failure_id, attempt.key)).map(Box::new);
    }
    Ok(attempts)
}

fn owned_details(message: &Message, source: &str) -> Details<'static> {
    Details::read(message, source).into_owned()
}

/// What `read` makes of each attempt's whole message and its source. Each is given by failure, key and size of body.
pub(super) async fn read_whole<T>(
    db: &mut Db,
    wanted: &[(Uuid, i64, i32)],
    read: fn(&Message, &str) -> T,
) -> Result<HashMap<(Uuid, i64), T>> {
    let (mut found, mut keys, mut bytes) = (HashMap::new(), Vec::new(), 0);
    for (index, &(failure, key, size)) in wanted.iter().enumerate() {
        keys.push((failure, key));
        bytes += i64::from(size);
        if bytes >= STEP_BYTES || index + 1 == wanted.len() {
            for row in rows_by_keys(db, &keys, true).await? {
                let attempt = row.decode()?;
                found.insert((attempt.failure_id, attempt.key), read(&attempt.message, &attempt.source));
            }
            keys.clear();
            bytes = 0;
        }
    }
    Ok(found)
}

/// Stores attempts, and returns the failure and key of each that was not known. Pass them sorted by those two.
pub(super) async fn add(db: &mut Db, attempts: &[&Attempt]) -> Result<HashSet<(Uuid, i64)>> {
    if attempts.is_empty() {
        return Ok(HashSet::new());
    }
    let (masked, decoded) = search::columns(attempts.iter().map(|attempt| &attempt.message));
    let added = sqlx::query_as(
        "insert into ackwell.failure_attempts
             (failure_id, key, failed_at, received_at, source, properties, body, masked_properties, decoded_body)
         select unnest($1::uuid[]), unnest($2::bigint[]), unnest($3::timestamptz[]), unnest($4::timestamptz[]),
                unnest($5::text[]), unnest($6::bytea[]), unnest($7::bytea[]), unnest($8::bytea[]), unnest($9::bytea[])
         on conflict do nothing returning failure_id, key",
    )
    .bind(column(attempts, |attempt| attempt.failure))
    .bind(column(attempts, |attempt| attempt.key))
    .bind(column(attempts, |attempt| attempt.failed_at))
    .bind(column(attempts, |attempt| attempt.received_at))
    .bind(column(attempts, |attempt| attempt.source.as_str()))
    .bind(column(attempts, |attempt| attempt.message.encode_properties()))
    .bind(column(attempts, |attempt| &attempt.message.body[..]))
    .bind(masked)
    .bind(decoded)
    .fetch_all(db)
    .await?;
    Ok(added.into_iter().collect())
}

/// The latest attempt of each failure, by the failure's id.
pub async fn latest_attempts(db: &mut Db, records: &[&Record], bodies: bool) -> Result<HashMap<Uuid, Stored>> {
    let attempts = by_keys(db, &column(records, |record| (record.id, record.attempt_key)), bodies).await?;
    Ok(attempts.into_iter().map(|attempt| (attempt.failure_id, attempt)).collect())
}

/// These attempts, each given by failure and key, with their bodies.
pub async fn whole_attempts(db: &mut Db, keys: &[(Uuid, i64)]) -> Result<Vec<Stored>> {
    by_keys(db, keys, true).await
}

async fn by_keys(db: &mut Db, keys: &[(Uuid, i64)], bodies: bool) -> Result<Vec<Stored>> {
    let rows = rows_by_keys(db, keys, bodies).await?;
    decode_all(db, rows, bodies).await
}

async fn rows_by_keys(db: &mut Db, keys: &[(Uuid, i64)], bodies: bool) -> Result<Vec<Row>> {
    let rows: Vec<Row> = sqlx::query_as(
        "select a.* from unnest($1::uuid[], $2::bigint[]) as wanted (id, key), lateral (
             select failure_id, key, failed_at, received_at, source, properties, octet_length(body) as body_size,
                    case when $3 then body else substr(body, 1, $4) end as body
             from ackwell.failure_attempts where failure_id = wanted.id and key = wanted.key limit 1) a",
    )
    .bind(column(keys, |(id, _)| *id))
    .bind(column(keys, |(_, key)| *key))
    .bind(bodies)
    .bind(Details::BODY_START_BYTES as i32)
    .fetch_all(db)
    .await?;
    Ok(rows)
}

/// Every attempt of each failure, oldest first and the latest last, by the failure's id.
pub async fn attempts_of(db: &mut Db, records: &[&Record], bodies: bool) -> Result<HashMap<Uuid, Vec<Stored>>> {
    let rows: Vec<Row> = sqlx::query_as(
        "select failure_id, key, failed_at, received_at, source, properties, octet_length(body) as body_size,
                case when $2 then body else substr(body, 1, $3) end as body
         from ackwell.failure_attempts where failure_id = any($1)",
    )
    .bind(column(records, |record| record.id))
    .bind(bodies)
    .bind(Details::BODY_START_BYTES as i32)
    .fetch_all(&mut *db)
    .await?;
    let mut attempts: HashMap<Uuid, Vec<Stored>> = HashMap::new();
    for attempt in decode_all(db, rows, bodies).await? {
        attempts.entry(attempt.failure_id).or_default().push(attempt);
    }
    for record in records {
        if let Some(attempts) = attempts.get_mut(&record.id) {
            attempts.sort_by_key(|it| (it.key == record.attempt_key, it.failed_at, it.received_at));
        }
    }
    Ok(attempts)
}

/// Whether the latest attempts of these failures have the same body.
pub async fn have_one_body(db: &mut Db, records: &[Record]) -> Result<bool> {
    let statement =
        "select count(distinct sha256(a.body)) = 1 from unnest($1::uuid[], $2::bigint[]) as wanted (id, key)
                     join ackwell.failure_attempts a on a.failure_id = wanted.id and a.key = wanted.key";
    let query = sqlx::query_scalar(statement).bind(column(records, |record| record.id));
    Ok(query.bind(column(records, |record| record.attempt_key)).fetch_one(db).await?)
}
