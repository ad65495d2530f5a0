//! The one function that commits the ends of commands.

use std::{collections::HashSet, sync::Arc, time::Duration};

use ackwell_messages::{Message, command::Command};
use ackwell_store::{
    Db, Fault, Result, Tx, notify,
    outbox::{self, Entry},
    queue::{self, End, Endings, Seq, Settled, Step},
};
use sqlx::Connection;
use tokio_util::sync::CancellationToken;

use super::{
    Ending, Refusal,
    append::{Objection, append},
    notes,
};
use crate::{
    handler::{Environment, Written},
    ingest::{Incoming, Recorder, Recording, set_aside},
};

pub(crate) struct Writer {
    pub environment: Arc<Environment>,
    pub recorder: Arc<Recorder>,
    pub lease_duration: Duration,
    pub stopping: CancellationToken,
}

/// A submission that cannot commit in this batch.
pub(crate) struct Refused {
    pub submission: usize,
    pub ending: usize,
    /// With none, it only has to be tried after the others.
    pub refusal: Option<Refusal>,
}

impl Writer {
    /// Writes the submissions' events, notes, commands, outcomes and messages, and commits. `tx` has run their
    /// statements. A submission is endings that commit together or not at all. If any are returned as refused, nothing
    /// has committed. `own` are messages that no handler has sent.
    pub async fn commit(&self, mut tx: Tx, submissions: &[&[Ending]], own: &[Entry]) -> Result<Vec<Refused>> {
        let numbered = submissions.iter().enumerate();
        let (places, endings): (Vec<_>, Vec<_>) = numbered
            .flat_map(|(outer, one)| (0..).zip(*one).map(move |(inner, ending)| ((outer, inner), ending)))
            .unzip();
        let steps: Vec<&Step> = endings.iter().map(|ending| &ending.step).collect();
        let Recorder { identity, registry, signals, .. } = &*self.recorder;

        // The holder of a lost lease may submit a command together with its successor. Only one of them may be judged.
        let mut named = HashSet::with_capacity(steps.len());
        let repeated = first_of_each(
            places.iter().zip(&steps).filter(|(_, step)| !named.insert(step.seq)).map(|(place, _)| (*place, None)),
        );
        if !repeated.is_empty() {
            return Ok(repeated);
        }

        let changes: Vec<_> =
            places.iter().zip(&endings).map(|(place, ending)| (*place, &ending.effects.changes)).collect();
        let objections = append(&self.environment.kinds, &mut tx, &changes).await?;
        if !objections.is_empty() {
            return Ok(first_of_each(objections.into_iter().map(|(place, objection)| match objection {
                Objection::Problem(problem) => (place, Some(Refusal::Problem(problem))),
                Objection::Crowded => (place, None),
            })));
        }

        let noted =
            places.iter().zip(&endings).flat_map(|(place, one)| one.effects.notes.iter().map(|it| (*place, it)));
        let (noted_at, noted): (Vec<_>, Vec<_>) = noted.unzip();
        let Written { refused, recalled } = notes::write(&self.environment.participants, &mut tx, &noted).await?;
        if !refused.is_empty() {
            let refusal = |(index, problem)| (noted_at[index], Some(Refusal::Problem(problem)));
            return Ok(first_of_each(refused.into_iter().map(refusal)));
        }

        let outgoing = endings.iter().flat_map(|ending| &ending.effects.outgoing).chain(own);
        let (commands, messages): (Vec<_>, Vec<_>) =
            outgoing.partition(|entry| self.environment.sender.is_own_command(entry));
        let commands = Vec::from_iter(commands.into_iter().map(|entry| &entry.outgoing.message));
        let canceled = endings.iter().flat_map(|ending| &ending.effects.canceled_keys);
        let canceled_keys = &Vec::from_iter(canceled.map(|(id, _)| *id));
        let recordings = self.record(&mut tx, &commands, Endings { steps: &steps, canceled_keys }).await?;

        queue::recall_parked(&mut tx, &recalled, &steps).await?;
        let refuse = |seqs: HashSet<Seq>, refusal: fn() -> Refusal| {
            let refused = places.iter().zip(&steps).filter(|(_, step)| seqs.contains(&step.seq));
            Ok(first_of_each(refused.map(|(place, _)| (*place, Some(refusal())))))
        };
        let mut runnable = match queue::settle(&mut tx, Some(identity.holder(self.lease_duration)), &steps).await? {
            Settled::Done(runnable) => runnable,
            Settled::FencedOut(seqs) => return refuse(seqs, || Refusal::FencedOut),
            Settled::Contended(seqs) => return refuse(seqs, || Refusal::Contended),
        };
        outbox::add(&mut tx, &messages).await?;

        // A notification makes every worker claim. A new head takes the place of a command that has ended here, so the
        // others need to hear of it only if this worker will not take it.
        let takes_all = recordings.is_empty()
            && !self.stopping.is_cancelled()
            && steps.iter().all(|step| step.end != End::Release)
            && runnable.iter().all(|group| registry.can_start(group.type_key));
        runnable.extend(recordings.iter().flat_map(|recording| &recording.runnable));
        if !takes_all {
            notify::runnable(&mut tx, &runnable).await?;
        }
        tx.commit().await?;
        signals.runnable.add(runnable);
        for recording in recordings {
            self.recorder.committed(&self.environment.sender.commands_queue, recording);
        }
        Ok(Vec::new())
    }

    /// Records what handlers have sent to their own fleet, as ingest would, after canceling their keys. A command that
    /// the database refuses is found by halves and becomes a failure, so that it cannot fail its sender.
    async fn record(&self, db: &mut Db, sent: &[&Message], mut endings: Endings<'_>) -> Result<Vec<Recording>> {
        let (queue, mut recordings) = (&self.environment.sender.commands_queue, Vec::new());
        // A stack with the earliest part on top, so that halving keeps the order.
        let mut parts = vec![sent];
        while let Some(part) = parts.pop().filter(|part| !(part.is_empty() && endings.canceled_keys.is_empty())) {
            let (mut incoming, mut refused) = (Vec::new(), Vec::new());
            for &message in part {
                match Command::decode(message) {
                    Ok(command) => incoming.push(Incoming {
                        command,
                        fingerprint: None,
                        is_heavy: false,
                        is_pooled: false,
                        expansion: 0,
                    }),
                    Err(cause) => refused.push((message.clone(), cause)),
                }
            }
            let mut savepoint = db.begin().await?;
            let error =
                match self.recorder.record(&mut savepoint, queue, &Vec::from_iter(&incoming), refused, endings).await {
                    Ok(recording) => {
                        savepoint.commit().await?;
                        recordings.push(recording);
                        endings.canceled_keys = &[];
                        continue;
                    }
                    Err(error) if error.fault() == Fault::Data && !part.is_empty() => error,
                    Err(error) => return Err(error),
                };
            savepoint.rollback().await?;
            if let [only] = part {
                let refused = vec![((*only).clone(), set_aside::unstorable(&error))];
                recordings.push(self.recorder.record(db, queue, &[], refused, endings).await?);
                endings.canceled_keys = &[];
            } else {
                let (first, second) = part.split_at(part.len() / 2);
                parts.extend([second, first]);
            }
        }
        Ok(recordings)
    }
}

fn first_of_each(found: impl Iterator<Item = ((usize, usize), Option<Refusal>)>) -> Vec<Refused> {
    let mut refused =
        Vec::from_iter(found.map(|((submission, ending), refusal)| Refused { submission, ending, refusal }));
    refused.sort_by_key(|one| (one.submission, one.ending));
    refused.dedup_by_key(|one| one.submission);
    refused
}
