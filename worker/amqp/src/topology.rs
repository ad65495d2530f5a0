//! Looking at queues, and declaring them.

use lapin::{
    ExchangeKind,
    options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};

use super::{
    BrokerError,
    error::code,
    link::{self, Link},
};

/// The arguments of a durable queue. All but the last are quorum queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueKind {
    /// No delivery limit, and a single active consumer.
    Ordered,
    /// No delivery limit.
    Unlimited,
    /// The type alone, for a queue that NServiceBus declares too.
    Plain,
    /// No arguments, for a queue that Rebus, or NServiceBus on classic queues, declares too.
    Classic,
}

impl QueueKind {
    fn arguments(self) -> FieldTable {
        let mut arguments = FieldTable::default();
        if self == Self::Classic {
            return arguments;
        }
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        if self != Self::Plain {
            // Not -1, with which RabbitMQ 3 deletes a message at its first nack.
            arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
        }
        if self == Self::Ordered {
            arguments.insert("x-single-active-consumer".into(), AMQPValue::Boolean(true));
        }
        arguments
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QueueState {
    /// Those that are ready, without those that consumers hold.
    pub messages: u32,
    pub consumers: u32,
}

/// What leads from an exchange to a queue.
#[derive(Clone, Debug)]
pub struct Binding {
    pub exchange: String,
    /// The type with which the exchange is declared if it is missing, such as `topic`.
    pub kind: Option<&'static str>,
    /// Each has up to 255 bytes.
    pub routing_keys: Vec<String>,
}

/// A connection for declarations. Each call has a channel of its own, as a refusal closes it.
pub struct Topology {
    link: Link,
}

impl Topology {
    pub(super) fn new(link: Link) -> Self {
        Self { link }
    }

    /// The state of a queue, if it exists. Changes nothing.
    pub async fn queue(&self, name: &str) -> Result<Option<QueueState>, BrokerError> {
        let (queue, channel) = (link::name(name)?, self.link.channel().await?);
        let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        match self.link.call("describe a queue", channel.queue_declare(queue, passive, FieldTable::default())).await {
            Ok(queue) => Ok(Some(QueueState { messages: queue.message_count(), consumers: queue.consumer_count() })),
            // A queue whose node is down gets a 404 too, with another text.
            Err(BrokerError::ChannelClosed { code: code::NOT_FOUND, text, .. }) if text.contains("- no queue ") => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Declares a queue, and a fanout exchange of the same name that leads to it. An exchange of another type is
    /// somebody else's, and is left alone.
    pub async fn declare_queue(&self, name: &str, kind: QueueKind) -> Result<(), BrokerError> {
        self.declare_bare_queue(name, kind).await?;
        if self.declare_exchange(name, ExchangeKind::Fanout).await? {
            self.bind_key(name, name, "").await?;
        }
        Ok(())
    }

    /// Declares a queue, and no exchange.
    pub async fn declare_bare_queue(&self, name: &str, kind: QueueKind) -> Result<(), BrokerError> {
        match self.compare_queue(name, kind).await? {
            Some(detail) => Err(BrokerError::Mismatch { queue: name.to_owned(), detail }),
            None => Ok(()),
        }
    }

    /// Binds a queue to somebody else's exchange. A missing one is declared only if its type is known, as its owner could
    /// not declare it with another afterwards.
    pub async fn bind(
        &self,
        queue: &str,
        Binding { exchange, kind, routing_keys }: &Binding,
    ) -> Result<(), BrokerError> {
        if !self.has_exchange(exchange).await? {
            let kind = kind.ok_or_else(|| BrokerError::NoExchange(exchange.clone()))?;
            self.declare_exchange(exchange, ExchangeKind::Custom(kind.into())).await?;
        }
        for key in routing_keys {
            self.bind_key(queue, exchange, key).await?;
        }
        Ok(())
    }

    async fn bind_key(&self, queue: &str, exchange: &str, key: &str) -> Result<(), BrokerError> {
        let (queue, exchange, channel) = (link::name(queue)?, link::name(exchange)?, self.link.channel().await?);
        let bind = channel.queue_bind(queue, exchange, key.into(), QueueBindOptions::default(), FieldTable::default());
        self.link.call("bind a queue", bind).await
    }

    pub async fn has_exchange(&self, name: &str) -> Result<bool, BrokerError> {
        let (exchange, channel) = (link::name(name)?, self.link.channel().await?);
        let passive = ExchangeDeclareOptions { passive: true, ..ExchangeDeclareOptions::default() };
        let describe = channel.exchange_declare(exchange, ExchangeKind::Direct, passive, FieldTable::default());
        match self.link.call("describe an exchange", describe).await {
            Err(BrokerError::ChannelClosed { code: code::NOT_FOUND, .. }) => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// Whether a connection owns the exclusive queue of this name.
    pub async fn is_locked(&self, lock: &str) -> Result<bool, BrokerError> {
        match self.queue(lock).await {
            Err(BrokerError::ChannelClosed { code: code::RESOURCE_LOCKED, .. }) => Ok(true),
            result => result.map(|_| false),
        }
    }

    /// How a queue differs from `kind`, in the broker's words. AMQP has no other way to see its arguments. A queue that is
    /// missing is declared.
    pub async fn compare_queue(&self, name: &str, kind: QueueKind) -> Result<Option<String>, BrokerError> {
        let (queue, channel) = (link::name(name)?, self.link.channel().await?);
        let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
        match self.link.call("declare a queue", channel.queue_declare(queue, durable, kind.arguments())).await {
            Err(BrokerError::ChannelClosed { code: code::PRECONDITION_FAILED, text, .. }) => Ok(Some(text)),
            result => result.map(|_| None),
        }
    }

    /// Declares a durable topic exchange. One that exists is used as it is.
    pub async fn declare_topic(&self, name: &str) -> Result<(), BrokerError> {
        self.declare_exchange(name, ExchangeKind::Topic).await.map(drop)
    }

    /// Returns whether the exchange is of that type now.
    async fn declare_exchange(&self, name: &str, kind: ExchangeKind) -> Result<bool, BrokerError> {
        let (exchange, channel) = (link::name(name)?, self.link.channel().await?);
        let durable = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
        let declare = channel.exchange_declare(exchange, kind, durable, FieldTable::default());
        match self.link.call("declare an exchange", declare).await {
            Err(BrokerError::ChannelClosed { code: code::PRECONDITION_FAILED, text, .. }) => {
                tracing::warn!(
                    exchange = name,
                    detail = text,
                    "the exchange exists with different settings, and is left unchanged"
                );
                Ok(!text.contains("inequivalent arg 'type'"))
            }
            result => result.map(|()| true),
        }
    }

    /// The broker's version, such as `4.2.5`.
    pub fn server_version(&self) -> Option<String> {
        self.link.wire.peek().server_version.clone()
    }

    /// Like dropping it, but waits until it is closed, for a process that is about to exit.
    pub async fn close(self) {
        self.link.close().await;
    }
}
