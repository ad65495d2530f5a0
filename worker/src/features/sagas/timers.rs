//! Sends the timeouts that fall due.
//!
//! They go through the commands queue. If they were recorded directly, they would overtake messages that reached the
//! broker in time and are still waiting there, as after an outage.

use std::time::Duration;

use ackwell_engine::base::{Retry, Signal};
use ackwell_messages::{Message, Outgoing, Route};
use ackwell_store::{
    Result, Store,
    outbox::{self, Entry, Purpose},
    sagas::timers,
    within,
};

/// The longest time between two looks for the next timeout.
pub(super) const POLL: Duration = Duration::from_secs(1);

/// The wait when all timeouts that are due are being changed.
const BUSY: Duration = Duration::from_millis(20);

const BATCH: i64 = 500;

/// Every worker that has sagas runs it, so that no timeout waits for a leader lease to expire. It never returns.
pub(super) async fn run(store: Store, mut soon: Signal, commands_queue: Route) {
    let mut retry = Retry::new("fire the timeouts of sagas");
    loop {
        match within(Duration::from_secs(30), step(&store, &commands_queue)).await {
            Ok(wait) => {
                retry.succeeded();
                soon.wait(wait).await;
            }
            Err(error) => retry.failed(error).await,
        }
    }
}

/// Returns the time until the next step.
async fn step(store: &Store, commands_queue: &Route) -> Result<Duration> {
    let wait = timers::next_in(&mut *store.connection().await?).await?.unwrap_or(POLL);
    if !wait.is_zero() {
        return Ok(wait.min(POLL));
    }
    let mut tx = store.begin().await?;
    let entry = |(aggregate, message): (String, Message)| {
        Entry::new(Outgoing { route: commands_queue.clone(), message }, Purpose::Message).in_order_of(&aggregate)
    };
    let commands = Vec::from_iter(timers::take_due(&mut tx, BATCH).await?.into_iter().map(entry));
    outbox::add(&mut tx, &commands).await?;
    tx.commit().await?;
    Ok(if commands.is_empty() { BUSY } else { Duration::ZERO })
}
