//! Turns the timeouts that fall due into commands.

use std::time::Duration;

use ackwell_engine::{
    base::{Retry, Signal},
    commands::Dispatcher,
};
use ackwell_messages::{Outgoing, Route};
use ackwell_store::{
    Result, Store,
    outbox::{Entry, Purpose},
    sagas::timers,
    within,
};

/// The longest time between two looks for the next timeout.
pub(super) const POLL: Duration = Duration::from_secs(1);

/// The wait when all timeouts that are due are being changed.
const BUSY: Duration = Duration::from_millis(20);

const BATCH: i64 = 500;

/// Every worker that has sagas runs it, so that no timeout waits for a leader lease to expire. It never returns.
pub(super) async fn run(store: Store, mut soon: Signal, dispatcher: Dispatcher) {
    let mut retry = Retry::new("fire the timeouts of sagas");
    loop {
        match within(Duration::from_secs(30), step(&store, &dispatcher)).await {
            Ok(wait) => {
                retry.succeeded();
                soon.wait(wait).await;
            }
            Err(error) => retry.failed(error).await,
        }
    }
}

/// Returns the time until the next step.
async fn step(store: &Store, dispatcher: &Dispatcher) -> Result<Duration> {
    let wait = timers::next_in(&mut *store.connection().await?).await?.unwrap_or(POLL);
    if !wait.is_zero() {
        return Ok(wait.min(POLL));
    }
    let mut tx = store.begin().await?;
    let route = Route::queue(&dispatcher.sender().commands_queue);
    let entry = |message| Entry::new(Outgoing { route: route.clone(), message }, Purpose::Message);
    let commands = Vec::from_iter(timers::take_due(&mut tx, BATCH).await?.into_iter().map(entry));
    dispatcher.commit(tx, &commands).await?;
    Ok(if commands.is_empty() { BUSY } else { Duration::ZERO })
}
