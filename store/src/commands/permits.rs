//! Permits for a fleet-wide limit. A permit is a numbered slot on a leased row, so it lives and dies with the lease.

use ackwell_messages::text;

use super::{LeaseId, Seq};
use crate::{Db, Result, column, locks};

#[derive(Debug)]
pub struct Permitted {
    /// How many of the candidates, from the first, there was a permit for.
    pub offered: usize,
    /// Those of them that may start. The others are paused, or no longer this worker's.
    pub started: Vec<Seq>,
}

/// Gives the first candidates the permits of `name` that are free, and marks them as running.
/// `limit` is this worker's own, and a lower one in the fleet holds; `count_silent` is as for `ackwell.heavy_limit`.
pub async fn take_permits(
    db: &mut Db,
    name: &str,
    limit: usize,
    count_silent: bool,
    candidates: &[LeaseId],
) -> Result<Permitted> {
    locks::take(db, locks::PERMITS, [text::short_key(name)]).await?;
    let (offered, started): (i64, Vec<Seq>) = sqlx::query_as(
        "with used as materialized (
             select array(select distinct permit_slot from ackwell.command_queue where permit = $1) as slots,
                    ackwell.heavy_limit($2, $5) as most
         ), free as materialized (
             select array(select slot from generate_series(1, most) slot where slot <> all(slots)
                          limit greatest(0, least(most - cardinality(slots), cardinality($3::bigint[])))) as slots
             from used
         ), started as (
             update ackwell.command_queue q set permit = $1, permit_slot = c.slot, state = 'running', started_at = now()
             from unnest($3, $4::bigint[], (select slots from free)) as c (seq, epoch, slot)
             where q.seq between c.seq and c.seq and q.epoch = c.epoch and c.slot is not null
               and not (select paused from ackwell.command_types where key = q.type_key)
             returning q.seq
         )
         select cardinality(slots)::bigint, array(select seq from started) from free",
    )
    .bind(name)
    .bind(i32::try_from(limit).unwrap_or(i32::MAX))
    .bind(column(candidates, |lease| lease.seq))
    .bind(column(candidates, |lease| lease.epoch))
    .bind(count_silent)
    .fetch_one(db)
    .await?;
    Ok(Permitted { offered: offered.unsigned_abs() as usize, started })
}

/// Marks `current` as running, and lets `next` share its permit, so that `next` can start the moment that `current`'s
/// handler ends. Returns whether `next` has the permit. One that has lost a permit before gets none this way, as it
/// might kill its worker before it is marked as running.
pub async fn pass_permit(db: &mut Db, current: LeaseId, next: Option<LeaseId>) -> Result<bool> {
    let passed = sqlx::query(
        "with current as (
             update ackwell.command_queue set state = 'running', started_at = now() where seq = $1 and epoch = $2
             returning permit, permit_slot)
         update ackwell.command_queue q set permit = current.permit, permit_slot = current.permit_slot from current
         where q.seq = $3 and q.epoch = $4 and current.permit_slot > 0 and not q.solo
           and not (select paused from ackwell.command_types where key = q.type_key)",
    )
    .bind(current.seq)
    .bind(current.epoch)
    .bind(next.map(|lease| lease.seq))
    .bind(next.map(|lease| lease.epoch))
    .execute(db)
    .await?;
    Ok(passed.rows_affected() == 1)
}
