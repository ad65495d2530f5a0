//! The description of a queue that is consumed.

use ackwell_amqp::QueueKind;

/// A queue, and the way in which it is declared and consumed.
#[derive(Clone, Debug)]
pub struct Source {
    pub queue: String,
    pub owner: Owner,
    /// Whether its messages must commit in queue order. If not, two batches are written at a time.
    pub in_order: bool,
    /// The most unacknowledged messages, if that must be fewer than one batch. Otherwise it is three batches.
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
}

/// When a message that keeps coming back is published anew, and where.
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

    /// Publishes a message anew to `destination` once it has been delivered `after` times.
    pub fn requeue(self, after: i64, destination: &str) -> Self {
        Self { requeue: Some(RequeueRule { after, destination: destination.to_owned() }), ..self }
    }

    /// Whether the broker delivers to only one of its consumers at a time.
    pub(super) fn has_single_consumer(&self) -> bool {
        matches!(self.owner, Owner::Fleet(QueueKind::Ordered))
    }
}
