//! A worker as the host of one lease's runs.

use std::sync::Arc;

use ackwell_store::queue::Seq;
use futures_util::future::BoxFuture;

use super::Executor;
use crate::{
    base::Lease,
    handler::{Context, HandlerResult, Host, Kind, OwnTransaction, Problem, Stored},
};

pub(super) struct LeaseHost {
    pub executor: Arc<Executor>,
    pub lease: Arc<Lease>,
    pub is_heavy: bool,
}

impl Host for LeaseHost {
    fn begin(&self) -> BoxFuture<'_, HandlerResult<OwnTransaction>> {
        let connections = &self.executor.receipts.connections;
        Box::pin(async { connections.begin(self.lease.id(), self.is_heavy).await.map_err(Problem::into_error) })
    }

    fn end_transaction(&self) -> BoxFuture<'_, ackwell_store::Result<()>> {
        Box::pin(self.executor.receipts.end_transaction(self.lease.id()))
    }

    fn load<'a>(
        &'a self,
        run: &'a Context,
        kind: &'a Kind,
        stream: &'a str,
    ) -> BoxFuture<'a, HandlerResult<Option<Stored>>> {
        Box::pin(run.fetch(&self.executor.reader, kind, stream))
    }

    fn report(&self, command: Seq, progress: String) {
        self.lease.report(command, Some(progress));
    }

    fn lease(&self) -> Option<String> {
        Some(self.lease.id().token())
    }
}
