//! `schedules`: the last and next runs of each, and pausing, resuming and triggering one.

use ackwell_messages::text::printable;
use chrono::{DateTime, Utc};
use clap::Subcommand;
use reqwest::Method;

use super::{
    client::segment,
    exit::CliResult,
    json::Answer,
    listing::{Columns, Session},
    output::{self, quoted},
    target::{Remote, Target},
    view::{Page, optional},
    when,
};
use crate::features::schedules::views::{RunView, ScheduleView, Triggered};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell schedules
  ackwell schedules show nightly --from 2027-03-27
  ackwell schedules pause nightly
  ackwell schedules trigger nightly";

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// List the schedules, with their last and next runs; this is the default
    List,
    /// Show a schedule, with its next five times
    Show {
        /// The schedule's name
        name: String,
        /// Calculate the next times from this time instead of now
        #[arg(long, value_name = "TIME", value_parser = when::due)]
        from: Option<DateTime<Utc>>,
    },
    /// Send no more ticks until the schedule is resumed
    Pause {
        /// The schedule's name
        name: String,
    },
    /// Resume at the next tick. Ticks that were missed during the pause are not sent
    Resume {
        /// The schedule's name
        name: String,
    },
    /// Send the schedule's message now, and print its id
    Trigger {
        /// The schedule's name
        name: String,
    },
}

pub(super) async fn run(target: &Target, Args { action, remote }: Args) -> CliResult {
    let session = remote.session(target)?;
    let (client, path) = (&session.client, |name: &str| segment(name).map(|name| format!("schedules/{name}")));
    let steer = |name: &str, verb: &str| path(name).map(|path| client.request(Method::POST, &format!("{path}/{verb}")));
    match action.unwrap_or(Action::List) {
        Action::List => list(&session).await,
        Action::Show { name, from } => {
            let query = from.map(|from| format!("?from={}", when::iso(from))).unwrap_or_default();
            session.show(&(path(&name)? + &query), show).await
        }
        Action::Pause { name } => {
            let schedule: Answer<ScheduleView> = client.call(steer(&name, "pause")?).await?;
            let resume = format!("{} schedules resume {}", output::program(), quoted(&name));
            session.done(&schedule.json, format!("The schedule {name} is paused. To resume it: {resume}"))
        }
        Action::Resume { name } => {
            let schedule: Answer<ScheduleView> = client.call(steer(&name, "resume")?).await?;
            let next = when::full(schedule.next.first().copied());
            session.done(&schedule.json, format!("The schedule {name} resumes at {next}."))
        }
        Action::Trigger { name } => {
            let triggered: Answer<Triggered> = client.call(steer(&name, "trigger")?).await?;
            if session.json {
                output::json(&triggered.json)
            } else {
                output::print(format!("{}\n", printable(&triggered.id)))
            }
        }
    }
}

async fn list(session: &Session) -> CliResult {
    let row = |schedule: &ScheduleView| {
        let ScheduleView { name, cron, timezone, r#type, paused, next, last, skipped, .. } = schedule;
        [
            name.clone(),
            cron.clone(),
            timezone.clone(),
            r#type.clone(),
            when::relative(last.as_ref().map(|run| run.sent_at)),
            optional(&last.as_ref().and_then(|run| run.status.as_ref())),
            if *paused { "paused".into() } else { when::relative(next.first().copied()) },
            skipped.to_string(),
        ]
    };
    let header = ["NAME", "CRON", "ZONE", "TYPE", "LAST", "STATUS", "NEXT", "SKIPPED"];
    session.list_all("schedules", Columns { noun: "schedule", header, row }).await
}

fn show(schedule: &ScheduleView) -> CliResult {
    let mut page = Page::default();
    page.fields([
        ("Name", schedule.name.clone()),
        ("State", if schedule.paused { "Paused" } else { "Active" }.into()),
        ("Cron", schedule.cron.clone()),
        ("Zone", schedule.timezone.clone()),
        ("Type", schedule.r#type.clone()),
        ("Catch up", schedule.catch_up.clone()),
        ("Overlap", schedule.overlap.clone()),
        ("Skipped", schedule.skipped.to_string()),
        ("To catch up", optional(&Some(schedule.catching_up).filter(|count| *count > 0))),
    ]);
    if let Some(RunView { command_id, scheduled_for, sent_at, triggered, status }) = &schedule.last {
        page.heading(if *triggered { "Last run, triggered by an operator" } else { "Last run" }).fields([
            ("Command", command_id.clone()),
            ("Status", optional(status)),
            ("Scheduled for", when::full(*scheduled_for)),
            ("Sent", when::full(*sent_at)),
        ]);
    }
    let title = if schedule.paused { "Next times, once it is resumed" } else { "Next times" };
    page.block(title, Vec::from_iter(schedule.next.iter().map(|time| when::full(*time))).join("\n")).print()
}
