//! Takes the commands of one lease through their runs, in order, and gets their ends committed.
//!
//! A command may start before the one ahead of it has committed, if it can learn all that that one did through its
//! context. Should that commit then be refused, the later runs are dropped, at no cost, and made again.

mod ending;

use std::{collections::VecDeque, pin::pin, sync::Arc, time::Duration};

use ackwell_messages::{Message, failure::Cause};
use ackwell_store::{
    commands::{self, Claim, End, LeaseId, Queued},
    within,
};
use futures_util::future::{OptionFuture, maybe_done};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    time::{Instant, sleep, sleep_until},
};

use self::ending::Finished;
use super::{
    PATIENCE,
    commit::{Refusal, Submission, Verdict},
    engine::{Engine, Served},
    run::{self, Outcome},
};
use crate::{
    base::{leases::Lease, telemetry},
    handler::{Carry, Context, Problem, Subject, Surroundings},
};

pub(super) use self::ending::failure_copy;

/// The longest that a finished command waits to share a commit with the next.
const COMMIT_WITHIN: Duration = Duration::from_millis(20);

/// After this long, a lane leaves its followers to the next claim, which sees pauses and gives other lanes a turn.
const TURN: Duration = Duration::from_secs(1);

/// The most bytes of large messages that the lanes of one kind have in memory.
const LARGE_BYTES: usize = 64 * 1024 * 1024;

/// What lanes compete for.
#[derive(Clone)]
pub(super) struct Limits {
    /// One for each handler that may run.
    slots: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
}

impl Limits {
    pub fn new(slots: Arc<Semaphore>) -> Self {
        Self { slots, bytes: Arc::new(Semaphore::new(LARGE_BYTES)) }
    }

    pub fn with_own_slot(&self) -> Self {
        Self { slots: Arc::new(Semaphore::new(1)), bytes: self.bytes.clone() }
    }
}

/// A command that has not ended yet.
struct Pending {
    queued: Queued,
    served: Arc<Served>,
    /// Those under this lease.
    conflicts: u32,
    /// When its handler last refused it, if that is how its last run ended.
    handler_refused_at: Option<Instant>,
    /// Why the commit of its last run was refused, and how long that ran.
    refused: Option<(Problem, Option<Duration>)>,
    /// Its share of [`LARGE_BYTES`].
    bytes: Option<OwnedSemaphorePermit>,
}

pub(super) struct Lane {
    engine: Arc<Engine>,
    lease: Arc<Lease>,
    key: Option<commands::Lane>,
    /// Commands that have ended and are not committed. The lease is on the first of these, else of `pending`.
    finished: Vec<Finished>,
    finished_since: Instant,
    pending: VecDeque<Pending>,
    carry: Carry,
    suspect: Option<OwnedSemaphorePermit>,
}

/// What a commit has done to the lane.
#[derive(PartialEq)]
enum Flushed {
    /// The lease is on the next command.
    Kept,
    /// One of the finished commands is pending again.
    Rewound,
    /// The lease has ended.
    Over,
}

impl Lane {
    /// Holds the lease, which was asked for at `asked`.
    pub fn new(engine: Arc<Engine>, claim: Claim, asked: Instant, suspect: Option<OwnedSemaphorePermit>) -> Self {
        let pending = claim.commands.into_iter().map_while(|queued| {
            let served = engine.served.get(&queued.type_key)?.clone();
            // From now and not from `asked`, so that a success just before the refusal is never taken for one after it.
            let handler_refused_at = queued.refused_ago.and_then(|ago| Instant::now().checked_sub(ago));
            Some(Pending { queued, served, conflicts: 0, handler_refused_at, refused: None, bytes: None })
        });
        Self {
            pending: pending.collect(),
            lease: engine.leases.hold(claim.lease, asked),
            key: claim.lane,
            finished: Vec::new(),
            finished_since: asked,
            carry: Carry::default(),
            suspect,
            engine,
        }
    }

    pub fn lease_id(&self) -> LeaseId {
        self.lease.id()
    }

    pub fn is_stopped(&self) -> bool {
        self.lease.is_over()
    }

    pub fn is_suspect(&self) -> bool {
        self.suspect.is_some()
    }

    pub fn usually_ends_within(&self, time: Duration) -> bool {
        self.pending.iter().all(|next| next.served.usually_ends_within(time))
    }

    pub fn note_permit(&self) {
        self.lease.has_permit.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Gives the commands back without running them.
    pub async fn release(mut self) {
        self.flush(false).await;
    }

    /// `starting` is told when the first handler has its slot. If it stops listening before that, the lease ends.
    pub async fn run(mut self, limits: Limits, mut starting: Option<oneshot::Sender<()>>) {
        let (began, head) = (Instant::now(), self.lease.id().seq);
        loop {
            let goes_on = self.pending.front().is_some_and(|next| {
                next.refused.is_some()
                    || (next.queued.seq == head || self.finished.is_empty() || began.elapsed() < TURN)
                        && !self.is_stopped()
                        && !self.engine.node.stopping.is_cancelled()
            });
            let flushed = if goes_on { self.step(&limits, &mut starting).await } else { self.flush(false).await };
            if flushed == Flushed::Over {
                return;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Takes the next command one step further.
    async fn step(&mut self, limits: &Limits, starting: &mut Option<oneshot::Sender<()>>) -> Flushed {
        if let Some((problem, ran_for)) = self.pending[0].refused.take() {
            return self.conclude(Outcome::Ended(problem), ran_for).await;
        }
        if !self.may_run_ahead() {
            let flushed = self.flush(true).await;
            if flushed != Flushed::Kept {
                return flushed;
            }
        }
        let (stop, stopping) = (self.lease.stop.clone(), self.engine.node.stopping.clone());
        // Commands that have ended do not wait with it.
        let slot = match limits.slots.clone().try_acquire_owned() {
            Ok(slot) if self.pending[0].queued.message.is_some() => Some(slot),
            _ if !self.finished.is_empty() => return self.flush(true).await,
            _ => None,
        };
        let ready = match slot {
            Some(slot) => Ok(slot),
            None => tokio::select! {
                ready = Box::pin(self.pending[0].prepare(&self.engine, limits)) => ready,
                () = stop.cancelled() => return self.flush(false).await,
                () = stopping.cancelled() => return self.flush(false).await,
                Some(()) = OptionFuture::from(starting.as_mut().map(oneshot::Sender::closed)) => {
                    return self.flush(false).await;
                }
            },
        };
        let slot = match ready {
            Ok(slot) => slot,
            Err(problem) => return self.conclude(Outcome::Ended(problem), None).await,
        };
        // The commit or the slot that it has waited for may have taken longer than the lease, and its type may
        // have begun to rest.
        let next = &self.pending[0];
        if self.is_stopped() || !next.served.circuit().try_start(next.queued.refused_ago.is_some(), Instant::now()) {
            drop(slot);
            return self.flush(false).await;
        }
        let crashes = self.pending[0].queued.crashes;
        if crashes > 0 && crashes >= self.engine.node.config.max_crashes {
            let problem = format!("{crashes} workers died while it ran; it may be what kills them");
            self.fail(Cause::new("Ackwell.Crashed", problem), 0, None);
            return Flushed::Kept;
        }
        if starting.take().is_some_and(|starting| starting.send(()).is_err()) {
            return self.flush(false).await;
        }
        self.run_next(slot).await
    }

    fn may_run_ahead(&self) -> bool {
        let Some(last) = self.finished.last() else { return true };
        let next = &self.pending[0];
        last.shows_in_context()
            && next.served.handler.is_in_process()
            && next.queued.message.is_some()
            && self.finished_since.elapsed() < COMMIT_WITHIN
    }

    async fn run_next(&mut self, slot: OwnedSemaphorePermit) -> Flushed {
        let (engine, served, context) = (self.engine.clone(), self.pending[0].served.clone(), self.context());
        let run = async {
            let ended = run::run(&engine, &served, &context).await;
            drop(slot);
            ended
        };
        let mut run = pin!(maybe_done(run));
        if !self.finished.is_empty() {
            let commit_now = tokio::select! {
                biased;
                () = &mut run => false,
                () = context.needs_commit() => true,
                () = sleep_until(self.finished_since + COMMIT_WITHIN) => true,
            };
            if commit_now {
                let flushed = {
                    let mut flush = pin!(self.flush(true));
                    tokio::select! {
                        flushed = &mut flush => flushed,
                        () = &mut run => flush.await,
                    }
                };
                if flushed != Flushed::Kept {
                    context.cancel_token().cancel();
                    run.await;
                    return flushed;
                }
                context.catch_up();
            }
        }
        run.as_mut().await;
        let (outcome, ran_for) = run.take_output().expect("the run has ended");
        self.conclude(outcome, Some(ran_for)).await
    }

    fn context(&self) -> Context {
        let Pending { queued, served, .. } = &self.pending[0];
        let (message, attempt) = (self.pending[0].message().clone(), queued.attempts.saturating_add(1));
        let span = telemetry::command_span(&queued.id, &served.name, attempt, &message);
        let subject = Subject {
            seq: queued.seq,
            id: queued.id.clone(),
            command_type: served.name.clone(),
            aggregate: queued.aggregate.clone(),
            attempt,
            message,
        };
        let surroundings = Surroundings {
            environment: self.engine.environment.clone(),
            lease: Some(self.lease.clone()),
            carry: self.carry.clone(),
            is_ahead: !self.finished.is_empty(),
            span,
        };
        Context::new(subject, surroundings)
    }

    /// Commits the finished commands. With `keep`, the lease passes to the next; without, it ends.
    async fn flush(&mut self, mut keep: bool) -> Flushed {
        if self.finished.is_empty() {
            self.end_next(End::Release, 0, None);
        }
        loop {
            let lease = self.lease.id();
            let next = self.pending.front().filter(|_| keep);
            let kept = next.map(|next| next.queued.seq);
            let keeping = next.map(|next| next.ending(self.key, End::Keep(lease.epoch), 0, None));
            let (commands, mut endings): (Vec<_>, Vec<_>) =
                self.finished.drain(..).map(|one| (one.command, one.ending)).unzip();
            endings.extend(keeping);
            endings[0].step.fence = Some(lease.epoch);

            self.lease.begin_settling();
            let asked = Instant::now();
            let submission =
                Submission { lease, endings, time_limit: commands[commands.len() - 1].served.policy.timeout };
            let (submission, verdict) = self.engine.committer.commit(&self.engine, submission, &self.lease.stop).await;
            let committed = matches!(verdict, Verdict::Committed);
            self.lease.end_settling(kept.filter(|_| committed).map(|seq| (seq, asked)));
            self.finished = commands
                .into_iter()
                .zip(submission.endings)
                .map(|(command, ending)| Finished { command, ending })
                .collect();

            let (index, refusal) = match verdict {
                Verdict::Committed => {
                    self.finished.drain(..).for_each(|one| one.announce(&self.engine));
                    return if kept.is_some() { Flushed::Kept } else { Flushed::Over };
                }
                Verdict::Abandoned => return Flushed::Over,
                Verdict::Refused(index, refusal) => (index, refusal),
            };
            self.carry = Carry::default();
            let mut undone = self.finished.split_off(index.min(self.finished.len())).into_iter();
            self.finished.iter().for_each(|kept| self.carry.absorb(&kept.ending.effects.changes));
            match (refusal, undone.next()) {
                (Refusal::Problem(problem), Some(Finished { mut command, ending })) => {
                    command.refused = Some((problem, ending.step.ran_for));
                    undone.rev().for_each(|later| self.pending.push_front(later.command));
                    self.pending.push_front(command);
                    return Flushed::Rewound;
                }
                (Refusal::RolledBack, Some(head)) if index == 0 => {
                    self.pending = [head.command].into();
                    self.end_next(End::Release, 0, None);
                }
                // The head was asked to cancel, or is another worker's now.
                (_, Some(head)) if index == 0 => {
                    if head.ending.step.end == End::Canceled {
                        head.announce_loss();
                        return Flushed::Over;
                    }
                    self.pending = [head.command].into();
                    self.end_next(End::Canceled, 0, head.ending.step.ran_for);
                }
                // A follower was canceled or rolled back, or the run was halved.
                _ => self.pending.clear(),
            }
            keep = false;
        }
    }

    /// Waits in place, unless the command must stop.
    async fn pause(&self, wait: Duration) {
        if !wait.is_zero() {
            self.lease.stop.run_until_cancelled(sleep(wait)).await;
        }
    }
}

impl Pending {
    /// Loads the message if it is a large one, and waits for a slot.
    async fn prepare(&mut self, engine: &Engine, limits: &Limits) -> Result<OwnedSemaphorePermit, Problem> {
        if self.queued.message.is_none() {
            self.bytes = limits.bytes.clone().acquire_many_owned(self.queued.size.min(LARGE_BYTES) as u32).await.ok();
            let load =
                async { commands::load_message(&mut *engine.node.store.connection().await?, &self.queued.id).await };
            let loaded = within(PATIENCE, load).await.map_err(|error| Problem::Outage(error.to_string()))?;
            self.queued.message = Some(Box::new(loaded.ok_or_else(|| Problem::Outage("its record is gone".into()))?));
        }
        Ok(limits.slots.clone().acquire_owned().await.expect("the semaphore is never closed"))
    }

    fn message(&self) -> &Message {
        self.queued.message.as_ref().expect("a message is loaded before its command runs")
    }
}
