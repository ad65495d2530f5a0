//! What happens when a command arrives with a key that others have.

use chrono::{DateTime, Utc};

use crate::flow::Key;

/// A command that has a key, and has neither ended nor been replaced. `C` names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Holder<C> {
    /// The command.
    pub command: C,
    /// Whether a worker has it. Replacing it then only means that it does not start again.
    pub is_running: bool,
    /// `None` once it has had a run.
    pub times: Option<Times>,
}

/// The times of a command that waits for its first run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// When the first of the commands arrived that have replaced each other.
    pub first_arrival: DateTime<Utc>,
    /// A time that has passed is its place in the queue.
    pub due: DateTime<Utc>,
}

/// What becomes of the command that has arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arrived<C> {
    /// It is replaced by this command, which was there first.
    GivesWay(C),
    /// It waits with these times, and replaces these commands.
    Waits(Times, Vec<C>),
}

/// Adds a command that is due at `due` to the holders of its key.
pub fn arrive<C: Copy>(
    holders: &mut Vec<Holder<C>>,
    command: C,
    key: &Key,
    due: DateTime<Utc>,
    now: DateTime<Utc>,
) -> Arrived<C> {
    if let Some(first) = holders.last().filter(|_| key.keep_first) {
        return Arrived::GivesWay(first.command);
    }
    let before = holders.iter().filter(|holder| !holder.is_running).find_map(|holder| holder.times);
    let first_arrival = before.map_or(now, |before| before.first_arrival);
    let due = key.max_delay.map_or(due, |max_delay| due.min(first_arrival + max_delay));
    // It takes over the place in the queue. Otherwise, behind a backlog, a key that is busy enough would never run.
    let due = before.filter(|_| due <= now).map_or(due, |before| before.due.min(due));
    let (times, replaced) = (Times { first_arrival, due }, holders.iter().map(|holder| holder.command).collect());
    *holders = vec![Holder { command, is_running: false, times: Some(times) }];
    Arrived::Waits(times, replaced)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn at(second: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(second, 0).unwrap()
    }

    fn key(keep_first: bool, max_delay: Option<u64>) -> Key {
        Key { name: "k".into(), keep_first, max_delay: max_delay.map(Duration::from_secs) }
    }

    #[test]
    fn the_newest_waits_unless_it_keeps_the_first() {
        let times = |first, due| Times { first_arrival: at(first), due: at(due) };
        let waiting = |due| Holder { command: 'w', is_running: false, times: Some(times(0, due)) };
        let running = Holder { command: 'r', is_running: true, times: Some(times(0, 0)) };
        let retrying = Holder { times: None, ..waiting(0) };
        for (mut holders, key, due, expected) in [
            (vec![], key(true, None), 15, Arrived::Waits(times(10, 15), vec![])),
            (vec![waiting(12)], key(false, None), 15, Arrived::Waits(times(0, 15), vec!['w'])),
            (vec![waiting(12)], key(false, Some(13)), 15, Arrived::Waits(times(0, 13), vec!['w'])),
            (vec![waiting(12)], key(false, None), 10, Arrived::Waits(times(0, 10), vec!['w'])),
            (vec![waiting(2)], key(false, None), 10, Arrived::Waits(times(0, 2), vec!['w'])),
            (vec![running], key(false, Some(13)), 15, Arrived::Waits(times(10, 15), vec!['r'])),
            (vec![retrying], key(false, Some(13)), 15, Arrived::Waits(times(10, 15), vec!['w'])),
            (vec![running], key(true, None), 10, Arrived::GivesWay('r')),
            (vec![running, waiting(2)], key(true, None), 10, Arrived::GivesWay('w')),
        ] {
            assert_eq!(arrive(&mut holders, 'n', &key, at(due), at(10)), expected, "{key:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

        /// Each step lets time pass, perhaps ends the running command and starts the waiting one, and has one arrive.
        #[test]
        fn one_waits_and_it_is_the_newest_and_it_is_due_within_the_cap(
            steps in prop::collection::vec((0..5_i64, any::<bool>(), any::<bool>(), 0..9_i64), 1..200),
        ) {
            let (mut holders, mut now, mut unserved_since) = (Vec::<Holder<usize>>::new(), 0, None);
            for (command, (pause, ends, starts, delay)) in steps.into_iter().enumerate() {
                now += pause;
                holders.retain(|holder| !(holder.is_running && ends));
                if let [only] = &mut holders[..] && starts && only.times.is_some_and(|times| times.due <= at(now)) {
                    (only.is_running, unserved_since) = (true, None);
                }
                let arrived = arrive(&mut holders, command, &key(false, Some(12)), at(now + delay), at(now));
                let waiting = Vec::from_iter(holders.iter().filter(|holder| !holder.is_running).map(|it| it.command));
                prop_assert_eq!(waiting, [command]);
                let cap = at(*unserved_since.get_or_insert(now) + 12);
                let Arrived::Waits(Times { due, .. }, _) = arrived else { panic!("it gave way") };
                prop_assert!(due <= cap && (due <= at(now) || due == cap.min(at(now + delay))));
                prop_assert!(due > at(now) || delay == 0 || cap <= at(now));
            }
        }
    }
}
