//! The worker's regular write to the database. It renews the leader leases, makes up for lost notifications, and shows
//! whether the worker can write.

use std::{sync::Arc, time::Duration};

use ackwell_store::{
    Result, Store,
    fleet::{self, Pulse},
    notify::Topic,
    within,
};
use tokio::time::{Instant, sleep_until, timeout};

use super::{FleetSettings, Health, Identity, LeaderLeases, Retry, Signals, tick};

const WRITE_TIMEOUT: Duration = Duration::from_secs(6);

/// The command types that a worker tells the fleet about.
pub struct HandlerTypes {
    pub all: Vec<String>,
    /// The types whose handlers cannot be reached at the moment.
    pub unreachable: Vec<String>,
}

pub struct Heartbeat {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub health: Arc<Health>,
    pub fleet_settings: FleetSettings,
    pub signals: Arc<Signals>,
    pub leader_leases: Arc<LeaderLeases>,
    /// The duration of a command's lease, from which the heartbeat's own times follow.
    pub lease_duration: Duration,
}

impl Heartbeat {
    /// Never returns.
    pub async fn run(self, handler_types: impl Fn() -> HandlerTypes) {
        let mut retry = Retry::new("write to the database");
        let tick = tick(self.lease_duration);
        let valid_for = self.lease_duration.clamp(Duration::from_secs(2), Duration::from_secs(5));
        let mut was_read_only = false;
        loop {
            let began = Instant::now();
            let beaten = within(WRITE_TIMEOUT, self.beat(handler_types(), valid_for)).await;
            // After a failover, sessions on the old server stay read-only, and so may any that were opened since.
            let is_read_only = beaten.as_ref().is_err_and(|error| error.is_read_only());
            if std::mem::replace(&mut was_read_only, is_read_only) || is_read_only {
                self.store.retire_connections();
            }
            match beaten {
                Ok(pulse) => {
                    retry.succeeded();
                    self.health.set_database(None);
                    // Another worker's last heartbeat may be a tick older than this one.
                    self.health.heartbeat_written((began + valid_for - tick).into_std());
                    self.health.forget_old_refusal();
                    self.leader_leases.granted(pulse.leader_leases, began + valid_for);
                    let due = pulse.outbox_in.filter(|seconds| *seconds < tick.as_secs_f64());
                    if let Some(seconds) = due {
                        sleep_until(Instant::now() + Duration::from_secs_f64(seconds.max(0.0))).await;
                        self.signals.raise(Topic::Outbox);
                    }
                    let _ = timeout(tick.saturating_sub(began.elapsed()), self.leader_leases.changed.notified()).await;
                }
                Err(error) => {
                    self.health.set_database(Some(format!("{}: {error}", self.store.address())));
                    retry.failed(error).await;
                }
            }
        }
    }

    async fn beat(&self, types: HandlerTypes, valid_for: Duration) -> Result<Pulse> {
        let heartbeat = fleet::Heartbeat {
            id: self.identity.id,
            host: &self.identity.host,
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION"),
            handlers: &types.all,
            unreachable: &types.unreachable,
            settings: self.fleet_settings.own,
            leader_leases: &self.leader_leases.offered(),
            valid_for,
        };
        fleet::beat(&mut *self.store.connection().await?, &heartbeat).await
    }
}
