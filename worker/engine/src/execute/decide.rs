//! What a run that did not succeed costs, and what happens next.

use std::time::Duration;

use ackwell_messages::{failure::Cause, time::MAX_DURATION};
use ackwell_store::queue::WaitReason;

use crate::handler::{Conflict, Policy, Problem, RefusalKind};

/// How often a command runs again after a conflict before it gives up its lease.
const RETRIES_IN_PLACE: u32 = 10;

/// Doubling stops here, unless `retry_delay` is longer.
const LONGEST_RETRY_DELAY: Duration = Duration::from_secs(3600);

const SECOND: Duration = Duration::from_secs(1);

/// A command's past, without the run that has just ended, and the state of its type and of the database.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Past {
    pub attempts: u32,
    pub conflicts: u32,
    /// Those of its conflicts that it has had under this lease.
    pub conflicts_in_place: u32,
    /// Whether it runs under a rate, so that another run needs another token.
    pub is_under_rate: bool,
    /// For how long every run has been refused, or has found its handler or the database out of reach.
    pub unreachable_for: Duration,
    /// Whether another command of its type has succeeded since its previous refusal.
    pub others_have_succeeded: bool,
    /// Whether its type rests, or its tenant does.
    pub type_is_resting: bool,
    pub database_well_for: Duration,
    pub was_parked: bool,
}

#[derive(Debug, PartialEq)]
pub(super) struct Decision {
    pub is_attempt: bool,
    pub is_conflict: bool,
    pub is_refusal: bool,
    pub next: Next,
}

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    /// Under the same lease and permit.
    RunAgain(Conflict),
    Wait {
        reason: WaitReason,
        delay: Duration,
        note: Option<String>,
    },
    /// The attempt has failed, and another follows after this time.
    Retry(Duration, Cause),
    Park(Duration),
    Fail(Cause),
    /// It fails, and holds no aggregate.
    SetAside(Cause),
    Reject(String),
}

/// `jitter` is a factor from 0.75 to 1.25.
pub(super) fn decide(policy: &Policy, past: Past, problem: Problem, jitter: f64) -> Decision {
    let is_refusal = matches!(problem, Problem::Refused(..) | Problem::Unreachable(_) | Problem::Unfit(_));
    let problem = match problem {
        Problem::Refused(kind, cause) if is_about_the_command(kind, past) => Problem::Failed(cause),
        other => other,
    };
    let is_attempt = matches!(problem, Problem::Failed(_) | Problem::GaveUp(_) | Problem::Rejected(_));
    let is_overdue = past.unreachable_for >= policy.unavailable_after;
    let is_conflict = matches!(problem, Problem::Conflict(_));
    let wait = |reason, delay: Duration, note: Option<String>| {
        let note = note.map(|note| Cause::new("", note).message);
        Next::Wait { reason, delay: delay.min(MAX_DURATION), note }
    };
    let next = match problem {
        Problem::GaveUp(cause) => Next::Fail(cause),
        Problem::Failed(cause) if past.attempts.saturating_add(1) >= policy.max_attempts => Next::Fail(cause),
        Problem::Failed(cause) => {
            let doubled = policy.retry_delay.saturating_mul(1 << past.attempts.min(31));
            let delay = doubled.min(LONGEST_RETRY_DELAY.max(policy.retry_delay));
            Next::Retry(delay.mul_f64(jitter).min(MAX_DURATION), cause)
        }
        Problem::TooEarly(wait, cause) if past.was_parked || wait.is_zero() => Next::SetAside(cause),
        Problem::TooEarly(wait, _) => Next::Park(wait),
        Problem::Later(delay) => wait(WaitReason::Later, delay.unwrap_or(policy.retry_delay), None),
        Problem::Rejected(reason) => Next::Reject(Cause::new("", reason).message),
        // A handler that names a time for one command may put it off for as long as it likes.
        Problem::Refused(RefusalKind::Busy(Some(delay)) | RefusalKind::Throttled(Some(delay)), cause)
            if !(is_overdue && past.type_is_resting) =>
        {
            wait(WaitReason::Later, delay, Some(cause.message))
        }
        Problem::Unreachable(note) | Problem::Unfit(note) | Problem::Refused(_, Cause { message: note, .. })
            if is_overdue =>
        {
            Next::Fail(unavailable(policy.unavailable_after, Some(&note)))
        }
        Problem::Refused(RefusalKind::Busy(_) | RefusalKind::Throttled(_), cause) => {
            wait(WaitReason::Unreachable, policy.retry_delay, Some(cause.message))
        }
        Problem::Unreachable(note) | Problem::Unfit(note) | Problem::Refused(_, Cause { message: note, .. }) => {
            let delay = (past.unreachable_for / 4).clamp(SECOND / 10, SECOND * 5);
            wait(WaitReason::Unreachable, delay.mul_f64(jitter), Some(note))
        }
        Problem::Conflict(Conflict { note, .. }) if past.conflicts >= policy.max_conflicts => {
            let limit = policy.max_conflicts;
            Next::Fail(Cause::new("Ackwell.Conflict", format!("more than {limit} conflicts; the last: {note}")))
        }
        Problem::Conflict(Conflict { note, .. }) if past.is_under_rate => {
            wait(WaitReason::Conflict, (SECOND / 20).mul_f64(jitter), Some(note))
        }
        Problem::Conflict(conflict) if past.conflicts_in_place < RETRIES_IN_PLACE => Next::RunAgain(conflict),
        Problem::Conflict(Conflict { note, .. }) => wait(WaitReason::Conflict, SECOND.mul_f64(jitter), Some(note)),
        Problem::Outage(note) if is_overdue && past.database_well_for >= policy.unavailable_after => {
            let waited = humantime::format_duration(policy.unavailable_after);
            let problem = format!(
                "for {waited}, every run lost its database connection, although the server was healthy: {note}"
            );
            Next::Fail(Cause::new("Ackwell.StatementFailed", problem))
        }
        Problem::Outage(note) => wait(WaitReason::Outage, SECOND.mul_f64(jitter), Some(note)),
    };
    Decision { is_attempt, is_conflict, is_refusal, next }
}

/// Whether a refusal costs an attempt.
fn is_about_the_command(kind: RefusalKind, past: Past) -> bool {
    match kind {
        RefusalKind::Denied => past.others_have_succeeded,
        RefusalKind::Unanswered => past.others_have_succeeded || !past.type_is_resting,
        RefusalKind::Busy(_) | RefusalKind::Throttled(_) => false,
    }
}

/// For a command that has waited too long for its handler. `note` says why that could not be reached.
pub(crate) fn unavailable(waited: Duration, note: Option<&str>) -> Cause {
    let waited = humantime::format_duration(waited);
    let message = match note {
        Some(note) => format!("its handler could not be reached for {waited}: {note}"),
        None => format!("no worker had a handler for its type, or could reach one, for {waited}"),
    };
    Cause::new("Ackwell.HandlerUnavailable", message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handler::{Defaults, HandlerOptions};

    fn policy() -> Policy {
        let defaults = Defaults {
            timeout: Duration::from_secs(300),
            max_attempts: 10,
            retry_delay: Duration::from_secs(1),
            max_conflicts: 100,
            unavailable_after: Duration::from_secs(24 * 3600),
        };
        HandlerOptions::new().resolve(&defaults).unwrap()
    }

    fn shown(decision: Decision) -> String {
        let next = match decision.next {
            Next::RunAgain(_) => "again".to_owned(),
            Next::Wait { reason, delay, .. } => format!("{reason:?} {delay:?}"),
            Next::Retry(delay, _) => format!("Retry {delay:?}"),
            Next::Park(wait) => format!("park {wait:?}"),
            Next::Fail(cause) => cause.kind,
            Next::SetAside(cause) => format!("aside {}", cause.kind),
            Next::Reject(reason) => reason,
        };
        format!("+{} +{} {next}", u8::from(decision.is_attempt), u8::from(decision.is_conflict))
    }

    #[test]
    fn only_a_run_that_fails_costs_an_attempt() {
        let failed = || Problem::Failed(Cause::new("Boom", "boom"));
        let conflict = || Problem::Conflict(Conflict { note: "stale".into(), stream: None });
        let away = || Problem::Unreachable("refused".into());
        let early = |wait| Problem::TooEarly(wait, Cause::new("Early", "early"));
        let new = Past::default();
        let last = Past { attempts: 9, ..new };
        let refused = |kind| Problem::Refused(kind, Cause::new("Http", "no"));
        let (resting, alone) = (Past { type_is_resting: true, ..new }, Past { others_have_succeeded: true, ..new });
        let overdue = Past { unreachable_for: SECOND * 86_400, ..new };
        for (past, problem, expected) in [
            (new, failed(), "+1 +0 Retry 1s"),
            (Past { attempts: 1, ..new }, failed(), "+1 +0 Retry 2s"),
            (last, failed(), "+1 +0 Boom"),
            (new, Problem::GaveUp(Cause::new("No", "no")), "+1 +0 No"),
            (last, Problem::Later(None), "+0 +0 Later 1s"),
            (last, Problem::Later(Some(Duration::ZERO)), "+0 +0 Later 0ns"),
            (last, Problem::Later(Some(Duration::MAX)), "+0 +0 Later 3153600000s"),
            (last, away(), "+0 +0 Unreachable 100ms"),
            (Past { unreachable_for: SECOND * 86_400, ..new }, away(), "+0 +0 Ackwell.HandlerUnavailable"),
            (Past { conflicts: 9, conflicts_in_place: 9, ..last }, conflict(), "+0 +1 again"),
            (Past { conflicts: 10, conflicts_in_place: 10, ..last }, conflict(), "+0 +1 Conflict 1s"),
            (Past { is_under_rate: true, ..new }, conflict(), "+0 +1 Conflict 50ms"),
            (Past { conflicts: 99, ..new }, conflict(), "+0 +1 again"),
            (Past { conflicts: 100, ..new }, conflict(), "+0 +1 Ackwell.Conflict"),
            (last, Problem::Outage("down".into()), "+0 +0 Outage 1s"),
            (overdue, Problem::Outage("down".into()), "+0 +0 Outage 1s"),
            (
                Past { database_well_for: Duration::MAX, ..overdue },
                Problem::Outage("down".into()),
                "+0 +0 Ackwell.StatementFailed",
            ),
            (last, Problem::Rejected("no".into()), "+1 +0 no"),
            (last, early(SECOND), "+0 +0 park 1s"),
            (new, early(Duration::ZERO), "+0 +0 aside Early"),
            (Past { was_parked: true, ..new }, early(SECOND), "+0 +0 aside Early"),
            (last, Problem::Unfit("old".into()), "+0 +0 Unreachable 100ms"),
            (overdue, Problem::Unfit("old".into()), "+0 +0 Ackwell.HandlerUnavailable"),
            (new, refused(RefusalKind::Denied), "+0 +0 Unreachable 100ms"),
            (alone, refused(RefusalKind::Denied), "+1 +0 Retry 1s"),
            (overdue, refused(RefusalKind::Denied), "+0 +0 Ackwell.HandlerUnavailable"),
            (last, refused(RefusalKind::Unanswered), "+1 +0 Http"),
            (resting, refused(RefusalKind::Unanswered), "+0 +0 Unreachable 100ms"),
            (Past { type_is_resting: true, ..alone }, refused(RefusalKind::Unanswered), "+1 +0 Retry 1s"),
            (alone, refused(RefusalKind::Busy(None)), "+0 +0 Unreachable 1s"),
            (overdue, refused(RefusalKind::Busy(Some(SECOND * 30))), "+0 +0 Later 30s"),
            (
                Past { type_is_resting: true, ..overdue },
                refused(RefusalKind::Busy(Some(SECOND))),
                "+0 +0 Ackwell.HandlerUnavailable",
            ),
        ] {
            assert_eq!(shown(decide(&policy(), past, problem.clone(), 1.0)), expected, "{past:?} {problem:?}");
        }
    }

    #[test]
    fn the_retry_delay_grows_to_a_bound_and_never_overflows() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let retry_delay = Duration::from_millis(random.u64(..1 << 41) >> random.u32(0..41));
            let policy = Policy { max_attempts: u32::MAX, retry_delay, ..policy() };
            let past = Past { attempts: random.u32(..u32::MAX - 1) >> random.u32(0..32), ..Past::default() };
            let decision = decide(&policy, past, Problem::Failed(Cause::invalid("")), 0.75 + random.f64() / 2.0);
            let Next::Retry(delay, _) = decision.next else { panic!("{decision:?}") };
            assert!((retry_delay.mul_f64(0.74)..=retry_delay.max(LONGEST_RETRY_DELAY).mul_f64(1.26)).contains(&delay));
        }
    }
}
