//! What a batch of reports does to the timeouts and sagas that it mentions.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

use super::{Report, Status, Ticks, Timeout};

/// What to write after a batch.
#[derive(Debug, Default)]
pub struct Folded<'a> {
    /// The timeouts that are new or different.
    pub changed: Vec<Changed>,
    /// The sagas that have just completed. Their timeouts go, and a tombstone stays.
    pub completed: Vec<Uuid>,
    /// The reports that moved a timeout's state forward, in the order of the batch.
    pub moves: Vec<Move<'a>>,
}

/// A timeout after a batch.
#[derive(Debug)]
pub struct Changed {
    /// As it is now.
    pub timeout: Timeout,
    /// Its status before the batch; none if it had no record.
    pub before: Option<Status>,
}

/// A report that moved a timeout's state forward.
#[derive(Clone, Copy, Debug)]
pub struct Move<'a> {
    /// The report.
    pub report: &'a Report,
    /// The status that the report found.
    pub from: Status,
}

/// Folds `reports` into the `known` timeouts. `completed` holds the sagas that have a tombstone.
pub fn fold<'a>(reports: &[&'a Report], known: Vec<Timeout>, mut completed: HashSet<Uuid>, now: Ticks) -> Folded<'a> {
    let mut folded = Folded::default();
    for report in reports {
        if matches!(report, Report::Completed(_)) && completed.insert(report.origin().saga_id) {
            folded.completed.push(report.origin().saga_id);
        }
    }
    let live = reports.iter().filter(|report| !completed.contains(&report.origin().saga_id));
    let live: Vec<_> = live.filter_map(|report| Some((report.timeout_id()?, *report))).collect();

    let mut timeouts: HashMap<&str, Option<(Changed, bool)>> = live.iter().map(|(id, _)| (*id, None)).collect();
    for timeout in known {
        if let Some(slot) = timeouts.get_mut(timeout.id()) {
            *slot = Some((Changed { before: Some(timeout.status()), timeout }, false));
        }
    }
    for (id, report) in live {
        let slot = timeouts.entry(id).or_default();
        let (Changed { timeout, .. }, differs) =
            slot.get_or_insert_with(|| (Changed { timeout: Timeout::new(id), before: None }, false));
        let (from, step) = (timeout.status(), timeout.last_change());
        *differs |= timeout.apply(report, now);
        if timeout.last_change() != step {
            folded.moves.push(Move { report, from });
        }
    }
    folded.changed = timeouts.into_values().flatten().filter_map(|(it, differs)| differs.then_some(it)).collect();
    folded
}
