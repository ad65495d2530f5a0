//! Backs off from a handler that cannot be reached, for all its commands at once.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

use crate::runtime::lock;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// While it is open: the last wait, and when that ends.
#[derive(Default)]
pub(super) struct Circuit(Mutex<Option<(Duration, Instant)>>);

impl Circuit {
    pub fn is_closed(&self) -> bool {
        lock(&self.0).is_none()
    }

    /// How many commands may be started now: all, one to try, or none.
    pub fn allowance(&self) -> usize {
        lock(&self.0).map_or(usize::MAX, |(_, until)| usize::from(until <= Instant::now()))
    }

    /// Returns the time until the next try, and whether this is the first failure.
    pub fn open(&self) -> (Duration, bool) {
        let (mut state, now) = (lock(&self.0), Instant::now());
        let wait = match *state {
            // Runs that were under way together fail together.
            Some((_, until)) if until > now => return (until - now, false),
            Some((last, _)) => (last * 2).min(LONGEST_WAIT),
            None => FIRST_WAIT,
        };
        (wait, state.replace((wait, now + wait)).is_none())
    }

    /// Returns whether it was open.
    pub fn close(&self) -> bool {
        lock(&self.0).take().is_some()
    }
}
