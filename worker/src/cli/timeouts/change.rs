//! Requests to the endpoint that owns a timeout, and the wait for its answer.

use std::{path::Path, time::Duration};

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::path;
use crate::{
    cli::{
        exit::{Exit, Outcome},
        json::Json,
        listing::Session,
        output::{self, quoted},
        when,
    },
    text_file,
};

#[derive(clap::Args)]
pub(in crate::cli) struct Which {
    /// The timeout's id
    id: String,
    /// Refuse if the timeout has another version [default: the one that it has now]
    #[arg(long, value_name = "NUMBER")]
    expected_version: Option<i64>,
    /// Don't wait for the endpoint's answer
    #[arg(long)]
    no_wait: bool,
    /// Wait this long for the endpoint's answer
    #[arg(long, value_name = "DURATION", value_parser = when::duration, default_value = "30s")]
    timeout: Duration,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Reschedule {
    #[command(flatten)]
    which: Which,
    /// The new due time, such as +2h (from now) or 2027-03-06T12:00Z
    #[arg(value_name = "TIME", value_parser = when::parse_future)]
    time: DateTime<Utc>,
    /// A new payload, or @FILE [default: keep it]
    #[arg(long)]
    payload: Option<String>,
    /// The new payload's content type [default: application/json]
    #[arg(long, value_name = "TYPE", requires = "payload")]
    content_type: Option<String>,
}

pub(super) async fn reschedule(session: &Session, args: Reschedule) -> Outcome {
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
    let due_time = when::iso(args.time);
    let body = json!({ "due_time": due_time, "payload": payload, "payload_content_type": args.content_type });
    let done = format!("Rescheduled {} to {}.", args.which.id, when::full(&due_time));
    request(session, args.which, "reschedule", body, done).await
}

pub(super) async fn simple(session: &Session, which: Which, verb: &str) -> Outcome {
    let done = format!("{} {}.", if verb == "cancel" { "Canceled" } else { "Triggered" }, which.id);
    request(session, which, verb, json!({}), done).await
}

async fn request(session: &Session, which: Which, verb: &str, mut body: Value, done: String) -> Outcome {
    let (client, id) = (&session.client, &which.id);
    body["expected_version"] = match which.expected_version {
        Some(version) => version.into(),
        None => client.get(&path(id)?).await?.number("version").into(),
    };
    let started = client.post(&format!("{}/{verb}", path(id)?), &body).await?;
    let follow = format!("See what becomes of it with: {} timeouts show {}", output::program(), quoted(id));
    if which.no_wait {
        return session.done(&started, format!("Asked the endpoint to {verb} {id}. {follow}"));
    }
    let operation = outcome(session, &started.text("operation_id"), which.timeout).await;
    let operation = operation.map_err(|stop| stop.note(format!("The request was sent. {follow}")))?;
    let failure = match operation.text("outcome").as_str() {
        "Applied" => return session.done(&operation, done),
        "Pending" => Exit::StillWaiting
            .because(format!("the endpoint has not answered within {:?}; is it running?", which.timeout))
            .note(follow),
        other => Exit::Failed.because(format!("the request was not applied: {other}: {}", operation.text("reason"))),
    };
    if session.json {
        output::json(&operation)?;
    }
    Err(failure)
}

/// The operation once it has ended, or as it is when patience runs out.
async fn outcome(session: &Session, id: &str, patience: Duration) -> Outcome<Json> {
    let _spinner = output::progress(None).with_message("Waiting for the endpoint's answer");
    let (deadline, mut pause) = (Instant::now() + patience, Duration::from_millis(20));
    loop {
        let operation = session.client.get(&format!("operations/{id}")).await?;
        if operation.text("outcome") != "Pending" || Instant::now() >= deadline {
            return Ok(operation);
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}
