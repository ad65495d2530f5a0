//! A job's items, their outcomes, and the counts of those.

use std::collections::{BTreeMap, HashMap};

use ackwell_messages::text;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, Postgres, QueryBuilder};
use uuid::Uuid;

use super::Job;
use crate::{Db, Result, column};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
#[sqlx(type_name = "text")]
pub enum ItemOutcome {
    /// It has not had its turn.
    Waiting,
    /// Its message is on its way, and no answer has come.
    Sent,
    Succeeded,
    Failed,
    /// There was nothing to do, or it had changed since the job was made.
    Skipped,
}

#[derive(Clone, Debug, FromRow)]
pub struct Item {
    /// From 1.
    pub position: i64,
    /// The id of what is acted on.
    pub target: String,
    /// The target's version when the job was made.
    pub version: i64,
    pub outcome: ItemOutcome,
    pub detail: Option<String>,
}

/// What a step did with an item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Handled {
    pub outcome: ItemOutcome,
    pub detail: Option<String>,
    /// The reference of the message that it put in the outbox. The job does not run far ahead of those.
    pub reference: Option<Uuid>,
}

impl Handled {
    /// Its answer comes later, through [`settle`].
    pub fn sent(reference: Uuid) -> Self {
        Self { outcome: ItemOutcome::Sent, detail: None, reference: Some(reference) }
    }

    pub fn succeeded() -> Self {
        Self { outcome: ItemOutcome::Succeeded, detail: None, reference: None }
    }

    pub fn failed(why: impl Into<String>) -> Self {
        Self { outcome: ItemOutcome::Failed, detail: Some(why.into()), reference: None }
    }

    pub fn skipped(why: impl Into<String>) -> Self {
        Self { outcome: ItemOutcome::Skipped, detail: Some(why.into()), reference: None }
    }
}

/// What became of an item that was sent.
#[derive(Clone, Debug)]
pub struct Answer {
    pub job: Uuid,
    pub position: i64,
    pub succeeded: bool,
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub sent: i64,
    pub succeeded: i64,
    pub failed: i64,
    pub skipped: i64,
}

impl Counts {
    fn add(&mut self, outcome: ItemOutcome, count: i64) {
        match outcome {
            ItemOutcome::Waiting => {}
            ItemOutcome::Sent => self.sent += count,
            ItemOutcome::Succeeded => self.succeeded += count,
            ItemOutcome::Failed => self.failed += count,
            ItemOutcome::Skipped => self.skipped += count,
        }
    }
}

/// Gives a new job all its items, from a `select` of target and version, and returns their number.
pub(crate) async fn add_selected(
    db: &mut Db,
    job: Uuid,
    select: impl FnOnce(&mut QueryBuilder<Postgres>),
) -> Result<i64> {
    let mut query = QueryBuilder::new("insert into ackwell.job_items (job_id, position, target, version) select ");
    query.push_bind(job).push(", row_number() over (), target::text, version from (");
    select(&mut query);
    query.push(") as chosen (target, version)");
    Ok(query.build().persistent(false).execute(db).await?.rows_affected().cast_signed())
}

/// Gives a new job these targets as its items, and returns their number.
pub async fn add_items(db: &mut Db, job: Uuid, targets: &[&str]) -> Result<i64> {
    add_selected(db, job, |query| _ = query.push("select unnest(").push_bind(targets).push("::text[]), 0")).await
}

/// A page of a job's items, in order; with `outcome`, of those that have it.
pub async fn items(
    db: &mut Db,
    job: Uuid,
    outcome: Option<ItemOutcome>,
    (offset, limit): (i64, i64),
) -> Result<Vec<Item>> {
    // Positions have no gaps, so an unfiltered page needs to skip no rows.
    let (after, skip) = if outcome.is_none() { (offset, 0) } else { (0, offset) };
    let query = sqlx::query_as(
        "select position, target, version, outcome, detail from ackwell.job_items
         where job_id = $1 and position > $2 and ($3::text is null or outcome = $3)
         order by position offset $4 limit $5",
    );
    Ok(query.bind(job).bind(after).bind(outcome).bind(skip).bind(limit).fetch_all(db).await?)
}

fn fit(detail: &Option<String>) -> Option<String> {
    detail.as_deref().map(|detail| text::storable(text::truncate(detail, 1000)).into_owned())
}

pub(super) async fn record(db: &mut Db, job: &Job, handled: &[Handled]) -> Result<()> {
    sqlx::query(
        "with done as (
             update ackwell.job_items
             set round = $3, outcome = ($4::text[])[position - $2], detail = ($5::text[])[position - $2]
             where job_id = $1 and position > $2 and position <= $2 + cardinality($4::text[])
             returning outcome)
         insert into ackwell.job_tallies (job_id, round, outcome, count)
         select $1, $3, outcome, count(*) from done group by outcome",
    )
    .bind(job.id)
    .bind(job.handled)
    .bind(job.round)
    .bind(column(handled, |item| format!("{:?}", item.outcome)))
    .bind(column(handled, |item| fit(&item.detail)))
    .execute(db)
    .await?;
    Ok(())
}

/// Records answers. An item takes only its first. This never waits for a job's step.
pub async fn settle(db: &mut Db, answers: &[Answer]) -> Result<()> {
    answer(db, answers, ItemOutcome::Sent).await
}

/// Records answers for items that had been given up as failed.
pub async fn overrule(db: &mut Db, answers: &[Answer]) -> Result<()> {
    answer(db, answers, ItemOutcome::Failed).await
}

async fn answer(db: &mut Db, answers: &[Answer], from: ItemOutcome) -> Result<()> {
    let mut by_job: BTreeMap<Uuid, Vec<&Answer>> = BTreeMap::new();
    for answer in answers {
        by_job.entry(answer.job).or_default().push(answer);
    }
    for (job, answers) in by_job {
        sqlx::query(
            "with settled as (
                 update ackwell.job_items
                 set (outcome, detail) =
                     (select ($3::text[])[n], ($4::text[])[n] from array_position($2::bigint[], position) n)
                 where outcome = $5 and job_id = $1 and position = any($2)
                 returning round, outcome)
             insert into ackwell.job_tallies (job_id, round, outcome, count)
             select $1, round, outcome, count(*) from settled group by round, outcome
             union all select $1, round, $5, -count(*) from settled group by round",
        )
        .bind(job)
        .bind(column(&answers, |answer| answer.position))
        .bind(column(&answers, |answer| if answer.succeeded { "Succeeded" } else { "Failed" }))
        .bind(column(&answers, |answer| fit(&answer.detail)))
        .bind(from)
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}

/// The counts of each of these jobs that has any.
pub async fn counts(db: &mut Db, jobs: &[Uuid]) -> Result<HashMap<Uuid, Counts>> {
    let statement =
        "select job_id, outcome, sum(count)::bigint from ackwell.job_tallies where job_id = any($1) group by 1, 2";
    let rows: Vec<(Uuid, ItemOutcome, i64)> = sqlx::query_as(statement).bind(jobs).fetch_all(db).await?;
    let mut counts: HashMap<Uuid, Counts> = HashMap::new();
    for (job, outcome, count) in rows {
        counts.entry(job).or_default().add(outcome, count);
    }
    Ok(counts)
}

/// The counts of a locked job's items since it was last resumed. Its tallies are added up on the way.
pub async fn round_counts(db: &mut Db, job: &Job) -> Result<Counts> {
    let rows: Vec<(i32, ItemOutcome, i64)> = sqlx::query_as(
        "with parts as (delete from ackwell.job_tallies where job_id = $1 returning round, outcome, count)
         insert into ackwell.job_tallies (job_id, round, outcome, count)
         select $1, round, outcome, sum(count) from parts group by round, outcome
         returning round, outcome, count",
    )
    .bind(job.id)
    .fetch_all(db)
    .await?;
    let mut counts = Counts::default();
    for (_, outcome, count) in rows.into_iter().filter(|(round, ..)| *round == job.round) {
        counts.add(outcome, count);
    }
    Ok(counts)
}
