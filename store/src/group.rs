//! The groups in which commands are claimed, and which take turns.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::FromRow)]
pub struct Group {
    pub type_key: i64,
    pub class: Class,
}

/// What a command needs in order to start, apart from its turn in its aggregate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, sqlx::Type)]
#[sqlx(transparent)]
pub struct Class(pub(crate) i16);

impl Class {
    pub const fn new(is_heavy: bool, is_suspect: bool) -> Self {
        Self(is_heavy as i16 | (is_suspect as i16) << 1)
    }

    /// Whether it runs under a permit of the heavy limit.
    pub fn is_heavy(self) -> bool {
        self.0 & 1 != 0
    }

    /// Whether it is a possible poison message: its lease has expired twice while it ran.
    pub fn is_suspect(self) -> bool {
        self.0 & 2 != 0
    }
}
