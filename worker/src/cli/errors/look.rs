//! Lists and pages of failures.

use std::collections::BTreeMap;

use super::filter::{self, CLASSIFIERS, Filter, SHORT_ID};
use crate::cli::{
    client::segment,
    exit::CliResult,
    json::Answer,
    listing::{Columns, Limit, Session, print_counts},
    output::{self, count},
    view::{Page, optional},
    when,
};
use crate::features::failures::routes::{
    groups::FailureGroup,
    views::{FailureAttempt, FailureDetail, FailureHold, FailureView, ReplayView},
};

#[derive(clap::Args)]
pub(in crate::cli) struct Groups {
    /// What to group failures by. A cause is the error without its ids, numbers and times
    #[arg(long, ignore_case = true, value_parser = CLASSIFIERS, default_value = CLASSIFIERS[0])]
    by: String,
    /// Count those with these statuses: a comma-separated list, or all
    #[arg(long, value_parser = filter::statuses, default_value = "unresolved")]
    status: String,
    #[command(flatten)]
    limit: Limit,
}

pub(super) async fn list(session: &Session, mut filter: Filter, limit: &Limit) -> CliResult {
    let is_default = filter.status.is_none();
    filter.status.get_or_insert_with(|| "unresolved".into());
    let mut query = filter.query(&session.client).await?;
    query.push(("sort", Some("time_of_failure".into())));
    if is_default {
        let row = |failure: &FailureView| {
            let [id, _, failed, kind, error] = row(failure);
            [id, failed, kind, error]
        };
        let header = ["ID", "FAILED", "TYPE", "ERROR"];
        return session.list("errors", &query, limit, Columns { noun: "unresolved failure", header, row }).await;
    }
    let header = ["ID", "STATUS", "FAILED", "TYPE", "ERROR"];
    session.list("errors", &query, limit, Columns { noun: "failure", header, row }).await
}

fn row(failure: &FailureView) -> [String; 5] {
    let (failed, kind) = (when::relative(failure.time_of_failure), optional(&failure.message_type));
    [failure.id.to_string(), failure.status.clone(), failed, kind, failure.summary.clone()]
}

pub(super) fn counts(counts: &BTreeMap<String, i64>) -> CliResult {
    print_counts(counts.clone())
}

pub(super) async fn groups(session: &Session, args: Groups) -> CliResult {
    let row = |group: &FailureGroup| {
        let [first, last] = [group.first, group.last].map(when::relative);
        [group.id.to_string()[..SHORT_ID].to_owned(), group.count.to_string(), first, last, group.title.clone()]
    };
    let columns = Columns { noun: "group", header: ["GROUP", "COUNT", "FIRST", "LAST", "TITLE"], row };
    let path = format!("recoverability/groups/{}", args.by.to_lowercase());
    session.list(&path, &vec![("status", Some(args.status))], &args.limit, columns).await
}

pub(super) async fn find(session: &Session, id: &str) -> CliResult<Answer<FailureDetail>> {
    session.client.get(&format!("errors/{}", segment(id)?)).await
}

/// By the failure's own id, as one message can have several.
pub(super) async fn body_of(session: &Session, failure: &FailureDetail) -> CliResult<Vec<u8>> {
    session.client.get_bytes(&format!("messages/{}/body", failure.unique_message_id)).await
}

pub(super) async fn body(session: &Session, id: &str) -> CliResult {
    output::body(&body_of(session, &*find(session, id).await?).await?)
}

fn hold(hold: &FailureHold) -> String {
    let waiting = count(hold.waiting, "command");
    format!("the aggregate {}, with {waiting} waiting; replay, edit or archive it to continue", hold.aggregate)
}

pub(super) async fn show(session: &Session, id: &str) -> CliResult {
    let detail = find(session, id).await?;
    if session.json {
        return output::json(&detail.json);
    }
    let (failure, error, attempts) = (&detail.view, &detail.view.exception, &detail.processing_attempts);
    let attempt = |attempt: &FailureAttempt| {
        [when::full(attempt.attempted_at), attempt.failure_details.exception.message.clone()]
    };
    let replay = |replay: &ReplayView| {
        let (by, to) = (replay.requested_by.clone(), replay.destination.clone());
        [when::full(replay.requested_at), by, to, format!("{:?}", replay.outcome), optional(&replay.reason)]
    };
    // The error has sections of its own.
    let shown_apart = ["NServiceBus.ExceptionInfo.Message", "NServiceBus.ExceptionInfo.StackTrace"];
    let headers = attempts.last().into_iter().flat_map(|last| &last.headers);
    let headers = headers.filter(|(name, _)| !shown_apart.contains(&name.as_str()));
    let (receiver, sender) = (failure.receiving_endpoint.as_ref(), failure.sending_endpoint.as_ref());
    let body = body_of(session, &detail).await?;
    Page::default()
        .fields([
            ("Id", detail.unique_message_id.to_string()),
            ("Message", failure.message_id.clone()),
            ("Type", optional(&failure.message_type)),
            ("Status", failure.status.clone()),
            ("Holds", optional(&failure.holds.as_ref().map(hold))),
            ("May repeat", optional(&failure.possible_duplicate_of)),
            ("Failed", when::full(failure.time_of_failure)),
            ("Queue", optional(&failure.queue_address)),
            ("Endpoint", optional(&receiver.map(|endpoint| &endpoint.name))),
            ("Host", optional(&receiver.and_then(|endpoint| endpoint.host.as_ref()))),
            ("Sent by", optional(&sender.map(|endpoint| &endpoint.name))),
            ("Edit of", optional(&failure.edit_of)),
            ("Edited as", optional(&failure.edited_as)),
            ("Last replay", optional(&failure.replay_problem)),
        ])
        .block("Error", format!("{}: {}", error.exception_type, error.message))
        .block("Stack trace", optional(&error.stack_trace.as_ref().filter(|trace| **trace != error.message)))
        .table("Attempts", ["FAILED", "ERROR"], attempts.iter().filter(|_| attempts.len() > 1).map(attempt).collect())
        .table("Replays", ["WHEN", "BY", "TO", "OUTCOME", "REASON"], detail.replays.iter().map(replay).collect())
        .heading("Headers")
        .fields(headers.map(|(name, value)| (format!("  {name}"), value.clone())))
        .block("Body", body)
        .print()
}
