//! Batches of commands. `0013_batches.sql` explains the tables, and `queue/members.rs` ends the members.

pub mod views;

use std::{collections::HashMap, time::Duration};

use ackwell_messages::text;
use sqlx::FromRow;
use uuid::Uuid;

use crate::{
    Db, Result, column, locks,
    notify::{self, Topic},
};

#[derive(Debug)]
pub struct NewBatch<'a> {
    pub id: &'a str,
    pub parent_id: &'a str,
    /// As JSON.
    pub then_callback: Option<String>,
    pub failure_callback: Option<String>,
    /// Whether `ackwell.complete` has added its row, which only lacks the callbacks.
    pub is_reserved: bool,
}

/// Adds the batches whose ids are free, with no members yet. Tells for each whether its id was free, or `None` if an open
/// transaction has taken it.
pub async fn create(db: &mut Db, batches: &[NewBatch<'_>]) -> Result<Vec<Option<bool>>> {
    if batches.is_empty() {
        return Ok(Vec::new());
    }
    let created = sqlx::query_scalar(
        "select ackwell.create_batch(id, parent_id, then_callback, failure_callback, is_reserved)
         from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::bool[])
              as given (id, parent_id, then_callback, failure_callback, is_reserved)",
    )
    .bind(column(batches, |batch| batch.id))
    .bind(column(batches, |batch| batch.parent_id))
    .bind(column(batches, |batch| batch.then_callback.as_deref()))
    .bind(column(batches, |batch| batch.failure_callback.as_deref()))
    .bind(column(batches, |batch| batch.is_reserved));
    Ok(created.fetch_all(db).await?)
}

/// The number under which a batch's members are stored.
pub async fn number(db: &mut Db, id: &str) -> Result<Option<i64>> {
    Ok(sqlx::query_scalar("select number from ackwell.batches where key = $1")
        .bind(text::key(id))
        .fetch_optional(db)
        .await?)
}

/// A batch that can take more members.
#[derive(Debug, FromRow)]
pub struct Open {
    id: String,
    pub number: i64,
    pub total: i64,
}

/// Those of these batches that have not completed, by id.
pub async fn open(db: &mut Db, ids: &[&str]) -> Result<HashMap<String, Open>> {
    let open: Vec<Open> = sqlx::query_as(
        "select id, number,
                total + (select coalesce(sum(added), 0) from ackwell.batch_changes where batch = number)::bigint as total
         from ackwell.batches where key = any($1) and completed_at is null",
    )
    .bind(column(ids, |id| text::key(id)))
    .fetch_all(db)
    .await?;
    Ok(open.into_iter().map(|batch| (batch.id.clone(), batch)).collect())
}

#[derive(Debug)]
pub struct NewMember<'a> {
    pub batch: i64,
    pub member: Uuid,
    pub command_id: &'a str,
    pub command_type: &'a str,
}

/// Adds members to `batches`. One that gets none is counted too, so that an empty batch completes.
///
/// If a commit is tried again because its reply was lost, its members exist and this fails. The command has ended by then, so
/// nothing comes of that error.
pub async fn add_members(db: &mut Db, batches: &[i64], members: &[NewMember<'_>]) -> Result<()> {
    sqlx::query(
        "with added as (
             insert into ackwell.batch_members (batch, member, command_id, type)
             select * from unnest($2::bigint[], $3::uuid[], $4::text[], $5::text[]) returning batch)
         insert into ackwell.batch_changes (batch, added)
         select batch, sum(count) from (select batch, 1 from added union all select unnest($1::bigint[]), 0) a (batch, count)
         group by batch",
    )
    .bind(batches)
    .bind(column(members, |one| one.batch))
    .bind(column(members, |one| one.member))
    .bind(column(members, |one| one.command_id))
    .bind(column(members, |one| one.command_type))
    .execute(&mut *db)
    .await?;
    notify::send(db, Topic::Batches).await
}

/// What [`fold`] has done to one batch.
#[derive(Debug, FromRow)]
pub struct Folded {
    pub id: String,
    pub has_just_failed: bool,
    pub has_just_completed: bool,
    /// The callbacks that are now due, as JSON. The caller sends them in the same transaction.
    pub callbacks: Vec<String>,
}

pub async fn has_changes(db: &mut Db) -> Result<bool> {
    let first = sqlx::query("select from ackwell.batch_changes order by id limit 1").fetch_optional(db).await?;
    Ok(first.is_some())
}

/// Folds up to `limit` changes into their batches.
pub async fn fold(db: &mut Db, limit: i64) -> Result<Vec<Folded>> {
    locks::take(db, locks::BATCHES, [0]).await?;
    Ok(sqlx::query_as(
        "with taken as (
             delete from ackwell.batch_changes where id = any(array(
                 select id from ackwell.batch_changes order by id limit $1))
             returning *
         ), judged as materialized (
             select sums.*, b.failed_at is null and sums.failed > 0 as has_just_failed,
                    b.completed_at is null and b.completed + sums.completed = b.total + sums.added as has_just_completed
             from (select batch, sum(added) as added, sum(completed) as completed, sum(failed) as failed,
                          sum(recovered) as recovered
                   from taken group by batch) sums
             cross join lateral (select * from ackwell.batches where number = sums.batch and key is not null limit 1) b)
         update ackwell.batches b
         set total = b.total + j.added, completed = b.completed + j.completed, failed = b.failed + j.failed - j.recovered,
             changed_at = now(), failed_at = case when has_just_failed then now() else failed_at end,
             completed_at = case when has_just_completed then now() else completed_at end
         from judged j where b.number between j.batch and j.batch
         returning id, has_just_failed, has_just_completed,
                   array_remove(array[case when has_just_failed then failure_callback end,
                                      case when has_just_completed then then_callback end], null) as callbacks",
    )
    .bind(limit)
    .fetch_all(db)
    .await?)
}

/// Expires some batches that completed `age` ago, or whose members all ended `failed_age` ago, and deletes up to `limit`
/// members of expired ones. Returns whether there may be more to do.
///
/// A batch gets that time again while a failed member has a stored failure, whatever its status: an archived one can be
/// restored, and an edit resolves its failure before the new message arrives.
pub async fn expire(db: &mut Db, age: Duration, failed_age: Duration, limit: i64) -> Result<bool> {
    let expired: Vec<i64> = sqlx::query_scalar(
        "with expiring as (
             update ackwell.batches b
             set changed_at = now(), key = case when failed > 0 and (
                 select true from ackwell.batch_members m
                 where m.batch = b.number and m.status = 'Failed' and (
                     select true from ackwell.failures where message_key = ackwell.short_key(m.command_id) limit 1)
                 limit 1) then key end
             where number = any(array(
                 select number from ackwell.batches
                 where completed + failed = total and key is not null and changed_at < now() - make_interval(secs => $1)
                   and (completed_at is not null or changed_at < now() - make_interval(secs => $2))
                   and (select true from ackwell.batch_changes where batch = number limit 1) is null
                 order by changed_at limit $3 for update skip locked))
             returning number, key)
         (select number from ackwell.batches where key is null order by number limit $3)
         union all select number from expiring where key is null",
    )
    .bind(age.as_secs_f64())
    .bind(failed_age.as_secs_f64())
    .bind(limit)
    .fetch_all(&mut *db)
    .await?;
    if expired.is_empty() {
        return Ok(false);
    }
    let statement = "delete from ackwell.batch_members where member = any(array(
                         select member from ackwell.batch_members where batch = any($1) limit $2))";
    sqlx::query(statement).bind(&expired).bind(limit).execute(&mut *db).await?;
    let statement = "delete from ackwell.batches
                     where number = any($1) and (select true from ackwell.batch_members where batch = number limit 1) is null";
    sqlx::query(statement).bind(&expired).execute(db).await?;
    Ok(true)
}
