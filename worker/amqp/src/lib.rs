//! RabbitMQ. No other crate knows lapin.
//!
//! lapin logs in, opens channels and declares things, but it talks to a pipe and not to the socket. In between sits
//! the [`pump`], which keeps messages away from it. lapin gives up a connection over one property that isn't UTF-8,
//! re-encodes what it does accept, and buffers deliveries without a bound in bytes.
//!
//! ```text
//! socket ── TLS ── pump ─┬─ pipe ── lapin      login, channels, declarations
//!                        └─ wire ─┬─ inbox     deliveries and acknowledgements, within a byte budget
//!                                 └─ flight    publishes, confirms and returns
//! ```
//!
//! Nothing here retries or reconnects in a loop: that is the caller's job.

mod endpoint;
mod error;
mod flight;
mod frames;
mod inbound;
mod inbox;
mod link;
mod lock;
mod pipe;
mod publisher;
mod pump;
mod replays;
mod subscription;
#[cfg(test)]
mod tests;
mod tls;
mod topology;
mod wire;

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use secrecy::SecretString;

use endpoint::Endpoint;
pub use error::BrokerError;
pub use flight::Published;
pub use inbox::Delivery;
use link::Link;
pub use publisher::Publisher;
pub use replays::replay_exchange;
pub use subscription::{Settler, Subscription};
pub use topology::{Binding, QueueKind, Topology};

/// The way to one broker or cluster. It holds no connection itself.
#[derive(Clone)]
pub struct Broker(Arc<Cluster>);

struct Cluster {
    endpoints: Vec<Endpoint>,
    last_good: AtomicUsize,
    name: String,
}

impl Broker {
    /// Checks every URL and the CA file. `name` names the connections in the management UI.
    pub fn new(urls: &[SecretString], ca_file: Option<&Path>, name: &str) -> Result<Self, BrokerError> {
        let endpoints = Endpoint::parse_all(urls, ca_file)?;
        Ok(Self(Arc::new(Cluster { endpoints, last_good: AtomicUsize::new(0), name: name.to_owned() })))
    }

    /// Opens a connection for declarations.
    pub async fn topology(&self) -> Result<Topology, BrokerError> {
        Ok(Topology::new(self.connect("topology").await?))
    }

    /// Opens a connection that consumes `queue`.
    pub async fn subscribe(&self, queue: &str, prefetch: u16) -> Result<Subscription, BrokerError> {
        Subscription::start(self.connect(queue).await?, queue, prefetch).await
    }

    /// Like [`Broker::subscribe`], on a connection that owns the exclusive queue `lock`. `None` if another has that.
    pub async fn subscribe_alone(
        &self,
        queue: &str,
        prefetch: u16,
        lock: &str,
    ) -> Result<Option<Subscription>, BrokerError> {
        let link = self.connect(queue).await?;
        if !lock::take(&link, lock, queue).await? {
            return Ok(None);
        }
        Subscription::start(link, queue, prefetch).await.map(Some)
    }

    /// A publisher, which connects when it first has something to send.
    pub fn publisher(&self) -> Publisher {
        Publisher::new(self.clone())
    }

    /// Tries each URL once, starting from the last that worked.
    async fn connect(&self, purpose: &str) -> Result<Link, BrokerError> {
        let Cluster { endpoints, last_good, name } = &*self.0;
        let name = format!("{name} ({purpose})");
        let first = last_good.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        for index in (first..endpoints.len()).chain(0..first) {
            match Link::open(&endpoints[index], &name).await {
                Ok(link) => {
                    last_good.store(index, Ordering::Relaxed);
                    return Ok(link);
                }
                Err(cause) => failures.push(format!("{}: {cause}", endpoints[index].address)),
            }
        }
        Err(BrokerError::Unreachable(failures.join("; ")))
    }
}
