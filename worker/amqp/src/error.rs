//! What can go wrong with the broker.

/// AMQP's reply codes, as far as we branch on them.
pub(super) mod code {
    pub(crate) const OK: u16 = 200;
    pub(crate) const CONTENT_TOO_LARGE: u16 = 311;
    pub(crate) const ACCESS_REFUSED: u16 = 403;
    pub(crate) const NOT_FOUND: u16 = 404;
    pub(crate) const RESOURCE_LOCKED: u16 = 405;
    pub(crate) const PRECONDITION_FAILED: u16 = 406;
    pub(crate) const FRAME_ERROR: u16 = 501;
    pub(crate) const SYNTAX_ERROR: u16 = 502;
    pub(crate) const INTERNAL_ERROR: u16 = 541;
}

/// A failure of the broker, or of the way to it. `address` is a host and port. No text holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BrokerError {
    /// A URL, the CA file or a name can never work.
    #[error("{0}")]
    Invalid(String),
    /// No URL gave a connection. The text has the cause for each.
    #[error("cannot connect to RabbitMQ at {0}")]
    Unreachable(String),
    #[error("the connection to RabbitMQ at {address} ended: {cause}")]
    Lost { address: String, cause: String },
    #[error("RabbitMQ at {address} closed the connection: {text} ({code})")]
    ConnectionClosed { address: String, code: u16, text: String },
    /// The broker refused something, such as a missing queue (404) or a missing permission (403).
    #[error("RabbitMQ at {address} closed the channel: {text} ({code})")]
    ChannelClosed { address: String, code: u16, text: String },
    #[error(
        "RabbitMQ at {address} canceled the consumer, as it does when a queue is deleted, or an acknowledgement is late"
    )]
    Canceled { address: String },
    #[error("RabbitMQ at {address} did not {action} within {seconds} s")]
    Timeout { address: String, action: &'static str, seconds: u64 },
    #[error(
        "RabbitMQ at {address} has a resource alarm ({reason}) and blocks publishing; free memory or disk space there"
    )]
    Blocked { address: String, reason: String },
    #[error("the queue `{queue}` exists with other arguments than Ackwell needs: {detail}")]
    Mismatch { queue: String, detail: String },
    #[error("the exchange `{0}` does not exist. Have its publisher declare it, or give the source an `exchange_type`")]
    NoExchange(String),
}

/// The `action` of a [`BrokerError::Timeout`] for a missing confirm.
pub(super) const CONFIRM: &str = "confirm a message";

impl BrokerError {
    /// Whether a message was sent, and got no answer in time.
    pub fn is_unconfirmed(&self) -> bool {
        matches!(self, Self::Timeout { action: CONFIRM, .. })
    }
}
