//! Gets a group through that is under several of the fleet's limits, while other groups keep each of them busy.
//!
//! Such a group needs room in all its limits at one moment, and holds none of them while it waits. So once it has been
//! passed often enough on two of them, and each of the rest is known to come free too, the groups that share them wait for
//! it. That lasts until it has started, or for a time that doubles with each try.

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

impl Wait {
    /// Once it has been passed often enough on two limits, the rest of its limits.
    fn in_doubt(&self) -> Option<impl Iterator<Item = &str>> {
        let (busy, rest): (Vec<_>, Vec<_>) = self.passed.iter().partition(|(_, passed)| *passed >= ENOUGH);
        (busy.len() > 1).then(|| rest.into_iter().map(|(name, _)| name.as_str()))
    }
}

impl Precedence {
    /// The limits of which the next claim should find out whether they have room, as too few starts have shown it.
    pub fn in_doubt(&self) -> impl Iterator<Item = &str> {
        self.0.values().filter_map(Wait::in_doubt).flatten()
    }

    /// Notes one claim: the groups that have `started` so many commands, those that are still `waiting`, and the limits in
    /// doubt that it has found `free`.
    pub fn note<'a>(
        &mut self,
        started: &[(Limited<'_>, usize)],
        waiting: impl Iterator<Item = Limited<'a>>,
        free: &[String],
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
            if wait.in_doubt().is_some_and(|mut rest| rest.all(|name| free.iter().any(|one| one == name))) {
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
    fn others_wait_only_for_a_group_that_was_passed_on_two_limits_and_not_for_long() {
        let group = |type_key, names: &[&'static str]| (Group { type_key, class: Class::ORDINARY }, names.to_vec());
        let (a, b, both, now) = (group(1, &["a"]), group(2, &["b"]), group(3, &["a", "b"]), Instant::now());
        let mut precedence = Precedence::default();
        let mut start = |one: &Limited<'static>, count, held_at: Duration| {
            precedence.note(&[(one.clone(), count)], [both.clone()].into_iter(), &[], now);
            [&a, &b, &both].map(|(group, names)| precedence.holds_back(*group, names.iter().copied(), now + held_at))
        };
        assert_eq!(start(&a, 100, Duration::ZERO), [false; 3], "`b` may never come free");
        assert_eq!(start(&b, 3, Duration::ZERO), [true, true, false]);
        assert_eq!(start(&b, 3, FIRST_HOLD), [false; 3]);
        assert_eq!(start(&a, 3, FIRST_HOLD), [true, true, false], "the second hold is longer");
        assert_eq!(start(&both, 1, Duration::ZERO), [false; 3]);
    }

    #[test]
    fn a_limit_on_which_nobody_passes_has_to_be_found_free() {
        let group = |type_key, names: &[&'static str]| (Group { type_key, class: Class::ORDINARY }, names.to_vec());
        let (a, b, all, now) = (group(1, &["a"]), group(2, &["b"]), group(3, &["a", "b", "c"]), Instant::now());
        let mut precedence = Precedence::default();
        let mut start = |one: &Limited<'static>, free: &[String]| {
            precedence.note(&[(one.clone(), 3)], [all.clone()].into_iter(), free, now);
            (String::from_iter(precedence.in_doubt()), precedence.holds_back(a.0, a.1.iter().copied(), now))
        };
        assert_eq!(start(&a, &["b".into(), "c".into()]), (String::new(), false), "one busy limit is taken in turns");
        assert_eq!(start(&b, &[]), ("c".into(), false));
        assert_eq!(start(&b, &[]), ("c".into(), false));
        assert_eq!(start(&b, &["c".into()]), (String::new(), true));
    }
}
