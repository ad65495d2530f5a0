//! `errors`: the failures from the error queue.

mod act;
mod filter;
mod look;
mod transfer;

use std::path::PathBuf;

use clap::Subcommand;

use super::{
    exit::CliResult,
    listing::{Limit, Session},
};
use filter::Filter;

pub(super) const EXAMPLES: &str = "\
An ID is a failure's id, or the id of the message that failed.

Examples:
  ackwell errors groups
  ackwell errors replay --group 73e1be8d --limit 1 --wait
  ackwell errors replay --group 73e1be8d --rate 50
  ackwell errors archive --type Mail.Send --until 7d
  ackwell errors body ID > body.json && $EDITOR body.json && ackwell errors edit ID @body.json
  ackwell errors export failures.jsonl";

#[derive(Subcommand)]
pub(super) enum Action {
    /// List failures, newest first; by default the unresolved ones
    List {
        #[command(flatten)]
        limit: Limit,
        #[command(flatten)]
        filter: Filter,
    },
    /// Group failures, the largest group first
    Groups(look::Groups),
    /// Count failures by status
    Counts,
    /// Show a failure: its cause, attempts, replays, headers and body
    Show {
        /// The failure's or the message's id
        id: String,
    },
    /// Print a failed message's body, byte for byte unless it goes to a terminal
    Body {
        /// The failure's or the message's id
        id: String,
    },
    /// Send failed messages back to the queues in which they failed
    Replay(act::Replay),
    /// Replay a failure with another body. The original is kept
    Edit(act::Edit),
    /// Archive failures. They are kept until their retention period ends
    Archive(act::Selection),
    /// Make archived failures unresolved again
    Unarchive(act::Selection),
    /// Mark failures as resolved without replaying them
    Resolve(act::Selection),
    /// Write failures as JSON Lines, with every attempt's bytes; by default all of them
    Export {
        /// The file to write, which is created only when the export is complete [default: standard output]
        file: Option<PathBuf>,
        #[command(flatten)]
        filter: Filter,
    },
    /// Import failures from an export. Failures that already exist are left unchanged
    Import {
        /// The file to read, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
}

pub(super) async fn run(session: &Session, action: Action) -> CliResult {
    match action {
        Action::List { filter, limit } => look::list(session, filter, &limit).await,
        Action::Groups(args) => look::groups(session, args).await,
        Action::Counts => session.show("errors/counts", look::counts).await,
        Action::Show { id } => look::show(session, &id).await,
        Action::Body { id } => look::body(session, &id).await,
        Action::Replay(args) => act::replay(session, args).await,
        Action::Edit(args) => act::edit(session, args).await,
        Action::Archive(selection) => act::mark(session, selection, act::ARCHIVE).await,
        Action::Unarchive(selection) => act::mark(session, selection, act::UNARCHIVE).await,
        Action::Resolve(selection) => act::mark(session, selection, act::RESOLVE).await,
        Action::Export { file, filter } => transfer::export(session, filter, file.as_deref()).await,
        Action::Import { file } => transfer::import(session, &file).await,
    }
}
