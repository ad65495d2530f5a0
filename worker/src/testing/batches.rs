//! Batches in memory, and what a test can see of them.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::{Arc, Mutex},
};

use ackwell_engine::{base::lock, handler::Note};
use ackwell_messages::failure::Cause;
use ackwell_store::{
    batches::views::{MemberRow, Status},
    outbox::Entry,
};
use uuid::Uuid;

use super::{TestWorker, fleet::Fleet};
use crate::features::batches::{Addition, MAX_MEMBERS, MAX_RESULTS_BYTES, Member, Members, PARTICIPANT, Refusal};

/// A batch's progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchCounts {
    /// All its members.
    pub total: usize,
    /// Those that have completed.
    pub completed: usize,
    /// Those that have failed, or were rejected or canceled, and have not completed in a replay since.
    pub failed: usize,
}

impl TestWorker {
    /// The counts of the batch with this id, if one has started.
    pub fn batch(&self, id: &str) -> Option<BatchCounts> {
        lock(&self.fleet).batches.by_id.get(id).map(|batch| batch.counts)
    }
}

/// What callbacks get in the place of the database.
pub(super) fn members(fleet: Arc<Mutex<Fleet>>) -> Members {
    Members(Box::new(move |id, status, limit| {
        let rows = lock(&fleet).batches.by_id.get(&id).map(|batch| batch.rows(status, limit as usize));
        Box::pin(std::future::ready(Ok(rows)))
    }))
}

/// How a member has ended. Only a completion is final.
#[derive(Clone)]
pub(super) enum End {
    Completed(Option<String>),
    Failed(String),
}

#[derive(Default)]
struct Stored {
    /// In the order of sending.
    members: BTreeMap<Uuid, (Member, Option<End>)>,
    counts: BatchCounts,
    /// The callbacks that have not been sent.
    then: Option<Entry>,
    on_failure: Option<Entry>,
}

impl Stored {
    fn rows(&self, status: Status, limit: usize) -> Vec<MemberRow> {
        let mut bytes = 0;
        let row = |(Member(_, command_id, command_type), end): &(Member, Option<End>)| {
            let (status, result, error) = match (status, end) {
                (Status::Running, None) => (None, None, None),
                (Status::Completed, Some(End::Completed(result))) => (Some("Completed"), result.clone(), None),
                (Status::Failed, Some(End::Failed(error))) => (Some("Failed"), None, Some(error.clone())),
                _ => return None,
            };
            bytes += result.as_ref().map_or(0, String::len);
            Some(MemberRow {
                command_id: command_id.clone(),
                r#type: command_type.clone(),
                status: status.map(str::to_owned),
                is_result_omitted: result.is_some() && bytes > MAX_RESULTS_BYTES,
                result,
                error,
                failure_id: None,
            })
        };
        self.members.values().filter_map(row).take(limit).collect()
    }
}

#[derive(Default)]
pub(super) struct Batches {
    by_id: HashMap<String, Stored>,
    /// The id of each member's batch.
    of_member: HashMap<Uuid, String>,
    /// The batches whose callbacks may have fallen due.
    changed: VecDeque<String>,
}

fn additions(notes: &[Note]) -> impl Iterator<Item = Addition> {
    let own = notes.iter().filter(|note| note.participant() == PARTICIPANT);
    own.map(|note| note.read().expect("a run has just written it"))
}

impl Batches {
    /// The error is the one with which a worker's commit would refuse a run's notes.
    pub fn check(&self, notes: &[Note]) -> Result<(), Cause> {
        let (mut started, mut added) = (HashSet::new(), HashMap::<String, usize>::new());
        for Addition { id, start, members, .. } in additions(notes) {
            let counts = self.by_id.get(&id).map(|batch| batch.counts);
            let added = added.entry(id.clone()).or_default();
            *added += members.len();
            let refusal = if start.is_some() && (counts.is_some() || !started.insert(id.clone())) {
                Refusal::IdInUse
            } else if start.is_none() && counts.is_none_or(|counts| counts.completed == counts.total) {
                Refusal::NotOpen
            } else if counts.unwrap_or_default().total + *added > MAX_MEMBERS as usize {
                Refusal::TooLarge
            } else {
                continue;
            };
            return Err(refusal.cause(&id));
        }
        Ok(())
    }

    pub fn write(&mut self, notes: &[Note]) {
        for Addition { id, start, members, .. } in additions(notes) {
            let batch = self.by_id.entry(id.clone()).or_default();
            if let Some(start) = start {
                (batch.then, batch.on_failure) = (start.then.map(Entry::from), start.on_failure.map(Entry::from));
            }
            batch.counts.total += members.len();
            self.of_member.extend(members.iter().map(|member| (member.0, id.clone())));
            batch.members.extend(members.into_iter().map(|member| (member.0, (member, None))));
            self.changed.push_back(id);
        }
    }

    /// A member's batch, which the caller is about to change.
    fn change(&mut self, member: Uuid) -> Option<&mut Stored> {
        let id = self.of_member.get(&member)?;
        self.changed.push_back(id.clone());
        self.by_id.get_mut(id)
    }

    /// Notes the end of a command, if it is a member.
    pub fn end(&mut self, member: Option<Uuid>, end: End) {
        let Some(member) = member else { return };
        let Some(Stored { members, counts, .. }) = self.change(member) else { return };
        let Some((_, ended)) = members.get_mut(&member) else { return };
        match ended {
            Some(End::Completed(_)) => return,
            Some(End::Failed(_)) => counts.failed -= 1,
            None => {}
        }
        match ended.insert(end) {
            End::Completed(_) => counts.completed += 1,
            End::Failed(_) => counts.failed += 1,
        }
    }

    /// For a member that repeats another command, and so never runs. That one may be a member too, and have completed.
    pub fn end_duplicate(&mut self, member: Option<Uuid>, original: Option<Uuid>, completed: Option<End>) {
        let Some(member) = member else { return };
        if original.is_none_or(|original| self.of_member.get(&original) != self.of_member.get(&member)) {
            let failed =
                || End::Failed("its id belongs to a command outside this batch, which has not completed".into());
            return self.end(Some(member), completed.unwrap_or_else(failed));
        }
        if let Some(batch) = self.change(member) {
            batch.counts.total -= usize::from(batch.members.remove(&member).is_some());
        }
    }

    /// A callback that has fallen due.
    pub fn take_callback(&mut self) -> Option<Entry> {
        while let Some(id) = self.changed.pop_front() {
            let Stored { counts, then, on_failure, .. } = self.by_id.get_mut(&id).expect("a batch is never removed");
            let due = on_failure.take_if(|_| counts.failed > 0);
            let due = due.or_else(|| then.take_if(|_| counts.completed == counts.total));
            if due.is_some() {
                return due;
            }
        }
        None
    }
}
