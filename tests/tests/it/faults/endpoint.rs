//! A small endpoint. It owns timeouts, reports on them out of order and more than once, and answers requests and replays.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use ackwell_messages::{
    Message,
    failure::acknowledgement,
    timeouts::{Change, ChangeRequest},
};
use chrono::{DateTime, TimeDelta, Utc};
use fastrand::Rng;
use serde_json::Value;
use tokio::time::sleep;

use super::{World, traffic::id_of};
use crate::timeouts::sample::{Report, SATELLITE, Sample};

pub const QUEUE: &str = "Sales";
pub const REPORTS: &str = "Particular.ServiceControl";

#[derive(Default)]
pub struct Endpoint {
    pub timeouts: BTreeMap<String, Timeout>,
    /// The requests that arrived, by operation: the first message's id, and whether it was applied.
    pub answered: BTreeMap<String, (String, bool)>,
    /// The operations that a worker accepted, as the operator saw it.
    pub accepted: BTreeSet<String>,
    /// The ids of the messages that were replayed to it.
    pub replayed: BTreeSet<String>,
    /// What it has yet to publish, and where.
    pub unsent: Vec<(&'static str, Message)>,
    pub reports: usize,
    pub broken: Vec<String>,
}

pub struct Timeout {
    sample: Sample,
    pub version: i64,
    pub status: &'static str,
    /// By version, from 1.
    pub due_times: Vec<DateTime<Utc>>,
    /// How many different reports there were.
    pub history: usize,
    pub saga_completed: bool,
    /// It rejects every request, so that a projection that runs ahead of the reports stays wrong.
    stubborn: bool,
}

impl Timeout {
    fn reschedule(&mut self, due: DateTime<Utc>) -> Report {
        self.version += 1;
        self.due_times.push(due);
        self.sample.rescheduled(self.version).with("DueTime", due)
    }

    fn cancel(&mut self) -> Report {
        self.status = "Canceled";
        self.sample.canceled(self.version)
    }

    /// Whether the endpoint has ever been in the state that a worker shows.
    pub fn has_been(&self, view: &Value) -> bool {
        let version = view["version"].as_i64().unwrap_or(0);
        match view["status"].as_str() {
            Some("Unknown") => true,
            Some("Pending") => version > 0 && self.due_times.get(version as usize - 1) == due_time(view).as_ref(),
            status => status == Some(self.status) && version == self.version,
        }
    }
}

pub fn due_time(view: &Value) -> Option<DateTime<Utc>> {
    view["due_time"].as_str()?.parse().ok()
}

pub fn some_day(random: &mut Rng) -> DateTime<Utc> {
    DateTime::from_timestamp(Utc::now().timestamp(), 0).unwrap() + TimeDelta::minutes(random.i64(60..100_000))
}

impl Endpoint {
    fn tell(&mut self, id: &str, report: Report) {
        self.timeouts.get_mut(id).unwrap().history += 1;
        self.reports += 1;
        let changed_at = DateTime::from_timestamp(1_800_000_000 + self.reports as i64, 0);
        self.unsent.push((REPORTS, report.with("ChangedAt", changed_at).into()));
    }

    /// One of the newest timeouts, so that changes meet.
    pub fn recent(&self, random: &mut Rng) -> Option<String> {
        random.choice(self.timeouts.keys().rev().take(8)).cloned()
    }

    fn change_something(&mut self, random: &mut Rng) {
        let due = some_day(random);
        let Some(id) = self.recent(random).filter(|_| random.u8(..3) > 0) else {
            let id = format!("timeout-{:05}", self.timeouts.len());
            let sample = Sample::new(&id).due(due);
            let (report, stubborn) = (sample.requested(), random.u8(..4) == 0);
            let (status, due_times) = ("Pending", vec![due]);
            let timeout =
                Timeout { sample, version: 1, status, due_times, history: 0, saga_completed: false, stubborn };
            self.timeouts.insert(id.clone(), timeout);
            return self.tell(&id, report);
        };
        let timeout = self.timeouts.get_mut(&id).unwrap();
        let report = match random.u8(..10) {
            _ if timeout.saga_completed => return,
            0 => {
                timeout.saga_completed = true;
                timeout.sample.saga_completed()
            }
            _ if timeout.status != "Pending" => return,
            1 => timeout.cancel(),
            2 => {
                timeout.status = "Triggered";
                timeout.sample.triggered(timeout.version)
            }
            _ => timeout.reschedule(due),
        };
        self.tell(&id, report);
    }

    fn answer(&mut self, message: &Message) {
        let request = ChangeRequest::decode(message).unwrap();
        let (operation, timeout) =
            (request.operation_id.to_string(), self.timeouts.get_mut(&request.timeout_id).unwrap());
        let applies = timeout.status == "Pending"
            && timeout.version == request.expected_version
            && !(timeout.saga_completed || timeout.stubborn);
        let report = match request.change {
            _ if !applies => timeout.sample.rejected(timeout.version),
            Change::Cancel => timeout.cancel(),
            // A trigger's time has more digits than the database keeps.
            Change::Reschedule { due_time, .. } => {
                timeout.reschedule(DateTime::from_timestamp(due_time.timestamp(), 0).unwrap())
            }
        };
        self.tell(&request.timeout_id, report.answering(&operation));
        let (first_id, _) = self.answered.entry(operation.clone()).or_insert((id_of(message), applies));
        if *first_id != id_of(message) {
            self.broken.push(format!("promise 2: the request of operation {operation} came under two ids"));
        }
    }
}

/// The sagas' own doings.
pub async fn live(world: &World, mut random: Rng) {
    while !world.is_calm.get() {
        world.endpoint.borrow_mut().change_something(&mut random);
        sleep(Duration::from_millis(random.u64(..250))).await;
    }
}

/// The satellite, and the queue to which failures are replayed.
pub async fn serve(world: &World) {
    let replay = |message: Message| {
        let mut endpoint = world.endpoint.borrow_mut();
        endpoint.replayed.insert(id_of(&message));
        endpoint.unsent.extend(acknowledgement(&message, Utc::now()).map(|word| ("error", word.message)));
    };
    tokio::join!(
        world.rig.link().consume(SATELLITE, |message| world.endpoint.borrow_mut().answer(&message)),
        world.rig.link().consume(QUEUE, replay),
    );
}

/// Publishes what has gathered in any order, and keeps some of it to publish again.
pub async fn report(world: &World, mut random: Rng) {
    let mut link = world.rig.link();
    loop {
        sleep(Duration::from_millis(random.u64(..600))).await;
        let mut batch = world.endpoint.borrow().unsent.clone();
        let count = batch.len();
        random.shuffle(&mut batch);
        for (queue, message) in &batch {
            link.publish(queue, message).await;
        }
        batch.retain(|_| random.u8(..5) == 0);
        world.endpoint.borrow_mut().unsent.splice(..count, batch);
    }
}
