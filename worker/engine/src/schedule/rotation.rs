//! The groups that may have commands for this worker, in the order of their turns, and what lower priorities are owed.

use std::collections::{BTreeSet, HashMap};

use ackwell_messages::flow::Priority;
use ackwell_store::queue::{Group, TenantKey};

/// After so many starts of other priorities, one that has been waiting gets a start.
const STARTS_PER_TURN: usize = 19;

/// What groups compete for: the worker's slots, or a limit with this name.
pub(super) type Resource<'a> = Option<&'a str>;

/// Within a priority, the group that was served longest ago goes first. Only groups with work are ever looked at, so a
/// worker with many types pays nothing for the idle ones.
#[derive(Default)]
pub(super) struct Rotation {
    waiting: [BTreeSet<(u64, Group)>; 3],
    last_turn: HashMap<Group, (u64, TenantKey)>,
    turns: u64,
    /// For each priority, how many starts have passed it. Each resource has its own count, or a priority could be paid
    /// in slots for what it is owed of a limit.
    passed_by: HashMap<Option<String>, [usize; 3]>,
}

fn level(priority: Priority) -> usize {
    (priority as isize + 1).unsigned_abs()
}

impl Rotation {
    pub fn add(&mut self, group: Group) {
        let turn = self.last_turn.get(&group).map_or(0, |(turn, _)| *turn);
        self.waiting[level(group.class.priority())].insert((turn, group));
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.iter().all(BTreeSet::is_empty)
    }

    pub fn in_order(&self, priority: Priority) -> impl Iterator<Item = Group> {
        self.waiting[level(priority)].iter().map(|(_, group)| *group)
    }

    pub fn last_tenant(&self, group: Group) -> TenantKey {
        self.last_turn.get(&group).map(|(_, tenant)| *tenant).unwrap_or_default()
    }

    /// Notes that the group has had its turn, and which tenant's command it took last. Unless it `has_more`, it is left
    /// out until it is added again.
    pub fn served(&mut self, group: Group, tenant: Option<TenantKey>, has_more: bool) {
        self.turns += 1;
        let tenant = tenant.unwrap_or(self.last_tenant(group));
        let (last_turn, _) = self.last_turn.insert(group, (self.turns, tenant)).unwrap_or_default();
        self.waiting[level(group.class.priority())].remove(&(last_turn, group));
        if has_more {
            self.add(group);
        }
    }

    /// Notes the starts of one claim that have used a resource, each group's with whether they were owed to it.
    pub fn started(&mut self, resource: Resource<'_>, starts: impl Iterator<Item = (Priority, usize, bool)>) {
        let (mut counts, mut paid) = ([0; 3], [0; 3]);
        for (priority, count, was_owed) in starts {
            counts[level(priority)] += count;
            paid[level(priority)] += count * usize::from(was_owed);
        }
        let passed_by = self.passed_by.entry(resource.map(str::to_owned)).or_default();
        for (level, passed) in passed_by.iter_mut().enumerate() {
            // A priority that does not use its turns saves up one at most.
            *passed = passed.saturating_sub(paid[level] * STARTS_PER_TURN).min(STARTS_PER_TURN);
            if !self.waiting[level].is_empty() {
                *passed += counts[level + 1..].iter().chain(&paid[..level]).sum::<usize>();
            }
        }
    }

    /// Whether a priority is owed a start of any resource.
    pub fn owes(&self, priority: Priority) -> bool {
        self.passed_by.values().any(|passed| passed[level(priority)] >= STARTS_PER_TURN)
    }

    /// How many starts a priority gets of a resource, ahead of the higher ones.
    pub fn owed(&self, resource: Resource<'_>, priority: Priority) -> usize {
        self.passed_by.get(&resource.map(str::to_owned)).map_or(0, |passed| passed[level(priority)] / STARTS_PER_TURN)
    }
}

#[cfg(test)]
mod tests {
    use ackwell_store::queue::Class;

    use super::*;

    #[test]
    fn no_group_is_served_twice_while_another_waits() {
        let (mut random, mut rotation) = (fastrand::Rng::with_seed(1), Rotation::default());
        // For each waiting group, those that were served since it began to wait.
        let mut passed_by: HashMap<Group, Vec<Group>> = HashMap::new();
        for _ in 0..20_000 {
            let arrival = Group { type_key: random.i64(0..6), class: Class::ORDINARY };
            rotation.add(arrival);
            passed_by.entry(arrival).or_default();
            assert_eq!(rotation.in_order(Priority::Normal).count(), passed_by.len());

            let (next, has_more) = (rotation.in_order(Priority::Normal).next().unwrap(), random.bool());
            rotation.served(next, None, has_more);
            passed_by.remove(&next);
            for others in passed_by.values_mut() {
                assert!(!others.contains(&next));
                others.push(next);
            }
            passed_by.extend(has_more.then(|| (next, Vec::new())));
        }
    }
}
