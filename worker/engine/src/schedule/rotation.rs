//! The groups that may have commands for this worker, in the order of their turns.

use std::collections::{BTreeSet, HashMap};

use ackwell_store::queue::Group;

/// The group that was served longest ago goes first. Only groups with work are ever looked at, so a worker with many
/// types pays nothing for the idle ones.
#[derive(Default)]
pub(super) struct Rotation {
    waiting: BTreeSet<(u64, Group)>,
    last_turn: HashMap<Group, u64>,
    turns: u64,
}

impl Rotation {
    pub fn add(&mut self, group: Group) {
        self.waiting.insert((self.last_turn.get(&group).copied().unwrap_or_default(), group));
    }

    pub fn in_order(&self) -> impl Iterator<Item = Group> {
        self.waiting.iter().map(|(_, group)| *group)
    }

    /// Notes that the group has had its turn. Unless it `has_more`, it is left out until it is added again.
    pub fn served(&mut self, group: Group, has_more: bool) {
        self.turns += 1;
        let last_turn = self.last_turn.insert(group, self.turns).unwrap_or_default();
        self.waiting.remove(&(last_turn, group));
        if has_more {
            self.add(group);
        }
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
            let arrival = Group { type_key: random.i64(0..6), class: Class::new(false, false) };
            rotation.add(arrival);
            passed_by.entry(arrival).or_default();
            assert_eq!(rotation.in_order().count(), passed_by.len());

            let (next, has_more) = (rotation.in_order().next().unwrap(), random.bool());
            rotation.served(next, has_more);
            passed_by.remove(&next);
            for others in passed_by.values_mut() {
                assert!(!others.contains(&next));
                others.push(next);
            }
            passed_by.extend(has_more.then(|| (next, Vec::new())));
        }
    }
}
