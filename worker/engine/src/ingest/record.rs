//! Records commands: those from a queue, and those that handlers send to their own fleet.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ackwell_messages::{
    Message,
    command::Command,
    failure::{self, Cause},
    text,
    time::Due,
};
use ackwell_store::{
    Db, Result,
    outbox::{self, Entry, Purpose},
    queue::{self, Arrival, Endings, Group, Recorded, Routing, Seq},
};
use chrono::Utc;
use prometheus_client::metrics::counter::Counter;
use uuid::Uuid;

use super::set_aside;
use crate::{
    base::{Identity, Signals},
    handler::Registry,
};

pub(crate) struct Recorder {
    pub registry: Arc<Registry>,
    pub identity: Arc<Identity>,
    pub signals: Arc<Signals>,
    pub duplicates: Counter,
}

#[derive(Clone)]
pub(crate) struct Incoming {
    pub command: Command,
    /// For a message with no id.
    pub fingerprint: Option<Uuid>,
    /// Whether it came from the heavy queue.
    pub is_heavy: bool,
    /// Whether it counts against this worker's pool.
    pub is_pooled: bool,
    /// The bytes that a run needs to decompress it for its handler.
    pub expansion: usize,
}

/// What became of a batch. Give it to [`Recorder::committed`].
#[derive(Default)]
pub(crate) struct Recording {
    /// For each command, its number if it has joined the queue.
    pub queued: Vec<Option<Seq>>,
    /// The caller tells the other workers of these.
    pub runnable: Vec<Group>,
    has_times: bool,
    duplicates: u64,
    /// How many were set aside, and why the first of them.
    set_aside: Option<(usize, String)>,
}

impl Recorder {
    /// Records the commands in order. Those that cannot be recorded become failures, as do those in `refused`.
    pub async fn record(
        &self,
        db: &mut Db,
        queue: &str,
        incoming: &[&Incoming],
        mut refused: Vec<(Message, Cause)>,
        endings: Endings<'_>,
    ) -> Result<Recording> {
        let routings = self.routings(db, incoming).await?;
        let routed: Vec<_> = incoming.iter().map(|one| self.route(one, &routings)).collect();
        let ids = || Vec::from_iter(incoming.iter().map(|one| one.command.id.as_str()));
        let any_cause = routed.iter().any(|(_, cause)| cause.is_some());
        let is_known = if any_cause { queue::are_recorded(db, &ids()).await? } else { Vec::new() };
        let (mut indexes, mut arrivals) = (Vec::new(), Vec::new());
        for (index, (arrival, cause)) in routed.into_iter().enumerate() {
            // A copy of a command that was recorded under an older registration is only a duplicate.
            match cause.filter(|_| !is_known[index] || arrival.command.failure_token.is_some()) {
                Some(cause) => refused.push((arrival.command.message.clone(), cause)),
                None => {
                    indexes.push(index);
                    arrivals.push(arrival);
                }
            }
        }
        let unknown = arrivals.iter().filter(|one| !one.routed);
        let unknown: Vec<_> = unknown.map(|one| (one.command_type, one.command.types.len() > 1)).collect();
        if !unknown.is_empty() {
            queue::note_types(db, &unknown).await?;
        }
        let queue::Recording { recorded, runnable } = queue::record(db, queue, &arrivals, endings).await?;

        let has_times = incoming.iter().any(|one| one.command.due != Due::Now || one.command.flow.expiry.is_some());
        let mut recording =
            Recording { queued: vec![None; incoming.len()], runnable, has_times, ..Recording::default() };
        let mut outgoing = Vec::new();
        for (index, recorded) in indexes.into_iter().zip(recorded) {
            let command = &incoming[index].command;
            match recorded {
                Recorded::Queued(seq) => recording.queued[index] = Some(seq),
                Recorded::Duplicate { handled } => {
                    recording.duplicates += 1;
                    // Whoever replayed it still waits to hear that it worked.
                    let reply = failure::acknowledgement(&command.message, Utc::now()).filter(|_| handled);
                    outgoing.extend(reply.map(|reply| Entry::new(reply, Purpose::Message)));
                }
                Recorded::OtherType(other) => refused.push(set_aside::taken_id(command, Some(&other))),
                Recorded::OtherBody => refused.push(set_aside::taken_id(command, None)),
            }
        }
        recording.set_aside = refused.first().map(|(_, cause)| (refused.len(), text::printable(&cause.message).into()));
        outbox::add(db, &outgoing).await?;
        set_aside::keep(db, &self.identity, queue, &refused, Message::envelope).await?;
        Ok(recording)
    }

    pub fn committed(&self, queue: &str, recording: Recording) {
        self.duplicates.inc_by(recording.duplicates);
        if let Some((count, cause)) = recording.set_aside {
            tracing::warn!(event = "message.invalid", queue, count, cause, "stored as failures");
        }
        self.signals.runnable.add(recording.runnable);
        // A look finds out when commands fall due or expire.
        if recording.has_times {
            self.signals.look.ring_in(Duration::ZERO);
        }
    }

    /// The newest registrations of the commands' types. They may be a newer worker's, and differ from this one's own.
    async fn routings(&self, db: &mut Db, incoming: &[&Incoming]) -> Result<HashMap<String, Routing>> {
        let mut names: Vec<&str> = incoming.iter().flat_map(|one| &one.command.types).map(String::as_str).collect();
        names.sort_unstable();
        names.dedup();
        if incoming.iter().any(|one| self.registry.first_of(&one.command.types).is_none()) {
            queue::hold_registrations(db).await?;
        }
        let registered = queue::routings(db, &names).await?;
        // After a failover or a restore, the database may have forgotten this worker's own.
        let own = names.iter().filter_map(|name| Some(self.registry.named(name)?.routing()));
        Ok(own.chain(registered).map(|routing| (routing.name.clone(), routing)).collect())
    }

    /// A command has the first of its types that the fleet knows. With a cause, its aggregate or tenant is unknown.
    fn route<'a>(
        &self,
        incoming: &'a Incoming,
        routings: &'a HashMap<String, Routing>,
    ) -> (Arrival<'a>, Option<Cause>) {
        let command = &incoming.command;
        let routing = command.types.iter().find_map(|name| routings.get(name));
        let command_type = routing.map_or(&command.types[0], |routing| &routing.name);
        let heavy = incoming.is_heavy || routing.is_some_and(|routing| routing.heavy);
        let aggregate = command.aggregate_by(routing.and_then(|routing| routing.aggregate_pointer.as_deref()), heavy);
        let tenant = || command.tenant_by(routing.and_then(|routing| routing.tenant_pointer.as_deref()));
        let ((aggregate, tenant), cause) = match aggregate.and_then(|aggregate| Ok((aggregate, tenant()?))) {
            Ok(found) => (found, None),
            Err(cause) => ((None, None), Some(cause)),
        };
        let arrival = Arrival {
            command,
            command_type,
            type_key: self.registry.named(command_type).map_or_else(|| text::short_key(command_type), |own| own.key),
            aggregate,
            tenant,
            priority: command.flow.priority_by(routing.and_then(|routing| routing.priority)),
            fingerprint: incoming.fingerprint,
            heavy,
            routed: routing.is_some(),
            expansion: incoming.expansion,
            pool: incoming.is_pooled.then_some(self.identity.id),
        };
        (arrival, cause)
    }
}
