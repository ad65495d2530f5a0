//! One action on every timeout that matches a filter, as a job.

use std::collections::BTreeMap;

use ackwell_messages::{text, time, timeouts::Ticks};
use ackwell_store::{
    Db, Result,
    bulk::{Handled, Item, Job},
    timeouts::{Snapshot, Standing, records, search::Window, views::View},
};
use chrono::{DateTime, TimeDelta, Utc};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{
    actions::{self, Action, Order, Refusal},
    feature::{MANAGE, Timeouts, VIEW},
    params::{TimeoutFilter, date},
    views::TimeoutNames,
};
use crate::{
    bulk::{self, JobView, Kind, Pace, Step, Subject},
    http::{ApiError, ApiResult, access::Caller},
};

/// How many timeouts a dry run shows.
const PREVIEW: i64 = 100;

pub(super) const RESCHEDULE: Kind = kind("timeout.reschedule");
pub(super) const TRIGGER: Kind = kind("timeout.trigger");
pub(super) const CANCEL: Kind = kind("timeout.cancel");

const fn kind(name: &'static str) -> Kind {
    Kind { name, view: VIEW, manage: MANAGE }
}

impl Step for Timeouts {
    fn step<'a>(&'a self, db: &'a mut Db, job: &'a Job, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Handled>>> {
        Box::pin(step(self, db, job, items))
    }

    fn subjects<'a>(&'a self, db: &'a mut Db, items: &'a [Item]) -> BoxFuture<'a, Result<Vec<Subject>>> {
        Box::pin(async move {
            let types =
                records::timeout_types(db, &Vec::from_iter(items.iter().map(|item| text::key(&item.target)))).await?;
            Ok(types.into_iter().map(|message_type| Subject { message_type, message_id: None }).collect())
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum TimeoutVerb {
    Reschedule,
    Trigger,
    Cancel,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimeoutActionRequest {
    pub action: TimeoutVerb,
    /// As for the list, so `{}` means all that are pending, and neither overdue nor failed.
    #[schema(value_type = TimeoutFilter)]
    pub filter: BTreeMap<String, String>,
    /// To reschedule: the new due time of them all. Give this or `by`.
    #[schema(format = DateTime)]
    pub due_time: Option<String>,
    /// To reschedule: how far each due time moves, such as `2d` or `-90m`.
    pub by: Option<String>,
    /// Only this many, from the first that is due.
    pub limit: Option<u32>,
    /// Timeouts a second. No limit by default.
    pub rate: Option<f64>,
    /// Pause once this many have failed; 0 for never. The default is ten or more, and 20% of those tried.
    pub pause_after: Option<u32>,
    /// Show what would happen, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

/// A list passes over a parameter that it does not know, or that is empty. Here, that would widen the action.
fn strict_filter(fields: &BTreeMap<String, String>) -> ApiResult<TimeoutFilter> {
    let known = TimeoutFilter::into_params(|| None);
    for (name, value) in fields {
        if !known.iter().any(|parameter| parameter.name == *name) {
            return Err(ApiError::bad_request(format!("`filter`: unknown field `{}`", text::truncate(name, 80))));
        }
        if value.trim().is_empty() {
            return Err(ApiError::bad_request(format!("`filter`: `{name}` is empty; leave it out to mean any")));
        }
    }
    serde_path_to_error::deserialize(serde_json::json!(fields))
        .map_err(|error| ApiError::bad_request(format!("`filter`: `{}`: {}", error.path(), error.inner())))
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutAction {
    /// How many timeouts it is or would be applied to.
    pub count: i64,
    /// The job that does it. `/api/jobs/{id}/items` has each timeout's outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobView>,
    /// For a dry run: the first 100 by due time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeouts: Option<Vec<TimeoutPreview>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TimeoutPreview {
    #[serde(flatten)]
    pub names: TimeoutNames,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub due_time: Option<DateTime<Utc>>,
    /// The due time that would be asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested_due_time: Option<DateTime<Utc>>,
    /// Why no request would be sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
}

/// Stored as a job's parameters.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Task {
    Reschedule { due_time: DateTime<Utc> },
    Move { milliseconds: i64 },
    Trigger,
    Cancel,
}

impl Task {
    fn of(request: &TimeoutActionRequest) -> ApiResult<Self> {
        match (request.action, &request.due_time, &request.by) {
            (TimeoutVerb::Reschedule, Some(due_time), None) => {
                let due_time = date("due_time", due_time)?;
                actions::check_due_time(due_time, Utc::now())?;
                Ok(Self::Reschedule { due_time })
            }
            (TimeoutVerb::Reschedule, None, Some(by)) => {
                let (sign, length) = by.trim().strip_prefix('-').map_or((1, by.trim()), |length| (-1, length));
                let length = time::parse_duration(length.trim_start_matches('+'));
                let length = length.map_err(|error| ApiError::bad_request(format!("`by`: {error}")))?;
                Ok(Self::Move { milliseconds: sign * length.as_millis() as i64 })
            }
            (TimeoutVerb::Reschedule, ..) => {
                Err(ApiError::bad_request("to reschedule, give either `due_time` or `by`"))
            }
            (TimeoutVerb::Trigger, None, None) => Ok(Self::Trigger),
            (TimeoutVerb::Cancel, None, None) => Ok(Self::Cancel),
            _ => Err(ApiError::bad_request("only a reschedule takes `due_time` or `by`")),
        }
    }

    fn order(self, timeout_id: &str, expected_version: i64) -> Order {
        let action = match self {
            Self::Reschedule { due_time } => Action::Reschedule { due_time, payload: None },
            Self::Move { milliseconds } => Action::Move(TimeDelta::milliseconds(milliseconds)),
            Self::Trigger => Action::Trigger,
            Self::Cancel => Action::Cancel,
        };
        Order { timeout_id: timeout_id.to_owned(), expected_version, action, place: None }
    }

    fn kind(self) -> &'static Kind {
        match self {
            Self::Reschedule { .. } | Self::Move { .. } => &RESCHEDULE,
            Self::Trigger => &TRIGGER,
            Self::Cancel => &CANCEL,
        }
    }

    fn describe(self, which: &str) -> String {
        match self {
            Self::Reschedule { due_time } => format!("Reschedule to {}: {which}", due_time.to_rfc3339()),
            Self::Move { milliseconds } => {
                let length = humantime::format_duration(std::time::Duration::from_millis(milliseconds.unsigned_abs()));
                format!("Move {length} {}: {which}", if milliseconds < 0 { "earlier" } else { "later" })
            }
            Self::Trigger => format!("Trigger: {which}"),
            Self::Cancel => format!("Cancel: {which}"),
        }
    }
}

/// Starts a job over the timeouts that match now, each at the version that it has now, or shows what that would do.
pub(crate) async fn start(
    feature: &Timeouts,
    caller: &Caller,
    request: &TimeoutActionRequest,
) -> ApiResult<TimeoutAction> {
    let (task, given) = (Task::of(request)?, strict_filter(&request.filter)?);
    let mut filter = given.checked(Standing::Pending)?;
    if filter.standing == Standing::All {
        filter.standing = Standing::Open;
    }
    let pace = Pace { rate: request.rate, pause_after: request.pause_after }.checked()?;
    let limit = request.limit.map_or(i64::MAX, i64::from);
    let mut db = feature.store.query().await?;
    let mut snapshot = Snapshot::take_to_write(&mut db, feature.settings.overdue_after).await?;
    let found = snapshot.search(&filter, Window { limit: limit.min(PREVIEW), ..Window::default() }).await?;
    let count = found.timeouts.min(limit);
    bulk::check_size(count, "timeouts")?;
    if request.dry_run {
        let views = snapshot.views(&found.keys).await?;
        let timeouts = views.iter().map(|view| preview(task, view)).collect();
        return Ok(TimeoutAction { count, job: None, timeouts: Some(timeouts) });
    }
    let id = Uuid::now_v7();
    let (total, mut tx) = snapshot.enlist(id, &filter, count).await?;
    let description = task.describe(&given.describe());
    let parameters = serde_json::json!(task);
    let plan = bulk::Plan { id, total, kind: task.kind(), description, parameters, scope: None, pace };
    let job = bulk::start(&mut tx, caller, plan).await?;
    tx.commit().await?;
    Ok(TimeoutAction { count: total, job: Some(job), timeouts: None })
}

fn preview(task: Task, View { timeout, pending_operation, .. }: &View) -> TimeoutPreview {
    let pending = pending_operation.as_ref().map(|operation| operation.id);
    let plan = actions::plan(&task.order(timeout.id(), timeout.version()), Some(timeout), pending, Utc::now());
    TimeoutPreview {
        names: timeout.into(),
        version: timeout.version(),
        due_time: timeout.due_time().map(Ticks::time),
        requested_due_time: plan.as_ref().ok().and_then(|plan| plan.due_time),
        refusal: plan.err().map(|refusal| refusal.to_string()),
    }
}

async fn step(feature: &Timeouts, db: &mut Db, job: &Job, items: &[Item]) -> Result<Vec<Handled>> {
    let task = job.task::<Task>()?;
    let order = |item: &Item| Order { place: Some((job.id, item.position)), ..task.order(&item.target, item.version) };
    let results = actions::act(feature, db, &job.actor, &items.iter().map(order).collect::<Vec<_>>()).await?;
    let handled = results.into_iter().map(|result| match result {
        Ok(operation) => Handled::sent(operation),
        Err(refusal @ (Refusal::NotFound | Refusal::NotPending(_) | Refusal::Busy(_) | Refusal::Stale { .. })) => {
            Handled::skipped(refusal.to_string())
        }
        Err(refusal @ (Refusal::TooFarAhead | Refusal::NoAddress | Refusal::Unsendable(_))) => {
            Handled::failed(refusal.to_string())
        }
    });
    Ok(handled.collect())
}
