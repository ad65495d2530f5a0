//! Replaying, editing, archiving and resolving.

use std::time::Duration;

use ackwell_messages::json::without_bom;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{filter::Filter, look};
use crate::cli::{
    body::{Body, Expected},
    client::segment,
    exit::{CliResult, Exit},
    jobs::{Bulk, Order, Pace},
    json::{Answer, Json},
    listing::Session,
    output::count,
    view, when,
};
use crate::features::failures::routes::{
    act::{FailureAction, FailureQueueCount},
    edit::EditAnswer,
};

#[derive(Clone, Copy)]
pub(super) struct Verb {
    name: &'static str,
    past: &'static str,
}

const REPLAY: Verb = Verb { name: "Replay", past: "Replayed" };
pub(super) const ARCHIVE: Verb = Verb { name: "Archive", past: "Archived" };
pub(super) const UNARCHIVE: Verb = Verb { name: "Unarchive", past: "Unarchived" };
pub(super) const RESOLVE: Verb = Verb { name: "Resolve", past: "Resolved" };

#[derive(clap::Args)]
pub(in crate::cli) struct Selection {
    /// The failure ids or message ids. Alternatively, give a filter or --all
    #[arg(value_name = "ID", conflicts_with_all = ["Filter", "all"])]
    ids: Vec<String>,
    #[command(flatten)]
    bulk: Bulk,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Replay {
    /// Send them to this queue, instead of the one in which each failed
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    #[command(flatten)]
    pace: Pace,
    /// Also wait for the results of the replays, and exit 0 only if none failed again
    #[arg(long, conflicts_with = "detach")]
    wait: bool,
    /// With --wait, give up this long after the last one was sent
    #[arg(long, value_name = "DURATION", value_parser = when::duration, default_value = "1m", requires = "wait")]
    timeout: Duration,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Edit {
    /// The failure's or the message's id
    id: String,
    /// The new body, @FILE, or - for standard input
    body: String,
    /// Send it to this queue, instead of the one in which it failed
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    /// Send the body byte for byte, even if it is broken JSON, UTF-16, empty, or the name of a file
    #[arg(long)]
    raw: bool,
}

pub(super) async fn edit(session: &Session, args: Edit) -> CliResult {
    // An edit resolves the original, so a body that its handler cannot read must not pass for one.
    let expected = match args.raw {
        true => Expected::Raw,
        false => {
            let original = look::body_of(session, &*look::find(session, &args.id).await?).await?;
            if Json::parse(without_bom(&original)).is_ok() { Expected::Json } else { Expected::Unknown }
        }
    };
    let body = STANDARD.encode(Body::read(Some(&args.body), expected)?.bytes);
    let request = json!({ "message_body_base64": body, "queue": args.to });
    let answer: Answer<EditAnswer> = session.client.post(&format!("edit/{}", segment(&args.id)?), &request).await?;
    let sent_as = answer.message_id;
    if answer.edit_ignored {
        return Err(Exit::Refused.because(format!("it was edited before, and sent as {sent_as}; nothing was sent now")));
    }
    session.done(&answer.json, format!("Sent the edit as {sent_as}."))
}

pub(super) async fn replay(session: &Session, args: Replay) -> CliResult {
    let mut request = json!({ "queue": args.to });
    args.pace.add_to(&mut request);
    act(session, args.selection, REPLAY, request, args.wait.then_some(args.timeout)).await
}

pub(super) async fn mark(session: &Session, selection: Selection, verb: Verb) -> CliResult {
    act(session, selection, verb, json!({}), None).await
}

async fn act(
    session: &Session,
    which: Selection,
    verb: Verb,
    mut request: Value,
    answers: Option<Duration>,
) -> CliResult {
    if which.ids.is_empty() {
        request["filter"] = which.bulk.filter(which.filter.query(&session.client).await?, verb.name)?;
    } else {
        // A limit makes a job of it, and only a job counts answers.
        request["limit"] = (answers.is_some() || which.bulk.detach).then_some(which.ids.len()).into();
        request["ids"] = which.ids.into();
    }
    let order = Order { path: "errors/actions", noun: "failure", verb: verb.name, request, details, preview, answers };
    let answer =
        which.bulk.run(session, order).await.map_err(|stop| match stop.message.ends_with("the id of a failure") {
            // To the worker, a name that is no GUID and no message's id is a bad request.
            true => stop.with_exit(Exit::NotFound),
            false => stop,
        });
    answer?.map_or(Ok(()), |answer| report(session, verb, &answer))
}

fn origin(origin: &FailureQueueCount) -> String {
    origin.queue.clone().filter(|name| !name.is_empty()).unwrap_or("an unknown queue".into())
}

fn preview(plan: &FailureAction) -> String {
    let rows = plan.queues.iter().flatten().map(|queue| [origin(queue), queue.count.to_string()]);
    view::table(["FAILED IN", "COUNT"], rows)
}

fn details(request: &Value, plan: &FailureAction) -> String {
    let from = match plan.queues.as_deref().unwrap_or_default() {
        [only] => origin(only),
        several => count(several.len(), "queue"),
    };
    format!(" from {from}{}", request["queue"].as_str().map(|queue| format!(" to {queue}")).unwrap_or_default())
}

/// For named failures, which the worker has dealt with at once.
fn report(session: &Session, verb: Verb, answer: &Answer<FailureAction>) -> CliResult {
    if answer.count > 0 || session.json {
        session.done(&answer.json, format!("{} {}.", verb.past, count(answer.count, "failure")))?;
    }
    let results = answer.results.iter().flatten();
    let left: Vec<_> = results.filter_map(|result| Some((result.id, result.detail.as_ref()?))).collect();
    if left.is_empty() {
        return Ok(());
    }
    let exit = if left.iter().all(|(_, detail)| detail.contains("no such")) { Exit::NotFound } else { Exit::Refused };
    let stop = exit.because(format!("did not {} {}", verb.name.to_lowercase(), count(left.len(), "failure")));
    Err(left.iter().fold(stop, |stop, (id, detail)| stop.note(format!("{id}: {detail}"))))
}
