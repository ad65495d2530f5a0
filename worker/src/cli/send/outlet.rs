//! The way into one of the fleet's queues, or to an exchange.

use ackwell_amqp::{Broker, BrokerError, Published, Publisher, QueueKind};
use ackwell_messages::{Message, Outgoing, Route};

use crate::{
    cli::{
        exit::{CliResult, Exit, Stop},
        output,
    },
    settings::Values,
};

pub(super) struct Outlet {
    broker: Broker,
    publisher: Publisher,
    route: Route,
    kind: QueueKind,
    prepared: bool,
}

/// Publishing stopped short.
pub(super) struct Short {
    /// How many messages at the start the broker has taken over.
    pub confirmed: usize,
    /// Whether the next one may have arrived too.
    pub in_doubt: bool,
    pub stop: Stop,
}

impl Outlet {
    pub fn new(settings: &Values, heavy: bool, exchange: Option<Route>) -> CliResult<Self> {
        let broker = settings.connect_broker("ackwell send")?;
        let (queue, kind) = match heavy {
            true => (settings.queues.heavy.clone(), QueueKind::Unlimited),
            false => (settings.queues.commands.clone(), QueueKind::Ordered),
        };
        // Whoever types a message wants to hear if it reaches no queue.
        let route = Route { mandatory: true, ..exchange.unwrap_or_else(|| Route::queue(queue)) };
        Ok(Self { publisher: broker.publisher(), broker, prepared: route.queue_name().is_none(), route, kind })
    }

    pub async fn publish(&mut self, messages: Vec<Message>) -> Result<(), Short> {
        if !self.prepared && !messages.is_empty() {
            self.prepare().await.map_err(|stop| Short { confirmed: 0, in_doubt: false, stop })?;
        }
        let route = &self.route;
        let outgoing: Vec<_> = messages.into_iter().map(|message| Outgoing { route: route.clone(), message }).collect();
        let results = self.publisher.publish_all(&outgoing.iter().collect::<Vec<_>>()).await;
        let (queue, exchange) = (&route.routing_key, &route.exchange);
        for (confirmed, result) in results.into_iter().enumerate() {
            let in_doubt = matches!(result, Published::Unknown(_));
            let stop = match result {
                Published::Confirmed => continue,
                Published::Returned(_) if !exchange.is_empty() => Exit::Failed
                    .because(format!("no queue is bound to the exchange `{exchange}` for the routing key `{queue}`")),
                Published::Nacked if !exchange.is_empty() => {
                    Exit::Failed.because(format!("a queue of the exchange `{exchange}` refused it: is it full?"))
                }
                Published::Returned(reason) => Exit::Failed
                    .because(format!("the queue `{queue}` does not exist ({reason})"))
                    .note("Start a worker, which creates it, or check the settings `fleet` and `queues`."),
                Published::Nacked => {
                    Exit::Failed.because(format!("the queue `{queue}` refused the command: is it full?"))
                }
                Published::Refused(reason) => Exit::Failed.because(format!("the command cannot be sent: {reason}")),
                Published::Unknown(error) => Exit::Unreachable.because(error),
            };
            return Err(Short { confirmed, in_doubt, stop });
        }
        Ok(())
    }

    /// Creates the queue if no worker has yet. Doing so only after a return would let later commands overtake.
    async fn prepare(&mut self) -> CliResult {
        let topology = self.broker.topology().await.map_err(|error| Exit::Unreachable.because(error))?;
        let queue = &self.route.routing_key;
        let declared = match topology.queue(queue).await {
            Ok(None) => topology.declare_queue(queue, self.kind).await.map(|()| {
                output::note(format!("no worker has started yet, so commands wait in the new queue `{queue}`"));
            }),
            other => other.map(drop),
        };
        topology.close().await;
        self.prepared = true;
        match declared {
            // A user who may only publish is refused here, and the publish tells whether that matters.
            Ok(()) | Err(BrokerError::ChannelClosed { .. } | BrokerError::Mismatch { .. }) => Ok(()),
            Err(error) => Err(Exit::Unreachable.because(error)),
        }
    }

    pub async fn close(self) {
        self.publisher.close().await;
    }
}
