//! Starts a job.

use ackwell_messages::text;
use ackwell_store::{
    Db, Result, audit,
    bulk::{self, NewJob},
};
use axum::http::StatusCode;
use uuid::Uuid;

use super::{kinds::Kind, pace::Pace, routes::JobView};
use crate::http::{ApiError, ApiResult, access::Caller};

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
    let description = text::storable(text::truncate(&plan.description, 1000));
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
    let outcome = audit::AuditOutcome::Accepted;
    let entry =
        audit::NewRow { actor: &caller.name, action: &job.kind, target: &target, outcome, detail: Some(&detail) };
    audit::record(db, entry).await?;
    Ok(JobView::new(job, bulk::Counts::default()))
}
