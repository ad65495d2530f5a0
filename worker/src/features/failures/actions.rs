//! What an operator does to failures. A request and a job's step both come here.

use std::collections::HashMap;

use ackwell_messages::failure::Status;
use ackwell_store::{
    Db, Result,
    bulk::{Handled, Item, Job},
    failures::{self, Record},
    queue,
};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    events::{self, Resolution},
    feature::{Failures, MANAGE, VIEW},
    replay,
};
use crate::bulk::{Kind, Step, Subject};

/// The most message bytes that one step holds in memory. The message that crosses the bound still goes.
const MAX_STEP_BYTES: i64 = 8 * 1024 * 1024;

pub(super) const REPLAY: Kind = kind("failure.replay");
pub(super) const ARCHIVE: Kind = kind("failure.archive");
pub(super) const UNARCHIVE: Kind = kind("failure.unarchive");
pub(super) const RESOLVE: Kind = kind("failure.resolve");

const fn kind(name: &'static str) -> Kind {
    Kind { name, view: VIEW, manage: MANAGE }
}

impl Step for Failures {
    fn step<'a>(&'a self, db: &'a mut Db, job: &'a Job, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Handled>>> {
        Box::pin(step(self, db, job, items))
    }

    fn subjects<'a>(&'a self, db: &'a mut Db, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Subject>>> {
        Box::pin(async move {
            let ids = Vec::from_iter(items.iter().map(|item| item.target.parse().unwrap_or_default()));
            let subject = |(message_type, message_id)| Subject { message_type, message_id };
            Ok(failures::types_and_message_ids(db, &ids).await?.into_iter().map(subject).collect())
        })
    }
}

/// Stored as a job's parameters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Action {
    Replay {
        /// In place of each failure's origin.
        queue: Option<String>,
        /// For failures whose last replay got no answer, in place of unresolved ones.
        again: bool,
    },
    Archive,
    Unarchive,
    Resolve,
}

impl Action {
    pub fn kind(&self) -> &'static Kind {
        match self {
            Self::Replay { .. } => &REPLAY,
            Self::Archive => &ARCHIVE,
            Self::Unarchive => &UNARCHIVE,
            Self::Resolve => &RESOLVE,
        }
    }

    /// The statuses that it applies to. A filter with no status means the first.
    pub fn statuses(&self) -> &'static [Status] {
        match self {
            Self::Replay { again: false, .. } => &[Status::Unresolved],
            Self::Replay { again: true, .. } => &[Status::RetryIssued],
            Self::Archive => &[Status::Unresolved, Status::RetryIssued],
            Self::Unarchive => &[Status::Archived],
            Self::Resolve => &[Status::RetryIssued, Status::Unresolved],
        }
    }

    pub fn describe(&self, what: &str) -> String {
        match self {
            Self::Replay { queue: Some(queue), .. } => format!("Replay {what} to `{queue}`"),
            Self::Replay { queue: None, .. } => format!("Replay {what}"),
            Self::Archive => format!("Archive {what}"),
            Self::Unarchive => format!("Unarchive {what}"),
            Self::Resolve => format!("Resolve {what}"),
        }
    }

    /// Why it passes over this failure, if it does.
    fn objection(&self, target: &Target, record: &Record) -> Option<String> {
        if !self.statuses().contains(&record.status) {
            return Some(format!("its status is {}", record.status.name()));
        }
        // Someone else replayed it in the meantime, and it failed again.
        let changed = target.attempts.is_some_and(|attempts| attempts != i64::from(record.attempts));
        changed.then(|| "it has failed again since the job was made".to_owned())
    }
}

/// A failure to act on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Target {
    pub id: Uuid,
    /// How many attempts it had when it was chosen, if that was a while ago.
    pub attempts: Option<i64>,
    /// The job, and its position there.
    pub place: Option<(Uuid, i64)>,
}

async fn step(feature: &Failures, db: &mut Db, job: &Job, items: &[Item]) -> Result<Vec<Handled>> {
    let action = job.task::<Action>()?;
    let target = |item: &Item| Target {
        id: item.target.parse().unwrap_or_default(),
        attempts: Some(item.version),
        place: Some((job.id, item.position)),
    };
    let targets: Vec<_> = items.iter().map(target).collect();
    apply(feature, db, &job.actor, &action, &targets).await
}

/// Replays failures for another feature. Each comes with its job and its position there, if it is a job's item.
pub(crate) async fn replay_all(
    feature: &Failures,
    db: &mut Db,
    actor: &str,
    failures: &[(Uuid, Option<(Uuid, i64)>)],
) -> Result<Vec<Handled>> {
    let targets = Vec::from_iter(failures.iter().map(|&(id, place)| Target { id, attempts: None, place }));
    apply_all(feature, db, actor, &Action::Replay { queue: None, again: false }, &targets).await
}

/// Says what became of each target.
pub(super) async fn apply_all(
    feature: &Failures,
    db: &mut Db,
    actor: &str,
    action: &Action,
    targets: &[Target],
) -> Result<Vec<Handled>> {
    let mut handled = Vec::new();
    while handled.len() < targets.len() {
        handled.extend(apply(feature, db, actor, action, &targets[handled.len()..]).await?);
    }
    Ok(handled)
}

/// Acts on the first targets, at least one, and says what became of each.
async fn apply(
    feature: &Failures,
    db: &mut Db,
    actor: &str,
    action: &Action,
    targets: &[Target],
) -> Result<Vec<Handled>> {
    let ids: Vec<_> = targets.iter().map(|target| target.id).collect();
    let mut locked: HashMap<_, _> = failures::lock(db, &ids).await?.into_iter().map(|it| (it.id, it)).collect();
    let (mut skips, mut chosen, mut places, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for target in targets {
        if bytes >= MAX_STEP_BYTES && matches!(action, Action::Replay { .. }) {
            break;
        }
        let Some(record) = locked.remove(&target.id) else {
            skips.push(Some("there is no such failure".to_owned()));
            continue;
        };
        let objection = action.objection(target, &record);
        if objection.is_none() {
            bytes += i64::from(record.size);
            chosen.push(record);
            places.push(target.place);
        }
        skips.push(objection);
    }
    let done = match action {
        Action::Replay { queue, .. } => {
            replay::unchanged(feature, db, actor, chosen, &places, queue.as_deref()).await?
        }
        Action::Archive => set_status(feature, db, chosen, Status::Archived).await?,
        Action::Unarchive => set_status(feature, db, chosen, Status::Unresolved).await?,
        Action::Resolve => set_status(feature, db, chosen, Status::Resolved).await?,
    };
    let mut done = done.into_iter();
    Ok(skips.into_iter().filter_map(|skip| skip.map(Handled::skipped).or_else(|| done.next())).collect())
}

async fn set_status(feature: &Failures, db: &mut Db, mut records: Vec<Record>, status: Status) -> Result<Vec<Handled>> {
    for record in &mut records {
        (record.status, record.replay_id) = (status, None);
    }
    failures::save(db, &records).await?;
    if status != Status::Unresolved {
        release_holds(db, &records).await?;
    }
    match status {
        Status::Resolved => events::resolved(feature, db, &records, Resolution::Operator).await?,
        Status::Archived => events::changed(db, "FailedMessageArchived", "Archived", &records).await?,
        _ => events::changed(db, "FailedMessageUnArchived", "Unarchived", &records).await?,
    }
    Ok(vec![Handled::succeeded(); records.len()])
}

/// Releases the aggregates that these failures hold, as no replay will come. The failures must be saved first.
pub(super) async fn release_holds(db: &mut Db, records: &[Record]) -> Result<()> {
    let tokens: Vec<_> = records.iter().filter_map(|record| record.token).collect();
    if tokens.is_empty() {
        return Ok(());
    }
    let tokens = failures::unclaimed_tokens(db, &tokens).await?;
    queue::release_holds(db, &tokens).await
}
