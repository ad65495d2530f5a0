//! What the sweep does: it finds what is worth announcing, and deletes what is old.

use std::time::Duration;

use ackwell_messages::timeouts::Timeout;
use sqlx::{AssertSqlSafe, Row, postgres::PgRow};
use uuid::Uuid;

use super::{OPEN_FAILURES, decode, records};
use crate::{Db, Result};

/// A timeout, and the failure of its current trigger.
pub type Finding = (Timeout, Option<Uuid>);

fn findings(rows: Vec<PgRow>) -> Result<Vec<Finding>> {
    rows.iter().map(|row| Ok((decode(row.try_get(0)?)?, row.try_get(1)?))).collect()
}

/// Some pending timeouts that are late, each once for each version. It leaves records alone, so it needs no saga's
/// lock, and waits for nobody.
pub async fn mark_late(db: &mut Db, overdue_after: Duration, limit: i64) -> Result<Vec<Finding>> {
    let statement = format!(
        "update ackwell.timeouts t set stage = 2
         where key = any(array(
             select late.key
             from (select distinct group_key from ackwell.timeout_tallies where stage = 1) cohort,
                  lateral (select key from ackwell.timeouts
                           where group_key = cohort.group_key and stage = 1
                             and due_time < now() - make_interval(secs => $1)
                           order by due_time limit $2 for update skip locked) late
             limit $2))
         returning record, (select id from {OPEN_FAILURES} f where f.trigger_key = t.trigger_key limit 1)"
    );
    findings(sqlx::query(AssertSqlSafe(statement)).bind(overdue_after.as_secs_f64()).bind(limit).fetch_all(db).await?)
}

/// Some timeouts whose trigger has failed, each once for each trigger: among these triggers, or among all.
pub async fn mark_failed(db: &mut Db, triggers: Option<&[Uuid]>, limit: i64) -> Result<Vec<Finding>> {
    let among = if triggers.is_some() { "trigger_key = any($1)" } else { "$1::uuid[] is null" };
    let statement = format!(
        "update ackwell.timeouts t set announced_trigger = trigger_key
         where key = any(array(
             select key from ackwell.timeouts
             where trigger_key = any(array(select trigger_key from {OPEN_FAILURES} f where {among}))
               and announced_trigger is distinct from trigger_key
             limit $2 for update skip locked))
         returning record, (select id from {OPEN_FAILURES} f where f.trigger_key = t.trigger_key limit 1)"
    );
    findings(sqlx::query(AssertSqlSafe(statement)).bind(triggers).bind(limit).fetch_all(db).await?)
}

/// Deletes some finished and unknown timeouts that no report has changed for `age`. Returns how many it looked at.
pub async fn expire_timeouts(db: &mut Db, age: Duration, limit: i64) -> Result<usize> {
    let statement = sqlx::query_as(
        "select key, saga_id from ackwell.timeouts where idle_since < now() - make_interval(secs => $1)
         order by idle_since limit $2",
    );
    let old: Vec<(Uuid, Uuid)> = statement.bind(age.as_secs_f64()).bind(limit).fetch_all(&mut *db).await?;
    let (keys, sagas): (Vec<_>, Vec<_>) = old.into_iter().unzip();
    if !keys.is_empty() {
        records::lock_sagas(db, &sagas).await?;
        // `is true` keeps the plan on the primary key.
        let statement = sqlx::query(
            "with gone as (
                 delete from ackwell.timeouts
                 where key = any($1) and (idle_since < now() - make_interval(secs => $2)) is true returning key)
             delete from ackwell.timeout_payloads where key = any(array(select key from gone))",
        );
        statement.bind(&keys).bind(age.as_secs_f64()).execute(db).await?;
    }
    Ok(keys.len())
}

/// Deletes some tombstones and ended operations that are older than `age`, and the tallies of empty cohorts. Returns
/// whether more may be left.
pub async fn expire_rest(db: &mut Db, age: Duration, limit: i64) -> Result<bool> {
    // Any slots of a cohort that add up to nothing can go, whatever the skipped ones hold.
    let statement = sqlx::query_scalar(
        "with tombstones as (
             delete from ackwell.completed_sagas where saga_id = any(array(
                 select saga_id from ackwell.completed_sagas where marked_at < now() - make_interval(secs => $1)
                 order by marked_at limit $2 for update skip locked))
             returning 1
         ), operations as (
             delete from ackwell.operations where id = any(array(
                 select id from ackwell.operations where ended_at < now() - make_interval(secs => $1)
                 order by ended_at limit $2 for update skip locked))
             returning 1
         ), idle as materialized (
             select slot.*
             from (select group_key, stage from ackwell.timeout_tallies
                   group by group_key, stage having sum(timeouts) = 0 limit $2) cohort,
                  lateral (select * from ackwell.timeout_tallies
                           where group_key = cohort.group_key and stage = cohort.stage for update skip locked) slot
         ), tallies as (
             delete from ackwell.timeout_tallies t
             using (select group_key, stage, array_agg(slot) as slots from idle
                    group by group_key, stage having sum(timeouts) = 0 and sum(entries) = 0) cohort
             where t.group_key = cohort.group_key and t.stage = cohort.stage and t.slot = any(cohort.slots)
         )
         select greatest((select count(*) from tombstones), (select count(*) from operations)) = $2",
    );
    Ok(statement.bind(age.as_secs_f64()).bind(limit).fetch_one(db).await?)
}
