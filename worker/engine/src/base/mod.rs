//! What all other parts build on: the worker's identity and health, wake-ups, leases, retries and sweeps.

mod fleet_settings;
mod health;
mod heartbeat;
mod identity;
mod leader;
mod leases;
pub mod metrics;
mod poll;
#[cfg(feature = "otel")]
mod propagation;
mod retry;
mod signals;
pub mod sweeps;
pub mod telemetry;
mod wakeups;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use ackwell_amqp::BrokerError;
use ackwell_store::StoreError;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::leases::{Lease, Leases};
pub use self::{
    fleet_settings::FleetSettings,
    health::Health,
    heartbeat::{HandlerTypes, Heartbeat},
    identity::Identity,
    leader::{LeaderLease, LeaderLeases},
    poll::Poll,
    retry::Retry,
    signals::{Signal, Signals},
    sweeps::{SWEEP_BATCH, Sweep},
};

/// The longest wait for one piece of bookkeeping in the database.
pub(crate) const BOOKKEEPING_TIMEOUT: Duration = Duration::from_secs(30);

/// An error of work that needs both the broker and the database.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// How often a worker writes its heartbeat and looks for expired leases.
pub fn tick(lease_duration: Duration) -> Duration {
    (lease_duration / 4).min(Duration::from_secs(1))
}

pub(crate) async fn acquire(semaphore: &Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.clone().acquire_owned().await.expect("no semaphore is ever closed")
}

/// Locks a mutex whose data stays valid if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
