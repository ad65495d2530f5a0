//! The command line.

mod batches;
mod body;
mod client;
mod commands;
#[cfg(feature = "dev")]
mod dev;
mod dev_folder;
mod doctor;
mod erase;
mod errors;
mod exit;
mod header;
mod health;
mod jobs;
mod json;
mod limits;
mod lines;
mod listing;
mod logging;
#[cfg(feature = "otel")]
mod otlp;
mod output;
mod sagas;
mod schedules;
mod send;
mod serve;
mod shell;
mod streams;
mod target;
mod timeouts;
mod view;
mod when;

use std::{path::Path, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use futures_util::FutureExt;

use crate::Worker;
use exit::CliResult;
use target::{Remote, Target};

#[derive(Parser)]
#[command(
    name = "ackwell",
    version,
    about = "A job queue and message worker on RabbitMQ and PostgreSQL",
    max_term_width = 120
)]
#[command(after_help = exit::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
enum Command {
    /// Start a private RabbitMQ and PostgreSQL, and a worker on them
    #[cfg(feature = "dev")]
    #[command(after_help = dev::EXAMPLES)]
    Dev(dev::Args),
    /// Run a worker until SIGTERM or Ctrl-C
    #[command(after_help = serve::EXAMPLES)]
    Worker(serve::WorkerArgs),
    /// Bring the database's schema up to date
    Migrate,
    /// Check the settings, the database and the broker, and suggest fixes
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(doctor::Args),
    /// Check whether a worker is ready; suitable as a container probe
    #[command(after_help = health::EXAMPLES)]
    Health(health::Args),
    /// Publish a command
    #[command(after_help = send::EXAMPLES)]
    Send(Box<send::Args>),
    /// Inspect, cancel, reschedule or rerun commands, or pause a command type
    #[command(after_help = commands::EXAMPLES)]
    Commands(Box<Group<commands::Action>>),
    /// Inspect batches: their progress, failed members and results
    #[command(after_help = batches::EXAMPLES)]
    Batches(Group<batches::Action>),
    /// Inspect or change the concurrency and rate limits
    #[command(after_help = limits::EXAMPLES)]
    Limits(limits::Args),
    /// Inspect, pause, resume or trigger cron schedules
    #[command(after_help = schedules::EXAMPLES)]
    Schedules(schedules::Args),
    /// Inspect or append to event streams, or rebuild read models
    #[command(after_help = streams::EXAMPLES)]
    Streams(Group<streams::Action>),
    /// Inspect the fleet's sagas: their state, messages and timeouts
    #[command(after_help = sagas::EXAMPLES)]
    Sagas(Group<sagas::Action>),
    /// Inspect, reschedule, trigger or cancel saga timeouts
    #[command(after_help = timeouts::EXAMPLES)]
    Timeouts(Box<Group<timeouts::Action>>),
    /// Inspect, replay, archive or export failed messages
    #[command(after_help = errors::EXAMPLES)]
    Errors(Box<Group<errors::Action>>),
    /// Erase a string, such as an email address, from all stored data
    #[command(after_help = erase::EXAMPLES)]
    Erase(erase::Args),
    /// Follow, pause or stop a bulk action
    #[command(after_help = jobs::EXAMPLES)]
    Jobs(Group<jobs::Action>),
    /// List the fleet's workers
    Workers(Remote),
    /// Print a script that completes commands and options in a shell
    #[command(after_help = "Example:\n  source <(ackwell completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Commands that go through a worker's HTTP API.
#[derive(clap::Args)]
struct Group<A: Subcommand> {
    #[command(subcommand)]
    action: A,
    #[command(flatten)]
    remote: Remote,
}

impl Worker {
    /// Runs Ackwell's whole command line, with this worker's handlers. Return the result from `main`.
    ///
    /// It logs to standard error, unless the program has set a `tracing` subscriber of its own.
    pub fn run_cli(self) -> impl Future<Output = ExitCode> + Send {
        async {
            let outcome = run(self, Cli::parse()).await;
            #[cfg(feature = "otel")]
            otlp::flush().await;
            exit::finish(outcome)
        }
        .boxed()
    }
}

async fn run(worker: Worker, Cli { command, target }: Cli) -> CliResult {
    match command {
        #[cfg(feature = "dev")]
        Command::Dev(args) => dev::run(worker, &target, args).await,
        Command::Worker(args) => serve::worker(worker, &target, args).await,
        Command::Migrate => serve::migrate(worker, &target).await,
        Command::Doctor(args) => doctor::run(worker, &target, args).await,
        Command::Health(args) => health::run(&target, args).await,
        Command::Send(args) => send::run(&target, *args).await,
        Command::Commands(group) => commands::run(&group.remote.session(&target)?, group.action).await,
        Command::Batches(group) => batches::run(&group.remote.session(&target)?, group.action).await,
        Command::Limits(args) => limits::run(&target, args).await,
        Command::Schedules(args) => schedules::run(&target, args).await,
        Command::Streams(group) => streams::run(&group.remote.session(&target)?, group.action).await,
        Command::Sagas(group) => sagas::run(&group.remote.session(&target)?, group.action).await,
        Command::Timeouts(group) => timeouts::run(&group.remote.session(&target)?, group.action).await,
        Command::Errors(group) => errors::run(&group.remote.session(&target)?, group.action).await,
        Command::Erase(args) => erase::run(&target, args).await,
        Command::Jobs(group) => jobs::run(&group.remote.session(&target)?, group.action).await,
        Command::Workers(remote) => commands::workers(&remote.session(&target)?).await,
        Command::Completions { shell } => completions(shell),
    }
}

/// For the name of this program, which may be one that is built on the library.
fn completions(shell: clap_complete::Shell) -> CliResult {
    let called = std::env::args_os().next().unwrap_or_default();
    let name = Path::new(&called).file_name().and_then(|name| name.to_str()).unwrap_or("ackwell");
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    output::write(script).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }
}
