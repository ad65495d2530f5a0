//! Ingests an error or dead-letter queue. Whatever arrives is stored.

use std::sync::Arc;

use ackwell_engine::{
    base::Identity,
    ingest::{Decoded, Sink},
};
use ackwell_messages::{
    Message,
    failure::{Arrival, Attempt, Cause},
};
use ackwell_store::{Db, Result, failures};
use chrono::Utc;

use super::{actions, events, feature::Failures};

pub(super) struct ErrorSink {
    pub feature: Arc<Failures>,
    pub queue: String,
}

impl ErrorSink {
    /// The message as it was before any move to the failures queue, the queue that it was in, and whether it was moved.
    fn unmoved(&self, message: &Message) -> (Message, String, bool) {
        let mut message = message.clone();
        match message.take_moved_from() {
            Some(source) => (message, source, true),
            None => (message, self.queue.clone(), false),
        }
    }
}

impl Sink for ErrorSink {
    type Item = Arrival;
    type Written = ();

    /// Messages that are too large for the other queues are sent here, so this one has no limit.
    const MAX_BODY_BYTES: usize = usize::MAX;

    fn decode(&self, message: &Message, redelivered: bool) -> Decoded<Arrival> {
        let (message, source, was_moved) = self.unmoved(message);
        let mut arrival = Arrival::read(&message, &source, Utc::now());
        if let Arrival::Failed(attempt) = &mut arrival {
            attempt.redelivered = redelivered || was_moved;
        }
        Decoded::Item(arrival)
    }

    async fn write(&self, db: &mut Db, arrivals: &[Arrival]) -> Result<()> {
        write(&self.feature, db, arrivals).await
    }

    fn committed(&self, _: Vec<Arrival>, (): ()) {}

    async fn set_aside(&self, _: &Identity, db: &mut Db, _: &str, messages: &[(Message, Cause)]) -> Result<()> {
        let opaque = |(message, cause): &(_, _)| {
            let (message, source, _) = self.unmoved(message);
            Arrival::Failed(Attempt::opaque(&message, &source, Utc::now(), cause).into())
        };
        let arrivals: Vec<_> = messages.iter().map(opaque).collect();
        write(&self.feature, db, &arrivals).await
    }
}

pub(super) async fn write(feature: &Failures, db: &mut Db, arrivals: &[Arrival]) -> Result<()> {
    let recorded = failures::record(db, arrivals).await?;
    let messages: Vec<_> = recorded.failed.iter().map(|attempt| &attempt.message).collect();
    (feature.on_failed)(db, &messages).await?;
    events::failed(feature, db, &recorded.failed).await?;
    // A command that was replayed to another queue never comes back to take its place.
    actions::release_holds(db, &recorded.resolved).await?;
    events::resolved(feature, db, &recorded.resolved, events::Resolution::Replay).await
}
