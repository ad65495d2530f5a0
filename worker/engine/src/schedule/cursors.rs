//! Where a worker begins to read the queue while an old snapshot keeps dead rows in it. At other times there are no cursors.
//!
//! A cursor is only a hint. A command that it has passed is found by the next look if it was put back, and otherwise by the
//! next survey, which reads everything.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use ackwell_store::queue::{Group, Lane};
use chrono::{DateTime, TimeDelta, Utc};

type Time = DateTime<Utc>;

/// A row has the time at which its transaction began, and is seen only after the commit. So cursors stay this far behind.
const LAG: TimeDelta = TimeDelta::seconds(1);

/// A lane moves to a new era after about this many leases. Moving it costs about as much as reading their dead entries.
const LEASES_PER_ERA: u32 = 8;

/// The most lanes that are moved at once.
const MAX_LANES: usize = 1000;

pub(crate) type SharedCursors = Arc<Mutex<Cursors>>;

#[derive(Default)]
pub(crate) struct Cursors {
    positions: Option<Positions>,
    /// How many leases this worker has taken.
    pub(super) leases: u64,
}

struct Positions {
    groups: HashMap<Group, Time>,
    /// For the groups that had no commands at the last survey.
    other_groups: Time,
    /// For leases and receipts.
    times: Time,
    lanes_to_move: HashSet<Lane>,
}

impl Cursors {
    pub(super) fn are_in_use(&self) -> bool {
        self.positions.is_some()
    }

    pub(super) fn clear(&mut self) {
        self.positions = None;
    }

    /// Sets the cursors by a survey that began `at` this time.
    pub(super) fn surveyed(&mut self, at: Time, first_time: Time, fronts: impl Iterator<Item = (Group, Time)>) {
        let (mut groups, lanes_to_move) =
            self.positions.take().map(|old| (old.groups, old.lanes_to_move)).unwrap_or_default();
        groups.values_mut().for_each(|since| *since = at - LAG);
        groups.extend(fronts.map(|(group, front)| (group, front.min(at - LAG))));
        self.positions = Some(Positions { groups, other_groups: at - LAG, times: first_time - LAG, lanes_to_move });
    }

    /// The earliest place at which a claim looks for the group's commands.
    pub(super) fn of_group(&self, group: Group) -> Option<Time> {
        self.positions.as_ref().map(|all| all.groups.get(&group).copied().unwrap_or(all.other_groups))
    }

    /// Notes that a claim which began at `since` found nothing before `front`. If the cursor has been moved meanwhile, there
    /// may be a command that the claim has not seen.
    pub(super) fn claimed(&mut self, group: Group, since: Time, front: Time) {
        let is_unmoved = self.of_group(group) == Some(since);
        if let Some(all) = self.positions.as_mut().filter(|_| is_unmoved) {
            all.groups.insert(group, since.max(front - LAG));
        }
    }

    /// The earliest expiry of a lease, or time of a receipt, that a look asks for.
    pub(super) fn of_times(&self) -> Option<Time> {
        self.positions.as_ref().map(|all| all.times)
    }

    /// Takes in a look that began at `since`. Returns the groups that are worth a claim.
    pub(super) fn looked(
        &mut self,
        since: Time,
        first_time: Time,
        put_back: impl Iterator<Item = (Group, Time)>,
    ) -> Vec<Group> {
        let Some(all) = &mut self.positions else { return Vec::new() };
        if all.times == since {
            all.times = since.max(first_time - LAG);
        }
        for (group, front) in put_back {
            let since = all.groups.entry(group).or_insert(all.other_groups);
            *since = front.min(*since);
        }
        all.groups.keys().copied().collect()
    }

    pub(super) fn leased(&mut self, group: Group, lane: Option<Lane>) {
        self.leases += 1;
        let Some(all) = &mut self.positions else { return };
        all.groups.entry(group).or_insert(all.other_groups);
        if all.lanes_to_move.len() < MAX_LANES && fastrand::u32(..LEASES_PER_ERA) == 0 {
            all.lanes_to_move.extend(lane);
        }
    }

    pub(super) fn take_lanes_to_move(&mut self) -> Vec<Lane> {
        self.positions.iter_mut().flat_map(|all| all.lanes_to_move.drain()).collect()
    }
}

#[cfg(test)]
mod tests {
    use ackwell_store::queue::Class;

    use super::*;

    const BUSY: Group = Group { type_key: 1, class: Class::ORDINARY };
    const OTHER: Group = Group { type_key: 2, class: Class::ORDINARY };

    fn at(seconds: i64) -> Time {
        DateTime::UNIX_EPOCH + TimeDelta::seconds(seconds)
    }

    #[test]
    fn a_cursor_follows_claims_and_goes_back_for_what_it_has_passed() {
        let mut cursors = Cursors::default();
        cursors.claimed(BUSY, at(0), at(50));
        assert_eq!((cursors.of_group(BUSY), cursors.of_times()), (None, None));

        cursors.surveyed(at(100), at(90), [(BUSY, at(40))].into_iter());
        assert_eq!([BUSY, OTHER].map(|group| cursors.of_group(group)), [Some(at(40)), Some(at(99))]);
        cursors.claimed(BUSY, at(40), at(60));
        assert_eq!(cursors.of_group(BUSY), Some(at(59)));

        assert_eq!(cursors.looked(at(89), at(101), [(BUSY, at(10))].into_iter()), [BUSY]);
        assert_eq!((cursors.of_group(BUSY), cursors.of_times()), (Some(at(10)), Some(at(100))));
        cursors.clear();
        assert_eq!(cursors.of_group(BUSY), None);
    }

    #[test]
    fn a_read_that_began_before_a_survey_does_not_undo_it() {
        let mut cursors = Cursors::default();
        cursors.surveyed(at(100), at(100), [].into_iter());
        cursors.surveyed(at(110), at(20), [(BUSY, at(30))].into_iter());
        cursors.claimed(BUSY, at(99), at(111));
        cursors.looked(at(99), at(111), [].into_iter());
        assert_eq!((cursors.of_group(BUSY), cursors.of_times()), (Some(at(30)), Some(at(19))));
    }
}
