//! Hands the notes of commands to their participants.

use std::sync::Arc;

use ackwell_store::{Db, Result, StoreError};

use crate::handler::{Note, Participant, Written};

/// Stops at the first participant that refuses a note. The indexes in the result are those of `notes`.
pub(super) async fn write(participants: &[Arc<dyn Participant>], db: &mut Db, notes: &[&Note]) -> Result<Written> {
    let (mut all, mut written) = (Written::default(), 0);
    for participant in participants {
        let own = notes.iter().copied().enumerate().filter(|(_, note)| note.participant() == participant.name());
        let (indexes, own): (Vec<usize>, Vec<&Note>) = own.unzip();
        if own.is_empty() {
            continue;
        }
        let Written { refused, recalled } = participant.write(db, &own).await?;
        all.refused.extend(refused.into_iter().map(|(index, problem)| (indexes[index], problem)));
        if !all.refused.is_empty() {
            return Ok(all);
        }
        all.recalled.extend(recalled);
        written += own.len();
    }
    match written == notes.len() {
        true => Ok(all),
        false => Err(StoreError::Unreadable("a newer worker has left a note that this one cannot write".into())),
    }
}
