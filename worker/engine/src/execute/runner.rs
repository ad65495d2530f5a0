//! Takes the commands of one lease through their runs and commits, as its turn says.

use std::{pin::pin, sync::Arc, time::Duration};

use ackwell_messages::{failure::Cause, text};
use ackwell_store::{
    queue::{self, Claim, End, Queued, Step, WaitReason},
    within,
};
use futures_util::future::maybe_done;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{
    CLEAN_UP, Executor, RunOutcome, Slots, StartWindow,
    conclude::Leased,
    host::LeaseHost,
    lent, run,
    slots::Slot,
    turn::{Action, Start, Turn},
};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Lease, telemetry},
    commit::{Ending, Verdict},
    handler::{Carry, Conflict, Context, Effects, Invocation, OwnTransaction, Problem, RunScope, conflict_wait},
};

/// The longest that a command which has ended waits to share a commit with the next.
const COMMIT_WITHIN: Duration = Duration::from_millis(20);

/// After this long, a lease leaves its followers to the next claim, which gives other aggregates a turn.
const LONGEST_TURN: Duration = Duration::from_secs(1);

/// A command that has waited this long for its slot goes back to the store, where another worker can have it.
const LONGEST_WAIT_FOR_SLOT: Duration = Duration::from_millis(400);

/// The same for the memory of a large message. It is longer, as going back loses its place in the line for that.
const LONGEST_WAIT_FOR_MEMORY: Duration = Duration::from_secs(5);

/// A run that has lasted this long is shown as running, and nothing more is lined up behind it.
const SLOW: Duration = Duration::from_millis(100);

pub(crate) struct Runner {
    executor: Arc<Executor>,
    lease: Arc<Lease>,
    host: Arc<LeaseHost>,
    slots: Slots,
    turn: Turn<Leased>,
    began: Instant,
    /// When the first of the uncommitted commands ended.
    ahead_since: Instant,
    carry: Carry,
    /// Whether the store shows the lease's command as running.
    is_shown_running: bool,
    gives_back: bool,
    ended: Ended,
}

/// What the scheduler learns from a lease.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ended {
    /// Whether a handler has run. If none has, the lease's tokens are unused.
    pub has_run: bool,
    /// By how much its command missed the time of its token.
    pub late_by: Option<Duration>,
}

impl Runner {
    /// Holds the lease, which was asked for at `asked`.
    pub fn new(executor: Arc<Executor>, claim: Claim, asked: Instant, slots: Slots) -> Self {
        let now = Instant::now();
        let commands = claim.commands.into_iter().map_while(|queued| {
            let handler = executor.registry.get(queued.type_key)?.clone();
            // From now and not from `asked`, so that a success just before the refusal is never taken for one after it.
            let refused_at = queued.refused_ago.and_then(|ago| now.checked_sub(ago));
            let (expires_at, is_under_rate) = (queued.expires_in.map(|left| asked + left), slots.window.is_some());
            Some(Leased {
                queued,
                handler,
                conflicts: 0,
                conflict: None,
                refused_at,
                expires_at,
                is_under_rate,
                memory: None,
                if_rejected: None,
                is_lent: false,
            })
        });
        let turn = Turn::new(claim.lease.epoch, claim.lane, commands.collect());
        let lease = executor.leases.hold(claim.lease, asked);
        let host = LeaseHost { executor: executor.clone(), lease: lease.clone(), is_heavy: slots.is_heavy };
        Self {
            executor,
            lease,
            host: Arc::new(host),
            slots,
            turn,
            began: now,
            ahead_since: now,
            carry: Carry::default(),
            is_shown_running: claim.is_running,
            gives_back: false,
            ended: Ended::default(),
        }
    }

    /// Fails the lease's command with no run, as it lacks what one of its limits counts by. That holds no aggregate, as
    /// it would not for a message that is set aside on arrival.
    pub async fn fail(mut self, cause: Cause) -> Ended {
        while self.may_start() == Start::Now && self.current().queued.message.is_none() && !self.turn.is_ahead() {
            self.load_message().await;
        }
        if self.may_start() == Start::Now && !self.turn.is_ahead() {
            self.executor.conclusions.fail_unrun(&mut self.turn, cause, false);
        }
        self.run().await
    }

    /// Ends with the lease.
    pub async fn run(mut self) -> Ended {
        loop {
            match self.turn.next(self.may_start()) {
                Action::Run => self.start().await,
                Action::Conclude(problem, ran_for) => self.conclude(problem, ran_for),
                Action::CommitAlone(ending) => Box::pin(self.commit_with_receipt(None, *ending)).await,
                Action::AwaitTransaction => {
                    Box::pin(lent::await_transaction(&self.executor, &self.lease, &mut self.turn)).await
                }
                Action::Commit(endings) => _ = self.commit(endings, self.slots.idle() > 0).await,
                Action::Over => return self.ended,
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn may_start(&self) -> Start {
        let must_stop = self.gives_back || self.lease.is_over() || self.executor.stopping.is_cancelled();
        let Some(next) = self.turn.current().filter(|next| !must_stop && !next.handler.is_paused()) else {
            return Start::Never;
        };
        let Some((last, ending)) = self.turn.uncommitted().next_back() else { return Start::Now };
        // A command may run ahead only if it can learn through its context all that the ones before it did.
        let may_run_ahead = [last, next].iter().all(|one| one.handler.handler.is_in_process() && one.memory.is_none())
            && next.queued.message.is_some()
            && next.conflict.is_none()
            // In one commit, keys are canceled before any command is recorded.
            && !ending.effects.sends_key
            && self.ahead_since.elapsed() < COMMIT_WITHIN;
        match (self.began.elapsed() < LONGEST_TURN, may_run_ahead) {
            (false, _) => Start::Never,
            (true, false) => Start::AfterCommit,
            (true, true) => Start::Now,
        }
    }

    fn current(&self) -> &Leased {
        self.turn.current().expect("the turn has a command to run")
    }

    fn current_mut(&mut self) -> &mut Leased {
        self.turn.current_mut().expect("the turn has a command to run")
    }

    /// Takes the current command one step towards its run, or through it.
    async fn start(&mut self) {
        if self.has_expired() {
            return self.turn.end(self.turn.step(End::Withdrawn).into());
        }
        if let Some(conflict) = self.current_mut().conflict.take() {
            return Box::pin(self.wait_out(conflict)).await;
        }
        if self.current().queued.message.is_none() {
            return Box::pin(self.load_message()).await;
        }
        let window = self.slots.window;
        if let Some(StartWindow { opens, lead, .. }) = window {
            self.wait_until(opens.checked_sub(lead).unwrap_or(opens)).await;
        }
        let slot = match self.slots.try_take(self.current().handler.key) {
            Some(slot) => Some(slot),
            // Commands that have ended do not wait with it.
            None if self.turn.is_ahead() => {
                self.commit_those_ahead(false).await;
                return;
            }
            None => Box::pin(self.wait_for_slot()).await,
        };
        if let Some(StartWindow { opens, closes, .. }) = window {
            self.wait_until(opens).await;
            self.ended.late_by = Instant::now().checked_duration_since(closes);
            if self.ended.late_by.is_some() || self.may_start() == Start::Never {
                return self.gives_back = true;
            }
        }
        if self.has_expired() {
            return;
        }
        let Leased { queued: Queued { refused_ago, crashes, tenant_key, .. }, handler, .. } = self.current();
        let is_due = |_: &Slot| {
            let now = Instant::now();
            let tenant_is_due = handler.throttled().try_start(*tenant_key, now);
            tenant_is_due && handler.circuit().try_start(refused_ago.is_some(), now)
        };
        let Some(slot) = slot.filter(is_due) else { return self.gives_back = true };
        if *crashes > 0 && *crashes >= self.executor.max_crashes {
            let problem = format!("{crashes} workers died while this command ran, so it may be a poison message");
            return self.executor.conclusions.fail_unrun(&mut self.turn, Cause::new("Ackwell.Crashed", problem), true);
        }
        self.ended.has_run = true;
        self.run_handler(slot).await;
    }

    fn has_expired(&self) -> bool {
        self.current().expires_at.is_some_and(|at| at <= Instant::now())
    }

    async fn wait_until(&self, time: Instant) {
        if time > Instant::now() {
            Box::pin(self.unless_stopped(sleep_until(time))).await;
        }
    }

    async fn wait_for_slot(&self) -> Option<Slot> {
        let slot = timeout(LONGEST_WAIT_FOR_SLOT, self.slots.take(self.current().handler.key));
        self.unless_stopped(slot).await?.ok().filter(|_| self.may_start() != Start::Never)
    }

    async fn load_message(&mut self) {
        let Queued { type_key, size, .. } = self.current().queued;
        self.slots.note_slow(type_key);
        let memory = timeout(LONGEST_WAIT_FOR_MEMORY, self.slots.memory.take(type_key, size));
        let Some(Ok(memory)) = self.unless_stopped(memory).await else { return self.gives_back = true };
        let (store, id) = (&self.executor.receipts.store, &self.current().queued.id);
        let loaded =
            within(BOOKKEEPING_TIMEOUT, async { queue::load_message(&mut *store.connection().await?, id).await });
        match self.unless_stopped(loaded).await {
            Some(Ok(Some(message))) => {
                let command = self.current_mut();
                (command.queued.message, command.memory) = (Some(Box::new(message)), Some(memory));
            }
            Some(Ok(None)) => self.wait_for_database("its record is gone".into()),
            Some(Err(error)) => self.wait_for_database(error.to_string()),
            None => {}
        }
    }

    /// Unlike an outage during a run, this never fails the command, as a failure needs the message.
    fn wait_for_database(&mut self, note: String) {
        let end = End::Wait {
            reason: WaitReason::Outage,
            delay: Duration::from_secs(1),
            note: Some(note),
            refused: false,
            cause: None,
        };
        self.turn.end(self.turn.step(end).into());
    }

    async fn wait_out(&mut self, conflict: Conflict) {
        self.carry = Carry::default();
        let (retry, command_id) = (self.current().conflicts, &self.current().queued.id);
        let wait = conflict_wait(&self.executor.reader, &conflict, retry).await;
        let (wait_ms, reason) = (wait.as_secs_f64() * 1000.0, text::truncate(&conflict.note, 1000));
        tracing::debug!(event = "command.conflict", command_id, retry, wait_ms, reason, "running it again");
        if !wait.is_zero() {
            self.unless_stopped(sleep(wait)).await;
        }
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.lease.stop.run_until_cancelled(self.executor.stopping.run_until_cancelled(work)).await.flatten()
    }

    /// If the command runs ahead, those before it commit meanwhile: when it needs them to, or they have waited enough.
    async fn run_handler(&mut self, slot: Slot) {
        let (executor, context, began) = (self.executor.clone(), self.context(), Instant::now());
        let (handler, seq) = (self.current().handler.clone(), self.current().queued.seq);
        let clean_up = CLEAN_UP.min(executor.leases.duration / 8);
        let limit = handler.policy.timeout_for(context.message());
        let mut running = pin!(maybe_done(async {
            let outcome = run(&*handler.handler, &context, limit, clean_up, &executor.leases.halt).await;
            drop(slot);
            (outcome, began.elapsed())
        }));
        let must_commit = self.turn.is_ahead()
            && tokio::select! {
                biased;
                () = &mut running => false,
                () = context.needs_commit() => true,
                () = sleep_until(self.ahead_since + COMMIT_WITHIN) => true,
            };
        if must_commit {
            let mut commit = pin!(self.commit_those_ahead(true));
            let run_counts = tokio::select! {
                run_counts = &mut commit => run_counts,
                () = &mut running => commit.await,
            };
            if !run_counts {
                context.cancel_token().cancel();
                return running.await;
            }
            context.catch_up();
        }
        tokio::select! {
            biased;
            () = &mut running => {}
            () = async { sleep_until(began + SLOW).await } => {
                self.slots.note_slow(handler.key);
                if !std::mem::replace(&mut self.is_shown_running, true) {
                    self.lease.report(seq, None);
                }
                running.as_mut().await;
            }
        }
        let (outcome, took) = running.take_output().expect("the run has ended");
        executor.conclusions.metrics.observe(handler.key, took.saturating_sub(context.waited()));
        handler.note_run(took);
        if !self.turn.is_ahead() {
            self.ahead_since = Instant::now();
        }
        self.current_mut().is_lent |= context.has_lent();
        if self.current().is_lent && Box::pin(lent::end_by_receipt(&executor, &self.lease, &mut self.turn, took)).await
        {
            return;
        }
        match outcome {
            RunOutcome::Succeeded { result, effects, transaction } => {
                self.succeed(result, effects, transaction, took).await
            }
            RunOutcome::Problem(problem) => {
                self.current_mut().if_rejected = context.local();
                self.conclude(problem, Some(took));
            }
            RunOutcome::Stopped => self.gives_back = true,
        }
    }

    fn context(&self) -> Context {
        let Leased { queued, handler, .. } = self.current();
        let (message, attempt) = (self.current().message().clone(), queued.attempts.saturating_add(1));
        let scope = RunScope {
            environment: self.executor.receipts.environment.clone(),
            host: self.host.clone(),
            cancel: self.lease.stop.child_token(),
            carry: self.carry.clone(),
            is_ahead: self.turn.is_ahead(),
            span: telemetry::command_span(&queued.id, &handler.name, attempt, &message),
        };
        let (id, command_type, aggregate) = (queued.id.clone(), handler.name.clone(), queued.aggregate.clone());
        let Queued { seq, priority, .. } = *queued;
        let tenant = queued.tenant.clone();
        Context::new(Invocation { seq, id, command_type, aggregate, tenant, priority, attempt, message }, scope)
    }

    async fn succeed(
        &mut self,
        result: Option<String>,
        mut effects: Effects,
        open: Option<OwnTransaction>,
        took: Duration,
    ) {
        let command = self.current();
        self.executor.conclusions.tell_circuit(command, None, Some(took));
        command.handler.note_sql(open.is_some() || !effects.statements.is_empty());
        effects.acknowledge_replay(command.message());
        self.carry.absorb(&effects.changes);
        let ending = Ending {
            step: Step { attempts: 1, ran_for: Some(took), ..self.turn.step(End::Completed(result)) },
            effects,
        };
        match open {
            Some(open) => Box::pin(self.commit_with_receipt(Some(open), ending)).await,
            None => self.turn.end(ending),
        }
    }

    fn conclude(&mut self, problem: Problem, ran_for: Option<Duration>) {
        self.executor.conclusions.problem(&mut self.turn, problem, ran_for);
    }

    async fn commit_with_receipt(&mut self, open: Option<OwnTransaction>, ending: Ending) {
        let (ran_for, time_limit) = (ending.step.ran_for, self.current().handler.policy.timeout);
        match self.executor.receipts.commit(&self.lease, open, ending, time_limit).await {
            Ok(Some(ending)) => self.turn.end(ending),
            Ok(None) => self.gives_back = true,
            Err(problem) => {
                self.carry = Carry::default();
                self.conclude(problem, ran_for);
            }
        }
    }

    /// Commits all that have ended. Returns whether a run of the current command still counts.
    async fn commit_those_ahead(&mut self, is_running: bool) -> bool {
        while self.turn.is_ahead() {
            let endings = self.turn.commit_now();
            if !self.commit(endings, is_running).await {
                return false;
            }
        }
        true
    }

    /// `next_runs` says whether the command that takes over the lease is running, or can start at once.
    async fn commit(&mut self, mut endings: Vec<Ending>, next_runs: bool) -> bool {
        let mut kept = None;
        if let Some(Step { seq, end: End::Keep { is_running, .. }, .. }) = endings.last_mut().map(|last| &mut last.step)
        {
            (*is_running, kept) = (next_runs, Some((*seq, Instant::now())));
        }
        self.lease.begin_settling();
        let (endings, verdict) = self.executor.batcher.commit(endings).await;
        let is_committed = matches!(verdict, Verdict::Committed);
        self.lease.end_settling(kept.filter(|_| is_committed));
        let answer = self.turn.answer(endings, verdict);
        answer.committed.iter().for_each(|(command, ending)| self.executor.conclusions.announce(command, &ending.step));
        if let Some((command, _)) = answer.lost.filter(|(_, ending)| ending.step.ran_for.is_some()) {
            let command_id = text::truncate(&command.queued.id, 256);
            tracing::warn!(
                event = "lease.lost",
                command_id,
                "this worker has lost the command's lease, so the run is discarded"
            );
        }
        if is_committed {
            self.is_shown_running = next_runs;
        } else if !answer.run_counts {
            self.carry = Carry::default();
            self.turn.uncommitted().for_each(|(_, ending)| self.carry.absorb(&ending.effects.changes));
        }
        answer.run_counts
    }
}
