//! The command line.

mod exit;
mod serve;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::Worker;
use exit::Outcome;

#[derive(Parser)]
#[command(name = "ackwell", version, about = "Workers on RabbitMQ and PostgreSQL", max_term_width = 120)]
struct Cli {
    /// The settings file [default: ackwell.toml, if there is one]
    #[arg(long, global = true, env = "ACKWELL_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a worker until SIGTERM or Ctrl-C
    Worker(serve::WorkerArgs),
    /// Bring the database's schema up to date
    Migrate,
}

impl Worker {
    /// Runs Ackwell's whole command line, with this worker's handlers. Return the result from `main`.
    ///
    /// It logs to standard error, unless the program has set a `tracing` subscriber of its own.
    pub async fn run_cli(self) -> ExitCode {
        exit::finish(run(self, Cli::parse()).await)
    }
}

async fn run(worker: Worker, cli: Cli) -> Outcome {
    let config = cli.config.as_deref();
    match cli.command {
        Command::Worker(args) => serve::worker(worker, config, args).await,
        Command::Migrate => serve::migrate(config).await,
    }
}
