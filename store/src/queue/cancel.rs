//! Takes commands out of the queue at an operator's word.

use std::time::Duration;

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

pub async fn cancel(db: &mut Db, id: &str) -> Result<Canceling> {
    let statement = "select seq from ackwell.commands where key = $1";
    match sqlx::query_scalar(statement).bind(text::key(id)).fetch_optional(&mut *db).await? {
        Some(seq) => cancel_seq(db, seq).await,
        None => Ok(Canceling::Unknown),
    }
}

/// Cancels those of these commands that are in the queue. None of them may be running, as it waits for their locks.
pub async fn cancel_unfinished(db: &mut Db, ids: &[String]) -> Result<()> {
    let statement = "select seq from ackwell.commands c
                     where key = any($1) and (select true from ackwell.command_queue where seq = c.seq)";
    let unfinished = sqlx::query_scalar(statement).bind(column(ids, |id| text::key(id))).fetch_all(&mut *db).await?;
    for seq in unfinished {
        while let Canceling::Contended(_) = cancel_seq(db, seq).await? {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
    Ok(())
}

async fn cancel_seq(db: &mut Db, seq: Seq) -> Result<Canceling> {
    const LANE: &str = "select coalesce(lane, joins_lane) from ackwell.command_queue where seq = $1";
    let mut locked: Option<Lane> = None;
    let is_leased = loop {
        // A registration may move it to another lane until its row is locked.
        let lane = sqlx::query_scalar(LANE).bind(seq).fetch_optional(&mut *db).await?.flatten();
        lanes::lock(db, lane.filter(|_| lane != locked).as_slice()).await?;
        locked = lane;
        // A handler's transaction keeps the row locked from its receipt to its commit, which can be slow. Ingest would
        // have to wait too, as the lane is locked.
        let row: Option<(Option<Lane>, Option<bool>)> = sqlx::query_as(
            "select free.* from ackwell.command_queue left join lateral (
                 select coalesce(lane, joins_lane), worker is not null from ackwell.command_queue where seq = $1
                 for update skip locked) free on true
             where seq = $1",
        )
        .bind(seq)
        .fetch_optional(&mut *db)
        .await?;
        match row {
            Some((_, None)) => return Ok(Canceling::Contended(completing_session(db, seq).await?)),
            Some((lane, Some(is_leased))) if lane == locked => break is_leased,
            Some(_) => {}
            None => {
                let statement = "select status from ackwell.command_outcomes where seq = $1";
                let status = sqlx::query_scalar(statement).bind(seq).fetch_optional(db).await?;
                return Ok(status.map_or(Canceling::Unknown, Canceling::Ended));
            }
        }
    };
    let statement = "update ackwell.command_queue set cancel_requested = true
                     where seq = $1 and (select true from ackwell.command_receipts where seq = $1) is null";
    if sqlx::query(statement).bind(seq).execute(&mut *db).await?.rows_affected() == 0 {
        return Ok(Canceling::Ended("Completed".into()));
    }
    if is_leased {
        notify::send(db, Topic::Control).await?;
        return Ok(Canceling::Requested);
    }
    // A failed command that holds its lane has an outcome already.
    let statement = "delete from ackwell.command_outcomes where seq = $1 returning failure_token";
    let token: Option<Uuid> = sqlx::query_scalar(statement).bind(seq).fetch_optional(&mut *db).await?.flatten();
    let runnable = settle(db, None, &[&Step::new(seq, locked, End::Canceled { token })]).await?.unleased();
    notify::runnable(db, &runnable).await?;
    Ok(Canceling::Canceled)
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
