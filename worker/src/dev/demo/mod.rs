//! `dev --demo`: a small shop with commands, sagas, batches and schedules, some of which fail on purpose.

mod catalog;
mod handlers;
mod orders;
mod reports;
mod sagas;
mod shop;

pub(crate) use shop::Shop;

use ackwell_messages::names;

use crate::{Context, Worker};

/// The type and the key of the saga that the tips name. It has a pending timeout after every start.
pub(crate) const TRIAL: &str = "Demo.Trial";
pub(crate) const TRIAL_KEY: &str = "ada@example.com";

/// The command that the tips name.
pub(crate) const GREET: &str = "Demo.Greet";

/// The limit that the tips name.
pub(crate) const TENANT_LIMIT: &str = "each-seller";

pub(crate) fn add_handlers(worker: Worker) -> Worker {
    let parts = [handlers::add_handlers, sagas::add_handlers, catalog::add_handlers, reports::add_schedules];
    parts.iter().fold(worker, |worker, add| add(worker))
}

/// Whatever was down is up again by the time someone replays.
fn is_replay(context: &Context) -> bool {
    [names::UNIQUE_MESSAGE_ID, names::EDIT_OF].iter().any(|name| context.header(name).is_some())
}
