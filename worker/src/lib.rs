//! Workers on RabbitMQ and PostgreSQL.

mod broker;
#[cfg(feature = "dev")]
pub mod dev;
