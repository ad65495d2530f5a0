//! Ackwell's wire types, and the pure rules over them. Nothing here does I/O.
//!
//! This crate serves the `ackwell` crate, and may change with it.

mod base64_bytes;
pub mod command;
mod compression;
pub mod erasure;
pub mod failure;
pub mod flow;
pub mod formats;
mod headers;
pub mod json;
pub mod keys;
pub mod limit;
mod message;
pub mod names;
pub mod needle;
pub mod rate;
pub mod rerun;
pub mod sagas;
pub mod streams;
pub mod text;
pub mod time;
pub mod timeouts;
pub mod type_name;

pub use headers::{HeaderValue, Headers};
pub use message::{
    MAX_BODY_BYTES, MAX_INCOMING_BYTES, MAX_PROPERTIES_BYTES, Malformed, Message, Outgoing, Properties, Route,
};
