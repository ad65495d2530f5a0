//! Commands, as an operator sees them. The engine runs them.

mod routes;
mod views;

pub(crate) use self::routes::routes;
