//! Keeps messages from their queue's delivery limit.
//!
//! RabbitMQ 4 drops a message from a quorum queue after 20 deliveries, unless the queue was declared otherwise, and each
//! worker that dies while it holds the message uses one up. Only republishing it resets the count. That needs no
//! database, so it also works while nothing can be recorded.

use std::time::Duration;

use ackwell_amqp::{Broker, BrokerError, Delivery, Published, Publisher, Settler};
use ackwell_messages::{Outgoing, Route, failure::replay::is_delivery_count, names};
use tokio::time::{Instant, timeout, timeout_at};

use super::{RequeueRule, Source};

/// The queue is not acknowledged meanwhile, so the wait for the broker's confirms is short.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(10);

/// An unused connection is closed after this time.
const KEEP_IDLE_FOR: Duration = Duration::from_secs(3);

/// Republishes the messages of one queue.
pub(super) struct Requeue {
    rule: RequeueRule,
    source: Source,
    broker: Broker,
    /// With the time at which to close it.
    publisher: Option<(Publisher, Instant)>,
}

impl Requeue {
    pub fn of(source: &Source, broker: &Broker) -> Option<Self> {
        Some(Self { rule: source.requeue.clone()?, source: source.clone(), broker: broker.clone(), publisher: None })
    }

    /// Returned messages come first to a new consumer. With a connection ready, their copies leave at once, even from
    /// a worker that keeps dying just after its start.
    pub async fn connect(&mut self) {
        let mut publisher = self.broker.publisher();
        self.publisher = publisher.connect().await.ok().map(|()| (publisher, Instant::now() + KEEP_IDLE_FOR));
    }

    /// Waits for deliveries that are to be republished. Cancel-safe.
    pub async fn next(&mut self, from: &Settler) -> Vec<Delivery> {
        if let Some(&(_, until)) = self.publisher.as_ref() {
            match timeout_at(until, from.often_delivered(self.rule.after)).await {
                Ok(deliveries) => return deliveries,
                Err(_) => self.publisher = None,
            }
        }
        from.often_delivered(self.rule.after).await
    }

    /// Republishes the deliveries, and acknowledges each that is confirmed. The others are recorded as usual.
    /// Returns whether the broker answered.
    pub async fn run(&mut self, from: &Settler, deliveries: &[Delivery]) -> Result<bool, BrokerError> {
        let copies: Vec<_> = deliveries.iter().map(|delivery| self.copy(delivery)).collect();
        let copies = Vec::from_iter(&copies);
        let mut publisher = self.publisher.take().map_or_else(|| self.broker.publisher(), |(publisher, _)| publisher);
        let results = timeout(CONFIRM_TIMEOUT, publisher.publish_all(&copies)).await.unwrap_or_default();
        self.publisher = Some((publisher, Instant::now() + KEEP_IDLE_FOR));
        let confirmed = deliveries.iter().zip(&results).filter(|(_, result)| matches!(result, Published::Confirmed));
        let tags: Vec<_> = confirmed.map(|(delivery, _)| delivery.tag).collect();
        from.ack_untaken(&tags)?;
        let (queue, count, left) = (&self.source.queue, tags.len(), deliveries.len() - tags.len());
        tracing::warn!(
            event = "message.requeued",
            queue,
            count,
            left,
            "republished to keep the message from reaching the delivery limit"
        );
        Ok(!results.is_empty() && !results.iter().any(|result| matches!(result, Published::Unknown(_))))
    }

    /// The message, without what would make the broker drop, refuse or multiply it.
    fn copy(&self, delivery: &Delivery) -> Outgoing {
        let mut message = self.source.with_routing_key(delivery.clone());
        message.headers.retain(|name| !is_delivery_count(name) && name != b"CC" && name != b"BCC");
        message.headers.set(names::MOVED_FROM, &self.source.queue);
        let properties = &mut message.properties;
        (properties.delivery_mode, properties.expiration, properties.user_id) = (Some(2), None, None);
        Outgoing { route: Route::queue(&self.rule.destination), message }
    }
}
