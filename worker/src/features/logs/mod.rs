//! The routes of the audit log and the event log, and the expiry of both.

use ackwell_engine::base::{FleetSettings, SWEEP_BATCH, Sweep};
use ackwell_store::{Store, audit, event_log};
use axum::extract::State;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use crate::{
    features::parts::Parts,
    http::{
        ApiError, ApiResult, Paged, Paging, Params, Routes,
        access::{Permission, Role},
    },
    support::moment::{self, Meaning},
};

/// Anyone can cause these entries, so their number is bounded as well as their age.
const MAX_ANONYMOUS_DENIALS: i64 = 10_000;

const VIEW_AUDIT: Permission = Permission::new("audit:view", Role::Admin);

#[derive(Clone)]
pub(crate) struct Logs {
    pub store: Store,
    pub fleet_settings: FleetSettings,
}

type Shared = State<Logs>;

impl Logs {
    pub fn install(self, parts: &mut Parts) {
        let own = self.fleet_settings.own;
        parts.sweeps.push(Sweep::new("logs", own.audit_retention.min(own.errors_retention), self.clone(), sweep));
        parts.serve(
            Routes::default().add(VIEW_AUDIT, routes!(audit_log)).add(Permission::VIEW_FLEET, routes!(events)),
            self,
        );
    }
}

async fn sweep(logs: Logs) -> ackwell_store::Result<bool> {
    let mut db = logs.store.connection().await?;
    let in_force = logs.fleet_settings.in_force(&mut db).await?;
    let removed = [
        audit::expire(&mut db, in_force.audit_retention, SWEEP_BATCH).await?,
        audit::trim_anonymous_denials(&mut db, MAX_ANONYMOUS_DENIALS, SWEEP_BATCH).await?,
        event_log::expire(&mut db, in_force.errors_retention, SWEEP_BATCH).await?,
    ];
    Ok(removed.contains(&SWEEP_BATCH.unsigned_abs()))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AuditQuery {
    actor: Option<String>,
    /// An action such as `timeout.cancel`, or its noun alone.
    action: Option<String>,
    target: Option<String>,
    /// `Accepted`, `Refused` or `Denied`.
    outcome: Option<String>,
    /// Text that occurs, in any case, in the actor, action, target or detail.
    q: Option<String>,
    #[param(format = DateTime)]
    from: Option<String>,
    #[param(format = DateTime)]
    to: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct AuditEntry {
    id: i64,
    at: DateTime<Utc>,
    actor: String,
    action: String,
    target: String,
    /// `Accepted`, `Refused` or `Denied`.
    outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

/// Who did what, newest first.
#[utoipa::path(get, path = "/api/audit", tag = "access", params(AuditQuery, Paging),
    responses((status = 200, body = Vec<AuditEntry>)))]
async fn audit_log(
    State(logs): Shared,
    Params(query): Params<AuditQuery>,
    paging: Paging,
) -> ApiResult<Paged<AuditEntry>> {
    let filter = audit::Filter {
        actor: query.actor,
        action: query.action,
        target: query.target,
        outcome: one_of("outcome", query.outcome, ["Accepted", "Refused", "Denied"])?,
        text: query.q,
        from: date("from", query.from, Meaning::Since)?,
        to: date("to", query.to, Meaning::Until)?,
    };
    let (rows, total) = audit::list(&mut *logs.store.query().await?, &filter, paging.limit(), paging.offset()).await?;
    let entry = |audit::Row { id, at, actor, action, target, outcome, detail }| AuditEntry {
        id,
        at,
        actor,
        action,
        target,
        outcome,
        detail,
    };
    Ok(paging.of(rows.into_iter().map(entry).collect(), total))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EventQuery {
    category: Option<String>,
    event_type: Option<String>,
    /// `info`, `warning` or `error`.
    severity: Option<String>,
    /// A path such as `/message/{id}`.
    related_to: Option<String>,
    /// Text that occurs, in any case, in the description.
    q: Option<String>,
    #[param(format = DateTime)]
    from: Option<String>,
    #[param(format = DateTime)]
    to: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct EventLogItem {
    id: String,
    description: String,
    /// `info`, `warning` or `error`.
    severity: String,
    raised_at: DateTime<Utc>,
    related_to: Vec<String>,
    category: String,
    event_type: String,
}

/// What happened, newest first.
#[utoipa::path(get, path = "/api/eventlogitems", tag = "access", params(EventQuery, Paging),
    responses((status = 200, body = Vec<EventLogItem>)))]
async fn events(
    State(logs): Shared,
    Params(query): Params<EventQuery>,
    paging: Paging,
) -> ApiResult<Paged<EventLogItem>> {
    let filter = event_log::Filter {
        category: query.category,
        event_type: query.event_type,
        severity: one_of("severity", query.severity, ["info", "warning", "error"])?,
        related_to: query.related_to,
        text: query.q,
        from: date("from", query.from, Meaning::Since)?,
        to: date("to", query.to, Meaning::Until)?,
    };
    let mut db = logs.store.query().await?;
    let (rows, total) = event_log::list(&mut db, &filter, paging.limit(), paging.offset()).await?;
    let item = |row: event_log::Row| EventLogItem {
        id: format!("EventLogItem/{}/{}/{}", row.category, row.event_type, row.id),
        description: row.description,
        severity: row.severity,
        raised_at: row.at,
        related_to: row.related_to.into_iter().collect(),
        category: row.category,
        event_type: row.event_type,
    };
    Ok(paging.of(rows.into_iter().map(item).collect(), total))
}

fn one_of(name: &str, value: Option<String>, known: [&'static str; 3]) -> ApiResult<Option<&'static str>> {
    let unknown = || ApiError::bad_request(format!("query parameter `{name}`: must be one of {}", known.join(", ")));
    value.map(|value| known.into_iter().find(|one| one.eq_ignore_ascii_case(&value)).ok_or_else(unknown)).transpose()
}

fn date(name: &str, value: Option<String>, meaning: Meaning) -> ApiResult<Option<DateTime<Utc>>> {
    let parsed = value.map(|text| moment::in_query(&text, meaning)).transpose();
    parsed.map_err(|error| ApiError::bad_request(format!("query parameter `{name}`: {error}")))
}
