//! Moves lanes away from their dead index entries, which PostgreSQL cannot remove while an old snapshot is open.
//!
//! A statement that has a row of the lane finds the others by that row's era. One that has only the lane uses [`era_of`].

use super::{Group, Lane, lanes, snapshots::HORIZON_AGE};
use crate::{Db, Result};

/// Moving a lane writes all its rows, so a longer one stays. Its claims read many followers at once, which shares the cost
/// of its dead entries among them.
const LONGEST_LANE: i64 = 64;

/// An expression for the era of the lane that the expression `lane` gives.
pub(crate) fn era_of(lane: &str) -> String {
    format!("coalesce((select era from ackwell.lane_eras eras where eras.lane = {lane} order by era desc limit 1), 0)")
}

/// Moves each of these different lanes to a new era, unless it is long or another transaction has one of its rows. Returns the
/// groups whose commands a claim may have skipped meanwhile.
pub async fn begin_eras(db: &mut Db, lanes: &[Lane]) -> Result<Vec<Group>> {
    lanes::lock(db, lanes).await?;
    let statement = format!(
        "with found as materialized (
             select l.lane, present.era, array(select seq from ackwell.command_queue where lane = l.lane and era = present.era
                                               order by position limit $2 + 1) as seqs
             from unnest($1::bigint[]) as l (lane) cross join lateral (select {} as era offset 0) present
         ), moving as materialized (
             select * from found where case when cardinality(seqs) <= $2 then cardinality(seqs) = (
                 select count(*) from (select from ackwell.command_queue where seq = any(seqs) for no key update skip locked) q)
             end
         ), begun as (
             insert into ackwell.lane_eras select lane, era + 1 from moving
         ), moved as (
             update ackwell.command_queue set era = era + 1 where seq = any(array(select unnest(seqs) from moving))
             returning type_key, class, gate, available_at)
         select distinct type_key, case when gate = 0 then class else class | 8::smallint end as class
         from moved where available_at is not null",
        era_of("l.lane")
    );
    Ok(sqlx::query_as(sqlx::AssertSqlSafe(statement)).bind(lanes).bind(LONGEST_LANE).fetch_all(db).await?)
}

/// Deletes up to `limit` eras that have no commands, and that began before every open snapshot, so that the dead entries in
/// front of them can be removed. Returns whether there may be more.
pub async fn forget_eras(db: &mut Db, limit: i64) -> Result<bool> {
    const IS_EMPTY: &str = "(select true from ackwell.command_queue where lane = e.lane and era = e.era order by position limit 1) is null";
    let statement = format!(
        "select lane, era from ackwell.lane_eras e
         where case when age(xmin) > {HORIZON_AGE} then {IS_EMPTY} end order by lane, era limit $1"
    );
    let found: Vec<(Lane, i32)> =
        sqlx::query_as(sqlx::AssertSqlSafe(statement)).bind(limit).fetch_all(&mut *db).await?;
    if found.is_empty() {
        return Ok(false);
    }
    let (lanes, eras): (Vec<Lane>, Vec<i32>) = found.into_iter().unzip();
    lanes::lock(db, &lanes).await?;
    let statement = format!(
        "delete from ackwell.lane_eras e using unnest($1::bigint[], $2::int[]) as found (lane, era)
         where e.lane between found.lane and found.lane and e.era between found.era and found.era and {IS_EMPTY}"
    );
    sqlx::query(sqlx::AssertSqlSafe(statement)).bind(&lanes).bind(eras).execute(db).await?;
    Ok(lanes.len() as i64 == limit)
}
