//! Sagas in memory, and what a test can see and set of them.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_engine::base::{lock, metrics::Counters};
use ackwell_messages::{
    Message,
    sagas::{self, Armed, Changes, Event, Handled, NewTimeout, Outcome, SagaName, State, Timers},
    text,
    time::Due,
};
use ackwell_store::sagas::Found;
use chrono::{DateTime, Utc};
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    TestWorker,
    finished::decoded,
    fleet::Fleet,
    queue::{Arrival, Origin},
};
use crate::{
    Envelope, Saga,
    features::sagas::{Runtime, load},
};

/// A saga, as its last run has left it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredSaga<S> {
    /// Its id.
    pub id: Uuid,
    /// Its state, upgraded to the current version.
    pub state: S,
    /// Whether it has completed.
    pub is_completed: bool,
    /// Its pending timeouts, by due time.
    pub timeouts: Vec<PendingTimeout>,
}

/// A timeout that has not been handled yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PendingTimeout {
    /// Its name within its saga.
    pub name: String,
    /// The type of its message.
    pub message_type: String,
    /// When it is due, on the test's clock.
    pub due_time: DateTime<Utc>,
    /// How far the clock has to move until then.
    pub due_in: Duration,
    /// The body of its message.
    pub body: Vec<u8>,
}

impl PendingTimeout {
    /// The body, read as JSON.
    ///
    /// # Panics
    /// If the body is not a `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        decoded(&self.body, "the body")
    }
}

impl TestWorker {
    /// The newest saga with this key, if one has started.
    ///
    /// # Panics
    /// If its state cannot be read as an `S`.
    #[track_caller]
    pub fn saga<S: Saga>(&self, key: impl Display) -> Option<StoredSaga<S>> {
        let fleet = lock(&self.fleet);
        let saga = fleet.sagas.newest.get(&aggregate_of::<S>(&key))?;
        let pending = |Armed { timer, due_time, message }: &Armed| PendingTimeout {
            name: timer.name.clone(),
            message_type: timer.timeout_type.clone(),
            due_time: *due_time,
            due_in: (*due_time - fleet.now).to_std().unwrap_or_default(),
            body: message.body.to_vec(),
        };
        let armed = saga.timers.0.iter().map(|timer| &fleet.sagas.armed[&timer.trigger.id]);
        let mut timeouts = Vec::from_iter(armed.map(pending));
        timeouts.sort_by_key(|timeout| timeout.due_time);
        let state = load(&saga.state).unwrap_or_else(|error| panic!("{error}"));
        Some(StoredSaga { id: saga.id, state, is_completed: saga.is_completed, timeouts })
    }

    /// Gives the open saga with this key a state, or starts one with it. No handler runs.
    #[track_caller]
    pub fn given_saga<S: Saga>(&self, key: impl Display, state: &S) {
        self.given_saga_of_version::<S>(key, S::VERSION, state);
    }

    /// Like [`TestWorker::given_saga`], with a state as another version of the code has stored it.
    ///
    /// # Panics
    /// If the state is not JSON.
    #[track_caller]
    pub fn given_saga_of_version<S: Saga>(&self, key: impl Display, version: u32, state: &impl Serialize) {
        let json = serde_json::to_string(state).expect("the state must be JSON");
        self.given_changes::<S>(&key, Changes { state: Some(State { json, version }), ..Changes::default() });
    }

    /// Gives the open saga with this key a pending timeout, as [`Instance::set_timeout`](crate::Instance::set_timeout)
    /// does.
    ///
    /// # Panics
    /// If no such saga is open, or the message is not valid.
    #[track_caller]
    pub fn given_timeout<S: Saga>(
        &self,
        key: impl Display,
        name: impl Into<String>,
        delay: Duration,
        message: impl Into<Envelope>,
    ) {
        let sender = &self.environment.sender;
        let entry = sender.seal(message.into(), &[], None).unwrap_or_else(|problem| panic!("{problem}"));
        let mut command = Arrival::new(&entry, sender, Origin::Test).command;
        let (timeout_type, message) = (command.types.swap_remove(0), command.message);
        let timeout = NewTimeout { name: name.into(), timeout_type, due: Due::After(delay), message };
        self.given_changes::<S>(&key, Changes { timeouts: vec![timeout], ..Changes::default() });
    }

    #[track_caller]
    fn given_changes<S: Saga>(&self, key: &dyn Display, changes: Changes) {
        let mut fleet = lock(&self.fleet);
        let open = fleet.sagas.newest.get(&aggregate_of::<S>(key)).filter(|saga| !saga.is_completed);
        assert!(open.is_some() || changes.state.is_some(), "no saga `{}` with the key `{key}` is open", S::TYPE);
        let (id, outcome) = open.map_or_else(|| (Uuid::now_v7(), Outcome::Started), |saga| (saga.id, Outcome::Handled));
        let saga = SagaName { id, saga_type: S::TYPE.into(), key: text::identifier(&key.to_string()).into() };
        let (command_id, command_type) = ("given".into(), "Given".into());
        fleet.write_saga(&Handled { saga, command_id, command_type, outcome, fired: None, changes });
    }
}

fn aggregate_of<S: Saga>(key: &dyn Display) -> String {
    sagas::aggregate(S::TYPE, &text::identifier(&key.to_string()))
}

/// What the handlers of sagas get in the place of the database.
pub(super) fn runtime(fleet: Arc<Mutex<Fleet>>, wait_for_start: Duration) -> Runtime {
    let find = move |aggregate: String| {
        lock(&fleet).sagas.newest.get(&aggregate).map(|Stored { id, state, is_completed, timers }| Found {
            id: *id,
            state: (!is_completed).then(|| state.clone()),
            timers: timers.clone(),
        })
    };
    Runtime {
        find: Box::new(move |aggregate| Box::pin(std::future::ready(Ok(find(aggregate))))),
        wait_for_start,
        ignored: Counters::default(),
    }
}

struct Stored {
    id: Uuid,
    state: State,
    is_completed: bool,
    timers: Timers,
}

#[derive(Default)]
pub(super) struct Sagas {
    /// By aggregate.
    newest: HashMap<String, Stored>,
    /// The pending timeouts, by id.
    armed: HashMap<Uuid, Armed>,
    /// Those that have not become commands yet, by due time and id. Each has its saga's aggregate.
    unsent: BTreeMap<(DateTime<Utc>, Uuid), String>,
}

impl Sagas {
    /// Applies what a handler has done to the saga of this aggregate.
    pub fn write(&mut self, aggregate: &str, handled: &Handled, now: DateTime<Utc>) {
        let Handled { saga: SagaName { id, .. }, outcome, changes, .. } = handled;
        if *outcome == Outcome::Started {
            let state = changes.state.clone().expect("a saga starts with a state");
            let new = Stored { id: *id, state, is_completed: false, timers: Timers::default() };
            self.newest.insert(aggregate.to_owned(), new);
        }
        let Some(saga) = self.newest.get_mut(aggregate).filter(|saga| saga.id == *id) else { return };
        if let Some(state) = &changes.state {
            saga.state.clone_from(state);
        }
        saga.is_completed |= changes.complete;
        for event in saga.timers.apply(handled, now) {
            match event {
                Event::Requested(armed) | Event::Rescheduled(armed) => {
                    let id = armed.timer.trigger.id;
                    self.disarm(id);
                    self.unsent.insert((armed.due_time, id), aggregate.to_owned());
                    self.armed.insert(id, armed);
                }
                Event::Canceled(timer) | Event::Triggered(timer) => self.disarm(timer.trigger.id),
                Event::Completed(timers) => timers.iter().for_each(|timer| self.disarm(timer.trigger.id)),
            }
        }
    }

    fn disarm(&mut self, id: Uuid) {
        if let Some(armed) = self.armed.remove(&id) {
            self.unsent.remove(&(armed.due_time, id));
        }
    }

    pub fn next_due(&self) -> Option<DateTime<Utc>> {
        self.unsent.first_key_value().map(|((due_time, _), _)| *due_time)
    }

    /// The commands of the timeouts that are due, earliest first.
    pub fn take_due(&mut self, now: DateTime<Utc>) -> Vec<Message> {
        let mut commands = Vec::new();
        while let Some(first) = self.unsent.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, id), aggregate) = first.remove_entry();
            let Armed { timer, message, .. } = &self.armed[&id];
            commands.push(timer.trigger.command(message.clone(), &aggregate));
        }
        commands
    }
}
