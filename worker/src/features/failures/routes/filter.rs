//! Filters and sort orders, as callers write them.

use ackwell_messages::failure::Status;
use ackwell_store::failures::{Filter, Period, Sort};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    http::{ApiError, ApiResult, access::Caller},
    support::moment::Meaning::{self, Since, Until},
};

const MAX_WORDS: usize = 16;

/// A failure must pass every part that is given.
#[derive(Clone, Debug, Default, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub(super) struct FailureFilter {
    /// A comma list of `unresolved`, `retryIssued`, `resolved` and `archived`; `-` excludes one.
    pub status: Option<String>,
    /// A group's id.
    pub group: Option<String>,
    /// The queue where it failed. ServiceControl's `queueAddress` means the same.
    #[serde(alias = "queueAddress", alias = "queueaddress")]
    pub queue: Option<String>,
    /// The endpoint where it failed.
    pub endpoint: Option<String>,
    /// The message's type.
    #[serde(alias = "type")]
    pub message_type: Option<String>,
    /// The message's id.
    pub message_id: Option<String>,
    /// A failure's or a message's id; else words, each of which must occur in the headers or the body.
    pub q: Option<String>,
    /// `name`, or `name=text` for an exact text.
    pub header: Option<String>,
    /// Failed at or after this time, or this long ago: `2h`.
    pub since: Option<String>,
    /// Failed at or before this time, or this long ago.
    pub until: Option<String>,
    /// Last changed in `from...to`.
    pub modified: Option<String>,
}

fn bad(name: &str, problem: impl std::fmt::Display) -> ApiError {
    ApiError::bad_request(format!("`{name}`: {problem}"))
}

impl FailureFilter {
    /// `statuses` stands in for a missing `status`.
    pub fn parse(self, statuses: &[Status], caller: &Caller) -> ApiResult<Filter> {
        let group = self.group.map(|id| id.parse().map_err(|_| bad("group", format!("`{id}` is not a group's id"))));
        if self.q.as_ref().is_some_and(|words| words.split_whitespace().count() > MAX_WORDS) {
            return Err(bad("q", format!("has more than {MAX_WORDS} words")));
        }
        let header = self.header.map(|header| match header.split_once('=') {
            Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
            None => (header, None),
        });
        if header.as_ref().is_some_and(|(name, _)| name.is_empty()) {
            return Err(bad("header", "has no name before `=`"));
        }
        let modified = match self.modified.as_deref().map(|range| range.split_once("...")) {
            Some(None | Some(("", ""))) => return Err(bad("modified", "must be two times with `...` between them")),
            Some(Some((from, to))) => {
                Period { from: moment("modified", from, Since)?, to: moment("modified", to, Until)? }
            }
            None => Period::default(),
        };
        let (since, until) = (self.since.unwrap_or_default(), self.until.unwrap_or_default());
        Ok(Filter {
            statuses: self::statuses(self.status.as_deref(), statuses)?,
            group: group.transpose()?,
            queue: self.queue,
            endpoint: self.endpoint,
            message_type: self.message_type,
            ids: None,
            message_id: self.message_id,
            search: self.q,
            header,
            sees_credentials: caller.sees_credentials(),
            modified,
            failed: Period { from: moment("since", &since, Since)?, to: moment("until", &until, Until)? },
        })
    }
}

pub(super) fn statuses(list: Option<&str>, default: &[Status]) -> ApiResult<Vec<Status>> {
    list.map_or_else(|| Ok(default.to_vec()), |list| Status::parse_list(list).map_err(|error| bad("status", error)))
}

/// A time, or a duration before now. Empty text is no bound.
fn moment(name: &str, text: &str, meaning: Meaning) -> ApiResult<Option<DateTime<Utc>>> {
    if text.is_empty() {
        return Ok(None);
    }
    crate::support::moment::in_query(text, meaning).map(Some).map_err(|problem| bad(name, problem))
}

#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Order {
    /// `time_sent` (the default), `time_of_failure`, `modified`, `message_type`, `message_id`, `status` or `id`.
    sort: Option<String>,
    /// `desc` (the default) or `asc`.
    direction: Option<String>,
}

impl Order {
    /// The key, and whether it descends.
    pub fn parse(&self) -> ApiResult<(Sort, bool)> {
        let sort = match self.sort.as_deref().map(str::to_ascii_lowercase).as_deref() {
            // ServiceControl takes the last four too, and has nothing of the kind to sort failures by.
            None | Some("time_sent" | "processed_at" | "critical_time" | "delivery_time" | "processing_time") => {
                Sort::Sent
            }
            Some("time_of_failure") => Sort::Failed,
            Some("modified") => Sort::Modified,
            Some("message_type") => Sort::MessageType,
            Some("message_id") => Sort::MessageId,
            Some("status") => Sort::Status,
            Some("id") => Sort::Id,
            Some(_) => {
                let known = "time_sent, time_of_failure, modified, message_type, message_id, status or id";
                return Err(bad("sort", format!("must be {known}")));
            }
        };
        match self.direction.as_deref().map(str::to_ascii_lowercase).as_deref() {
            None | Some("desc") => Ok((sort, true)),
            Some("asc") => Ok((sort, false)),
            Some(_) => Err(bad("direction", "must be asc or desc")),
        }
    }
}
