//! Whether the worker is ready, and if not, why.

use std::{
    collections::BTreeMap,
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

#[derive(Default)]
pub struct Health {
    /// By part of the worker. Any entry means not ready.
    problems: watch::Sender<BTreeMap<String, String>>,
    /// What an operator should know, though the worker is ready.
    notices: watch::Sender<BTreeMap<String, String>>,
    writable_since: Mutex<Option<Instant>>,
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
