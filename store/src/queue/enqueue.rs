//! Puts recorded commands in the queue.

use std::{collections::HashMap, sync::LazyLock};

use ackwell_messages::{
    flow::{Expiry, Key, Priority},
    time::Due,
};
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{Class, Endings, Group, KeyId, Lane, Seq, TenantKey, era_of, keys::Holders, lanes};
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
    pub tenant: TenantKey,
    pub priority: Priority,
    pub expiry: Option<Expiry>,
    pub key: Option<(KeyId, KeyUse)>,
    /// The member of a batch that it is.
    pub member: Option<Uuid>,
    /// Whether its publisher waits for an answer.
    pub is_awaited: bool,
}

/// What a command does to the others with its key.
pub(super) enum KeyUse {
    /// It is the newest.
    Arrives(Key),
    /// It was recorded earlier, and has waited for its type to be registered.
    ArrivesLate(Key),
    /// It only takes turns with them. Nothing replaces a replay, and it replaces nothing.
    Replay,
}

impl NewRow {
    fn group(&self) -> Group {
        let class = Class::of(self.priority).with(Class::HEAVY, self.heavy).with(Class::KEYED, self.key.is_some());
        Group { type_key: self.type_key, class }
    }

    fn expires_by(&self, time: DateTime<Utc>, now: DateTime<Utc>) -> bool {
        self.expiry.is_some_and(|expiry| match expiry {
            Expiry::At(at) => at <= time,
            Expiry::After(duration) => now + duration <= time,
        })
    }

    pub fn key_id(&self) -> Option<KeyId> {
        self.key.as_ref().map(|(id, _)| *id)
    }
}

/// When a row is due, and, if it has a key, when the first of the commands arrived that it replaces.
struct Timing {
    delay: f64,
    /// Its place in the queue, if that is not now.
    since: Option<DateTime<Utc>>,
    first_arrival: Option<DateTime<Utc>>,
}

/// Adds entries, which are in the order of their positions, and ends the commands that they replace or that `endings`
/// cancel. Their lanes and [those of their keys](super::keys::lanes_to_lock) must be locked. Returns the groups in which
/// commands may have become runnable.
pub(super) async fn enqueue(db: &mut Db, entries: &[NewRow], endings: Endings<'_>) -> Result<Vec<Group>> {
    let keys = Vec::from_iter(entries.iter().filter_map(NewRow::key_id).chain(endings.canceled_keys.iter().copied()));
    let ending = endings.steps.iter().filter(|step| step.key.is_some() && step.end.is_final());
    let mut holders = Holders::lock(db, &keys, &Vec::from_iter(ending.map(|step| step.seq))).await?;
    endings.canceled_keys.iter().for_each(|key| holders.cancel(*key));

    // A time that has passed is due now, in queue order. The database's clock decides that.
    let now = match entries.iter().any(|entry| entry.due != Due::Now || entry.key.is_some()) {
        true => crate::fleet::now(db).await?,
        false => DateTime::UNIX_EPOCH,
    };
    let timings = column(entries, |entry| {
        let due = match entry.due {
            Due::Now => now,
            Due::At(at) => at.max(now),
            Due::After(delay) => now + delay,
        };
        let times = match &entry.key {
            // One that can never run must not take the place of one that can, nor keep another from it.
            Some((_, KeyUse::Arrives(key) | KeyUse::ArrivesLate(key)))
                if entry.expires_by(if key.max_delay.is_some() { now } else { due }, now) =>
            {
                None
            }
            Some((id, KeyUse::ArrivesLate(_))) if holders.yield_to_newer(entry.seq, *id) => None,
            Some((id, KeyUse::Arrives(key) | KeyUse::ArrivesLate(key))) => {
                holders.arrive(entry.seq, *id, key, due, now)
            }
            Some((_, KeyUse::Replay)) | None => None,
        };
        let due = times.map_or(due, |times| times.due);
        Timing {
            delay: (due - now).to_std().unwrap_or_default().as_secs_f64(),
            since: (due < now).then_some(due),
            first_arrival: times.map(|times| times.first_arrival),
        }
    });

    let lending = insert(db, entries, &timings).await?;
    let mut runnable = holders.displace(db).await?;
    runnable.extend(lanes::lend_priority(db, &lending).await?);
    runnable.extend(entries.iter().map(NewRow::group));
    Ok(runnable)
}

/// Returns the lanes that have gained a follower with a higher priority than the command in front of it.
async fn insert(db: &mut Db, entries: &[NewRow], timings: &[Timing]) -> Result<Vec<Lane>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
        "with placed as materialized (
             select *, coalesce(since, least(now() + make_interval(secs => delay), '9999-12-31 23:59:59.999999Z')) as due,
                    case when lane is not null and delay = 0 then coalesce(in_batch, (
                        select class >> 4 from ackwell.command_queue q where q.lane = e.lane and q.era = present.era
                        order by q.position desc limit 1)) end as in_front
             from (select unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bigint[]), unnest($4::bigint[]),
                          unnest($5::smallint[]), unnest($6::bool[]), unnest($7::int[]), unnest($8::float8[]),
                          unnest($9::smallint[]), unnest($10::uuid[]), unnest($11::bigint[]), unnest($12::timestamptz[]),
                          unnest($13::uuid[]), unnest($14::timestamptz[]), unnest($15::timestamptz[]),
                          unnest($16::float8[]), unnest($17::uuid[]), unnest($18::bool[]))
                  as e (seq, lane, position, type_key, class, routed, size, delay, in_batch, pool, tenant_key, since,
                        command_key, first_arrival, expires_at, expires_in, member, is_awaited)
             cross join lateral (select case when lane is not null then {} else 0 end as era offset 0) present
         ), inserted as (
             insert into ackwell.command_queue (seq, lane, joins_lane, position, type_key, class, routed, size, queued_at,
                                                available_at, due_at, state, pool, tenant_key, lends, command_key,
                                                first_arrival, expires_at, member, is_awaited, era, is_put_back)
             select seq, case when delay = 0 then lane end, case when delay > 0 then lane end,
                    case when lane is null or (delay = 0 and in_front is null) then 0 else position end,
                    type_key, class, routed, size, due, case when delay = 0 and in_front is null then due end,
                    case when delay > 0 then due end, case when delay > 0 then 'delayed' else 'ready' end, pool, tenant_key,
                    case when class >> 4 > in_front then class >> 4 end, command_key, first_arrival,
                    coalesce(expires_at, now() + make_interval(secs => expires_in)), member, is_awaited, era, since is not null
             from placed)
         select distinct lane from placed where class >> 4 > in_front",
        era_of("e.lane")
        )
    });
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let mut last_of_lane = HashMap::new();
    let priorities_in_front = Vec::from_iter(entries.iter().zip(timings).map(|(entry, timing)| {
        last_of_lane.insert(entry.lane.filter(|_| timing.delay == 0.0)?, entry.priority as i16)
    }));
    Ok(sqlx::query_scalar(STATEMENT.as_str())
        .bind(column(entries, |entry| entry.seq))
        .bind(column(entries, |entry| entry.lane.map(|lane| lane.0)))
        .bind(column(entries, |entry| entry.position))
        .bind(column(entries, |entry| entry.type_key))
        .bind(column(entries, |entry| entry.group().class))
        .bind(column(entries, |entry| entry.routed))
        .bind(column(entries, |entry| i32::try_from(entry.size).unwrap_or(i32::MAX)))
        .bind(column(timings, |timing| timing.delay))
        .bind(priorities_in_front)
        .bind(column(entries, |entry| entry.pool))
        .bind(column(entries, |entry| entry.tenant))
        .bind(column(timings, |timing| timing.since))
        .bind(column(entries, |entry| entry.key_id().map(|id| id.0)))
        .bind(column(timings, |timing| timing.first_arrival))
        // PostgreSQL cannot store every time that has passed.
        .bind(column(entries, |entry| match entry.expiry? {
            Expiry::At(at) => Some(at.max(DateTime::UNIX_EPOCH)),
            Expiry::After(_) => None,
        }))
        .bind(column(entries, |entry| match entry.expiry? {
            Expiry::After(duration) => Some(duration.as_secs_f64()),
            Expiry::At(_) => None,
        }))
        .bind(column(entries, |entry| entry.member))
        .bind(column(entries, |entry| entry.is_awaited))
        .fetch_all(db)
        .await?)
}
