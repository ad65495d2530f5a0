//! Ends the commands that may no longer start: those that have expired, been replaced, or been canceled by their key.
//! One that a worker has is left to it, and ends here only if it comes back.

use super::{End, Group, Lane, Seq, Step, lanes, settle};
use crate::{Db, Result};

/// Ends up to `limit` of them. Returns how many, and the groups of the new heads.
pub async fn end_expired(db: &mut Db, limit: i64) -> Result<(usize, Vec<Group>)> {
    let expired: Vec<(Seq, Option<Lane>)> = sqlx::query_as(
        "select seq, coalesce(lane, joins_lane) from ackwell.command_queue where expires_at <= now() and worker is null
         order by expires_at limit $1",
    )
    .bind(limit)
    .fetch_all(&mut *db)
    .await?;
    let (seqs, lanes): (Vec<Seq>, Vec<Option<Lane>>) = expired.into_iter().unzip();
    lanes::lock(db, &Vec::from_iter(lanes.into_iter().flatten())).await?;
    withdraw(db, &seqs).await
}

/// Ends those of these commands that have expired and that no worker has. Their lanes must be locked.
pub(super) async fn withdraw(db: &mut Db, seqs: &[Seq]) -> Result<(usize, Vec<Group>)> {
    let rows: Vec<(Seq, Option<Lane>)> = sqlx::query_as(
        "select q.* from unnest($1::bigint[]) as given (seq) cross join lateral (
             select seq, coalesce(lane, joins_lane) from ackwell.command_queue
             where seq = given.seq and coalesce(expires_at <= now() and worker is null, false) for update skip locked) q",
    )
    .bind(seqs)
    .fetch_all(&mut *db)
    .await?;
    let steps = Vec::from_iter(rows.into_iter().map(|(seq, lane)| Step::new(seq, lane, End::Withdrawn)));
    Ok((steps.len(), settle(db, None, &Vec::from_iter(&steps)).await?.unleased()))
}
