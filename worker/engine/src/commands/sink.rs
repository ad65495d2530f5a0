//! Records what arrives on the commands queue and the heavy queue.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use ackwell_amqp::Subscription;
use ackwell_messages::{
    Message,
    command::{Command, Due},
    failure::{self, Cause},
    names, text,
};
use ackwell_store::{
    Db, Result,
    commands::{self, Arrival, Claim, LeaseId, Queued, Recorded, Routing},
    notify::{self, Topic},
    outbox::{self, Entry, Purpose},
};
use chrono::Utc;
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    engine::Engine,
    lane::Lane,
    pool::Place,
    set_aside,
    twins::{Subscribed, Taken},
};
use crate::ingest::{Decoded, Sink};

/// A heavy command that has come back this often goes to the store. Its queue may be one that someone else declared,
/// from which RabbitMQ 4 drops a message after twenty.
const MAX_DELIVERIES: i64 = 10;

pub(super) struct CommandSink {
    engine: Arc<Engine>,
    queue: String,
    heavy: bool,
    subscribed: Subscribed,
}

pub(super) struct Item {
    command: Command,
    /// For a message with no id.
    fingerprint: Option<Uuid>,
    redelivered: bool,
    /// For a heavy command that this worker can run now.
    place: Option<Place>,
}

pub(super) struct Written {
    began: Instant,
    /// By the index of the item.
    pooled: Vec<(usize, Claim)>,
    taken: Vec<Taken>,
    any_ordinary: bool,
    duplicates: u64,
    /// How many were set aside, and why the first of them.
    set_aside: Option<(usize, String)>,
}

/// A message that is not recorded, in the form in which it goes to the error queue.
type SetAside = (Message, Cause);

impl CommandSink {
    pub fn new(engine: Arc<Engine>, queue: &str, heavy: bool) -> Self {
        Self { engine, queue: queue.to_owned(), heavy, subscribed: Subscribed::default() }
    }

    /// The newest registrations of the items' types. They may be a newer worker's, and differ from this one's own.
    async fn routings(&self, db: &mut Db, items: &[Item]) -> Result<HashMap<String, Routing>> {
        let mut names: Vec<&str> = items.iter().flat_map(|item| &item.command.types).map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        let handlers = &self.engine.node.handlers.handlers;
        if !items.iter().all(|item| item.command.types.iter().any(|name| handlers.contains_key(name))) {
            commands::hold_registrations(db).await?;
        }
        let registered = commands::routings(db, &names).await?;
        // After a failover or a restore, the database may have forgotten this worker's own.
        let own = names.iter().filter_map(|name| self.engine.environment.sender.routings.get(*name)).cloned();
        Ok(own.chain(registered).map(|routing| (routing.name.clone(), routing)).collect())
    }

    /// A command has the first of its types that the fleet knows. With a cause, its aggregate is unknown.
    fn arrival<'a>(&self, item: &'a Item, routings: &'a HashMap<String, Routing>) -> (Arrival<'a>, Option<Cause>) {
        let Item { command, place, fingerprint, .. } = item;
        let routing = command.types.iter().find_map(|name| routings.get(name));
        let command_type = routing.map_or(&command.types[0], |routing| &routing.name);
        let own = self.engine.node.handlers.handlers.get(command_type);
        let heavy = self.heavy || routing.is_some_and(|routing| routing.heavy);
        let aggregate = command.aggregate_by(routing.and_then(|routing| routing.aggregate_pointer.as_deref()), heavy);
        let (aggregate, cause) = aggregate.map_or_else(|cause| (None, Some(cause)), |aggregate| (aggregate, None));
        let arrival = Arrival {
            command,
            command_type,
            type_key: own.map_or_else(|| text::short_key(command_type), |own| own.key),
            aggregate,
            fingerprint: *fingerprint,
            heavy,
            routed: routing.is_some(),
            pooled: place.is_some() && own.is_some(),
        };
        (arrival, cause)
    }

    /// Divides the items into those to record, each with its index, and those to set aside.
    async fn screen<'a>(
        &self,
        db: &mut Db,
        items: &'a [Item],
        routings: &'a HashMap<String, Routing>,
    ) -> Result<(Vec<(usize, Arrival<'a>)>, Vec<SetAside>)> {
        let arrivals: Vec<_> = items.iter().map(|item| self.arrival(item, routings)).collect();
        let ids = || items.iter().map(|item| item.command.id.as_str()).collect::<Vec<_>>();
        let any_cause = arrivals.iter().any(|(_, cause)| cause.is_some());
        let recorded = if any_cause { commands::are_recorded(db, &ids()).await? } else { Vec::new() };
        let doubtful = |item: &Item| item.fingerprint.filter(|_| item.redelivered);
        let twins = match &items.iter().filter_map(doubtful).collect::<Vec<_>>()[..] {
            [] => HashMap::new(),
            fingerprints => {
                commands::recent_twins(db, &self.queue, fingerprints, &ids(), self.subscribed.own_from()).await?
            }
        };
        let (mut accepted, mut aside) = (Vec::new(), Vec::new());
        for (index, (arrival, cause)) in arrivals.into_iter().enumerate() {
            let command = arrival.command;
            // A copy of a command that was recorded under an older registration is only a duplicate.
            let cause = cause.filter(|_| !recorded[index] || command.failure_token.is_some());
            match (doubtful(&items[index]).and_then(|fingerprint| twins.get(&fingerprint)), cause) {
                (Some(twin), _) => aside.push(set_aside::possible_duplicate(command, twin)),
                (None, Some(cause)) => aside.push((command.message.clone(), cause)),
                (None, None) => accepted.push((index, arrival)),
            }
        }
        Ok((accepted, aside))
    }
}

impl Sink for CommandSink {
    type Item = Item;
    type Written = Written;

    fn decode(&self, message: &Message, redelivered: bool) -> Decoded<Item> {
        let command = match Command::decode(message) {
            Ok(command) => command,
            Err(cause) => return Decoded::Invalid(cause),
        };
        let handler = || command.types.iter().find_map(|name| self.engine.node.handlers.handlers.get(name));
        let (runs_here, fingerprint) =
            (self.heavy && command.due == Due::Now && handler().is_some(), command.fingerprint());
        let mut place = None;
        if runs_here {
            let deliveries = message.headers.get(names::DELIVERY_COUNT).and_then(|count| count.integer());
            place = self.engine.pool.reserve(1).pop();
            // A message with no id would come back as a possible duplicate of an equal one, so it goes to the store.
            if place.is_none() && deliveries < Some(MAX_DELIVERIES) && fingerprint.is_none() {
                return Decoded::Full;
            }
            // The pool waits for its places before it stops, so this is asked after one was taken.
            place.take_if(|_| self.engine.node.stopping.is_cancelled());
        }
        Decoded::Item(Item { command, fingerprint, redelivered, place })
    }

    async fn write(&self, db: &mut Db, items: &[Item]) -> Result<Written> {
        let began = Instant::now();
        if !self.heavy {
            commands::lock_intake(db).await?;
        }
        let routings = self.routings(db, items).await?;
        let (accepted, mut aside) = self.screen(db, items, &routings).await?;
        let (indexes, arrivals): (Vec<usize>, Vec<Arrival>) = accepted.into_iter().unzip();
        let unknown = arrivals.iter().filter(|one| !one.routed);
        let unknown: Vec<_> = unknown.map(|one| (one.command_type, one.command.types.len() > 1)).collect();
        if !unknown.is_empty() {
            commands::note_types(db, &unknown).await?;
        }
        let recording = commands::record(db, self.engine.holder(), &self.queue, &arrivals).await?;

        // A notification makes every worker claim, which delays the one claim that a lone command needs.
        let takes_it = matches!(&arrivals[..], [only] if !only.heavy && self.engine.can_take(only.type_key))
            && self.engine.is_idle.swap(false, Relaxed);
        let mut written = Written {
            began,
            pooled: Vec::new(),
            taken: Vec::new(),
            any_ordinary: false,
            duplicates: 0,
            set_aside: None,
        };
        let (mut any_heavy, mut outgoing) = (false, Vec::new());
        for (index, (arrival, recorded)) in indexes.into_iter().zip(arrivals.into_iter().zip(recording.recorded)) {
            let command = arrival.command;
            // A replay keeps the number that its command had.
            if let Recorded::Queued(seq) = recorded
                && !self.heavy
                && command.failure_token.is_none()
            {
                let Item { fingerprint, redelivered, .. } = items[index];
                written.taken.push(Taken { seq, has_id: fingerprint.is_none(), redelivered });
            }
            match (recorded, recording.epoch.filter(|_| arrival.pooled)) {
                (Recorded::Queued(seq), Some(epoch)) => {
                    let size = command.message.size();
                    let queued = Queued {
                        seq,
                        type_key: arrival.type_key,
                        id: command.id.clone(),
                        aggregate: arrival.aggregate,
                        queue: self.queue.clone(),
                        attempts: 0,
                        conflicts: 0,
                        crashes: 0,
                        unreachable_for: Duration::ZERO,
                        refused_ago: None,
                        size,
                        message: (size <= Queued::INLINE_BYTES).then(|| Box::new(command.message.clone())),
                    };
                    written
                        .pooled
                        .push((index, Claim { lease: LeaseId { seq, epoch }, lane: None, commands: vec![queued] }));
                }
                (Recorded::Queued(_), None) if arrival.heavy => any_heavy = true,
                (Recorded::Queued(_), None) => written.any_ordinary = true,
                (Recorded::Duplicate { handled }, _) => {
                    written.duplicates += 1;
                    // Whoever replayed it still waits to hear that it worked.
                    let word = failure::acknowledgement(&command.message, Utc::now()).filter(|_| handled);
                    outgoing.extend(word.map(|word| Entry::new(word, Purpose::Message)));
                }
                (Recorded::OtherType(other), _) => aside.push(set_aside::taken_id(command, Some(&other))),
                (Recorded::OtherBody, _) => aside.push(set_aside::taken_id(command, None)),
            }
        }
        written.set_aside = aside.first().map(|(_, cause)| (aside.len(), text::printable(&cause.message).into_owned()));
        let node = &self.engine.node;
        outgoing.extend(aside.into_iter().map(|(message, cause)| set_aside::copy(node, &self.queue, message, &cause)));
        outbox::add(db, &outgoing).await?;
        for (any, topic) in [(written.any_ordinary && !takes_it, Topic::Commands), (any_heavy, Topic::Heavy)] {
            if any {
                notify::send(db, topic).await?;
            }
        }
        Ok(written)
    }

    fn committed(&self, mut items: Vec<Item>, written: Written) {
        let engine = &self.engine;
        engine.node.metrics.duplicates.inc_by(written.duplicates);
        self.subscribed.note(&written.taken);
        if let Some((count, cause)) = &written.set_aside {
            tracing::warn!(event = "message.invalid", queue = self.queue, count, cause, "set aside as failures");
        }
        if written.any_ordinary {
            engine.news.tell();
        }
        // A look finds out when the delayed ones fall due.
        if items.iter().any(|item| item.command.due != Due::Now) {
            engine.alarm.ring_in(Duration::ZERO);
        }
        for (index, claim) in written.pooled {
            if let Some(place) = items[index].place.take() {
                engine.pool.add(Lane::new(engine.clone(), claim, written.began, None), place);
            }
        }
    }

    fn nacked(&self, count: usize) {
        self.engine.node.metrics.heavy_nacks.inc_by(count as u64);
        tracing::debug!(event = "heavy.nacked", queue = self.queue, count, "the pool is full; pausing");
    }

    fn subscribed(&self) {
        self.subscribed.reset();
    }

    async fn stopping(&self, subscription: &Subscription) {
        self.subscribed.hand_over(&self.engine.node, subscription).await;
    }

    async fn room(&self) {
        self.engine.pool.half_empty().await;
    }
}
