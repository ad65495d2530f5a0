//! The only writer of outcomes: it writes what became of commands, if they are still the caller's.

use std::{collections::HashSet, sync::LazyLock, time::Duration};

use ackwell_messages::failure::Cause;
use uuid::Uuid;

use super::{
    Epoch, Group, Holder, KeyId, Lane, Seq, answers,
    lanes::{self, CLASS_AS_HEAD},
    members,
};
use crate::{Db, Result, column};

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub seq: Seq,
    pub lane: Option<Lane>,
    /// The key of a leased command.
    pub key: Option<KeyId>,
    /// The epoch that the row must have: the lease's for a head, none for a follower.
    pub fence: Option<Epoch>,
    /// What to add to the command's counts.
    pub attempts: u32,
    pub conflicts: u32,
    /// How long the handler ran, if it did.
    pub ran_for: Option<Duration>,
    /// Whether it applies the command's receipt. A command that has one can take no other step.
    pub has_receipt: bool,
    /// Whether another process has the lease's token, and so may be writing a receipt at any moment.
    pub is_lent: bool,
    pub end: End,
}

impl Step {
    /// For a command that has no lease and has not run.
    pub fn new(seq: Seq, lane: Option<Lane>, end: End) -> Self {
        Self {
            seq,
            lane,
            key: None,
            fence: None,
            attempts: 0,
            conflicts: 0,
            ran_for: None,
            has_receipt: false,
            is_lent: false,
            end,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// With its result as JSON.
    Completed(Option<String>),
    /// Its handler said no, for this reason.
    Rejected(String),
    /// With `hold`, it stays at the head of its lane.
    Failed { cause: Cause, token: Uuid, hold: bool },
    /// Only applies if a cancel was requested, and nothing else applies then. A command that had failed keeps the token
    /// of its failure, so that it can still be replayed.
    Canceled { token: Option<Uuid> },
    /// It is canceled with no run, as it has expired, been replaced, or been canceled by its key. Its row says which.
    Withdrawn,
    Wait {
        reason: WaitReason,
        delay: Duration,
        note: Option<String>,
        /// Whether its handler refused it or could not be reached.
        refused: bool,
        /// Why the attempt failed, if it is retried.
        cause: Option<Box<Cause>>,
    },
    /// It leaves its lane, until it is [recalled](recall_parked) or this time has passed.
    Park(Duration),
    /// Back to where it was.
    Release,
    /// It is next, and takes over this lease of its lane.
    Keep { epoch: Epoch, is_running: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitReason {
    Retry,
    Later,
    Conflict,
    Unreachable,
    Outage,
}

impl End {
    pub fn is_keep(&self) -> bool {
        matches!(self, Self::Keep { .. })
    }

    /// Whether the command will not run again.
    pub(super) fn is_final(&self) -> bool {
        self.final_status().is_some() || matches!(self, Self::Failed { .. })
    }

    /// The status of an end that removes the command from the queue.
    fn final_status(&self) -> Option<&'static str> {
        match self {
            Self::Completed(_) => Some("Completed"),
            Self::Failed { hold: false, .. } => Some("Failed"),
            Self::Rejected(_) => Some("Rejected"),
            Self::Canceled { .. } | Self::Withdrawn => Some("Canceled"),
            Self::Failed { hold: true, .. } | Self::Wait { .. } | Self::Park(_) | Self::Release | Self::Keep { .. } => {
                None
            }
        }
    }

    /// The state of a command that stays in the queue.
    fn state(&self) -> &'static str {
        match self {
            Self::Failed { .. } => "held",
            Self::Wait { reason: WaitReason::Retry, .. } => "retry",
            Self::Wait { reason: WaitReason::Later, .. } => "later",
            Self::Wait { reason: WaitReason::Conflict, .. } => "conflict",
            Self::Wait { reason: WaitReason::Unreachable, .. } => "unreachable",
            Self::Wait { reason: WaitReason::Outage, .. } => "outage",
            Self::Park(_) => "parked",
            Self::Keep { is_running: true, .. } => "running",
            Self::Keep { is_running: false, .. } => "claimed",
            Self::Completed(_) | Self::Rejected(_) | Self::Canceled { .. } | Self::Withdrawn | Self::Release => "ready",
        }
    }

    fn note(&self) -> Option<&str> {
        match self {
            Self::Failed { cause: Cause { message: error, .. }, .. } | Self::Rejected(error) => Some(error),
            Self::Wait { note, .. } => note.as_deref(),
            Self::Completed(_)
            | Self::Canceled { .. }
            | Self::Withdrawn
            | Self::Park(_)
            | Self::Release
            | Self::Keep { .. } => None,
        }
    }

    /// Why its run failed, if it did.
    pub(super) fn cause(&self) -> Option<&Cause> {
        if let Self::Failed { cause, .. } = self {
            return Some(cause);
        }
        if let Self::Wait { cause, .. } = self { cause.as_deref() } else { None }
    }

    fn token(&self) -> Option<Uuid> {
        match self {
            Self::Failed { token, .. } => Some(*token),
            Self::Canceled { token } => *token,
            Self::Completed(_)
            | Self::Rejected(_)
            | Self::Withdrawn
            | Self::Wait { .. }
            | Self::Park(_)
            | Self::Release
            | Self::Keep { .. } => None,
        }
    }

    fn is_park(&self) -> bool {
        matches!(self, Self::Park(_))
    }

    fn delay(&self) -> Option<Duration> {
        if let Self::Wait { delay, .. } | Self::Park(delay) = self { Some(*delay) } else { None }
    }

    pub fn result(&self) -> Option<&str> {
        if let Self::Completed(result) = self { result.as_deref() } else { None }
    }
}

#[derive(Debug)]
pub enum Settled {
    /// With the groups of the followers that became heads, and of the commands that were given back.
    Done(Vec<Group>),
    /// These were taken over, canceled or ended before. The transaction must be rolled back.
    FencedOut(HashSet<Seq>),
    /// The leases of these are lent, and they have a receipt or may be about to. The transaction must be rolled back.
    Contended(HashSet<Seq>),
}

impl Settled {
    /// For steps of commands that have no lease, and whose rows the caller has locked.
    pub(super) fn unleased(self) -> Vec<Group> {
        match self {
            Self::Done(runnable) => runnable,
            Self::FencedOut(_) | Self::Contended(_) => unreachable!("their rows are locked, and have no lease"),
        }
    }
}

/// Applies all the steps, or none, frees their permits, and tells their batches and publishers. A lane's steps start with its head, and
/// no command has two. There is no `holder` if an operator acts.
pub async fn settle(db: &mut Db, holder: Option<Holder<'_>>, steps: &[&Step]) -> Result<Settled> {
    lanes::lock(db, &lanes_to_lock(steps)).await?;
    let locked_by_others = lock_lent(db, steps).await?;
    if !locked_by_others.is_empty() {
        return Ok(Settled::Contended(locked_by_others));
    }
    let (leaving, staying): (Vec<&Step>, Vec<&Step>) = steps.iter().partition(|step| step.end.final_status().is_some());
    let (finished, members, awaited) = finish(db, holder, &leaving).await?;
    let mut applied = HashSet::<Seq>::from_iter(finished.iter().copied());
    let requeued = requeue(db, holder, &staying).await?;
    applied.extend(requeued.iter().map(|row| row.seq));
    let receipts = remove_receipts(db, steps, &applied).await?;
    let overtaken = steps.iter().filter(|step| step.is_lent && receipts.contains(&step.seq));
    let overtaken = HashSet::from_iter(overtaken.map(|step| step.seq));
    if !overtaken.is_empty() {
        return Ok(Settled::Contended(overtaken));
    }
    let is_fenced_out =
        |step: &&&Step| !applied.contains(&step.seq) || receipts.contains(&step.seq) != step.has_receipt;
    let fenced_out: HashSet<Seq> = steps.iter().filter(is_fenced_out).map(|step| step.seq).collect();
    assert!(!fenced_out.is_empty() || applied.len() == steps.len(), "a command has two steps");
    if !fenced_out.is_empty() {
        return Ok(Settled::FencedOut(fenced_out));
    }
    note_runs(db, holder, steps).await?;
    let finished = members.into_iter().zip(finished).filter_map(|(member, seq)| Some((member?, seq)));
    let held = requeued.iter().filter_map(|row| Some((row.failed_member?, row.seq)));
    members::end(db, &Vec::from_iter(finished.chain(held))).await?;
    let awaited = awaited.into_iter().chain(requeued.iter().filter(|row| row.has_failed_awaited).map(|row| row.seq));
    answers::add(db, steps, &awaited.collect()).await?;
    let with_head: HashSet<Lane> =
        staying.iter().filter_map(|step| step.lane.filter(|_| !step.end.is_park())).collect();
    let mut headless =
        Vec::from_iter(steps.iter().filter_map(|step| step.lane).filter(|lane| !with_head.contains(lane)));
    headless.dedup();
    let mut runnable = lanes::promote(db, &headless).await?;
    runnable.extend(requeued.iter().filter(|row| row.is_available).map(|row| row.group));
    Ok(Settled::Done(runnable))
}

/// Puts the commands that are parked for these lanes back in them. Call it just before settling `steps`, which end the
/// heads of those lanes and pass their leases on to no follower.
pub async fn recall_parked(db: &mut Db, recalled: &[Lane], steps: &[&Step]) -> Result<()> {
    if recalled.is_empty() {
        return Ok(());
    }
    lanes::lock(db, &[recalled, &lanes_to_lock(steps)].concat()).await?;
    lanes::recall(db, recalled).await
}

pub(super) fn lanes_to_lock(steps: &[&Step]) -> Vec<Lane> {
    let kept: HashSet<Lane> = steps.iter().filter_map(|step| step.lane.filter(|_| step.end.is_keep())).collect();
    let lanes = steps.iter().filter_map(|step| step.lane).filter(|lane| !kept.contains(lane));
    lanes.chain(steps.iter().filter_map(|step| step.key.map(KeyId::lock))).collect()
}

/// Locks the rows of lent leases, and returns those that another transaction has locked. That may be an application's,
/// which can stay open for long, so no batch may wait for it.
async fn lock_lent(db: &mut Db, steps: &[&Step]) -> Result<HashSet<Seq>> {
    let lent = Vec::from_iter(steps.iter().filter(|step| step.is_lent).map(|step| step.seq));
    if lent.is_empty() {
        return Ok(HashSet::new());
    }
    let statement = "select seq from unnest($1::bigint[]) as lent (seq)
                     where case when (select true from ackwell.command_queue where seq = lent.seq for update skip locked)
                                then false else (select true from ackwell.command_queue where seq = lent.seq) end";
    Ok(sqlx::query_scalar(statement).bind(lent).fetch_all(db).await?.into_iter().collect())
}

/// This must be a later statement than those that lock the rows, so that it sees a receipt that they waited for.
async fn remove_receipts(db: &mut Db, steps: &[&Step], locked: &HashSet<Seq>) -> Result<HashSet<Seq>> {
    let leased = steps.iter().filter(|step| step.fence.is_some() && locked.contains(&step.seq));
    let leased = Vec::from_iter(leased.map(|step| step.seq));
    if leased.is_empty() {
        return Ok(HashSet::new());
    }
    let statement = "delete from ackwell.command_receipts where seq = any($1) returning seq";
    let removed = sqlx::query_scalar(statement).bind(leased).fetch_all(db).await?;
    Ok(removed.into_iter().collect())
}

/// The commands that have ended, the member of a batch that each of them is, and those whose publishers wait for an answer.
type Finished = (Vec<Seq>, Vec<Option<Uuid>>, Vec<Seq>);

async fn finish(db: &mut Db, holder: Option<Holder<'_>>, steps: &[&Step]) -> Result<Finished> {
    if steps.is_empty() {
        return Ok(Default::default());
    }
    Ok(sqlx::query_as(
        "with gone as (
             delete from ackwell.command_queue q
             using (select unnest($3::bigint[]), unnest($4::bigint[]), unnest($5::int[]), unnest($6::int[]),
                           unnest($7::float8[]), unnest($8::text[]), unnest($9::text[]), unnest($10::text[]),
                           unnest($11::uuid[]), unnest($12::bool[]))
                   as s (seq, fence, attempts, conflicts, ran_for, status, result, error, token, is_withdrawn)
             where q.seq between s.seq and s.seq and q.epoch is not distinct from s.fence
               and (is_withdrawn or q.cancel_requested = (s.status = 'Canceled'))
             returning q.seq, q.member, q.is_awaited, q.worker, q.attempts + s.attempts as attempts,
                       q.conflicts + s.conflicts as conflicts, q.crashes, s.ran_for, s.status, s.result, s.error, s.token,
                       s.is_withdrawn, q.canceled_because, q.replaced_by, q.type_key, q.class, q.queued_at
         ), outcomes as (
             insert into ackwell.command_outcomes (worker, host, finished_at, seq, attempts, conflicts, crashes,
                                                   started_at, status, result, error, failure_token, canceled_because,
                                                   replaced_by, type_key, heavy, queued_at)
             select coalesce(worker, $1),
                    case when worker <> $1 then (select host from ackwell.workers where id = gone.worker) else $2 end,
                    statement_timestamp(), seq, attempts, conflicts, crashes,
                    statement_timestamp() - make_interval(secs => ran_for), status, result, error, token,
                    case when is_withdrawn then coalesce(canceled_because, 'Expired') end,
                    case when is_withdrawn then replaced_by end, type_key, class & 1 = 1, queued_at
             from gone)
         select coalesce(array_agg(seq), '{}'), coalesce(array_agg(member), '{}'),
                coalesce(array_agg(seq) filter (where is_awaited), '{}')
         from gone",
    )
    .bind(holder.map(|holder| holder.worker))
    .bind(holder.map(|holder| holder.host))
    .bind(column(steps, |step| step.seq))
    .bind(column(steps, |step| step.fence.map(|epoch| epoch.0)))
    .bind(column(steps, |step| step.attempts.cast_signed()))
    .bind(column(steps, |step| step.conflicts.cast_signed()))
    .bind(column(steps, |step| step.ran_for.map(|time| time.as_secs_f64())))
    .bind(column(steps, |step| step.end.final_status()))
    .bind(column(steps, |step| step.end.result()))
    .bind(column(steps, |step| step.end.note()))
    .bind(column(steps, |step| step.end.token()))
    .bind(column(steps, |step| step.end == End::Withdrawn))
    .fetch_one(db)
    .await?)
}

#[derive(sqlx::FromRow)]
struct Requeued {
    seq: Seq,
    #[sqlx(flatten)]
    group: Group,
    is_available: bool,
    failed_member: Option<Uuid>,
    has_failed_awaited: bool,
}

/// Each of these becomes, or stays, the head of its lane, unless it is parked.
async fn requeue(db: &mut Db, holder: Option<Holder<'_>>, steps: &[&Step]) -> Result<Vec<Requeued>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
        "with kept as (
             update ackwell.command_queue q
             set state = s.state, note = s.note, progress = null, permits = null, gate = 0,
                 position = case when s.state = 'parked' then q.seq else 0 end, parked = q.parked or s.state = 'parked',
                 lane = case when s.state <> 'parked' then q.lane end,
                 joins_lane = case when s.state = 'parked' then q.lane else q.joins_lane end,
                 class = case when s.keep is null then {CLASS_AS_HEAD} else q.class end,
                 expires_at = case when s.state <> 'held' then q.expires_at end,
                 attempts = q.attempts + s.attempts, conflicts = q.conflicts + s.conflicts,
                 pool = case when s.state = 'ready' then q.pool end,
                 unreachable_since = case when s.refused or s.state = 'outage' then coalesce(q.unreachable_since, now())
                                          when s.state = 'ready' then q.unreachable_since end,
                 refused_at = case when s.refused then now() when s.state = 'ready' then q.refused_at end,
                 available_at = case when s.state = 'ready' then q.queued_at when s.delay = 0 then statement_timestamp() end,
                 is_put_back = s.state = 'ready',
                 due_at = case when s.delay > 0 then statement_timestamp() + make_interval(secs => s.delay) end,
                 epoch = s.keep, worker = case when s.keep is not null then $1::uuid end,
                 lease_until = case when s.keep is not null then statement_timestamp() + make_interval(secs => $3) end,
                 started_at = statement_timestamp(), run_length = case when s.keep is not null then 1000 else 0 end
             from (select unnest($4::bigint[]), unnest($5::bigint[]), unnest($6::int[]), unnest($7::int[]),
                          unnest($8::text[]), unnest($9::text[]), unnest($10::float8[]), unnest($11::bigint[]),
                          unnest($12::uuid[]), unnest($13::bool[]), unnest($14::float8[]))
                  as s (seq, fence, attempts, conflicts, state, note, delay, keep, token, refused, ran_for)
             -- Only a command that has a lease can get a receipt.
             cross join lateral (select case when s.fence is null then s.seq
                                             else (select seq from ackwell.command_queue where seq = s.seq for update) end
                                        as seq offset 0) locked
             where q.seq between locked.seq and locked.seq and q.epoch is not distinct from s.fence and not q.cancel_requested
               and q.state <> 'held'
             returning q.seq, q.attempts, q.conflicts, q.crashes, s.note, s.token, q.type_key, q.class, q.member,
                       q.is_awaited, q.available_at is not null as is_available, q.queued_at, s.ran_for
         ), outcomes as (
             insert into ackwell.command_outcomes (worker, host, status, seq, attempts, conflicts, crashes, error,
                                                   failure_token, type_key, heavy, queued_at, started_at, finished_at)
             select $1, $2, 'Failed', seq, attempts, conflicts, crashes, note, token, type_key, class & 1 = 1, queued_at,
                    statement_timestamp() - make_interval(secs => ran_for), statement_timestamp()
             from kept where token is not null)
         select seq, type_key, class, is_available, case when token is not null then member end as failed_member,
                token is not null and is_awaited as has_failed_awaited
         from kept"
    )
    });
    if steps.is_empty() {
        return Ok(Vec::new());
    }
    Ok(sqlx::query_as(STATEMENT.as_str())
        .bind(holder.map(|holder| holder.worker))
        .bind(holder.map(|holder| holder.host))
        .bind(holder.map(|holder| holder.lease_duration.as_secs_f64()))
        .bind(column(steps, |step| step.seq))
        .bind(column(steps, |step| step.fence.map(|epoch| epoch.0)))
        .bind(column(steps, |step| step.attempts.cast_signed()))
        .bind(column(steps, |step| step.conflicts.cast_signed()))
        .bind(column(steps, |step| step.end.state()))
        .bind(column(steps, |step| step.end.note()))
        .bind(column(steps, |step| step.end.delay().map(|delay| delay.as_secs_f64())))
        .bind(column(steps, |step| if let End::Keep { epoch, .. } = step.end { Some(epoch.0) } else { None }))
        .bind(column(steps, |step| step.end.token()))
        .bind(column(steps, |step| matches!(step.end, End::Wait { refused: true, .. })))
        .bind(column(steps, |step| step.ran_for.map(|time| time.as_secs_f64())))
        .fetch_all(db)
        .await?)
}

/// Keeps the runs that failed. Waits are not kept, as there is no bound on their number.
async fn note_runs(db: &mut Db, holder: Option<Holder<'_>>, steps: &[&Step]) -> Result<()> {
    let runs = Vec::from_iter(steps.iter().filter_map(|step| Some((step.seq, step.ran_for?, step.end.cause()?))));
    if runs.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "insert into ackwell.command_runs (worker, host, outcome, seq, started_at, error, error_type, stack)
         select $1, $2, 'Failed', seq, now() - make_interval(secs => ran_for), error, error_type, nullif(stack, '')
         from unnest($3::bigint[], $4::float8[], $5::text[], $6::text[], $7::text[])
              as run (seq, ran_for, error, error_type, stack)",
    )
    .bind(holder.map(|holder| holder.worker))
    .bind(holder.map(|holder| holder.host))
    .bind(column(&runs, |(seq, ..)| *seq))
    .bind(column(&runs, |(_, ran_for, _)| ran_for.as_secs_f64()))
    .bind(column(&runs, |(.., cause)| cause.message.as_str()))
    .bind(column(&runs, |(.., cause)| cause.kind.as_str()))
    .bind(column(&runs, |(.., cause)| cause.detail.as_str()))
    .execute(db)
    .await?;
    Ok(())
}
