//! Publishing to a stage's queues, and looking into them.

use std::{borrow::Borrow, collections::VecDeque};

use ackwell_messages::{Message, Route};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind, PublisherConfirm, Queue,
    options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions},
    protocol::{AMQPErrorKind, AMQPSoftError, basic},
    types::{AMQPValue, FieldTable},
};
use serde_json::{Value, json};

use crate::{Stage, eventually, within_deadline};

/// The most messages that wait for their confirms at once.
const WINDOW: usize = 1000;

impl Stage {
    /// A new channel on the stage's virtual host, for what the helpers don't cover. A lost connection is replaced.
    pub async fn channel(&self) -> Channel {
        let mut slot = self.amqp.lock().await;
        let opening = async {
            if let Some(connection) = &*slot
                && let Ok(channel) = connection.create_channel().await
            {
                return Ok(channel);
            }
            let connection = Connection::connect(&self.amqp_url(), ConnectionProperties::default()).await?;
            slot.insert(connection).create_channel().await
        };
        within_deadline("a channel to the broker", opening).await.expect("opening a channel")
    }

    /// Declares a durable quorum queue.
    pub async fn declare_queue(&self, name: &str) {
        self.declare_queue_with(name, json!({ "x-queue-type": "quorum" })).await;
    }

    /// Declares a durable queue with exactly these arguments: an object of strings, integers and booleans.
    pub async fn declare_queue_with(&self, name: &str, arguments: Value) {
        let mut table = FieldTable::default();
        for (key, value) in arguments.as_object().expect("queue arguments are an object") {
            let value = match value {
                Value::String(text) => AMQPValue::LongString(text.as_str().into()),
                Value::Bool(flag) => AMQPValue::Boolean(*flag),
                other => AMQPValue::LongLongInt(other.as_i64().expect("a string, an integer or a boolean")),
            };
            table.insert(key.as_str().into(), value);
        }
        let options = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
        let declared = self.channel().await.queue_declare(name.into(), options, table).await;
        declared.unwrap_or_else(|error| panic!("declaring the queue {name}: {error}"));
    }

    /// Binds a queue to an exchange. Both must exist.
    pub async fn bind(&self, queue: &str, exchange: &str, key: &str) {
        let (channel, (options, arguments)) = (self.channel().await, Default::default());
        let bound = channel.queue_bind(queue.into(), exchange.into(), key.into(), options, arguments).await;
        bound.unwrap_or_else(|error| panic!("binding the queue {queue}: {error}"));
    }

    /// Deletes a queue with its messages.
    pub async fn delete_queue(&self, name: &str) {
        let deleted = self.channel().await.queue_delete(name.into(), Default::default()).await;
        deleted.unwrap_or_else(|error| panic!("deleting the queue {name}: {error}"));
    }

    /// Publishes to a queue, which must exist, and waits for the confirm.
    pub async fn publish(&self, queue: &str, message: &Message) {
        self.publish_all(queue, [message]).await;
    }

    /// Publishes in order to a queue, which must exist, and waits for all confirms.
    pub async fn publish_all(&self, queue: &str, messages: impl IntoIterator<Item = impl Borrow<Message>>) {
        self.publish_to(&Route::queue(queue), messages).await;
    }

    /// Publishes in order to any exchange, and waits for all confirms.
    pub async fn publish_to(&self, route: &Route, messages: impl IntoIterator<Item = impl Borrow<Message>>) {
        let channel = self.channel().await;
        channel.confirm_select(Default::default()).await.expect("asking for confirms");
        let options = BasicPublishOptions { mandatory: route.mandatory, immediate: false };
        let mut waiting = VecDeque::new();
        for message in messages {
            let message = message.borrow();
            let (exchange, key) = (route.exchange.as_str().into(), route.routing_key.as_str().into());
            let sent = channel.basic_publish(exchange, key, options, &message.body, to_lapin(message));
            let sent = within_deadline("the broker to take a message", sent).await;
            waiting.push_back(sent.unwrap_or_else(|error| panic!("publishing to {route:?}: {error}")));
            if waiting.len() > WINDOW {
                confirmed(route, waiting.pop_front().expect("it is not empty")).await;
            }
        }
        for confirm in waiting {
            confirmed(route, confirm).await;
        }
    }

    /// Waits for the queue to exist and to have a message, and takes that.
    pub async fn receive(&self, queue: &str) -> Message {
        eventually(&format!("the queue {queue}"), async || self.inspect(queue).await).await;
        eventually(&format!("a message in {queue}"), async || self.try_receive(queue).await).await
    }

    /// Takes the next message, if there is one now. The queue must exist.
    pub async fn try_receive(&self, queue: &str) -> Option<Message> {
        let got = self.channel().await.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await;
        let delivery = got.unwrap_or_else(|error| panic!("reading from {queue}: {error}"))?.delivery;
        let encoded = basic::gen_properties(&delivery.properties)(Vec::new().into()).expect("encoding properties");
        Some(Message::decode(encoded.write.into(), delivery.data.into()).expect("decoding properties"))
    }

    /// Whether the queue exists.
    pub async fn queue_exists(&self, queue: &str) -> bool {
        self.inspect(queue).await.is_some()
    }

    /// How many messages are ready in a queue, which must exist. Unacknowledged deliveries don't count.
    pub async fn depth(&self, queue: &str) -> u32 {
        self.inspect(queue).await.unwrap_or_else(|| panic!("there is no queue {queue}")).message_count()
    }

    /// How many consumers a queue has, which must exist.
    pub async fn consumers(&self, queue: &str) -> u32 {
        self.inspect(queue).await.unwrap_or_else(|| panic!("there is no queue {queue}")).consumer_count()
    }

    async fn inspect(&self, queue: &str) -> Option<Queue> {
        let options = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        match self.channel().await.queue_declare(queue.into(), options, FieldTable::default()).await {
            Ok(queue) => Some(queue),
            Err(error) if is_not_found(&error) => None,
            Err(error) => panic!("looking at the queue {queue}: {error}"),
        }
    }
}

fn is_not_found(error: &lapin::Error) -> bool {
    matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND))
}

async fn confirmed(route: &Route, confirm: PublisherConfirm) {
    match within_deadline("a publisher confirm", confirm).await {
        Ok(Confirmation::Ack(None)) => {}
        Ok(Confirmation::Ack(Some(_))) => panic!("no queue took the message to {route:?}"),
        other => panic!("the broker did not take the message to {route:?}: {other:?}"),
    }
}

/// Both sides read and write AMQP's encoding, so going through it keeps every header's type.
fn to_lapin(message: &Message) -> BasicProperties {
    let encoded = message.encode_properties();
    basic::parse_properties(&encoded[..]).expect("lapin can't express this message: use publish_raw").1
}
