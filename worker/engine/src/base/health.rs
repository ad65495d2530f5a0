//! Whether the worker is ready, and if not, why.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Mutex,
    time::{Duration, Instant},
};

use ackwell_store::StoreError;
use tokio::sync::watch;

use super::lock;

const DATABASE: &str = "database";
const RECORDING: &str = "recording";

/// How long a refused write keeps the worker not ready. Writes that fail are retried far more often than this, and on a
/// full disk some succeed in between.
const REFUSAL_COUNTS_FOR: Duration = Duration::from_secs(15);

/// How long the other workers get to write their heartbeats, once this one can write its own.
const FLEET_REPORTS_WITHIN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Health {
    /// By part of the worker. Any entry means not ready.
    problems: watch::Sender<BTreeMap<String, String>>,
    /// What an operator should know, though the worker is ready.
    notices: watch::Sender<BTreeMap<String, String>>,
    writable_since: Mutex<Option<Instant>>,
    /// From the first of the heartbeats that have come on time, until the next one would be late.
    on_time: Mutex<Option<Range<Instant>>>,
    last_refusal: Mutex<Option<Instant>>,
}

impl Health {
    pub fn set_problem(&self, part: &str, problem: Option<String>) {
        set(&self.problems, part, problem);
    }

    /// Returns whether the notice has changed.
    pub fn set_notice(&self, part: &str, notice: Option<String>) -> bool {
        set(&self.notices, part, notice)
    }

    pub fn set_database(&self, problem: Option<String>) {
        let mut since = lock(&self.writable_since);
        *since = problem.is_none().then(|| since.unwrap_or_else(Instant::now));
        self.set_problem(DATABASE, problem);
    }

    /// Notes that a message or a command's end could not be written. The heartbeat does not find out by itself, as it
    /// updates a row in place, which even a full disk allows.
    pub fn write_failed(&self, error: &StoreError) {
        if error.needs_operator() {
            let mut last = lock(&self.last_refusal);
            *last = Some(Instant::now());
            self.set_problem(RECORDING, Some(format!("the database refuses writes: {error}")));
        }
    }

    pub(super) fn forget_old_refusal(&self) {
        let mut last = lock(&self.last_refusal);
        if last.take_if(|at| at.elapsed() > REFUSAL_COUNTS_FOR).is_some() {
            self.set_problem(RECORDING, None);
        }
    }

    /// For how long every heartbeat has been written.
    pub fn writable_for(&self) -> Duration {
        lock(&self.writable_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(super) fn heartbeat_written(&self, next_is_late_at: Instant) {
        let (mut on_time, now) = (lock(&self.on_time), Instant::now());
        let since = on_time.take().filter(|span| span.contains(&now)).map_or(now, |span| span.start);
        *on_time = Some(since..next_is_late_at);
    }

    /// Whether a worker whose heartbeat has expired can be taken for dead. It cannot just after a start or an outage, or
    /// after a stall that made this worker's heartbeat late without failing it, as that may have kept the others silent.
    pub fn has_heard_from_fleet(&self) -> bool {
        let is_long_enough =
            |span: &Range<Instant>| span.contains(&Instant::now()) && span.start.elapsed() >= FLEET_REPORTS_WITHIN;
        self.writable_for() >= FLEET_REPORTS_WITHIN && lock(&self.on_time).as_ref().is_some_and(is_long_enough)
    }

    /// Waits until a heartbeat is written from now on, by which the fleet knows of this worker and its settings.
    pub async fn first_heartbeat(&self) {
        self.set_database(Some("no heartbeat has been written yet".into()));
        self.database_is(true).await;
    }

    pub fn problems(&self) -> Vec<String> {
        self.problems.borrow().iter().map(|(part, problem)| format!("{part}: {problem}")).collect()
    }

    pub fn notices(&self) -> Vec<String> {
        self.notices.borrow().values().cloned().collect()
    }

    pub fn notice(&self, part: &str) -> Option<String> {
        self.notices.borrow().get(part).cloned()
    }

    pub async fn ready(&self) {
        let _ = self.problems.subscribe().wait_for(BTreeMap::is_empty).await;
    }

    /// Waits until the last heartbeat has been written, or, with `false`, until it has failed.
    pub async fn database_is(&self, writable: bool) {
        let _ = self.problems.subscribe().wait_for(|problems| problems.contains_key(DATABASE) != writable).await;
    }
}

fn set(entries: &watch::Sender<BTreeMap<String, String>>, part: &str, text: Option<String>) -> bool {
    entries.send_if_modified(|entries| match text {
        Some(text) => entries.insert(part.to_owned(), text.clone()) != Some(text),
        None => entries.remove(part).is_some(),
    })
}
