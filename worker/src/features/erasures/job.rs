//! An erasure's job. Each item is a kind of record, and takes as many steps as its tables have slices.

use std::{collections::BTreeSet, time::Duration};

use ackwell_messages::erasure::{Eraser, key_of};
use ackwell_store::{
    Db, Result, StoreError,
    bulk::{self, Handled, Item, Job},
    erasure::{self, Erasing, Kind, Position, Slice, Table},
};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Consent, Erasures, MANAGE, Needs};
use crate::bulk::{self as jobs, Step, Subject};

pub(super) const ERASE: jobs::Kind = jobs::Kind { name: "data.erase", view: MANAGE, manage: MANAGE };

/// The most records that one step erases, as it holds their locks.
const MAX_PER_STEP: usize = 100;

/// Each stream may have very many events to delete.
const MAX_STREAMS_PER_STEP: usize = 5;

/// A slice with a record that is in use is tried again this often and this many times, which comes to a minute.
const BUSY_PAUSE: Duration = Duration::from_millis(200);
const BUSY_TRIES: u32 = 300;

/// Records that stay are counted up to this number. They must be remembered, as other tables have more rows of them.
const MAX_LEFT: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    /// The table that is being searched, if the current kind has been begun, and the last of its rows that is done.
    table: Option<String>,
    after: Option<Position>,
    tries: u32,
    /// What has become of the records of the current kind.
    erased: u64,
    kept: BTreeSet<String>,
    busy: BTreeSet<String>,
    /// How many records of all kinds have been erased, and for each finished kind that had the text, what became of it.
    total: u64,
    reports: Vec<String>,
}

impl Step for Erasures {
    fn step<'a>(&'a self, db: &'a mut Db, job: &'a Job, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Handled>>> {
        Box::pin(async move { Ok(step(db, job, &items[0]).await?.into_iter().collect()) })
    }

    fn subjects<'a>(&'a self, _: &'a mut Db, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Subject>>> {
        Box::pin(async { Ok(vec![Subject::default(); items.len()]) })
    }
}

/// Works on one slice. Returns the item's outcome once there are no more.
async fn step(db: &mut Db, job: &Job, item: &Item) -> Result<Option<Handled>> {
    // The job's own items get pseudonyms if they have the text.
    let kind = Kind::ALL.into_iter().find(|kind| key_of(kind.name()) == key_of(&item.target));
    let kind = kind.ok_or_else(|| StoreError::Unreadable(format!("this release does not know `{}`", item.target)))?;
    let (text, mut progress) = erasure::load::<Progress>(db, job.id).await?;
    let eraser = Eraser::new(&text).map_err(|problem| StoreError::Unreadable(format!("the text {problem}")))?;
    let current = progress.table.clone();
    let mut tables = kind.tables().skip_while(|table| current.as_ref().is_some_and(|name| name != table.name));
    let outcome = loop {
        let Some(table) = tables.next() else { break Some(progress.finish(kind)) };
        progress.table = Some(table.name.into());
        if progress.erase_slice(db, job, table, &eraser).await? {
            break None;
        }
        progress.after = None;
    };
    let total = format!("erased {} in all", progress.total + progress.erased);
    let summary = Vec::from_iter([&total].into_iter().chain(&progress.reports).map(String::as_str)).join("; ");
    erasure::save(db, job.id, &progress, &summary).await?;
    Ok(outcome)
}

impl Progress {
    /// Returns whether the table had any rows left.
    async fn erase_slice(&mut self, db: &mut Db, job: &Job, table: &Table, eraser: &Eraser) -> Result<bool> {
        let consent = job.task::<Consent>()?;
        let most = if table.kind == Kind::Streams { MAX_STREAMS_PER_STEP } else { MAX_PER_STEP };
        let Slice { mut found, last } = erasure::scan(db, table, self.after.as_ref(), eraser, most).await?;
        found.dedup_by(|next, one| next.record == one.record);
        let (chosen, kept): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|row| consent.covers(table.kind, Needs::of(table.kind, row)));
        let results = erasure::erase(db, table, &chosen, eraser, consent.unfinished).await?;
        let tries_again = results.contains(&Erasing::Busy) && self.tries < BUSY_TRIES;
        let all = chosen.into_iter().zip(results).chain(kept.into_iter().map(|row| (row, Erasing::Kept)));
        for (row, result) in all.filter(|(row, _)| row.label.is_some()) {
            match result {
                Erasing::Erased => {
                    self.erased += 1;
                    self.kept.remove(&row.record);
                    self.busy.remove(&row.record);
                }
                Erasing::Kept if self.kept.len() < MAX_LEFT => _ = self.kept.insert(row.record),
                Erasing::Busy if !tries_again && self.busy.len() < MAX_LEFT => _ = self.busy.insert(row.record),
                Erasing::Kept | Erasing::Busy => {}
            }
        }
        if tries_again {
            self.tries += 1;
            bulk::postpone(db, job.id, BUSY_PAUSE).await?;
        } else {
            (self.tries, self.after) = (0, last.clone());
        }
        Ok(last.is_some())
    }

    /// The outcome of the current kind, which is a success only if nothing with the text is left of it.
    fn finish(&mut self, kind: Kind) -> Handled {
        let count =
            |left: &BTreeSet<String>| format!("{}{}", left.len(), if left.len() < MAX_LEFT { "" } else { " or more" });
        let why_kept = match kind {
            Kind::Settings => "that workers write from their settings or code; change them there",
            Kind::Streams => "as the request did not set `streams`",
            _ => "as the request did not set `unfinished`",
        };
        let mut words = format!("erased {}", self.erased);
        if !self.kept.is_empty() {
            words += &format!(", and kept {} {why_kept}", count(&self.kept));
        }
        if !self.busy.is_empty() {
            words += &format!(", and left {} that stayed in use for a minute; erase again", count(&self.busy));
        }
        let handled = match (self.busy.is_empty(), self.kept.is_empty()) {
            (false, _) => Handled::failed(&words),
            (true, false) => Handled::skipped(&words),
            (true, true) => Handled { detail: Some(words.clone()), ..Handled::succeeded() },
        };
        let mut reports = std::mem::take(&mut self.reports);
        reports.extend(
            (self.erased > 0 || self.kept.len() + self.busy.len() > 0).then(|| format!("{}: {words}", kind.name())),
        );
        *self = Self { total: self.total + self.erased, reports, ..Self::default() };
        handled
    }
}
