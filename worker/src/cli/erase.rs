//! `erase`: removes a person's data.

use std::time::Duration;

use serde_json::json;

use super::{
    body::{Body, Expected},
    exit::{CliResult, Exit},
    jobs::Follow,
    json::Answer,
    listing::Session,
    output::{self, count},
    target::{Remote, Target},
    view::{self, optional},
};
use crate::{
    bulk::{JobView, routes::JobItem},
    features::erasures::routes::{Erasure, ErasureFinding},
    support::text_file,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell erase ada@example.com --dry-run
  ackwell erase ada@example.com --unfinished --streams
  ackwell erase - --yes < address.txt";

#[derive(clap::Args)]
pub(super) struct Args {
    /// The text, or - to read it from standard input, which keeps it out of the shell's history
    text: String,
    /// Also cancel and erase unfinished commands, and drop unsent messages
    #[arg(long)]
    unfinished: bool,
    /// Also delete every event stream that contains the text, with all its events
    #[arg(long)]
    streams: bool,
    /// Show which records contain the text, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(serde::Deserialize)]
struct Started {
    job: Answer<JobView>,
}

pub(super) async fn run(target: &Target, args: Args) -> CliResult {
    let session = &args.remote.session(target)?;
    let mut request = json!({ "containing": text(args.text)?, "unfinished": args.unfinished, "streams": args.streams });
    if args.dry_run || !args.yes {
        request["dry_run"] = true.into();
        let plan: Answer<Erasure> = session.client.post("erasures", &request).await?;
        let what = show_plan(session, &plan)?;
        if args.dry_run || (plan.count == Some(0) && plan.complete == Some(true)) {
            return session.done(&plan.json, format!("This would erase {what}."));
        }
        output::confirm(&format!("Permanently erase {what}"), false).await?;
        request["dry_run"] = false.into();
    }
    let follow = Follow::own_job(Some(Duration::ZERO))?;
    let Started { job } = session.client.post("erasures", &request).await?;
    let items = format!("jobs/{}/items", job.id);
    output::say(format!("Job {} searches {} of record.", job.id, count(job.total, "kind")));
    follow.to_the_end(session, job).await?;
    if session.json {
        return Ok(());
    }
    let items: Vec<JobItem> = session.client.get(&items).await?;
    output::print(view::table(["KIND", "RESULT"], items.into_iter().map(|item| [item.id, optional(&item.detail)])))
}

fn text(given: String) -> CliResult<String> {
    if given != "-" {
        return Ok(given);
    }
    let text = text_file::decode(&Body::read(Some(&given), Expected::Raw)?.bytes);
    let text = text.map_err(|problem| Exit::BadInput.because(format!("cannot read standard input: {problem}")))?;
    if text.trim().lines().count() > 1 {
        return Err(Exit::BadInput.because("standard input has several lines; erase one text at a time"));
    }
    Ok(text.trim().into())
}

/// Prints what a dry run has found, and returns how much would be erased, in words.
fn show_plan(session: &Session, plan: &Erasure) -> CliResult<String> {
    let row = |ErasureFinding { kind, needs, erased, count, ids }: &ErasureFinding| {
        let needs = needs.map(|needs| format!("{needs:?}").to_lowercase());
        let fate = match (erased, needs) {
            (true, None) => "yes".into(),
            (true, Some(option)) => format!("yes, by --{option}"),
            (false, Some(option)) => format!("only with --{option}"),
            (false, None) => "no; change the settings".into(),
        };
        [kind.clone(), count.to_string(), fate, ids.join(", ")]
    };
    if let Some(found) = plan.found.as_ref().filter(|found| !found.is_empty() && !session.json) {
        output::print(view::table(["KIND", "COUNT", "ERASED", "WHICH"], found.iter().map(row)))?;
    }
    let kept: i64 = plan.found.iter().flatten().filter(|found| !found.erased).map(|found| found.count).sum();
    if kept > 0 {
        output::note(format!("The text would stay in {}.", count(kept, "record")));
    }
    let records = count(plan.count.unwrap_or_default(), "record");
    if plan.complete == Some(true) {
        return Ok(records);
    }
    output::note("There is more than a dry run can search. The erasure itself searches everything.");
    Ok(format!("at least {records}"))
}
