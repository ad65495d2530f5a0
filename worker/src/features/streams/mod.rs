//! Event streams outside a handler's run: their routes, and the upkeep of states and read models.
//!
//! What others append reaches the states through the [`projector`]. The streams of a kind with no aggregate are
//! [`plain`].

mod feature;
mod lag;
mod plain;
mod projector;
pub(crate) mod routes;

use std::sync::Arc;

pub(crate) use self::feature::Streams;
use crate::features::parts::Parts;

impl Streams {
    pub fn install(self, parts: &mut Parts) {
        parts.serve(routes::routes(), self.store.clone());
        let (streams, metrics) = (Arc::new(self), lag::ProjectionMetrics::new(&mut parts.metrics));
        for kind in streams.kinds.all() {
            parts.run_until_stopping(projector::run(streams.clone(), *kind));
        }
        parts.run_until_stopping(plain::run(streams.clone()));
        parts.run_until_stopping(lag::watch(streams, metrics));
    }
}
