//! The relay: publishes what was committed to the outbox, and removes it once the broker has confirmed it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use ackwell_messages::{Route, failure::Cause, names};
use ackwell_store::{
    Db, Result,
    notify::Topic,
    outbox::{self, Purpose, Ready},
    within,
};
use tokio_util::sync::CancellationToken;

use crate::{
    broker::{BrokerError, Published, Publisher},
    errors, queues,
    runtime::{Node, Retry},
    timeouts,
};

const MAX_BATCH_COUNT: usize = 1000;
const MAX_BATCH_BYTES: usize = 8 * 1024 * 1024;
const PATIENCE: Duration = Duration::from_secs(30);

/// A message that the broker refuses this often, over about twelve seconds, is given up.
const MAX_REFUSALS: u32 = 6;

/// A relay that cannot reach the broker for this long lets another worker try.
const HAND_OVER_AFTER: Duration = Duration::from_secs(5);

/// Runs until `flush` is set and the outbox is empty, or not this worker's to empty.
pub(crate) async fn relay(node: Arc<Node>, flush: CancellationToken) {
    let mut publisher = node.broker.publisher();
    let mut signal = node.signals.subscribe(Topic::Outbox);
    let mut retry = Retry::new("relay the outbox");
    let mut duty = node.duties.offer("relay");
    while duty.is_held() || flush.run_until_cancelled(duty.held()).await.is_some() {
        let flushing = flush.is_cancelled();
        match step(&node, &mut publisher).await {
            Ok(0) if flushing => break,
            Ok(count) => {
                retry.succeeded();
                if count == 0 {
                    // The heartbeat raises the signal for messages that fall due, and if a notification is lost.
                    flush.run_until_cancelled(signal.wait(Duration::from_secs(60))).await;
                }
            }
            Err(_) if flushing => break,
            Err(error) if retry.failing_for() > HAND_OVER_AFTER => {
                drop(duty);
                flush
                    .run_until_cancelled(async {
                        tokio::join!(retry.failed(error), tokio::time::sleep(node.tick() * 2))
                    })
                    .await;
                duty = node.duties.offer("relay");
            }
            Err(error) => retry.failed(error).await,
        }
    }
    publisher.close().await;
}

/// What became of a batch. Messages that are in none of the lists stay as they are.
#[derive(Default)]
struct Results<'a> {
    confirmed: Vec<i64>,
    postponed: Vec<(i64, Duration)>,
    undeliverable: Vec<(&'a Ready, String)>,
    /// One of the fleet's own queues, or its exchange, seems to be gone.
    redeclare: bool,
    outage: Option<BrokerError>,
}

/// Relays one batch, and returns its size.
async fn step(node: &Node, publisher: &mut Publisher) -> Result<usize, queues::QueueError> {
    let read = async { outbox::ready(&mut *node.store.connection().await?, MAX_BATCH_COUNT, MAX_BATCH_BYTES).await };
    let batch = within(PATIENCE, read).await?;
    if batch.is_empty() {
        return Ok(0);
    }
    let results = publish(node, publisher, &batch).await;
    within(PATIENCE, async {
        let mut tx = node.store.begin().await?;
        outbox::remove(&mut tx, &results.confirmed).await?;
        if !results.postponed.is_empty() {
            outbox::postpone(&mut tx, &results.postponed).await?;
        }
        if !results.undeliverable.is_empty() {
            // Giving up waits for others' locks. Should it fail, what was confirmed must not be sent again.
            tx.commit().await?;
            tx = node.store.begin().await?;
            give_up(node, &mut tx, &results.undeliverable).await?;
        }
        Ok(tx.commit().await?)
    })
    .await?;
    node.metrics.relayed(results.confirmed.len(), results.undeliverable.len());
    if results.redeclare {
        queues::declare_all(node).await?;
    }
    results.outage.map_or(Ok(batch.len()), |error| Err(error.into()))
}

async fn publish<'a>(node: &Node, publisher: &mut Publisher, batch: &'a [Ready]) -> Results<'a> {
    let mut results = Results::default();
    let mut stalled = HashSet::new();
    let began = tokio::time::Instant::now();
    for mut wave in waves(batch) {
        wave.retain(|ready| ready.entry.lane.is_none_or(|lane| !stalled.contains(&lane)));
        // A long lane gives way after a while, so that newer messages of other lanes don't wait for all of it.
        if wave.is_empty() || results.outage.is_some() || began.elapsed() > Duration::from_millis(500) {
            break;
        }
        let outgoing: Vec<_> = wave.iter().map(|ready| &ready.entry.outgoing).collect();
        for (ready, published) in wave.iter().zip(publisher.publish_all(&outgoing).await) {
            // What got ahead of a stalled message is sent again after it.
            let overtook = ready.entry.lane.is_some_and(|lane| stalled.contains(&lane));
            if !overtook && !results.note(node, ready, published) {
                stalled.extend(ready.entry.lane);
            }
        }
    }
    results
}

/// Splits a batch into rounds of publishing. A queue may refuse one message and take the next, so a lane's messages to
/// a queue each wait for the confirmation of the one before. Events go at once: they carry their revision.
///
/// Each exchange has rounds of its own. A missing one closes the channel, and whatever else had no confirmation yet
/// would be sent twice.
fn waves(batch: &[Ready]) -> Vec<Vec<&Ready>> {
    let mut waves: Vec<(usize, Vec<&Ready>)> = Vec::new();
    let (mut depths, mut places) = (HashMap::new(), HashMap::new());
    for ready in batch {
        let lane = ready.entry.lane.filter(|_| ready.entry.outgoing.route.mandatory);
        let depth = lane.map_or(0, |lane| *depths.entry(lane).and_modify(|depth| *depth += 1).or_insert(0));
        let place = *places.entry((depth, &ready.entry.outgoing.route.exchange)).or_insert_with(|| {
            waves.push((depth, Vec::new()));
            waves.len() - 1
        });
        waves[place].1.push(ready);
    }
    waves.sort_by_key(|(depth, _)| *depth);
    waves.into_iter().map(|(_, wave)| wave).collect()
}

impl<'a> Results<'a> {
    /// Returns whether the message leaves the outbox.
    fn note(&mut self, node: &Node, ready: &'a Ready, published: Published) -> bool {
        let route = &ready.entry.outgoing.route;
        let (reason, may_pass) = match published {
            Published::Confirmed => {
                self.confirmed.push(ready.id);
                return true;
            }
            Published::Unknown(error) => {
                self.outage = Some(error);
                return false;
            }
            Published::Nacked => ("the broker kept refusing it; the queue may be full".to_owned(), true),
            Published::Returned(reason) | Published::Refused(reason) => {
                let own = ready.refusals < 2 && is_own(node, route);
                self.redeclare |= own;
                (reason, own)
            }
        };
        if may_pass && ready.refusals < MAX_REFUSALS {
            self.postponed.push((ready.id, Duration::from_millis(250 << ready.refusals.min(4))));
            return false;
        }
        let (kind, name) =
            if route.exchange.is_empty() { ("queue", &route.routing_key) } else { ("exchange", &route.exchange) };
        // The reason must survive when the text is cut to be stored.
        let name = ackwell_messages::text::truncate(name, 255);
        self.undeliverable.push((ready, format!("cannot deliver to the {kind} `{name}`: {reason}")));
        true
    }
}

fn is_own(node: &Node, route: &Route) -> bool {
    let queues = &node.settings.queues;
    match route.exchange.as_str() {
        "" => [&queues.commands, &queues.heavy, &queues.error].contains(&&route.routing_key),
        exchange => exchange == node.settings.events.exchange,
    }
}

/// Whether it tells the fleet's own error queue that a replay has succeeded.
fn is_own_acknowledgement(node: &Node, ready: &Ready) -> bool {
    let outgoing = &ready.entry.outgoing;
    outgoing.route.exchange.is_empty()
        && outgoing.route.routing_key == node.settings.queues.error
        && outgoing.message.headers.get(names::RETRY_SUCCESSFUL).is_some()
}

async fn give_up(node: &Node, db: &mut Db, undeliverable: &[(&Ready, String)]) -> Result<()> {
    let ids: Vec<_> = undeliverable.iter().map(|(ready, _)| ready.id).collect();
    let removed = outbox::remove(db, &ids).await?;
    let (mut requests, mut replays, mut copies, mut failures) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (ready, reason) in undeliverable.iter().filter(|(ready, _)| removed.contains(&ready.id)) {
        let (route, mut message) = (&ready.entry.outgoing.route, ready.entry.outgoing.message.clone());
        match ready.entry.purpose {
            Purpose::Request(operation) => requests.push((operation, reason.clone())),
            Purpose::Replay(replay) => replays.push((replay, reason.clone())),
            Purpose::Failure => failures.push(message),
            // It names the failure that it resolves, so a failed copy would take the place of that one's message.
            Purpose::Message if is_own_acknowledgement(node, ready) => failures.push(message),
            Purpose::Message => {
                if !route.exchange.is_empty() {
                    message
                        .headers
                        .extend([(names::EXCHANGE, &route.exchange), (names::ROUTING_KEY, &route.routing_key)]);
                }
                let origin = if route.exchange.is_empty() { &route.routing_key } else { &route.exchange };
                copies.push(node.failure(origin, &message, &Cause::new("Ackwell.Undeliverable", reason)));
            }
        }
    }
    let (count, reason) = (removed.len(), ackwell_messages::text::printable(&undeliverable[0].1));
    tracing::warn!(event = "outbox.undeliverable", count, %reason, "messages could not be delivered");
    // In the order in which a batch from the error queue takes its locks: the gate, failures, operations.
    errors::store_directly(node, db, &failures).await?;
    errors::replays_undeliverable(node, db, &replays).await?;
    timeouts::requests_undeliverable(node, db, &requests).await?;
    outbox::add(db, &copies).await
}
