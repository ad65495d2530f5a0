//! Ackwell's engine. It takes messages from queues into the database, runs commands, and publishes what they send.
//!
//! It knows no feature, no HTTP and no settings file. The crate `ackwell` wires it up, and exports the part of
//! [`handler`] that is the stable interface.
//!
//! Its folders import one way: `schedule → execute → commit → ingest, outbox → handler → base`. `docs/architecture.md`
//! follows a command through them.

pub mod base;
pub mod commands;
mod commit;
pub mod execute;
pub mod handler;
pub mod ingest;
pub mod outbox;
mod schedule;
