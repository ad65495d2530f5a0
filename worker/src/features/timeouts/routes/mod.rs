//! The HTTP routes of timeouts, sagas and operations.

pub(crate) mod change;
mod read;

use crate::http::Routes;

pub(crate) fn routes() -> Routes {
    read::routes().merge(change::routes())
}
