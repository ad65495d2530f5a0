//! Takes commands out of the queue at an operator's word.

use ackwell_messages::text;
use uuid::Uuid;

use super::{
    Lane, Seq, lanes,
    record::{holds, remove_holds},
};
use crate::{
    Db, Result,
    notify::{self, Topic},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Canceling {
    Canceled,
    /// It is running. Its worker stops it, and nothing of it commits.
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

pub async fn cancel_seq(db: &mut Db, seq: Seq) -> Result<Canceling> {
    const LANE: &str = "select coalesce(lane, joins_lane) from ackwell.command_queue where seq = $1";
    let mut locked: Option<Lane> = None;
    let running = loop {
        // A registration may move it to another lane until its row is locked.
        let lane = sqlx::query_scalar(LANE).bind(seq).fetch_optional(&mut *db).await?.flatten();
        lanes::lock(db, lane.filter(|_| lane != locked).as_slice()).await?;
        locked = lane;
        let row: Option<(Option<Lane>, bool)> = sqlx::query_as(
            "select coalesce(lane, joins_lane), state = 'running' or permit is not null
             from ackwell.command_queue where seq = $1 for update",
        )
        .bind(seq)
        .fetch_optional(&mut *db)
        .await?;
        match row {
            Some((lane, running)) if lane == locked => break running,
            Some(_) => {}
            None => {
                let statement = "select status from ackwell.command_outcomes where seq = $1";
                let status = sqlx::query_scalar(statement).bind(seq).fetch_optional(db).await?;
                return Ok(status.map_or(Canceling::Unknown, Canceling::Ended));
            }
        }
    };
    if running {
        let statement = "update ackwell.command_queue set cancel_requested = true where seq = $1";
        sqlx::query(statement).bind(seq).execute(&mut *db).await?;
        notify::send(db, Topic::Control).await?;
        return Ok(Canceling::Requested);
    }
    // A failed command that held its lane keeps its token, so that its failure can still be replayed.
    let statement = "delete from ackwell.command_outcomes where seq = $1 returning failure_token";
    let token: Option<Uuid> = sqlx::query_scalar(statement).bind(seq).fetch_optional(&mut *db).await?.flatten();
    sqlx::query(
        "with gone as (delete from ackwell.command_queue where seq = $1 returning seq, attempts, conflicts, crashes)
         insert into ackwell.command_outcomes (status, failure_token, seq, attempts, conflicts, crashes)
         select 'Canceled', $2, * from gone",
    )
    .bind(seq)
    .bind(token)
    .execute(&mut *db)
    .await?;
    go_on(db, locked.as_slice()).await?;
    Ok(Canceling::Canceled)
}

/// Lets the aggregates go on that the failures with these tokens hold back.
pub async fn release_holds(db: &mut Db, tokens: &[Uuid]) -> Result<()> {
    let holds = holds(db, tokens).await?;
    let held: Vec<Lane> = holds.iter().map(|hold| hold.lane).collect();
    lanes::lock(db, &held).await?;
    remove_holds(db, &holds).await?;
    go_on(db, &held).await
}

async fn go_on(db: &mut Db, locked: &[Lane]) -> Result<()> {
    if lanes::promote(db, locked).await?.is_empty() { Ok(()) } else { notify::send(db, Topic::Commands).await }
}
