//! Gets one batch into the database: whole if it can, in halves if its data is refused, later if the database is down.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ackwell_amqp::Delivery;
use ackwell_messages::{Message, failure::Cause};
use ackwell_store::{Fault, StoreError, within};

use super::{Consumer, Decoded, Sink, Source};
use crate::base::Retry;

const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

/// How long the active consumer of an ordered queue keeps others waiting while it cannot write.
const STEP_ASIDE_AFTER: Duration = Duration::from_secs(3);

/// A smaller batch is not worth two transactions.
const SIDES_FROM: usize = 200;

/// A batch ends once its bodies have taken this long to decompress, as its transaction may have to do that again.
const MOST_DECOMPRESSING: Duration = Duration::from_millis(50);

/// The batch was not written, or not all of it, and must not be acknowledged.
pub(super) struct Abandoned;

pub(super) struct Batch<T> {
    last_tag: u64,
    items: Vec<T>,
    /// The message of each item.
    messages: Vec<Message>,
    invalid: Vec<(Message, Cause)>,
}

/// What is not in a batch.
pub(super) enum Rest {
    /// The sink has no room for it.
    Refused,
    /// It is for the next batch.
    Later(Vec<Delivery>),
}

impl<T: Send + Sync + 'static> Batch<T> {
    /// The first of the deliveries as a batch, unless the sink has room for none.
    pub async fn take<S: Sink<Item = T>>(
        consumer: &Arc<Consumer<S>>,
        deliveries: Vec<Delivery>,
    ) -> (Option<Self>, Rest) {
        if !deliveries.iter().any(|delivery| delivery.message.is_compressed()) {
            return Self::decode(&consumer.sink, &consumer.source, deliveries);
        }
        let consumer = consumer.clone();
        let decoding = tokio::task::spawn_blocking(move || Self::decode(&consumer.sink, &consumer.source, deliveries));
        decoding.await.unwrap_or_else(|panic| panic!("decoding a batch: {panic}"))
    }

    fn decode<S: Sink<Item = T>>(sink: &S, source: &Source, deliveries: Vec<Delivery>) -> (Option<Self>, Rest) {
        let (items, messages) = (Vec::with_capacity(deliveries.len()), Vec::with_capacity(deliveries.len()));
        let mut batch = Self { last_tag: 0, items, messages, invalid: Vec::new() };
        let (mut deliveries, mut decompressing) = (deliveries.into_iter(), Duration::ZERO);
        while decompressing < MOST_DECOMPRESSING
            && let Some(delivery) = deliveries.next()
        {
            let began = delivery.message.is_compressed().then(Instant::now);
            let (tag, redelivered, mut message) =
                (delivery.tag, delivery.redelivered, source.with_routing_key(delivery));
            let was_requeued = !source.keeps_moved_from && message.take_moved_from().is_some();
            let decoded = match message.body.len() {
                length if length > S::MAX_BODY_BYTES => {
                    let limit = S::MAX_BODY_BYTES;
                    Decoded::Invalid(Cause::invalid(format!("the body has {length} bytes; the limit is {limit}")))
                }
                _ => sink.decode(&message, redelivered || was_requeued),
            };
            match decoded {
                Decoded::Item(item) => {
                    batch.items.push(item);
                    batch.messages.push(message);
                }
                Decoded::Invalid(cause) => batch.invalid.push((message, cause)),
                Decoded::Full => return ((batch.last_tag > 0).then_some(batch), Rest::Refused),
            }
            decompressing += began.map_or(Duration::ZERO, |began| began.elapsed());
            batch.last_tag = tag;
        }
        ((batch.last_tag > 0).then_some(batch), Rest::Later(deliveries.collect()))
    }

    /// Returns the tag to acknowledge through.
    pub async fn write<S: Sink<Item = T>>(self, consumer: Arc<Consumer<S>>) -> Result<u64, Abandoned> {
        let Self { last_tag, items, messages, mut invalid } = self;
        let (ingest, sink, queue) = (&consumer.ingest, &consumer.sink, consumer.source.queue.as_str());
        let count = items.len() + invalid.len();
        if items.len() >= SIDES_FROM && sink.side(&items[0]).is_some() {
            let (left, right) = items.into_iter().zip(messages).partition(|(item, _)| sink.side(item) == Some(false));
            let (left, right) = tokio::join!(consumer.write_side(0, left), consumer.write_side(1, right));
            invalid.extend(left?.into_iter().chain(right?));
        } else {
            invalid.extend(consumer.write(items, messages).await?);
        }
        if let Some((_, first)) = invalid.first() {
            let kept = consumer.persist(false, || async {
                let mut tx = ingest.declarer.store.begin().await?;
                sink.set_aside(&ingest.identity, &mut tx, queue, &invalid).await?;
                Ok(tx.commit().await?)
            });
            kept.await?.map_err(|_| Abandoned)?;
            let (count, cause) = (invalid.len(), ackwell_messages::text::printable(&first.message));
            tracing::warn!(event = "message.invalid", queue, count, %cause, "stored as failures");
        }
        ingest.count(queue, count - invalid.len(), invalid.len());
        Ok(last_tag)
    }
}

impl<S: Sink> Consumer<S> {
    async fn write_side(&self, side: usize, part: Vec<(S::Item, Message)>) -> Result<Vec<(Message, Cause)>, Abandoned> {
        let _turn = self.sides[side].lock().await;
        let (items, messages) = part.into_iter().unzip();
        self.write(items, messages).await
    }

    /// Returns the messages that the database refuses.
    async fn write(&self, items: Vec<S::Item>, messages: Vec<Message>) -> Result<Vec<(Message, Cause)>, Abandoned> {
        let (ingest, sink, mut refused) = (&self.ingest, &self.sink, Vec::new());
        // A stack with the earliest part on top, so that halving keeps the order.
        let mut parts = vec![(items, messages)];
        while let Some((mut items, mut messages)) = parts.pop().filter(|(items, _)| !items.is_empty()) {
            let written = self.persist(true, || async {
                let mut tx = ingest.declarer.store.begin().await?;
                let written = sink.write(&mut tx, &items).await?;
                tx.commit().await?;
                Ok(written)
            });
            match written.await? {
                Ok(written) => sink.committed(items, written),
                Err(_) if items.len() > 1 => {
                    let half = items.len() / 2;
                    parts.push((items.split_off(half), messages.split_off(half)));
                    parts.push((items, messages));
                }
                Err(error) => {
                    let cause = super::set_aside::unstorable(&error);
                    refused.extend(messages.pop().map(|message| (message, cause)));
                }
            }
        }
        Ok(refused)
    }

    /// Tries until the work succeeds or, if `may_blame`, until its data is refused.
    async fn persist<T, F>(&self, may_blame: bool, work: impl Fn() -> F) -> Result<Result<T, StoreError>, Abandoned>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let steps_aside = self.source.has_single_consumer();
        let mut retry = Retry::new(format!("record messages from `{}`", self.source.queue));
        loop {
            let result = tokio::select! {
                biased;
                result = within(WRITE_TIMEOUT, work()) => result,
                () = self.cut_off(), if steps_aside => return Err(Abandoned),
            };
            let pause = match result {
                Ok(value) => {
                    retry.succeeded();
                    return Ok(Ok(value));
                }
                Err(error) => match error.fault() {
                    Fault::Data if may_blame => return Ok(Err(error)),
                    Fault::Contention => tokio::time::sleep(Duration::from_millis(fastrand::u64(1..20))),
                    Fault::Data | Fault::Outage => {
                        self.ingest.health.write_failed(&error);
                        retry.failed(error)
                    }
                },
            };
            if steps_aside && retry.failing_for() > STEP_ASIDE_AFTER {
                return Err(Abandoned);
            }
            self.ingest.stopping.run_until_cancelled(pause).await.ok_or(Abandoned)?;
        }
    }

    /// Completes when heartbeats fail too, which ends a write that hangs on a silent link sooner than its own limit.
    async fn cut_off(&self) {
        tokio::time::sleep(STEP_ASIDE_AFTER).await;
        self.ingest.health.database_is(false).await;
    }
}
