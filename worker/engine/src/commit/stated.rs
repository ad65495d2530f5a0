//! Reads the receipts that handlers in other processes write with `ackwell.complete`.
//!
//! Such a receipt has the handler's effects as JSON. They are buffered in a context of their own, as if a run had just
//! stated them, so any worker can apply them.

use std::sync::Arc;

use ackwell_store::{
    queue::{self, Completion, End, LeaseId, Receipt, Seq, Step},
    within,
};
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{Ending, Receipts};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, acquire},
    handler::{
        Carry, Context, HandlerError, HandlerResult, Host, Interpreter, Invocation, Kind, OwnTransaction, Problem,
        RunScope, SharedReads, Stored,
    },
};

/// Receipts with larger effects are read and committed one at a time.
const SMALL_BYTES: i32 = 256 * 1024;

#[derive(Clone)]
pub(crate) struct StatedReceipts {
    receipts: Receipts,
    interpreter: Arc<dyn Interpreter>,
    reads: Arc<SharedReads<LeaseId, Completion>>,
    large: Arc<Semaphore>,
}

/// What a lent lease has come to.
pub(crate) enum Found {
    Nothing,
    /// The ending that applies its receipt.
    Ending(Box<Ending>),
    /// The command has completed already.
    Applied,
}

impl StatedReceipts {
    pub fn new(receipts: Receipts, interpreter: Arc<dyn Interpreter>) -> Self {
        let reads = SharedReads::new(receipts.store.clone(), |db, leases| {
            Box::pin(queue::completions(db, leases, SMALL_BYTES))
        });
        Self { receipts, interpreter, reads, large: Arc::new(Semaphore::new(1)) }
    }

    pub async fn find(&self, lease: LeaseId) -> Result<Found, Problem> {
        let (mut completion, mut memory) = (self.reads.read(lease).await?, None);
        if matches!(completion, Completion::Large) {
            memory = Some(acquire(&self.large).await);
            let whole =
                async { queue::completions(&mut *self.receipts.store.connection().await?, &[lease], i32::MAX).await };
            completion = within(BOOKKEEPING_TIMEOUT, whole).await.map_err(Problem::of_store)?.remove(0);
        }
        Ok(match completion {
            Completion::None | Completion::Large => Found::Nothing,
            Completion::Applied => Found::Applied,
            Completion::Receipt(receipt) => {
                let mut ending = self.ending(*receipt).await?;
                ending.effects.memory = memory;
                Found::Ending(Box::new(ending))
            }
        })
    }

    /// The ending that applies a receipt of either kind. It fails only if the database does.
    pub async fn ending(&self, Receipt { step, deferred, stated, .. }: Receipt) -> Result<Ending, Problem> {
        let Some(stated) = stated else { return Ok(self.receipts.applying(step, deferred)) };
        let command = Invocation {
            message: stated.message().map_err(Problem::of_store)?,
            seq: step.seq,
            id: stated.id,
            command_type: stated.command_type.into(),
            aggregate: stated.aggregate,
            tenant: stated.tenant,
            priority: stated.priority.into(),
            attempt: 1,
        };
        let scope = RunScope {
            environment: self.receipts.environment.clone(),
            host: Arc::new(Ended),
            cancel: CancellationToken::new(),
            carry: Carry::default(),
            is_ahead: false,
            span: Span::none(),
        };
        let context = Context::new(command, scope);
        let result = self.interpreter.buffer(&stated.effects, &stated.memo, &context).await?;
        let mut effects = context.effects().close();
        effects.acknowledge_replay(context.message());
        Ok(Ending { step: Step { end: End::Completed(result), ..step }, effects })
    }
}

/// The host of a run that is over.
struct Ended;

fn over<T: 'static>() -> BoxFuture<'static, HandlerResult<T>> {
    Box::pin(async { Err(HandlerError::failed("Ackwell.InvalidEffect", "the command's run has ended")) })
}

impl Host for Ended {
    fn begin(&self) -> BoxFuture<'_, HandlerResult<OwnTransaction>> {
        over()
    }

    fn end_transaction(&self) -> BoxFuture<'_, ackwell_store::Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn load<'a>(&'a self, _: &'a Context, _: &'a Kind, _: &'a str) -> BoxFuture<'a, HandlerResult<Option<Stored>>> {
        over()
    }

    fn report(&self, _: Seq, _: String) {}
}
