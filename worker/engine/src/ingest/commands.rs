//! The sink of the commands queue, the heavy queue and the sources.

use std::{collections::HashMap, sync::Arc};

use ackwell_amqp::Subscription;
use ackwell_messages::{
    Message,
    command::Command,
    failure::Cause,
    formats::{Mapping, Reading},
    names,
    time::Due,
};
use ackwell_store::{
    Db, Result, Store, notify,
    queue::{self, Class, Endings},
};
use tokio_util::sync::CancellationToken;

use super::{
    Decoded, Incoming, Pool, Recorder, Recording, Sink, scopes, set_aside,
    twins::{Subscribed, Taken},
};
use crate::base::Identity;

/// A heavy command that has come back this often is recorded even if the pool is full. Its queue may be one that someone
/// else declared, from which RabbitMQ 4 drops a message after twenty.
const MAX_DELIVERIES: i64 = 10;

pub(crate) struct CommandSink {
    queue: String,
    /// Only the heavy queue has one.
    pool: Option<Pool>,
    /// Only a source has one.
    mapping: Option<Mapping>,
    recorder: Arc<Recorder>,
    store: Store,
    stopping: CancellationToken,
    subscribed: Subscribed,
}

pub(crate) struct Item {
    incoming: Incoming,
    redelivered: bool,
}

impl CommandSink {
    pub fn new(
        queue: &str,
        pool: Option<Pool>,
        mapping: Option<Mapping>,
        recorder: Arc<Recorder>,
        store: Store,
        stopping: CancellationToken,
    ) -> Self {
        Self { queue: queue.to_owned(), pool, mapping, recorder, store, stopping, subscribed: Subscribed::default() }
    }

    /// The command, and the bytes that a run needs to decompress it.
    fn read(&self, message: &Message) -> Result<(Command, usize), Cause> {
        let Some(mapping) = &self.mapping else {
            // This also shows the batch how long a pointer will take. A body that cannot be read is the handler's affair.
            let expansion = message.is_compressed().then(|| message.decoded_body().map_or(0, |body| body.len()));
            return Ok((Command::decode(message)?, expansion.unwrap_or(0)));
        };
        let Reading { message, expansion } = mapping.read(message)?;
        let mut command = Command::decode(&message)?;
        if message.id().is_none() {
            command.id = format!("{}:{}", self.queue, command.id);
        }
        Ok((command, expansion))
    }

    /// Whether this worker has nothing to do, and will claim the one command itself. A notification would make every
    /// worker claim, which delays the one claim that is needed.
    fn takes_alone(&self, recording: &Recording) -> bool {
        let Recorder { registry, signals, .. } = &*self.recorder;
        matches!(recording.runnable[..], [only] if !only.class.is(Class::HEAVY) && registry.can_start(only.type_key))
            && !self.stopping.is_cancelled()
            && signals.runnable.take_idle()
    }
}

impl Sink for CommandSink {
    type Item = Item;
    type Written = (Recording, Vec<Taken>);

    async fn before_batch(&self) {
        if let Some(pool) = &self.pool {
            pool.measure().await;
        }
    }

    fn decode(&self, message: &Message, redelivered: bool) -> Decoded<Item> {
        let (command, expansion) = match self.read(message) {
            Ok(read) => read,
            Err(cause) => return Decoded::Invalid(cause),
        };
        let (registry, fingerprint) = (&self.recorder.registry, command.fingerprint());
        let could_start = || registry.first_of(&command.types).is_some_and(|own| own.is_pooled());
        let mut is_pooled = false;
        if let Some(pool) = self.pool.as_ref().filter(|_| command.due == Due::Now && could_start()) {
            is_pooled = pool.take_place();
            let deliveries = message.headers.get(names::DELIVERY_COUNT).and_then(|count| count.integer());
            // A message with no id would come back as a possible duplicate of an equal one, so it is recorded.
            if !is_pooled && deliveries < Some(MAX_DELIVERIES) && fingerprint.is_none() {
                return Decoded::Full;
            }
        }
        let incoming = Incoming { command, fingerprint, is_heavy: self.pool.is_some(), is_pooled, expansion };
        Decoded::Item(Item { incoming, redelivered })
    }

    async fn write(&self, db: &mut Db, items: &[Item]) -> Result<Self::Written> {
        if self.pool.is_none() {
            queue::lock_ingest(db, &self.queue).await?;
        }
        let doubtful = |item: &Item| item.incoming.fingerprint.filter(|_| item.redelivered);
        let twins = match &items.iter().filter_map(doubtful).collect::<Vec<_>>()[..] {
            [] => HashMap::new(),
            fingerprints => {
                let ids = Vec::from_iter(items.iter().map(|item| item.incoming.command.id.as_str()));
                queue::recent_twins(db, &self.queue, fingerprints, &ids, self.subscribed.own_from()).await?
            }
        };
        let (mut accepted, mut refused) = (Vec::new(), Vec::new());
        for item in items {
            match doubtful(item).and_then(|fingerprint| twins.get(&fingerprint)) {
                Some(twin) => refused.push(set_aside::possible_duplicate(&item.incoming.command, twin)),
                None => accepted.push(item),
            }
        }
        let incoming = scopes::separate(db, accepted.iter().map(|item| &item.incoming).collect()).await?;
        let incoming = Vec::from_iter(incoming.iter().map(AsRef::as_ref));
        let recording = self.recorder.record(db, &self.queue, &incoming, refused, Endings::default()).await?;
        if !self.takes_alone(&recording) {
            notify::runnable(db, &recording.runnable).await?;
        }
        // A replay keeps the number that its command had.
        let taken = accepted.iter().zip(&recording.queued).filter_map(|(Item { incoming, redelivered }, seq)| {
            let seq = seq.filter(|_| !incoming.is_heavy && incoming.command.failure_token.is_none())?;
            Some(Taken { seq, has_id: incoming.fingerprint.is_none(), redelivered: *redelivered })
        });
        let taken = taken.collect();
        Ok((recording, taken))
    }

    fn committed(&self, _: Vec<Item>, (recording, taken): Self::Written) {
        self.subscribed.note(&taken);
        self.recorder.committed(&self.queue, recording);
    }

    async fn set_aside(
        &self,
        identity: &Identity,
        db: &mut Db,
        queue: &str,
        messages: &[(Message, Cause)],
    ) -> Result<()> {
        let format = self.mapping.as_ref().map(|mapping| mapping.format).unwrap_or_default();
        set_aside::keep(db, identity, queue, messages, |_| format).await
    }

    fn subscribed(&self) {
        self.subscribed.reset();
    }

    async fn stopping(&self, subscription: &Subscription) {
        self.subscribed.hand_over(&self.store, &self.queue, subscription).await;
    }

    fn nacked(&self, count: usize) {
        self.pool.iter().for_each(|pool| _ = pool.nacks.inc_by(count as u64));
        tracing::debug!(event = "heavy.nacked", queue = self.queue, count, "the pool is full; pausing");
    }

    async fn room(&self) {
        if let Some(pool) = &self.pool {
            pool.half_empty().await;
        }
    }
}
