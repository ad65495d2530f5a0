//! Puts replays in the outbox, in the transaction that has their failures locked, so that each is sent once.

use ackwell_messages::{
    Message, Outgoing, Route,
    command::{Command, aggregate_at},
    failure::{
        Status,
        replay::{self, Edit, EditError},
    },
    names,
};
use ackwell_store::{
    Db, Result,
    bulk::Handled,
    failures::{
        self, Record, Stored,
        replays::{self, Replay, ReplayOutcome},
    },
    fleet,
    outbox::{self, Entry, Purpose},
    queue,
};
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    events::{self, Resolution},
    feature::Failures,
};

/// Replays each failure as it was, in this order. `places` has each one's job and position.
pub(super) async fn unchanged(
    feature: &Failures,
    db: &mut Db,
    actor: &str,
    mut records: Vec<Record>,
    places: &[Option<(Uuid, i64)>],
    queue: Option<&str>,
) -> Result<Vec<Handled>> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    let (now, sender) = (fleet::now(db).await?, Sender::new(feature, db).await?);
    let mut latest = failures::latest_attempts(db, &records.iter().collect::<Vec<_>>(), true).await?;
    let (mut handled, mut replays, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    let (mut refused, mut events) = (Vec::new(), Vec::new());
    for (record, place) in records.iter_mut().zip(places) {
        let failed = latest.remove(&record.id).ok_or(sqlx::Error::RowNotFound)?;
        let mut replay = new_replay(record, actor, now);
        (replay.job_id, replay.job_position) = place.unzip();
        match destination(feature, &failed, queue) {
            Ok(route) => {
                let outgoing = sender.marks(&replay, &route, &failed).unchanged(&failed.message, route);
                entries.push(sender.routed(issue(record, &mut replay, outgoing), &failed));
                handled.push(Handled::sent(replay.id));
                events.extend((record.status == Status::Resolved).then(|| record.clone()));
            }
            Err(reason) => {
                handled.push(Handled::failed(&reason));
                (record.status, record.replay_id, record.problem) = (Status::Unresolved, None, Some(reason.clone()));
                (replay.outcome, replay.reason, replay.settled_at) =
                    (ReplayOutcome::Undeliverable, Some(reason), Some(now));
                refused.push(record.clone());
            }
        }
        replays.push(replay);
    }
    failures::save(db, &records).await?;
    replays::add(db, &replays).await?;
    send(feature, db, entries).await?;
    super::actions::release_holds(db, &events).await?;
    events::undeliverable(db, &refused).await?;
    events::resolved(feature, db, &events, Resolution::Replay).await?;
    Ok(handled)
}

/// Why an edit was not sent.
#[derive(Debug, thiserror::Error)]
pub(super) enum EditRefusal {
    #[error("only an unresolved failure can be edited, and this one is {}", .0.name())]
    NotUnresolved(Status),
    #[error(transparent)]
    Invalid(EditError),
    #[error("{0}")]
    NoDestination(String),
}

/// Sends an edit in the place of a locked failure, and returns its message id.
pub(super) async fn edited(
    feature: &Failures,
    db: &mut Db,
    actor: &str,
    mut record: Record,
    edit: &Edit,
    queue: Option<&str>,
) -> Result<Result<Uuid, EditRefusal>> {
    if record.status != Status::Unresolved {
        return Ok(Err(EditRefusal::NotUnresolved(record.status)));
    }
    let mut latest = failures::latest_attempts(db, &[&record], true).await?;
    let failed = latest.remove(&record.id).ok_or(sqlx::Error::RowNotFound)?;
    let mut replay = Replay { edited: true, ..new_replay(&record, actor, fleet::now(db).await?) };
    let sender = Sender::new(feature, db).await?;
    let outgoing = destination(feature, &failed, queue).map_err(EditRefusal::NoDestination).and_then(|route| {
        sender.marks(&replay, &route, &failed).edited(&failed.message, edit, route).map_err(EditRefusal::Invalid)
    });
    let entry = match outgoing {
        Ok(outgoing) => sender.routed(issue(&mut record, &mut replay, outgoing), &failed),
        Err(refusal) => return Ok(Err(refusal)),
    };
    let comes_back = sender.runs_commands(&entry.outgoing.route, &failed.message);
    let (id, records) = (replay.id, [Record { edited_as: Some(replay.id), ..record }]);
    failures::save(db, &records).await?;
    if !comes_back {
        super::actions::release_holds(db, &records).await?;
    }
    replays::add(db, &[replay]).await?;
    send(feature, db, vec![entry]).await?;
    events::resolved(feature, db, &records, Resolution::Edit).await?;
    Ok(Ok(id))
}

fn new_replay(record: &Record, actor: &str, now: DateTime<Utc>) -> Replay {
    Replay {
        id: Uuid::now_v7(),
        failure_id: record.id,
        requested_at: now,
        settled_at: None,
        job_id: None,
        job_position: None,
        after_attempts: record.attempts,
        edited: false,
        outcome: ReplayOutcome::Pending,
        actor: actor.to_owned(),
        exchange: String::new(),
        routing_key: String::new(),
        reason: None,
    }
}

/// What replays need to know of the fleet that sends them.
struct Sender<'a> {
    feature: &'a Failures,
    failures_queue: String,
    reads_error_queue: bool,
}

impl<'a> Sender<'a> {
    async fn new(feature: &'a Failures, db: &mut Db) -> Result<Self> {
        Ok(Self {
            feature,
            failures_queue: feature.queues.failures(),
            reads_error_queue: feature.reads_error_queue(db).await?,
        })
    }

    /// Whether the message becomes a command of this fleet if it is sent there.
    fn runs_commands(&self, route: &Route, message: &Message) -> bool {
        let queues = &self.feature.queues;
        route.queue_name().is_some_and(|queue| [&queues.commands, &queues.heavy].contains(&queue))
            || is_to_its_source(route, message)
    }

    /// Other endpoints are sure to be allowed to publish to the error queue, so they answer there if the fleet reads it.
    fn marks(&self, replay: &Replay, route: &Route, failed: &Stored) -> replay::Replay<'_> {
        let is_shared = self.reads_error_queue && !self.runs_commands(route, &failed.message);
        let error_queue = if is_shared { &self.feature.queues.error } else { &self.failures_queue };
        replay::Replay {
            id: replay.id,
            failure: replay.failure_id,
            error_queue,
            user: self.feature.broker_user.as_deref(),
        }
    }

    /// The fleet's own queues take no notice of a routing key.
    fn routed(&self, mut entry: Entry, failed: &Stored) -> Entry {
        if !self.runs_commands(&entry.outgoing.route, &failed.message) {
            let exchange = ackwell_amqp::replay_exchange(&self.feature.fleet);
            replay::keep_routing_key(&mut entry.outgoing, &failed.message, &exchange);
        }
        entry
    }
}

/// Notes on a failure and its replay that this message is on its way, and gives the entry for the outbox.
fn issue(record: &mut Record, replay: &mut Replay, outgoing: Outgoing) -> Entry {
    // No acknowledgement comes for a message that does not name its failure, so that is resolved by sending it.
    (record.status, replay.outcome) = match outgoing.message.headers.get(names::UNIQUE_MESSAGE_ID) {
        Some(_) => (Status::RetryIssued, ReplayOutcome::Pending),
        None => (Status::Resolved, ReplayOutcome::Sent),
    };
    (record.replay_id, record.problem) = (Some(replay.id), None);
    Route { exchange: replay.exchange, routing_key: replay.routing_key, .. } = outgoing.route.clone();
    Entry::new(outgoing, Purpose::Replay(replay.id))
}

/// Adds replays to the outbox, each in the order of its aggregate. That is the one in its header or, for a command of
/// this fleet, the one that ingestion will find in its body.
async fn send(feature: &Failures, db: &mut Db, entries: Vec<Entry>) -> Result<()> {
    let own = Route::queue(&feature.queues.commands);
    let command = |Entry { outgoing: Outgoing { route, message }, .. }: &Entry| {
        (*route == own || is_to_its_source(route, message)).then(|| Command::decode(message).ok())
    };
    let commands: Vec<_> = entries.iter().map(|entry| command(entry).flatten()).collect();
    let types: Vec<_> = commands.iter().flatten().flat_map(|command| &command.types).map(String::as_str).collect();
    let routings = queue::routings(db, &types).await?;
    let pointed_at = |command: &Command| {
        let routing = command.types.iter().find_map(|name| routings.iter().find(|routing| routing.name == *name))?;
        let pointer = routing.aggregate_pointer.as_ref()?;
        aggregate_at(&command.message.payload().ok()?, pointer).ok()?
    };
    let in_order = |(entry, command): (Entry, &Option<Command>)| {
        let aggregate = match command {
            Some(command) => command.aggregate.clone().or_else(|| pointed_at(command)),
            None => entry.outgoing.message.headers.text(names::AGGREGATE).map(String::from),
        };
        match aggregate {
            Some(aggregate) => entry.in_order_of(&aggregate),
            None => entry,
        }
    };
    let entries: Vec<_> = entries.into_iter().zip(&commands).map(in_order).collect();
    outbox::add(db, &entries).await
}

fn is_to_its_source(route: &Route, message: &Message) -> bool {
    route.queue_name().is_some_and(|queue| message.source().as_deref() == Some(queue))
}

fn destination(feature: &Failures, failed: &Stored, queue: Option<&str>) -> Result<Route, String> {
    let route = queue.map(Route::queue).or_else(|| replay::origin(&failed.message, &failed.source));
    let route = route.ok_or("the message does not say where it failed: replay it to a named queue")?;
    if route.exchange.is_empty() && feature.is_error_queue(&route.routing_key) {
        return Err(format!("`{}` is an error queue: replay it to another queue", route.routing_key));
    }
    Ok(route)
}
