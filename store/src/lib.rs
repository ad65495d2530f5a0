//! Ackwell's PostgreSQL schema, and every statement that runs against it.
//!
//! Functions take a connection, so that the caller decides what commits together. This crate serves the `ackwell`
//! crate, and may change with it.

pub mod alerts;
pub mod audit;
pub mod batches;
pub mod bulk;
pub mod commands;
mod compatibility;
pub mod doctor;
pub mod enqueued;
pub mod erasure;
pub mod event_log;
pub mod failures;
pub mod fleet;
pub mod fleet_settings;
pub mod limits;
pub mod notify;
pub mod outbox;
pub mod overview;
pub mod queue;
pub mod sagas;
pub mod schedules;
pub mod schema;
pub mod streams;
pub mod timeouts;

mod error;
mod group;
mod locks;
mod pools;
mod session;
mod slices;
mod tls;
mod url;

pub use compatibility::Incompatibility;
pub use error::{Fault, Result, StoreError};
pub use pools::{Db, Options, Store, Tx, within};

use ackwell_messages::Message;

/// Reads a message from its two columns.
pub(crate) fn message(properties: Vec<u8>, body: Vec<u8>) -> Result<Message> {
    Message::decode(properties.into(), body.into()).map_err(|error| sqlx::Error::Decode(error.into()).into())
}

/// One column of a batch, to bind as an array.
///
/// The busiest statements unnest their columns in a select list. In `from`, PostgreSQL first copies each array into a
/// store of its own, which costs about a tenth of such a statement.
pub(crate) fn column<'a, R, T>(rows: &'a [R], value: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.iter().map(value).collect()
}
