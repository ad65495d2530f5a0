//! Workers on RabbitMQ and PostgreSQL.
//!
//! What these pages show is the stable interface. Items that are hidden from them serve Ackwell's own tests, and may
//! change in any release, as may the crates `ackwell-messages` and `ackwell-store`.
#![warn(missing_docs)]

mod access;
mod aggregates;
mod alerts;
mod api;
mod broker;
#[cfg(feature = "cli")]
mod cli;
mod commands;
#[cfg(feature = "console")]
mod console;
#[cfg(feature = "dev")]
pub mod dev;
#[cfg(feature = "cli")]
mod doctor;
mod errors;
mod handler;
mod http_client;
mod intake;
mod jobs;
mod leases;
#[cfg(feature = "cli")]
mod logging;
mod metrics;
mod outbox;
mod overview;
mod queues;
mod remote;
mod runtime;
mod settings;
#[cfg(feature = "cli")]
mod shell;
mod telemetry;
pub mod testing;
mod text_file;
mod timeouts;
mod worker;

pub use aggregates::{Aggregate, Loaded};
pub use handler::{
    Command, Context, EnqueueError, Envelope, HandlerError, HandlerOptions, HandlerResult, Transaction, enqueue,
};
pub use runtime::{Running, StartError};
pub use settings::{Settings, SettingsError};
/// The version of sqlx whose queries and connections handlers use.
pub use sqlx;
pub use worker::Worker;

#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../../docs/handlers.md")]
mod handlers_manual {}
