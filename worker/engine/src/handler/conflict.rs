//! A revision conflict, and the wait that follows it.

use std::time::Duration;

use ackwell_messages::streams::{NO_STREAM, delay};
use ackwell_store::streams::Key;
use tokio::time::timeout;

use super::{Conflict, Problem, Reader};

#[derive(Clone, Debug, PartialEq)]
pub struct StreamConflict {
    pub key: Key,
    /// Whether the stream is that of the command's own aggregate.
    pub is_own: bool,
    pub actual: i64,
}

impl StreamConflict {
    pub fn because(self, note: String) -> Problem {
        Problem::Conflict(Conflict { note, stream: Some(self) })
    }
}

/// The wait before the `retry`th run in place, from 1.
pub async fn conflict_wait(reader: &Reader, conflict: &Conflict, retry: u32) -> Duration {
    let own = async {
        let StreamConflict { key, actual, .. } = conflict.stream.as_ref().filter(|stream| stream.is_own)?;
        let status = timeout(delay::BUDGET, reader.status(*key)).await.ok()?.ok()?;
        let read_model = status.and_then(|status| status.stored).filter(|stored| stored.is_read_model);
        let actual = Some(*actual).filter(|actual| *actual > NO_STREAM);
        Some(delay::Conflict::Own { actual, read_model: read_model.map(|stored| stored.revision) })
    };
    // A read model that cannot be read is waited for.
    delay::wait(own.await.unwrap_or(delay::Conflict::Other), retry, fastrand::f64())
}
