//! The one loop that takes messages from any queue into the database, and acknowledges them once they are committed.

mod commands;
mod declare;
mod pool;
mod record;
mod requeue;
mod scopes;
pub(crate) mod set_aside;
mod source;
mod twins;
mod write;

use std::{sync::Arc, time::Duration};

use ackwell_amqp::{BrokerError, Subscription};
use ackwell_messages::{MAX_INCOMING_BYTES, Message, failure::Cause};
use ackwell_store::{Db, StoreError, outbox};
use futures_util::{StreamExt, future::OptionFuture, stream::FuturesOrdered};
use tokio::task::JoinSet;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::{
    requeue::Requeue,
    write::{Abandoned, Batch, Rest},
};
use crate::base::{
    Health, Identity, LeaderLease, LeaderLeases, Retry, ServiceError,
    metrics::{Counters, Registry, register},
};

pub(crate) use self::{
    commands::CommandSink,
    pool::Pool,
    record::{Incoming, Recorder, Recording},
};
pub use self::{
    declare::{Declarations, Declarer},
    source::{Owner, RequeueRule, Source},
};

const MAX_BATCH_COUNT: usize = 1000;
const MAX_BATCH_BYTES: usize = 4 * 1024 * 1024;

/// How often a queue that must not be consumed is looked at again.
const RECHECK: Duration = Duration::from_secs(15);

/// The same for a source, whose first publisher may be waiting for an answer.
const RECHECK_SOURCE: Duration = Duration::from_secs(2);

pub enum Decoded<T> {
    Item(T),
    /// Goes to the error queue.
    Invalid(Cause),
    /// There is no room. This message and those behind it go back to the queue.
    Full,
}

/// Where one queue's messages go.
pub trait Sink: Send + Sync + 'static {
    type Item: Send + Sync + 'static;
    /// What a write found out, for use once it has committed.
    type Written: Send;

    /// A message with a larger body is set aside unread.
    const MAX_BODY_BYTES: usize = MAX_INCOMING_BYTES;

    /// Called before the deliveries of a batch are decoded.
    fn before_batch(&self) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Called once for each delivery, so an id that it generates stays the same while the write is retried.
    /// `redelivered` is the broker's flag: the message may have been recorded before, and its acknowledgement lost.
    fn decode(&self, message: &Message, redelivered: bool) -> Decoded<Self::Item>;

    /// For items that fall into two sides which share no lock, and need no order between them. A large batch takes
    /// nearly every lock, so only its sides can be written at the same time.
    fn side(&self, _: &Self::Item) -> Option<bool> {
        None
    }

    /// Writes a batch with a fixed number of statements. It may be called again with the same items or some of them,
    /// even after a commit whose reply was lost.
    fn write(
        &self,
        db: &mut Db,
        items: &[Self::Item],
    ) -> impl Future<Output = Result<Self::Written, StoreError>> + Send;

    fn committed(&self, items: Vec<Self::Item>, written: Self::Written);

    /// Keeps messages that could not be decoded or stored.
    fn set_aside(
        &self,
        identity: &Identity,
        db: &mut Db,
        queue: &str,
        messages: &[(Message, Cause)],
    ) -> impl Future<Output = Result<(), StoreError>> + Send {
        let copies: Vec<_> = messages.iter().map(|(message, cause)| identity.failure(queue, message, cause)).collect();
        async move { outbox::add(db, &copies).await }
    }

    /// A subscription begins.
    fn subscribed(&self) {}

    /// The worker is stopping, and has acknowledged all that it wrote. The subscription is still open.
    fn stopping(&self, _: &Subscription) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// This many messages went back to the queue after [`Decoded::Full`].
    fn nacked(&self, _: usize) {}

    /// After [`Decoded::Full`], waits until consuming is worth it again.
    fn room(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Starts the consumers of one worker.
#[derive(Clone)]
pub struct Ingest {
    declarer: Declarer,
    identity: Arc<Identity>,
    health: Arc<Health>,
    leader_leases: Arc<LeaderLeases>,
    stopping: CancellationToken,
    messages: Counters,
}

impl Ingest {
    pub fn new(
        declarer: Declarer,
        identity: Arc<Identity>,
        health: Arc<Health>,
        leader_leases: Arc<LeaderLeases>,
        stopping: CancellationToken,
        metrics: &mut Registry,
    ) -> Self {
        let messages = register(metrics, "messages", "Messages ingested, by queue and outcome");
        Self { declarer, identity, health, leader_leases, stopping, messages }
    }

    /// Consumes `source` into `sink` until the worker stops.
    pub fn spawn(&self, tasks: &mut JoinSet<()>, source: Source, sink: impl Sink) {
        let consumer = Consumer { ingest: self.clone(), source, sink, sides: Default::default() };
        consumer.report(Some("not consumed yet".into()));
        tasks.spawn(Arc::new(consumer).run());
    }

    fn count(&self, queue: &str, recorded: usize, invalid: usize) {
        for (outcome, count) in [("recorded", recorded), ("invalid", invalid)] {
            let labels = vec![("queue", queue.to_owned()), ("outcome", outcome.to_owned())];
            self.messages.get_or_create(&labels).inc_by(count as u64);
        }
    }
}

struct Consumer<S> {
    ingest: Ingest,
    source: Source,
    sink: S,
    /// Held while a side is written, so that the next batch waits for its locks without a connection.
    sides: [tokio::sync::Mutex<()>; 2],
}

/// Why a subscription ended.
enum End {
    Stopping,
    Full,
    /// This worker cannot write, and lets another have the queue.
    SteppedAside,
    Lost(BrokerError),
}

/// An open subscription.
struct Opened<'a> {
    subscription: Subscription,
    requeue: Option<Requeue>,
    /// For a queue that only its holder consumes.
    lease: Option<LeaderLease<'a>>,
}

impl<S: Sink> Consumer<S> {
    async fn run(self: Arc<Self>) {
        let stopping = &self.ingest.stopping;
        let mut retry = Retry::new(format!("consume the queue `{}`", self.source.queue));
        let mut declared = false;
        while let Some(opened) = stopping.run_until_cancelled(self.open(declared)).await {
            let ended = match opened {
                Ok(opened) => {
                    retry.succeeded();
                    self.report(None);
                    self.consume(opened).await
                }
                Err(ServiceError::Broker(error)) => End::Lost(error),
                Err(ServiceError::Store(_)) => End::SteppedAside,
            };
            declared = matches!(ended, End::Full);
            let problem = match ended {
                End::Stopping | End::Full => continue,
                End::SteppedAside => "this worker cannot write to the database".to_owned(),
                End::Lost(error) => error.to_string(),
            };
            self.report(Some(problem.clone()));
            stopping.run_until_cancelled(retry.failed(problem)).await;
        }
    }

    async fn open(&self, declared: bool) -> Result<Opened<'_>, ServiceError> {
        if declared {
            self.sink.room().await;
        }
        // Taking messages that cannot be written would only use up their deliveries.
        self.ingest.health.database_is(true).await;
        while !declared && let Some(notice) = self.ingest.declarer.prepare(&self.source).await? {
            self.report(None);
            if self.ingest.health.set_notice(&self.source.queue, Some(notice.clone())) {
                tracing::warn!(event = "queue.not_consumed", queue = self.source.queue, "{notice}");
            }
            tokio::time::sleep(if self.source.lock().is_some() { RECHECK_SOURCE } else { RECHECK }).await;
        }
        self.ingest.health.set_notice(&self.source.queue, None);
        let batches = self.source.writes_at_once() + 1;
        let prefetch = self.source.prefetch.map_or(batches * MAX_BATCH_COUNT, |most| most.min(MAX_BATCH_COUNT));
        let broker = &self.ingest.declarer.broker;
        let lease =
            self.source.lock().map(|_| self.ingest.leader_leases.offer(format!("source {}", self.source.queue)));
        if let Some(lease) = &lease {
            self.report(None);
            lease.held().await;
        }
        let mut requeue = Requeue::of(&self.source, broker);
        if !declared && let Some(requeue) = &mut requeue {
            requeue.connect().await;
        }
        let Some((lock, held)) = self.source.lock().zip(lease.as_ref()) else {
            return Ok(Opened {
                subscription: broker.subscribe(&self.source.queue, prefetch as u16).await?,
                requeue,
                lease,
            });
        };
        loop {
            if let Some(subscription) = broker.subscribe_alone(&self.source.queue, prefetch as u16, lock).await? {
                return Ok(Opened { subscription, requeue, lease });
            }
            // The broker has not yet given up the connection of the worker before this one.
            tokio::time::sleep(RECHECK_SOURCE / 2).await;
            held.held().await;
        }
    }

    async fn consume(self: &Arc<Self>, Opened { mut subscription, mut requeue, lease }: Opened<'_>) -> End {
        let at_once = self.source.writes_at_once();
        let settler = subscription.handle();
        self.sink.subscribed();
        let mut writes = FuturesOrdered::new();
        let mut end = None;
        let mut acknowledging = true;
        let mut rest = Vec::new();
        // Batches under way are finished even when the channel is lost: to subscribe again while the database refuses
        // them would bring their messages nearer to the queue's delivery limit.
        while end.is_none() || !writes.is_empty() {
            tokio::select! {
                biased;
                Some(written) = writes.next() => {
                    let written: Result<u64, Abandoned> = match written {
                        Ok(written) => written,
                        Err(panic) => panic!("writing a batch from `{}`: {panic}", self.source.queue),
                    };
                    // An acknowledgement covers all earlier deliveries, so none may follow an abandoned batch.
                    acknowledging &= written.is_ok();
                    match written {
                        Ok(tag) if acknowledging => if let Err(error) = settler.ack_through(tag).await {
                            end = Some(End::Lost(error));
                        },
                        _ => end = Some(End::SteppedAside),
                    }
                }
                () = self.ingest.stopping.cancelled(), if end.is_none() => end = Some(End::Stopping),
                Some(()) = OptionFuture::from(lease.as_ref().map(LeaderLease::lost)), if end.is_none() => {
                    end = Some(End::SteppedAside);
                }
                Some(deliveries) = async { Some(requeue.as_mut()?.next(&settler).await) }, if end.is_none() => {
                    let Some(rule) = &mut requeue else { continue };
                    match rule.run(&settler, &deliveries).await {
                        Ok(true) => {}
                        // A broker that takes no messages is best relieved by consuming.
                        Ok(false) => requeue = None,
                        Err(error) => end = Some(End::Lost(error)),
                    }
                },
                taken = async {
                    match rest.is_empty() {
                        true => subscription.next_batch(MAX_BATCH_COUNT, MAX_BATCH_BYTES).await,
                        false => Ok(std::mem::take(&mut rest)),
                    }
                }, if end.is_none() && writes.len() < at_once => {
                    self.sink.before_batch().await;
                    match taken {
                        Ok(deliveries) => {
                            let (batch, left) = Batch::take(self, deliveries).await;
                            if let Some(batch) = batch {
                                writes.push_back(AbortOnDropHandle::new(tokio::spawn(batch.write(self.clone()))));
                            }
                            match left {
                                Rest::Refused => end = Some(End::Full),
                                Rest::Later(deliveries) => rest = deliveries,
                            }
                        }
                        Err(error) => end = Some(End::Lost(error)),
                    }
                }
            }
        }
        if matches!(end, Some(End::Stopping)) {
            self.sink.stopping(&subscription).await;
        }
        if matches!(end, Some(End::Full)) {
            self.sink.nacked(subscription.nack_rest_and_close().await);
        } else {
            subscription.close().await;
        }
        end.filter(|_| !self.ingest.stopping.is_cancelled()).unwrap_or(End::Stopping)
    }

    fn report(&self, problem: Option<String>) {
        self.ingest.health.set_problem(&format!("queue `{}`", self.source.queue), problem);
    }
}
