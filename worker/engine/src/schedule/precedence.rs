//! Gets a group through that is under several of the fleet's limits, while other groups keep each of them busy.
//!
//! Such a group needs room in all its limits at one moment, and holds none of them while it waits. So once it has been
//! passed often enough on every one of them, which shows that each does come free, the groups that share them wait for it.
//! That lasts until it has started, or for a time that doubles with each try.

use std::{collections::HashMap, time::Duration};

use ackwell_store::queue::Group;
use tokio::time::Instant;

/// It is passed often enough by one start of a lower priority, three of its own, or twenty of a higher one.
const ENOUGH: usize = 20;

const FIRST_HOLD: Duration = Duration::from_secs(2);
const LONGEST_HOLD: Duration = Duration::from_secs(64);

/// A group, with the names of its limits for the whole fleet.
pub(super) type Limited<'a> = (Group, Vec<&'a str>);

#[derive(Default)]
pub(super) struct Precedence(HashMap<Group, Wait>);

struct Wait {
    /// For each of its limits.
    passed: Vec<(String, usize)>,
    holds_until: Instant,
    next_hold: Duration,
}

impl Precedence {
    /// Notes one claim: the groups that have `started` so many commands, and those that are still `waiting`.
    pub fn note<'a>(
        &mut self,
        started: &[(Limited<'_>, usize)],
        waiting: impl Iterator<Item = Limited<'a>>,
        now: Instant,
    ) {
        let mut before = std::mem::take(&mut self.0);
        for (group, names) in waiting.filter(|(_, names)| names.len() > 1) {
            if started.iter().any(|((other, _), _)| *other == group) {
                continue;
            }
            let passed = Vec::from_iter(names.iter().map(|name| (name.to_string(), 0)));
            let mut wait = before.remove(&group).unwrap_or(Wait { passed, holds_until: now, next_hold: FIRST_HOLD });
            for ((other, names), count) in started {
                let weight = match other.class.priority().cmp(&group.class.priority()) {
                    std::cmp::Ordering::Less => ENOUGH,
                    std::cmp::Ordering::Equal => ENOUGH.div_ceil(3),
                    std::cmp::Ordering::Greater => 1,
                };
                let shared = wait.passed.iter_mut().filter(|(name, _)| names.contains(&name.as_str()));
                shared.for_each(|(_, passed)| *passed += weight * count);
            }
            if wait.passed.iter().all(|(_, passed)| *passed >= ENOUGH) {
                wait.passed.iter_mut().for_each(|(_, passed)| *passed = 0);
                (wait.holds_until, wait.next_hold) = (now + wait.next_hold, (wait.next_hold * 2).min(LONGEST_HOLD));
            }
            self.0.insert(group, wait);
        }
    }

    /// Whether this group has to leave one of these limits to another.
    pub fn holds_back<'a>(&self, group: Group, mut names: impl Iterator<Item = &'a str>, now: Instant) -> bool {
        let holding = || self.0.iter().filter(|(_, wait)| wait.holds_until > now);
        holding().all(|(other, _)| *other != group)
            && names.any(|name| holding().any(|(_, wait)| wait.passed.iter().any(|(held, _)| held == name)))
    }
}

#[cfg(test)]
mod tests {
    use ackwell_store::queue::Class;

    use super::*;

    #[test]
    fn others_wait_only_for_a_group_that_was_passed_on_all_its_limits_and_not_for_long() {
        let group = |type_key, names: &[&'static str]| (Group { type_key, class: Class::ORDINARY }, names.to_vec());
        let (a, b, both, now) = (group(1, &["a"]), group(2, &["b"]), group(3, &["a", "b"]), Instant::now());
        let mut precedence = Precedence::default();
        let mut start = |one: &Limited<'static>, count, held_at: Duration| {
            precedence.note(&[(one.clone(), count)], [both.clone()].into_iter(), now);
            [&a, &b, &both].map(|(group, names)| precedence.holds_back(*group, names.iter().copied(), now + held_at))
        };
        assert_eq!(start(&a, 100, Duration::ZERO), [false; 3], "`b` may never come free");
        assert_eq!(start(&b, 3, Duration::ZERO), [true, true, false]);
        assert_eq!(start(&b, 3, FIRST_HOLD), [false; 3]);
        assert_eq!(start(&a, 3, FIRST_HOLD), [true, true, false], "the second hold is longer");
        assert_eq!(start(&both, 1, Duration::ZERO), [false; 3]);
    }
}
