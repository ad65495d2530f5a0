//! Jobs: one action on a fixed set of items, taken a step at a time. Whoever takes a step holds the job's row.

mod items;

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sqlx::{AssertSqlSafe, FromRow};
use uuid::Uuid;

pub(crate) use self::items::add_selected;
pub use self::items::{
    Answer, Counts, Handled, Item, ItemOutcome, add_items, counts, items, overrule, round_counts, settle,
};
use crate::{
    Db, Result, StoreError,
    notify::{self, Topic},
};

const COLUMNS: &str = "id, kind, description, parameters, scope, actor, status, reason, total, handled, rate,
    pause_after, round, created_at, finished_at";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[sqlx(type_name = "text")]
pub enum Status {
    Running,
    Paused,
    Stopped,
    /// Every item has had its turn. Answers may still come.
    Completed,
}

/// The migration describes the columns.
#[derive(Clone, Debug, FromRow)]
pub struct Job {
    pub id: Uuid,
    pub kind: String,
    pub description: String,
    pub parameters: serde_json::Value,
    pub scope: Option<Uuid>,
    pub actor: String,
    pub status: Status,
    pub reason: Option<String>,
    pub total: i64,
    pub handled: i64,
    pub rate: Option<f64>,
    pub pause_after: Option<i64>,
    pub round: i32,
    pub created_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

impl Job {
    /// Its parameters, in the form of its kind.
    pub fn task<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.parameters)
            .map_err(|error| StoreError::Unreadable(format!("this release cannot read the job's parameters: {error}")))
    }
}

#[derive(Debug)]
pub struct NewJob<'a> {
    pub id: Uuid,
    pub kind: &'a str,
    pub description: &'a str,
    pub parameters: serde_json::Value,
    pub scope: Option<Uuid>,
    pub actor: &'a str,
    /// How many items were added under `id` in this transaction.
    pub total: i64,
    pub rate: Option<f64>,
    pub pause_after: Option<i64>,
}

/// Starts a job, and wakes the runner on commit. One with no items is complete at once.
pub async fn create(db: &mut Db, job: &NewJob<'_>) -> Result<Job> {
    notify::send(db, Topic::Jobs).await?;
    let statement = format!(
        "insert into ackwell.jobs
             (id, kind, description, parameters, scope, actor, total, rate, pause_after, status, finished_at)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9, case when $7 = 0 then 'Completed' else 'Running' end,
                 case when $7 = 0 then now() end)
         returning {COLUMNS}"
    );
    Ok(sqlx::query_as(AssertSqlSafe(statement))
        .bind(job.id)
        .bind(job.kind)
        .bind(job.description)
        .bind(&job.parameters)
        .bind(job.scope)
        .bind(job.actor)
        .bind(job.total)
        .bind(job.rate)
        .bind(job.pause_after)
        .fetch_one(db)
        .await?)
}

pub async fn get(db: &mut Db, id: Uuid) -> Result<Option<Job>> {
    let statement = format!("select {COLUMNS} from ackwell.jobs where id = $1");
    Ok(sqlx::query_as(AssertSqlSafe(statement)).bind(id).fetch_optional(db).await?)
}

/// Waits for a step under way, and keeps the next one off until the transaction ends.
pub async fn lock(db: &mut Db, id: Uuid) -> Result<Option<Job>> {
    let statement = format!("select {COLUMNS} from ackwell.jobs where id = $1 for update");
    Ok(sqlx::query_as(AssertSqlSafe(statement)).bind(id).fetch_optional(db).await?)
}

/// A page of the jobs of these kinds and statuses, newest first, and how many there are. No status means any.
pub async fn list(db: &mut Db, kinds: &[&str], statuses: &[Status], page: (i64, i64)) -> Result<(Vec<Job>, i64)> {
    let source = "from ackwell.jobs where kind = any($1) and ($2::text[] = '{}' or status = any($2))";
    let statuses = crate::column(statuses, |status| format!("{status:?}"));
    let statement = AssertSqlSafe(format!("select {COLUMNS} {source} order by id desc offset $3 limit $4"));
    let jobs = sqlx::query_as(statement).bind(kinds).bind(&statuses).bind(page.0).bind(page.1);
    let jobs = jobs.fetch_all(&mut *db).await?;
    let total = sqlx::query_scalar(AssertSqlSafe(format!("select count(*) {source}"))).bind(kinds).bind(&statuses);
    Ok((jobs, total.fetch_one(db).await?))
}

/// Writes back the status, reason, pace and round of a locked job.
pub async fn save(db: &mut Db, job: &Job) -> Result<Job> {
    notify::send(db, Topic::Jobs).await?;
    let statement = format!(
        "update ackwell.jobs
         set status = $2, reason = $3, rate = $4, pause_after = $5, round = $6, next_at = now(),
             finished_at = case when $2 in ('Stopped', 'Completed') then coalesce(finished_at, now()) end
         where id = $1 returning {COLUMNS}"
    );
    let query = sqlx::query_as(AssertSqlSafe(statement)).bind(job.id).bind(job.status).bind(&job.reason);
    Ok(query.bind(job.rate).bind(job.pause_after).bind(job.round).fetch_one(db).await?)
}

/// Up to 100 running jobs of these kinds, each with the seconds until its next step, soonest first. Those that are due
/// are drawn by lot, so that jobs which cannot move keep no other out.
pub async fn running(db: &mut Db, kinds: &[&str]) -> Result<Vec<(Uuid, f64)>> {
    Ok(sqlx::query_as(
        "select id, extract(epoch from greatest(next_at, now()) - now())::float8 from ackwell.jobs
         where finished_at is null and status = 'Running' and kind = any($1) order by 2, random() limit 100",
    )
    .bind(kinds)
    .fetch_all(db)
    .await?)
}

/// A job whose step this transaction may take.
#[derive(Debug, FromRow)]
pub struct Turn {
    #[sqlx(flatten)]
    pub job: Job,
    /// The references of its messages that are still in the outbox.
    pub unsent: Vec<Uuid>,
}

/// Locks the job if it is running and due, and nobody else has it.
pub async fn take_turn(db: &mut Db, id: Uuid) -> Result<Option<Turn>> {
    let statement = format!(
        "select {COLUMNS}, array(select reference from ackwell.outbox where reference = any(j.unsent)) as unsent
         from ackwell.jobs j where id = $1 and status = 'Running' and next_at <= now() for update skip locked"
    );
    Ok(sqlx::query_as(AssertSqlSafe(statement)).bind(id).fetch_optional(db).await?)
}

/// Records what became of the next items, and makes the next step due `pause` after this one was.
pub async fn finish_turn(db: &mut Db, turn: &Turn, handled: &[Handled], pause: Duration) -> Result<()> {
    items::record(db, &turn.job, handled).await?;
    let mut unsent = turn.unsent.clone();
    unsent.extend(handled.iter().filter_map(|item| item.reference));
    // A job that was held up makes up for a moment at most, so that no burst follows an outage.
    sqlx::query(
        "update ackwell.jobs
         set handled = handled + $2, unsent = $3,
             next_at = greatest(next_at, now() - interval '100 ms') + make_interval(secs => $4),
             status = case when handled + $2 >= total then 'Completed' else status end,
             finished_at = case when handled + $2 >= total then now() end
         where id = $1",
    )
    .bind(turn.job.id)
    .bind(handled.len() as i64)
    .bind(unsent)
    .bind(pause.as_secs_f64())
    .execute(db)
    .await?;
    Ok(())
}

/// Puts off the next step of a locked job, for a step that has to wait for something.
pub async fn postpone(db: &mut Db, id: Uuid, delay: Duration) -> Result<()> {
    let statement = "update ackwell.jobs set next_at = now() + make_interval(secs => $2) where id = $1";
    sqlx::query(statement).bind(id).bind(delay.as_secs_f64()).execute(db).await?;
    Ok(())
}

/// Removes up to `limit` items of a job that finished more than `age` ago, or the job once it has none. Returns
/// whether there may be more.
pub async fn expire(db: &mut Db, age: Duration, limit: i64) -> Result<bool> {
    Ok(sqlx::query_scalar(
        "with old as (
             select id from ackwell.jobs where finished_at < now() - make_interval(secs => $1)
             order by finished_at limit 1
         ), items as (
             delete from ackwell.job_items where ctid = any(array(
                 select ctid from ackwell.job_items where job_id = (select id from old)
                 order by position limit $2 for update skip locked))
             returning 1
         ), emptied as (
             delete from ackwell.jobs where id = (select id from old)
             and not exists (select from ackwell.job_items where job_id = (select id from old))
             returning id
         ), tallies as (
             delete from ackwell.job_tallies where job_id = (select id from emptied)
         )
         select exists (select from items) or exists (select from emptied)",
    )
    .bind(age.as_secs_f64())
    .bind(limit)
    .fetch_one(db)
    .await?)
}
