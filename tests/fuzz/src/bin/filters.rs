//! The filters of failures and timeouts, from a query string: a part that is given is applied or refused by name.
//! One that was passed over would widen a bulk action.

#![no_main]
#![allow(dead_code, unexpected_cfgs)]

#[path = "../../../../worker/src/bulk/filter.rs"]
mod bulk;
#[path = "../../../../worker/src/features/failures/routes/filter.rs"]
mod failures;
#[path = "../../../../worker/src/support/moment.rs"]
mod moment;
#[path = "../../../../worker/src/features/timeouts/params.rs"]
mod timeouts;

use std::collections::BTreeMap;

use ackwell_messages::failure::Status;
use ackwell_store::{failures::Period, timeouts::Standing};
use failures::FailureFilter;
use http::ApiResult;
use timeouts::TimeoutFilter;

/// What those files name of the worker, which is too large to build with instrumentation.
mod http {
    pub(crate) use super::access;

    pub type ApiResult<T> = Result<T, ApiError>;

    pub struct ApiError(pub String);

    impl ApiError {
        pub fn bad_request(detail: impl Into<String>) -> Self {
            Self(detail.into())
        }
    }
}

mod support {
    pub(crate) use super::moment;
}

mod access {
    pub struct Caller;

    impl Caller {
        pub fn sees_credentials(&self) -> bool {
            true
        }
    }
}

mod actions {
    pub enum Action {
        Reschedule { due_time: chrono::DateTime<chrono::Utc>, payload: Option<ackwell_messages::timeouts::Payload> },
    }

    pub struct Order {
        pub timeout_id: String,
        pub expected_version: i64,
        pub action: Action,
        pub place: Option<()>,
    }
}

type Parts = BTreeMap<String, String>;

libfuzzer_sys::fuzz_target!(|query: &[u8]| {
    let Ok(parts) = serde_urlencoded::from_bytes::<Parts>(query) else { return };
    for result in [of_failures(&parts), of_timeouts(query)] {
        if let Err(http::ApiError(detail)) = result {
            let mut names = parts.keys().map(String::as_str).chain(["filter", "status"]);
            assert!(names.any(|name| detail.starts_with(&format!("`{name}`: "))), "{detail}");
        }
    }
});

fn of_failures(parts: &Parts) -> ApiResult<()> {
    let filter = bulk::strict_filter::<FailureFilter>(parts, &["queueAddress", "type"])?
        .parse(&[Status::Unresolved], &access::Caller)?;
    let applied = [
        filter.group.is_some(),
        filter.queue.is_some(),
        filter.endpoint.is_some(),
        filter.message_type.is_some(),
        filter.message_id.is_some(),
        filter.search.as_ref().is_some_and(|words| words.split_whitespace().next().is_some()),
        filter.header.as_ref().is_some_and(|(name, _)| !name.is_empty()),
        filter.failed.from.is_some(),
        filter.failed.to.is_some(),
        filter.modified != Period::default(),
    ];
    let status = parts.get("status");
    assert_eq!(applied.iter().filter(|applied| **applied).count() + status.iter().count(), parts.len());
    if filter.statuses.len() == Status::ALL.len() {
        let list = status.unwrap().to_lowercase();
        assert!(Status::ALL.iter().all(|status| list.contains(&status.name().to_lowercase())), "widened to all");
    }
    let mut texts = [filter.queue, filter.endpoint, filter.message_type, filter.search].into_iter().flatten();
    assert!(texts.all(|text| !text.contains('\0')));
    Ok(())
}

fn of_timeouts(query: &[u8]) -> ApiResult<()> {
    let Ok(given) = serde_urlencoded::from_bytes::<TimeoutFilter>(query) else { return Ok(()) };
    let filter = given.checked(Standing::Pending)?;
    assert_eq!(filter.due_after.is_some(), given.due_after.is_some());
    assert_eq!(filter.due_before.is_some(), given.due_before.is_some());
    assert!(format!("{:?}", filter.standing).eq_ignore_ascii_case(given.status.as_deref().unwrap_or("pending")));
    assert_eq!(filter.words.len(), given.q.unwrap_or_default().split_whitespace().count());
    let named = [filter.endpoint, filter.saga_type, filter.timeout_type, filter.correlation_value];
    assert!(named.into_iter().flatten().chain(filter.words).all(|text| !text.contains('\0')));
    Ok(())
}
