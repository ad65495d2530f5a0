//! The worker's regular write to the database. It renews the leader leases, makes up for lost notifications, and shows
//! whether the worker can write.

use std::{sync::Arc, time::Duration};

use ackwell_store::{
    Result, Store,
    fleet::{self, Pulse},
    notify::Topic,
    within,
};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{FleetSettings, Health, Identity, LeaderLeases, Retry, Signals, tick};

const WRITE_TIMEOUT: Duration = Duration::from_secs(6);

/// The command types that a worker tells the fleet about.
pub struct HandlerTypes {
    pub all: Vec<String>,
    /// The types whose handlers cannot be reached at the moment.
    pub unreachable: Vec<String>,
    /// The tenants that rest, each for one type.
    pub throttled: Vec<i64>,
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
    /// Once `end` is set, it takes the worker off the fleet's list and returns. A heartbeat that is under way is waited
    /// for, as it would keep the worker on the list.
    pub async fn run(self, handler_types: impl Fn() -> HandlerTypes, end: CancellationToken) {
        let mut retry = Retry::new("write to the database");
        let tick = tick(self.lease_duration);
        let valid_for = self.lease_duration.clamp(Duration::from_secs(2), Duration::from_secs(5));
        let mut was_read_only = false;
        while !end.is_cancelled() {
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
                    self.fleet_settings.note_limits(&pulse.limits);
                    self.health.set_database(None);
                    // Another worker's last heartbeat may be a tick older than this one.
                    self.health.heartbeat_written((began + valid_for - tick).into_std());
                    self.health.forget_old_refusal();
                    self.leader_leases.granted(pulse.leader_leases, began + valid_for);
                    let found = [(pulse.has_enqueued, Topic::Enqueued), (pulse.has_answers, Topic::Answers)];
                    found.into_iter().filter(|(has_any, _)| *has_any).for_each(|(_, topic)| self.signals.raise(topic));
                    let due = pulse.outbox_in.filter(|seconds| *seconds < tick.as_secs_f64());
                    if let Some(seconds) = due {
                        end.run_until_cancelled(sleep(Duration::from_secs_f64(seconds.max(0.0)))).await;
                        self.signals.raise(Topic::Outbox);
                    }
                    let pause = timeout(tick.saturating_sub(began.elapsed()), self.leader_leases.changed.notified());
                    end.run_until_cancelled(pause).await;
                }
                Err(error) => {
                    self.health.set_database(Some(format!("{}: {error}", self.store.address())));
                    end.run_until_cancelled(retry.failed(error)).await;
                }
            }
        }
        // If this fails, the worker's row and leader leases expire by themselves.
        let leave = async { fleet::leave(&mut *self.store.connection().await?, self.identity.id).await };
        let _ = within(WRITE_TIMEOUT, leave).await;
    }

    async fn beat(&self, types: HandlerTypes, valid_for: Duration) -> Result<Pulse> {
        let heartbeat = fleet::Heartbeat {
            id: self.identity.id,
            host: &self.identity.host,
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION"),
            handlers: &types.all,
            unreachable: &types.unreachable,
            throttled: &types.throttled,
            retentions: self.fleet_settings.own,
            limits: &self.fleet_settings.own_limits,
            count_silent: self.fleet_settings.counts_silent(),
            leader_leases: &self.leader_leases.offered(),
            valid_for,
        };
        fleet::beat(&mut *self.store.connection().await?, &heartbeat).await
    }
}
