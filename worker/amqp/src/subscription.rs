//! Consuming one queue.

use std::sync::Arc;

use lapin::{
    Channel,
    options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions},
    types::FieldTable,
};
use tokio::time::timeout;

use super::{
    BrokerError, Delivery, frames,
    link::{self, CLOSE_DEADLINE, HangUpOnDrop, Link},
    wire::Wire,
};

const CONSUMER_TAG: &str = "ackwell";

/// A consumer on a connection of its own. Dropping it is as safe as [`Subscription::close`].
pub struct Subscription {
    link: Link,
    channel: Channel,
}

impl Subscription {
    pub(super) async fn start(mut link: Link, queue: &str, prefetch: u16) -> Result<Self, BrokerError> {
        let queue = link::name(queue)?;
        let channel = link.open_lane().await?;
        // To AMQP, 0 means no limit.
        link.call("set the prefetch", channel.basic_qos(prefetch.max(1), BasicQosOptions::default())).await?;
        let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
        // Should this future be dropped halfway, lapin's cancel must not get out ahead of a polite close.
        let abandoned = HangUpOnDrop::new(&link.wire);
        let consume = channel.basic_consume(queue, CONSUMER_TAG.into(), options, arguments);
        let consumer = link.call("start a consumer", consume).await;
        abandoned.disarm();
        link.keep(consumer?);
        Ok(Self { link, channel })
    }

    /// Waits for one delivery, then takes what is ready within the bounds. Cancel-safe.
    ///
    /// Once the channel is dead, what it had buffered is gone, as the broker has given it to someone else.
    ///
    /// Reading pauses while 32 MiB are unacknowledged. If the broker has more to send, it drops the connection after
    /// 30 s of that (its `send_timeout`), and each delivery's count goes up. So don't subscribe again until
    /// deliveries can be acknowledged.
    pub async fn next_batch(&mut self, max_count: usize, max_bytes: usize) -> Result<Vec<Delivery>, BrokerError> {
        let batch = self.link.wire.until(|state| match state.check() {
            Ok(()) => state.messages.inbox.take(max_count, max_bytes).map(Ok),
            Err(error) => Some(Err(error)),
        });
        batch.await
    }

    #[cfg(test)]
    pub(super) fn wire(&self) -> &Wire {
        &self.link.wire
    }

    pub fn handle(&self) -> Settler {
        Settler(self.link.wire.clone())
    }

    /// Whether the broker has read every acknowledgement so far. It answers a channel's requests in order.
    pub async fn acknowledgements_have_arrived(&self) -> bool {
        let round_trip = self.link.call("set the prefetch", self.channel.basic_qos(1, BasicQosOptions::default()));
        let is_open = self.link.wire.peek().check().is_ok();
        is_open && matches!(timeout(CLOSE_DEADLINE, round_trip).await, Ok(Ok(())))
    }

    /// Closes the channel, then the connection, and never cancels: the next consumer gets the rest in order.
    pub async fn close(self) {
        self.link.close().await;
    }

    /// Cancels the consumer, requeues every unacknowledged delivery with a nack, and closes. Returns how many it
    /// nacked. This gives up the queue's order.
    pub async fn nack_rest_and_close(self) -> usize {
        let wire = &self.link.wire;
        wire.update(|state| state.messages.inbox.discard());
        if wire.peek().check().is_ok() {
            // If this fails, closing requeues whatever the nack misses.
            let cancel = self.channel.basic_cancel(CONSUMER_TAG.into(), BasicCancelOptions::default());
            let _ = timeout(CLOSE_DEADLINE, self.link.call("cancel a consumer", cancel)).await;
        }
        let nacked = wire.update(|state| {
            state.check().ok()?;
            let (count, last) = state.messages.inbox.settle_through(u64::MAX)?;
            frames::put_requeue(&mut state.outbound, state.messages.number, last);
            // In the same step, or a late acknowledgement would seem to succeed.
            state.messages.end(wire.lost("it was closed"));
            Some(count)
        });
        self.close().await;
        nacked.unwrap_or(0)
    }
}

/// Acknowledges the deliveries of one subscription. It does not keep the subscription open.
#[derive(Clone)]
pub struct Settler(Arc<Wire>);

impl Settler {
    /// Acknowledges every delivery up to `tag`. Repeating it is harmless. AMQP has no reply to this, so `Ok` means
    /// only that it is on its way, ahead of any close.
    pub async fn ack_through(&self, tag: u64) -> Result<(), BrokerError> {
        self.0.update(|state| {
            state.check()?;
            if !state.messages.inbox.has_handed_out(tag) {
                return Err(BrokerError::Invalid(format!("delivery {tag} is not one of this subscription's")));
            }
            if let Some((_, last)) = state.messages.inbox.settle_through(tag) {
                frames::put_ack(&mut state.outbound, state.messages.number, last);
            }
            Ok(())
        })
    }

    /// Waits for deliveries that were delivered at least `times` before. [`Subscription::next_batch`] gives them too,
    /// unless [`Settler::ack_untaken`] comes first. Cancel-safe.
    pub async fn often_delivered(&self, times: i64) -> Vec<Delivery> {
        self.0.until(|state| state.check().ok().and_then(|()| state.messages.inbox.often_delivered(times))).await
    }

    /// Acknowledges single deliveries that no batch has taken, so that none will.
    pub fn ack_untaken(&self, tags: &[u64]) -> Result<(), BrokerError> {
        self.0.update(|state| {
            state.check()?;
            for &tag in tags {
                if state.messages.inbox.settle_ready(tag) {
                    frames::put_single_ack(&mut state.outbound, state.messages.number, tag);
                }
            }
            Ok(())
        })
    }

    #[cfg(test)]
    pub(super) fn is_alive(&self) -> bool {
        self.0.peek().check().is_ok()
    }
}
