//! The groups in which commands are claimed, and which take turns.

use ackwell_messages::{flow::Priority, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::FromRow)]
pub struct Group {
    pub type_key: i64,
    pub class: Class,
}

impl Group {
    /// The group of those of its commands that are behind gates.
    pub fn gated(self) -> Self {
        Self { class: self.class.with(Class::GATED, true), ..self }
    }
}

/// What a command needs in order to start, apart from its turn in its aggregate and the limits of its type. The low four
/// bits are flags, and the rest is the priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct Class(pub(crate) i16);

impl Class {
    pub const ORDINARY: Self = Self(0);
    /// It runs under a permit of the heavy limit.
    pub const HEAVY: Self = Self(1);
    /// It is a possible poison message: its lease has expired twice while it ran.
    pub const SUSPECT: Self = Self(2);
    /// It has a key, and so runs beside no other command with that key.
    pub const KEYED: Self = Self(4);
    /// The commands behind gates are a group of their own. No row has this flag.
    pub const GATED: Self = Self(8);

    pub const fn of(priority: Priority) -> Self {
        Self(priority as i16 * 16)
    }

    /// The same class, with this flag or without it.
    pub const fn with(self, flag: Self, is_set: bool) -> Self {
        Self(if is_set { self.0 | flag.0 } else { self.0 & !flag.0 })
    }

    pub fn is(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub fn priority(self) -> Priority {
        (self.0 >> 4).into()
    }
}

/// A tenant, as the queue knows it. The default stands for the commands that have none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct TenantKey(pub i64);

impl TenantKey {
    pub fn of(tenant: Option<&str>) -> Self {
        Self(tenant.map_or(0, text::short_key))
    }

    /// One number for this tenant's commands of a type.
    pub fn of_type(self, type_key: i64) -> i64 {
        self.0 ^ type_key
    }
}
