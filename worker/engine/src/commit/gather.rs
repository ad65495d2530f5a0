//! Decides which submissions share a commit.

use std::time::Duration;

use tokio::{
    sync::{mpsc::UnboundedReceiver, oneshot},
    time::{Instant, timeout_at},
};

use super::{Ending, Verdict};

const MAX_ENDINGS: usize = 2000;
const MAX_BYTES: usize = 8 * 1024 * 1024;

/// The longest that receipts wait for more to join them.
const LINGER: Duration = Duration::from_millis(10);

/// A submission, and the way to answer it.
pub(super) struct Waiting {
    pub endings: Vec<Ending>,
    pub answer: oneshot::Sender<(Vec<Ending>, Verdict)>,
}

impl Waiting {
    pub fn answer(self, verdict: Verdict) {
        let _ = self.answer.send((self.endings, verdict));
    }

    fn is_receipt(&self) -> bool {
        self.endings.iter().all(|Ending { step, .. }| step.has_receipt || step.end.is_keep())
    }
}

/// Waits for one submission, and takes those that are ready with it.
///
/// Receipts arrive one by one, and a batch costs the database about as much as forty of them. So they wait for each other
/// while `connections_are_awaited`: the commands behind them would only join that line. Nothing else waits.
pub(super) async fn gather(
    receiver: &mut UnboundedReceiver<Waiting>,
    most: usize,
    connections_are_awaited: impl Fn() -> bool,
) -> Option<Vec<Waiting>> {
    let mut next = Some(receiver.recv().await?);
    // Commands that were claimed together are about to end together.
    tokio::task::yield_now().await;
    let (mut batch, mut endings, mut bytes) = (Vec::new(), 0, 0);
    let (mut only_receipts, deadline) = (true, Instant::now() + LINGER);
    while let Some(waiting) = next {
        for Ending { step, effects } in &waiting.endings {
            (endings, bytes) = (endings + 1, bytes + effects.bytes() + step.end.result().map_or(0, str::len));
        }
        only_receipts &= waiting.is_receipt();
        batch.push(waiting);
        if batch.len() >= most || endings >= MAX_ENDINGS || bytes >= MAX_BYTES {
            break;
        }
        next = receiver.try_recv().ok();
        if next.is_none() && only_receipts && connections_are_awaited() {
            next = timeout_at(deadline, receiver.recv()).await.ok().flatten();
        }
    }
    Some(batch)
}

#[cfg(test)]
mod tests {
    use ackwell_store::queue::{End, Epoch, Seq, Step};
    use tokio::{sync::mpsc, time::sleep};

    use super::*;

    /// `r` is a receipt, `k` one that passes its lease on, and anything else a plain completion.
    fn submission(kind: char) -> Waiting {
        let ended = Step { has_receipt: "rk".contains(kind), ..Step::new(Seq(1), None, End::Completed(None)) };
        let kept = Step::new(Seq(2), None, End::Keep { epoch: Epoch(1), is_running: true });
        let steps = [Some(ended), (kind == 'k').then_some(kept)];
        Waiting { endings: steps.into_iter().flatten().map(Ending::from).collect(), answer: oneshot::channel().0 }
    }

    #[tokio::test(start_paused = true)]
    async fn only_receipts_wait_and_only_while_connections_are_awaited() {
        // Submissions arrive 3 ms apart. The columns are those, for how many ms connections are awaited, the largest
        // batch, and then the size of the first batch and the ms after which it closes.
        for (arrivals, awaited_for, most, expected) in [
            ("rkrkrk", 99, 99, (4, 10)),
            ("rkrkrk", 0, 99, (1, 0)),
            ("rkrkrk", 5, 99, (3, 6)),
            ("rkrkrk", 99, 2, (2, 3)),
            ("rprrrr", 99, 99, (2, 3)),
            ("prrrrr", 99, 99, (1, 0)),
        ] {
            let ((sender, mut receiver), began) = (mpsc::unbounded_channel(), Instant::now());
            tokio::spawn(async move {
                for kind in arrivals.chars() {
                    let _ = sender.send(submission(kind));
                    sleep(Duration::from_millis(3)).await;
                }
            });
            let batch = gather(&mut receiver, most, || began.elapsed().as_millis() < awaited_for).await.unwrap();
            assert_eq!((batch.len(), began.elapsed().as_millis()), expected, "{arrivals}, {awaited_for}, {most}");
        }
    }
}
