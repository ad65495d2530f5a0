//! A client of the broker that outlasts its restarts, as a careful application's does.

use std::{error::Error, time::Duration};

use ackwell_messages::Message;
use futures_util::StreamExt;
use lapin::{
    Channel, Confirmation, Connection,
    options::{BasicPublishOptions, QueueDeclareOptions},
    protocol::basic,
    types::{AMQPValue, FieldTable},
};
use tokio::time::{Instant, sleep, timeout};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);

/// Longer than any restart of the broker.
const GIVE_UP_AFTER: Duration = Duration::from_secs(180);

pub struct Link {
    urls: Vec<String>,
    open: Option<(Connection, Channel)>,
}

impl Link {
    pub fn new(urls: Vec<String>) -> Self {
        Self { urls, open: None }
    }

    async fn channel(&mut self) -> Result<Channel> {
        if self.open.is_none() {
            self.urls.rotate_left(1);
            let connection = Connection::connect(&self.urls[0], Default::default()).await?;
            let channel = connection.create_channel().await?;
            channel.confirm_select(Default::default()).await?;
            self.open = Some((connection, channel));
        }
        Ok(self.open.as_ref().unwrap().1.clone())
    }

    /// Declares the queues, and subscribes the first to one type of event.
    pub async fn declare(&mut self, queues: &[&str], exchange: &str, event_type: &str) {
        let channel = self.channel().await.unwrap();
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        for &queue in queues {
            let options = QueueDeclareOptions { durable: true, ..Default::default() };
            channel.queue_declare(queue.into(), options, arguments.clone()).await.unwrap();
        }
        let (queue, key) = (queues[0].into(), event_type.into());
        channel.queue_bind(queue, exchange.into(), key, Default::default(), Default::default()).await.unwrap();
    }

    /// Publishes until the broker confirms. The queue may get the message twice, but never after the next one's first.
    pub async fn publish(&mut self, queue: &str, message: &Message) {
        let began = Instant::now();
        loop {
            let result = timeout(PATIENCE, self.try_publish(queue, message)).await;
            if matches!(result, Ok(Ok(Confirmation::Ack(None)))) {
                return;
            }
            assert!(began.elapsed() < GIVE_UP_AFTER, "publishing to {queue}: {result:?}");
            self.open = None;
            sleep(PAUSE).await;
        }
    }

    async fn try_publish(&mut self, queue: &str, message: &Message) -> Result<Confirmation> {
        let properties = basic::parse_properties(&message.encode_properties()[..]).unwrap().1.with_delivery_mode(2);
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let channel = self.channel().await?;
        Ok(channel.basic_publish("".into(), queue.into(), options, &message.body, properties).await?.await?)
    }

    /// Hands over every message of a queue, for ever, and acknowledges each afterwards.
    pub async fn consume(mut self, queue: &str, mut take: impl FnMut(Message)) {
        loop {
            let _ = self.try_consume(queue, &mut take).await;
            self.open = None;
            sleep(PAUSE).await;
        }
    }

    async fn try_consume(&mut self, queue: &str, take: &mut impl FnMut(Message)) -> Result<()> {
        let channel = timeout(PATIENCE, self.channel()).await??;
        let subscribing = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default());
        let mut consumer = timeout(PATIENCE, subscribing).await??;
        while let Some(delivery) = consumer.next().await {
            let delivery = delivery?;
            let encoded = basic::gen_properties(&delivery.properties)(Vec::new().into()).unwrap();
            take(Message::decode(encoded.write.into(), delivery.data.clone().into()).unwrap());
            timeout(PATIENCE, delivery.ack(Default::default())).await??;
        }
        Ok(())
    }
}
