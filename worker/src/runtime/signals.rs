//! Wake-ups, from this worker or through the database from any other.

use std::{sync::Arc, time::Duration};

use ackwell_store::{
    notify::{Listener, Topic},
    within,
};
use tokio::{sync::watch, time::timeout};

use super::{Node, Retry};

/// A listener that has heard nothing for this long checks its connection.
const QUIET: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Signals([watch::Sender<()>; Topic::ALL.len()]);

impl Signals {
    /// Wakes this worker alone.
    pub fn raise(&self, topic: Topic) {
        self.0[topic as usize].send_replace(());
    }

    pub fn subscribe(&self, topic: Topic) -> Signal {
        Signal(self.0[topic as usize].subscribe())
    }
}

pub(crate) struct Signal(watch::Receiver<()>);

impl Signal {
    /// Returns at once if the topic was raised since the last call.
    pub async fn raised(&mut self) {
        let _ = self.0.changed().await;
    }

    /// Returns at once if the topic was raised since the last call, and after `poll` at the latest.
    pub async fn wait(&mut self, poll: Duration) {
        let _ = timeout(poll, self.0.changed()).await;
    }
}

pub(super) async fn listen(node: Arc<Node>) {
    let patience = Duration::from_secs(10);
    let mut retry = Retry::new("listen for notifications");
    loop {
        node.health.database_is(true).await;
        let mut listener = match within(patience, Listener::connect(&node.store)).await {
            Ok(listener) => listener,
            Err(error) => {
                retry.failed(error).await;
                continue;
            }
        };
        retry.succeeded();
        // Whatever was sent while nobody listened is lost.
        Topic::ALL.into_iter().for_each(|topic| node.signals.raise(topic));
        loop {
            match timeout(QUIET, listener.next()).await {
                Ok(Some(topic)) => node.signals.raise(topic),
                Err(_) if within(patience, listener.ping()).await.is_ok() => {}
                _ => break,
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
