//! Takes messages that can never be delivered out of the outbox, and keeps each where an operator finds it.

use ackwell_messages::{Message, failure::Cause, names, text};
use ackwell_store::{
    Result,
    outbox::{self, Purpose, Ready},
    queue,
};

use super::{Config, Outbox};

/// A message that the relay has given up, and that the part which sent it must record. An ordinary message is not
/// among these, as the relay turns it into a failure by itself.
pub struct Undeliverable {
    pub purpose: Purpose,
    pub message: Message,
    pub reason: String,
}

/// Whether it tells the fleet's own error queue that a replay has succeeded.
fn is_own_acknowledgement(config: &Config, ready: &Ready) -> bool {
    let outgoing = &ready.entry.outgoing;
    outgoing.route.exchange.is_empty()
        && config.failure_queues.contains(&outgoing.route.routing_key)
        && outgoing.message.headers.get(names::RETRY_SUCCESSFUL).is_some()
}

fn explain(ready: &Ready, reason: &str) -> String {
    let route = &ready.entry.outgoing.route;
    let (kind, name) =
        if route.exchange.is_empty() { ("queue", &route.routing_key) } else { ("exchange", &route.exchange) };
    // The reason must survive when the text is cut to be stored.
    format!("cannot deliver to the {kind} `{}`: {reason}", text::truncate(name, 255))
}

/// Returns how many of the messages were still in the outbox.
pub(super) async fn give_up(shared: &Outbox, refused: &[(&Ready, String)]) -> Result<usize> {
    let undeliverable: Vec<_> = refused.iter().map(|(ready, reason)| (*ready, explain(ready, reason))).collect();
    let mut tx = shared.store.begin().await?;
    let db = &mut *tx;
    let ids: Vec<_> = undeliverable.iter().map(|(ready, _)| ready.id).collect();
    let removed = outbox::remove(db, &ids).await?;
    let (mut others, mut copies) = (Vec::new(), Vec::new());
    for (ready, reason) in undeliverable.iter().filter(|(ready, _)| removed.contains(&ready.id)) {
        let (route, mut message) = (&ready.entry.outgoing.route, ready.entry.outgoing.message.clone());
        let purpose = match ready.entry.purpose {
            // It names the failure that it resolves, so a failed copy would take the place of that one's message.
            Purpose::Message if is_own_acknowledgement(&shared.config, ready) => Purpose::Failure,
            purpose => purpose,
        };
        if purpose != Purpose::Message {
            others.push(Undeliverable { purpose, message, reason: reason.clone() });
            continue;
        }
        if !route.exchange.is_empty() {
            message.headers.extend([(names::EXCHANGE, &route.exchange), (names::ROUTING_KEY, &route.routing_key)]);
        }
        let origin = if route.exchange.is_empty() { &route.routing_key } else { &route.exchange };
        copies.push(shared.identity.failure(origin, &message, &Cause::new("Ackwell.Undeliverable", reason)));
    }
    let (count, reason) = (removed.len(), text::printable(&undeliverable[0].1));
    tracing::warn!(event = "outbox.undeliverable", count, %reason, "messages could not be delivered");
    shared.recovery.undeliverable(db, &others).await?;
    queue::set_members_aside(db, &copies).await?;
    outbox::add(db, &copies).await?;
    tx.commit().await?;
    Ok(count)
}
