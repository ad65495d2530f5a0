//! `batches`: how far each has come, and what became of its members.

use clap::Subcommand;
use indicatif::HumanCount;
use reqwest::Method;
use serde::Deserialize;

use super::{
    client::segment,
    exit::CliResult,
    json::{Answer, Json},
    listing::{Columns, Limit, Session},
    output::{self, count, quoted},
    view::{Page, optional},
    when,
};
use crate::features::batches::views::{BatchView, MemberView};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell batches list --status failed
  ackwell batches show doc-7
  ackwell batches members doc-7 --status completed --page 2 --json";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List batches, newest first
    List {
        /// Only those with this status
        #[arg(long, ignore_case = true, value_parser = ["running", "failed", "completed"])]
        status: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a batch's progress and its failed members
    Show {
        /// The batch's id
        id: String,
    },
    /// List a batch's members with their results, in the order in which they were sent
    Members {
        /// The batch's id
        id: String,
        /// Only those with this status. A member that was rejected or canceled counts as failed
        #[arg(long, ignore_case = true, value_parser = ["pending", "failed", "completed"])]
        status: Option<String>,
        /// List this page
        #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        page: u32,
        /// The number of members per page
        #[arg(long, short = 'n', default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=1000))]
        limit: u32,
    },
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { status, limit } => {
            let header = ["ID", "STATUS", "PROGRESS", "STARTED", "COMPLETED?"];
            session.list("batches", &vec![("status", status)], &limit, Columns { noun: "batch", header, row }).await
        }
        Action::Show { id } => session.show(&format!("{}?status=failed", path(&id)?), show).await,
        Action::Members { id, status, page, limit } => members(session, &id, status, page, limit).await,
    }
}

fn path(id: &str) -> CliResult<String> {
    Ok(format!("batches/{}", segment(id)?))
}

/// Such as `19 of 20, 1 failed`.
fn progress(batch: &BatchView) -> String {
    let [completed, total, failed] = [batch.completed, batch.total, batch.failed].map(|it| HumanCount(it as u64));
    match batch.failed {
        0 => format!("{completed} of {total}"),
        _ => format!("{completed} of {total}, {failed} failed"),
    }
}

fn row(batch: &BatchView) -> [String; 5] {
    let (started, completed) = (when::relative(batch.created_at), when::relative(batch.completed_at));
    [batch.id.clone(), format!("{:?}", batch.status), progress(batch), started, completed]
}

fn show(batch: &BatchView) -> CliResult {
    let failed = batch.members.as_deref().unwrap_or_default();
    // The failure's id comes first, as that column is never cut.
    let row = |MemberView { id, r#type, status, error, failure_id, .. }: &MemberView| {
        [optional(failure_id), id.clone(), r#type.clone(), status.clone(), optional(error)]
    };
    Page::default()
        .fields([
            ("Id", batch.id.clone()),
            ("Status", format!("{:?}", batch.status)),
            ("Progress", progress(batch)),
            ("Started", when::full(batch.created_at)),
            ("Started by", batch.parent_id.clone()),
            ("First failure", when::full(batch.failed_at)),
            ("Completed", when::full(batch.completed_at)),
        ])
        .table("Failed members", ["FAILURE?", "COMMAND", "TYPE", "STATUS", "ERROR"], failed.iter().map(row).collect())
        .print()?;
    if batch.failed > failed.len() as i64 {
        let all = format!("{} batches members {} --status failed", output::program(), quoted(&batch.id));
        output::say(format!(
            "{} of {}; see the others with: {all}",
            failed.len(),
            count(batch.failed, "failed member")
        ));
    }
    Ok(())
}

async fn members(session: &Session, id: &str, status: Option<String>, page: u32, limit: u32) -> CliResult {
    #[derive(Deserialize)]
    struct Members {
        members: Vec<Json>,
    }
    let request = session.client.request(Method::GET, &path(id)?).query(&[("status", &status)]);
    let batch: Answer<BatchView> = session.client.call(request.query(&[("page", page), ("per_page", limit)])).await?;
    let row = |MemberView { id, r#type, status, result, error, failure_id }: &MemberView| {
        let result = optional(&result.as_deref().map(|result| Json::from(result).layout(false)));
        [id.clone(), r#type.clone(), status.clone(), result, optional(failure_id), optional(error)]
    };
    let header = ["COMMAND", "TYPE", "STATUS", "RESULT?", "FAILURE?", "ERROR?"];
    let Members { members } = batch.json.read()?;
    session.print_list(&members, Columns { noun: "member", header, row })?;

    let matching = match status.map(|status| status.to_ascii_lowercase()).as_deref() {
        None => batch.total,
        Some("completed") => batch.completed,
        Some("failed") => batch.failed,
        Some(_) => batch.total - batch.completed - batch.failed,
    };
    let pages = matching.unsigned_abs().div_ceil(limit.into()).max(1);
    if pages > 1 || page > 1 {
        output::say(format!("Page {page} of {pages}, for {}; see others with --page", count(matching, "member")));
    }
    Ok(())
}
