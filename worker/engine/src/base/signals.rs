//! Wake-ups, from this worker or through the database from any other.

use std::{sync::Arc, time::Duration};

use ackwell_store::{
    Store,
    notify::{Listener, Notification, Topic},
    within,
};
use tokio::{sync::watch, time::timeout};

use super::{
    Health, Retry,
    wakeups::{Alarm, Runnable},
};

/// A listener that has heard nothing for this long checks its connection.
const QUIET: Duration = Duration::from_secs(20);

#[derive(Default)]
pub struct Signals {
    topics: [watch::Sender<()>; Topic::ALL.len()],
    pub(crate) runnable: Runnable,
    pub(crate) look: Alarm,
}

impl Signals {
    /// Wakes this worker alone.
    pub fn raise(&self, topic: Topic) {
        self.topics[topic as usize].send_replace(());
    }

    pub fn subscribe(&self, topic: Topic) -> Signal {
        Signal(self.topics[topic as usize].subscribe())
    }
}

pub struct Signal(watch::Receiver<()>);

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

impl Signals {
    /// Raises the topics that the database announces. It never returns.
    pub async fn listen(self: Arc<Self>, store: Store, health: Arc<Health>) {
        let connect_timeout = Duration::from_secs(10);
        let mut retry = Retry::new("listen for notifications");
        loop {
            health.database_is(true).await;
            let mut listener = match within(connect_timeout, Listener::connect(&store)).await {
                Ok(listener) => listener,
                Err(error) => {
                    retry.failed(error).await;
                    continue;
                }
            };
            retry.succeeded();
            // Whatever was sent while nobody listened is lost.
            Topic::ALL.into_iter().for_each(|topic| self.raise(topic));
            loop {
                match timeout(QUIET, listener.next()).await {
                    Ok(Some(Notification::Topic(topic))) => self.raise(topic),
                    Ok(Some(Notification::Runnable(groups))) => self.runnable.add(groups),
                    Err(_) if within(connect_timeout, listener.ping()).await.is_ok() => {}
                    _ => break,
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
