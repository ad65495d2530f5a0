//! Tests against a real RabbitMQ, and what they share.

mod connecting;
mod consuming;
mod declaring;
mod publishing;

use std::{net::SocketAddr, sync::LazyLock, time::Duration};

use ackwell_messages::{Message, Outgoing, Route};
use lapin::{options::QueueDeclareOptions, types::FieldTable};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    sync::{OnceCell, watch},
};

use super::*;
use ackwell_dev::{Services, Way};

const TEST_TIMEOUT: Duration = Duration::from_secs(90);

async fn url() -> String {
    // The services outlive each test's own runtime. Their guards end them when the process exits.
    static BACKGROUND: LazyLock<Runtime> =
        LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
    static SERVICES: OnceCell<Result<Services, String>> = OnceCell::const_new();
    let way = std::env::var("ACKWELL_SERVICES").ok().filter(|way| !way.is_empty());
    let builder = Services::builder().way(way.map_or(Way::Auto, |way| way.parse().unwrap())).fsync(false);
    let start = || async { builder.start().await.map_err(|error| error.to_string()) };
    BACKGROUND.spawn(SERVICES.get_or_init(start)).await.unwrap().as_ref().unwrap().amqp_url()
}

fn broker_at(urls: &[&str]) -> Broker {
    Broker::new(&urls.iter().map(|&url| url.into()).collect::<Vec<_>>(), None, "test").unwrap()
}

async fn broker() -> Broker {
    broker_at(&[&url().await])
}

fn unique_name() -> String {
    format!("test-{:016x}", fastrand::u64(..))
}

async fn new_queue(broker: &Broker, kind: QueueKind) -> String {
    let name = unique_name();
    broker.topology().await.unwrap().declare_queue(&name, kind).await.unwrap();
    name
}

/// A classic queue, which is lighter, and exact about its limits.
async fn new_classic_queue(broker: &Broker, arguments: FieldTable) -> String {
    let (name, link) = (unique_name(), broker.connect("setup").await.unwrap());
    let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
    link.channel().await.unwrap().queue_declare(name.as_str().into(), durable, arguments).await.unwrap();
    name
}

fn numbered(queue: &str, number: usize) -> Outgoing {
    Outgoing { route: Route::queue(queue), message: Message::json(&number.to_string(), "Test", "{}") }
}

fn numbers(deliveries: &[Delivery]) -> Vec<usize> {
    deliveries.iter().map(|delivery| str::from_utf8(delivery.message.id().unwrap()).unwrap().parse().unwrap()).collect()
}

async fn publish(publisher: &mut Publisher, messages: &[Outgoing]) -> Vec<Published> {
    publisher.publish_all(&messages.iter().collect::<Vec<_>>()).await
}

async fn fill(broker: &Broker, queue: &str, count: usize) {
    let messages: Vec<_> = (0..count).map(|number| numbered(queue, number)).collect();
    assert_eq!(publish(&mut broker.publisher(), &messages).await, vec![Published::Confirmed; count]);
}

/// The next `count` deliveries, unacknowledged.
async fn take(subscription: &mut Subscription, count: usize) -> Vec<Delivery> {
    let mut deliveries = Vec::new();
    while deliveries.len() < count {
        deliveries.extend(soon(subscription.next_batch(count - deliveries.len(), usize::MAX)).await.unwrap());
    }
    deliveries
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TEST_TIMEOUT, future).await.expect("it took too long")
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Stands between a client and the broker.
struct Proxy {
    url: String,
    faults: watch::Sender<Fault>,
}

/// It strikes the connections that are open, and spares later ones.
#[derive(Clone)]
enum Fault {
    Cut,
    Silence,
    /// Sends these bytes to the client.
    Say(Vec<u8>),
}

impl Proxy {
    async fn start() -> Self {
        let mut url = url::Url::parse(&url().await).unwrap();
        let target: SocketAddr = url.socket_addrs(|| None).unwrap()[0];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let faults = watch::Sender::new(Fault::Cut);
        let source = faults.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(Self::carry(client, target, source.subscribe()));
            }
        });
        Self { url: url.into(), faults }
    }

    async fn carry(mut client: TcpStream, target: SocketAddr, mut faults: watch::Receiver<Fault>) -> Option<()> {
        let mut server = TcpStream::connect(target).await.ok()?;
        let (mut up, mut down) = ([0; 4096], [0; 4096]);
        let some = |count: std::io::Result<usize>| count.ok().filter(|count| *count > 0);
        loop {
            tokio::select! {
                biased;
                _ = faults.changed() => {
                    let fault = faults.borrow().clone();
                    match fault {
                        Fault::Cut => return None,
                        Fault::Silence => std::future::pending().await,
                        Fault::Say(bytes) => client.write_all(&bytes).await.ok()?,
                    }
                }
                count = client.read(&mut up) => server.write_all(&up[..some(count)?]).await.ok()?,
                count = server.read(&mut down) => client.write_all(&down[..some(count)?]).await.ok()?,
            }
        }
    }

    fn strike(&self, fault: Fault) {
        self.faults.send_replace(fault);
    }
}
