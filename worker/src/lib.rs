//! A job queue and message worker on RabbitMQ and PostgreSQL.
//!
//! Any AMQP client publishes a command. A [`Worker`] records it in PostgreSQL, runs its handler, and commits the
//! handler's SQL, events and outgoing messages together with the completion, once for each message id. Commands of one
//! aggregate run in order across all workers, heavy ones run under a limit for the whole fleet, and waiting never uses
//! an attempt. A command that fails permanently is stored, and an operator can replay it.
//!
//! ```no_run
//! use ackwell::{Command, Context, Envelope, HandlerOptions, HandlerResult, Settings, Worker, sqlx};
//!
//! #[derive(serde::Deserialize)]
//! struct Ship {
//!     order: i64,
//! }
//!
//! impl Command for Ship {
//!     const TYPE: &str = "Shop.Ship";
//! }
//!
//! // The update and the message commit together, or not at all.
//! async fn ship(Ship { order }: Ship, context: Context) -> HandlerResult {
//!     context.sql(sqlx::query("update orders set shipped = true where id = $1").bind(order))?;
//!     context.send(Envelope::json("Mail.Shipped", &order).queue("mail"))
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let worker = Worker::new().handle_with(ship, HandlerOptions::new().aggregate("/order"));
//!     let running = worker.start(Settings::load(None)?).await?;
//!     Ok(running.run_until(async { drop(tokio::signal::ctrl_c().await) }).await?)
//! }
//! ```
//!
//! [`Settings::load`] reads `ackwell.toml` and the environment, where `ACKWELL_DATABASE_URL` and `ACKWELL_AMQP_URL` are
//! enough. Or end `main` with `worker.run_cli().await`, and the program has Ackwell's whole command line: `dev` starts
//! a private broker and database, and `send` publishes a command.
//!
//! A handler can run more than once, as after a crash. Only what it does through its [`Context`] happens once, so give
//! any outside call [`Context::id`] as its idempotency key.
//!
//! # Where to look
//!
//! | To | Use |
//! |---|---|
//! | set a handler's order, timeout or attempts, or mark it heavy | [`HandlerOptions`] |
//! | limit how many commands run concurrently, or how often they start | [`Limit`] |
//! | give a message a tenant, a priority, an expiry or a key | [`Envelope`] |
//! | reject a command, give up, or run it later without using an attempt | [`HandlerError`] |
//! | run SQL whose results the handler needs | [`Context::transaction`] |
//! | send a message from a handler; from an application's transaction | [`Context::send`]; [`enqueue`] |
//! | send a message on a cron schedule | [`Schedule`] |
//! | keep state as a stream of events | [`Aggregate`] |
//! | run a process over time, with timeouts | [`Saga`] |
//! | fan out, and continue when every part has completed | [`Batch`] |
//! | test a handler, with no broker | [`testing::TestWorker`] |
//!
//! The manual is in the repository's `docs` folder. It starts with `tutorial.md`, and
//! `guides/write-rust-handlers.md` covers this API.
//!
//! # Features
//!
//! All are on by default. With none, a worker still serves its HTTP API, health routes and metrics.
//!
//! | Feature | Adds |
//! |---|---|
//! | `cli` | `Worker::run_cli`, with its log and signal handling |
//! | `console` | the web console at `/` |
//! | `dev` | `dev::Services`, a private RabbitMQ and PostgreSQL; with `cli`, the `dev` command |
//! | `otel` | traces that continue the publisher's; with `cli`, their export over OTLP |
//!
//! # Stability
//!
//! What these pages show is the stable interface. Items that are hidden from them serve Ackwell's own tests, and may
//! change in any release, as may the crates beneath this one, such as `ackwell-engine` and `ackwell-store`.
#![warn(missing_docs)]

mod app;
mod bulk;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "console")]
mod console;
#[cfg(feature = "dev")]
pub mod dev;
mod features;
mod http;
mod lifecycle;
mod settings;
mod support;
pub mod testing;
mod worker;

pub use ackwell_engine::handler::{
    Aggregate, Command, Context, EnqueueError, Envelope, HandlerError, HandlerOptions, HandlerResult, Limit, Loaded,
    Priority, Transaction, enqueue,
};
pub use features::{
    batches::{Batch, FailedMember},
    saga_role::NotFound,
    sagas::{Instance, Saga, SagaFn, SagaOptions},
    schedules::{CatchUp, Overlap, Schedule},
};
pub use lifecycle::{Running, StartError};
pub use settings::Settings;
/// The version of sqlx whose queries and connections handlers use.
pub use sqlx;
pub use support::setting::SettingsError;
pub use worker::Worker;
