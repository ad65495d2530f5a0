//! `limits`: the use and the backlog of each, and an operator's values.

use ackwell_messages::rate::Rate;
use clap::Subcommand;
use reqwest::Method;
use serde_json::json;

use super::{
    client::segment,
    exit::CliResult,
    json::Answer,
    listing::{Columns, Session},
    target::{Remote, Target},
    view::{Page, optional},
};
use crate::features::limits::views::{KeyView, LimitValues, LimitView};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell limits
  ackwell limits show each-customer
  ackwell limits set vendor --rate 5/s
  ackwell limits reset vendor";

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// List the limits, with their use and backlog; this is the default
    List,
    /// Show a limit, with its busiest keys
    Show {
        /// The limit's name
        name: String,
    },
    /// Change a limit for the whole fleet, until it is reset
    Set {
        /// The limit's name
        name: String,
        #[command(flatten)]
        change: Change,
    },
    /// Restore the values from the workers' settings
    Reset {
        /// The limit's name
        name: String,
    },
}

#[derive(clap::Args)]
#[group(required = true)]
struct Change {
    /// The maximum number of commands that run concurrently
    #[arg(long, value_name = "NUMBER")]
    concurrency: Option<u32>,
    /// How often commands start, such as 10/s, 100/m or 5/10s
    #[arg(long)]
    rate: Option<Rate>,
}

pub(super) async fn run(target: &Target, Args { action, remote }: Args) -> CliResult {
    let session = remote.session(target)?;
    let (client, path) = (&session.client, |name: &str| segment(name).map(|name| format!("limits/{name}")));
    let request = match action.unwrap_or(Action::List) {
        Action::List => return list(&session).await,
        Action::Show { name } => return session.show(&path(&name)?, show).await,
        Action::Set { name, change: Change { concurrency, rate } } => {
            client.request(Method::PUT, &path(&name)?).json(&json!({ "concurrency": concurrency, "rate": rate }))
        }
        Action::Reset { name } => client.request(Method::DELETE, &path(&name)?),
    };
    let limit: Answer<LimitView> = client.call(request).await?;
    let source = limit.configured.as_ref().map_or(", as in the settings".into(), |configured| {
        format!(", until it is reset. The settings have {}", in_words(configured))
    });
    session.done(&limit.json, format!("The limit {} has {}{source}.", limit.name, in_words(&limit.values)))
}

fn in_words(LimitValues { concurrency, rate }: &LimitValues) -> String {
    let parts = [concurrency.map(|most| format!("concurrency {most}")), rate.as_ref().map(|it| format!("rate {it}"))];
    Vec::from_iter(parts.into_iter().flatten()).join(" and ")
}

/// It is empty unless an operator's values hold.
fn change(limit: &LimitView) -> String {
    optional(&limit.configured.as_ref().map(|values| format!("by an operator, from {}", in_words(values))))
}

fn burst(limit: &LimitView) -> String {
    optional(&Some(limit.burst).filter(|burst| *burst > 1))
}

async fn list(session: &Session) -> CliResult {
    let row = |limit: &LimitView| {
        let LimitView { name, values: LimitValues { concurrency, rate }, per, running, waiting, .. } = limit;
        let [running, waiting] = [running, waiting].map(ToString::to_string);
        [
            name.clone(),
            optional(concurrency),
            optional(rate),
            burst(limit),
            optional(per),
            running,
            waiting,
            change(limit),
        ]
    };
    let header = ["NAME", "CONCURRENCY", "RATE", "BURST?", "PER", "RUNNING", "WAITING", "CHANGED?"];
    session.list_all("limits", Columns { noun: "limit", header, row }).await
}

fn show(limit: &LimitView) -> CliResult {
    let row = |KeyView { key, running, waiting }: &KeyView| [optional(key), running.to_string(), waiting.to_string()];
    Page::default()
        .fields([
            ("Name", limit.name.clone()),
            ("Concurrency", optional(&limit.values.concurrency)),
            ("Rate", optional(&limit.values.rate)),
            ("Burst", burst(limit)),
            ("Per", optional(&limit.per)),
            ("Changed", change(limit)),
            ("Types", limit.types.join(", ")),
            ("Running", limit.running.to_string()),
            ("Waiting", limit.waiting.to_string()),
        ])
        .table("Busiest keys", ["KEY", "RUNNING", "WAITING"], limit.busiest_keys.iter().map(row).collect())
        .print()
}
