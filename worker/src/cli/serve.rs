//! `worker` and `migrate`.

use std::time::Duration;

use ackwell_store::{StoreError, schema, within};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{
    exit::{CliResult, Exit},
    logging, output,
    target::{Found, Target},
};
use crate::{Settings, Worker};

pub(super) const EXAMPLES: &str = "\
On the first signal, the worker finishes running commands and exits 0. On the second, it exits immediately.

Examples:
  ackwell worker --config production.toml
  ACKWELL_DATABASE_URL=postgres://app@db/app ACKWELL_AMQP_URL=amqp://app:secret@rabbit ackwell worker";

#[derive(clap::Args)]
pub(super) struct WorkerArgs {
    /// Check the schema without migrating it, for deployments that run `migrate` as a separate step
    #[arg(long)]
    no_migrate: bool,
}

pub(super) async fn worker(worker: Worker, target: &Target, args: WorkerArgs) -> CliResult {
    let stop = stop_signal()?;
    let Found { mut settings, dev } = target.find()?;
    logging::init(&settings.log, "info")?;
    // It joins the worker of `dev`, which may have the port.
    if dev.is_some() && std::net::TcpListener::bind(settings.http.listen).is_err() {
        settings.http.listen.set_port(0);
    }
    let running = worker.start_with(Settings(settings), !args.no_migrate).await?;
    Ok(running.run_until(stop.cancelled()).await?)
}

pub(super) async fn migrate(worker: Worker, target: &Target) -> CliResult {
    let settings = target.find()?.settings;
    let store = settings.connect_store()?;
    let address = store.address();
    let unreachable = |error| {
        Exit::Unreachable.because(format!("cannot reach the database at {address}: {error}; check `database_url`"))
    };
    if let Some(found) = store.incompatibility().await.map_err(unreachable)? {
        return Err(Exit::Failed.because(found.summary()).note(found.remedy()));
    }
    let mut db = store.dedicated().await.map_err(unreachable)?;
    let before = within(Duration::from_secs(3600), async {
        let before = schema::version(&mut db).await?;
        schema::migrate_with(db, &settings.fleet, worker.migrator.clone()).await.map(|()| before)
    });
    let result = match before.await {
        Ok(before) if before < schema::latest() => {
            format!("was migrated from version {before} to {}", schema::latest())
        }
        Ok(version) => format!("is up to date, at version {version}"),
        Err(StoreError::Unusable(problem)) => return Err(Exit::Failed.because(problem)),
        Err(error) => return Err(Exit::Failed.because(format!("cannot migrate the database at {address}: {error}"))),
    };
    output::say(format!("The database at {address} {result}."));
    if worker.migrator.is_some() {
        output::say("The application's migrations are applied.");
    }
    Ok(())
}

/// Is cancelled by the first SIGTERM or Ctrl-C. The second one ends the process.
pub(super) fn stop_signal() -> CliResult<CancellationToken> {
    let listen = |kind| signal(kind).map_err(|error| Exit::Failed.because(format!("cannot handle signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if stopping.is_cancelled() {
                tracing::warn!(event = "worker.aborted", "stopping immediately after a second signal");
                std::process::exit(Exit::Interrupted as i32);
            }
            stopping.cancel();
        }
    });
    Ok(stop)
}
