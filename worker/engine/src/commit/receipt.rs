//! Commits a handler's own transaction with a receipt.
//!
//! All that can refuse the command runs in that transaction: its buffered statements, its appends, its messages to
//! others, and the notes that can be refused. The receipt holds the rest, which is the result, the commands for its own
//! fleet, the keys that it cancels and the other notes. Once it has committed, the command completes in a later batch,
//! of this worker or of any other.

use std::{sync::Arc, time::Duration};

use ackwell_messages::{Outgoing, Route, failure::Cause};
use ackwell_store::{
    Fault, Result, Store, StoreError,
    outbox::{self, Entry, Purpose},
    queue::{self, Deferred, LeaseId, Step},
    within,
};
use tokio::time::timeout;

use super::{
    Ending,
    append::{Objection, append},
    notes,
};
use crate::{
    base::{BOOKKEEPING_TIMEOUT, Lease},
    handler::{Connections, Effects, Environment, Note, OwnTransaction, Problem},
};

#[derive(Clone)]
pub(crate) struct Receipts {
    pub store: Store,
    pub connections: Arc<Connections>,
    pub environment: Arc<Environment>,
}

impl Receipts {
    /// Commits a success in the handler's `open` transaction, or in a new one. It consumes both, so that no result can
    /// outlive a transaction that was rolled back. Returns the ending that applies the receipt, or `None` if the command
    /// has to stop. `time_limit` is for its buffered statements.
    pub async fn commit(
        &self,
        lease: &Lease,
        open: Option<OwnTransaction>,
        ending: Ending,
        time_limit: Duration,
    ) -> Result<Option<Ending>, Problem> {
        // If there are no statements, `write` checks the transaction.
        let needs_check = open.is_some() && !ending.effects.statements.is_empty();
        let statements = async {
            let mut own = match open {
                Some(own) => own,
                None => self.connections.begin(lease.id(), false).await?,
            };
            let running = async {
                if needs_check {
                    own.check_open().await?;
                }
                own.run_statements(&ending.effects).await
            };
            let ended = timeout(time_limit, running).await;
            ended.ok().transpose().map(|ended| ended.map(|()| own))
        };
        let ended = tokio::select! {
            biased;
            ended = statements => Some(ended?),
            () = lease.stop.cancelled() => None,
        };
        let Some(Some(own)) = ended else {
            self.end_transaction(lease.id()).await.map_err(Problem::of_store)?;
            let problem = format!("its statements did not finish within {}", humantime::format_duration(time_limit));
            return ended.map_or(Ok(None), |_| Err(Problem::Failed(Cause::new("Ackwell.Timeout", problem))));
        };
        let silent = |_| Problem::Outage(format!("the database did not answer within {BOOKKEEPING_TIMEOUT:?}"));
        let written = timeout(BOOKKEEPING_TIMEOUT, self.write(lease.id(), own, ending)).await.map_err(silent).flatten();
        match written {
            // A transaction with an old snapshot learns of a cancel or a take-over only as a failure to serialize.
            Err(Problem::Conflict(_)) if !self.is_held(lease.id()).await => Ok(None),
            // It may have committed, and then the receipt refuses any other end. If it is still open, it would block that.
            Err(outage @ Problem::Outage(_)) => {
                let _ = self.end_transaction(lease.id()).await;
                Err(outage)
            }
            written => written,
        }
    }

    async fn write(&self, lease: LeaseId, mut own: OwnTransaction, ending: Ending) -> Result<Option<Ending>, Problem> {
        let Ending { step, effects } = ending;
        let (commands, messages): (Vec<Entry>, Vec<Entry>) =
            effects.outgoing.into_iter().partition(|entry| self.environment.sender.is_own_command(entry));
        let participants = &self.environment.participants;
        let can_be_refused =
            |note: &Note| participants.iter().any(|it| it.name() == note.participant() && it.can_refuse());
        let (notes, later_notes): (Vec<Note>, Vec<Note>) = effects.notes.into_iter().partition(can_be_refused);
        let deferred = Deferred {
            sent: commands.into_iter().map(|entry| entry.outgoing.message).collect(),
            canceled_keys: effects.canceled_keys.iter().map(|(id, _)| *id).collect(),
            notes: later_notes.into_iter().map(|note| note.0).collect(),
        };
        let written = async {
            // The handler's own statement timeout is not for these.
            if !(effects.changes.is_empty() && messages.is_empty() && deferred.sent.is_empty() && notes.is_empty()) {
                if !queue::enter_last_step(&mut own.tx, self.store.idle_timeout()).await? {
                    return Ok(Ok(None));
                }
                own.is_bookkeeping = true;
            }
            let objection = append(&self.environment.kinds, &mut own.tx, &[((0, 0), &effects.changes)]).await?.pop();
            if let Some((_, objection)) = objection {
                return Ok(Err(objection));
            }
            if let Some((_, problem)) =
                notes::write(participants, &mut own.tx, &Vec::from_iter(&notes)).await?.refused.pop()
            {
                return Ok(Err(Objection::Problem(problem)));
            }
            outbox::add(&mut own.tx, &messages).await?;
            queue::write_receipt(&mut own.tx, &self.store, lease, &step, &deferred).await.map(Ok)
        };
        match written.await {
            Ok(Ok(Some(true))) => {}
            Ok(Ok(Some(false))) => return Ok(None),
            Ok(Ok(None)) => return Err(Problem::transaction_ended()),
            Ok(Err(Objection::Problem(problem))) => return Err(problem),
            Ok(Err(Objection::Crowded)) => unreachable!("it is alone in its transaction"),
            Err(error) => return Err(blame(own, error).await),
        }
        // This fails if one of the handler's deferred constraints does not hold.
        self.connections.commit(own).await.map_err(|error| match StoreError::from(error) {
            // By now the timeout is Ackwell's own, and only a frozen worker or a stalled link can run into it.
            error if error.is_transaction_timeout() => Problem::of_store(error),
            error => Problem::of_handler(error),
        })?;
        let mut ending = self.applying(Step { has_receipt: true, ..step }, deferred);
        ending.effects.ends_turn = effects.ends_turn;
        Ok(Some(ending))
    }

    /// The ending that applies a receipt.
    pub fn applying(&self, step: Step, Deferred { sent, canceled_keys, notes }: Deferred) -> Ending {
        let (route, mut effects) = (Route::queue(&self.environment.sender.commands_queue), Effects::default());
        effects.canceled_keys.extend(canceled_keys.into_iter().map(|id| (id, String::new())));
        effects.notes.extend(notes.into_iter().map(Note));
        for message in sent {
            effects.add_own(Entry::new(Outgoing { route: route.clone(), message }, Purpose::Message));
        }
        Ending { step, effects }
    }

    pub async fn end_transaction(&self, lease: LeaseId) -> Result<()> {
        let end = async { queue::end_transactions(&mut *self.store.connection().await?, &[lease]).await };
        within(Duration::from_secs(5), end).await
    }

    async fn is_held(&self, lease: LeaseId) -> bool {
        let is_held = async { queue::is_held(&mut *self.store.connection().await?, lease).await };
        within(BOOKKEEPING_TIMEOUT, is_held).await.unwrap_or(false)
    }
}

/// Ackwell's statements find the session as the handler has left it. One that it has kept idle for too long, or made
/// read-only, would otherwise pass for an outage in every run.
async fn blame(mut own: OwnTransaction, error: StoreError) -> Problem {
    if error.is_transaction_timeout() && !own.is_bookkeeping {
        return Problem::of_fault(Fault::Data, error);
    }
    if error.is_read_only() && queue::was_made_read_only(&mut own.tx).await.unwrap_or(false) {
        let problem = format!("the handler made its transaction read-only, but the command completes in it: {error}");
        return Problem::of_fault(Fault::Data, problem);
    }
    Problem::of_store(error)
}
