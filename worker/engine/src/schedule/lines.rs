//! The permits that this worker holds, each with the line of leases that share it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ackwell_store::queue::Permit;
use tokio::{sync::Semaphore, time::Instant};

/// After this long a worker lines up no more commands for a permit, so that the others get a chance of it.
const TENURE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Lines(HashMap<Permit, Line>);

struct Line {
    /// The one of its leases that has this may run.
    turn: Arc<Semaphore>,
    leases: usize,
    /// The least that any of its leases has allowed.
    depth: usize,
    since: Instant,
}

/// What the end of a lease has done to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Left {
    Freed,
    /// It is time to line up more.
    RunsLow,
    Enough,
}

impl Lines {
    /// Adds a lease, behind which the line may grow to `depth`.
    pub fn join(&mut self, permit: Permit, depth: usize, now: Instant) -> Arc<Semaphore> {
        let new = || Line { turn: Arc::new(Semaphore::new(1)), leases: 0, depth, since: now };
        let line = self.0.entry(permit).or_insert_with(new);
        (line.leases, line.depth) = (line.leases + 1, line.depth.min(depth));
        line.turn.clone()
    }

    pub fn leave(&mut self, permit: &Permit, now: Instant) -> Left {
        let line = self.0.get_mut(permit).expect("a lease is in the lines of its permits");
        line.leases -= 1;
        if line.leases == 0 {
            self.0.remove(permit);
            Left::Freed
        } else if line.leases <= line.open_depth(now).div_ceil(2) {
            Left::RunsLow
        } else {
            Left::Enough
        }
    }

    /// Each permit, with the number of its leases and the most that it may have.
    pub fn iter(&self, now: Instant) -> impl Iterator<Item = (&Permit, usize, usize)> {
        self.0.iter().map(move |(permit, line)| (permit, line.leases, line.open_depth(now)))
    }
}

impl Line {
    fn open_depth(&self, now: Instant) -> usize {
        if now - self.since < TENURE { self.depth } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use ackwell_messages::limit::LimitKey;

    use super::*;

    #[test]
    fn a_line_is_filled_only_for_a_while() {
        let (mut lines, now) = (Lines::default(), Instant::now());
        let permit = Permit { key: LimitKey::new("a", None), slot: 1 };
        (0..4).for_each(|_| drop(lines.join(permit.clone(), 4, now)));
        let left = [now, now, now + TENURE, now].map(|now| lines.leave(&permit, now));
        assert_eq!(left, [Left::Enough, Left::RunsLow, Left::Enough, Left::Freed]);
        assert_eq!(lines.iter(now).count(), 0);
    }
}
