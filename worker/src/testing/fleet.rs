//! What a fleet keeps in its database, in memory: the commands that wait, sagas, batches, schedules and the time.

use std::collections::HashMap;

use ackwell_engine::handler::{Effects, Envelope, IfRejected, Note, Policy, Problem, Sender};
use ackwell_messages::{
    Outgoing, Route,
    failure::Cause,
    sagas::{self, Handled},
};
use ackwell_store::outbox::{Entry, Purpose};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{
    Outcome,
    batches::{Batches, End},
    queue::{Arrival, Origin, Queue},
    sagas::Sagas,
};
use crate::features::{self, schedules::Declared};

type Tick = (DateTime<Utc>, Envelope);

pub(super) struct Fleet {
    pub now: DateTime<Utc>,
    pub queue: Queue,
    pub sagas: Sagas,
    pub batches: Batches,
    /// The messages for other queues, and the commands that have no handler here.
    pub undeliverable: Vec<Entry>,
    sender: Sender,
    /// Each with its next tick.
    schedules: Vec<(Declared, Option<Tick>)>,
    known: HashMap<String, Known>,
}

/// The command that has an id.
struct Known {
    command_type: String,
    body: Bytes,
    member: Option<Uuid>,
    /// Set once it has completed.
    end: Option<End>,
}

impl Known {
    fn of(Arrival { command, .. }: &Arrival) -> Self {
        let (body, member) = (command.message.body.clone(), command.message.batch_member());
        Self { command_type: command.types[0].clone(), body, member, end: None }
    }
}

impl Fleet {
    pub fn new(sender: Sender, schedules: Vec<Declared>) -> Self {
        let mut fleet = Self {
            now: DateTime::UNIX_EPOCH,
            queue: Queue::default(),
            sagas: Sagas::default(),
            batches: Batches::default(),
            undeliverable: Vec::new(),
            sender,
            schedules: schedules.into_iter().map(|schedule| (schedule, None)).collect(),
            known: HashMap::new(),
        };
        fleet.start_at(Utc::now());
        fleet
    }

    pub fn start_at(&mut self, time: DateTime<Utc>) {
        self.now = time;
        for (schedule, next) in &mut self.schedules {
            *next = schedule.tick_after(time);
        }
    }

    /// Commits a run that has completed. Its batches have been [checked](Batches::check).
    pub fn complete(&mut self, arrival: &Arrival, result: Option<&str>, effects: &Effects) {
        let end = End::Completed(result.map(str::to_owned));
        let known = self.known.entry(arrival.command.id.clone()).or_insert_with(|| Known::of(arrival));
        known.end = Some(end.clone());
        self.write(&effects.notes);
        for (key, _) in &effects.canceled_keys {
            if let Some(canceled) = self.queue.cancel(*key) {
                self.cancel(&canceled, "Handler");
            }
        }
        effects.outgoing.iter().for_each(|entry| self.send(entry));
        self.batches.end(arrival.command.message.batch_member(), end);
    }

    fn write(&mut self, notes: &[Note]) {
        self.batches.write(notes);
        for note in notes.iter().filter(|note| note.participant() == features::sagas::PARTICIPANT) {
            self.write_saga(&note.read().expect("a run has just written it"));
        }
    }

    pub fn write_saga(&mut self, handled: &Handled) {
        let aggregate = sagas::aggregate(&handled.saga.saga_type, &handled.saga.key);
        self.sagas.write(&aggregate, handled, self.now);
        if handled.outcome == sagas::Outcome::Started {
            self.queue.recall(&aggregate);
        }
    }

    /// Decides what follows a run that has not completed. As the kit retries nothing, any failure is one for good.
    pub fn conclude(
        &mut self,
        arrival: &Arrival,
        problem: Problem,
        if_rejected: Option<&IfRejected>,
        policy: &Policy,
    ) -> Outcome {
        if let Problem::TooEarly(wait, _) = problem
            && !wait.is_zero()
            && arrival.origin != Origin::Parked
        {
            let aggregate = arrival.command.aggregate_by(policy.aggregate.as_deref(), false).ok().flatten();
            let parked = Arrival { origin: Origin::Parked, ..arrival.clone() };
            self.queue.postpone(parked, wait, aggregate, &self.sender, self.now);
            return Outcome::WaitsForSaga;
        }
        let outcome = Outcome::of(problem);
        if let (Outcome::Rejected(_), Some(IfRejected(note))) = (&outcome, if_rejected) {
            self.write(std::slice::from_ref(note));
        }
        match &outcome {
            Outcome::Later(wait) | Outcome::Throttled(wait) if arrival.origin != Origin::Test => {
                let wait = wait.unwrap_or(policy.retry_delay);
                self.queue.postpone(arrival.clone(), wait, None, &self.sender, self.now);
            }
            Outcome::Failed(why)
            | Outcome::GaveUp(why)
            | Outcome::Rejected(why)
            | Outcome::Conflict(why)
            | Outcome::Unavailable(why) => {
                self.batches.end(arrival.command.message.batch_member(), End::Failed(why.clone()));
            }
            Outcome::Later(_) | Outcome::Throttled(_) => {}
            Outcome::Completed | Outcome::Canceled | Outcome::WaitsForSaga => unreachable!("no problem ends so"),
        }
        outcome
    }

    /// `because` is what the API shows as `canceled_because`.
    pub fn cancel(&mut self, arrival: &Arrival, because: &str) {
        self.batches.end(arrival.command.message.batch_member(), End::Failed(format!("it was canceled: {because}")));
    }

    /// Call it after each change, as a batch may have ended by it.
    pub fn send_callbacks(&mut self) {
        // A callback can replace a member by its key, and so bring on another callback.
        while let Some(callback) = self.batches.take_callback() {
            self.send(&callback);
        }
    }

    fn send(&mut self, entry: &Entry) {
        let queue = entry.outgoing.route.queue_name();
        if ![Some(&self.sender.commands_queue), Some(&self.sender.heavy_queue)].contains(&queue) {
            return self.undeliverable.push(entry.clone());
        }
        let mut arrival = Arrival::new(entry, &self.sender, Origin::Fleet);
        let (id, new) = (arrival.command.id.clone(), Known::of(&arrival));
        match self.known.get(&id) {
            None => _ = self.known.insert(id, new),
            Some(old) if (&old.command_type, &old.body) == (&new.command_type, &new.body) => {
                return self.batches.end_duplicate(new.member, old.member, old.end.clone());
            }
            Some(_) => {
                let problem = format!("its id `{id}` belongs to a command with another type or body");
                arrival.refusal = Some(Cause::new("Ackwell.DuplicateId", problem));
                arrival.command.flow.key = None;
            }
        }
        if let Some(replaced) = self.queue.record(arrival, &self.sender, self.now) {
            self.cancel(&replaced, "Replaced");
        }
    }

    /// The next command that is due. Those in front of it that have expired are canceled.
    pub fn take_due(&mut self) -> Option<Arrival> {
        loop {
            let arrival = self.queue.take_due(self.now)?;
            if arrival.expires_at.is_none_or(|at| at > self.now) {
                return Some(arrival);
            }
            self.cancel(&arrival, "Expired");
            self.send_callbacks();
        }
    }

    /// Moves the clock to the next time at which something is due, or else to `until`. Returns whether something is.
    pub fn move_on(&mut self, until: DateTime<Utc>) -> bool {
        let ticks = self.schedules.iter().filter_map(|(_, next)| Some(next.as_ref()?.0));
        let next = ticks.chain(self.queue.next_due()).chain(self.sagas.next_due()).min().filter(|next| *next <= until);
        self.now = self.now.max(next.unwrap_or(until));
        self.send_due();
        next.is_some()
    }

    /// Turns the timeouts and ticks that are due into commands.
    fn send_due(&mut self) {
        let route = Route::queue(&self.sender.commands_queue);
        let entry = |message| Entry::new(Outgoing { route: route.clone(), message }, Purpose::Message);
        let mut due = Vec::from_iter(self.sagas.take_due(self.now).into_iter().map(entry));
        for (schedule, next) in &mut self.schedules {
            if let Some((tick, message)) = next.take_if(|(tick, _)| *tick <= self.now) {
                due.push(self.sender.seal(message, &[], None).expect("the schedule has been checked"));
                *next = schedule.tick_after(tick);
            }
        }
        due.iter().for_each(|entry| self.send(entry));
        self.send_callbacks();
    }
}
