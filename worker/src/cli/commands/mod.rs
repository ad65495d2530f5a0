//! `commands` and `workers`.

mod act;
mod filter;
mod flow;
mod look;

use std::time::Duration;

use ackwell_messages::flow::Priority;
use clap::Subcommand;
use serde_json::json;

use self::filter::Filter;
use super::{
    client::segment,
    exit::{CliResult, Exit},
    json::Json,
    listing::{Columns, Limit, Session, print_counts},
    view::optional,
    when,
};
use crate::features::commands::{
    views::{CanceledBecause, CommandType, CommandView, Counts, Status, WorkerView},
    waiting::WaitingFor,
};

pub(super) const EXAMPLES: &str = "\
Examples:
  ackwell commands list --status waiting
  ackwell commands list --tenant acme --since 2h --search ada@example.com
  ackwell commands show 'order/7#1'
  ackwell commands flow 'order/7#1'
  ackwell commands reschedule reminder-7 --to 'tomorrow 09:00'
  ackwell commands cancel --status scheduled --type Mail.Remind --dry-run
  ackwell commands pause Docs.Render";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List commands, newest first, or the scheduled ones soonest first
    List {
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show a command: what it waits for, its headers and body, its runs and its result
    Show {
        /// The message id
        id: String,
    },
    /// Print a command's body
    Body {
        /// The message id
        id: String,
        /// Leave a compressed body as it is
        #[arg(long)]
        raw: bool,
    },
    /// Show a command's flow as a tree: the first command, and everything that it led to
    Flow {
        /// The id of any command of the flow
        id: String,
        /// List at most this many, preferring failed and unfinished commands
        #[arg(long, short = 'n', default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=20_000))]
        limit: u32,
    },
    /// Count commands by status
    Counts,
    /// List the types, with their workers and backlog
    Types,
    /// Show a type's throughput, failure rate, waiting time and running time
    Stats {
        #[arg(value_name = "TYPE")]
        command_type: String,
        /// How far back, up to 24h
        #[arg(long, value_name = "DURATION", value_parser = when::duration, default_value = "1h")]
        range: Duration,
    },
    /// Cancel commands, and stop any of their handlers that are running
    Cancel(act::Selection),
    /// Change the due time of delayed commands, or of commands that are waiting for a retry
    Reschedule(act::Reschedule),
    /// Run delayed commands, or commands that are waiting for a retry, now
    RunNow(act::Selection),
    /// Run finished commands again. A failed command is replayed; any other is sent with a new id
    Rerun(act::Selection),
    /// Stop starting commands of a type, across the fleet
    Pause {
        #[arg(value_name = "TYPE")]
        command_type: String,
        /// Pause the type even if no worker has registered it yet
        #[arg(long)]
        force: bool,
    },
    /// Let a paused type run again
    Resume {
        #[arg(value_name = "TYPE")]
        command_type: String,
    },
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { filter, limit } => list(session, filter, &limit).await,
        Action::Show { id } => look::show(session, &id).await,
        Action::Body { id, raw } => look::body(session, &id, raw).await,
        Action::Flow { id, limit } => {
            session.show(&format!("flows/{}?limit={limit}", segment(&id)?), flow::print).await
        }
        Action::Stats { command_type, range } => {
            check_type(session, &command_type).await?;
            let path =
                format!("command-types/{}/series?points=12&range={}", segment(&command_type)?, when::millis(range));
            session.show(&path, look::stats).await
        }
        Action::Counts => session.show("commands/counts", counts).await,
        Action::Types => types(session).await,
        Action::Cancel(selection) => act::cancel(session, selection).await,
        Action::Reschedule(args) => act::reschedule(session, args).await,
        Action::RunNow(selection) => act::run_now(session, selection).await,
        Action::Rerun(selection) => act::rerun(session, selection).await,
        Action::Pause { command_type, force } => {
            if !force {
                let remedy = "To pause a type that no worker has registered yet, add --force.";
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

fn counts(&Counts { waiting, scheduled, running, completed, failed, canceled, rejected }: &Counts) -> CliResult {
    let names = ["waiting", "scheduled", "running", "completed", "failed", "canceled", "rejected"];
    print_counts(names.into_iter().zip([waiting, scheduled, running, completed, failed, canceled, rejected]))
}

async fn list(session: &Session, filter: Filter, limit: &Limit) -> CliResult {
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
    session.list("commands", &filter.query(), limit, Columns { noun: "command", header, row }).await
}

async fn types(session: &Session) -> CliResult {
    let row = |kind: &CommandType| {
        let [workers, waiting, scheduled, running] =
            [kind.workers, kind.waiting, kind.scheduled, kind.running].map(|count| count.to_string());
        let flags = [kind.paused.then_some("paused"), kind.heavy.then_some("heavy")];
        [
            kind.r#type.clone(),
            workers,
            waiting,
            scheduled,
            running,
            Vec::from_iter(flags.into_iter().flatten()).join(", "),
        ]
    };
    let header = ["TYPE", "WORKERS", "WAITING", "SCHEDULED", "RUNNING", "NOTES"];
    session.list_all("command-types", Columns { noun: "type", header, row }).await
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
    let sentence = if pause {
        format!("Paused {name}. Commands that are running will finish.")
    } else {
        format!("Resumed {name}.")
    };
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
