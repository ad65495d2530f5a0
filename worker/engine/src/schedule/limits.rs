//! Which limits apply to a group, and which key of each a command counts under.

use std::collections::HashMap;

use ackwell_messages::{
    failure::Cause,
    json::value_at,
    limit::{HEAVY, KEYS, Limit, LimitKey, Per},
    text,
};
use ackwell_store::queue::{Class, Group, Picked};

/// The fleet's limits, as of the last heartbeat. A limit that any live worker gives a type binds this worker too.
#[derive(Default)]
pub(super) struct TypeLimits {
    all: Vec<Limit>,
    of_type: HashMap<i64, Vec<(String, Per)>>,
}

impl TypeLimits {
    pub fn new(all: Vec<Limit>) -> Self {
        let mut of_type = HashMap::<i64, Vec<_>>::new();
        for limit in &all {
            for name in &limit.types {
                of_type.entry(text::short_key(name)).or_default().push((limit.name.clone(), limit.per.clone()));
            }
        }
        Self { all, of_type }
    }

    fn named(&self, type_key: i64) -> &[(String, Per)] {
        self.of_type.get(&type_key).map_or(&[], Vec::as_slice)
    }

    fn get(&self, key: &LimitKey) -> Option<&Limit> {
        self.all.iter().find(|limit| limit.name == key.limit())
    }

    /// Whether it is the one count of a limit for the whole fleet. Commands wait for any other key behind gates.
    pub fn is_shared(&self, key: &LimitKey) -> bool {
        self.get(key).is_some_and(|limit| limit.per == Per::Fleet)
    }

    /// Whether a command could be waiting for a permit of this key.
    pub fn can_be_full(&self, key: &LimitKey) -> bool {
        self.get(key).is_none_or(|limit| limit.concurrency.is_some())
    }

    pub fn has_any(&self, type_key: i64) -> bool {
        self.of_type.contains_key(&type_key)
    }

    /// Whether its commands are claimed through admission. Those behind gates are, even if their limits are gone.
    pub fn is_limited(&self, group: Group) -> bool {
        [Class::HEAVY, Class::KEYED, Class::GATED].into_iter().any(|flag| group.class.is(flag))
            || self.has_any(group.type_key)
    }

    pub fn needs_message(&self, type_key: i64) -> bool {
        self.named(type_key).iter().any(|(_, per)| matches!(per, Per::Value(_)))
    }

    /// The names of all its limits.
    pub fn names(&self, group: Group) -> impl Iterator<Item = &str> {
        let built_in = [(Class::HEAVY, HEAVY), (Class::KEYED, KEYS)];
        let built_in = built_in.into_iter().filter(move |(flag, _)| group.class.is(*flag)).map(|(_, name)| name);
        self.named(group.type_key).iter().map(|(name, _)| name.as_str()).chain(built_in)
    }

    /// The names of those that have one count for the whole fleet.
    pub fn shared(&self, group: Group) -> impl Iterator<Item = &str> {
        let named = self.named(group.type_key).iter().filter(|(_, per)| *per == Per::Fleet);
        named.map(|(name, _)| name.as_str()).chain(group.class.is(Class::HEAVY).then_some(HEAVY))
    }

    /// The command's keys under the other limits.
    pub fn own_keys(&self, group: Group, command: &Picked) -> Result<Vec<LimitKey>, Cause> {
        let mut keys = Vec::new();
        for (name, per) in self.named(group.type_key) {
            match per {
                Per::Fleet => {}
                Per::Tenant => keys.push(LimitKey::new(name, command.tenant.as_deref())),
                Per::Aggregate => keys.push(LimitKey::new(name, command.aggregate.as_deref())),
                Per::Value(pointer) => {
                    let body = command.message.as_ref().expect("the type's messages were asked for").payload()?;
                    let value = value_at(&body, pointer).map_err(|problem| {
                        let remedy = "put a string or a number there, or `null` to share one count with others";
                        Cause::new(
                            "Ackwell.NoLimitKey",
                            format!("the pointer `{pointer}` of the limit `{name}` {problem}: {remedy}"),
                        )
                    })?;
                    keys.push(LimitKey::new(name, value.as_deref()));
                }
            }
        }
        keys.extend(command.key.map(|key| LimitKey::new(KEYS, Some(&key.0.simple().to_string()))));
        Ok(keys)
    }
}
