//! Saga timeouts, from an endpoint's reports to an operator's requests.

mod actions;
mod bulk;
mod captures;
mod commands;
mod desk;
mod failures;
mod fleet;
mod input;
mod lists;
mod news;
mod operations;
mod overview;
mod reports;
mod retention;
pub mod sample;

use ackwell_tests::Reply;
use serde_json::Value;

use self::{
    desk::{Desk, REPORTS},
    sample::{Report, SATELLITE, Sample, from_now},
};

/// One field of every object in an array.
fn each(array: &Value, field: &str) -> Value {
    array.as_array().unwrap_or_else(|| panic!("no array: {array}")).iter().map(|item| item[field].clone()).collect()
}

/// Asserts the fields of `expected`, and leaves the others alone.
#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[field], value, "`{field}` of {actual}");
    }
}

#[track_caller]
fn assert_refused(reply: Reply, status: u16, cause: &str) {
    let detail = reply.expect(status).json()["detail"].to_string();
    assert!(detail.contains(cause), "{detail} does not say: {cause}");
}
