//! Jobs: one action on a fixed set of items, at a pace, under an operator's control, and by whichever worker lives.
//!
//! To add a kind, list it in [`KINDS`]. To start a job, add its items under a new id and call [`start`], in one
//! transaction. An item whose step only sends a message gets its outcome later, through `ackwell_store::bulk::settle`.

mod pace;
pub(crate) mod routes;
mod runner;

use ackwell_engine::base::SWEEP_BATCH;
use ackwell_store::{
    Db, Result, audit,
    bulk::{self, Handled, Item, Job, NewJob},
};
use axum::http::StatusCode;
use futures_util::future::BoxFuture;
use uuid::Uuid;

use crate::{
    features::{failures, timeouts},
    http::{
        ApiError, ApiResult,
        access::{Caller, Permission},
    },
    runtime::Node,
};

pub(crate) use self::{
    pace::Pace,
    routes::{JobView, routes},
    runner::run,
};

/// Handles the next items in the transaction that records the results, and gives one result for each. It may stop
/// early, to bound its memory, but not before the first.
pub(crate) type Step = for<'a> fn(&'a Node, &'a mut Db, &'a Job, &'a [Item]) -> BoxFuture<'a, Result<Vec<Handled>>>;

pub(crate) struct Kind {
    /// A noun and a verb. It is stored with each job, and is the action in the audit log.
    pub name: &'static str,
    pub view: Permission,
    pub manage: Permission,
    pub step: Step,
}

const KINDS: &[Kind] = &[
    failures::REPLAY,
    failures::ARCHIVE,
    failures::UNARCHIVE,
    failures::RESOLVE,
    timeouts::RESCHEDULE,
    timeouts::TRIGGER,
    timeouts::CANCEL,
];

/// A newer release may have kinds that this one leaves alone.
fn kind_of(job: &Job) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| kind.name == job.kind)
}

/// A job's items are chosen by one statement, which must end within a request.
pub(crate) const MAX_ITEMS: i64 = 250_000;

/// Refuses a job over too many `things`.
pub(crate) fn check_size(count: i64, things: &str) -> ApiResult<()> {
    if count > MAX_ITEMS {
        let detail = format!("{count} {things} match, and a job takes {MAX_ITEMS}: name fewer, or set `limit`");
        return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, detail));
    }
    Ok(())
}

/// A job about to start.
pub(crate) struct Plan<'a> {
    /// The id under which its items were added.
    pub id: Uuid,
    pub total: i64,
    pub kind: &'a Kind,
    /// What it does to what, for people.
    pub description: String,
    /// For the kind's step.
    pub parameters: serde_json::Value,
    /// The group that it acts on, if it is one.
    pub scope: Option<Uuid>,
    pub pace: Pace,
}

/// Records the job and who started it.
pub(crate) async fn start(db: &mut Db, caller: &Caller, plan: Plan<'_>) -> Result<JobView> {
    let description = ackwell_messages::text::storable(ackwell_messages::text::truncate(&plan.description, 1000));
    let new = NewJob {
        id: plan.id,
        kind: plan.kind.name,
        description: &description,
        parameters: plan.parameters,
        scope: plan.scope,
        actor: &caller.name,
        total: plan.total,
        rate: plan.pace.rate,
        pause_after: plan.pace.pause_after.map(i64::from),
    };
    let job = bulk::create(db, &new).await?;
    let (target, detail) = (job.id.to_string(), format!("a job over {}: {description}", job.total));
    let outcome = audit::Outcome::Accepted;
    let entry =
        audit::Entry { actor: &caller.name, action: &job.kind, target: &target, outcome, detail: Some(&detail) };
    audit::record(db, entry).await?;
    Ok(JobView::new(job, bulk::Counts::default()))
}

pub(crate) async fn sweep(node: &Node) -> Result<bool> {
    let mut db = node.store.connection().await?;
    let retention = node.fleet_settings.in_force(&mut db).await?.errors_retention;
    bulk::expire(&mut db, retention, SWEEP_BATCH * 5).await
}
