//! `jobs`: bulk actions, which run on the workers and outlive the terminal.

mod follow;
mod start;

use ackwell_store::bulk::Status;
use clap::Subcommand;
use reqwest::Method;

use super::{
    client::segment,
    exit::CliResult,
    json::Answer,
    listing::{Columns, Limit, Session},
    view::{Page, optional},
    when,
};
use crate::bulk::{JobView, routes::JobItem};
pub(super) use follow::Follow;
pub(super) use start::{Bulk, Order};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell jobs list --status paused
  ackwell jobs items ID --outcome failed
  ackwell jobs resume ID --rate 10";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List jobs, newest first
    List {
        /// Only those with this status
        #[arg(long, ignore_case = true, value_parser = ["running", "paused", "stopped", "completed"])]
        status: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a job and its progress
    Show(Which),
    /// List a job's items with their outcomes
    Items {
        #[command(flatten)]
        job: Which,
        /// Only those with this outcome
        #[arg(long, ignore_case = true, value_parser = ["waiting", "sent", "succeeded", "failed", "skipped"])]
        outcome: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Follow a job until it ends or pauses. Ctrl-C leaves it running
    Watch(Which),
    /// Pause a job
    Pause(Which),
    /// Resume a paused job, or change the rate of a running one
    Resume {
        #[command(flatten)]
        job: Which,
        #[command(flatten)]
        pace: Pace,
    },
    /// Stop a job permanently, and leave its remaining items unchanged
    Stop(Which),
}

#[derive(clap::Args)]
pub(super) struct Which {
    /// The job's id
    id: String,
}

#[derive(clap::Args, Default, serde::Serialize)]
pub(super) struct Pace {
    /// Process at most this many per second
    #[arg(long, value_name = "NUMBER", value_parser = rate)]
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<f64>,
    /// Pause once this many have failed; 0 never pauses [default: once at least 10, and 20% of those sent, have failed]
    #[arg(long, value_name = "NUMBER")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pause_after: Option<u32>,
}

impl Pace {
    pub fn add_to(&self, request: &mut serde_json::Value) {
        (request["rate"], request["pause_after"]) = (self.rate.into(), self.pause_after.into());
    }
}

/// JSON has no NaN, and would turn one into no limit at all.
fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.trim().trim_end_matches("/s").parse().ok();
    rate.filter(|rate: &f64| rate.is_finite() && *rate > 0.0).ok_or("expected a number above 0, such as 10 or 0.5")
}

impl Which {
    fn path(&self, rest: &str) -> CliResult<String> {
        Ok(format!("jobs/{}{rest}", segment(self.id.trim())?))
    }
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { status, limit } => {
            let row = |job: &JobView| {
                let (status, done) = (format!("{:?}", job.status), format!("{}/{}", handled(job), job.total));
                [
                    job.id.to_string(),
                    status,
                    done,
                    job.failed.to_string(),
                    when::relative(job.created_at),
                    job.description.clone(),
                ]
            };
            let header = ["ID", "STATUS", "DONE", "FAILED", "STARTED", "WHAT"];
            session.list("jobs", &vec![("status", status)], &limit, Columns { noun: "job", header, row }).await
        }
        Action::Show(job) => session.show(&job.path("")?, show).await,
        Action::Items { job, outcome, limit } => {
            let row = |item: &JobItem| {
                let message_id = optional(&item.message_id.as_ref().filter(|id| **id != item.id));
                [
                    item.id.clone(),
                    optional(&item.message_type),
                    message_id,
                    format!("{:?}", item.outcome),
                    optional(&item.detail),
                ]
            };
            let columns = Columns { noun: "item", header: ["ID", "TYPE?", "MESSAGE ID?", "OUTCOME", "DETAIL"], row };
            session.list(&job.path("/items")?, &vec![("outcome", outcome)], &limit, columns).await
        }
        Action::Watch(job) => {
            let job = session.client.get(&job.path("")?).await?;
            Follow::any_job()?.to_the_end(session, job).await
        }
        Action::Pause(job) => steer(session, &job.path("/pause")?, Pace::default()).await,
        Action::Resume { job, pace } => steer(session, &job.path("/resume")?, pace).await,
        Action::Stop(job) => steer(session, &job.path("/stop")?, Pace::default()).await,
    }
}

async fn steer(session: &Session, path: &str, pace: Pace) -> CliResult {
    let job: Answer<JobView> = session.client.call(session.client.request(Method::POST, path).query(&pace)).await?;
    session.done(&job.json, format!("{:?}: {}.", job.status, tally(&job)))
}

fn handled(job: &JobView) -> u64 {
    (job.total - job.waiting).unsigned_abs()
}

/// `40 succeeded, 2 failed, 8 waiting`.
fn tally(job: &JobView) -> String {
    let parts = [
        (job.succeeded, "succeeded"),
        (job.failed, "failed"),
        (job.skipped, "skipped"),
        (job.sent, "sent with no answer yet"),
        (job.waiting, if job.status == Status::Stopped { "left as they were" } else { "waiting" }),
    ];
    let parts = parts.into_iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> =
        parts.map(|(count, words)| format!("{} {words}", indicatif::HumanCount(count as u64))).collect();
    if parts.is_empty() { "no items".into() } else { parts.join(", ") }
}

fn show(job: &JobView) -> CliResult {
    Page::default()
        .fields([
            ("Id", job.id.to_string()),
            ("What", job.description.clone()),
            ("Status", format!("{:?}", job.status)),
            ("Reason", optional(&job.reason)),
            ("Items", format!("{}: {}", job.total, tally(job))),
            ("A second", optional(&job.rate.map(|rate| format!("{rate:?}")))),
            ("Pauses after", optional(&job.pause_after)),
            ("Started by", job.started_by.clone()),
            ("Started", when::full(job.created_at)),
            ("Finished", when::full(job.finished_at)),
        ])
        .print()
}
