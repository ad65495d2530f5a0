//! Commands, types and workers, as operators see them.

use std::sync::LazyLock;

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use sqlx::{FromRow, Postgres, QueryBuilder};
use uuid::Uuid;

use crate::{
    Db, Result,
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
    /// `None` until it has ended.
    pub status: Option<String>,
    pub finished_at: Option<DateTime<Utc>>,
    pub result: Option<String>,
    pub error: Option<String>,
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

/// Describes the commands of a subquery `picked (seq)`.
static DESCRIBE: LazyLock<String> = LazyLock::new(|| {
    format!(
        ", completing as materialized ({})
    select c.seq, c.id, c.type, c.aggregate, c.heavy, c.parent_id, c.correlation_id, c.received_at,
           c.tenant, c.priority, c.command_key, o.canceled_because, o.replaced_by,
           (select id from ackwell.batches
            where number = (select batch from ackwell.batch_members where member = c.member)) as batch_id,
           o.status, o.finished_at, o.result, o.error, coalesce(o.attempts, q.attempts) as attempts,
           coalesce(o.conflicts, q.conflicts) as conflicts, coalesce(o.crashes, q.crashes) as crashes,
           coalesce(o.started_at, q.started_at) as started_at, coalesce(o.worker, q.worker) as worker,
           coalesce(o.host, (select host from ackwell.workers where id = q.worker)) as host,
           q.state, q.note, q.progress, coalesce(q.cancel_requested, false) as cancel_requested,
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
    from picked
    cross join lateral (select * from ackwell.commands where seq = picked.seq limit 1) c
    left join lateral (select * from ackwell.command_outcomes where seq = c.seq limit 1) o on true
    left join lateral (select * from ackwell.command_queue where seq = c.seq limit 1) q on true
    left join lateral (select * from ackwell.limit_gates where id = q.gate limit 1) gate on true
    left join lateral (
        select seq, state from ackwell.command_queue where lane = q.lane and position = 0 and q.position > 0 limit 1
    ) head on true
    left join lateral (
        select count(*) > 0 as handled, bool_or(c.type <> all(unreachable)) as reachable,
               bool_or(q.type_key # q.tenant_key = any(throttled)) as throttled
        from ackwell.workers where q.seq is not null and alive_until > now() and c.type = any(handlers)
    ) served on true
    order by c.seq desc",
        *COMPLETING
    )
});

pub async fn find(db: &mut Db, id: &str) -> Result<Option<CommandRow>> {
    let mut query = QueryBuilder::new("with picked as (select seq from ackwell.commands where key = ");
    Ok(query.push_bind(text::key(id)).push(")").push(&*DESCRIBE).build_query_as().fetch_optional(db).await?)
}

/// The SHA-256 of a command's body, in hexadecimal.
pub async fn body_digest(db: &mut Db, seq: Seq) -> Result<Option<String>> {
    let statement = "select encode(sha256(body), 'hex') from ackwell.commands where seq = $1";
    Ok(sqlx::query_scalar(statement).bind(seq).fetch_optional(db).await?)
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
    let has_ended: Option<bool> = sqlx::query_scalar(statement).bind(text::key(id)).fetch_optional(db).await?;
    Ok(has_ended.map(|has_ended| if has_ended { Stage::Ended } else { Stage::Recorded }))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Waiting,
    Running,
    Completed,
    Failed,
    Canceled,
    Rejected,
}

#[derive(Debug, Default)]
pub struct Filter {
    pub status: Option<Status>,
    pub command_type: Option<String>,
    pub aggregate: Option<String>,
    pub correlation_id: Option<String>,
    pub parent_id: Option<String>,
    pub heavy: Option<bool>,
}

impl Filter {
    /// Whether [`counts`] has its total.
    fn is_status_alone(&self) -> bool {
        [&self.command_type, &self.aggregate, &self.correlation_id, &self.parent_id].iter().all(|part| part.is_none())
            && self.heavy.is_none()
    }

    fn push(&self, query: &mut QueryBuilder<Postgres>) {
        query.push(match self.status {
            None => " from ackwell.commands c where true",
            Some(Status::Waiting | Status::Running) => {
                " from ackwell.command_queue s join ackwell.commands c using (seq)"
            }
            Some(_) => " from ackwell.command_outcomes s join ackwell.commands c using (seq)",
        });
        query.push(match self.status {
            None => "",
            Some(Status::Waiting) => " where s.state not in ('running', 'held')",
            Some(Status::Running) => " where s.worker is not null and s.state = 'running'",
            Some(Status::Completed) => " where s.status = 'Completed'",
            Some(Status::Failed) => " where s.status = 'Failed'",
            Some(Status::Canceled) => " where s.status = 'Canceled'",
            Some(Status::Rejected) => " where s.status = 'Rejected'",
        });
        if let Some(aggregate) = &self.aggregate {
            query.push(" and c.aggregate_key = ").push_bind(text::short_key(aggregate));
        }
        let texts = [
            ("type", &self.command_type),
            ("aggregate", &self.aggregate),
            ("correlation_id", &self.correlation_id),
            ("parent_id", &self.parent_id),
        ];
        for (column, value) in texts.into_iter().filter_map(|(column, value)| Some((column, value.as_ref()?))) {
            query.push(format_args!(" and c.{column} = ")).push_bind(value);
        }
        if let Some(heavy) = self.heavy {
            query.push(" and c.heavy = ").push_bind(heavy);
        }
    }
}

/// One page, newest first, and the total.
pub async fn list(db: &mut Db, filter: &Filter, limit: i64, offset: i64) -> Result<(Vec<CommandRow>, i64)> {
    let mut page = QueryBuilder::new("with picked as materialized (select seq");
    filter.push(&mut page);
    page.push(" order by seq desc limit ")
        .push_bind(limit)
        .push(" offset ")
        .push_bind(offset)
        .push(")")
        .push(&*DESCRIBE);
    let rows = page.build_query_as().fetch_all(&mut *db).await?;
    if filter.is_status_alone() {
        let Counts { waiting, running, completed, failed, canceled, rejected } = counts(db).await?;
        let all = [waiting, running, completed, failed, canceled, rejected];
        return Ok((rows, filter.status.map_or(all.iter().sum(), |status| all[status as usize])));
    }
    let mut total = QueryBuilder::new("select count(*)");
    filter.push(&mut total);
    Ok((rows, total.build_query_scalar().fetch_one(db).await?))
}

#[derive(Clone, Copy, Debug, FromRow)]
pub struct Counts {
    pub waiting: i64,
    pub running: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    pub rejected: i64,
}

pub async fn counts(db: &mut Db) -> Result<Counts> {
    Ok(sqlx::query_as(
        "select * from
         (select count(*) filter (where state not in ('running', 'held')) as waiting,
                 count(*) filter (where state = 'running') as running
          from ackwell.command_queue) queued,
         (select coalesce(sum(count) filter (where status = 'Completed'), 0)::bigint as completed,
                 coalesce(sum(count) filter (where status = 'Failed'), 0)::bigint as failed,
                 coalesce(sum(count) filter (where status = 'Canceled'), 0)::bigint as canceled,
                 coalesce(sum(count) filter (where status = 'Rejected'), 0)::bigint as rejected
          from ackwell.command_tally) ended",
    )
    .fetch_one(db)
    .await?)
}

#[derive(Debug, FromRow)]
pub struct RunRow {
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: DateTime<Utc>,
    pub worker: Uuid,
    pub host: Option<String>,
    pub outcome: String,
    pub error: Option<String>,
}

/// The last hundred runs that failed or were lost, oldest first.
pub async fn runs(db: &mut Db, seq: Seq) -> Result<Vec<RunRow>> {
    let statement =
        "select * from (select * from ackwell.command_runs where seq = $1 order by id desc limit 100) last order by id";
    Ok(sqlx::query_as(statement).bind(seq).fetch_all(db).await?)
}

#[derive(Debug, FromRow)]
pub struct TypeRow {
    pub name: String,
    pub heavy: bool,
    pub aggregate_pointer: Option<String>,
    pub paused: bool,
    pub workers: i64,
    pub waiting: i64,
    pub running: i64,
}

pub async fn types(db: &mut Db) -> Result<Vec<TypeRow>> {
    Ok(sqlx::query_as(
        "select name, heavy, aggregate_pointer, paused, coalesce(waiting, 0) as waiting, coalesce(running, 0) as running,
                (select count(*) from ackwell.workers where alive_until > now() and name = any(handlers)) as workers
         from ackwell.command_types
         left join (select type_key as key, count(*) filter (where state not in ('running', 'held')) as waiting,
                           count(*) filter (where state = 'running') as running
                    from ackwell.command_queue group by 1) queued using (key)
         order by registered desc, name limit 1000",
    )
    .fetch_all(db)
    .await?)
}

#[derive(Debug, FromRow)]
pub struct WorkerRow {
    pub id: Uuid,
    pub host: String,
    pub pid: i64,
    pub version: String,
    pub handlers: Vec<String>,
    pub unreachable: Vec<String>,
    pub started_at: DateTime<Utc>,
    pub seen_at: DateTime<Utc>,
    pub alive: bool,
    pub duties: Vec<String>,
    pub holds: i64,
    pub running: i64,
    pub pool: i64,
    pub permits: i64,
}

/// The live workers, and dead ones for as long as they hold something.
pub async fn workers(db: &mut Db) -> Result<Vec<WorkerRow>> {
    Ok(sqlx::query_as(
        "select w.*, alive_until > now() as alive, held.*,
                array(select name from ackwell.duties where worker = w.id and held_until > now() order by 1) as duties
         from ackwell.workers w cross join lateral (
             select count(*) as holds, count(*) filter (where state = 'running') as running,
                    (select count(distinct permit) from ackwell.command_queue, unnest(permits) as permit
                     where worker = w.id and permit ~ '^[0-9]+:heavy:$') as permits,
                    (select count(*) from ackwell.command_queue where pool = w.id) as pool
             from ackwell.command_queue where worker = w.id) held
         where alive_until > now() or holds > 0 order by started_at limit 1000",
    )
    .fetch_all(db)
    .await?)
}
