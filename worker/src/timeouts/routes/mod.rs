//! The HTTP routes of timeouts, sagas and operations.

mod change;
mod look;

use crate::api::Routes;

pub(crate) fn routes() -> Routes {
    look::routes().merge(change::routes())
}
