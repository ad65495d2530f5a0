//! The HTTP routes of timeouts, sagas and operations.

mod change;
mod read;

use crate::http::Routes;

pub(crate) fn routes() -> Routes {
    read::routes().merge(change::routes())
}
