//! Workers on RabbitMQ and PostgreSQL.
#![warn(missing_docs)]
#![allow(dead_code, unused_imports)]

mod access;
mod api;
mod broker;
#[cfg(feature = "cli")]
mod cli;
mod commands;
#[cfg(feature = "dev")]
pub mod dev;
#[cfg(feature = "cli")]
mod doctor;
mod errors;
mod http_client;
mod intake;
mod jobs;
#[cfg(feature = "cli")]
mod logging;
mod metrics;
mod outbox;
mod queues;
mod runtime;
mod settings;
mod telemetry;
mod text_file;
mod timeouts;
mod worker;

pub use runtime::{Running, StartError};
pub use settings::{Settings, SettingsError};
pub use worker::Worker;
