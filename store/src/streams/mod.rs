//! Event streams, the states that are folded from them, and the projector's backlog.
//!
//! Locks are taken on streams first and on states second, each in the order of their keys. The projector only keeps
//! streams from being deleted, and never waits for a row of the backlog, so it and an outside writer cannot hold each other up.

pub mod backlog;
mod events;
pub mod plain;
pub mod states;

pub use events::{Appending, Head, NewRow, Recorded, Span, append, find, lock, read};

/// What a stream is indexed by: `text::key` of its id.
pub type Key = uuid::Uuid;
