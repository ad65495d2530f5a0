//! What the ticker and the routes share.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use ackwell_engine::{
    base::{
        Health, Identity,
        metrics::{Counters, Registry, register},
    },
    commands::Dispatcher,
};
use ackwell_messages::{failure::deterministic_id, time::Due};
use ackwell_store::{
    Db, Result, Store,
    outbox::Entry,
    schedules::{self, Delivery, Run, RunRow, ScheduleRow},
};
use chrono::{DateTime, SubsecRound, Utc};
use uuid::Uuid;

use super::declared::{Declared, stamp};

/// For how long a message that has not come back from the broker counts as on its way. Without a bound, purging the
/// queue would stop the schedule for good.
const MAX_TRANSIT: Duration = Duration::from_secs(3600);

pub(super) struct Feature {
    pub store: Store,
    pub identity: Arc<Identity>,
    pub health: Arc<Health>,
    /// The names of this worker's own schedules.
    pub own: Vec<String>,
    pub commands_retention: Duration,
    pub metrics: Metrics,
    /// It is set before any task or route runs.
    pub dispatcher: OnceLock<Dispatcher>,
}

/// Why a schedule's message is sent.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Tick(DateTime<Utc>),
    Trigger,
}

impl Feature {
    pub fn dispatcher(&self) -> &Dispatcher {
        self.dispatcher.get().expect("the worker has been wired")
    }

    /// The schedules in force: all, or those named. Just after a start or an outage, live workers may not have reported in
    /// yet, so this worker's own schedules then keep the definitions that they had.
    pub async fn load(&self, db: &mut Db, names: Option<&[String]>) -> Result<Vec<ScheduleRow>> {
        schedules::load(db, names, if self.health.has_heard_from_fleet() { &[] } else { &self.own }).await
    }

    pub async fn last_runs(&self, db: &mut Db, names: &[String]) -> Result<Vec<RunRow>> {
        // After the retention, a command that cannot be found may have ended and expired.
        schedules::last_runs(db, names, MAX_TRANSIT.min(self.commands_retention)).await
    }

    /// Makes a locked schedule's messages, and notes the last as its last run. The caller must commit them in `db`.
    pub async fn prepare(&self, db: &mut Db, schedule: &ScheduleRow, occasions: &[Occasion]) -> Result<Vec<Entry>> {
        let runs = Vec::from_iter(occasions.iter().map(|occasion| self.run(schedule, *occasion)));
        let Some(last) = runs.last() else { return Ok(Vec::new()) };
        let template = schedules::template(db, schedule).await?;
        schedules::note_run(db, last, self.delivery(&template)).await?;
        let copy = |run: &Run| {
            let mut entry = template.clone();
            stamp(&mut entry.outgoing.message, &run.command_id, run.scheduled_for, run.sent_at);
            entry
        };
        Ok(runs.iter().map(copy).collect())
    }

    fn run(&self, schedule: &ScheduleRow, occasion: Occasion) -> Run {
        let (name, sent_at) = (schedule.definition.name.clone(), schedule.now);
        let (id, scheduled_for, is_triggered) = match occasion {
            // If a restore makes the fleet send a tick again, its receiver can tell by the id.
            Occasion::Tick(tick) => {
                let tick_name = format!("schedule\0{}\0{name}\0{}", self.identity.fleet, tick.timestamp());
                (deterministic_id(&[tick_name.as_bytes()]), tick, false)
            }
            Occasion::Trigger => (Uuid::now_v7(), sent_at.trunc_subsecs(0), true),
        };
        Run { name, is_triggered, command_id: id.to_string(), scheduled_for, sent_at }
    }

    fn delivery(&self, entry: &Entry) -> Delivery {
        let (sender, route) = (self.dispatcher().sender(), &entry.outgoing.route);
        let goes_to = |queue: &str| route.exchange.is_empty() && route.routing_key == queue;
        if goes_to(&sender.commands_queue) && entry.due == Due::Now {
            Delivery::Recorded
        } else if goes_to(&sender.commands_queue) || goes_to(&sender.heavy_queue) {
            Delivery::Broker
        } else {
            Delivery::Elsewhere
        }
    }
}

pub(super) struct Metrics {
    sent: Counters,
    skipped: Counters,
}

impl Metrics {
    /// Each series starts at zero, so that its first increase can be seen.
    pub fn new(registry: &mut Registry, declared: &[Declared]) -> Self {
        let metrics = Self {
            sent: register(registry, "schedule_ticks", "Ticks that this worker has sent, by schedule"),
            skipped: register(registry, "schedule_skips", "Ticks that this worker has skipped, by schedule and reason"),
        };
        declared.iter().for_each(|schedule| metrics.count(&schedule.definition.name, 0, 0, 0));
        metrics
    }

    pub fn count(&self, name: &str, sent: u64, missed: u64, overlapped: u64) {
        let schedule = ("schedule", name.to_owned());
        self.sent.get_or_create(&vec![schedule.clone()]).inc_by(sent);
        for (reason, count) in [("missed", missed), ("overlap", overlapped)] {
            self.skipped.get_or_create(&vec![schedule.clone(), ("reason", reason.into())]).inc_by(count);
        }
    }
}
