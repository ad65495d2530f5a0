//! The features.

pub(crate) mod alerts;
pub(crate) mod commands;
pub(crate) mod failures;
pub(crate) mod logs;
pub(crate) mod overview;
pub(crate) mod queues;
pub(crate) mod remote;
pub(crate) mod streams;
pub(crate) mod timeouts;
