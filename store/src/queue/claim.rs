//! Leases commands that can run.

use std::{sync::LazyLock, time::Duration};

use ackwell_messages::{Message, flow::Priority, text};
use chrono::{DateTime, Utc};
use sqlx::FromRow;

use super::{
    Epoch, Holder, KeyId, Lane, LeaseId, Permit, PickRequest, Seq, TenantKey,
    pick::{PICK, picking},
};
use crate::{Db, Result, column};

#[derive(Clone, Debug)]
pub struct Queued {
    pub seq: Seq,
    pub type_key: i64,
    pub id: String,
    pub aggregate: Option<String>,
    pub tenant: Option<String>,
    pub tenant_key: TenantKey,
    /// Its own, which it passes on to the commands that it sends.
    pub priority: Priority,
    pub key: Option<KeyId>,
    /// For how long after the claim it may still start.
    pub expires_in: Option<Duration>,
    /// The queue that it came from.
    pub queue: String,
    pub attempts: u32,
    pub conflicts: u32,
    pub crashes: u32,
    /// For how long every try has found its handler out of reach.
    pub unreachable_for: Duration,
    /// How long before the claim its handler refused it, if that is how its last run ended.
    pub refused_ago: Option<Duration>,
    /// Whether it has been parked before.
    pub was_parked: bool,
    pub size: usize,
    /// `None` for a large one, which is loaded when it runs.
    pub message: Option<Box<Message>>,
}

/// A leased command, then those behind it that may run under the same lease.
#[derive(Debug)]
pub struct Claim {
    pub lease: LeaseId,
    /// The index of its group in the request, or of itself among the admitted.
    pub index: usize,
    /// Whether other tenants of its group may have commands too.
    pub has_company: bool,
    /// The place that it had in the queue, unless it is under a limit.
    pub place: Option<DateTime<Utc>>,
    pub lane: Option<Lane>,
    /// Its part of [`SUSPECT_BUDGET`](super::SUSPECT_BUDGET).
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
    wanted: i64,
    has_company: bool,
    place: Option<DateTime<Utc>>,
    lane: Option<Lane>,
    weight: i64,
    is_running: bool,
    may_follow: bool,
    seq: Seq,
    type_key: i64,
    attempts: i32,
    conflicts: i32,
    crashes: i32,
    size: i32,
    parked: bool,
    unreachable_for: Option<f64>,
    refused_ago: Option<f64>,
    id: String,
    aggregate: Option<String>,
    tenant: Option<String>,
    tenant_key: TenantKey,
    priority: i16,
    command_key: Option<KeyId>,
    expires_in: Option<f64>,
    queue: String,
    properties: Option<Vec<u8>>,
    body: Option<Vec<u8>>,
}

/// The end of a statement that leases the rows of `chosen`, and returns them with their followers. It also needs `holder`
/// and `paused`.
///
/// A command that may have been running when a worker died gets no followers and is shown as running from the start, so
/// that the next death can be put down to it. One with a key or an expiry is no follower, as another transaction may end
/// it for as long as it has no lease of its own.
static LEASE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "leased as (
             update ackwell.command_queue q
             set worker = h.id, epoch = h.epoch, started_at = now(), available_at = null, gate = 0, progress = null,
                 lease_until = now() + make_interval(secs => h.seconds), permits = chosen.permits,
                 state = case when (starts and q.size <= {INLINE_BYTES}) or q.solo or q.lapses > 0 then 'running'
                              else 'claimed' end,
                 run_length = case when q.lane is not null and q.command_key is null and not q.solo and q.lapses = 0
                                   then followers else 0 end
             from chosen, holder h where q.seq between chosen.seq and chosen.seq
             returning q.seq, lane, era, position, state, type_key, tenant_key, command_key, attempts, conflicts, crashes,
                       size, parked, unreachable_since, refused_at, expires_at, run_length, n, wanted, has_company, place,
                       weight
         ), members as (
             select n, wanted, has_company, place, position, lane, weight, state = 'running' as is_running, true as may_follow,
                    seq, type_key, tenant_key, command_key, attempts, conflicts, crashes, size, parked,
                    extract(epoch from now() - unreachable_since)::float8 as unreachable_for,
                    extract(epoch from now() - refused_at)::float8 as refused_ago,
                    case when expires_at is not null
                         then extract(epoch from greatest(expires_at, now()) - now())::float8 end as expires_in
             from leased
             union all
             select leased.n, 0, false, null, f.position, null, 0, false,
                    not f.solo and f.routed and f.command_key is null and f.expires_at is null
                        and f.type_key <> all((select keys from paused)::bigint[]),
                    f.seq, f.type_key, f.tenant_key, null, f.attempts, f.conflicts, f.crashes, f.size, f.parked,
                    null, null, null
             from leased cross join lateral (
                 select * from ackwell.command_queue where lane = leased.lane and era = leased.era and position > 0
                 order by position limit leased.run_length) f
             where leased.run_length > 0
         )
         select m.*, c.id, c.aggregate, c.tenant, c.priority, c.queue,
                case when m.size <= {INLINE_BYTES} then c.properties end as properties,
                case when m.size <= {INLINE_BYTES} then c.body end as body
         from members m cross join lateral (select * from ackwell.commands where seq = m.seq limit 1) c"
    )
});

/// Leases the commands whose turn it is, in the order of the request, for groups that have no limit.
///
/// The first `starting` of them start at once. The others are lined up, and are not shown as running. Nor is one with a
/// large message, which may have to wait for memory. The heads share `followers` evenly.
pub async fn claim(
    db: &mut Db,
    holder: Holder<'_>,
    request: &PickRequest,
    starting: usize,
    followers: usize,
) -> Result<Vec<Claim>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "{}, holder as (select $12::uuid as id, $13::bigint as epoch, $14::float8 as seconds),
             chosen as materialized (
                 select *, n <= $15 as starts, null::text[] as permits,
                        case when ($17::bool[])[wanted] then least(1000, $16 / (select count(*) from picked))
                             else 0 end as followers
                 from picked
             ), {}",
            *PICK, *LEASE
        )
    });
    let epoch = Epoch::fresh();
    let rows = picking(&STATEMENT, request)
        .bind(holder.worker)
        .bind(epoch)
        .bind(holder.lease_duration.as_secs_f64())
        .bind(starting as i64)
        .bind(followers as i64)
        .bind(column(&request.wanted, |wanted| wanted.with_followers));
    claims(rows.fetch_all(db).await?, epoch)
}

/// A command that was [picked](super::pick) in this transaction, and that its limits have let through.
#[derive(Debug)]
pub struct Admitted<'a> {
    pub seq: Seq,
    pub weight: i64,
    pub permits: &'a [Permit],
    /// Whether it starts at once.
    pub starts: bool,
}

/// Leases them, with no followers.
pub async fn lease(db: &mut Db, holder: Holder<'_>, admitted: &[Admitted<'_>]) -> Result<Vec<Claim>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "with holder as (select $1::uuid as id, $2::bigint as epoch, $3::float8 as seconds),
             paused as (select null::bigint[] as keys),
             chosen as materialized (
                 select seq, n, n as wanted, weight, starts, false as has_company, null::timestamptz as place, 0 as followers,
                        string_to_array(nullif(permits, ''), chr(10)) as permits
                 from unnest($4::bigint[], $5::bigint[], $6::bool[], $7::text[])
                      with ordinality as given (seq, weight, starts, permits, n)
             ), {}",
            *LEASE
        )
    });
    if admitted.is_empty() {
        return Ok(Vec::new());
    }
    let epoch = Epoch::fresh();
    let rows = sqlx::query_as(STATEMENT.as_str())
        .bind(holder.worker)
        .bind(epoch)
        .bind(holder.lease_duration.as_secs_f64())
        .bind(column(admitted, |one| one.seq))
        .bind(column(admitted, |one| one.weight))
        .bind(column(admitted, |one| one.starts))
        .bind(column(admitted, |one| column(one.permits, Permit::to_string).join("\n")));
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
                index: row.wanted as usize - 1,
                has_company: row.has_company,
                place: row.place,
                lane: row.lane,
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
            tenant: row.tenant,
            tenant_key: row.tenant_key,
            priority: row.priority.into(),
            key: row.command_key,
            expires_in: row.expires_in.map(Duration::from_secs_f64),
            queue: row.queue,
            attempts: row.attempts.unsigned_abs(),
            conflicts: row.conflicts.unsigned_abs(),
            crashes: row.crashes.unsigned_abs(),
            unreachable_for: Duration::from_secs_f64(row.unreachable_for.unwrap_or_default().max(0.0)),
            refused_ago: row.refused_ago.map(|seconds| Duration::from_secs_f64(seconds.max(0.0))),
            was_parked: row.parked,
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
