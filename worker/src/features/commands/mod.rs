//! Commands, as an operator sees them. The engine runs them.

mod routes;
pub(crate) mod views;

pub(crate) use self::routes::routes;
