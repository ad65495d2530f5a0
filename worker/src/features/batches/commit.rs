//! Writes the batches that handlers start, and the members that they add.

use std::collections::HashMap;

use ackwell_engine::handler::{Conflict, Note, Participant, Problem, Written};
use ackwell_messages::{Message, Outgoing, Route, failure::Cause, time::Due};
use ackwell_store::{
    Db, Result,
    batches::{self, NewBatch, NewMember},
    outbox::{Entry, Purpose},
};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The participant whose notes are [`Addition`]s.
pub(crate) const PARTICIPANT: &str = "batches";

pub(crate) const MAX_MEMBERS: i64 = 1_000_000;

/// Members for a batch.
#[derive(Serialize, Deserialize)]
pub(crate) struct Addition {
    pub id: String,
    /// Set if the batch is new.
    pub start: Option<Start>,
    pub members: Vec<Member>,
    /// Whether `ackwell.complete` has checked it, and has created the batch if that is new. It cannot be refused then.
    pub is_admitted: bool,
}

/// Marks a run whose [`Addition`] is admitted.
pub(super) struct Admitted;

#[derive(Serialize, Deserialize)]
pub(crate) struct Start {
    pub parent_id: String,
    pub then: Option<Callback>,
    pub on_failure: Option<Callback>,
}

/// A member, and its command's id and type.
#[derive(Serialize, Deserialize)]
pub(crate) struct Member(pub Uuid, pub String, pub String);

/// A message that is ready to be sent. It is stored as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Callback {
    exchange: String,
    routing_key: String,
    pub message: Message,
    due: Due,
}

impl From<Entry> for Callback {
    fn from(Entry { outgoing: Outgoing { route, message }, due, .. }: Entry) -> Self {
        Self { exchange: route.exchange, routing_key: route.routing_key, message, due }
    }
}

impl From<Callback> for Entry {
    fn from(Callback { exchange, routing_key, message, due }: Callback) -> Self {
        let route = if exchange.is_empty() { Route::queue(routing_key) } else { Route::event(exchange, routing_key) };
        Self { due, ..Self::new(Outgoing { route, message }, Purpose::Message) }
    }
}

/// Why an [`Addition`] cannot commit.
pub(crate) enum Refusal {
    IdInUse,
    NotOpen,
    TooLarge,
}

impl Refusal {
    pub fn cause(self, id: &str) -> Cause {
        let (kind, problem) = match self {
            Self::IdInUse => ("Ackwell.BatchIdInUse", "exists already. Give each batch an id of its own".into()),
            Self::NotOpen => ("Ackwell.BatchNotFound", "has completed or expired, so it takes no more members".into()),
            Self::TooLarge => ("Ackwell.BatchTooLarge", format!("would have more than {MAX_MEMBERS} members")),
        };
        Cause::new(kind, format!("the batch `{id}` {problem}"))
    }
}

pub(super) struct Commit;

impl Participant for Commit {
    fn name(&self) -> &'static str {
        PARTICIPANT
    }

    fn can_refuse(&self) -> bool {
        true
    }

    fn write<'a>(&'a self, db: &'a mut Db, notes: &'a [&'a Note]) -> BoxFuture<'a, Result<Written>> {
        Box::pin(write(db, notes))
    }
}

async fn write(db: &mut Db, notes: &[&Note]) -> Result<Written> {
    let additions: Vec<Addition> = notes.iter().map(|note| note.read()).collect::<Result<_>>()?;
    let created = create(db, &additions).await?;
    let mut open = batches::open(db, &Vec::from_iter(additions.iter().map(|addition| addition.id.as_str()))).await?;
    let (mut refused, mut numbers, mut members) = (Vec::new(), Vec::new(), Vec::new());
    for (index, Addition { id, members: added, is_admitted, .. }) in additions.iter().enumerate() {
        let refusal = match open.get_mut(id) {
            _ if created.get(&index) == Some(&Some(false)) => Refusal::IdInUse,
            _ if created.get(&index) == Some(&None) => {
                let note = format!("an open transaction is starting the batch `{id}`");
                refused.push((index, Problem::Conflict(Conflict { note, stream: None })));
                continue;
            }
            None if *is_admitted => continue,
            None => Refusal::NotOpen,
            Some(batch) if !is_admitted && batch.total + added.len() as i64 > MAX_MEMBERS => Refusal::TooLarge,
            Some(batch) => {
                batch.total += added.len() as i64;
                numbers.push(batch.number);
                members.extend(added.iter().map(|Member(member, command_id, command_type)| NewMember {
                    batch: batch.number,
                    member: *member,
                    command_id,
                    command_type,
                }));
                continue;
            }
        };
        refused.push((index, Problem::GaveUp(refusal.cause(id))));
    }
    if refused.is_empty() {
        batches::add_members(db, &numbers, &members).await?;
    }
    Ok(Written { refused, recalled: Vec::new() })
}

/// Returns what [`batches::create`] says of each addition that starts a batch, by its index.
async fn create(db: &mut Db, additions: &[Addition]) -> Result<HashMap<usize, Option<bool>>> {
    let json = |callback: &Option<Callback>| callback.as_ref().map(|it| serde_json::to_string(it).expect("it is JSON"));
    let mut starts =
        Vec::from_iter((0..).zip(additions).filter_map(|(index, it)| Some((index, it, it.start.as_ref()?))));
    // Two transactions that take the same ids must take them in the same order.
    starts.sort_by_key(|(_, addition, _)| &addition.id);
    let new = Vec::from_iter(starts.iter().map(|(_, addition, start)| NewBatch {
        id: &addition.id,
        parent_id: &start.parent_id,
        then_callback: json(&start.then),
        failure_callback: json(&start.on_failure),
        is_reserved: addition.is_admitted,
    }));
    Ok(starts.iter().map(|(index, ..)| *index).zip(batches::create(db, &new).await?).collect())
}
