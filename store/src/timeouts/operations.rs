//! Operators' requests, and what became of them.

use std::time::Duration;

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use uuid::Uuid;

use crate::{Db, Result, column};

const MAX_REASON_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[sqlx(type_name = "text")]
pub enum Change {
    Reschedule,
    Trigger,
    Cancel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[sqlx(type_name = "text")]
pub enum OperationOutcome {
    Pending,
    Applied,
    Rejected,
    /// The timeout stopped being pending for another reason.
    Superseded,
    Undeliverable,
    Expired,
}

#[derive(Clone, Debug, FromRow)]
pub struct Operation {
    pub id: Uuid,
    pub timeout_id: String,
    pub change: Change,
    pub expected_version: i64,
    pub requested_due_time: Option<DateTime<Utc>>,
    pub requested_by: String,
    pub requested_at: DateTime<Utc>,
    pub outcome: OperationOutcome,
    pub reason: Option<String>,
    pub ended_at: Option<DateTime<Utc>>,
    pub job_id: Option<Uuid>,
    pub job_position: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
pub struct NewOperation<'a> {
    pub id: Uuid,
    pub timeout_id: &'a str,
    pub change: Change,
    pub expected_version: i64,
    pub requested_due_time: Option<DateTime<Utc>>,
    /// The job, and its position there.
    pub place: Option<(Uuid, i64)>,
}

pub async fn add(db: &mut Db, requested_by: &str, operations: &[NewOperation<'_>]) -> Result<()> {
    if operations.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.operations
             (requested_by, id, timeout_key, timeout_id, change, expected_version, requested_due_time, job_id,
              job_position)
         select $1, * from unnest($2::uuid[], $3::uuid[], $4::text[], $5::text[], $6::bigint[], $7::timestamptz[],
                                  $8::uuid[], $9::bigint[])",
    )
    .bind(text::storable(requested_by))
    .bind(column(operations, |operation| operation.id))
    .bind(column(operations, |operation| text::key(operation.timeout_id)))
    .bind(column(operations, |operation| operation.timeout_id))
    .bind(column(operations, |operation| format!("{:?}", operation.change)))
    .bind(column(operations, |operation| operation.expected_version))
    .bind(column(operations, |operation| operation.requested_due_time))
    .bind(column(operations, |operation| operation.place.map(|(job, _)| job)))
    .bind(column(operations, |operation| operation.place.map(|(_, position)| position)))
    .execute(db)
    .await?;
    Ok(())
}

pub async fn get(db: &mut Db, id: Uuid) -> Result<Option<Operation>> {
    Ok(sqlx::query_as("select * from ackwell.operations where id = $1").bind(id).fetch_optional(db).await?)
}

/// The pending operations of these timeouts. Each has at most one.
pub async fn pending(db: &mut Db, timeouts: &[Uuid]) -> Result<Vec<Operation>> {
    let statement = "select * from ackwell.operations where timeout_key = any($1) and outcome = 'Pending'";
    Ok(sqlx::query_as(statement).bind(timeouts).fetch_all(db).await?)
}

/// Takes the endpoint's word on some operations: applied, or rejected for a reason. That overrules what Ackwell had
/// concluded, and applied beats rejected, as a request that was sent twice draws a rejection.
///
/// This and the functions below return the operations that they changed.
pub async fn settle(db: &mut Db, answers: &[(Uuid, Option<String>)]) -> Result<Vec<Operation>> {
    if answers.is_empty() {
        return Ok(Vec::new());
    }
    let statement = sqlx::query_as(
        "update ackwell.operations o
         set outcome = case when a.rejection is null then 'Applied' else 'Rejected' end, reason = a.rejection,
             ended_at = now()
         from (select distinct on (id) * from unnest($1::uuid[], $2::text[]) as a (id, rejection)
               order by id, rejection nulls first) a
         where o.id = a.id and o.outcome <> 'Applied' and (o.outcome <> 'Rejected' or a.rejection is null)
         returning o.*",
    );
    let statement = statement.bind(column(answers, |(id, _)| *id));
    Ok(statement.bind(column(answers, |(_, rejection)| rejection.as_deref())).fetch_all(db).await?)
}

/// Ends the pending operations of timeouts, given by key, that are no longer pending themselves.
pub async fn supersede(db: &mut Db, timeouts: &[(Uuid, &str)]) -> Result<Vec<Operation>> {
    if timeouts.is_empty() {
        return Ok(Vec::new());
    }
    // The `offset 0` keeps the plan at one probe for each timeout, however few operations there were when it was made.
    let statement = sqlx::query_as(
        "update ackwell.operations o set outcome = 'Superseded', reason = s.reason, ended_at = now()
         from unnest($1::uuid[], $2::text[]) as s (key, reason),
              lateral (select id from ackwell.operations where timeout_key = s.key and outcome = 'Pending' offset 0) p
         where o.id = p.id and o.ended_at is null
         returning o.*",
    );
    let statement = statement.bind(column(timeouts, |(key, _)| *key));
    Ok(statement.bind(column(timeouts, |(_, reason)| *reason)).fetch_all(db).await?)
}

/// Ends pending operations whose requests did not get through.
pub async fn undeliverable(db: &mut Db, operations: &[(Uuid, String)]) -> Result<Vec<Operation>> {
    if operations.is_empty() {
        return Ok(Vec::new());
    }
    let statement = sqlx::query_as(
        "update ackwell.operations o set outcome = 'Undeliverable', reason = u.reason, ended_at = now()
         from unnest($1::uuid[], $2::text[]) as u (id, reason) where o.id = u.id and o.ended_at is null
         returning o.*",
    );
    let reasons = column(operations, |(_, reason)| text::storable(text::truncate(reason, MAX_REASON_BYTES)));
    Ok(statement.bind(column(operations, |(id, _)| *id)).bind(reasons).fetch_all(db).await?)
}

/// Some operations that have been pending for longer than `patience`.
pub async fn unanswered(db: &mut Db, patience: Duration, limit: i64) -> Result<Vec<Uuid>> {
    let statement = sqlx::query_scalar(
        "select id from ackwell.operations
         where outcome = 'Pending' and requested_at <= now() - make_interval(secs => $1)
         order by requested_at limit $2 for update skip locked",
    );
    Ok(statement.bind(patience.as_secs_f64()).bind(limit).fetch_all(db).await?)
}

/// Ends those of these operations that have been pending for longer than `patience`, and withdraws their requests if
/// they have not been sent.
pub async fn expire(db: &mut Db, ids: &[Uuid], patience: Duration, reason: &str) -> Result<Vec<Operation>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let statement = sqlx::query_as(
        "update ackwell.operations set outcome = 'Expired', reason = $3, ended_at = now()
         where id = any($1) and ended_at is null and requested_at <= now() - make_interval(secs => $2)
         returning *",
    );
    let expired: Vec<Operation> =
        statement.bind(ids).bind(patience.as_secs_f64()).bind(reason).fetch_all(&mut *db).await?;
    crate::outbox::withdraw(db, &column(&expired, |operation| operation.id)).await?;
    Ok(expired)
}
