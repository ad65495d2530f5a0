//! Rests a type whose handler refuses command after command, or cannot be reached.
//!
//! One refusal speaks for one command. While a type rests, this worker starts only probes, one at a time. Any answer
//! that is no refusal ends the rest.

use std::time::Duration;

use ackwell_store::queue::{Probe, Seq};
use tokio::time::Instant;

use super::RefusalKind;

/// So many different commands that are refused in a row rest their type.
const REFUSALS_TO_REST: usize = 3;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// A long `Retry-After` may be about one customer's quota, so a command that has not been refused is tried this often.
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Circuit {
    refused_in_a_row: Vec<Seq>,
    rest: Option<Rest>,
    last_success: Option<Instant>,
}

#[derive(Debug)]
struct Rest {
    /// The next wait between probes. It doubles.
    wait: Duration,
    /// From when any command may be the probe, and from when one that has not been refused.
    any_at: Instant,
    unrefused_at: Instant,
    /// A probe is under way. If it has not ended by this time, the next may start beside it.
    probing_until: Instant,
    /// When the handler last sent `Retry-After`.
    asked_at: Option<Instant>,
}

impl Circuit {
    pub fn is_resting(&self) -> bool {
        self.rest.is_some()
    }

    /// The kind of probe that is due, if the type rests.
    pub fn due_probe(&self, now: Instant) -> Option<Probe> {
        let rest = self.rest.as_ref().filter(|rest| rest.probing_until <= now)?;
        if rest.any_at <= now { Some(Probe::Any) } else { (rest.unrefused_at <= now).then_some(Probe::Unrefused) }
    }

    /// The time until [`Self::due_probe`] may have another answer.
    pub fn next_probe_in(&self, now: Instant) -> Option<Duration> {
        let rest = self.rest.as_ref()?;
        let times = [rest.unrefused_at, rest.any_at].map(|at| at.max(rest.probing_until));
        Some(times.into_iter().filter(|at| *at > now).min()? - now)
    }

    /// Whether a command may start. In a rest, it then is the probe.
    pub fn try_start(&mut self, was_refused: bool, now: Instant) -> bool {
        let is_due = self.due_probe(now).is_some_and(|probe| probe == Probe::Any || !was_refused);
        let Some(rest) = &mut self.rest else { return true };
        if is_due {
            rest.probing_until = now + LONGEST_WAIT;
        }
        is_due
    }

    pub fn has_succeeded_since(&self, time: Instant) -> bool {
        self.last_success.is_some_and(|success| success > time)
    }

    /// The handler gave an answer that is no refusal. That does not undo a `Retry-After` from after the run began.
    pub fn answered(&mut self, is_success: bool, began: Instant, now: Instant) {
        if self.rest.as_ref().and_then(|rest| rest.asked_at).is_none_or(|asked_at| asked_at <= began) {
            self.refused_in_a_row.clear();
            self.rest = None;
        }
        if is_success {
            self.last_success = Some(now);
        }
    }

    pub fn refused(&mut self, command: Seq, kind: RefusalKind, now: Instant) {
        if self.refused_in_a_row.len() < REFUSALS_TO_REST && !self.refused_in_a_row.contains(&command) {
            self.refused_in_a_row.push(command);
        }
        if self.is_resting() || self.refused_in_a_row.len() == REFUSALS_TO_REST {
            self.rest_after(kind, now);
        }
    }

    /// No command can be to blame for this, so the type rests at once.
    pub fn unreachable(&mut self, now: Instant) {
        self.rest_after(RefusalKind::Busy(None), now);
    }

    fn rest_after(&mut self, kind: RefusalKind, now: Instant) {
        let rest = self.rest.get_or_insert(Rest {
            wait: FIRST_WAIT,
            any_at: now,
            unrefused_at: now,
            probing_until: now,
            asked_at: None,
        });
        rest.probing_until = now;
        if let RefusalKind::Busy(Some(asked)) | RefusalKind::Throttled(Some(asked)) = kind {
            rest.any_at = rest.any_at.max(now + asked.max(FIRST_WAIT));
            rest.asked_at = Some(now);
        } else if rest.any_at <= now {
            // Runs that were under way together fail together, and lengthen the wait only once.
            (rest.any_at, rest.wait) = (now + rest.wait, (rest.wait * 2).min(LONGEST_WAIT));
        }
        rest.unrefused_at = match kind {
            RefusalKind::Busy(_) | RefusalKind::Throttled(_) => rest.any_at.min(now + LONGEST_ASKED_WAIT),
            // These may be about the refused commands alone, so the others are tried soon.
            RefusalKind::Denied | RefusalKind::Unanswered => rest.unrefused_at.max(now + FIRST_WAIT),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resting(kind: RefusalKind, now: Instant) -> Circuit {
        let mut circuit = Circuit::default();
        (1..=3).for_each(|n| circuit.refused(Seq(n), kind, now));
        circuit
    }

    #[test]
    fn only_three_different_commands_in_a_row_rest_the_type() {
        // 0 is an answer.
        for (row, rests) in [("1111", false), ("1212", false), ("12034", false), ("1230", false), ("1213", true)] {
            let (mut circuit, now) = (Circuit::default(), Instant::now());
            for command in row.bytes().map(|digit| i64::from(digit - b'0')) {
                match command {
                    0 => circuit.answered(false, now, now),
                    _ => circuit.refused(Seq(command), RefusalKind::Denied, now),
                }
            }
            assert_eq!(circuit.is_resting(), rests, "{row}");
        }
    }

    #[test]
    fn retry_after_holds_back_every_probe() {
        let (now, asked) = (Instant::now(), Duration::from_secs(30));
        let mut circuit = resting(RefusalKind::Busy(Some(asked)), now);
        circuit.refused(Seq(4), RefusalKind::Denied, now);
        assert_eq!(circuit.next_probe_in(now), Some(asked));
        assert!(!circuit.try_start(false, now + asked / 2) && circuit.try_start(true, now + asked));
    }

    #[test]
    fn under_a_long_retry_after_a_new_command_is_tried_once_a_minute() {
        let now = Instant::now();
        let mut circuit = resting(RefusalKind::Busy(Some(Duration::from_secs(3600))), now);
        assert!(
            !circuit.try_start(true, now + LONGEST_ASKED_WAIT) && circuit.try_start(false, now + LONGEST_ASKED_WAIT)
        );
    }

    #[test]
    fn probes_go_one_at_a_time_and_at_least_every_five_seconds() {
        let (mut random, mut now) = (fastrand::Rng::with_seed(5), Instant::now());
        let mut circuit = resting(RefusalKind::Denied, now);
        for _ in 0..2000 {
            let (was_refused, since) = (random.bool(), now);
            while !circuit.try_start(was_refused, now) {
                now += circuit.next_probe_in(now).unwrap();
            }
            assert!(now - since <= LONGEST_WAIT && !circuit.try_start(false, now));
            match random.u8(..4) {
                0 => circuit.unreachable(now),
                1 => circuit.refused(Seq(random.i64(..)), RefusalKind::Busy(None), now),
                2 => circuit.refused(Seq(random.i64(..)), RefusalKind::Unanswered, now),
                // The probe hangs.
                _ => {}
            }
        }
    }
}
