//! Each replay of a failure, and what became of it.

use std::collections::{BTreeMap, HashMap};

use ackwell_messages::{failure::Status, text};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::FromRow;
use uuid::Uuid;

use super::{Record, records};
use crate::{Db, Result, bulk, column};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[sqlx(type_name = "text")]
pub enum ReplayOutcome {
    /// No word has come yet.
    Pending,
    /// No word of success will come: it is an edit, or an event.
    Sent,
    Succeeded,
    FailedAgain,
    Undeliverable,
}

#[derive(Clone, Debug, FromRow)]
pub struct Replay {
    pub id: Uuid,
    pub failure_id: Uuid,
    pub requested_at: DateTime<Utc>,
    pub settled_at: Option<DateTime<Utc>>,
    pub job_id: Option<Uuid>,
    pub job_position: Option<i64>,
    pub after_attempts: i32,
    pub edited: bool,
    pub outcome: ReplayOutcome,
    pub actor: String,
    pub exchange: String,
    pub routing_key: String,
    pub reason: Option<String>,
}

pub async fn add(db: &mut Db, replays: &[Replay]) -> Result<()> {
    if replays.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.replays (id, failure_id, requested_at, settled_at, job_id, job_position, after_attempts,
                                      edited, outcome, actor, exchange, routing_key, reason)
         select * from unnest($1::uuid[], $2::uuid[], $3::timestamptz[], $4::timestamptz[], $5::uuid[], $6::bigint[],
                              $7::int[], $8::bool[], $9::text[], $10::text[], $11::text[], $12::text[], $13::text[])
         on conflict do nothing",
    )
    .bind(column(replays, |replay| replay.id))
    .bind(column(replays, |replay| replay.failure_id))
    .bind(column(replays, |replay| replay.requested_at))
    .bind(column(replays, |replay| replay.settled_at))
    .bind(column(replays, |replay| replay.job_id))
    .bind(column(replays, |replay| replay.job_position))
    .bind(column(replays, |replay| replay.after_attempts))
    .bind(column(replays, |replay| replay.edited))
    .bind(column(replays, |replay| format!("{:?}", replay.outcome)))
    .bind(column(replays, |replay| text::storable(&replay.actor)))
    .bind(column(replays, |replay| text::storable(&replay.exchange)))
    .bind(column(replays, |replay| text::storable(&replay.routing_key)))
    .bind(column(replays, |replay| replay.reason.as_ref().map(text::storable)))
    .execute(db)
    .await?;
    Ok(())
}

/// The replays of these failures, oldest first, by the failure's id.
pub async fn of(db: &mut Db, failures: &[Uuid]) -> Result<HashMap<Uuid, Vec<Replay>>> {
    let rows: Vec<Replay> = sqlx::query_as(
        "select id, failure_id, requested_at, settled_at, job_id, job_position, after_attempts, edited, outcome, actor,
                exchange, routing_key, reason
         from ackwell.replays where failure_id = any($1) order by requested_at, id",
    )
    .bind(failures)
    .fetch_all(db)
    .await?;
    let mut replays: HashMap<Uuid, Vec<Replay>> = HashMap::new();
    for replay in rows {
        replays.entry(replay.failure_id).or_default().push(replay);
    }
    Ok(replays)
}

/// A replay's job, its position there, its outcome and the reason.
type Settled = (Option<Uuid>, Option<i64>, ReplayOutcome, Option<String>);

/// Gives each failure's open replays an outcome and a reason.
pub(super) async fn settle(db: &mut Db, outcomes: &BTreeMap<Uuid, (ReplayOutcome, Option<&str>)>) -> Result<()> {
    if outcomes.is_empty() {
        return Ok(());
    }
    let outcomes: Vec<_> = outcomes.iter().collect();
    let settled = sqlx::query_as(
        "update ackwell.replays
         set (outcome, reason, settled_at) =
             (select ($2::text[])[n], ($3::text[])[n], now() from array_position($1::uuid[], failure_id) n)
         where failure_id = any($1) and outcome in ('Pending', 'Sent')
         returning job_id, job_position, outcome, reason",
    )
    .bind(column(&outcomes, |(failure, _)| **failure))
    .bind(column(&outcomes, |(_, (outcome, _))| format!("{outcome:?}")))
    .bind(column(&outcomes, |(_, (_, reason))| *reason))
    .fetch_all(&mut *db)
    .await?;
    tell_jobs(db, settled).await
}

/// Notes why these replays could not be delivered. Returns the failures that are unresolved again for that.
pub async fn undeliverable(db: &mut Db, replays: &[(Uuid, String)]) -> Result<Vec<Record>> {
    let ids = column(replays, |(id, _)| *id);
    let reasons = column(replays, |(_, reason)| text::storable(text::truncate(reason, 1000)).into_owned());
    let failures: Vec<Uuid> = sqlx::query_scalar("select failure_id from ackwell.replays where id = any($1)")
        .bind(&ids)
        .fetch_all(&mut *db)
        .await?;
    let mut reopened = records::lock(db, &failures).await?;
    reopened.retain_mut(|record| {
        let Some(index) = ids.iter().position(|id| record.replay_id == Some(*id)) else { return false };
        (record.status, record.problem) = (Status::Unresolved, Some(reasons[index].clone()));
        (record.replay_id, record.edited_as) = (None, None);
        true
    });
    records::save(db, &reopened).await?;
    let settled = sqlx::query_as(
        "update ackwell.replays
         set outcome = 'Undeliverable', reason = ($2::text[])[array_position($1::uuid[], id)], settled_at = now()
         where id = any($1) returning job_id, job_position, outcome, reason",
    )
    .bind(&ids)
    .bind(&reasons)
    .fetch_all(&mut *db)
    .await?;
    tell_jobs(db, settled).await?;
    Ok(reopened)
}

async fn tell_jobs(db: &mut Db, settled: Vec<Settled>) -> Result<()> {
    let of_a_job = |(job, position, outcome, detail): Settled| {
        Some(bulk::Answer { job: job?, position: position?, succeeded: outcome == ReplayOutcome::Succeeded, detail })
    };
    let answers: Vec<_> = settled.into_iter().filter_map(of_a_job).collect();
    bulk::settle(db, &answers).await
}
