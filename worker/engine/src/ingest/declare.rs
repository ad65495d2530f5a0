//! Declares queues, and finds out whether the fleet may consume them.

use std::time::Duration;

use ackwell_amqp::{Broker, QueueKind, Topology};
use ackwell_store::{Store, fleet, within};

use super::{Owner, Source};
use crate::base::ServiceError;

const DATABASE_TIMEOUT: Duration = Duration::from_secs(10);

/// The fleet's queues, and its topic exchange for events.
pub struct Declarations {
    pub declarer: Declarer,
    pub sources: Vec<Source>,
    pub exchange: String,
}

impl Declarations {
    /// Declares whatever is missing.
    pub async fn declare(&self) -> Result<(), ServiceError> {
        let topology = self.declarer.broker.topology().await?;
        for source in &self.sources {
            self.declarer.declare(&topology, source).await?;
        }
        Ok(topology.declare_topic(&self.exchange).await?)
    }
}

/// Declares queues, and records in the database which of them this fleet has created.
#[derive(Clone)]
pub struct Declarer {
    pub store: Store,
    pub broker: Broker,
    pub virtual_host: String,
}

impl Declarer {
    /// Declares the queue if it is missing. Returns why it must not be consumed, if there is a reason.
    pub(super) async fn prepare(&self, source: &Source) -> Result<Option<String>, ServiceError> {
        let (topology, name) = (self.broker.topology().await?, &source.queue);
        self.declare(&topology, source).await?;
        match &source.owner {
            Owner::Fleet(_) => Ok(None),
            Owner::Other { notice } => Ok(topology.queue(name).await?.is_none().then(|| notice.clone())),
            Owner::Publishers { binding: None, .. } => {
                let notice = || format!("the queue `{name}` in `sources` does not exist yet");
                Ok(topology.queue(name).await?.is_none().then(notice))
            }
            Owner::Publishers { binding: Some(binding), .. } => {
                if topology.queue(name).await?.is_none() {
                    topology.declare_bare_queue(name, QueueKind::Ordered).await?;
                }
                Ok(topology.bind(name, binding).await.map(|()| None)?)
            }
            Owner::Creator { notice, .. } => {
                let owned =
                    async { fleet::owns_queue(&mut *self.store.connection().await?, &self.virtual_host, name).await };
                Ok((!within(DATABASE_TIMEOUT, owned).await?).then(|| notice.clone()))
            }
        }
    }

    async fn declare(&self, topology: &Topology, source: &Source) -> Result<(), ServiceError> {
        let (Owner::Fleet(kind) | Owner::Creator { kind, .. }) = source.owner else { return Ok(()) };
        let name = &source.queue;
        if kind == QueueKind::Ordered {
            // Order depends on its arguments, so it is declared even if it exists, which compares them.
            return Ok(topology.declare_queue(name, kind).await?);
        }
        if topology.queue(name).await?.is_none() {
            let own = async { fleet::own_queue(&mut *self.store.connection().await?, &self.virtual_host, name).await };
            within(DATABASE_TIMEOUT, own).await?;
            topology.declare_queue(name, kind).await?;
        }
        Ok(())
    }
}
