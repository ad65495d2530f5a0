//! The description of a queue that is consumed.

use ackwell_amqp::{Binding, Delivery, QueueKind};
use ackwell_messages::{Message, names};

/// A queue, and the way in which it is declared and consumed.
#[derive(Clone, Debug)]
pub struct Source {
    pub queue: String,
    pub owner: Owner,
    /// Whether its messages must commit in queue order. If not, two batches are written at a time.
    pub in_order: bool,
    /// The most unacknowledged messages, if that must be fewer than one batch. Otherwise it is one batch more than
    /// are written at once.
    pub prefetch: Option<usize>,
    /// `None` for a queue that is always declared with no delivery limit.
    pub requeue: Option<RequeueRule>,
    /// Whether the sink is shown the header that names the queue from which a requeued message came.
    pub keeps_moved_from: bool,
}

/// Whose queue it is. That decides whether it is declared, and when it may be consumed. A `notice` tells the operator
/// why it is not consumed.
#[derive(Clone, Debug)]
pub enum Owner {
    /// It is declared if it is missing, and always consumed.
    Fleet(QueueKind),
    /// It is declared if it is missing, and consumed only if this fleet created it.
    Creator { kind: QueueKind, notice: String },
    /// It is never declared, as its owner would then fail to declare it. It is consumed once it exists.
    Other { notice: String },
    /// Its publishers decide on its arguments, so the broker may deliver to any number of consumers. To keep its order,
    /// only the worker that holds a leader lease consumes it, and only while its connection owns the exclusive queue
    /// `lock`. That lasts exactly as long as the deliveries that it holds, even if the worker is frozen.
    ///
    /// With a binding, it is declared if it is missing. Without one, it is consumed once it exists.
    Publishers { lock: String, binding: Option<Binding> },
}

/// When a message that keeps coming back is republished, and where.
#[derive(Clone, Debug)]
pub struct RequeueRule {
    /// The number of earlier deliveries.
    pub after: i64,
    pub destination: String,
}

impl Source {
    /// A queue whose messages may commit in any order, and which has no delivery limit.
    pub fn new(queue: &str, owner: Owner) -> Self {
        Self { queue: queue.to_owned(), owner, in_order: false, prefetch: None, requeue: None, keeps_moved_from: false }
    }

    /// Republishes a message to `destination` once it has been delivered `after` times.
    pub fn requeue(self, after: i64, destination: &str) -> Self {
        Self { requeue: Some(RequeueRule { after, destination: destination.to_owned() }), ..self }
    }

    pub(super) fn writes_at_once(&self) -> usize {
        if self.in_order { 1 } else { 2 }
    }

    /// Whether only one worker consumes it at a time.
    pub(super) fn has_single_consumer(&self) -> bool {
        matches!(self.owner, Owner::Fleet(QueueKind::Ordered) | Owner::Publishers { .. })
    }

    pub(super) fn lock(&self) -> Option<&str> {
        if let Owner::Publishers { lock, .. } = &self.owner { Some(lock) } else { None }
    }

    /// The message, with its routing key in a header if a mapping may ask for that. A replay or a requeued copy comes
    /// straight to the queue, and keeps the key that it first had.
    pub(super) fn with_routing_key(&self, Delivery { mut message, exchange, routing_key, .. }: Delivery) -> Message {
        if self.lock().is_some() && !(exchange.is_empty() && message.headers.get(names::SOURCE_ROUTING_KEY).is_some()) {
            message.headers.set(names::SOURCE_ROUTING_KEY, routing_key);
        }
        message
    }
}
