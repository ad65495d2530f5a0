//! Takes commands out of the queue at an operator's word.

use ackwell_messages::text;
use sqlx::Connection;
use uuid::Uuid;

use super::{
    End, Lane, Seq, Settled, Step, lanes,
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
    Unknown,
}

pub async fn cancel(db: &mut Db, id: &str) -> Result<Canceling> {
    let statement = "select seq from ackwell.commands where key = $1";
    match sqlx::query_scalar(statement).bind(text::key(id)).fetch_optional(&mut *db).await? {
        Some(seq) => cancel_seq(db, seq).await,
        None => Ok(Canceling::Unknown),
    }
}

/// Cancels those of these commands that are in the queue.
pub async fn cancel_unfinished(db: &mut Db, ids: &[String]) -> Result<()> {
    let statement = "select seq from ackwell.commands c
                     where key = any($1) and (select true from ackwell.command_queue where seq = c.seq)";
    let unfinished = sqlx::query_scalar(statement).bind(column(ids, |id| text::key(id))).fetch_all(&mut *db).await?;
    for seq in unfinished {
        cancel_seq(db, seq).await?;
    }
    Ok(())
}

async fn cancel_seq(db: &mut Db, seq: Seq) -> Result<Canceling> {
    const LANE: &str = "select coalesce(lane, joins_lane) from ackwell.command_queue where seq = $1";
    // A handler's transaction keeps the row locked from its receipt to its commit, which can be slow. That is waited out
    // with no lane locked, as ingest would have to wait too. The row is then let go, since lanes are locked first.
    let mut savepoint = db.begin().await?;
    sqlx::query("select from ackwell.command_queue where seq = $1 for update")
        .bind(seq)
        .execute(&mut *savepoint)
        .await?;
    savepoint.rollback().await?;

    let mut locked: Option<Lane> = None;
    let is_leased = loop {
        // A registration may move it to another lane until its row is locked.
        let lane = sqlx::query_scalar(LANE).bind(seq).fetch_optional(&mut *db).await?.flatten();
        lanes::lock(db, lane.filter(|_| lane != locked).as_slice()).await?;
        locked = lane;
        let row: Option<(Option<Lane>, bool)> = sqlx::query_as(
            "select coalesce(lane, joins_lane), worker is not null from ackwell.command_queue where seq = $1 for update",
        )
        .bind(seq)
        .fetch_optional(&mut *db)
        .await?;
        match row {
            Some((lane, is_leased)) if lane == locked => break is_leased,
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
    match settle(db, None, &[&Step::new(seq, locked, End::Canceled { token })]).await? {
        Settled::Done(runnable) => notify::runnable(db, &runnable).await?,
        Settled::FencedOut(_) => unreachable!("its row is locked, and has no lease"),
    }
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
