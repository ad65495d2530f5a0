//! Leases commands that can run.

use std::time::Duration;

use ackwell_messages::{Message, text};
use sqlx::FromRow;

use super::{Class, Epoch, Group, Holder, Lane, LeaseId, Permit, Seq, limits::HEAVY};
use crate::{Db, Result, column};

/// The most that the weights of one worker's possible poison messages add up to. One that may run in a group of `n`
/// weighs an `n`th of this.
pub const SUSPECT_BUDGET: i64 = 1 << 30;

/// A group, and the most heads that the worker takes of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    pub group: Group,
    pub limit: usize,
    /// Whether to read the commands behind each head too.
    pub with_followers: bool,
    /// Set while the type's handler is unavailable. It then gets one command at most.
    pub probe: Option<Probe>,
}

/// The command with which an unavailable handler is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    /// One that the handler has not refused.
    Unrefused,
    /// The same, or else the one that was refused longest ago.
    Any,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ClaimRequest {
    pub wanted: Vec<Wanted>,
    /// How many of the heads, from the first, start at once. The others are lined up, and are not shown as running. Nor
    /// is one with a large message, which may have to wait for memory.
    pub starting: usize,
    /// The most followers in all, shared evenly among the heads.
    pub followers: usize,
    /// For groups under a limit, the permit of each head in turn. They come from [`lock_permits`](super::lock_permits),
    /// in the same transaction.
    pub permits: Vec<Permit>,
    /// What the worker has left of [`SUSPECT_BUDGET`].
    pub suspect_budget: i64,
}

#[derive(Clone, Debug)]
pub struct Queued {
    pub seq: Seq,
    pub type_key: i64,
    pub id: String,
    pub aggregate: Option<String>,
    /// The queue that it came from.
    pub queue: String,
    pub attempts: u32,
    pub conflicts: u32,
    pub crashes: u32,
    /// For how long every try has found its handler out of reach.
    pub unreachable_for: Duration,
    /// How long before the claim its handler refused it, if that is how its last run ended.
    pub refused_ago: Option<Duration>,
    pub size: usize,
    /// `None` for a large one, which is loaded when it runs.
    pub message: Option<Box<Message>>,
}

/// A leased command, then those behind it that may run under the same lease.
#[derive(Debug)]
pub struct Claim {
    pub lease: LeaseId,
    pub group: Group,
    pub lane: Option<Lane>,
    pub permit: Option<Permit>,
    /// Its part of [`SUSPECT_BUDGET`].
    pub weight: i64,
    /// Whether the store shows it as running.
    pub is_running: bool,
    pub commands: Vec<Queued>,
}

/// The size up to which a message is kept in memory while it waits.
const INLINE_BYTES: i32 = 16 * 1024;

#[derive(FromRow)]
struct Row {
    /// The number of its head in the claim.
    n: i64,
    position: i64,
    class: Class,
    lane: Option<Lane>,
    permit_slot: Option<Permit>,
    weight: i64,
    is_running: bool,
    may_follow: bool,
    seq: Seq,
    type_key: i64,
    attempts: i32,
    conflicts: i32,
    crashes: i32,
    size: i32,
    unreachable_for: Option<f64>,
    refused_ago: Option<f64>,
    id: String,
    aggregate: Option<String>,
    queue: String,
    properties: Option<Vec<u8>>,
    body: Option<Vec<u8>>,
}

/// Leases the commands of each wanted group that have been available for longest, in the order of the request.
///
/// A probe looks only at both ends of its group's backlog, and prefers the newest command: if a batch of commands is
/// always refused, those that came after it are the likeliest to work.
///
/// A command that may have been running when a worker died gets no followers and is shown as running from the start, so
/// that the next death can be put down to it.
pub async fn claim(db: &mut Db, holder: Holder<'_>, request: &ClaimRequest) -> Result<Vec<Claim>> {
    let epoch = Epoch::fresh();
    let rows = sqlx::query_as(
        "with paused as materialized (select array(select key from ackwell.command_types where paused) as keys),
         found as materialized (
             select head.seq, w.with_followers,
                    case when w.class & 2 = 2 then $14 / coalesce(head.group_size, 1) else 0 end as weight
             from unnest($4::bigint[], $5::smallint[], $6::bigint[], $7::bool[], $8::bool[])
                  as w (type_key, class, most, with_followers, probes_refused)
             cross join lateral (
                 select * from (
                     select seq, group_size from ackwell.command_queue
                     where w.probes_refused is null and type_key = w.type_key and class = w.class and available_at <= now()
                     order by available_at, seq limit w.most for update skip locked) oldest
                 union all
                 select * from (
                     select seq, group_size from ackwell.command_queue
                     where w.probes_refused is not null and available_at <= now() and seq = (
                         select seq from (
                             (select seq, refused_at from ackwell.command_queue
                              where type_key = w.type_key and class = w.class and available_at <= now()
                              order by available_at, seq limit 256)
                             union all
                             (select seq, refused_at from ackwell.command_queue
                              where type_key = w.type_key and class = w.class and available_at <= now()
                              order by available_at desc, seq desc limit 256)) ends
                         where refused_at is null or w.probes_refused order by refused_at nulls first, seq desc limit 1)
                     for update skip locked) probe) head
             where w.type_key <> all((select keys from paused)::bigint[])
         ), chosen as materialized (
             select seq, with_followers, weight, row_number() over () as n
             from (select *, sum(weight) over (rows unbounded preceding) as weights from found) weighed
             where weight = 0 or weights <= $13
         ), leased as (
             update ackwell.command_queue q
             set worker = $1, epoch = $2, started_at = now(), lease_until = now() + make_interval(secs => $3),
                 available_at = null, progress = null,
                 state = case when (n <= $9 and q.size <= $15) or q.solo or q.lapses > 0 then 'running' else 'claimed' end,
                 permit = case when q.class & 1 = 1 then $11 end, permit_slot = ($12::int[])[n],
                 run_length = case when with_followers and q.lane is not null and not q.solo and q.lapses = 0
                                   then least(1000, $10 / (select count(*) from chosen)) else 0 end
             from chosen where q.seq between chosen.seq and chosen.seq
             returning q.*, n, weight
         ), members as (
             select n, position, class, lane, permit_slot, weight, state = 'running' as is_running, true as may_follow,
                    seq, type_key, attempts, conflicts, crashes, size,
                    extract(epoch from now() - unreachable_since)::float8 as unreachable_for,
                    extract(epoch from now() - refused_at)::float8 as refused_ago
             from leased
             union all
             select leased.n, f.position, f.class, null, null, 0, false,
                    not f.solo and f.routed and f.type_key <> all((select keys from paused)::bigint[]),
                    f.seq, f.type_key, f.attempts, f.conflicts, f.crashes, f.size, null, null
             from leased cross join lateral (
                 select * from ackwell.command_queue where lane = leased.lane and position > 0
                 order by position limit leased.run_length) f
             where leased.run_length > 0
         )
         select m.*, c.id, c.aggregate, c.queue, case when m.size <= $15 then c.properties end as properties,
                case when m.size <= $15 then c.body end as body
         from members m cross join lateral (select * from ackwell.commands where seq = m.seq limit 1) c",
    )
    .bind(holder.worker)
    .bind(epoch)
    .bind(holder.lease_duration.as_secs_f64())
    .bind(column(&request.wanted, |wanted| wanted.group.type_key))
    .bind(column(&request.wanted, |wanted| wanted.group.class))
    .bind(column(&request.wanted, |wanted| wanted.limit as i64))
    .bind(column(&request.wanted, |wanted| wanted.with_followers))
    .bind(column(&request.wanted, |wanted| wanted.probe.map(|probe| probe == Probe::Any)))
    .bind(request.starting as i64)
    .bind(request.followers as i64)
    .bind(HEAVY)
    .bind(&request.permits)
    .bind(request.suspect_budget)
    .bind(SUSPECT_BUDGET)
    .bind(INLINE_BYTES);
    claims(rows.fetch_all(db).await?, epoch)
}

fn claims(mut rows: Vec<Row>, epoch: Epoch) -> Result<Vec<Claim>> {
    rows.sort_unstable_by_key(|row| (row.n, row.position));
    let (mut claims, mut head, mut takes_followers) = (Vec::new(), 0, false);
    for row in rows {
        if row.n != head {
            (head, takes_followers) = (row.n, true);
            claims.push(Claim {
                lease: LeaseId { seq: row.seq, epoch },
                group: Group { type_key: row.type_key, class: row.class },
                lane: row.lane,
                permit: row.permit_slot,
                weight: row.weight,
                is_running: row.is_running,
                commands: Vec::new(),
            });
        }
        takes_followers &= row.may_follow;
        let Some(claim) = claims.last_mut().filter(|_| takes_followers) else { continue };
        let message = row.properties.zip(row.body).map(|(properties, body)| crate::message(properties, body));
        claim.commands.push(Queued {
            seq: row.seq,
            type_key: row.type_key,
            id: row.id,
            aggregate: row.aggregate,
            queue: row.queue,
            attempts: row.attempts.unsigned_abs(),
            conflicts: row.conflicts.unsigned_abs(),
            crashes: row.crashes.unsigned_abs(),
            unreachable_for: Duration::from_secs_f64(row.unreachable_for.unwrap_or_default().max(0.0)),
            refused_ago: row.refused_ago.map(|seconds| Duration::from_secs_f64(seconds.max(0.0))),
            size: row.size.unsigned_abs() as usize,
            message: message.transpose()?.map(Box::new),
        });
    }
    Ok(claims)
}

/// `None` if the record is gone. It goes by the id, as after a failover a number may be another command's.
pub async fn load_message(db: &mut Db, id: &str) -> Result<Option<Message>> {
    let statement = "select properties, body from ackwell.commands where key = $1";
    let row: Option<(Vec<u8>, Vec<u8>)> = sqlx::query_as(statement).bind(text::key(id)).fetch_optional(db).await?;
    row.map(|(properties, body)| crate::message(properties, body)).transpose()
}
