//! An exclusive queue as a lock. The broker deletes it when it gives up the connection that owns it, which is also when
//! that connection's deliveries go back to their queue.

use std::time::Duration;

use lapin::{
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable},
};

use super::{
    BrokerError,
    error::code,
    link::{self, Link},
};

const PAUSE: Duration = Duration::from_millis(100);

/// A consumer that is still there after so many pauses is another program's.
const MAX_PAUSES: usize = 10;

/// Returns false if another connection has the lock. The broker tidies up after its last owner in several steps, so this
/// also waits a moment for the consumers of `queue` to be gone.
pub(super) async fn take(link: &Link, lock: &str, queue: &str) -> Result<bool, BrokerError> {
    let channel = link.channel().await?;
    let exclusive = QueueDeclareOptions { exclusive: true, ..QueueDeclareOptions::default() };
    // The virtual host's default may be a quorum queue, which cannot be exclusive.
    let mut classic = FieldTable::default();
    classic.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
    match link.call("declare a queue", channel.queue_declare(link::name(lock)?, exclusive, classic)).await {
        Err(BrokerError::ChannelClosed { code: code::RESOURCE_LOCKED, .. }) => return Ok(false),
        result => result?,
    };
    let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
    for _ in 0..MAX_PAUSES {
        let describe = channel.queue_declare(link::name(queue)?, passive, FieldTable::default());
        if link.call("describe a queue", describe).await?.consumer_count() == 0 {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    Ok(true)
}
