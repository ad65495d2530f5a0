//! Replaying, archiving, unarchiving and resolving. A few named failures are done at once; any other set is a job.

use std::{collections::BTreeMap, sync::Arc};

use ackwell_messages::{failure::Status, text};
use ackwell_store::{
    Db, audit,
    bulk::ItemOutcome,
    failures::{self, Filter},
};
use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::{filter::FailureFilter, find, groups};
use crate::{
    bulk::{self, JobView, Pace, Plan},
    features::failures::{
        actions::{self, Action, Target},
        feature::{Failures, MANAGE, Shared},
    },
    http::{ApiError, ApiResult, Body, Routes, access::Caller},
};

/// More named failures than this are a job.
const MAX_AT_ONCE: usize = 100;

pub(super) fn routes() -> Routes<Arc<Failures>> {
    Routes::default().add(MANAGE, routes!(act_on_failures))
}

/// What an action came to.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureAction {
    /// How many failures it was or will be applied to.
    pub count: i64,
    /// For up to 100 named failures: what became of each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<FailureResult>>,
    /// For any other set: the job that does it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobView>,
    /// For a dry run: where the failures failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queues: Option<Vec<FailureQueueCount>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureResult {
    pub id: Uuid,
    /// `Sent`, `Succeeded`, `Failed` or `Skipped`.
    #[schema(value_type = String)]
    pub outcome: ItemOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct FailureQueueCount {
    /// Absent for failures of unknown origin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    pub count: i64,
}

impl IntoResponse for FailureAction {
    fn into_response(self) -> Response {
        (if self.queues.is_some() { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(self)).into_response()
    }
}

pub(super) type Acted = ApiResult<FailureAction>;

/// An operator's wish, but for the failures that it is about.
pub(super) struct Request<'a> {
    feature: &'a Failures,
    caller: &'a Caller,
    action: Action,
    pub pace: Pace,
    pub limit: Option<i64>,
    pub dry_run: bool,
}

impl<'a> Request<'a> {
    pub fn new(feature: &'a Failures, caller: &'a Caller, action: Action) -> Self {
        Self { feature, caller, action, pace: Pace::default(), limit: None, dry_run: false }
    }

    /// `id` is a failure's or a message's.
    pub async fn on_one(self, id: &str) -> Acted {
        let id = find(&mut *self.feature.store.query().await?, id).await?.id;
        self.on_failures(vec![id]).await
    }

    /// Each id is a failure's or, in a short list, a message's.
    pub async fn on_ids(self, names: &[String]) -> Acted {
        let mut ids = Vec::with_capacity(names.len());
        for name in names {
            let (own, name) = (name.trim().parse::<Uuid>().ok(), text::storable(name));
            let found = match names.len() {
                ..=MAX_AT_ONCE => find(&mut *self.feature.store.query().await?, &name).await.map(|record| record.id),
                _ => Err(ApiError::not_found(String::new())),
            };
            ids.push(match found {
                Err(error) if error.status == StatusCode::NOT_FOUND => own.ok_or_else(|| {
                    ApiError::bad_request(format!("`{}` is not the id of a failure", text::truncate(&name, 200)))
                })?,
                found => found?,
            });
        }
        ids.sort_unstable();
        ids.dedup();
        self.on_failures(ids).await
    }

    pub async fn on_group(self, id: &str) -> Acted {
        let (id, ..) = groups::find(self.feature, id).await?;
        self.on_filter(BTreeMap::from([("group".to_owned(), id.to_string())])).await
    }

    pub async fn on_filter(self, mut parts: BTreeMap<String, String>) -> Acted {
        let applicable = self.action.statuses();
        let mut filter = bulk::strict_filter::<FailureFilter>(&parts, &["queueAddress", "type"])?
            .parse(&applicable[..1], self.caller)?;
        filter.statuses.retain(|status| applicable.contains(status));
        if filter.statuses.is_empty() {
            let names = applicable.iter().map(|status| status.name()).collect::<Vec<_>>().join(" or ");
            return Err(ApiError::bad_request(format!("`status`: this action is for failures that are {names}")));
        }
        if let Some(group) = filter.group {
            let (_, _, title) = groups::find(self.feature, &group.to_string()).await?;
            parts.insert("group".into(), title);
        }
        let what = match parts.is_empty() {
            true => format!("all {} failures", applicable[0].name()),
            false => format!("the failures with {}", bulk::filter_in_words(&parts)),
        };
        self.in_a_job(filter, &what).await
    }

    async fn on_failures(self, ids: Vec<Uuid>) -> Acted {
        if ids.len() <= MAX_AT_ONCE && self.pace == Pace::default() && self.limit.is_none() && !self.dry_run {
            return self.at_once(ids).await;
        }
        let what = format!("{} named failures", ids.len());
        let filter = Filter { statuses: self.action.statuses().to_vec(), ids: Some(ids), ..Filter::default() };
        self.in_a_job(filter, &what).await
    }

    async fn at_once(self, mut ids: Vec<Uuid>) -> Acted {
        let mut tx = self.feature.store.begin_request().await?;
        let locked = failures::lock(&mut tx, &ids).await?;
        ids.sort_by_cached_key(|id| locked.iter().find(|it| it.id == *id).map(|it| (it.failed_at, it.received_at)));
        let targets: Vec<_> = ids.iter().map(|&id| Target { id, attempts: None, place: None }).collect();
        let handled = actions::apply_all(self.feature, &mut tx, &self.caller.name, &self.action, &targets).await?;
        let results = ids.into_iter().zip(handled);
        let results: Vec<_> =
            results.map(|(id, it)| FailureResult { id, outcome: it.outcome, detail: it.detail }).collect();
        for result in &results {
            self.audit(&mut tx, result).await?;
        }
        tx.commit().await?;
        let count = results.iter().filter(|result| result.detail.is_none()).count() as i64;
        Ok(FailureAction { count, results: Some(results), ..FailureAction::default() })
    }

    async fn audit(&self, db: &mut Db, result: &FailureResult) -> ackwell_store::Result<()> {
        let (outcome, detail) = match (&result.detail, &self.action) {
            (Some(why), _) => (audit::AuditOutcome::Refused, Some(why.clone())),
            (None, Action::Replay { queue: Some(queue), .. }) => {
                (audit::AuditOutcome::Accepted, Some(format!("to `{queue}`")))
            }
            (None, _) => (audit::AuditOutcome::Accepted, None),
        };
        let (actor, action, target) = (&self.caller.name, self.action.kind().name, &result.id.to_string());
        audit::record(db, audit::NewRow { actor, action, target, outcome, detail: detail.as_deref() }).await
    }

    async fn in_a_job(self, filter: Filter, what: &str) -> Acted {
        let pace = self.pace.checked()?;
        let mut tx = self.feature.store.begin_request().await?;
        if self.dry_run {
            let queues = failures::count_by_queue(&mut tx, &filter, self.limit).await?;
            let count = queues.iter().map(|(_, count)| count).sum();
            let queues = queues.into_iter().map(|(queue, count)| FailureQueueCount { queue, count }).collect();
            return Ok(FailureAction { count, queues: Some(queues), ..FailureAction::default() });
        }
        if self.limit.is_none_or(|limit| limit > bulk::MAX_ITEMS) {
            bulk::check_size(failures::count(&mut tx, &filter).await?, "failures")?;
        }
        let (id, limit) = (Uuid::now_v7(), self.limit.unwrap_or(i64::MAX).min(bulk::MAX_ITEMS));
        let plan = Plan {
            id,
            total: failures::enlist(&mut tx, id, &filter, limit).await?,
            kind: self.action.kind(),
            description: self.action.describe(what),
            parameters: serde_json::json!(self.action),
            scope: filter.group,
            pace,
        };
        let job = bulk::start(&mut tx, self.caller, plan).await?;
        tx.commit().await?;
        Ok(FailureAction { count: job.total, job: Some(job), ..FailureAction::default() })
    }
}

/// Checks the queue that a caller named in place of the origin.
pub(super) fn checked_queue(feature: &Failures, queue: Option<String>) -> ApiResult<Option<String>> {
    let problem = match queue.as_deref() {
        Some(queue) if queue.is_empty() || queue.len() > 255 || queue.contains('\0') => "is not the name of a queue",
        Some(queue) if feature.is_error_queue(queue) => "is an error queue; name another",
        _ => return Ok(queue),
    };
    Err(ApiError::bad_request(format!("`queue`: {problem}")))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum FailureVerb {
    Replay,
    Archive,
    Unarchive,
    Resolve,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct FailureActionRequest {
    action: FailureVerb,
    /// The failures by id. Give this or `filter`.
    ids: Option<Vec<String>>,
    /// `{}` means all that the action applies to. A replay with the status `retryIssued` alone sends those again.
    #[schema(value_type = Option<FailureFilter>)]
    filter: Option<BTreeMap<String, String>>,
    /// Replay to this queue, instead of the one in which each failed.
    queue: Option<String>,
    /// Only this many, from the oldest.
    limit: Option<u32>,
    /// Failures a second. No limit by default.
    rate: Option<f64>,
    /// Pause once this many have failed again; 0 for never. The default is ten or more, and 20% of those tried.
    pause_after: Option<u32>,
    /// Count, and change nothing.
    #[serde(default)]
    dry_run: bool,
}

/// Replays, archives, unarchives or resolves any set of failures.
#[utoipa::path(post, path = "/api/errors/actions", tag = "failures", request_body = FailureActionRequest,
    responses((status = 202, body = FailureAction), (status = 200, body = FailureAction, description = "A dry run."),
        (status = 404, body = ApiError), (status = 422, body = ApiError, description = "Too many for one job.")))]
async fn act_on_failures(State(feature): Shared, caller: Caller, Body(body): Body<FailureActionRequest>) -> Acted {
    if body.queue.is_some() && body.action != FailureVerb::Replay {
        return Err(ApiError::bad_request("`queue`: only a replay goes to a queue"));
    }
    let statuses = body.filter.as_ref().and_then(|filter| Status::parse_list(filter.get("status")?).ok());
    let action = match body.action {
        FailureVerb::Replay => {
            let again = statuses.is_some_and(|statuses| statuses == [Status::RetryIssued]);
            Action::Replay { queue: checked_queue(&feature, body.queue)?, again }
        }
        FailureVerb::Archive => Action::Archive,
        FailureVerb::Unarchive => Action::Unarchive,
        FailureVerb::Resolve => Action::Resolve,
    };
    let request = Request {
        pace: Pace { rate: body.rate, pause_after: body.pause_after },
        limit: body.limit.map(i64::from),
        dry_run: body.dry_run,
        ..Request::new(&feature, &caller, action)
    };
    match (body.ids, body.filter) {
        (Some(ids), None) => request.on_ids(&ids).await,
        (None, Some(filter)) => request.on_filter(filter).await,
        _ => Err(ApiError::bad_request("give either `ids` or `filter`; the filter `{}` means all")),
    }
}
