//! What the journal says about runs: who was running when, and who may have lost their lease.

use std::collections::HashMap;

use ackwell_tests::witness::{Mark, Note};
use uuid::Uuid;

/// In microseconds, how long a busy machine may take to stop a run whose lease is over.
pub const SLACK: u64 = 1_000_000;

#[derive(Debug)]
pub struct Run {
    pub mark: Mark,
    pub attempt: u32,
    pub pid: u32,
    pub began: u64,
    /// Until when it has to be taken for a lease holder.
    pub until: u64,
    /// Whether it began as its worker was halted, or right after a freeze. Its start may then have been meant for earlier.
    pub follows_halt: bool,
}

impl Run {
    /// For the tests of the checks.
    pub fn sample(command: &str, began: u64, until: u64) -> Self {
        let mark = Mark { command: command.to_owned(), run: Uuid::new_v4() };
        Self { mark, attempt: 1, pid: 1, began, until, follows_halt: false }
    }
}

/// A run that committed held its lease to the end, or the fence has failed, so nothing excuses it. Any other is excused
/// from when its worker was halted, if it began right after a freeze, and for the last moments before it was stopped.
pub fn runs(notes: Vec<(u64, Note)>, committed: impl Fn(&Mark) -> bool) -> Vec<Run> {
    let (mut runs, mut places) = (Vec::<Run>::new(), HashMap::<Uuid, usize>::new());
    let mut excused_until = HashMap::<u32, u64>::new();
    for (at, note) in notes {
        match note {
            Note::Began { mark, attempt, pid } => {
                let follows_halt = excused_until.get(&pid).is_some_and(|until| at < *until);
                let until = if follows_halt && !committed(&mark) { at } else { u64::MAX };
                places.insert(mark.run, runs.len());
                runs.push(Run { mark, attempt, pid, began: at, until, follows_halt });
            }
            Note::Ended { run, stopped } => {
                let run = &mut runs[places[&run]];
                run.until = run.until.min(if stopped && !committed(&run.mark) { at - SLACK } else { at });
            }
            Note::Halted { pid } => {
                excused_until.insert(pid, u64::MAX);
                let halted = runs.iter_mut().filter(|run| run.pid == pid && run.until > at && !committed(&run.mark));
                halted.for_each(|run| run.until = at);
            }
            Note::Resumed { pid } => _ = excused_until.insert(pid, at + SLACK),
            Note::Remark(_) => {}
        }
    }
    runs
}

/// The largest set of these runs that were under way at one time.
pub fn most_at_once<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<&'a Run> {
    let mut runs: Vec<_> = runs.filter(|run| run.began < run.until).collect();
    runs.sort_by_key(|run| run.began);
    let (mut most, mut running) = (Vec::new(), Vec::<&Run>::new());
    for run in runs {
        running.retain(|earlier| earlier.until > run.began);
        running.push(run);
        if running.len() > most.len() {
            most.clone_from(&running);
        }
    }
    most
}

#[test]
fn a_frozen_run_may_overlap_its_successor_unless_it_commits() {
    let [old, new] = [1, 2].map(|run| Mark { command: "a".into(), run: Uuid::from_u128(run) });
    let notes = || {
        let notes = [
            Note::Began { mark: old.clone(), attempt: 1, pid: 1 },
            Note::Halted { pid: 1 },
            Note::Began { mark: new.clone(), attempt: 1, pid: 2 },
            Note::Resumed { pid: 1 },
            Note::Ended { run: old.run, stopped: false },
            Note::Ended { run: new.run, stopped: false },
        ];
        (1..).zip(notes).collect()
    };
    assert_eq!(most_at_once(runs(notes(), |mark| *mark == new).iter()).len(), 1);
    assert_eq!(most_at_once(runs(notes(), |mark| *mark == old).iter()).len(), 2);
}
