//! Keeps apart the messages that share an id and are not copies of each other, such as the CloudEvents of two senders.
//!
//! The first of them gets the id as it is, so that people can find it. Any other gets its scope after that id.

use std::borrow::Cow;

use ackwell_messages::{erasure::key_of, names, text};
use ackwell_store::{Db, Result, queue};

use super::Incoming;

pub(super) async fn separate<'a>(db: &mut Db, batch: Vec<&'a Incoming>) -> Result<Vec<Cow<'a, Incoming>>> {
    let scope = |one: &Incoming| one.command.message.id_scope().map(String::from);
    let scoped_id = |one: &Incoming| Some(format!("{}:{}", one.command.id, text::truncate(&scope(one)?, 1024)));
    let scoped_ids = Vec::from_iter(batch.iter().map(|one| scoped_id(one)));
    let both = batch.iter().zip(&scoped_ids).filter_map(|(one, id)| Some([&*one.command.id, id.as_deref()?]));
    let ids = Vec::from_iter(both.flatten());
    if ids.is_empty() {
        return Ok(batch.into_iter().map(Cow::Borrowed).collect());
    }
    let mut owners = queue::scopes_of(db, &ids).await?;
    let name = |(one, scoped_id): (&'a Incoming, Option<String>)| {
        // The plain id may have expired since a copy of this message got the other.
        let is_known = scoped_id.as_ref().is_some_and(|id| owners.contains_key(&text::key(id)));
        let own = scope(one).map(|scope| key_of(&scope));
        let is_anothers = is_known || *owners.entry(text::key(&one.command.id)).or_insert(own) != own;
        let Some(id) = scoped_id.filter(|_| is_anothers) else { return Cow::Borrowed(one) };
        let mut renamed = one.clone();
        renamed.command.message.headers.set(names::MESSAGE_ID, text::original(&id));
        renamed.command.id = id;
        Cow::Owned(renamed)
    };
    Ok(batch.into_iter().zip(scoped_ids).map(name).collect())
}
