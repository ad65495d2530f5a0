//! The relay: publishes what was committed to the outbox, and removes it once the broker has confirmed it.
//!
//! Each destination has at most one batch under way, on a connection that it shares with no other batch. RabbitMQ stops
//! reading from a connection that publishes to an unresponsive queue, so a channel for each would not keep them apart.

mod batch;
mod schedule;
mod undeliverable;

use std::{sync::Arc, time::Duration};

use ackwell_amqp::{Broker, Publisher};
use ackwell_store::{
    Db, Store, StoreError,
    outbox::{self, Destination},
    within,
};
use futures_util::future::BoxFuture;
use tokio::{
    sync::Mutex,
    task::{JoinError, JoinSet},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use self::{
    batch::{Report, Trouble},
    schedule::{Pace, Schedule},
};
use crate::base::{
    Identity, LeaderLeases, Poll, Retry, ServiceError, Signal,
    metrics::{Counters, Registry, register},
};

pub use self::undeliverable::Undeliverable;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);

/// A relay that cannot reach the broker for this long lets another worker try.
const HAND_OVER_AFTER: Duration = Duration::from_secs(5);

/// Connections that a burst has opened are closed once they have been unused for this long.
const KEEP_IDLE_FOR: Duration = Duration::from_secs(60);

/// What the relay needs to know about the fleet.
pub struct Config {
    /// The queues that [`Recovery::redeclare`] declares.
    pub own_queues: Vec<String>,
    /// The exchange that it declares.
    pub own_exchange: String,
    /// The queues from which the fleet reads its failures.
    pub failure_queues: Vec<String>,
    /// The time between two heartbeats.
    pub tick: Duration,
}

/// What the rest of the worker does about messages that do not get through.
pub trait Recovery: Send + Sync + 'static {
    /// Declares the fleet's own queues and exchange, as one of them seems to be missing.
    fn redeclare(&self) -> BoxFuture<'_, Result<(), ServiceError>>;

    /// Records messages that the relay has given up, in the transaction that removes them from the outbox.
    fn undeliverable<'a>(
        &'a self,
        db: &'a mut Db,
        messages: &'a [Undeliverable],
    ) -> BoxFuture<'a, Result<(), StoreError>>;
}

pub struct Outbox {
    store: Store,
    broker: Broker,
    identity: Arc<Identity>,
    config: Config,
    recovery: Box<dyn Recovery>,
    relayed: Counters,
    /// Giving up can wait for others' locks, so only one batch at a time may use a connection for it.
    giving_up: Mutex<()>,
}

impl Outbox {
    pub fn new(
        store: Store,
        broker: Broker,
        identity: Arc<Identity>,
        config: Config,
        recovery: impl Recovery,
        metrics: &mut Registry,
    ) -> Self {
        let relayed = register(metrics, "relayed", "Messages that left the outbox, by outcome");
        Self { store, broker, identity, config, recovery: Box::new(recovery), relayed, giving_up: Mutex::default() }
    }

    fn count(&self, confirmed: usize, undeliverable: usize) {
        for (outcome, count) in [("confirmed", confirmed), ("undeliverable", undeliverable)] {
            self.relayed.get_or_create(&vec![("outcome", outcome.to_owned())]).inc_by(count as u64);
        }
    }
}

/// Runs until `flush` is set and the outbox is empty, or not this worker's to empty.
pub async fn relay(outbox: Outbox, mut signal: Signal, leader_leases: Arc<LeaderLeases>, flush: CancellationToken) {
    let tick = outbox.config.tick;
    let mut relay = Relay::new(Arc::new(outbox));
    let mut retry = Retry::new("relay the outbox");
    let mut lease = leader_leases.offer("relay");
    loop {
        let (flushing, began) = (flush.is_cancelled(), Instant::now());
        let was_held = lease.is_held();
        let step = async {
            if relay.record().await? {
                retry.succeeded();
            }
            Ok::<_, ServiceError>(was_held && relay.start_batches().await?)
        };
        match step.await {
            Ok(true) => {}
            Ok(false) if flushing && relay.under_way.is_empty() => break,
            Ok(false) => {
                let resumption = relay.schedule.next_resumption(began);
                if was_held && relay.under_way.is_empty() && resumption.is_none() {
                    retry.succeeded();
                }
                let next_poll = began + relay.poll.pause().unwrap_or(KEEP_IDLE_FOR);
                let until = resumption.map_or(next_poll, |resumption| resumption.min(next_poll));
                tokio::select! {
                    Some(ended) = relay.under_way.join_next() => relay.collect(ended),
                    // The heartbeat raises the signal for messages that fall due, and if a notification is lost.
                    () = signal.wait(until.saturating_duration_since(Instant::now())) => {}
                    () = lease.held(), if !was_held => {}
                    () = flush.cancelled(), if !flushing => {}
                }
            }
            Err(_) if flushing => break,
            Err(error) if retry.failing_for() > HAND_OVER_AFTER => {
                drop(lease);
                flush
                    .run_until_cancelled(async { tokio::join!(retry.failed(error), tokio::time::sleep(tick * 2)) })
                    .await;
                lease = leader_leases.offer("relay");
            }
            Err(error) => retry.failed(error).await,
        }
    }
    futures_util::future::join_all(relay.idle.into_iter().map(|(publisher, _)| publisher.close())).await;
}

type Ended = (Destination, Publisher, Report);

struct Relay {
    shared: Arc<Outbox>,
    schedule: Schedule,
    under_way: JoinSet<Ended>,
    /// Batches that have ended, and whose results are not in the database yet.
    reports: Vec<(Destination, Report)>,
    /// Each with the time of its last use, the latest at the end.
    idle: Vec<(Publisher, Instant)>,
    /// Destinations take turns in the order of their keys. This one had the last.
    cursor: Destination,
    /// Applications do not announce what they add.
    poll: Poll,
}

impl Relay {
    fn new(shared: Arc<Outbox>) -> Self {
        Self {
            shared,
            schedule: Schedule::default(),
            under_way: JoinSet::new(),
            reports: Vec::new(),
            idle: Vec::new(),
            cursor: Destination::START,
            poll: Poll::default(),
        }
    }

    fn collect(&mut self, ended: Result<Ended, JoinError>) {
        let (destination, publisher, report) = ended.unwrap_or_else(|panic| panic!("relaying a batch: {panic}"));
        self.idle.push((publisher, Instant::now()));
        self.reports.push((destination, report));
    }

    /// Writes the results of the batches that have ended. Returns whether the broker has answered one of them.
    async fn record(&mut self) -> Result<bool, ServiceError> {
        while let Some(ended) = self.under_way.try_join_next() {
            self.collect(ended);
        }
        self.idle.retain(|(_, used)| used.elapsed() < KEEP_IDLE_FOR);
        if self.reports.is_empty() {
            return Ok(false);
        }
        let reports = || self.reports.iter().map(|(_, report)| report);
        let confirmed: Vec<_> = reports().flat_map(|report| &report.confirmed).copied().collect();
        let setbacks: Vec<_> = reports().flat_map(|report| &report.setbacks).cloned().collect();
        // If this fails, the reports are kept for the next try, so that nothing is sent twice.
        within(DATABASE_TIMEOUT, async {
            let mut db = self.shared.store.connection().await?;
            outbox::remove(&mut db, &confirmed).await?;
            outbox::note_setbacks(&mut db, &setbacks).await
        })
        .await?;
        let (mut answered, mut outage) = (false, None);
        for (destination, report) in self.reports.drain(..) {
            self.shared.count(report.confirmed.len(), report.given_up);
            self.schedule.ended(destination, report.pace(), Instant::now());
            match report.trouble {
                Some(Trouble::Outage(error)) => outage = Some(error),
                Some(Trouble::Unconfirmed) => {}
                None => answered = true,
            }
        }
        // While other batches get through, one lost connection is no reason to pause them.
        outage.filter(|_| !answered).map_or(Ok(answered), |error| Err(error.into()))
    }

    /// Starts a batch for each destination that is next in turn. Returns whether to look for more at once.
    async fn start_batches(&mut self) -> Result<bool, ServiceError> {
        let room = self.schedule.room();
        if room == 0 {
            return Ok(false);
        }
        let (shared, began_at) = (self.shared.clone(), self.cursor);
        let look = async {
            let mut db = shared.store.connection().await?;
            let due = outbox::destinations(&mut db, began_at, &self.schedule.unavailable(Instant::now()), room).await?;
            for &destination in &due {
                let Some(bounds) = self.schedule.bounds(destination) else { return Ok(true) };
                self.cursor = destination;
                let asked = Instant::now();
                let batch = outbox::ready(&mut db, destination, bounds).await?;
                if batch.is_empty() {
                    // All that is due waits behind refused messages. The longer it took to learn that, the longer the pause.
                    self.schedule.ended(destination, Pace::Waiting, Instant::now() + asked.elapsed() * 4);
                } else {
                    self.start(destination, batch);
                }
            }
            if due.len() < room {
                self.cursor = Destination::START;
            }
            Ok(due.len() == room || began_at != Destination::START)
        };
        Ok(within(DATABASE_TIMEOUT, look).await?)
    }

    fn start(&mut self, destination: Destination, batch: Vec<outbox::Ready>) {
        self.poll.found_work();
        self.schedule.started(destination, batch.iter().map(|ready| ready.entry.outgoing.message.size()).sum());
        let mut publisher = self.idle.pop().map_or_else(|| self.shared.broker.publisher(), |(publisher, _)| publisher);
        let shared = self.shared.clone();
        self.under_way.spawn(async move {
            let report = batch::send(&shared, &mut publisher, &batch).await;
            (destination, publisher, report)
        });
    }
}
