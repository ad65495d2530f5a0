//! Compares how each command has ended with the effects that it has had.

use std::collections::{HashMap, HashSet};

use ackwell_tests::witness::Mark;
use sqlx::{FromRow, PgPool};
use uuid::Uuid;

use super::{
    check::Findings,
    traffic::{Ledger, Sent},
};

/// What the database has, at one moment.
pub struct Stored {
    /// By the id of each recorded command.
    pub outcomes: HashMap<String, Outcome>,
    /// The handlers' rows, in the order in which they were written.
    pub rows: Vec<Mark>,
}

#[derive(FromRow)]
pub struct Outcome {
    pub id: String,
    /// A command that has not ended has none.
    pub status: Option<String>,
    pub attempts: i32,
    /// A command that an operator has canceled has none.
    pub canceled_because: Option<String>,
    pub replaced_by: Option<String>,
}

impl Stored {
    pub async fn read(db: &PgPool) -> sqlx::Result<Self> {
        let mut tx = db.begin_with("begin isolation level repeatable read").await?;
        let outcomes = "select id, status, coalesce(attempts, 0) as attempts, canceled_because, replaced_by
                        from ackwell.commands left join ackwell.command_outcomes using (seq)";
        let outcomes: Vec<Outcome> = sqlx::query_as(outcomes).fetch_all(&mut *tx).await?;
        let outcomes = outcomes.into_iter().map(|outcome| (outcome.id.clone(), outcome)).collect();
        let rows = sqlx::query_as("select command, run from marks order by n").fetch_all(&mut *tx).await?;
        Ok(Self { outcomes, rows: rows.into_iter().map(|(command, run)| Mark { command, run }).collect() })
    }

    pub fn status(&self, id: &str) -> &str {
        self.outcomes.get(id).map_or("not recorded", |outcome| outcome.status.as_deref().unwrap_or("not ended"))
    }
}

/// A Completed command has each of its effects once, and all from one run. No other command has any. `found` has the
/// messages, rows and events, of which none may be newer than `stored`.
pub fn check(ledger: &Ledger, stored: &Stored, found: [&[&Mark]; 3], findings: &mut Findings) {
    let mut by_command = HashMap::<&str, [Vec<Uuid>; 3]>::new();
    for (kind, marks) in found.iter().enumerate() {
        marks.iter().for_each(|mark| by_command.entry(&mark.command).or_default()[kind].push(mark.run));
    }
    for Sent { id, task, parent, .. } in &ledger.commands {
        let (runs, status, cancel) =
            (by_command.remove(&**id).unwrap_or_default(), stored.status(id), ledger.cancels.get(id));
        if let Some(parent) = parent.as_ref().filter(|parent| stored.status(parent) != "Completed") {
            if stored.outcomes.contains_key(id) {
                findings
                    .broken
                    .push(format!("promise 2: {parent} is {}, and yet has sent {id}", stored.status(parent)));
            }
            continue;
        }
        if status != "Completed" {
            if runs.iter().any(|runs| !runs.is_empty()) {
                findings.broken.push(format!("promise 2: {id} is {status}, and yet has effects from {runs:?}"));
            }
            match (status, cancel) {
                ("Canceled", Some(_)) => {}
                // The check of keys and expiry judges the reason.
                ("Canceled", None) if stored.outcomes[id].canceled_because.is_some() => {}
                ("Canceled", None) => {
                    findings.broken.push(format!("promise 1: {id} is Canceled, which nobody asked for"))
                }
                _ => findings.open.push(format!("promise 1: {id} is {status}")),
            }
            continue;
        }
        let [messages, rows, events] = &runs;
        if cancel == Some(&true) {
            findings.broken.push(format!("promise 2: {id} is Completed, although its cancel was accepted"));
        }
        if task.row.is_some() && rows.is_empty() {
            findings.broken.push(format!("promise 2: {id} is Completed, and has no row"));
        }
        // These may still be on their way.
        if messages.is_empty() || task.tally.is_some() && events.is_empty() {
            findings.open.push(format!("promise 2: {id} is Completed, and lacks its message or its event"));
        }
        if rows.len() > 1 || runs.iter().flatten().collect::<HashSet<_>>().len() > 1 {
            findings.broken.push(format!("promise 2: the message, rows and event of {id} are from the runs {runs:?}"));
        }
    }
}
