//! Takes out of a batch's appends the events that their streams have already.

use std::{borrow::Cow, collections::HashMap};

use ackwell_messages::{failure::Cause, streams as rules};
use ackwell_store::{
    Db, Result,
    streams::{self, Key},
};

use super::append::{Objection, Place};
use crate::handler::{Changes, Problem, Touch};

type Sifted<'a> = std::result::Result<Vec<(Place, Cow<'a, Changes>)>, Vec<(Place, Objection)>>;

/// Only an untyped append can give an id. The events that an aggregate emits get new ones.
fn untyped(changes: &Changes) -> impl Iterator<Item = (&str, &Touch)> {
    changes.touches().filter(|(_, touch)| touch.state.is_none())
}

/// The streams must be locked.
pub(super) async fn sift<'a>(db: &mut Db, batch: &[(Place, &'a Changes)]) -> Result<Sifted<'a>> {
    let touches = batch.iter().flat_map(|(_, changes)| untyped(changes));
    let ids = touches.flat_map(|(_, touch)| touch.events.iter().map(|event| (touch.key, event.id.as_str())));
    let ids: Vec<_> = ids.collect();
    let mut stored = streams::find(db, &ids).await?;

    let (mut sifted, mut objections) = (Vec::new(), Vec::new());
    // The submission that first appends each new id.
    let mut appenders: HashMap<(Key, &str), usize> = HashMap::new();
    for &(place, original) in batch {
        let mut changes = Cow::Borrowed(original);
        for (stream, touch) in untyped(original) {
            let is_anothers = |id: &str| appenders.get(&(touch.key, id)).is_some_and(|first| *first != place.0);
            if touch.events.iter().any(|event| is_anothers(&event.id)) {
                objections.push((place, Objection::Crowded));
                break;
            }
            let rules::Sifted { new, repeated_at } = match rules::sift(&touch.events, stored.get(&touch.key)) {
                Ok(sifted) => sifted,
                Err(problem) => {
                    let cause = Cause::new("Ackwell.InvalidEffect", format!("cannot append to `{stream}`: {problem}"));
                    objections.push((place, Objection::Problem(Problem::Failed(cause))));
                    break;
                }
            };
            for &event in &new {
                appenders.insert((touch.key, &event.id), place.0);
                // Its revision is not known yet, and nothing here depends on it.
                stored.entry(touch.key).or_default().insert(event.id.clone(), (0, event.clone()));
            }
            if new.len() < touch.events.len()
                && let Some(touch) = changes.to_mut().touch_mut(stream)
            {
                touch.events = new.into_iter().cloned().collect();
                touch.expected.take_if(|_| repeated_at.is_some());
            }
        }
        sifted.push((place, changes));
    }
    Ok(if objections.is_empty() { Ok(sifted) } else { Err(objections) })
}
