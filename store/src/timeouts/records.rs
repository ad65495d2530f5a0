//! Reads and writes timeouts' records, under their sagas' locks.

use std::collections::HashSet;

use ackwell_messages::{
    text,
    timeouts::{Changed, Status, Ticks, Timeout, VersionPayload},
};
use chrono::{DateTime, Utc};
use sqlx::Row;
use uuid::Uuid;

use super::{decode, grams, stage};
use crate::{Db, Result, column, locks};

/// A record's payloads move to rows of their own once they take more than this.
const MAX_INLINE_BYTES: usize = 768;

/// Takes the locks of these sagas until the transaction ends.
pub async fn lock_sagas(db: &mut Db, sagas: &[Uuid]) -> Result<()> {
    locks::take(db, locks::SAGAS, sagas.iter().map(lock_key)).await
}

/// Parts the sagas into two sides that share no lock.
pub fn lock_side(saga: &Uuid) -> bool {
    locks::bucket(lock_key(saga)) % 2 == 1
}

/// .NET makes saga ids that end in a timestamp, so every byte must count.
fn lock_key(saga: &Uuid) -> i64 {
    saga.as_bytes().iter().fold(0i64, |key, byte| key.wrapping_mul(31) ^ i64::from(*byte))
}

/// Takes the locks of the sagas of those timeouts that exist.
pub async fn lock_timeouts(db: &mut Db, keys: &[Uuid]) -> Result<()> {
    let statement = "select saga_id from ackwell.timeouts where key = any($1)";
    let sagas: Vec<Uuid> = sqlx::query_scalar(statement).bind(keys).fetch_all(&mut *db).await?;
    lock_sagas(db, &sagas).await
}

/// Those of the timeouts that have a record, and those of the sagas that have a tombstone.
pub async fn load(db: &mut Db, keys: &[Uuid], sagas: &[Uuid]) -> Result<(Vec<Timeout>, HashSet<Uuid>)> {
    let rows = sqlx::query(
        "select saga_id, record from ackwell.timeouts where key = any($1)
         union all select saga_id, null from ackwell.completed_sagas where saga_id = any($2)",
    )
    .bind(keys)
    .bind(sagas)
    .fetch_all(db)
    .await?;
    let (mut timeouts, mut completed) = (Vec::with_capacity(rows.len()), HashSet::new());
    for row in rows {
        match row.try_get(1)? {
            Some(record) => timeouts.push(decode(record)?),
            None => _ = completed.insert(row.try_get(0)?),
        }
    }
    Ok((timeouts, completed))
}

/// For each of these timeouts, the type of its message.
pub async fn timeout_types(db: &mut Db, keys: &[Uuid]) -> Result<Vec<Option<String>>> {
    let statement = "select nullif(timeout_type, '') from unnest($1::uuid[]) with ordinality as given (key, n)
                     left join ackwell.timeouts using (key) order by n";
    Ok(sqlx::query_scalar(statement).bind(keys).fetch_all(db).await?)
}

/// Writes the timeouts that a batch of reports has changed.
pub async fn save(db: &mut Db, changed: &mut [Changed]) -> Result<()> {
    if changed.is_empty() {
        return Ok(());
    }
    move_out_payloads(db, changed).await?;
    let rows = column(changed, |changed| &changed.timeout);
    let lower = column(&rows, |timeout| timeout.correlation_value().map(str::to_lowercase));
    let records: Result<Vec<_>, _> = rows.iter().map(encode).collect();
    sqlx::query(
        "with input as (
             select *, case when stage <> 1 then now() end as idle_since
             from (select unnest($1::bool[]), unnest($2::uuid[]), unnest($3::uuid[]), unnest($4::bigint[]),
                          unnest($5::bigint[]), unnest($6::timestamptz[]), unnest($7::timestamptz[]),
                          unnest($8::timestamptz[]), unnest($9::uuid[]), unnest($10::uuid[]), unnest($11::smallint[]),
                          unnest($12::smallint[]), unnest($13::text[]), unnest($14::text[]), unnest($15::text[]),
                          unnest($16::text[]), unnest($17::text[]), unnest($18::bytea[]))
                  as i (known, key, saga_id, group_key, version, due_time, last_changed_at, later_entry_at,
                        correlation_key, trigger_key, stage, entries, endpoint_name, saga_type, timeout_type,
                        correlation_lower, grams, record)
         ), updated as (
             update ackwell.timeouts t
             set saga_id = i.saga_id, group_key = i.group_key, version = i.version,
                 due_time = coalesce(i.due_time, 'infinity'),
                 last_changed_at = coalesce(i.last_changed_at, '-infinity'), later_entry_at = i.later_entry_at,
                 idle_since = i.idle_since, correlation_key = i.correlation_key, trigger_key = i.trigger_key,
                 stage = case when t.stage = 2 and i.stage = 1 and t.version = i.version then 2 else i.stage end,
                 entries = i.entries, endpoint_name = i.endpoint_name, saga_type = i.saga_type,
                 timeout_type = i.timeout_type, correlation_lower = i.correlation_lower,
                 correlation_grams = i.grams::smallint[], record = i.record
             from input i where i.known and t.key = i.key
         )
         insert into ackwell.timeouts
             (key, saga_id, group_key, version, due_time, last_changed_at, later_entry_at, idle_since, correlation_key,
              trigger_key, stage, entries, endpoint_name, saga_type, timeout_type, correlation_lower,
              correlation_grams, record)
         select key, saga_id, group_key, version, coalesce(due_time, 'infinity'),
                coalesce(last_changed_at, '-infinity'), later_entry_at, idle_since, correlation_key, trigger_key,
                stage, entries, endpoint_name, saga_type, timeout_type, correlation_lower, grams::smallint[], record
         from input where not known",
    )
    .bind(column(changed, |changed| changed.before.is_some()))
    .bind(column(&rows, |timeout| text::key(timeout.id())))
    .bind(column(&rows, |timeout| timeout.saga_id()))
    .bind(column(&rows, |timeout| group_key(timeout)))
    .bind(column(&rows, |timeout| timeout.version()))
    .bind(column(&rows, |timeout| timeout.due_time().map(micros)))
    .bind(column(&rows, |timeout| timeout.last_change().map(|step| micros(step.changed_at))))
    .bind(column(&rows, |timeout| later_entry_at(timeout)))
    .bind(column(&rows, |timeout| timeout.correlation_value().map(text::key)))
    .bind(column(&rows, |timeout| timeout.awaited_trigger().as_deref().map(text::key)))
    .bind(column(&rows, |timeout| stage_of(timeout.status())))
    .bind(column(&rows, |timeout| timeout.history().len() as i16))
    .bind(column(&rows, |timeout| timeout.endpoint_name()))
    .bind(column(&rows, |timeout| timeout.saga_type()))
    .bind(column(&rows, |timeout| timeout.timeout_type().unwrap_or_default()))
    .bind(&lower)
    .bind(column(&lower, |value| grams::literal(value.as_deref().unwrap_or_default())))
    .bind(records?)
    .execute(db)
    .await?;
    Ok(())
}

fn encode(timeout: &&Timeout) -> Result<Vec<u8>, sqlx::Error> {
    let mut record = Vec::with_capacity(1024);
    serde_json::to_writer(&mut record, timeout).map_err(|error| sqlx::Error::Encode(error.into()))?;
    Ok(record)
}

fn micros(ticks: Ticks) -> DateTime<Utc> {
    ticks.whole_micros().time()
}

fn group_key(timeout: &Timeout) -> i64 {
    // Stored text has no NUL, so different names never join to the same text.
    text::short_key(
        &[timeout.endpoint_name(), timeout.saga_type(), timeout.timeout_type().unwrap_or_default()].join("\0"),
    )
}

fn later_entry_at(timeout: &Timeout) -> Option<DateTime<Utc>> {
    let newest = micros(timeout.history().last()?.changed_at);
    (newest > micros(timeout.last_change()?.changed_at)).then_some(newest)
}

fn stage_of(status: Status) -> i16 {
    match status {
        Status::Unknown => stage::UNKNOWN,
        Status::Pending => stage::PENDING,
        Status::Triggered => stage::TRIGGERED,
        Status::Canceled => stage::CANCELED,
    }
}

async fn move_out_payloads(db: &mut Db, changed: &mut [Changed]) -> Result<()> {
    let size =
        |payload: &VersionPayload| payload.body.len() + payload.content_type.as_ref().map_or(0, String::len) + 32;
    let mut rows = Vec::new();
    for Changed { timeout, .. } in changed {
        if timeout.payloads().iter().map(size).sum::<usize>() > MAX_INLINE_BYTES {
            let key = text::key(timeout.id());
            rows.extend(timeout.take_payloads().into_iter().map(|payload| (key, payload)));
        }
    }
    if rows.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.timeout_payloads (key, version, rescheduled, content_type, body)
         select * from unnest($1::uuid[], $2::bigint[], $3::bool[], $4::text[], $5::bytea[]) on conflict do nothing",
    )
    .bind(column(&rows, |(key, _)| *key))
    .bind(column(&rows, |(_, payload)| payload.version))
    .bind(column(&rows, |(_, payload)| payload.rescheduled))
    .bind(column(&rows, |(_, payload)| payload.content_type.as_deref()))
    .bind(column(&rows, |(_, payload)| &payload.body[..]))
    .execute(db)
    .await?;
    Ok(())
}

/// Marks sagas as completed and deletes their timeouts. Returns those that were still pending.
pub async fn complete_sagas(db: &mut Db, sagas: &[Uuid]) -> Result<Vec<Timeout>> {
    if sagas.is_empty() {
        return Ok(Vec::new());
    }
    let rows = sqlx::query(
        "with marked as (
             insert into ackwell.completed_sagas (saga_id) select unnest($1::uuid[])
         ), gone as (
             delete from ackwell.timeouts where saga_id = any($1) returning key, stage, record
         ), payloads as (
             delete from ackwell.timeout_payloads where key = any(array(select key from gone))
         )
         select record from gone where stage in (1, 2)",
    )
    .bind(sagas)
    .fetch_all(db)
    .await?;
    rows.iter().map(|row| decode(row.try_get(0)?)).collect()
}

/// Deletes one timeout's record. Returns whether there was one.
pub async fn forget(db: &mut Db, key: Uuid) -> Result<bool> {
    lock_timeouts(db, &[key]).await?;
    let statement = "with payloads as (delete from ackwell.timeout_payloads where key = $1)
                     delete from ackwell.timeouts where key = $1";
    Ok(sqlx::query(statement).bind(key).execute(db).await?.rows_affected() > 0)
}
