//! What callers send: filters, sorts, and the bodies of actions.

use ackwell_messages::{text, time, timeouts::Payload};
use ackwell_store::timeouts::{
    Filter, Standing,
    search::{Sort, Window},
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Deserializer, de::Error};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::actions::{Action, Order};
use crate::{
    http::{ApiError, ApiResult},
    support::moment::{self, Meaning},
};

const MAX_WORDS: usize = 16;

/// Finds a value by its name, in any case.
pub(super) fn choose<T: Copy>(field: &str, name: Option<&str>, choices: &[(&str, T)]) -> ApiResult<Option<T>> {
    let Some(name) = name else { return Ok(None) };
    let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let choices: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
        ApiError::bad_request(format!("`{field}`: `{}` is none of {}", text::truncate(name, 80), choices.join(", ")))
    })?;
    Ok(Some(found.1))
}

pub(super) fn date(field: &str, text: &str) -> ApiResult<DateTime<Utc>> {
    time::parse(text).map_err(|error| ApiError::bad_request(format!("`{field}`: {error}")))
}

fn bound(field: &str, text: &str) -> ApiResult<DateTime<Utc>> {
    moment::in_query(text, Meaning::Due).map_err(|problem| ApiError::bad_request(format!("`{field}`: {problem}")))
}

/// Which timeouts. Every condition that is given must hold.
#[derive(Clone, Debug, Default, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub(crate) struct TimeoutFilter {
    /// `pending` (neither overdue nor failed), `overdue`, `failed`, `open` (those three) or `all`.
    #[serde(alias = "tab")]
    pub status: Option<String>,
    /// The endpoint's exact name.
    pub endpoint: Option<String>,
    /// The saga's exact type.
    pub saga_type: Option<String>,
    /// The timeout's exact type.
    pub timeout_type: Option<String>,
    pub saga_id: Option<Uuid>,
    /// The exact correlation value.
    pub correlation_value: Option<String>,
    /// Words that must each occur, in any case, within the correlation value, saga type, timeout type or endpoint.
    pub q: Option<String>,
    /// Due at this time or later.
    pub due_after: Option<String>,
    /// Due before this time.
    pub due_before: Option<String>,
}

impl TimeoutFilter {
    /// For people, such as "overdue timeouts, endpoint `Sales`".
    pub(super) fn describe(&self) -> String {
        let conditions = [
            ("endpoint", &self.endpoint),
            ("saga type", &self.saga_type),
            ("timeout type", &self.timeout_type),
            ("saga", &self.saga_id.map(Into::into)),
            ("correlation value", &self.correlation_value),
            ("words", &self.q),
            ("due from", &self.due_after),
            ("due before", &self.due_before),
        ];
        let mut description = format!("{} timeouts", self.status.as_deref().unwrap_or("pending").to_lowercase());
        description
            .extend(conditions.iter().filter_map(|(name, value)| Some(format!(", {name} `{}`", value.as_ref()?))));
        description
    }

    pub(super) fn checked(&self, default: Standing) -> ApiResult<Filter> {
        let standings = [
            ("pending", Standing::Pending),
            ("overdue", Standing::Overdue),
            ("failed", Standing::Failed),
            ("open", Standing::Open),
            ("all", Standing::All),
        ];
        let storable = |value: &Option<String>| value.as_ref().map(|value| text::storable(value).into_owned());
        let words = storable(&self.q).unwrap_or_default();
        let words: Vec<_> = words.split_whitespace().map(str::to_lowercase).collect();
        if words.len() > MAX_WORDS {
            return Err(ApiError::bad_request(format!("`q`: a search has at most {MAX_WORDS} words")));
        }
        Ok(Filter {
            standing: choose("status", self.status.as_deref(), &standings)?.unwrap_or(default),
            endpoint: storable(&self.endpoint),
            saga_type: storable(&self.saga_type),
            timeout_type: storable(&self.timeout_type),
            saga_id: self.saga_id,
            correlation_value: storable(&self.correlation_value),
            words,
            due_after: self.due_after.as_ref().map(|text| bound("due_after", text)).transpose()?,
            due_before: self.due_before.as_ref().map(|text| bound("due_before", text)).transpose()?,
        })
    }
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Sorting {
    /// `due_time` (the default), `last_changed_at`, `endpoint`, `saga_type` or `timeout_type`.
    pub sort: Option<String>,
    /// `asc` (the default) or `desc`.
    pub direction: Option<String>,
}

impl Sorting {
    pub(super) fn window(&self, offset: i64, limit: i64) -> ApiResult<Window> {
        let sorts = [
            ("due_time", Sort::DueTime),
            ("last_changed_at", Sort::LastChangedAt),
            ("endpoint", Sort::Endpoint),
            ("saga_type", Sort::SagaType),
            ("timeout_type", Sort::TimeoutType),
        ];
        let descending = choose("direction", self.direction.as_deref(), &[("asc", false), ("desc", true)])?;
        let sort = choose("sort", self.sort.as_deref(), &sorts)?.unwrap_or_default();
        Ok(Window { sort, descending: descending.unwrap_or_default(), offset, limit })
    }
}

/// A bulk action takes `dry_run`. To pass over it here would do for real what the caller only meant to try.
fn no_dry_run<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(), D::Error> {
    match Option::<bool>::deserialize(deserializer)? {
        Some(true) => Err(D::Error::custom("only /api/timeouts/actions has a dry run")),
        Some(false) | None => Ok(()),
    }
}

/// The body of a trigger or a cancel.
#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct ExpectedVersion {
    /// The version that the caller saw.
    pub expected_version: i64,
    #[serde(default, rename = "dry_run", deserialize_with = "no_dry_run")]
    #[schema(ignore)]
    _dry_run: (),
}

impl ExpectedVersion {
    pub fn order(&self, timeout_id: String, action: Action) -> Order {
        Order { timeout_id, expected_version: self.expected_version, action, place: None }
    }
}

#[derive(Debug, Deserialize, ToSchema)]
pub(crate) struct Reschedule {
    /// The version that the caller saw.
    pub expected_version: i64,
    /// At most 8.5 years ahead.
    #[schema(format = DateTime)]
    pub due_time: String,
    /// The new payload. Without one, or with an empty one, the timeout keeps its payload.
    pub payload: Option<String>,
    /// `application/json` by default.
    pub payload_content_type: Option<String>,
    #[serde(default, rename = "dry_run", deserialize_with = "no_dry_run")]
    #[schema(ignore)]
    _dry_run: (),
}

impl Reschedule {
    pub fn order(self, timeout_id: String) -> ApiResult<Order> {
        let content_type = self.payload_content_type.filter(|text| !text.trim().is_empty());
        let content_type = content_type.unwrap_or_else(|| "application/json".into());
        if content_type.len() > 255 || content_type.contains(char::is_control) {
            return Err(ApiError::bad_request("`payload_content_type` must be one line of at most 255 bytes"));
        }
        let payload =
            self.payload.filter(|text| !text.is_empty()).map(|text| Payload { content_type, body: text.into() });
        let action = Action::Reschedule { due_time: date("due_time", &self.due_time)?, payload };
        Ok(Order { timeout_id, expected_version: self.expected_version, action, place: None })
    }
}
