//! Who did what.

use ackwell_messages::text;

use crate::{Db, Result};

/// The most that is kept of each text.
const MAX_TEXT_BYTES: usize = 2000;

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub actor: &'a str,
    /// A noun and a verb, such as `timeout.cancel`.
    pub action: &'a str,
    /// The id of what was acted on.
    pub target: &'a str,
    pub outcome: Outcome,
    pub detail: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Accepted,
    /// The caller may do it, but not to this target now.
    Refused,
    /// The caller may not do it.
    Denied,
}

pub async fn record(db: &mut Db, entry: Entry<'_>) -> Result<()> {
    let fit = |value: &str| text::storable(text::truncate(value, MAX_TEXT_BYTES)).into_owned();
    sqlx::query("insert into ackwell.audit (actor, action, target, outcome, detail) values ($1, $2, $3, $4, $5)")
        .bind(fit(entry.actor))
        .bind(fit(entry.action))
        .bind(fit(entry.target))
        .bind(format!("{:?}", entry.outcome))
        .bind(entry.detail.map(fit))
        .execute(db)
        .await?;
    Ok(())
}
