//! The sender of the demo's commands. It keeps its count of orders in a file, so that a restart goes on where it left off.

use std::{error::Error, io::ErrorKind, path::PathBuf, time::Duration};

use ackwell_amqp::{Broker, Published, Publisher};
use ackwell_engine::base::Retry;
use ackwell_messages::{Outgoing, Route, names, time};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::orders::{self, Step};
use crate::{features::queues::Queues, settings::Values};

type Fallible = Result<(), Box<dyn Error + Send + Sync>>;

const ORDER_EVERY: Duration = Duration::from_secs(3);
/// Enough for every kind of failure to be there from the start.
const ORDERS_AT_START: u64 = 24;
/// A demo that is left running overnight should not fill the disk.
const ORDERS_PER_RUN: u64 = 2000;
const FIRST_ORDER: u64 = 1001;

#[derive(Default, Serialize, Deserialize)]
struct State {
    orders: u64,
}

pub(crate) struct Shop {
    file: PathBuf,
    state: State,
    queues: Queues,
    broker: Broker,
}

impl Shop {
    /// Reads the state of the last run.
    pub fn open(file: PathBuf, settings: &Values) -> Result<Self, String> {
        let state: State = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        }
        .map_err(|error| format!("cannot read {}: {error}; start afresh with --reset", file.display()))?;
        let broker = settings.connect_broker("Demo.Shop").map_err(|error| error.to_string())?;
        Ok(Self { file, state, queues: settings.queues.clone(), broker })
    }

    /// Takes the orders of one run. `open` is cancelled once the first messages are out.
    pub async fn run(mut self, open: CancellationToken) {
        let mut publisher = self.broker.publisher();
        let mut steps = orders::opening(FIRST_ORDER + self.state.orders);
        steps.extend((0..ORDERS_AT_START).flat_map(|_| self.take_order()));
        self.send(&mut publisher, steps).await;
        open.cancel();
        for _ in ORDERS_AT_START..ORDERS_PER_RUN {
            sleep(ORDER_EVERY).await;
            let steps = self.take_order();
            self.send(&mut publisher, steps).await;
        }
        tracing::info!(event = "demo.closed", "the shop has taken its last order; restart `dev` for more");
    }

    fn take_order(&mut self) -> Vec<Step> {
        let steps = orders::steps(FIRST_ORDER + self.state.orders);
        self.state.orders += 1;
        steps
    }

    /// An order's commands have fixed ids, so sending them again, here or after a crash, runs none twice.
    async fn send(&self, publisher: &mut Publisher, steps: Vec<Step>) {
        let outgoing = |Step { mut message, heavy }| {
            let now = time::to_wire(Utc::now());
            message.headers.extend([(names::TIME_SENT, now.as_str()), (names::ORIGINATING_ENDPOINT, "Demo.Shop")]);
            Outgoing { route: Route::queue(if heavy { &self.queues.heavy } else { &self.queues.commands }), message }
        };
        let outgoing = Vec::from_iter(steps.into_iter().map(outgoing));
        let mut retry = Retry::new("run the demo's shop");
        while let Err(error) = self.publish(publisher, &outgoing).await {
            retry.failed(error).await;
        }
        retry.succeeded();
    }

    async fn publish(&self, publisher: &mut Publisher, outgoing: &[Outgoing]) -> Fallible {
        for result in publisher.publish_all(&Vec::from_iter(outgoing)).await {
            match result {
                Published::Confirmed => {}
                Published::Unknown(error) => return Err(error.into()),
                // Trying again would hold up the rest for good.
                refusal => tracing::warn!(event = "demo.undeliverable", ?refusal, "the shop dropped a message"),
            }
        }
        let draft = self.file.with_extension("new");
        tokio::fs::write(&draft, serde_json::to_vec(&self.state)?).await?;
        Ok(tokio::fs::rename(draft, &self.file).await?)
    }
}
