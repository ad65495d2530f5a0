//! Sends the messages that applications have committed with `ackwell.enqueue`, each in the transaction that removes it.

use std::sync::Arc;

use ackwell_engine::{
    base::{Identity, LeaderLeases, Signals},
    commands::Dispatcher,
    handler::Sender,
};
use ackwell_messages::json;
use ackwell_store::{
    Result, Store,
    enqueued::{self, Enqueued},
    notify::Topic,
    outbox::Entry,
};

use crate::features::{
    drain::Drain,
    message_json::{MessageJson, unsendable},
    parts::Parts,
};

const AT_ONCE: i64 = 1000;

pub(crate) struct Enqueue {
    pub store: Store,
    pub identity: Arc<Identity>,
}

impl Enqueue {
    pub fn install(self, leader_leases: Arc<LeaderLeases>, signals: &Signals, parts: &mut Parts) {
        let signal = signals.subscribe(Topic::Enqueued);
        let drain = Drain { name: "enqueued", action: "send what applications have enqueued", leader_leases, signal };
        parts.dispatch(|dispatcher| async move { drain.run(|| self.step(&dispatcher)).await });
    }

    async fn step(&self, dispatcher: &Dispatcher) -> Result<bool> {
        if !enqueued::any(&mut *self.store.connection().await?).await? {
            return Ok(false);
        }
        let (mut tx, sender) = (self.store.begin().await?, dispatcher.sender());
        let entry = |row: Enqueued| {
            seal(&row, sender).unwrap_or_else(|problem| {
                let problem = format!("the enqueued message `{}` cannot be sent: {problem}", row.id);
                unsendable(&self.identity, &sender.commands_queue, &row.message, problem)
            })
        };
        let entries = Vec::from_iter(enqueued::take(&mut tx, AT_ONCE).await?.into_iter().map(entry));
        dispatcher.commit(tx, &entries).await.map(|()| true)
    }
}

fn seal(Enqueued { added_at, id, message }: &Enqueued, sender: &Sender) -> Result<Entry, String> {
    let message: MessageJson<'_> = json::decode(message.as_bytes()).map_err(|error| error.to_string())?;
    let envelope = message.into_envelope().map_err(|(field, problem)| format!("field `{field}`: {problem}"))?;
    sender.seal(envelope.id(id).sent_at(*added_at), &[], None)
}
