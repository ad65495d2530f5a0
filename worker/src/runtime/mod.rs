//! One running worker: what its parts share, and how they start and stop.

mod duties;
mod health;
mod heartbeat;
mod lifecycle;
mod node;
mod retry;
mod signals;
mod sweeps;

pub(crate) use duties::Duties;
pub(crate) use health::Health;
pub use lifecycle::{Running, StartError};
pub(crate) use lifecycle::{StartOptions, start};
pub(crate) use node::Node;
#[cfg(feature = "cli")]
pub(crate) use node::{connect_broker, connect_store};
pub(crate) use retry::Retry;
pub(crate) use signals::{Signal, Signals};
pub(crate) use sweeps::SWEEP_BATCH;

/// Locks a mutex whose data stays valid if a holder panics.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
