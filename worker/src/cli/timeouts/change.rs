//! Requests to the endpoint that owns a timeout, and the wait for its answer.

use std::{path::Path, time::Duration};

use ackwell_messages::time;
use ackwell_store::timeouts::operations;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{Filter, path};
use crate::{
    cli::{
        exit::{CliResult, Exit},
        jobs::{Bulk, Order, Pace},
        json::{Answer, Json},
        listing::Session,
        output::{self, quoted},
        view::{self, optional},
        when,
    },
    features::timeouts::{
        bulk::TimeoutAction,
        routes::change::OperationStarted,
        views::{OperationDetail, TimeoutItem},
    },
    support::text_file,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Which {
    /// The timeout's id. Alternatively, give a filter or --all
    #[arg(conflicts_with_all = ["Filter", "Pace", "all", "limit", "dry_run", "detach"])]
    id: Option<String>,
    /// Refuse if the timeout has another version [default: its current version]
    #[arg(long, value_name = "NUMBER", requires = "id", conflicts_with_all = ["Filter", "all"])]
    expected_version: Option<i64>,
    /// Don't wait for the endpoint's answer
    #[arg(long)]
    no_wait: bool,
    /// Wait this long for the endpoint's answer
    #[arg(long, value_name = "DURATION", value_parser = when::duration, default_value = "30s", conflicts_with = "no_wait")]
    timeout: Duration,
    #[command(flatten)]
    bulk: Bulk,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("when").args(["time", "to", "by"]).required(true))]
#[command(override_usage = "ackwell timeouts reschedule [OPTIONS] <ID> <TIME|--by DURATION>
       ackwell timeouts reschedule [OPTIONS] <FILTER|--all> <--to TIME|--by DURATION>")]
pub(in crate::cli) struct Reschedule {
    #[command(flatten)]
    which: Which,
    /// The new due time, such as +2h (from now), "tomorrow 09:00" or 2027-03-06T12:00Z
    #[arg(value_name = "TIME", value_parser = when::due, help_heading = None)]
    time: Option<DateTime<Utc>>,
    /// The same as TIME, for use with a filter
    #[arg(long, value_name = "TIME", value_parser = when::due, allow_hyphen_values = true, help_heading = None)]
    to: Option<DateTime<Utc>>,
    /// Move the due time by this much, such as 2d or -90m
    #[arg(long, value_name = "DURATION", value_parser = when::shift, allow_hyphen_values = true, help_heading = None)]
    by: Option<TimeDelta>,
    /// A new payload, or @FILE [default: keep it]
    #[arg(long, requires = "id", conflicts_with_all = ["Filter", "all"], help_heading = None)]
    payload: Option<String>,
    /// The new payload's content type [default: application/json]
    #[arg(long, value_name = "TYPE", requires = "payload", help_heading = None)]
    content_type: Option<String>,
}

pub(super) async fn reschedule(session: &Session, mut args: Reschedule) -> CliResult {
    let (due, by) = (args.time.or(args.to), args.by.unwrap_or_default());
    let Some(id) = args.which.id.clone() else {
        let by = args.by.map(when::signed);
        return many(session, args.which, "Reschedule", json!({ "due_time": due.map(when::iso), "by": by })).await;
    };
    let payload = args.payload.map(|payload| match payload.strip_prefix('@') {
        Some(file) => text_file::read(Path::new(file)).map_err(|problem| Exit::BadInput.because(problem)),
        None => Ok(payload),
    });
    let payload = payload.transpose()?;
    // The endpoint would save it, and fail only when the timeout fires.
    if let (Some(Err(error)), None) = (payload.as_ref().map(|text| Json::parse(text.as_bytes())), &args.content_type) {
        let problem = Exit::BadInput.because(format!("the payload is not JSON: {error}"));
        return Err(problem.note("If it is something else, say what with --content-type."));
    }
    let due_time = match due {
        Some(due) => due,
        None => {
            let timeout: TimeoutItem = session.client.get(&path(&id)?).await?;
            args.which.expected_version.get_or_insert(timeout.version);
            timeout.due_time.ok_or_else(|| Exit::Refused.because("it has no due time to move"))? + by
        }
    };
    let body =
        json!({ "due_time": when::iso(due_time), "payload": payload, "payload_content_type": args.content_type });
    let done = format!("Rescheduled {id} to {}.", when::full(due_time));
    one(session, &id, &args.which, "reschedule", body, done).await
}

/// `verb` and `past` begin with a capital.
pub(super) async fn simple(session: &Session, which: Which, verb: &'static str, past: &str) -> CliResult {
    match &which.id {
        Some(id) => one(session, id, &which, &verb.to_lowercase(), json!({}), format!("{past} {id}.")).await,
        None => many(session, which, verb, json!({})).await,
    }
}

async fn many(session: &Session, which: Which, verb: &'static str, mut request: Value) -> CliResult {
    request["filter"] = which.bulk.filter(which.filter.query(), verb)?;
    request["filter"]["status"] = which.filter.status().into();
    which.pace.add_to(&mut request);
    let details = |request: &Value, _: &TimeoutAction| match (request["due_time"].as_str(), request["by"].as_str()) {
        (Some(due), _) => format!(" to {}", when::full(time::parse(due).ok())),
        (_, Some(by)) => format!(" by {by}"),
        _ => String::new(),
    };
    let answers = (!which.no_wait).then_some(which.timeout);
    let order = Order { path: "timeouts/actions", noun: "timeout", verb, request, details, preview, answers };
    which.bulk.run(session, order).await.map(drop)
}

fn preview(plan: &TimeoutAction) -> String {
    let rows = plan.timeouts.iter().flatten().map(|timeout| {
        let [due, new] = [timeout.due_time, timeout.requested_due_time].map(when::relative);
        [timeout.names.timeout_id.clone(), optional(&timeout.names.timeout_type), due, new, optional(&timeout.refusal)]
    });
    view::table(["ID", "TYPE", "DUE", "WOULD BE", "LEFT OUT BECAUSE"], rows)
}

async fn one(session: &Session, id: &str, which: &Which, verb: &str, mut body: Value, done: String) -> CliResult {
    let client = &session.client;
    body["expected_version"] = match which.expected_version {
        Some(version) => version.into(),
        None => client.get::<TimeoutItem>(&path(id)?).await?.version.into(),
    };
    let started: Answer<OperationStarted> = client.post(&format!("{}/{verb}", path(id)?), &body).await?;
    let follow = format!("See its outcome with: {} timeouts show {}", output::program(), quoted(id));
    if which.no_wait {
        return session.done(&started.json, format!("Asked the endpoint to {verb} {id}. {follow}"));
    }
    let operation = outcome(session, started.operation_id, which.timeout).await;
    let operation = operation.map_err(|stop| stop.note(format!("The request was sent. {follow}")))?;
    use operations::OperationOutcome::{Applied, Expired, Pending, Rejected, Superseded, Undeliverable};
    let failure = match operation.outcome {
        Applied => return session.done(&operation.json, done),
        Pending => Exit::StillWaiting
            .because(format!("the endpoint has not answered within {:?}; is it running?", which.timeout))
            .note(follow),
        other @ (Rejected | Superseded | Undeliverable | Expired) => {
            Exit::Failed.because(format!("the request was not applied: {other:?}: {}", optional(&operation.reason)))
        }
    };
    if session.json {
        output::json(&operation.json)?;
    }
    Err(failure)
}

/// The operation once it has ended, or as it is after `timeout`.
async fn outcome(session: &Session, id: Uuid, timeout: Duration) -> CliResult<Answer<OperationDetail>> {
    let _spinner = output::progress(None).with_message("Waiting for the endpoint's answer");
    let (deadline, mut pause) = (Instant::now() + timeout, Duration::from_millis(20));
    loop {
        let operation: Answer<OperationDetail> = session.client.get(&format!("operations/{id}")).await?;
        if operation.outcome != operations::OperationOutcome::Pending || Instant::now() >= deadline {
            return Ok(operation);
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
