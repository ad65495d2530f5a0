//! Keeps exactly one head in every lane that has commands.

use super::{Group, Lane, Seq};
use crate::{Db, Result, column, locks};

pub(super) async fn lock(db: &mut Db, lanes: &[Lane]) -> Result<()> {
    locks::take(db, locks::COMMAND_LANES, column(lanes, |lane| lane.0)).await
}

/// Gives each of these locked lanes a head, if it has none. Returns the groups of the new heads.
pub(super) async fn promote(db: &mut Db, lanes: &[Lane]) -> Result<Vec<Group>> {
    if lanes.is_empty() {
        return Ok(Vec::new());
    }
    Ok(sqlx::query_as(
        "with promoted as (
             update ackwell.command_queue set position = 0, available_at = now()
             where seq = any(array(
                 select first.seq from unnest($1::bigint[]) as l (lane)
                 cross join lateral (
                     select seq, position from ackwell.command_queue where lane = l.lane order by position limit 1
                 ) first
                 where first.position > 0))
             returning type_key, class)
         select distinct type_key, class from promoted",
    )
    .bind(lanes)
    .fetch_all(db)
    .await?)
}

/// Moves delayed commands that have fallen due to the ends of their lanes. Returns the groups of the new heads.
pub async fn admit_due(db: &mut Db, limit: i64) -> Result<Vec<Group>> {
    let due: Vec<(Seq, Lane)> = sqlx::query_as(
        "select seq, joins_lane from ackwell.command_queue where joins_lane is not null and queued_at <= now()
         order by queued_at, seq limit $1",
    )
    .bind(limit)
    .fetch_all(&mut *db)
    .await?;
    let (seqs, lanes): (Vec<_>, Vec<_>) = due.into_iter().unzip();
    lock(db, &lanes).await?;
    sqlx::query(
        "with due as materialized (
             select seq, lane, nextval('ackwell.command_order') as position
             from unnest($1::bigint[], $2::bigint[]) as due (seq, lane))
         update ackwell.command_queue q set lane = due.lane, joins_lane = null, position = due.position, state = 'ready'
         from due where q.seq between due.seq and due.seq and q.joins_lane is not distinct from due.lane",
    )
    .bind(&seqs)
    .bind(&lanes)
    .execute(&mut *db)
    .await?;
    promote(db, &lanes).await
}
