//! Which failures a command is about.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::cli::{
    client::{Client, Query},
    exit::{CliResult, Exit},
    header, when,
};
use crate::features::failures::routes::groups::FailureGroup;

/// The ways to group, the default first.
pub(super) const CLASSIFIERS: [&str; 6] = ["cause", "stack", "type", "endpoint", "queue", "instance"];
/// As much of a group's id as a table shows. Ids are hashes, so this much tells them apart.
pub(super) const SHORT_ID: usize = 8;
pub(super) const EVERY_STATUS: &str = "unresolved,retryIssued,resolved,archived";
const MAX_GROUPS_SEARCHED: u64 = 10_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub(in crate::cli) struct Filter {
    /// Only those with these statuses: a comma-separated list of unresolved, retryIssued, resolved and archived, or all
    #[arg(long, value_parser = statuses)]
    pub status: Option<String>,
    /// Only those of this group, by the id that `errors groups` shows
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    /// Only messages of this type
    #[arg(long = "type", value_name = "TYPE")]
    message_type: Option<String>,
    /// Only those that failed in this queue
    #[arg(long)]
    queue: Option<String>,
    /// Only those that failed at this endpoint
    #[arg(long)]
    endpoint: Option<String>,
    /// An id, or words that occur in the headers or the body
    #[arg(long, short = 'q', value_name = "WORDS")]
    search: Option<String>,
    /// Only those that have this header
    #[arg(long, value_name = "NAME[=VALUE]")]
    header: Option<String>,
    /// Only those that failed at this time or later, such as 2h (ago), today or 2027-03-06T12:00Z
    #[arg(long, value_name = "TIME", value_parser = when::since, allow_hyphen_values = true)]
    since: Option<DateTime<Utc>>,
    /// Only those that failed at this time or earlier. A day alone includes all of it
    #[arg(long, value_name = "TIME", value_parser = when::until, allow_hyphen_values = true)]
    until: Option<DateTime<Utc>>,
}

pub(super) fn statuses(text: &str) -> Result<String, std::convert::Infallible> {
    Ok(if text.trim().eq_ignore_ascii_case("all") { EVERY_STATUS } else { text }.to_owned())
}

impl Filter {
    pub async fn query(self, client: &Client) -> CliResult<Query> {
        let group = match self.group {
            Some(id) => Some(whole_id(client, id.trim()).await?),
            None => None,
        };
        Ok(vec![
            ("status", self.status),
            ("group", group),
            ("message_type", self.message_type),
            ("queue", self.queue),
            ("endpoint", self.endpoint),
            ("q", self.search),
            (
                "header",
                self.header
                    .map(|text| header::split(&text).map_or(text.clone(), |(name, value)| format!("{name}={value}"))),
            ),
            ("since", self.since.map(when::iso)),
            ("until", self.until.map(when::iso)),
        ])
    }
}

async fn whole_id(client: &Client, start: &str) -> CliResult<String> {
    if let Ok(whole) = start.parse::<Uuid>() {
        return Ok(whole.to_string());
    }
    if start.len() < SHORT_ID {
        return Err(Exit::BadInput.because(format!("--group needs at least {SHORT_ID} characters of a group's id")));
    }
    let (query, start) = (vec![("status", Some(EVERY_STATUS.to_owned()))], start.to_lowercase());
    for by in CLASSIFIERS {
        let groups = client
            .list::<FailureGroup>(&format!("recoverability/groups/{by}"), &query, MAX_GROUPS_SEARCHED)
            .await?
            .items;
        let found: Vec<_> =
            groups.iter().map(|group| group.id.to_string()).filter(|id| id.starts_with(&start)).collect();
        match &found[..] {
            [] => {}
            [only] => return Ok(only.clone()),
            _ => return Err(Exit::BadInput.because(format!("--group could mean any of {}", found.join(", ")))),
        }
    }
    Err(Exit::NotFound.because(format!("there is no group `{start}`")).note("`errors groups` lists them."))
}
