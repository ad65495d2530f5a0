//! Upkeep: old failures go, and changes to the counts are added up.

use std::time::Duration;

use uuid::Uuid;

use crate::{Db, Result, locks};

/// Removes up to `limit` each of resolved failures, archived ones and unclaimed acknowledgements that have not changed
/// for `age`, but no failure that holds an aggregate. Returns whether there may be more. Call it in a transaction.
pub async fn expire(db: &mut Db, age: Duration, limit: i64) -> Result<bool> {
    let (removed, classes): (i64, Vec<Uuid>) = sqlx::query_as(
        "with gone as (
             delete from ackwell.failures where id = any(array(
                 select old.id from unnest(array['resolved', 'archived']) as finished (status), lateral (
                     select id from ackwell.failures f
                     where status = finished.status and modified_at < now() - make_interval(secs => $1)
                       and (select q.state from ackwell.command_outcomes o join ackwell.command_queue q using (seq)
                            where o.failure_token = f.token limit 1) is distinct from 'held'
                     order by modified_at limit $2 for update skip locked) old))
             returning id, class_id
         ), attempts as (
             delete from ackwell.failure_attempts where failure_id = any(array(select id from gone))
         ), replays as (
             delete from ackwell.replays where failure_id = any(array(select id from gone))
         ), unclaimed as (
             delete from ackwell.early_acknowledgements where failure_id = any(array(
                 select failure_id from ackwell.early_acknowledgements
                 where received_at < now() - make_interval(secs => $1)
                 order by received_at limit $2 for update skip locked))
             returning 1
         )
         select (select count(*) from gone) + (select count(*) from unclaimed),
                array(select distinct class_id from gone)",
    )
    .bind(age.as_secs_f64())
    .bind(limit)
    .fetch_one(&mut *db)
    .await?;
    if !classes.is_empty() {
        remove_if_empty(db, &classes).await?;
    }
    Ok(removed >= limit)
}

/// A batch under way may rely on a class being there, so this needs the gate to itself. It does not wait for that: an
/// empty class that stays is only a row.
pub(crate) async fn remove_if_empty(db: &mut Db, classes: &[Uuid]) -> Result<()> {
    let alone = sqlx::query_scalar("select pg_try_advisory_xact_lock($1, 0)").bind(locks::FAILURES);
    if alone.fetch_one(&mut *db).await? {
        sqlx::query(
            "delete from ackwell.failure_classes c where id = any($1)
             and c.id is distinct from (select f.class_id from ackwell.failures f where f.class_id >= c.id
                                        order by f.class_id limit 1)",
        )
        .bind(classes)
        .execute(db)
        .await?;
    }
    Ok(())
}

/// Moves up to `limit` changes into the counts, which leaves every total as it is. Returns whether there may be more.
pub async fn add_up_counts(db: &mut Db, limit: i64) -> Result<bool> {
    let (moved, emptied): (i64, Vec<Uuid>) = sqlx::query_as(
        "with moved as (
             delete from ackwell.failure_count_changes where ctid = any(array(
                 select ctid from ackwell.failure_count_changes limit $1 for update skip locked))
             returning class_id, status, count
         ), added as (
             insert into ackwell.failure_counts as kept (class_id, status, count)
             select class_id, status, sum(count) from moved group by 1, 2 order by 1, 2
             on conflict (class_id, status) do update set count = kept.count + excluded.count
             returning class_id, count
         )
         select (select count(*) from moved), array(select class_id from added where count = 0)",
    )
    .bind(limit)
    .fetch_one(&mut *db)
    .await?;
    if !emptied.is_empty() {
        let statement = "delete from ackwell.failure_counts where class_id = any($1) and count = 0";
        sqlx::query(statement).bind(emptied).execute(db).await?;
    }
    Ok(moved == limit)
}
