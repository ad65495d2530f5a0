//! The route of a replay that keeps its routing key: a headers exchange, bound to each queue by the queue's name.

use ackwell_messages::{Outgoing, names, text};
use lapin::{
    ExchangeKind,
    options::{ExchangeDeclareOptions, QueueBindOptions},
    types::{AMQPValue, FieldTable},
};

use super::{
    BrokerError,
    link::{self, Link},
};

const SUFFIX: &str = ".replays";

/// The name of a fleet's exchange for such replays.
pub fn replay_exchange(fleet: &str) -> String {
    format!("{}{SUFFIX}", text::truncate(fleet, 255 - SUFFIX.len()))
}

/// The exchange and the queue that must be bound before this message is published, if it is such a replay.
pub(super) fn binding(outgoing: &Outgoing) -> Option<(String, String)> {
    let route = &outgoing.route;
    let queue = (route.mandatory && route.exchange.ends_with(SUFFIX))
        .then(|| outgoing.message.headers.text(names::REPLAY_QUEUE))??;
    Some((route.exchange.clone(), queue.into_owned()))
}

/// It is done before each batch, as a binding goes when its queue is deleted.
pub(super) async fn bind(link: &Link, exchange: &str, queue: &str) -> Result<(), BrokerError> {
    let (exchange, name, channel) = (link::name(exchange)?, link::name(queue)?, link.channel().await?);
    let durable = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
    let declare = channel.exchange_declare(exchange.clone(), ExchangeKind::Headers, durable, FieldTable::default());
    link.call("declare an exchange", declare).await?;
    let mut arguments = FieldTable::default();
    arguments.insert(names::REPLAY_QUEUE.into(), AMQPValue::LongString(queue.into()));
    link.call("bind a queue", channel.queue_bind(name, exchange, "".into(), QueueBindOptions::default(), arguments))
        .await
}
