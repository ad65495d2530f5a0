//! Turns the outcome of a run into what is to be committed, and reports it once it is.

use std::time::Duration;

use ackwell_messages::{
    Message,
    failure::{self, Cause},
    names, text,
};
use ackwell_store::{
    commands::{self, End, Step, WaitReason},
    outbox::{Entry, Purpose},
};
use chrono::Utc;
use tokio::time::Instant;
use uuid::Uuid;

use super::{Flushed, Lane, Pending};
use crate::{
    commands::{
        Node,
        commit::{Ending, HandlerTransaction},
        decide::{Next, Past, decide},
        engine::Engine,
        metrics::Event,
        run::Outcome,
        set_aside,
    },
    handler::{Carry, Effects, Problem, conflict_wait},
};

/// A command whose end is not committed yet.
pub(super) struct Finished {
    pub command: Pending,
    pub ending: Ending,
}

impl Lane {
    /// Acts on the outcome of the next command's run.
    pub(super) async fn conclude(&mut self, outcome: Outcome, ran_for: Option<Duration>) -> Flushed {
        match outcome {
            Outcome::Stopped => return self.flush(false).await,
            Outcome::Succeeded { result, mut effects, transaction } => {
                self.tell_circuit(None, ran_for);
                self.pending[0].served.note_sql(transaction.is_none() && !effects.statements.is_empty());
                self.carry.absorb(&effects.changes);
                self.acknowledge_replay(&mut effects);
                let ending = self.end_next(End::Completed(result), 1, ran_for);
                ending.effects = effects;
                if let Some(open) = transaction {
                    ending.transaction = HandlerTransaction::Open(Box::new(open));
                }
            }
            Outcome::Ended(problem) => return Box::pin(self.cope(problem, ran_for)).await,
        }
        Flushed::Kept
    }

    async fn cope(&mut self, problem: Problem, ran_for: Option<Duration>) -> Flushed {
        self.tell_circuit(Some(&problem), ran_for);
        let next = &mut self.pending[0];
        let (type_is_resting, others_have_succeeded) = {
            let circuit = next.served.circuit();
            (circuit.is_resting(), next.handler_refused_at.is_some_and(|time| circuit.has_succeeded_since(time)))
        };
        let past = Past {
            type_is_resting,
            others_have_succeeded,
            database_well_for: self.engine.node.health.writable_for(),
            attempts: next.queued.attempts,
            conflicts: next.queued.conflicts.saturating_add(next.conflicts),
            conflicts_in_place: next.conflicts,
            unreachable_for: next.queued.unreachable_for,
        };
        let decision = decide(&next.served.policy, past, problem, 0.75 + fastrand::f64() / 2.0);
        let attempts = u32::from(decision.is_attempt);
        if decision.is_conflict {
            next.conflicts += 1;
            next.served.metrics.count(Event::Conflict);
        }
        match decision.next {
            Next::Fail(cause) => self.fail(cause, attempts, ran_for),
            Next::Reject(reason) => {
                let mut effects = Effects::default();
                self.acknowledge_replay(&mut effects);
                self.end_next(End::Rejected(reason), attempts, ran_for).effects = effects;
            }
            Next::Wait { reason, delay, note } => {
                self.end_next(End::Wait { reason, delay, note, refused: decision.is_refusal }, attempts, ran_for);
                self.pending.clear();
            }
            Next::RunAgain(conflict) => {
                let (retry, command_id) = (next.conflicts, next.queued.id.clone());
                if !self.finished.is_empty() {
                    let flushed = self.flush(true).await;
                    if flushed != Flushed::Kept {
                        return flushed;
                    }
                }
                self.carry = Carry::default();
                let wait = conflict_wait(&self.engine.environment, &conflict, retry).await;
                let (wait_ms, reason) = (wait.as_secs_f64() * 1000.0, text::truncate(&conflict.note, 1000));
                tracing::debug!(event = "command.conflict", command_id, retry, wait_ms, reason, "running it again");
                self.pause(wait).await;
            }
        }
        Flushed::Kept
    }

    /// If the next command is a replay, tells whoever replayed it that it has now been handled.
    fn acknowledge_replay(&self, effects: &mut Effects) {
        if let Some(word) = failure::acknowledgement(self.pending[0].message(), Utc::now()) {
            effects.add_own(Entry::new(word, Purpose::Message));
        }
    }

    /// Tells the circuit of the next command's type how its run has ended. `None` is a success.
    fn tell_circuit(&self, problem: Option<&Problem>, ran_for: Option<Duration>) {
        let (Pending { served, queued, .. }, now) = (&self.pending[0], Instant::now());
        let (command_type, mut circuit) = (&*served.name, served.circuit());
        let began = now - ran_for.unwrap_or_default();
        let (was_resting, mut reason) = (circuit.is_resting(), "");
        match problem {
            None | Some(Problem::Rejected(_)) => circuit.answered(true, began, now),
            Some(Problem::Failed(_) | Problem::GaveUp(_) | Problem::Later(_) | Problem::Conflict(_)) => {
                circuit.answered(false, began, now);
            }
            Some(Problem::Refused(kind, cause)) => {
                circuit.refused(queued.seq, *kind, now);
                reason = &cause.message;
            }
            Some(Problem::Unreachable(note)) => {
                circuit.unreachable(now);
                reason = note;
            }
            Some(Problem::Outage(_)) => {}
        }
        let (is_resting, next_probe_in) = (circuit.is_resting(), circuit.next_probe_in(now));
        drop(circuit);
        if is_resting && !was_resting {
            tracing::warn!(event = "handler.unreachable", command_type, reason, "its commands wait");
        } else if was_resting && !is_resting {
            tracing::info!(event = "handler.reachable", command_type, "its commands go on");
        }
        if is_resting || was_resting {
            self.engine.alarm.ring_in(next_probe_in.unwrap_or_default());
        }
    }

    /// Ends the next command for good.
    pub(super) fn fail(&mut self, cause: Cause, attempts: u32, ran_for: Option<Duration>) {
        let (next, token) = (&self.pending[0], Uuid::new_v4());
        let copy = failure_copy(&self.engine.node, &next.queued.queue, &next.queued.id, next.message(), token, &cause);
        let hold = next.served.policy.hold_after_failure && self.key.is_some();
        self.end_next(End::Failed { error: cause.message, token, hold }, attempts, ran_for).effects.add_own(copy);
        if hold {
            self.pending.clear();
        }
    }

    pub(super) fn end_next(&mut self, end: End, attempts: u32, ran_for: Option<Duration>) -> &mut Ending {
        if self.finished.is_empty() {
            self.finished_since = Instant::now();
        }
        let command = self.pending.pop_front().expect("a lane with a lease has a command");
        let ending = command.ending(self.key, end, attempts, ran_for);
        self.finished.push(Finished { command, ending });
        &mut self.finished.last_mut().expect("it was just added").ending
    }
}

impl Pending {
    pub(super) fn ending(
        &self,
        lane: Option<commands::Lane>,
        end: End,
        attempts: u32,
        ran_for: Option<Duration>,
    ) -> Ending {
        // Conflicts are added when the command leaves this lease.
        let conflicts = if end.is_keep() { 0 } else { self.conflicts };
        let step = Step { seq: self.queued.seq, lane, fence: None, attempts, conflicts, ran_for, end };
        Ending { step, effects: Effects::default(), transaction: HandlerTransaction::Unused }
    }
}

impl Finished {
    /// Whether all that it did is visible through the context of the next command.
    pub(super) fn shows_in_context(&self) -> bool {
        self.command.served.handler.is_in_process() && !self.ending.has_sql() && self.command.bytes.is_none()
    }

    /// Logs and counts an end that has committed.
    pub(super) fn announce(self, engine: &Engine) {
        let Pending { queued, served, .. } = &self.command;
        let (command_id, command_type) = (text::truncate(&queued.id, 256), &*served.name);
        let attempt = queued.attempts.saturating_add(self.ending.step.attempts);
        let event = match &self.ending.step.end {
            End::Completed(_) => {
                tracing::debug!(event = "command.completed", command_id, command_type, attempt, "completed");
                Event::Completed
            }
            End::Failed { error, .. } => {
                let error = text::truncate(error, 2000);
                tracing::warn!(event = "command.failed", command_id, command_type, attempt, error, "failed for good");
                Event::Failed
            }
            End::Rejected(reason) => {
                let reason = text::truncate(reason, 2000);
                tracing::debug!(event = "command.rejected", command_id, command_type, reason, "its handler said no");
                Event::Rejected
            }
            End::Canceled => {
                tracing::info!(event = "command.canceled", command_id, command_type, "stopped and canceled");
                Event::Canceled
            }
            End::Wait { reason, delay, note, .. } => {
                engine.alarm.ring_in(*delay);
                let (wait_ms, error) =
                    (delay.as_millis() as u64, note.as_deref().map(|note| text::truncate(note, 2000)));
                if *reason == WaitReason::Retry {
                    tracing::info!(
                        event = "command.retrying",
                        command_id,
                        command_type,
                        attempt,
                        wait_ms,
                        error,
                        "the attempt failed"
                    );
                    Event::Retried
                } else {
                    tracing::debug!(
                        event = "command.postponed",
                        command_id,
                        command_type,
                        ?reason,
                        wait_ms,
                        error,
                        "waits at no cost"
                    );
                    Event::Postponed
                }
            }
            End::Release | End::Keep(_) => {
                tracing::debug!(event = "command.released", command_id, command_type, "given back at no cost");
                Event::Released
            }
        };
        served.metrics.count(event);
    }

    pub(super) fn announce_loss(self) {
        let (command_id, ran) = (text::truncate(&self.command.queued.id, 256), self.ending.step.ran_for.is_some());
        if ran {
            tracing::warn!(
                event = "lease.lost",
                command_id,
                "the command is no longer this worker's; its run is dropped"
            );
        }
    }
}

/// The copy of a failed command for the error queue. It has the id that the command was recorded under, and the token
/// that lets it restart the command.
pub(in crate::commands) fn failure_copy(
    node: &Node,
    queue: &str,
    id: &str,
    message: &Message,
    token: Uuid,
    cause: &Cause,
) -> Entry {
    let mut message = message.clone();
    if message.id().is_none() {
        message.headers.set(names::MESSAGE_ID, id);
        message.properties.message_id = Some(id.to_owned().into());
    }
    message.headers.set(names::FAILURE_TOKEN, token.to_string());
    set_aside::copy(node, queue, message, cause)
}
