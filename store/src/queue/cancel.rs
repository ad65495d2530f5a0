//! Takes commands out of the queue at an operator's word.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::text;
use uuid::Uuid;

use super::{
    End, Lane, Seq, Step, completing_session, lanes,
    record::{holds, remove_holds},
    settle,
};
use crate::{
    Db, Result, column,
    notify::{self, Topic},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Canceling {
    Canceled,
    /// A worker holds it. That worker stops it, and nothing of it commits.
    Requested,
    /// It had ended, with this status.
    Ended(String),
    /// Another transaction has it locked, so nothing was done. The session is named if it has called `ackwell.complete`.
    Contended(Option<i32>),
    Unknown,
}

/// Cancels those of these commands that are in the queue. None of them may be running, as it waits for their locks.
pub async fn cancel_unfinished(db: &mut Db, ids: &[String]) -> Result<()> {
    let statement = "select seq from ackwell.commands c
                     where key = any($1) and (select true from ackwell.command_queue where seq = c.seq)";
    let unfinished = sqlx::query_scalar(statement).bind(column(ids, |id| text::key(id))).fetch_all(&mut *db).await?;
    while cancel(db, &unfinished).await?.iter().any(|one| matches!(one, Canceling::Contended(_))) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(())
}

/// Cancels commands, none of which is named twice, and says what became of each.
pub async fn cancel(db: &mut Db, seqs: &[Seq]) -> Result<Vec<Canceling>> {
    if seqs.is_empty() {
        return Ok(Vec::new());
    }
    let statement = "select coalesce(lane, joins_lane) from ackwell.command_queue where seq = any($1)";
    let locked: Vec<Option<Lane>> = sqlx::query_scalar(statement).bind(seqs).fetch_all(&mut *db).await?;
    lanes::lock(db, &Vec::from_iter(locked.iter().flatten().copied())).await?;
    // A handler's transaction keeps its row locked from its receipt to its commit, which can be slow. Ingest would have to wait
    // too, as the lane is locked.
    let rows: Vec<(Seq, Option<Lane>, Option<bool>)> = sqlx::query_as(
        "select q.seq, free.* from ackwell.command_queue q left join lateral (
             select coalesce(lane, joins_lane), worker is not null from ackwell.command_queue where seq = q.seq
             for update skip locked) free on true
         where q.seq = any($1)",
    )
    .bind(seqs)
    .fetch_all(&mut *db)
    .await?;
    let (mut results, mut free) = (HashMap::new(), Vec::new());
    for (seq, lane, is_leased) in rows {
        match is_leased {
            None => _ = results.insert(seq, Canceling::Contended(completing_session(db, seq).await?)),
            // A registration or a replay has moved it since the lanes were read.
            Some(_) if lane.is_some() && !locked.contains(&lane) => _ = results.insert(seq, Canceling::Contended(None)),
            Some(is_leased) => free.push((seq, lane, is_leased)),
        }
    }
    results.extend(cancel_locked(db, &free).await?);

    let others = Vec::from_iter(seqs.iter().copied().filter(|seq| !results.contains_key(seq)));
    let statement = "select seq, status from ackwell.command_outcomes where seq = any($1)";
    let ended: Vec<(Seq, String)> = sqlx::query_as(statement).bind(others).fetch_all(db).await?;
    results.extend(ended.into_iter().map(|(seq, status)| (seq, Canceling::Ended(status))));
    Ok(column(seqs, |seq| results.remove(seq).unwrap_or(Canceling::Unknown)))
}

/// Each command comes with its lane and whether it is leased. Their lanes and rows must be locked.
async fn cancel_locked(db: &mut Db, commands: &[(Seq, Option<Lane>, bool)]) -> Result<Vec<(Seq, Canceling)>> {
    let statement = "update ackwell.command_queue q set cancel_requested = true
                     where seq = any($1) and (select true from ackwell.command_receipts where seq = q.seq) is null
                     returning seq";
    let marked: Vec<Seq> =
        sqlx::query_scalar(statement).bind(column(commands, |(seq, ..)| *seq)).fetch_all(&mut *db).await?;
    // A failed command that holds its lane has an outcome already.
    let statement = "delete from ackwell.command_outcomes where seq = any($1) returning seq, failure_token";
    let tokens: Vec<(Seq, Option<Uuid>)> = sqlx::query_as(statement).bind(&marked).fetch_all(&mut *db).await?;
    let (mut results, mut steps) = (Vec::new(), Vec::new());
    for &(seq, lane, is_leased) in commands {
        let result = match is_leased {
            _ if !marked.contains(&seq) => Canceling::Ended("Completed".into()),
            true => Canceling::Requested,
            false => {
                let token = tokens.iter().find(|(held, _)| *held == seq).and_then(|(_, token)| *token);
                steps.push(Step::new(seq, lane, End::Canceled { token }));
                Canceling::Canceled
            }
        };
        results.push((seq, result));
    }
    if results.iter().any(|(_, result)| *result == Canceling::Requested) {
        notify::send(db, Topic::Control).await?;
    }
    let runnable = settle(db, None, &Vec::from_iter(&steps)).await?.unleased();
    notify::runnable(db, &runnable).await?;
    Ok(results)
}

/// Lets the aggregates go on that the failures with these tokens hold back.
pub async fn release_holds(db: &mut Db, tokens: &[Uuid]) -> Result<()> {
    let holds = holds(db, tokens).await?;
    let held: Vec<Lane> = holds.iter().map(|hold| hold.lane).collect();
    lanes::lock(db, &held).await?;
    remove_holds(db, &holds).await?;
    let runnable = lanes::promote(db, &held).await?;
    notify::runnable(db, &runnable).await
}
