//! Writes a batch from an error queue, or from an export.

use std::collections::{BTreeMap, HashMap, HashSet};

use ackwell_messages::failure::{Acknowledgement, Arrival, Attempt, Status};
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    Record, attempts, groups, holds, identity, records,
    replays::{self, Replay, ReplayOutcome},
};
use crate::{Db, Result, column, locks};

/// How often a batch gives way to others before it fails, to be tried again later.
const MAX_ROUNDS: u32 = 10;

/// What a batch changed.
#[derive(Debug, Default)]
pub struct Recorded {
    /// The attempts that were not known, and leave their failure unresolved: one for each such failure, as they came.
    pub failed: Vec<Attempt>,
    /// The failures that an acknowledgement resolved.
    pub resolved: Vec<Record>,
}

/// Stores attempts and acknowledgements. Those that are known change nothing.
pub async fn record(db: &mut Db, arrivals: &[Arrival]) -> Result<Recorded> {
    let (mut unplaced, mut acknowledgements) = (Vec::new(), Vec::new());
    for arrival in arrivals {
        match arrival {
            Arrival::Failed(attempt) => unplaced.push(Attempt::clone(attempt)),
            Arrival::Succeeded(acknowledgement) => acknowledgements.push(*acknowledgement),
        }
    }
    pass_gate(db, &column(&acknowledgements, |word| word.failure)).await?;

    let mut round = 1;
    let (placed, created) = loop {
        // Another batch may take an id between the look and the insert. What it stored is then looked at, too.
        sqlx::raw_sql("savepoint arrivals").execute(&mut *db).await?;
        match add(db, unplaced.clone()).await? {
            Some(added) => break added,
            None if round == MAX_ROUNDS => return Err(sqlx::Error::RowNotFound.into()),
            None => round += 1,
        }
        sqlx::raw_sql("rollback to savepoint arrivals").execute(&mut *db).await?;
    };
    let mut arrived: Vec<&Attempt> = placed.iter().collect();
    let firsts = firsts(&placed);
    acknowledgements.extend(take_early(db, &created).await?);

    // The key of each failure's latest attempt, where that is one of this batch and leaves it unresolved.
    let mut open: HashMap<Uuid, i64> = created.iter().map(|id| (*id, firsts[id].key)).collect();
    let mut further = arrived.clone();
    further.retain(|attempt| open.get(&attempt.failure) != Some(&attempt.key));
    let mut outcomes = BTreeMap::new();
    // An edit fails under an id of its own.
    for attempt in created.iter().map(|id| firsts[id]) {
        outcomes.extend(attempt.edit_of.map(|original| (original, failed_again(attempt))));
    }
    let resolved = fold(db, &further, &acknowledgements, &mut open, &mut outcomes).await?;
    replays::settle(db, &outcomes).await?;

    arrived.retain(|attempt| open.get(&attempt.failure) == Some(&attempt.key));
    Ok(Recorded { failed: arrived.into_iter().cloned().collect(), resolved })
}

/// Stores the attempts, and the failures that are new. Returns the attempts that were not known and the ids of those
/// failures, or `None` if another batch has taken one of the ids.
async fn add(db: &mut Db, mut arrived: Vec<Attempt>) -> Result<Option<(Vec<Attempt>, Vec<Uuid>)>> {
    let new = identity::assign(db, &mut arrived).await?;
    // Every writer inserts in the same order, so two that meet wait and do not deadlock.
    let mut sorted: Vec<&Attempt> = arrived.iter().collect();
    sorted.sort_by_key(|attempt| (attempt.failure, attempt.key));
    groups::add_classes(db, &sorted).await?;
    let mut unknown = attempts::add(db, &sorted).await?;
    arrived.retain(|attempt| unknown.remove(&(attempt.failure, attempt.key)));

    let firsts = firsts(&arrived).into_values().filter(|attempt| new.contains(&attempt.failure));
    let created = records::add(db, &firsts.map(Record::of).collect::<Vec<_>>()).await?;
    Ok((created.len() == new.len()).then_some((arrived, created)))
}

fn firsts(attempts: &[Attempt]) -> BTreeMap<Uuid, &Attempt> {
    attempts.iter().rev().map(|attempt| (attempt.failure, attempt)).collect()
}

fn failed_again(attempt: &Attempt) -> (ReplayOutcome, Option<&str>) {
    (ReplayOutcome::FailedAgain, Some(&attempt.summary))
}

/// Applies attempts and acknowledgements to failures that exist, and returns those that became resolved.
async fn fold<'a>(
    db: &mut Db,
    attempts: &[&'a Attempt],
    acknowledgements: &[Acknowledgement],
    open: &mut HashMap<Uuid, i64>,
    outcomes: &mut BTreeMap<Uuid, (ReplayOutcome, Option<&'a str>)>,
) -> Result<Vec<Record>> {
    let mut ids = column(attempts, |attempt| attempt.failure);
    ids.extend(acknowledgements.iter().map(|word| word.failure));
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let before = records::lock(db, &ids).await?;
    let mut after: HashMap<Uuid, Record> = before.iter().map(|record| (record.id, record.clone())).collect();
    let holding = holds::holds(db, &Vec::from_iter(attempts.iter().filter_map(|attempt| attempt.token))).await?;
    for attempt in attempts {
        // Retention took the failure since the insert above met it. Both are tried again.
        let record = after.get_mut(&attempt.failure).ok_or(sqlx::Error::RowNotFound)?;
        let holds = attempt.token.is_some_and(|token| holding.contains_key(&token) && record.token != Some(token));
        if record.fail(attempt, holds) {
            open.insert(record.id, attempt.key);
            outcomes.insert(record.id, failed_again(attempt));
        }
    }
    let mut early = Vec::new();
    for word in acknowledgements {
        match after.get_mut(&word.failure).map(|record| record.acknowledge(word.at)) {
            Some(true) => outcomes.extend([(word.failure, (ReplayOutcome::Succeeded, None))]),
            Some(false) => {}
            None => early.push(*word),
        }
    }
    let (mut changed, mut resolved) = (Vec::new(), Vec::new());
    for old in &before {
        let Some(new) = after.remove(&old.id).filter(|new| new != old) else { continue };
        if new.status == Status::Resolved {
            open.remove(&new.id);
            resolved.extend((old.status != Status::Resolved).then(|| new.clone()));
        }
        changed.push(new);
    }
    records::save(db, &changed).await?;
    keep_early(db, &early).await?;
    Ok(resolved)
}

/// Batches pass the gate together. One that acknowledges an unknown failure passes alone, as another batch might be
/// adding that very failure, and neither would see the other.
async fn pass_gate(db: &mut Db, acknowledged: &[Uuid]) -> Result<()> {
    sqlx::query(
        "select case when (select count(*) from ackwell.failures where id = any($2))
                        < (select count(distinct id) from unnest($2) id)
                     then pg_advisory_xact_lock($1, 0) else pg_advisory_xact_lock_shared($1, 0) end",
    )
    .bind(locks::FAILURES)
    .bind(acknowledged)
    .execute(db)
    .await?;
    Ok(())
}

async fn keep_early(db: &mut Db, early: &[Acknowledgement]) -> Result<()> {
    if early.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.early_acknowledgements as known (failure_id, succeeded_at)
         select id, max(at) from unnest($1::uuid[], $2::timestamptz[]) as word (id, at) group by id order by id
         on conflict (failure_id) do update set succeeded_at = greatest(known.succeeded_at, excluded.succeeded_at)",
    )
    .bind(column(early, |word| word.failure))
    .bind(column(early, |word| word.at))
    .execute(db)
    .await?;
    Ok(())
}

async fn take_early(db: &mut Db, failures: &[Uuid]) -> Result<Vec<Acknowledgement>> {
    if failures.is_empty() {
        return Ok(Vec::new());
    }
    let statement =
        "delete from ackwell.early_acknowledgements where failure_id = any($1) returning failure_id, succeeded_at";
    let taken: Vec<(Uuid, DateTime<Utc>)> = sqlx::query_as(statement).bind(failures).fetch_all(db).await?;
    Ok(taken.into_iter().map(|(failure, at)| Acknowledgement { failure, at }).collect())
}

/// A failure with all that belongs to it.
#[derive(Debug)]
pub struct Whole {
    pub record: Record,
    pub attempts: Vec<Attempt>,
    pub replays: Vec<Replay>,
}

/// Adds the failures whose ids are not known, as they are, and returns how many those were.
pub async fn import(db: &mut Db, failures: &[Whole]) -> Result<usize> {
    let mut by_id: BTreeMap<Uuid, &Whole> = failures.iter().rev().map(|whole| (whole.record.id, whole)).collect();
    // Failures go in before their attempts here, so this must not meet a batch from a queue.
    locks::take(db, locks::FAILURES, [0]).await?;
    let records: Vec<_> = by_id.values().map(|whole| whole.record.clone()).collect();
    let added: HashSet<Uuid> = records::add(db, &records).await?.into_iter().collect();
    by_id.retain(|id, _| added.contains(id));
    let attempts: Vec<_> = by_id.values().flat_map(|whole| &whole.attempts).collect();
    groups::add_classes(db, &attempts).await?;
    attempts::add(db, &attempts).await?;
    let replays: Vec<_> = by_id.values().flat_map(|whole| whole.replays.clone()).collect();
    replays::add(db, &replays).await?;
    Ok(added.len())
}
