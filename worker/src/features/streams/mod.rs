//! Event streams outside a handler's run: their routes, and the upkeep of states and read models.
//!
//! What others append reaches the states through the [`projector`]. The streams of a kind with no aggregate are
//! [`plain`].

mod lag;
mod plain;
mod projector;
pub(crate) mod routes;

pub(crate) use self::{lag::ProjectionMetrics, projector::spawn, routes::routes};
