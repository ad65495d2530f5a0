//! The demo's endpoint. It keeps its state in a file, together with the messages that it has yet to send, so that a
//! restart goes on where it left off.

use std::{error::Error, io::ErrorKind, path::PathBuf, time::Duration};

use ackwell_amqp::{Broker, Delivery, Published, Publisher, QueueKind};
use ackwell_engine::base::Retry;
use ackwell_messages::{
    Message, Outgoing, Route, names, time,
    timeouts::{ChangeRequest, Report},
};
use chrono::Utc;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::{
    orders::{self, Step},
    saga::{SATELLITES, Sagas},
};
use crate::{features::queues::Queues, settings::Values};

type Fallible<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

const TICK: Duration = Duration::from_millis(250);
const ORDER_EVERY: Duration = Duration::from_secs(3);
/// Enough for every kind of failure to be there from the start.
const ORDERS_AT_START: u64 = 24;
/// A demo that is left running overnight should not fill the disk.
const ORDERS_PER_RUN: u64 = 2000;

#[derive(Default, Serialize, Deserialize)]
struct State {
    orders: u64,
    sagas: Sagas,
    unsent: Vec<Unsent>,
}

#[derive(Serialize, Deserialize)]
struct Unsent {
    queue: String,
    properties: Vec<u8>,
    body: Vec<u8>,
}

pub(crate) struct Shop {
    file: PathBuf,
    state: State,
    queues: Queues,
    reports: bool,
    broker: Broker,
    last_order: u64,
    next_order_at: Instant,
}

impl Shop {
    /// Reads the state of the last run, and takes the first orders.
    pub fn open(file: PathBuf, settings: &Values) -> Result<Self, String> {
        let state: State = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(State::default()),
            read => read.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)),
        }
        .map_err(|error| format!("cannot read {}: {error}; start afresh with --reset", file.display()))?;
        let mut shop = Self {
            last_order: state.orders + ORDERS_PER_RUN,
            broker: settings.connect_broker("Demo.Shop").map_err(|error| error.to_string())?,
            queues: settings.queues.clone(),
            reports: settings.timeouts.ingest,
            next_order_at: Instant::now() + ORDER_EVERY,
            file,
            state,
        };
        let reports = shop.state.sagas.start_trial(Utc::now());
        shop.report(reports);
        let reports = shop.state.sagas.lose_timeout(900 + shop.state.orders, Utc::now());
        shop.report(reports);
        (0..ORDERS_AT_START).for_each(|_| shop.take_order());
        Ok(shop)
    }

    /// Runs until it is dropped. `open` is cancelled once the first messages are out.
    pub async fn run(mut self, open: CancellationToken) {
        let mut retry = Retry::new("run the demo's shop");
        while let Err(error) = self.serve(&open, &mut retry).await {
            retry.failed(error).await;
        }
    }

    async fn serve(&mut self, open: &CancellationToken, retry: &mut Retry) -> Fallible {
        let topology = self.broker.topology().await?;
        for queue in SATELLITES {
            topology.declare_queue(queue, QueueKind::Unlimited).await?;
        }
        topology.close().await;
        let mut headers = self.broker.subscribe(SATELLITES[0], 100).await?;
        let mut control = self.broker.subscribe(SATELLITES[1], 100).await?;
        let mut publisher = self.broker.publisher();
        loop {
            self.flush(&mut publisher).await?;
            retry.succeeded();
            open.cancel();
            let (requests, satellite) = tokio::select! {
                batch = headers.next_batch(100, 1 << 20) => (batch?, &headers),
                batch = control.next_batch(100, 1 << 20) => (batch?, &control),
                () = sleep(TICK) => (Vec::new(), &headers),
            };
            requests.iter().for_each(|request| self.answer(request));
            if let Some(last) = requests.last() {
                self.save().await?;
                satellite.handle().ack_through(last.tag).await?;
            }
            let reports = self.state.sagas.advance(Utc::now());
            self.report(reports);
            if Instant::now() >= self.next_order_at && self.state.orders < self.last_order {
                self.next_order_at = Instant::now() + ORDER_EVERY;
                self.take_order();
            }
        }
    }

    fn answer(&mut self, delivery: &Delivery) {
        let request = match ChangeRequest::decode(&delivery.message) {
            Ok(request) => request,
            Err(error) => return tracing::warn!(event = "demo.bad_request", %error, "the shop dropped a request"),
        };
        let report = self.state.sagas.answer(&request, Utc::now());
        let did = match &report {
            Report::Rejected(rejected) => format!("refused ({:?}) to change", rejected.reason),
            Report::Canceled(_) => "canceled".into(),
            _ => "rescheduled".into(),
        };
        tracing::info!(event = "demo.request", "the shop {did} its timeout {}", request.timeout_id);
        self.report(vec![report]);
    }

    fn take_order(&mut self) {
        self.state.orders += 1;
        let number = 1000 + self.state.orders;
        let reports = self.state.sagas.start_order(number, Utc::now());
        self.report(reports);
        for Step { mut message, heavy } in orders::steps(number) {
            let now = time::to_wire(Utc::now());
            message.headers.extend([(names::TIME_SENT, now.as_str()), (names::ORIGINATING_ENDPOINT, "Demo.Shop")]);
            self.enqueue(if heavy { self.queues.heavy.clone() } else { self.queues.commands.clone() }, &message);
        }
        if self.state.orders == self.last_order {
            tracing::info!(event = "demo.closed", "the shop has taken its last order; restart `dev` for more");
        }
    }

    fn report(&mut self, reports: Vec<Report>) {
        // With `timeouts.ingest` off, there is no queue for them.
        if self.reports {
            reports.iter().for_each(|report| self.enqueue(self.queues.reports.clone(), &report.encode()));
        }
    }

    fn enqueue(&mut self, queue: String, message: &Message) {
        self.state.unsent.push(Unsent { queue, properties: message.encode_properties(), body: message.body.to_vec() });
    }

    async fn flush(&mut self, publisher: &mut Publisher) -> Fallible {
        if self.state.unsent.is_empty() {
            return Ok(());
        }
        self.save().await?;
        let mut outgoing = Vec::new();
        for Unsent { queue, properties, body } in &self.state.unsent {
            let message = Message::decode(properties.clone().into(), body.clone().into())?;
            outgoing.push(Outgoing { route: Route::queue(queue), message });
        }
        for result in publisher.publish_all(&outgoing.iter().collect::<Vec<_>>()).await {
            match result {
                Published::Confirmed => {}
                Published::Unknown(error) => return Err(error.into()),
                // Trying again would hold up the rest for good.
                refusal => tracing::warn!(event = "demo.undeliverable", ?refusal, "the shop dropped a message"),
            }
        }
        self.state.unsent.clear();
        self.save().await
    }

    async fn save(&self) -> Fallible {
        let draft = self.file.with_extension("new");
        tokio::fs::write(&draft, serde_json::to_vec(&self.state)?).await?;
        Ok(tokio::fs::rename(draft, &self.file).await?)
    }
}
