//! Commands, types and workers, as operators see them.

mod counts;
mod filter;
pub mod flows;
mod list;
pub mod samples;
mod workers;

use std::{collections::HashMap, sync::LazyLock};

use ackwell_messages::{Message, erasure::key_of};
use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, FromRow};
use uuid::Uuid;

pub use self::{
    counts::{Counts, TypeRow, counts, types},
    filter::{Filter, Scope},
    list::{Searched, Total, count_by_type, enlist, page, search},
    workers::{WorkerRow, workers},
};
use crate::{
    Db, Result, column,
    queue::{COMPLETING, Seq},
};

#[derive(Debug, FromRow)]
pub struct CommandRow {
    pub seq: Seq,
    pub id: String,
    pub r#type: String,
    pub aggregate: Option<String>,
    pub tenant: Option<String>,
    pub priority: i16,
    pub command_key: Option<String>,
    pub heavy: bool,
    pub parent_id: Option<String>,
    pub correlation_id: Option<String>,
    /// The batch of which it is a member.
    pub batch_id: Option<String>,
    pub received_at: DateTime<Utc>,
    /// When it fell due or will, if that is after its arrival.
    pub due_time: Option<DateTime<Utc>>,
    /// `None` until it has ended.
    pub status: Option<String>,
    pub finished_at: Option<DateTime<Utc>>,
    pub error: Option<String>,
    pub failure_id: Option<Uuid>,
    pub failure_status: Option<String>,
    pub is_erased: bool,
    /// `None` if it was an operator.
    pub canceled_because: Option<String>,
    pub replaced_by: Option<String>,
    pub attempts: i32,
    pub conflicts: i32,
    pub crashes: i32,
    /// Of the current run, or of the one that ended it.
    pub started_at: Option<DateTime<Utc>>,
    pub worker: Option<Uuid>,
    pub host: Option<String>,
    /// `None` once it has left the queue.
    pub state: Option<String>,
    pub note: Option<String>,
    pub progress: Option<String>,
    pub cancel_requested: bool,
    pub suspect: bool,
    /// The time that it waits for, if that is in the future.
    pub until: Option<DateTime<Utc>>,
    pub expires_at: Option<DateTime<Utc>>,
    /// The key that has closed its gate, and the time of that key's next token.
    pub blocked_on: Option<String>,
    pub blocked_until: Option<DateTime<Utc>>,
    pub gate_is_closed: bool,
    /// The command with its key that a worker has.
    pub key_holder_id: Option<String>,
    /// The head of its lane, if it is a follower, and whether that one has failed.
    pub head_id: Option<String>,
    pub head_is_held: Option<bool>,
    pub paused: bool,
    /// Whether a live worker has its handler, and whether one can reach it.
    pub handled: bool,
    pub reachable: bool,
    /// Whether its tenant rests on a live worker.
    pub throttled: bool,
    /// The session whose open transaction has called `ackwell.complete` for it.
    pub completing_session: Option<i32>,
}

/// Joins the failure that the outcome `o` has become. An edit that was set aside has the same token, and is no such failure.
const FAILURE: &str = "left join lateral (
    select id as failure_id, status as failure_status from ackwell.failures
    where token = o.failure_token order by edit_of is not null, received_at limit 1) failure on true";

static DESCRIBE: LazyLock<String> = LazyLock::new(|| {
    format!(
        "with completing as materialized ({})
    select c.seq, c.id, c.type, c.aggregate, c.heavy, c.parent_id, c.correlation_id, c.received_at,
           c.tenant, c.priority, c.command_key, o.canceled_because, o.replaced_by, failure.*,
           c.body_digest is not null as is_erased,
           nullif(greatest(coalesce(o.queued_at, q.queued_at), c.received_at), c.received_at) as due_time,
           (select id from ackwell.batches
            where number = (select batch from ackwell.batch_members where member = c.member)) as batch_id,
           o.status, o.finished_at, left(o.error, $2) as error, coalesce(o.attempts, q.attempts) as attempts,
           coalesce(o.conflicts, q.conflicts) as conflicts, coalesce(o.crashes, q.crashes) as crashes,
           coalesce(o.started_at, q.started_at) as started_at, coalesce(o.worker, q.worker) as worker,
           coalesce(o.host, (select host from ackwell.workers where id = q.worker)) as host,
           q.state, left(q.note, $2) as note, q.progress, coalesce(q.cancel_requested, false) as cancel_requested,
           coalesce(q.class & 2 = 2, false) as suspect,
           nullif(greatest(q.due_at, now()), now()) as until, nullif(q.expires_at, '-infinity') as expires_at,
           nullif(gate.blocked_on, '') as blocked_on, nullif(greatest(gate.until, now()), now()) as blocked_until,
           coalesce(gate.opens_at > now(), false) as gate_is_closed,
           (select id from ackwell.commands where seq = (
               select seq from ackwell.command_queue
               where command_key = q.command_key and worker is not null and seq <> q.seq limit 1)) as key_holder_id,
           (select id from ackwell.commands where seq = head.seq) as head_id, head.state = 'held' as head_is_held,
           coalesce((select paused from ackwell.command_types where key = q.type_key), false) as paused,
           coalesce(served.handled, false) as handled, coalesce(served.reachable, false) as reachable,
           coalesce(served.throttled, false) as throttled,
           case when q.worker is not null
                then (select pid from completing where seq_bits = q.seq & 2147483647 limit 1) end as completing_session
    from unnest($1::bigint[]) with ordinality as picked (seq, n)
    cross join lateral (select * from ackwell.commands where seq = picked.seq limit 1) c
    left join lateral (select * from ackwell.command_outcomes where seq = c.seq limit 1) o on true {FAILURE}
    left join lateral (select * from ackwell.command_queue where seq = c.seq limit 1) q on true
    left join lateral (select * from ackwell.limit_gates where id = q.gate limit 1) gate on true
    left join lateral (
        select seq, state from ackwell.command_queue where lane = q.lane and era = q.era and position = 0 and q.position > 0
        limit 1
    ) head on true
    left join lateral (
        select count(*) > 0 as handled, bool_or(c.type <> all(unreachable)) as reachable,
               bool_or(q.type_key # q.tenant_key = any(throttled)) as throttled
        from ackwell.workers where q.seq is not null and alive_until > now() and c.type = any(handlers)
    ) served on true
    order by picked.n",
        *COMPLETING
    )
});

/// Those of these commands that exist, in the same order. Their errors and notes are cut to `max_characters`.
pub async fn describe(db: &mut Db, seqs: &[Seq], max_characters: i32) -> Result<Vec<CommandRow>> {
    Ok(sqlx::query_as(DESCRIBE.as_str()).bind(seqs).bind(max_characters).fetch_all(db).await?)
}

/// What only a command's own page shows.
#[derive(Debug)]
pub struct Content {
    pub seq: Seq,
    /// Its body is empty unless it was asked for.
    pub message: Message,
    pub body_size: i32,
    /// In hexadecimal. It outlives an erasure.
    pub body_sha256: String,
    pub is_erased: bool,
    pub result: Option<String>,
}

/// The id may be a pseudonym.
pub async fn content(db: &mut Db, id: &str, with_body: bool) -> Result<Option<Content>> {
    let query = sqlx::query_as(
        "select seq, properties, case when $2 then body else '' end, octet_length(body),
                encode(coalesce(body_digest, sha256(body)), 'hex'), body_digest is not null,
                (select result from ackwell.command_outcomes where seq = c.seq)
         from ackwell.commands c where key = $1",
    );
    let content = |(seq, properties, body, body_size, body_sha256, is_erased, result)| {
        Ok(Content { seq, message: crate::message(properties, body)?, body_size, body_sha256, is_erased, result })
    };
    query.bind(key_of(id)).bind(with_body).fetch_optional(db).await?.map(content).transpose()
}

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Recorded,
    Ended,
}

/// `None` if it is not recorded.
pub async fn stage(db: &mut Db, id: &str) -> Result<Option<Stage>> {
    let statement =
        "select exists (select from ackwell.command_outcomes where seq = c.seq) from ackwell.commands c where key = $1";
    let has_ended: Option<bool> = sqlx::query_scalar(statement).bind(key_of(id)).fetch_optional(db).await?;
    Ok(has_ended.map(|has_ended| if has_ended { Stage::Ended } else { Stage::Recorded }))
}

#[derive(Debug, FromRow)]
pub struct RunRow {
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: DateTime<Utc>,
    pub worker: Uuid,
    pub host: Option<String>,
    pub outcome: String,
    pub error: Option<String>,
    pub error_type: Option<String>,
    pub stack: Option<String>,
}

/// The last hundred runs that failed or were lost, oldest first.
pub async fn runs(db: &mut Db, seq: Seq) -> Result<Vec<RunRow>> {
    let statement =
        "select * from (select * from ackwell.command_runs where seq = $1 order by id desc limit 100) last order by id";
    Ok(sqlx::query_as(statement).bind(seq).fetch_all(db).await?)
}

/// What decides whether an ended command can run again.
#[derive(Debug, FromRow)]
pub struct Target {
    pub seq: Seq,
    pub key: Uuid,
    pub id: String,
    pub r#type: String,
    pub heavy: bool,
    pub aggregate: Option<String>,
    pub body_size: i32,
    pub is_erased: bool,
    /// `None` until it has ended.
    pub status: Option<String>,
    /// It changes whenever the command ends anew.
    pub version: i64,
    pub failure_id: Option<Uuid>,
    pub failure_status: Option<String>,
}

/// The version of a command whose outcome, if it has one, is `o`.
const VERSION: &str = "coalesce((extract(epoch from o.finished_at) * 1e6)::bigint, 0)";

/// Those of the commands that exist, by [`key_of`] their ids.
pub async fn targets(db: &mut Db, ids: &[&str]) -> Result<HashMap<Uuid, Target>> {
    let statement = format!(
        "select c.seq, c.key, c.id, c.type, c.heavy, c.aggregate, octet_length(c.body) as body_size,
                c.body_digest is not null as is_erased, o.status, {VERSION} as version, failure.*
         from ackwell.commands c
         left join lateral (select * from ackwell.command_outcomes where seq = c.seq limit 1) o on true {FAILURE}
         where c.key = any($1)"
    );
    let query = sqlx::query_as::<_, Target>(AssertSqlSafe(statement)).bind(column(ids, |id| key_of(id)));
    Ok(query.fetch_all(db).await?.into_iter().map(|target| (target.key, target)).collect())
}
