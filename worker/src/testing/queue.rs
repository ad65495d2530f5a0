//! The commands that wait for a delivery, with the rules of their due times, keys and expiry.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use ackwell_engine::handler::Sender;
use ackwell_messages::{
    command::Command,
    failure::Cause,
    flow::Expiry,
    time::{Due, MAX_DURATION},
};
use ackwell_store::{outbox::Entry, queue::KeyId};
use chrono::{DateTime, Utc};

/// A message for the fleet.
#[derive(Clone, Debug)]
pub(super) struct Arrival {
    pub entry: Entry,
    pub command: Command,
    pub heavy: bool,
    pub origin: Origin,
    /// Why it fails without a run.
    pub refusal: Option<Cause>,
    /// It is set when the command is recorded.
    pub expires_at: Option<DateTime<Utc>>,
}

/// How a command has come to its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The test has asked for one run of it.
    Test,
    Fleet,
    /// It has waited for its saga, which it does only once.
    Parked,
}

impl Arrival {
    pub fn new(entry: &Entry, sender: &Sender, origin: Origin) -> Self {
        let command = Command::decode(&entry.outgoing.message).unwrap_or_else(|cause| match origin {
            Origin::Test => panic!("{}", cause.message),
            Origin::Fleet | Origin::Parked => panic!("a message that was sent is not valid: {}", cause.message),
        });
        let heavy = entry.outgoing.route.routing_key == sender.heavy_queue;
        Self { entry: entry.clone(), command, heavy, origin, refusal: None, expires_at: None }
    }
}

struct Waiting {
    arrival: Arrival,
    key: Option<KeyId>,
    /// When the first of the commands arrived that have replaced each other.
    first_arrival: DateTime<Utc>,
}

/// A due time, and a number in the order of arrival.
type Place = (DateTime<Utc>, u64);

#[derive(Default)]
pub(super) struct Queue {
    waiting: BTreeMap<Place, Waiting>,
    /// The commands that wait for sagas to start, by the sagas' aggregates.
    parked: HashMap<String, Vec<Place>>,
    arrivals: u64,
}

impl Queue {
    /// Adds a command that has just been sent. Returns the one that is replaced, which may be the new one.
    pub fn record(&mut self, mut arrival: Arrival, sender: &Sender, now: DateTime<Utc>) -> Option<Arrival> {
        let flow = arrival.command.flow.clone();
        let mut due = match arrival.command.due {
            Due::Now => now,
            Due::At(at) => at.max(now),
            Due::After(delay) => now + delay,
        };
        arrival.expires_at = flow.expiry.map(|expiry| match expiry {
            Expiry::At(at) => at,
            Expiry::After(duration) => now + duration,
        });
        let key = flow.key.filter(|_| arrival.expires_at.is_none_or(|at| at > now));
        let id = key.as_ref().map(|key| key_id(&arrival.command, &key.name, sender));
        let earlier = id.and_then(|id| self.place_of(id));
        if earlier.is_some() && key.as_ref().is_some_and(|key| key.keep_first) {
            return Some(arrival);
        }
        let replaced = earlier.and_then(|place| self.waiting.remove(&place));
        let first_arrival = replaced.as_ref().map_or(now, |replaced| replaced.first_arrival);
        if let Some(max_delay) = key.and_then(|key| key.max_delay) {
            due = due.min(first_arrival + max_delay).max(now);
        }
        let place = earlier.filter(|(earlier_due, _)| due.max(*earlier_due) <= now).unwrap_or_else(|| self.last(due));
        self.waiting.insert(place, Waiting { arrival, key: id, first_arrival });
        replaced.map(|replaced| replaced.arrival)
    }

    /// Adds a command that has had a run. It gets another after `wait`, or when the saga starts that it is parked for.
    pub fn postpone(
        &mut self,
        arrival: Arrival,
        wait: Duration,
        parked_for: Option<String>,
        sender: &Sender,
        now: DateTime<Utc>,
    ) {
        let key = arrival.command.flow.key.as_ref().map(|key| key_id(&arrival.command, &key.name, sender));
        let place = self.last(now + wait.min(MAX_DURATION));
        self.waiting.insert(place, Waiting { arrival, key, first_arrival: now });
        if let Some(aggregate) = parked_for {
            self.parked.entry(aggregate).or_default().push(place);
        }
    }

    fn last(&mut self, due: DateTime<Utc>) -> Place {
        self.arrivals += 1;
        (due, self.arrivals)
    }

    fn place_of(&self, key: KeyId) -> Option<Place> {
        self.waiting.iter().find(|(_, waiting)| waiting.key == Some(key)).map(|(place, _)| *place)
    }

    pub fn cancel(&mut self, key: KeyId) -> Option<Arrival> {
        self.waiting.remove(&self.place_of(key)?).map(|canceled| canceled.arrival)
    }

    /// Puts the commands that are parked for this aggregate in front of all others.
    pub fn recall(&mut self, aggregate: &str) {
        for place in self.parked.remove(aggregate).unwrap_or_default() {
            if let Some(waiting) = self.waiting.remove(&place) {
                self.waiting.insert((DateTime::<Utc>::MIN_UTC, place.1), waiting);
            }
        }
    }

    pub fn next_due(&self) -> Option<DateTime<Utc>> {
        self.waiting.first_key_value().map(|((due, _), _)| *due)
    }

    pub fn take_due(&mut self, now: DateTime<Utc>) -> Option<Arrival> {
        self.waiting.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove().arrival)
    }

    pub fn has(&self, id: &str) -> bool {
        self.arrivals().any(|arrival| arrival.command.id == id)
    }

    pub fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        self.waiting.values().map(|waiting| &waiting.arrival)
    }
}

fn key_id(command: &Command, name: &str, sender: &Sender) -> KeyId {
    let pointer = sender.routings.get(&command.types[0]).and_then(|routing| routing.tenant_pointer.as_deref());
    KeyId::of(command.tenant_by(pointer).ok().flatten().as_deref(), name)
}
