//! Turns the outcome of a run into the ending that is to be committed, and reports it once it is.

use std::{sync::Arc, time::Duration};

use ackwell_messages::{Message, command, failure::Cause, names, text};
use ackwell_store::{
    outbox::Entry,
    queue::{End, KeyId, Queued, Seq, Step, WaitReason},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Event, RunMetrics,
    decide::{Next, Past, decide},
    slots::Taken,
    turn::{Member, Turn},
};
use crate::{
    base::{Health, Identity, Signals},
    commit::Ending,
    handler::{Conflict, Effects, IfRejected, Problem, RefusalKind, Registration},
    ingest::set_aside,
};

/// A command under a lease.
pub(super) struct Leased {
    pub queued: Queued,
    pub handler: Arc<Registration>,
    /// Those under this lease.
    pub conflicts: u32,
    /// The conflict that it has to wait out before it runs again.
    pub conflict: Option<Conflict>,
    /// When its handler last refused it, if that is how its last run ended.
    pub refused_at: Option<Instant>,
    pub expires_at: Option<Instant>,
    pub is_under_rate: bool,
    /// Set while a large message is loaded.
    pub memory: Option<Taken>,
    /// What its last run left to be written if that was a rejection.
    pub if_rejected: Option<Arc<IfRejected>>,
    /// Whether one of its runs has given the lease's token to another process.
    pub is_lent: bool,
}

impl Leased {
    pub fn message(&self) -> &Message {
        self.queued.message.as_ref().expect("a message is loaded before its command runs")
    }
}

impl Member for Leased {
    fn seq(&self) -> Seq {
        self.queued.seq
    }

    fn conflicts(&self) -> u32 {
        self.conflicts
    }

    fn key(&self) -> Option<KeyId> {
        self.queued.key
    }

    fn is_lent(&self) -> bool {
        self.is_lent
    }
}

pub(crate) struct Conclusions {
    pub identity: Arc<Identity>,
    pub health: Arc<Health>,
    pub signals: Arc<Signals>,
    pub metrics: Arc<RunMetrics>,
}

impl Conclusions {
    /// Ends the turn's current command as the problem calls for, or has it run again.
    pub(super) fn problem(&self, turn: &mut Turn<Leased>, problem: Problem, ran_for: Option<Duration>) {
        let command = turn.current_mut().expect("a command has run");
        self.tell_circuit(command, Some(&problem), ran_for);
        let Leased { queued, handler, .. } = &*command;
        let past = Past {
            type_is_resting: handler.is_resting() || handler.throttled().is_resting(queued.tenant_key),
            is_under_rate: command.is_under_rate,
            others_have_succeeded: command.refused_at.is_some_and(|time| handler.circuit().has_succeeded_since(time)),
            database_well_for: self.health.writable_for(),
            attempts: queued.attempts,
            conflicts: queued.conflicts.saturating_add(command.conflicts),
            conflicts_in_place: command.conflicts,
            unreachable_for: queued.unreachable_for,
            was_parked: queued.was_parked,
        };
        let decision = decide(&handler.policy, past, problem, 0.75 + fastrand::f64() / 2.0);
        if decision.is_conflict {
            self.metrics.count(handler.key, Event::Conflict);
            command.conflicts += 1;
        }
        let (mut effects, refused) = (Effects::default(), decision.is_refusal);
        let end = match decision.next {
            Next::RunAgain(conflict) => return command.conflict = Some(conflict),
            Next::Fail(cause) => self.failure(turn, cause, true, &mut effects),
            Next::SetAside(cause) => self.failure(turn, cause, false, &mut effects),
            Next::Park(wait) => End::Park(wait),
            Next::Reject(reason) => {
                effects.notes.extend(command.if_rejected.take().map(|note| note.0.clone()));
                effects.acknowledge_replay(command.message());
                End::Rejected(reason)
            }
            Next::Wait { reason, delay, note } => End::Wait { reason, delay, note, refused, cause: None },
            Next::Retry(delay, cause) => {
                let note = Some(cause.message.clone());
                End::Wait { reason: WaitReason::Retry, delay, note, refused, cause: Some(cause.into()) }
            }
        };
        turn.end(Ending { step: Step { attempts: decision.is_attempt.into(), ran_for, ..turn.step(end) }, effects });
    }

    /// Fails the turn's current command for good, with no run.
    pub(super) fn fail_unrun(&self, turn: &mut Turn<Leased>, cause: Cause, may_hold: bool) {
        let mut effects = Effects::default();
        let end = self.failure(turn, cause, may_hold, &mut effects);
        turn.end(Ending { step: turn.step(end), effects });
    }

    /// The end for a current command that fails for good. Its copy is added to `effects`.
    fn failure(&self, turn: &Turn<Leased>, cause: Cause, may_hold: bool, effects: &mut Effects) -> End {
        let (command, token) = (turn.current().expect("there is a command to fail"), Uuid::new_v4());
        let Queued { queue, id, .. } = &command.queued;
        effects.add_own(failure_copy(&self.identity, queue, id, command.message(), token, &cause));
        let may_hold = may_hold && command::may_hold(command.message());
        let hold = may_hold && command.handler.policy.hold_after_failure && turn.has_lane();
        End::Failed { cause, token, hold }
    }

    /// Tells the circuit of the command's type how its run has ended. `None` is a success.
    pub(super) fn tell_circuit(&self, command: &Leased, problem: Option<&Problem>, ran_for: Option<Duration>) {
        let now = Instant::now();
        let began = now - ran_for.unwrap_or_default();
        if self.tell_tenants_circuit(command, problem, began, now) {
            return;
        }
        let (command_type, mut circuit) = (&*command.handler.name, command.handler.circuit());
        let (was_resting, mut reason) = (circuit.is_resting(), "");
        match problem {
            None | Some(Problem::Rejected(_)) => circuit.answered(true, began, now),
            Some(Problem::Failed(_) | Problem::GaveUp(_) | Problem::Later(_) | Problem::Conflict(_)) => {
                circuit.answered(false, began, now);
            }
            Some(Problem::Refused(kind, cause)) => {
                circuit.refused(command.queued.seq, *kind, now);
                reason = &cause.message;
            }
            Some(Problem::Unreachable(note)) => {
                circuit.unreachable(now);
                reason = note;
            }
            Some(Problem::Outage(_) | Problem::TooEarly(..) | Problem::Unfit(_)) => {}
        }
        let (is_resting, next_probe_in) = (circuit.is_resting(), circuit.next_probe_in(now));
        drop(circuit);
        if is_resting && !was_resting {
            tracing::warn!(event = "handler.unreachable", command_type, reason, "its commands wait");
        } else if was_resting && !is_resting {
            tracing::info!(event = "handler.reachable", command_type, "its commands continue");
        }
        if is_resting || was_resting {
            self.signals.look.ring_in(next_probe_in.unwrap_or_default());
        }
    }

    /// Returns whether the run was throttled, and that is about its tenant alone.
    fn tell_tenants_circuit(&self, command: &Leased, problem: Option<&Problem>, began: Instant, now: Instant) -> bool {
        let (Queued { seq, tenant, tenant_key, .. }, mut throttled) = (&command.queued, command.handler.throttled());
        let was_resting = throttled.is_resting(*tenant_key);
        let is_about_tenant = match problem {
            Some(Problem::Refused(RefusalKind::Throttled(asked), _)) => {
                throttled.refused(*tenant_key, *seq, *asked, now)
            }
            _ => {
                throttled.answered(*tenant_key, began, now);
                false
            }
        };
        let (is_resting, next_probe_in) = (throttled.is_resting(*tenant_key), throttled.next_probe_in(now));
        drop(throttled);
        let (command_type, tenant) = (&*command.handler.name, tenant.as_deref());
        if is_resting && !was_resting {
            tracing::info!(event = "tenant.throttled", command_type, tenant, "its commands wait");
        } else if was_resting && !is_resting {
            tracing::info!(event = "tenant.resumed", command_type, tenant, "its commands continue");
        }
        if is_resting || was_resting {
            self.signals.look.ring_in(next_probe_in.filter(|_| is_resting).unwrap_or_default());
        }
        is_about_tenant
    }

    /// Logs and counts an ending that has committed.
    pub(super) fn announce(&self, Leased { queued, handler, .. }: &Leased, step: &Step) {
        let (command_id, command_type) = (text::truncate(&queued.id, 256), &*handler.name);
        let attempt = queued.attempts.saturating_add(step.attempts);
        let event = match &step.end {
            End::Completed(_) => {
                tracing::debug!(event = "command.completed", command_id, command_type, attempt, "completed");
                Event::Completed
            }
            End::Failed { cause, .. } => {
                let error = text::truncate(&cause.message, 2000);
                tracing::warn!(
                    event = "command.failed",
                    command_id,
                    command_type,
                    attempt,
                    error,
                    "failed, and will not be retried"
                );
                Event::Failed
            }
            End::Rejected(reason) => {
                let reason = text::truncate(reason, 2000);
                tracing::debug!(event = "command.rejected", command_id, command_type, reason, "its handler said no");
                Event::Rejected
            }
            End::Canceled { .. } => {
                tracing::info!(event = "command.canceled", command_id, command_type, "stopped and canceled");
                Event::Canceled
            }
            End::Withdrawn => {
                tracing::debug!(
                    event = "command.withdrawn",
                    command_id,
                    command_type,
                    "the command expired or was replaced before it ran"
                );
                Event::Canceled
            }
            End::Wait { reason, delay, note, .. } => {
                // It may have been replaced while it ran, or expire before its time.
                let may_be_withdrawn = queued.key.is_some() || queued.expires_in.is_some();
                self.signals.look.ring_in(if may_be_withdrawn { Duration::ZERO } else { *delay });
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
            End::Park(wait) => {
                self.signals.look.ring_in(*wait);
                tracing::debug!(event = "command.parked", command_id, command_type, "waits for its saga to start");
                Event::Postponed
            }
            End::Release | End::Keep { .. } => {
                tracing::debug!(
                    event = "command.released",
                    command_id,
                    command_type,
                    "released without using an attempt"
                );
                Event::Released
            }
        };
        self.metrics.count(handler.key, event);
    }
}

/// The copy of a failed command for the error queue. It has the id that the command was recorded under, and the token
/// that lets it restart the command.
pub(crate) fn failure_copy(
    identity: &Identity,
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
    set_aside::copy(identity, queue, message, cause)
}
