//! `timeouts`: looking at saga timeouts.

mod change;

use chrono::{DateTime, Utc};
use clap::Subcommand;
use reqwest::Method;
use serde_json::json;
use uuid::Uuid;

use super::{
    client::{Query, segment},
    exit::CliResult,
    json::Json,
    listing::{Columns, Limit, Session, print_counts},
    view::{Page, optional},
    when,
};
use crate::features::{
    timeout_counts::TimeoutCounts,
    timeouts::{
        overview::TimeoutGroup,
        views::{TimeoutDetail, TimeoutItem},
    },
};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell timeouts list --status overdue
  ackwell timeouts list --search order-7 --due-before +1d
  ackwell timeouts reschedule ID +2h
  ackwell timeouts cancel ID --expected-version 3
  ackwell timeouts reschedule --endpoint Sales --due-before +1d --by 2d --dry-run
  ackwell timeouts trigger --status overdue --rate 20";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List timeouts, the next due first
    List {
        /// Sort by this
        #[arg(long, ignore_case = true, value_parser = ["due_time", "last_changed_at", "endpoint", "saga_type", "timeout_type"])]
        sort: Option<String>,
        /// Reverse the order
        #[arg(long)]
        desc: bool,
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        filter: Filter,
    },
    /// Show a timeout, with its payload and history
    Show {
        /// The timeout's id
        id: String,
    },
    /// Count timeouts by status
    Counts,
    /// Count open timeouts by endpoint, saga and type
    Groups,
    /// Ask the endpoint to fire timeouts at another time
    Reschedule(change::Reschedule),
    /// Ask the endpoint to fire timeouts now
    Trigger(change::Which),
    /// Ask the endpoint not to fire timeouts
    Cancel(change::Which),
    /// Delete Ackwell's record of a timeout. The endpoint is not notified, and still fires it
    Forget {
        /// The timeout's id
        id: String,
    },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Filter")]
pub(super) struct Filter {
    /// Only those with this status [default: open, which is pending, overdue and failed]
    #[arg(long, ignore_case = true, value_parser = ["pending", "overdue", "failed", "open", "all"])]
    status: Option<String>,
    /// Only those of this endpoint
    #[arg(long)]
    endpoint: Option<String>,
    /// Only those of sagas of this type
    #[arg(long, value_name = "TYPE")]
    saga_type: Option<String>,
    /// Only those of this saga
    #[arg(long, value_name = "GUID")]
    saga_id: Option<Uuid>,
    /// Only those of this type
    #[arg(long = "type", value_name = "TYPE")]
    timeout_type: Option<String>,
    /// Words that occur in the correlation value, the types or the endpoint
    #[arg(long, short = 'q', value_name = "WORDS")]
    search: Option<String>,
    /// Only those due before this time, such as +2h
    #[arg(long, value_name = "TIME", value_parser = when::due, allow_hyphen_values = true)]
    due_before: Option<DateTime<Utc>>,
    /// Only those due at this time or later
    #[arg(long, value_name = "TIME", value_parser = when::due, allow_hyphen_values = true)]
    due_after: Option<DateTime<Utc>>,
}

impl Filter {
    fn status(&self) -> &str {
        self.status.as_deref().unwrap_or("open")
    }

    fn query(&self) -> Query {
        vec![
            ("status", self.status.clone()),
            ("endpoint", self.endpoint.clone()),
            ("saga_type", self.saga_type.clone()),
            ("saga_id", self.saga_id.map(|id| id.to_string())),
            ("timeout_type", self.timeout_type.clone()),
            ("q", self.search.clone()),
            ("due_before", self.due_before.map(when::iso)),
            ("due_after", self.due_after.map(when::iso)),
        ]
    }
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { filter, sort, desc, limit } => {
            let order = [("sort", sort), ("direction", desc.then(|| "desc".into()))];
            let header = ["ID", "STATUS", "DUE", "TYPE", "CORRELATION", "ENDPOINT"];
            let filter = Filter { status: Some(filter.status().into()), ..filter };
            let query = [filter.query(), order.into()].concat();
            session.list("timeouts", &query, &limit, Columns { noun: "timeout", header, row }).await
        }
        Action::Show { id } => session.show(&path(&id)?, show).await,
        Action::Counts => session.show("timeouts/counts", counts).await,
        Action::Groups => {
            let row = |group: &TimeoutGroup| {
                let [kind, saga, endpoint] =
                    [&group.timeout_type, &group.saga_type, &group.endpoint_name].map(optional);
                let TimeoutCounts { pending, overdue, failed } = group.counts;
                [kind, saga, endpoint, pending.to_string(), overdue.to_string(), failed.to_string()]
            };
            let header = ["TYPE", "SAGA", "ENDPOINT", "PENDING", "OVERDUE", "FAILED"];
            session.list_all("timeouts/groups", Columns { noun: "open timeout", header, row }).await
        }
        Action::Reschedule(args) => change::reschedule(session, args).await,
        Action::Trigger(which) => change::simple(session, which, "Trigger", "Triggered").await,
        Action::Cancel(which) => change::simple(session, which, "Cancel", "Canceled").await,
        Action::Forget { id } => {
            // The route answers the same for an id with a typing error.
            session.client.get::<Json>(&path(&id)?).await?;
            session.client.call::<Json>(session.client.request(Method::DELETE, &path(&id)?)).await?;
            session.done(&Json::of(&json!({ "timeout_id": id })), format!("Forgot {id}. Its endpoint was not told."))
        }
    }
}

fn path(id: &str) -> CliResult<String> {
    Ok(format!("timeouts/{}", segment(id)?))
}

fn counts(counts: &TimeoutCounts) -> CliResult {
    print_counts([("pending", counts.pending), ("overdue", counts.overdue), ("failed", counts.failed)])
}

fn status(timeout: &TimeoutItem) -> String {
    let status = match (timeout.is_failed, timeout.is_overdue) {
        (true, _) => "Failed".into(),
        (_, true) => "Overdue".into(),
        _ => format!("{:?}", timeout.status),
    };
    match &timeout.pending_operation {
        Some(operation) => format!("{status}, {} requested", format!("{:?}", operation.change).to_lowercase()),
        None => status,
    }
}

fn row(timeout: &TimeoutItem) -> [String; 6] {
    let (names, due) = (&timeout.names, when::relative(timeout.due_time));
    let [kind, correlation] = [&names.timeout_type, &names.correlation_value].map(optional);
    [names.timeout_id.clone(), status(timeout), due, kind, correlation, names.endpoint_name.clone()]
}

fn show(detail: &TimeoutDetail) -> CliResult {
    let (timeout, names) = (&detail.item, &detail.item.names);
    let history = detail.history.iter().map(|entry| {
        let detail = match entry.reason {
            Some(reason) => format!("{}: {reason:?}", optional(&entry.requested_change.map(|it| format!("{it:?}")))),
            None => when::full(entry.due_time),
        };
        let (kind, source) = (format!("{:?}", entry.kind), format!("{:?}", entry.source));
        [when::full(entry.changed_at), kind, entry.version.to_string(), source, detail]
    });
    let title = if detail.history_truncated { "History (some left out)" } else { "History" };
    Page::default()
        .fields([
            ("Id", names.timeout_id.clone()),
            ("Type", optional(&names.timeout_type)),
            ("Status", status(timeout)),
            ("Due", when::full(timeout.due_time)),
            ("Version", timeout.version.to_string()),
            ("Failure", optional(&timeout.failure_id)),
            ("Operation", optional(&timeout.pending_operation.as_ref().map(|pending| pending.operation_id))),
            ("Saga", names.saga_type.clone()),
            ("Saga id", names.saga_id.to_string()),
            ("Correlation", optional(&names.correlation_value)),
            ("Endpoint", names.endpoint_name.clone()),
            ("Host", optional(&timeout.host)),
            ("Requests go to", optional(&timeout.management_address)),
        ])
        .table(title, ["WHEN", "CHANGE", "VERSION", "BY", "DUE OR REASON"], history.collect())
        .block("Payload", optional(&detail.payload))
        .print()
}
