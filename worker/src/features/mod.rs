//! The features, one to a folder, each with its routes, settings and sweeps.
//!
//! No feature imports another. They meet through callbacks that `app` wires, and share only the files beside this one.

pub(crate) mod alerts;
pub(crate) mod batches;
pub(crate) mod commands;
pub(crate) mod enqueue;
pub(crate) mod erasures;
pub(crate) mod failures;
pub(crate) mod limits;
pub(crate) mod logs;
pub(crate) mod overview;
pub(crate) mod remote;
pub(crate) mod sagas;
pub(crate) mod schedules;
pub(crate) mod sources;
pub(crate) mod streams;
pub(crate) mod timeouts;

pub(crate) mod drain;
pub(crate) mod integration;
pub(crate) mod message_json;
pub(crate) mod parts;
pub(crate) mod queues;
pub(crate) mod saga_role;
pub(crate) mod timeout_counts;
