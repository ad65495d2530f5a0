//! The one function that commits the ends of commands.

use std::{sync::Arc, time::Duration};

use ackwell_messages::command::Command;
use ackwell_store::{
    Db, Result, Tx, notify,
    outbox::{self, Entry},
    queue::{self, End, Settled, Step},
};
use tokio_util::sync::CancellationToken;

use super::{
    Refusal, Submission,
    append::{Objection, append},
};
use crate::{
    handler::Environment,
    ingest::{Incoming, Recorder, Recording},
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
    /// Writes the submissions' events, commands, outcomes and messages, and commits. `tx` has run their statements.
    /// If it returns any that are refused, in order, nothing has committed.
    pub async fn commit(&self, mut tx: Tx, submissions: &[&Submission]) -> Result<Vec<Refused>> {
        let numbered = submissions.iter().enumerate();
        let (places, endings): (Vec<_>, Vec<_>) = numbered
            .flat_map(|(outer, one)| (0..).zip(&one.endings).map(move |(inner, ending)| ((outer, inner), ending)))
            .unzip();
        let steps: Vec<&Step> = endings.iter().map(|ending| &ending.step).collect();
        let Recorder { identity, registry, signals, .. } = &*self.recorder;

        let changes: Vec<_> =
            places.iter().zip(&endings).map(|(place, ending)| (*place, &ending.effects.changes)).collect();
        let objections = append(&self.environment.kinds, &mut tx, &changes).await?;
        if !objections.is_empty() {
            return Ok(first_of_each(objections.into_iter().map(|(place, objection)| match objection {
                Objection::Problem(problem) => (place, Some(Refusal::Problem(problem))),
                Objection::Crowded => (place, None),
            })));
        }

        let (mut commands, mut messages) = (Vec::new(), Vec::new());
        for ((outer, _), ending) in places.iter().zip(&endings) {
            for entry in &ending.effects.outgoing {
                let is_command = self.environment.sender.is_own_command(entry) && !submissions[*outer].relays_commands;
                if is_command { &mut commands } else { &mut messages }.push(entry);
            }
        }
        let recording = self.record(&mut tx, &commands, &steps).await?;

        let mut runnable = match queue::settle(&mut tx, Some(identity.holder(self.lease_duration)), &steps).await? {
            Settled::Done(runnable) => runnable,
            Settled::FencedOut(seqs) => {
                let fenced_out = places.iter().zip(&steps).filter(|(_, step)| seqs.contains(&step.seq));
                return Ok(first_of_each(fenced_out.map(|(place, _)| (*place, Some(Refusal::FencedOut)))));
            }
        };
        outbox::add(&mut tx, &messages).await?;

        // A notification makes every worker claim. A new head takes the place of a command that has ended here, so the
        // others need to hear of it only if this worker will not take it.
        let takes_all = recording.runnable.is_empty()
            && !self.stopping.is_cancelled()
            && steps.iter().all(|step| step.end != End::Release)
            && runnable.iter().all(|group| registry.can_start(group.type_key));
        runnable.extend(&recording.runnable);
        if !takes_all {
            notify::runnable(&mut tx, &runnable).await?;
        }
        tx.commit().await?;
        signals.runnable.add(runnable);
        self.recorder.committed(&self.environment.sender.commands_queue, recording);
        Ok(Vec::new())
    }

    /// Records what handlers have sent to their own fleet, as ingest would.
    async fn record(&self, db: &mut Db, sent: &[&Entry], settling: &[&Step]) -> Result<Recording> {
        if sent.is_empty() {
            return Ok(Recording::default());
        }
        let (mut incoming, mut refused) = (Vec::new(), Vec::new());
        for message in sent.iter().map(|entry| &entry.outgoing.message) {
            match Command::decode(message) {
                Ok(command) => {
                    incoming.push(Incoming { command, fingerprint: None, is_heavy: false, is_pooled: false })
                }
                Err(cause) => refused.push((message.clone(), cause)),
            }
        }
        let queue = &self.environment.sender.commands_queue;
        self.recorder.record(db, queue, &Vec::from_iter(&incoming), refused, settling).await
    }
}

fn first_of_each(found: impl Iterator<Item = ((usize, usize), Option<Refusal>)>) -> Vec<Refused> {
    let mut refused =
        Vec::from_iter(found.map(|((submission, ending), refusal)| Refused { submission, ending, refusal }));
    refused.sort_by_key(|one| (one.submission, one.ending));
    refused.dedup_by_key(|one| one.submission);
    refused
}
