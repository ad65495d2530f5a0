//! Cancels, reschedules and reruns commands. A request and a job's step both come here.

use std::time::Duration;

use ackwell_engine::commands::Dispatcher;
use ackwell_messages::{Outgoing, Route, erasure::key_of, rerun::rerun, sagas::Trigger};
use ackwell_store::{
    Db, Result,
    bulk::{self, Handled, Item, Job},
    commands::{self, Target},
    outbox::{self, Entry, Purpose},
    queue::{self, Canceling, Rescheduling},
};
use chrono::{DateTime, Utc};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{MANAGE, VIEW, routes::Commands};
use crate::bulk::{Kind, Step, Subject};

/// The most message bytes that one step holds in memory. The message that crosses the bound still goes.
const MAX_STEP_BYTES: i64 = 8 * 1024 * 1024;

pub(super) const CANCEL: Kind = Kind { name: "command.cancel", view: VIEW, manage: MANAGE };
pub(super) const RESCHEDULE: Kind = Kind { name: "command.reschedule", ..CANCEL };
pub(super) const RERUN: Kind = Kind { name: "command.rerun", ..CANCEL };

/// A job, and a position there.
type Place = (Uuid, i64);

/// Replays these failures in an actor's name, and says what became of each.
pub(crate) type Replay = Box<
    dyn for<'a> Fn(&'a mut Db, &'a str, &'a [(Uuid, Option<Place>)]) -> BoxFuture<'a, Result<Vec<Handled>>>
        + Send
        + Sync,
>;

pub(crate) struct Actions {
    pub commands: Commands,
    pub dispatcher: Dispatcher,
    pub replay: Replay,
}

/// Stored as a job's parameters.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Action {
    Cancel,
    Reschedule { due_time: DateTime<Utc> },
    Rerun,
}

impl Action {
    pub fn kind(self) -> &'static Kind {
        match self {
            Self::Cancel => &CANCEL,
            Self::Reschedule { .. } => &RESCHEDULE,
            Self::Rerun => &RERUN,
        }
    }

    pub fn describe(self, what: &str) -> String {
        match self {
            Self::Cancel => format!("Cancel {what}"),
            Self::Reschedule { due_time } => format!("Reschedule to {}: {what}", due_time.format("%F %TZ")),
            Self::Rerun => format!("Rerun {what}"),
        }
    }
}

/// What an action came to for one command.
pub(super) enum Acted {
    Done,
    /// It runs again under this id.
    Rerun(Uuid),
    /// Its failure was given to a replay.
    Replayed(Handled),
    /// The action does not apply to it, for this reason.
    Refused(String),
    /// Another transaction has it locked. The session is named if that has called `ackwell.complete`.
    Contended(Option<i32>),
}

/// Why a cancel that has met another transaction did nothing.
pub(super) fn contention(session: Option<i32>) -> String {
    match session {
        Some(session @ 1..) => format!(
            "its handler has called `ackwell.complete` in a transaction that is still open. To roll that back, run \
             `select pg_terminate_backend({session})`, and cancel again"
        ),
        _ => "its handler's transaction is committing; try again".into(),
    }
}

const GONE: &str = "there is no such command, or its record has expired";

impl Step for Actions {
    fn step<'a>(&'a self, db: &'a mut Db, job: &'a Job, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Handled>>> {
        Box::pin(self.take_step(db, job, items))
    }

    fn subjects<'a>(&'a self, db: &'a mut Db, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Subject>>> {
        let subject = |target: Option<Target>| {
            let (message_type, message_id) = target.map(|target| (target.r#type, target.id)).unzip();
            Subject { message_type, message_id }
        };
        Box::pin(async move { Ok(targets(db, items).await?.into_iter().map(subject).collect()) })
    }
}

async fn targets(db: &mut Db, items: &[Item]) -> Result<Vec<Option<Target>>> {
    let mut found = commands::targets(db, &Vec::from_iter(items.iter().map(|item| item.target.as_str()))).await?;
    Ok(items.iter().map(|item| found.remove(&key_of(&item.target))).collect())
}

impl Actions {
    async fn take_step(&self, db: &mut Db, job: &Job, items: &[Item]) -> Result<Vec<Handled>> {
        let action = job.task::<Action>()?;
        let (mut skips, mut chosen, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (item, target) in items.iter().zip(targets(db, items).await?) {
            if bytes >= MAX_STEP_BYTES {
                break;
            }
            skips.push(match (target, action) {
                (None, _) => Some(GONE),
                // Someone else has replayed it, so its effects would happen twice.
                (Some(target), Action::Rerun) if target.version != item.version => {
                    Some("it has run again since the job was made")
                }
                (Some(target), _) => {
                    bytes += if matches!(action, Action::Rerun) { target.body_size.into() } else { 0 };
                    chosen.push((target, Some((job.id, item.position))));
                    None
                }
            });
        }
        let mut acted = self.apply(db, &job.actor, action, &chosen).await?.into_iter();
        let mut handled = Vec::new();
        for acted in
            skips.into_iter().filter_map(|skip| skip.map(|why| Acted::Refused(why.into())).or_else(|| acted.next()))
        {
            handled.push(match acted {
                Acted::Done => Handled::succeeded(),
                Acted::Rerun(id) => Handled {
                    detail: Some(format!("runs again as `{id}`")),
                    reference: Some(id),
                    ..Handled::succeeded()
                },
                Acted::Replayed(replayed) => replayed,
                Acted::Refused(why) => Handled::skipped(why),
                Acted::Contended(session @ Some(_)) => Handled::failed(contention(session)),
                // A claim or a commit has it for a moment. The next step starts here, and to cancel twice does no harm.
                Acted::Contended(None) => {
                    bulk::postpone(db, job.id, Duration::from_millis(20)).await?;
                    break;
                }
            });
        }
        Ok(handled)
    }

    /// Says what became of each command.
    pub(super) async fn apply(
        &self,
        db: &mut Db,
        actor: &str,
        action: Action,
        targets: &[(Target, Option<Place>)],
    ) -> Result<Vec<Acted>> {
        let seqs = Vec::from_iter(targets.iter().map(|(target, _)| target.seq));
        let canceled = |canceling| match canceling {
            Canceling::Unknown => Acted::Refused(GONE.into()),
            Canceling::Contended(session) => Acted::Contended(session),
            Canceling::Ended(status) if status != "Canceled" => {
                Acted::Refused(format!("the command has ended as {status}"))
            }
            Canceling::Canceled | Canceling::Requested | Canceling::Ended(_) => Acted::Done,
        };
        let rescheduled = |(rescheduling, (target, _)): (_, &(Target, _))| match (rescheduling, &target.status) {
            (Rescheduling::Rescheduled, _) => Acted::Done,
            (Rescheduling::Expires(at), _) => {
                Acted::Refused(format!("the command expires at {}, so it would never run", at.format("%F %TZ")))
            }
            (Rescheduling::NotTimed, Some(status)) => Acted::Refused(format!("the command has ended as {status}")),
            (Rescheduling::NotTimed, None) => {
                Acted::Refused("the command waits neither for its due time nor for a retry".into())
            }
        };
        Ok(match action {
            Action::Cancel => queue::cancel(db, &seqs).await?.into_iter().map(canceled).collect(),
            Action::Reschedule { due_time } => {
                queue::reschedule(db, &seqs, due_time).await?.into_iter().zip(targets).map(rescheduled).collect()
            }
            Action::Rerun => self.rerun(db, actor, targets).await?,
        })
    }

    /// A command with an unresolved failure is replayed, as only that keeps its place and resolves the failure. Any other is
    /// sent again under a new id.
    async fn rerun(&self, db: &mut Db, actor: &str, targets: &[(Target, Option<Place>)]) -> Result<Vec<Acted>> {
        let (mut results, mut failures, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for (target, place) in targets {
            let refused = |why: &str| Some(Acted::Refused(why.into()));
            results.push(match (target.status.as_deref(), target.failure_id.zip(target.failure_status.as_deref())) {
                (None, _) => refused("the command has not finished"),
                (_, Some((failure, "unresolved"))) => {
                    failures.push((failure, *place));
                    None
                }
                (_, Some((_, "retryIssued"))) => {
                    refused("its failure has been replayed, and the replay is still in progress")
                }
                _ if target.is_erased => refused("its message has been erased"),
                (Some("Failed"), None) => refused("its failure is not listed here; replay it from the error queue"),
                _ => Some(match self.copy(db, target).await? {
                    Ok((id, entry)) => {
                        entries.push(entry);
                        Acted::Rerun(id)
                    }
                    Err(why) => Acted::Refused(why.into()),
                }),
            });
        }
        let mut replayed = (self.replay)(db, actor, &failures).await?.into_iter().map(Acted::Replayed);
        outbox::add(db, &entries).await?;
        Ok(results.into_iter().filter_map(|result| result.or_else(|| replayed.next())).collect())
    }

    /// The new command and its id, or why there can be none.
    async fn copy(&self, db: &mut Db, target: &Target) -> Result<Result<(Uuid, Entry), &'static str>> {
        let content = commands::content(db, &target.id, true).await?;
        let Some(content) = content.filter(|content| !content.is_erased) else { return Ok(Err(GONE)) };
        if Trigger::of(&content.message).is_some() {
            return Ok(Err("it is a saga's timeout, which fires only once"));
        }
        let (id, sender) = (Uuid::now_v7(), self.dispatcher.sender());
        let route = Route::queue(if target.heavy { &sender.heavy_queue } else { &sender.commands_queue });
        let message = rerun(content.message, &target.id, &id.to_string());
        let entry = Entry { reference: Some(id), ..Entry::new(Outgoing { route, message }, Purpose::Message) };
        Ok(Ok((id, target.aggregate.iter().fold(entry, |entry, aggregate| entry.in_order_of(aggregate)))))
    }
}
