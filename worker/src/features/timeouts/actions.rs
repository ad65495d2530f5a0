//! An operator's reschedule, trigger or cancel: the one handler behind HTTP, the built-in commands and bulk jobs.

use std::collections::HashMap;

use ackwell_messages::{
    Outgoing, text,
    timeouts::{Change, ChangeRequest, MAX_DELAY, Payload, RequestError, Status, Timeout},
};
use ackwell_store::{
    Db, Result, audit,
    outbox::{self, Purpose},
    timeouts::{
        operations::{self, NewOperation},
        records,
    },
};
use axum::http::StatusCode;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use uuid::Uuid;

use super::{feature::Timeouts, upkeep};
use crate::http::{ApiError, ApiResult};

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Reschedule {
        due_time: DateTime<Utc>,
        payload: Option<Payload>,
    },
    /// Reschedule, counting from the timeout's own due time.
    Move(TimeDelta),
    Trigger,
    Cancel,
}

/// An action on one version of one timeout.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub timeout_id: String,
    pub expected_version: i64,
    pub action: Action,
    /// The job that it belongs to, and its position there.
    pub place: Option<(Uuid, i64)>,
}

/// Why an order was not taken, in the order of the checks.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("`due_time` is more than 8.5 years ahead, which is further than an endpoint can delay a message")]
    TooFarAhead,
    #[error("there is no such timeout; its saga may have completed")]
    NotFound,
    #[error("the timeout is {0:?}, and only a pending one can be changed")]
    NotPending(Status),
    #[error("the timeout's endpoint reported no management address, so it accepts no requests")]
    NoAddress,
    #[error("the request cannot be sent: {0}")]
    Unsendable(#[from] RequestError),
    #[error("the operation {0} on this timeout is still pending; wait for its outcome")]
    Busy(Uuid),
    #[error("the timeout is at version {actual}, not {expected}; look at it again before changing it")]
    Stale { expected: i64, actual: i64 },
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::TooFarAhead => StatusCode::BAD_REQUEST,
            Refusal::NotFound => StatusCode::NOT_FOUND,
            Refusal::NotPending(_) | Refusal::NoAddress | Refusal::Unsendable(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Refusal::Busy(_) | Refusal::Stale { .. } => StatusCode::CONFLICT,
        };
        Self::new(status, refusal.to_string())
    }
}

/// An order that passed every check.
pub(super) struct Plan {
    operation_id: Uuid,
    pub due_time: Option<DateTime<Utc>>,
    request: Outgoing,
}

impl Action {
    fn change(&self) -> operations::Change {
        match self {
            Self::Reschedule { .. } | Self::Move(_) => operations::Change::Reschedule,
            Self::Trigger => operations::Change::Trigger,
            Self::Cancel => operations::Change::Cancel,
        }
    }

    pub(super) fn audit_name(&self) -> &'static str {
        match self.change() {
            operations::Change::Reschedule => "timeout.reschedule",
            operations::Change::Trigger => "timeout.trigger",
            operations::Change::Cancel => "timeout.cancel",
        }
    }
}

pub(super) fn check_due_time(due_time: DateTime<Utc>, now: DateTime<Utc>) -> Result<(), Refusal> {
    if due_time - now > MAX_DELAY { Err(Refusal::TooFarAhead) } else { Ok(()) }
}

/// Decides on an order, given its timeout and that timeout's pending operation.
pub(super) fn plan(
    order: &Order,
    timeout: Option<&Timeout>,
    pending: Option<Uuid>,
    now: DateTime<Utc>,
) -> Result<Plan, Refusal> {
    let (due_time, payload) = match &order.action {
        Action::Reschedule { due_time, payload } => (Some(*due_time), payload.clone()),
        Action::Move(by) => (timeout.and_then(Timeout::due_time).map(|due| due.time() + *by), None),
        Action::Trigger => (Some(now), None),
        Action::Cancel => (None, None),
    };
    // Neither PostgreSQL nor the header form keeps more than microseconds.
    let due_time = due_time.map(|due| due.trunc_subsecs(6));
    due_time.map_or(Ok(()), |due_time| check_due_time(due_time, now))?;
    let timeout = timeout.ok_or(Refusal::NotFound)?;
    if timeout.status() != Status::Pending {
        return Err(Refusal::NotPending(timeout.status()));
    }
    let request = ChangeRequest {
        operation_id: Uuid::now_v7(),
        saga_type: timeout.saga_type().to_owned(),
        saga_id: timeout.saga_id(),
        timeout_id: text::original(timeout.id()),
        expected_version: order.expected_version,
        change: match (&order.action, due_time) {
            (Action::Cancel, _) => Change::Cancel,
            (_, Some(due_time)) => Change::Reschedule { due_time, payload },
            (_, None) => return Err(Refusal::NotPending(Status::Unknown)),
        },
    };
    let outgoing = request.encode(timeout.management_address().ok_or(Refusal::NoAddress)?)?;
    if let Some(operation) = pending {
        return Err(Refusal::Busy(operation));
    }
    if timeout.version() != order.expected_version {
        return Err(Refusal::Stale { expected: order.expected_version, actual: timeout.version() });
    }
    Ok(Plan { operation_id: request.operation_id, due_time, request: outgoing })
}

/// Checks orders for different timeouts, and writes their operations, audit entries and requests in the caller's
/// transaction. Returns each order's operation id, or why it has none.
pub(crate) async fn act(
    feature: &Timeouts,
    db: &mut Db,
    actor: &str,
    orders: &[Order],
) -> Result<Vec<Result<Uuid, Refusal>>> {
    let keys: Vec<_> = orders.iter().map(|order| text::key(&order.timeout_id)).collect();
    records::lock_timeouts(db, &keys).await?;
    let (timeouts, _) = records::load(db, &keys, &[]).await?;
    let timeouts: HashMap<_, _> = timeouts.iter().map(|timeout| (timeout.id(), timeout)).collect();
    let pending = operations::pending(db, &keys).await?;
    let ids: Vec<_> = pending.iter().map(|operation| operation.id).collect();
    let expired = upkeep::expire_operations(feature, db, &ids).await?;
    let pending = pending.iter().filter(|operation| !expired.contains(&operation.id));
    let pending: HashMap<_, _> = pending.map(|operation| (operation.timeout_id.as_str(), operation.id)).collect();

    let (mut results, mut new, mut requests, mut verdicts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for order in orders {
        let (timeout_id, &Order { expected_version, place, .. }) = (order.timeout_id.as_str(), order);
        let plan = plan(order, timeouts.get(timeout_id).copied(), pending.get(timeout_id).copied(), Utc::now());
        verdicts.push(verdict(order, plan.as_ref()));
        results.push(plan.map(|Plan { operation_id: id, due_time, request }| {
            let change = order.action.change();
            new.push(NewOperation { id, timeout_id, change, expected_version, requested_due_time: due_time, place });
            requests.push(outbox::Entry::new(request, Purpose::Request(id)));
            id
        }));
    }
    let entries = orders.iter().zip(&verdicts).map(|(order, (outcome, detail))| {
        let action = order.action.audit_name();
        audit::NewRow { actor, action, target: &order.timeout_id, outcome: *outcome, detail: Some(detail) }
    });
    audit::record_all(db, &entries.collect::<Vec<_>>()).await?;
    operations::add(db, actor, &new).await?;
    outbox::add(db, &requests).await?;
    Ok(results)
}

/// [`act`], for one order.
pub(super) async fn act_on(
    feature: &Timeouts,
    db: &mut Db,
    actor: &str,
    order: &Order,
) -> Result<Result<Uuid, Refusal>> {
    Ok(act(feature, db, actor, std::slice::from_ref(order)).await?.pop().unwrap_or(Err(Refusal::NotFound)))
}

/// What the audit log says about an order.
fn verdict(order: &Order, plan: Result<&Plan, &Refusal>) -> (audit::AuditOutcome, String) {
    match plan {
        Ok(Plan { operation_id, due_time, .. }) => {
            let mut detail = format!("operation {operation_id} on version {}", order.expected_version);
            detail.extend(due_time.map(|due| format!(", due {}", due.to_rfc3339())));
            if matches!(order.action, Action::Reschedule { payload: Some(_), .. }) {
                detail.push_str(", with a new payload");
            }
            detail.extend(order.place.map(|(job, _)| format!(", in the job {job}")));
            (audit::AuditOutcome::Accepted, detail)
        }
        Err(refusal) => (audit::AuditOutcome::Refused, refusal.to_string()),
    }
}

/// Takes one order in a transaction of its own, and returns its operation's id.
pub(crate) async fn request(feature: &Timeouts, actor: &str, order: &Order) -> ApiResult<Uuid> {
    let mut tx = feature.store.begin_request().await?;
    let result = act_on(feature, &mut tx, actor, order).await?;
    tx.commit().await?;
    Ok(result?)
}

/// Deletes a timeout's record, and tells no endpoint.
pub(crate) async fn forget(feature: &Timeouts, actor: &str, timeout_id: &str) -> ApiResult<()> {
    let mut tx = feature.store.begin_request().await?;
    let detail = (!records::forget(&mut tx, text::key(timeout_id)).await?).then_some("there was no such timeout");
    let outcome = audit::AuditOutcome::Accepted;
    audit::record(&mut tx, audit::NewRow { actor, action: "timeout.forget", target: timeout_id, outcome, detail })
        .await?;
    Ok(tx.commit().await?)
}
