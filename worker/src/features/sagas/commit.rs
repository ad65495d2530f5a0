//! Writes what handlers have done to their sagas, in the transaction that ends their commands.

use ackwell_engine::handler::{Note, Participant, Written};
use ackwell_messages::sagas::{self, Handled, Outcome};
use ackwell_store::{Db, Result, queue::Lane, sagas::timers};
use futures_util::future::BoxFuture;

use super::{
    feature::{Ledger, Sagas},
    history::HistoryEntry,
};

/// The participant whose notes are [`Handled`].
pub(crate) const PARTICIPANT: &str = "sagas";

impl Participant for Sagas {
    fn name(&self) -> &'static str {
        PARTICIPANT
    }

    /// Only the head of a saga's aggregate changes its state, and timeouts are changed by name, so nothing can conflict.
    fn can_refuse(&self) -> bool {
        false
    }

    fn write<'a>(&'a self, db: &'a mut Db, notes: &'a [&'a Note]) -> BoxFuture<'a, Result<Written>> {
        Box::pin(write(self, db, notes))
    }
}

async fn write(feature: &Sagas, db: &mut Db, notes: &[&Note]) -> Result<Written> {
    let all: Vec<Handled> = notes.iter().map(|note| note.read()).collect::<Result<_>>()?;
    let mut ledger = Ledger::open(feature, db, &Vec::from_iter(all.iter().map(|one| one.saga.id))).await?;
    let with_timeouts = all.iter().filter(|one| one.outcome != Outcome::Started && one.touches_timeouts());
    let mut timers = timers::lock(db, &Vec::from_iter(with_timeouts.map(|one| one.saga.id))).await?;
    let mut recalled = Vec::new();
    for handled in &all {
        let Handled { saga, outcome, changes, .. } = handled;
        let events = timers.entry(saga.id).or_default().apply(handled, ledger.now);
        let entry = HistoryEntry::of_message(handled, &events, ledger.now);
        let update = ledger.add(saga, &entry, events);
        update.state = changes.state.as_ref().or(update.state);
        update.completes |= changes.complete;
        if *outcome == Outcome::Started {
            update.starts = true;
            recalled.push(Lane::of(&sagas::aggregate(&saga.saga_type, &saga.key)));
        }
    }
    ledger.write(db).await?;
    Ok(Written { refused: Vec::new(), recalled })
}
