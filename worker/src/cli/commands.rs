//! `commands` and `workers`.

use ackwell_messages::flow::Priority;
use clap::{
    Subcommand,
    builder::{PossibleValue, PossibleValuesParser},
};
use serde_json::json;

use super::{
    client::segment,
    exit::{CliResult, Exit},
    json::{Answer, Json},
    listing::{Columns, Limit, Session, print_counts},
    view::{Page, optional},
    when,
};
use crate::features::commands::{
    views::{CanceledBecause, CommandType, CommandView, Counts, Status, WorkerView},
    waiting::WaitingFor,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell commands list --status waiting
  ackwell commands list --aggregate order-7 --json
  ackwell commands show 'order/7#1'
  ackwell commands pause Docs.Render";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List commands, newest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a command: what it waits for, its runs and its result
    Show {
        /// The message id
        id: String,
    },
    /// Count commands by status
    Counts,
    /// List the types, with their workers and backlog
    Types,
    /// Cancel a command, and stop its handler if it runs
    Cancel {
        /// The message id
        id: String,
    },
    /// Start no more commands of a type, in the whole fleet
    Pause {
        #[arg(value_name = "TYPE")]
        command_type: String,
        /// Pause it although the fleet does not know it yet
        #[arg(long)]
        force: bool,
    },
    /// Let a paused type run again
    Resume {
        #[arg(value_name = "TYPE")]
        command_type: String,
    },
}

#[derive(clap::Args)]
pub(super) struct Filter {
    /// Only those in this state
    #[arg(long, ignore_case = true, value_parser = statuses())]
    status: Option<String>,
    /// Only those of this type
    #[arg(long = "type", value_name = "TYPE")]
    command_type: Option<String>,
    /// Only those of this aggregate
    #[arg(long)]
    aggregate: Option<String>,
    /// Only those with this correlation id
    #[arg(long, value_name = "ID")]
    correlation_id: Option<String>,
    /// Only those that this command sent
    #[arg(long, value_name = "ID")]
    parent: Option<String>,
    /// Only heavy ones
    #[arg(long)]
    heavy: bool,
}

fn statuses() -> PossibleValuesParser {
    let plain = ["waiting", "running", "completed", "rejected", "failed"].map(PossibleValue::new);
    PossibleValuesParser::new(plain.into_iter().chain([PossibleValue::new("canceled").alias("cancelled")]))
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { filter, limit } => list(session, filter, &limit).await,
        Action::Show { id } => session.show(&format!("commands/{}", segment(&id)?), show).await,
        Action::Counts => session.show("commands/counts", counts).await,
        Action::Types => types(session).await,
        Action::Cancel { id } => cancel(session, &id).await,
        Action::Pause { command_type, force } => {
            if !force {
                let remedy = "To pause a type that is still to come, add --force.";
                check_type(session, &command_type).await.map_err(|stop| stop.note(remedy))?;
            }
            switch(session, &command_type, true).await
        }
        Action::Resume { command_type } => {
            check_type(session, &command_type).await?;
            switch(session, &command_type, false).await
        }
    }
}

pub(super) fn has_ended(command: &CommandView) -> bool {
    !matches!(command.status, Status::Waiting | Status::Running)
}

/// The status, and what there is to say about it.
pub(super) fn state(command: &CommandView) -> String {
    let status = format!("{:?}", command.status).to_lowercase();
    match detail(command) {
        detail if detail.is_empty() => status,
        detail if command.status == Status::Waiting => format!("{status} {detail}"),
        detail => format!("{status}: {detail}"),
    }
}

fn detail(command: &CommandView) -> String {
    match command.status {
        Status::Waiting => format!("for {}", waiting_for(command)),
        Status::Running if command.waiting_for.is_some() => format!("waits for {}", waiting_for(command)),
        Status::Running => progress(command),
        Status::Failed | Status::Rejected => optional(&command.error),
        Status::Canceled => cancellation(command),
        Status::Completed => String::new(),
    }
}

/// Why it was canceled, if it was.
pub(super) fn cancellation(command: &CommandView) -> String {
    match (command.canceled_because, &command.replaced_by) {
        (Some(CanceledBecause::Operator), _) => "by an operator".into(),
        (Some(CanceledBecause::Handler), _) => "by a handler, through its key".into(),
        (Some(CanceledBecause::Replaced), Some(successor)) => format!("replaced by {successor}"),
        (Some(CanceledBecause::Replaced), None) => "replaced".into(),
        (Some(CanceledBecause::Expired), _) => "expired".into(),
        (Some(CanceledBecause::Unknown) | None, _) => String::new(),
    }
}

fn unusual_priority(command: &CommandView) -> String {
    optional(&Some(command.priority).filter(|priority| *priority != Priority::Normal))
}

fn progress(command: &CommandView) -> String {
    command.progress.as_deref().map(|progress| Json::from(progress).as_text()).unwrap_or_default()
}

fn waiting_for(command: &CommandView) -> String {
    let Some(WaitingFor { detail, until, .. }) = &command.waiting_for else { return String::new() };
    until.map_or(detail.clone(), |until| format!("{detail} ({})", when::relative(until)))
}

fn counts(&Counts { waiting, running, completed, failed, canceled, rejected }: &Counts) -> CliResult {
    let names = ["waiting", "running", "completed", "failed", "canceled", "rejected"];
    print_counts(names.into_iter().zip([waiting, running, completed, failed, canceled, rejected]))
}

async fn list(session: &Session, filter: Filter, limit: &Limit) -> CliResult {
    let query = vec![
        ("status", filter.status),
        ("type", filter.command_type),
        ("aggregate", filter.aggregate),
        ("correlation_id", filter.correlation_id),
        ("parent_id", filter.parent),
        ("heavy", filter.heavy.then(|| "true".into())),
    ];
    let row = |command: &CommandView| {
        let CommandView { id, r#type, status, attempts, received_at, .. } = command;
        [
            id.clone(),
            r#type.clone(),
            format!("{status:?}"),
            attempts.to_string(),
            when::relative(*received_at),
            optional(&command.tenant),
            unusual_priority(command),
            optional(&command.key),
            when::relative(command.expires_at),
            detail(command),
        ]
    };
    let header = ["ID", "TYPE", "STATUS", "ATTEMPTS", "RECEIVED", "TENANT?", "PRIORITY?", "KEY?", "EXPIRES?", "DETAIL"];
    session.list("commands", &query, limit, Columns { noun: "command", header, row }).await
}

fn show(command: &CommandView) -> CliResult {
    let unless_zero = |count: i32| optional(&Some(count).filter(|count| *count != 0));
    let runs = command.runs.iter().flatten();
    let runs =
        runs.map(|run| [when::full(run.started_at), run.outcome.clone(), optional(&run.host), optional(&run.error)]);
    Page::default()
        .fields([
            ("Id", command.id.clone()),
            ("Type", command.r#type.clone()),
            ("Status", format!("{:?}", command.status)),
            ("Waiting for", waiting_for(command)),
            ("Canceled", cancellation(command)),
            ("Progress", progress(command)),
            ("Aggregate", optional(&command.aggregate)),
            ("Tenant", optional(&command.tenant)),
            ("Priority", unusual_priority(command)),
            ("Key", optional(&command.key)),
            ("Heavy", optional(&command.heavy.then_some("yes"))),
            ("Attempts", command.attempts.to_string()),
            ("Conflicts", unless_zero(command.conflicts)),
            ("Crashes", unless_zero(command.crashes)),
            ("Received", when::full(command.received_at)),
            ("Expires", when::full(command.expires_at)),
            ("Finished", when::full(command.finished_at)),
            ("Sent by", optional(&command.parent_id)),
            ("Batch", optional(&command.batch_id)),
            ("Correlation", optional(&command.correlation_id)),
        ])
        .table("Runs", ["STARTED", "OUTCOME", "HOST", "ERROR"], runs.collect())
        .block("Error", optional(&command.error))
        .block("Result", optional(&command.result))
        .print()
}

async fn types(session: &Session) -> CliResult {
    let row = |kind: &CommandType| {
        let [workers, waiting, running] = [kind.workers, kind.waiting, kind.running].map(|count| count.to_string());
        let flags = [kind.paused.then_some("paused"), kind.heavy.then_some("heavy")];
        [kind.r#type.clone(), workers, waiting, running, Vec::from_iter(flags.into_iter().flatten()).join(", ")]
    };
    let header = ["TYPE", "WORKERS", "WAITING", "RUNNING", "NOTES"];
    session.list_all("command-types", Columns { noun: "type", header, row }).await
}

/// A running handler takes a moment to stop, and may finish first.
async fn cancel(session: &Session, id: &str) -> CliResult {
    let path = format!("commands/{}", segment(id)?);
    session.client.post::<Json>(&format!("{path}/cancel"), &json!({})).await?;
    let command: Answer<CommandView> = session.client.get(&format!("{path}?wait=30s")).await?;
    match command.status {
        Status::Canceled => session.done(&command.json, format!("Canceled {id}.")),
        Status::Completed | Status::Failed | Status::Rejected => {
            Err(Exit::Refused.because(format!("too late: {id} has ended as {:?}", command.status)))
        }
        Status::Waiting | Status::Running => {
            Err(Exit::StillWaiting.because(format!("{id} has been told to stop, and is still {}", state(&command))))
        }
    }
}

/// Refuses a name that the fleet does not know, as acting on it would only seem to work.
async fn check_type(session: &Session, name: &str) -> CliResult {
    let known: Vec<CommandType> = session.client.get("command-types").await?;
    let known: Vec<_> = known.into_iter().map(|kind| kind.r#type).collect();
    if known.iter().any(|known| known == name) {
        return Ok(());
    }
    let likeness = |known: &&String| strsim::jaro_winkler(&known.to_lowercase(), &name.trim().to_lowercase());
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|nearest| format!("; the nearest is {nearest}")).unwrap_or_default();
    Err(Exit::NotFound.because(format!("this fleet has no type {name}{hint}")))
}

async fn switch(session: &Session, name: &str, pause: bool) -> CliResult {
    let verb = if pause { "pause" } else { "resume" };
    session.client.post::<Json>(&format!("command-types/{}/{verb}", segment(name)?), &json!({})).await?;
    let sentence = if pause { format!("Paused {name}. What is running goes on.") } else { format!("Resumed {name}.") };
    session.done(&Json::of(&json!({ "type": name, "paused": pause })), sentence)
}

pub(super) async fn workers(session: &Session) -> CliResult {
    let row = |worker: &WorkerView| {
        let [pid, running, holds, permits] =
            [worker.pid, worker.running, worker.holds, worker.permits].map(|it| it.to_string());
        let state = match (worker.alive, worker.unreachable.join(", ")) {
            (false, _) => format!("last seen {}", when::relative(worker.seen_at)),
            (true, types) if types.is_empty() => "alive".into(),
            (true, types) => format!("cannot reach {types}"),
        };
        let (started, handlers) = (when::relative(worker.started_at), worker.handlers.len().to_string());
        [worker.host.clone(), pid, worker.version.clone(), started, handlers, running, holds, permits, state]
    };
    let header = ["HOST", "PID", "VERSION", "STARTED", "HANDLERS", "RUNNING", "HOLDS", "PERMITS", "STATE"];
    session.list_all("workers", Columns { noun: "worker", header, row }).await
}
