//! What a test gives a run in the place of a worker.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_engine::{
    base::lock,
    handler::{Connections, Effects, Host, Kind, OwnTransaction, Problem, Stored},
};
use ackwell_store::queue::{Epoch, LeaseId, Seq, enter_last_step};
use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use crate::{Context, HandlerError, HandlerResult};

const NO_LEASE: LeaseId = LeaseId { seq: Seq(0), epoch: Epoch(0) };

pub(super) struct TestHost {
    connections: Option<Arc<Connections>>,
    /// The run is canceled after this many reports of progress.
    cancel_after: Option<usize>,
    pub cancel: CancellationToken,
    pub progress: Mutex<Vec<String>>,
}

impl TestHost {
    pub fn new(connections: Option<Arc<Connections>>, cancel_after: Option<usize>) -> Self {
        let cancel = CancellationToken::new();
        if cancel_after == Some(0) {
            cancel.cancel();
        }
        Self { connections, cancel_after, cancel, progress: Mutex::default() }
    }

    /// Commits the run's SQL, if there is a database.
    pub async fn commit(&self, open: Option<OwnTransaction>, effects: &Effects) -> Result<(), Problem> {
        let Some(connections) = &self.connections else { return Ok(()) };
        let mut own = match open {
            Some(own) => own,
            None if effects.statements.is_empty() => return Ok(()),
            None => connections.begin(NO_LEASE, false).await?,
        };
        own.check_open().await?;
        own.run_statements(effects).await?;
        // The commit of a transaction that the handler has left broken would be a silent rollback.
        enter_last_step(&mut own.tx, Duration::ZERO).await.map_err(Problem::of_handler)?;
        connections.commit(own).await.map_err(Problem::of_statement)
    }
}

impl Host for TestHost {
    fn begin(&self) -> BoxFuture<'_, HandlerResult<OwnTransaction>> {
        Box::pin(async {
            let connections = self.connections.as_ref().ok_or_else(|| {
                HandlerError::failed("Ackwell.NoDatabase", "this test has no database; use `TestWorker::with_database`")
            })?;
            connections.begin(NO_LEASE, false).await.map_err(Problem::into_error)
        })
    }

    /// Dropping the transaction is enough here, as no other run waits for its locks.
    fn end_transaction(&self) -> BoxFuture<'_, ackwell_store::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// All of a test's streams are in memory, where the run has looked already.
    fn load<'a>(&'a self, _: &'a Context, _: &'a Kind, _: &'a str) -> BoxFuture<'a, HandlerResult<Option<Stored>>> {
        Box::pin(async { Ok(None) })
    }

    fn report(&self, _: Seq, progress: String) {
        let mut reports = lock(&self.progress);
        reports.push(progress);
        if self.cancel_after == Some(reports.len()) {
            self.cancel.cancel();
        }
    }
}
