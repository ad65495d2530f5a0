//! Puts recorded commands in the queue.

use std::collections::HashSet;

use ackwell_messages::command::Due;
use uuid::Uuid;

use super::{Class, Lane, Seq};
use crate::{Db, Result, column};

/// Ahead of every follower, for a replay that keeps its place.
pub(super) const FRONT: i64 = 1;

pub(super) struct NewRow {
    pub seq: Seq,
    pub lane: Option<Lane>,
    /// Its place, should it become a follower.
    pub position: i64,
    pub type_key: i64,
    pub heavy: bool,
    pub routed: bool,
    pub size: usize,
    pub due: Due,
    pub pool: Option<Uuid>,
}

/// Adds entries, which are in the order of their positions, to lanes that are locked.
pub(super) async fn enqueue(db: &mut Db, entries: &[NewRow]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    // A time that has passed is due now, in queue order. The database's clock decides that.
    let now = match entries.iter().any(|entry| matches!(entry.due, Due::At(_))) {
        true => Some(crate::fleet::now(db).await?),
        false => None,
    };
    let delays = column(entries, |entry| match (entry.due, now) {
        (Due::At(at), Some(now)) => (at - now).to_std().unwrap_or_default().as_secs_f64(),
        (Due::After(delay), _) => delay.as_secs_f64(),
        _ => 0.0,
    });
    let mut seen = HashSet::new();
    let first_of_lane: Vec<bool> = (entries.iter().zip(&delays))
        .map(|(entry, delay)| *delay == 0.0 && entry.lane.is_some_and(|lane| seen.insert(lane)))
        .collect();
    sqlx::query(
        "with placed as materialized (
             select *, least(now() + make_interval(secs => delay), '9999-12-31 23:59:59.999999Z') as due,
                    case when lane is null then true
                         when first_of_lane then (select true from ackwell.command_queue q where q.lane = e.lane
                                                  order by q.position desc limit 1) is null
                         else false end as head
             from unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::smallint[], $6::bool[], $7::int[],
                         $8::float8[], $9::bool[], $10::uuid[])
                  as e (seq, lane, position, type_key, class, routed, size, delay, first_of_lane, pool)
         )
         insert into ackwell.command_queue (seq, lane, joins_lane, position, type_key, class, routed, size, queued_at,
                                            available_at, state, pool)
         select seq, case when delay = 0 then lane end, case when delay > 0 then lane end,
                case when head then 0 else position end, type_key, class, routed, size,
                due, case when head then due end, case when delay > 0 then 'delayed' else 'ready' end, pool
         from placed",
    )
    .bind(column(entries, |entry| entry.seq))
    .bind(column(entries, |entry| entry.lane.map(|lane| lane.0)))
    .bind(column(entries, |entry| entry.position))
    .bind(column(entries, |entry| entry.type_key))
    .bind(column(entries, |entry| Class::new(entry.heavy, false)))
    .bind(column(entries, |entry| entry.routed))
    .bind(column(entries, |entry| i32::try_from(entry.size).unwrap_or(i32::MAX)))
    .bind(delays)
    .bind(first_of_lane)
    .bind(column(entries, |entry| entry.pool))
    .execute(db)
    .await?;
    Ok(())
}
