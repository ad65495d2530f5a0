//! A search through a whole table goes a slice at a time, so that it holds neither a connection nor much memory for long.

use std::time::{Duration, Instant};

pub(crate) const SLICE_ROWS: usize = 2000;

/// The row that crosses this bound is still in the slice.
pub(crate) const SLICE_BYTES: usize = 8 << 20;

/// Small compressed bodies can take long to expand, so a slice may end early.
const SLICE_TIME: Duration = Duration::from_millis(200);

/// Returns up to `most` rows that pass the test, and the position of the last row that was tested. It runs on a thread of its
/// own, as it would otherwise hold up the handlers.
pub(crate) async fn sift<R: Send + 'static, P: Send + 'static>(
    rows: Vec<R>,
    most: usize,
    position: fn(&R) -> P,
    passes: impl Fn(&mut R) -> bool + Send + 'static,
) -> (Vec<R>, Option<P>) {
    let sifting = tokio::task::spawn_blocking(move || {
        let (began, mut found, mut last) = (Instant::now(), Vec::new(), None);
        for mut row in rows {
            last = Some(position(&row));
            if passes(&mut row) {
                found.push(row);
            }
            if found.len() >= most || began.elapsed() > SLICE_TIME {
                break;
            }
        }
        (found, last)
    });
    match sifting.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(sifted) => sifted,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
