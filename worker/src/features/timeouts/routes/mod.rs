//! The HTTP routes of timeouts, sagas and operations.

pub(crate) mod change;
mod read;

use std::sync::Arc;

use crate::{features::timeouts::feature::Timeouts, http::Routes};

pub(crate) fn routes() -> Routes<Arc<Timeouts>> {
    read::routes().merge(change::routes())
}
