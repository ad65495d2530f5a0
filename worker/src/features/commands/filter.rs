//! Filters of commands, as callers write them, and the search for words that one can ask for.

use std::{sync::Arc, time::Duration};

use ackwell_messages::needle::Needle;
use ackwell_store::{
    Store,
    commands::{self, Filter, Scope, Searched},
    failures::Period,
    queue::Seq,
};
use axum::http::StatusCode;
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use super::VIEW_CONTENT;
use crate::{
    http::{ApiError, ApiResult, access::Caller},
    support::moment::{self, Meaning},
};

const MAX_WORDS: usize = 16;

/// A search that has not found what it needs by then is given up.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(25);

const STATUSES: [(&str, Scope); 10] = [
    ("Waiting", Scope::Waiting),
    ("Scheduled", Scope::Scheduled),
    ("Backlog", Scope::Backlog),
    ("Running", Scope::Running),
    ("Completed", Scope::Completed),
    ("Failed", Scope::Failed),
    ("Canceled", Scope::Canceled),
    ("Rejected", Scope::Rejected),
    ("Cancelled", Scope::Canceled),
    ("All", Scope::All),
];

/// A command must pass every part that is given.
#[derive(Debug, Default, PartialEq, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub(super) struct CommandFilter {
    /// `Waiting`, `Running`, `Completed`, `Failed`, `Canceled` or `Rejected`, in any case. The waiting commands are also
    /// divided into `Scheduled`, whose due time has not come, and `Backlog`.
    status: Option<String>,
    #[serde(rename = "type")]
    command_type: Option<String>,
    aggregate: Option<String>,
    /// It also finds the first command of a flow, whose id this is.
    correlation_id: Option<String>,
    parent_id: Option<String>,
    heavy: Option<bool>,
    tenant: Option<String>,
    key: Option<String>,
    /// Received at or after this time, or this long ago: `2h`.
    since: Option<String>,
    /// Received at or before this time, or this long ago.
    until: Option<String>,
    /// Words, each of which must occur in the body. For writers and admins.
    q: Option<String>,
}

/// The words of a search.
pub(super) struct Words(Arc<Vec<Needle>>);

fn bad(name: &str, problem: impl std::fmt::Display) -> ApiError {
    ApiError::bad_request(format!("`{name}`: {problem}"))
}

impl CommandFilter {
    /// Whether every command passes it.
    pub fn is_empty(&self) -> bool {
        let status = self.status.clone().filter(|status| status.eq_ignore_ascii_case("all"));
        *self == Self { status, ..Self::default() }
    }

    pub fn parse(self, caller: &Caller) -> ApiResult<(Filter, Option<Words>)> {
        let Self { status, command_type, aggregate, correlation_id, parent_id, heavy, tenant, key, since, until, q } =
            self;
        let status = status.unwrap_or("All".into());
        let (_, scope) =
            STATUSES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(&status)).ok_or_else(|| {
                bad("status", "must be Waiting, Scheduled, Backlog, Running, Completed, Failed, Canceled or Rejected")
            })?;
        let time = |name, text: Option<String>, meaning| {
            text.map(|text| moment::in_query(&text, meaning).map_err(|problem| bad(name, problem))).transpose()
        };
        let received =
            Period { from: time("since", since, Meaning::Since)?, to: time("until", until, Meaning::Until)? };
        let filter = Filter {
            scope,
            command_type,
            heavy,
            aggregate,
            correlation_id,
            parent_id,
            tenant,
            key,
            received,
            ..Filter::default()
        };
        Ok((filter, q.map(|text| Words::parse(&text, caller)).transpose()?))
    }
}

impl Words {
    fn parse(text: &str, caller: &Caller) -> ApiResult<Self> {
        // What a search finds would give a body away.
        caller.require(VIEW_CONTENT)?;
        if text.split_whitespace().count() > MAX_WORDS {
            return Err(bad("q", format!("has more than {MAX_WORDS} words")));
        }
        let word = |word| Needle::new(word).map_err(|problem| bad("q", format!("each word {problem}")));
        Ok(Self(Arc::new(text.split_whitespace().map(word).collect::<ApiResult<_>>()?)))
    }

    /// Finds the commands that pass the filter and have the words, newest first, until there are no more or `is_enough` holds
    /// for their number and the time that has passed. Returns them, and whether they are all.
    pub async fn search(
        &self,
        store: &Store,
        filter: &Filter,
        is_enough: impl Fn(usize, Duration) -> bool,
    ) -> ApiResult<(Vec<Seq>, bool)> {
        let (began, mut all, mut before) = (Instant::now(), Vec::new(), Seq(i64::MAX));
        while !is_enough(all.len(), began.elapsed()) {
            if began.elapsed() > SEARCH_TIMEOUT {
                let detail = format!(
                    "the text search did not finish within {SEARCH_TIMEOUT:?}: add a type, a tenant, \
                     `since` or `until`"
                );
                return Err(ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, detail));
            }
            let _turn = store.search_turn().await?;
            let Searched { found, last } =
                commands::search(&mut *store.query().await?, filter, &self.0, before).await?;
            all.extend(found);
            let Some(last) = last else { return Ok((all, true)) };
            before = last;
        }
        Ok((all, false))
    }
}
