//! Waiting on conditions.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// How long a test waits for anything. It is generous, as it only costs time when the test fails.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Asks until the answer is `Some`. After [`DEADLINE`] it panics, naming `what` it waited for.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(DEADLINE, what, check).await
}

/// [`eventually`], for a plain condition.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

/// [`eventually`], with another deadline.
pub async fn eventually_within<T>(deadline: Duration, what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        let mut pause = Duration::from_millis(5);
        loop {
            if let Some(found) = check().await {
                return found;
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    };
    timeout(deadline, asking).await.unwrap_or_else(|_| panic!("waited {deadline:?} in vain for: {what}"))
}

/// Awaits a future, and panics if it takes longer than [`DEADLINE`].
pub async fn within_deadline<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("waited {DEADLINE:?} in vain for: {what}"))
}
