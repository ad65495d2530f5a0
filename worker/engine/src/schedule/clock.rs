//! The times of tokens, as this worker keeps them.

use std::time::Duration;

use ackwell_messages::rate::Micros;
use tokio::time::Instant;

/// The two clocks drift apart, so a reading is replaced after this long even by a worse one.
const READING_LASTS: Duration = Duration::from_secs(5);

/// Turns times on the database's clock into this worker's. It errs on the late side, by the time that the quickest recent
/// answer took to arrive.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    database: Micros,
    local: Instant,
}

impl Clock {
    /// Takes in that the database read `database` on its clock, between `sent` and `received`.
    pub fn read(known: Option<Self>, database: Micros, sent: Instant, received: Instant) -> Self {
        let is_better =
            |known: &Self| (sent..received).contains(&known.local(database)) && received < known.local + READING_LASTS;
        known.filter(is_better).unwrap_or(Self { database, local: received })
    }

    pub fn local(self, time: Micros) -> Instant {
        let span = Duration::from_micros(time.abs_diff(self.database));
        if time >= self.database { self.local + span } else { self.local.checked_sub(span).unwrap_or(self.local) }
    }
}

const LEAD_HALVES_EVERY: Duration = Duration::from_secs(2);
const LONGEST_LEAD: Duration = Duration::from_secs(10);

/// How far ahead the tokens for a type are reserved, so that its commands can start on time. It is nothing until one has
/// been late, as behind a slow commit or a line for the slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lead {
    length: Duration,
    since: Instant,
}

impl Lead {
    /// For a command that had `lead`, and was late all the same. One stall does not make it much longer.
    pub fn after(lead: Duration, late_by: Duration, now: Instant) -> Self {
        let more = (late_by + Duration::from_millis(5)).min(lead + Duration::from_millis(40));
        Self { length: (lead + more).min(LONGEST_LEAD), since: now }
    }

    pub fn at(self, now: Instant) -> Duration {
        self.length.mul_f64(0.5_f64.powf((now - self.since).div_duration_f64(LEAD_HALVES_EVERY)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_slow_answer_does_not_spoil_the_clock_and_a_step_of_the_databases_replaces_it() {
        let start = Instant::now();
        let quick = Clock::read(None, 0, start, start + MS);
        let after_slow = Clock::read(Some(quick), 100_000, start + MS * 100, start + MS * 190);
        assert_eq!(after_slow.local(200_000), start + MS * 201);
        for stepped in [-900_000, 900_000] {
            let clock = Clock::read(Some(quick), stepped, start + MS * 100, start + MS * 102);
            assert_eq!(clock.local(stepped), start + MS * 102);
        }
    }

    #[test]
    fn a_lead_grows_until_it_is_enough_and_fades() {
        let (now, needed, mut lead) = (Instant::now(), MS * 700, Duration::ZERO);
        for _ in 0..5 {
            lead = Lead::after(lead, needed.saturating_sub(lead), now).at(now);
        }
        assert!((needed..needed + MS * 20).contains(&lead), "{lead:?}");
        assert!(Lead::after(Duration::ZERO, MS * 9000, now).at(now) <= MS * 40);
        assert!(Lead::after(lead, Duration::ZERO, now).at(now + LEAD_HALVES_EVERY * 10) < MS);
    }
}
