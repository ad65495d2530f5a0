//! Replaying, editing, archiving and resolving.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value, json};

use super::filter::Filter;
use crate::cli::{
    body::Body,
    client::segment,
    exit::{Exit, Outcome},
    jobs::{Follow, Pace},
    json::Json,
    listing::Session,
    output::{self, count},
    view, when,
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
    /// The failures, by their ids or their messages'. Or else give a filter, or --all
    #[arg(value_name = "ID", conflicts_with_all = ["Filter", "all"])]
    ids: Vec<String>,
    /// Every failure that the action applies to
    #[arg(long)]
    all: bool,
    /// Only this many, from the oldest
    #[arg(long, short = 'n', value_name = "NUMBER", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Say how many there are, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Don't ask before a bulk action
    #[arg(long, short)]
    yes: bool,
    /// Start the job, print its id, and don't follow it
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    filter: Filter,
}

#[derive(clap::Args)]
pub(in crate::cli) struct Replay {
    /// Send them to this queue, in place of where each failed
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    #[command(flatten)]
    pace: Pace,
    /// Wait for the handlers' answers too, and exit 0 only if none failed again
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
    /// Send it to this queue, in place of where it failed
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    /// Send the body byte for byte, even JSON that has a byte-order mark, is UTF-16 or is broken
    #[arg(long)]
    raw: bool,
}

pub(super) async fn edit(session: &Session, args: Edit) -> Outcome {
    let body = STANDARD.encode(Body::read(Some(&args.body), args.raw)?.bytes);
    let request = json!({ "message_body_base64": body, "queue": args.to });
    let answer = session.client.post(&format!("edit/{}", segment(&args.id)?), &request).await?;
    let sent_as = answer.text("message_id");
    if answer.get("edit_ignored").is_true() {
        return Err(Exit::Refused.because(format!("it was edited before, and sent as {sent_as}; nothing was sent now")));
    }
    session.done(&answer, format!("Sent the edit as {sent_as}."))
}

pub(super) async fn replay(session: &Session, args: Replay) -> Outcome {
    let mut request = json!(args.pace);
    request["queue"] = args.to.into();
    act(session, args.selection, REPLAY, request, args.wait.then_some(args.timeout)).await
}

pub(super) async fn mark(session: &Session, selection: Selection, verb: Verb) -> Outcome {
    act(session, selection, verb, json!({}), None).await
}

async fn act(session: &Session, which: Selection, verb: Verb, mut request: Value, wait: Option<Duration>) -> Outcome {
    let (client, action, named) = (&session.client, verb.name.to_lowercase(), which.ids.len());
    request["action"] = action.as_str().into();
    request["limit"] = which.limit.into();
    if named > 0 {
        request["ids"] = which.ids.into();
        // A limit makes a job of it, and only a job counts answers.
        if wait.is_some() || which.detach {
            request["limit"] = which.limit.map_or(named.into(), Value::from);
        }
    } else {
        let parts = which.filter.query(client).await?.into_iter();
        let filter: Map<_, _> = parts.filter_map(|(name, value)| Some((name.to_owned(), value?.into()))).collect();
        if filter.is_empty() && !which.all {
            return Err(
                Exit::BadInput.because(format!("say what to {action}: ids, a filter such as --group, or --all"))
            );
        }
        request["filter"] = filter.into();
    }

    if which.dry_run || named == 0 {
        let mut trial = request.clone();
        trial["dry_run"] = true.into();
        let plan = client.post("errors/actions", &trial).await?;
        let found = plan.number("count");
        if found == 0 {
            return session.done(&plan, format!("There is nothing to {action}."));
        } else if which.dry_run {
            session.done(&plan, format!("This would {action} {}.", count(found, "failure")))?;
            return if session.json { Ok(()) } else { print_queues(&plan) };
        }
        output::confirm(&question(verb, &plan, request["queue"].as_str()), which.yes).await?;
        // What fails while the question is open is not part of the answer.
        request["limit"] = found.into();
    }

    let follow = Follow::own_job(wait)?;
    let answer = client.post("errors/actions", &request).await?;
    let job = answer.get("job");
    if job.is_null() {
        return report(session, verb, &answer);
    }
    let (id, total) = (job.text("id"), job.number("total"));
    if total == 0 && named > 0 {
        return Err(Exit::Refused.because(format!("nothing to {action}: `errors show` has the status of each")));
    }
    output::say(format!("Job {id} will {action} {}.", count(total, "failure")));
    match which.detach {
        true if session.json => output::json(&job),
        true => output::print(id + "\n"),
        false => follow.to_the_end(session, job).await,
    }
}

fn origin(queue: &Json) -> String {
    Some(queue.text("queue")).filter(|name| !name.is_empty()).unwrap_or("an unknown queue".into())
}

fn print_queues(plan: &Json) -> Outcome {
    let rows = plan.get("queues").items().into_iter().map(|queue| [origin(&queue), queue.text("count")]);
    output::print(view::table(["FAILED IN", "COUNT"], rows))
}

fn question(verb: Verb, plan: &Json, to: Option<&str>) -> String {
    let from = match &plan.get("queues").items()[..] {
        [only] => origin(only),
        several => count(several.len() as u64, "queue"),
    };
    let to = to.map(|queue| format!(" to {queue}")).unwrap_or_default();
    format!("{} {} from {from}{to}", verb.name, count(plan.number("count"), "failure"))
}

/// For named failures, which the worker has dealt with at once.
fn report(session: &Session, verb: Verb, answer: &Json) -> Outcome {
    let (done, results) = (answer.number("count"), answer.get("results").items());
    if done > 0 || session.json {
        session.done(answer, format!("{} {}.", verb.past, count(done, "failure")))?;
    }
    let left: Vec<_> = results.iter().filter(|result| !result.get("detail").is_null()).collect();
    if left.is_empty() {
        return Ok(());
    }
    let exit = if left.iter().all(|result| result.text("detail").contains("no such")) {
        Exit::NotFound
    } else {
        Exit::Refused
    };
    let stop = exit.because(format!("did not {} {}", verb.name.to_lowercase(), count(left.len() as u64, "failure")));
    Err(left.iter().fold(stop, |stop, result| stop.note(format!("{}: {}", result.text("id"), result.text("detail")))))
}
