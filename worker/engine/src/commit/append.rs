//! Checks and writes the changes of a batch of commands, with a fixed number of statements.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::{
    failure::Cause,
    streams::{NO_STREAM, mismatch},
};
use ackwell_store::{
    Db, Result, outbox,
    streams::{
        self, Appending, Head, Key, NewRow,
        states::{self, Status},
    },
};

use super::repeats;
use crate::handler::{Changes, Kind, Kinds, Position, Problem, StreamConflict, Touch};

/// How long a batch waits for a stream that another transaction has locked. All its commands wait with it.
const LOCK_TIMEOUT: Duration = Duration::from_millis(250);

/// A submission, and one of its endings.
pub(super) type Place = (usize, usize);

/// Why a submission cannot commit in this batch.
#[derive(Debug, PartialEq)]
pub(crate) enum Objection {
    Problem(Problem),
    /// An earlier submission appends to a stream that it read, or uses one of its event ids. What follows depends on
    /// whether the other commits, so it has to be tried afterwards.
    Crowded,
}

/// Applies the changes of a batch, in order. If there are objections, the transaction must be rolled back.
pub async fn append(kinds: &Kinds, db: &mut Db, batch: &[(Place, &Changes)]) -> Result<Vec<(Place, Objection)>> {
    let touches = batch.iter().flat_map(|(_, changes)| changes.touches());
    let touched: HashMap<Key, &str> = touches.map(|(stream, touch)| (touch.key, stream)).collect();
    if touched.is_empty() {
        return Ok(Vec::new());
    }
    let heads = streams::lock(db, &Vec::from_iter(touched), LOCK_TIMEOUT).await?;
    let sifted = match repeats::sift(db, batch).await? {
        Ok(sifted) => sifted,
        Err(objections) => return Ok(objections),
    };
    let batch: &[(Place, &Changes)] = &Vec::from_iter(sifted.iter().map(|(place, changes)| (*place, &**changes)));
    let touches = || batch.iter().flat_map(|(_, changes)| changes.touches());
    let objections = check(batch, &heads);
    if !objections.is_empty() {
        return Ok(objections);
    }

    // Publishing needs to know what is published, and an untyped append needs a state to fold into.
    let mut wanted: HashMap<Key, bool> = HashMap::new();
    for (stream, touch) in touches().filter(|(_, touch)| !touch.events.is_empty()) {
        if kinds.of_stream(stream).is_some_and(|kind| kind.publishes || touch.state.is_none()) {
            *wanted.entry(touch.key).or_default() |= touch.state.is_none();
        }
    }
    let statuses = states::read(db, &Vec::from_iter(wanted)).await?;

    let (mut growing, mut rows, mut publications) = (HashMap::new(), Vec::new(), Vec::new());
    for (place, changes) in batch {
        for (id, touch) in changes.touches().filter(|(_, touch)| !touch.events.is_empty()) {
            let (key, cause) = (touch.key, changes.cause());
            let begin = || Growing::new(id, kinds.of_stream(id), heads[&key], statuses.get(&key));
            let stream = growing.entry(key).or_insert_with(begin);
            let first = stream.head.revision + 1;
            stream.grow(*place, touch);
            for (revision, event) in (first..).zip(&touch.events) {
                rows.push(NewRow { stream: key, revision, event, command_id: cause.command_id });
                if stream.publishes {
                    publications.push((key, kinds.publication(id, revision, event, cause)));
                }
            }
        }
    }

    let (mut appending, mut folded) = (Vec::new(), Vec::new());
    for (key, stream) in &growing {
        let Growing { id, head, .. } = *stream;
        let mut is_behind = true;
        if let Some((kind, position)) = stream.kind.zip(stream.position.as_ref()) {
            match kind.folded(id, &position.state, head) {
                Ok(state) if stream.publishes => folded.push(states::Folded { published: head.revision, ..state }),
                Ok(state) => folded.push(state),
                Err(problem) => {
                    let problem = Problem::Failed(Cause::new("Ackwell.InvalidEffect", problem));
                    return Ok(vec![(stream.last, Objection::Problem(problem))]);
                }
            }
            is_behind = kind.publishes && !stream.publishes;
        }
        appending.push(Appending { key: *key, id, revision: head.revision, is_behind });
    }
    // How far a stream is published is stored with its state.
    let sent = publications.iter().filter(|(key, _)| growing[key].position.is_some()).map(|(_, entry)| entry);
    let sent: Vec<_> = sent.collect();
    streams::append(db, &appending, &rows).await?;
    states::save(db, &folded).await?;
    outbox::add(db, &sent).await?;
    Ok(Vec::new())
}

/// A stream that the batch appends to.
struct Growing<'a> {
    id: &'a str,
    kind: Option<&'a Kind>,
    head: Head,
    /// Its state at the head. Without one, the projector takes over.
    position: Option<Position>,
    /// Not while earlier events wait for the projector, which then publishes these after them.
    publishes: bool,
    /// The last command that appended.
    last: Place,
}

impl<'a> Growing<'a> {
    fn new(id: &'a str, kind: Option<&'a Kind>, head: Head, status: Option<&Status>) -> Self {
        let position = kind.zip(status).and_then(|(kind, status)| match head.revision {
            NO_STREAM => Some(kind.start()),
            revision => kind.resume(status)?.ok().filter(|position| position.revision == revision),
        });
        let publishes =
            kind.zip(status).is_some_and(|(kind, status)| kind.publishes && status.published == head.revision);
        Self { id, kind, head, position, publishes, last: (0, 0) }
    }

    fn grow(&mut self, place: Place, touch: &Touch) {
        self.head.revision += touch.events.len() as i64;
        self.last = place;
        self.position = match touch.state.clone() {
            Some(state) => Some(Position { state, revision: self.head.revision }),
            None => self.kind.zip(self.position.take()).and_then(|(kind, mut position)| {
                kind.fold(self.id, &mut position, &Vec::from_iter(&touch.events)).ok().map(|()| position)
            }),
        };
    }
}

/// Finds the first objection to each submission. `heads` has the streams that could be locked.
fn check(batch: &[(Place, &Changes)], heads: &HashMap<Key, Head>) -> Vec<(Place, Objection)> {
    let mut objections = Vec::new();
    // The revisions that the submissions with no objection have reached.
    let mut reached: HashMap<Key, i64> = HashMap::new();
    for submission in batch.chunk_by(|(one, _), (next, _)| one.0 == next.0) {
        let mut own: HashMap<Key, i64> = HashMap::new();
        let mut judge = |stream: &str, touch: &Touch| {
            let Touch { key, is_own, .. } = *touch;
            let Some(head) = heads.get(&key) else {
                let note = format!("another transaction keeps the stream `{stream}` locked");
                return Some(Objection::Problem(Problem::Outage(note)));
            };
            let conflict =
                |actual, note| Some(Objection::Problem(StreamConflict { key, is_own, actual }.because(note)));
            let revision = own.get(&key).or(reached.get(&key)).copied().unwrap_or(head.revision);
            match touch.expected.filter(|expected| *expected != revision) {
                Some(expected) if expected < head.revision => {
                    conflict(head.revision, mismatch(stream, expected, head.revision))
                }
                Some(_) if reached.contains_key(&key) => Some(Objection::Crowded),
                Some(expected) => conflict(revision, mismatch(stream, expected, revision)),
                None if touch.generation.is_some_and(|loaded| loaded != head.generation) => conflict(
                    head.revision,
                    format!("conflict: the state of `{stream}` was rebuilt after it was loaded"),
                ),
                None => {
                    if !touch.events.is_empty() {
                        own.insert(key, revision + touch.events.len() as i64);
                    }
                    None
                }
            }
        };
        // Of several objections to one command, that on another's stream counts, as it always calls for a wait.
        let objection = submission.iter().find_map(|(place, changes)| {
            let found = changes.touches().filter_map(|(stream, touch)| Some((touch.is_own, judge(stream, touch)?)));
            Some((*place, found.min_by_key(|(is_own, _)| *is_own)?.1))
        });
        match objection {
            Some(objection) => objections.push(objection),
            None => reached.extend(own),
        }
    }
    objections
}
