//! The leases that one worker holds, and the one loop that renews them all.
//!
//! The loop has a thread and a connection of its own, so neither a handler that hogs the runtime nor a busy pool can
//! starve it. The connection is opened at the start and kept while no lease is held, as the database may have none to
//! spare later.

use std::{
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use ackwell_store::{
    Db, Result, Store,
    queue::{self, Activity, LeaseId, Seq},
    within,
};
use sqlx::Connection as _;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Signal, lock};

const BATCH: usize = 1000;
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// One lease. Each `Arc` of it is a hold, and it is renewed until the last is dropped.
pub struct Lease {
    /// Set when its command must stop: it was canceled, the lease is lost or about to expire, or the worker is ending.
    pub stop: CancellationToken,
    state: Mutex<State>,
    trusted_for: Duration,
    reported: Arc<Notify>,
}

struct State {
    id: LeaseId,
    /// When the statement was sent that last took or renewed it. The database's expiry is at least a lease's duration later.
    confirmed: Instant,
    /// A commit under way may move the lease to the next command, so a renewal that misses it proves nothing.
    settling: bool,
    /// A command that is running, with its progress, if the store does not know of that yet.
    report: Option<(Seq, Option<String>)>,
}

impl Lease {
    pub fn id(&self) -> LeaseId {
        lock(&self.state).id
    }

    /// Whether its command must stop. The watch may not have come round yet to a lease that is overdue, such as one
    /// whose claim was answered late, or one of a process that has just been thawed.
    pub fn is_over(&self) -> bool {
        if lock(&self.state).confirmed.elapsed() >= self.trusted_for {
            self.stop.cancel();
        }
        self.stop.is_cancelled()
    }

    pub fn begin_settling(&self) {
        lock(&self.state).settling = true;
    }

    /// `moved` has the command that took over the lease, and when the commit was asked for.
    pub fn end_settling(&self, moved: Option<(Seq, Instant)>) {
        let mut state = lock(&self.state);
        state.settling = false;
        if let Some((seq, at)) = moved {
            (state.id.seq, state.confirmed) = (seq, state.confirmed.max(at));
        }
    }

    /// Has the store show the command as running, with this progress.
    pub fn report(&self, seq: Seq, progress: Option<String>) {
        let mut state = lock(&self.state);
        let earlier = state.report.take().filter(|(earlier, _)| *earlier == seq).and_then(|(_, progress)| progress);
        state.report = Some((seq, progress.or(earlier)));
        self.reported.notify_one();
    }
}

pub struct Leases {
    pub duration: Duration,
    held: Mutex<Vec<Weak<Lease>>>,
    reported: Arc<Notify>,
    /// Stops every command.
    pub halt: CancellationToken,
}

impl Leases {
    pub fn new(duration: Duration) -> Self {
        Self { duration, held: Mutex::default(), reported: Arc::default(), halt: CancellationToken::new() }
    }

    /// Holds a lease whose statement was sent at `asked`.
    pub fn hold(&self, id: LeaseId, asked: Instant) -> Arc<Lease> {
        let lease = Arc::new(Lease {
            stop: self.halt.child_token(),
            state: Mutex::new(State { id, confirmed: asked, settling: false, report: None }),
            trusted_for: self.trusted_for(),
            reported: self.reported.clone(),
        });
        let mut held = lock(&self.held);
        if held.len() == held.capacity() {
            held.retain(|lease| lease.strong_count() > 0);
            let live = held.len();
            held.reserve(live);
        }
        held.push(Arc::downgrade(&lease));
        lease
    }

    /// Renews until the guard is dropped. `control` is raised when a cancel is requested.
    pub fn keep(self: Arc<Self>, store: Store, control: Signal) -> std::io::Result<DropGuard> {
        let end = CancellationToken::new();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let guard = end.clone().drop_guard();
        std::thread::Builder::new().name("ackwell-leases".into()).spawn(move || {
            let connection = Connection { store, db: None };
            runtime.block_on(
                end.run_until_cancelled(async { tokio::join!(self.renew(connection, control), self.watch()) }),
            );
        })?;
        Ok(guard)
    }

    /// Holding these would be a hold, so they are only for a moment's use.
    fn live(&self) -> Vec<Arc<Lease>> {
        lock(&self.held).iter().filter_map(Weak::upgrade).collect()
    }

    async fn renew(&self, mut connection: Connection, mut control: Signal) {
        let mut next_round = Instant::now();
        let mut next_report = Instant::now();
        loop {
            tokio::select! {
                biased;
                () = control.wait(next_round.saturating_duration_since(Instant::now())) => {
                    let began = Instant::now();
                    let all_renewed = self.round(&mut connection).await;
                    next_round = began + self.duration / if all_renewed { 3 } else { 6 };
                    // Many cancels share one round.
                    sleep_until(began + Duration::from_millis(50)).await;
                }
                () = async { sleep_until(next_report).await; self.reported.notified().await } => {
                    self.save_reports(&mut connection).await;
                    next_report = Instant::now() + REPORT_INTERVAL;
                }
            }
        }
    }

    /// Returns whether every lease was renewed.
    async fn round(&self, connection: &mut Connection) -> bool {
        let leases: Vec<_> = self.live().iter().map(|lease| (lease.id(), Arc::downgrade(lease))).collect();
        if leases.is_empty() {
            // The heartbeat logs an outage.
            return connection.with(self.statement_timeout(), async |db| Ok(db.ping().await?)).await.is_ok();
        }
        let (mut statements, mut all_renewed) = (0, true);
        for batch in leases.chunks(BATCH) {
            let (ids, asked): (Vec<_>, _) = (batch.iter().map(|(id, _)| *id).collect(), Instant::now());
            statements += 1;
            let renewal = match connection
                .with(self.statement_timeout(), async |db| queue::renew(db, &ids, self.duration).await)
                .await
            {
                Ok(renewal) => renewal,
                Err(error) => {
                    tracing::warn!(event = "lease.renewal_failed", count = ids.len(), %error, "cannot renew leases");
                    all_renewed = false;
                    continue;
                }
            };
            let [renewed, held, canceled] = [renewal.renewed, renewal.held, renewal.cancel_requested].map(|numbers| {
                let mut flags = vec![false; batch.len()];
                numbers.into_iter().for_each(|number| flags[number as usize - 1] = true);
                flags
            });
            for (index, (id, lease)) in batch.iter().enumerate() {
                let Some(lease) = lease.upgrade() else { continue };
                let mut state = lock(&lease.state);
                if state.id != *id {
                    continue;
                }
                if renewed[index] {
                    state.confirmed = asked;
                }
                all_renewed &= renewed[index] || !held[index];
                if canceled[index] || !held[index] && !state.settling {
                    lease.stop.cancel();
                }
            }
        }
        tracing::debug!(event = "lease.renewed", count = leases.len(), statements, "renewed leases");
        all_renewed
    }

    /// A report stays until it has been saved: its row may be locked, or its command may be running ahead of its lease.
    async fn save_reports(&self, connection: &mut Connection) {
        let activity = |lease: &Arc<Lease>| {
            let state = lock(&lease.state);
            let (id, (seq, progress)) = (state.id, state.report.clone()?);
            self.reported.notify_one();
            (seq == id.seq).then(|| (Activity { lease: id, progress }, Arc::downgrade(lease)))
        };
        let (reports, leases): (Vec<_>, Vec<_>) = self.live().iter().filter_map(activity).unzip();
        for (batch, leases) in reports.chunks(BATCH).zip(leases.chunks(BATCH)) {
            // Renewals log an outage.
            let saved =
                connection.with(self.statement_timeout() / 2, async |db| queue::save_activity(db, batch).await).await;
            let saved = saved.unwrap_or_default();
            for (Activity { lease: id, progress }, lease) in batch.iter().zip(leases) {
                if let Some(lease) = lease.upgrade().filter(|_| saved.contains(&id.seq)) {
                    lock(&lease.state).report.take_if(|(seq, latest)| *seq == id.seq && latest == progress);
                }
            }
        }
    }

    fn statement_timeout(&self) -> Duration {
        (self.duration / 3).min(Duration::from_secs(10))
    }

    fn trusted_for(&self) -> Duration {
        self.duration - self.duration / 6
    }

    /// Stops the commands whose leases could not be renewed, a sixth of their duration before anyone can take them over.
    async fn watch(&self) {
        let trusted_for = self.trusted_for();
        loop {
            let now = Instant::now();
            // A lease that is being claimed now was asked for a moment ago.
            let (mut next, mut count) = (now + self.duration / 6, 0);
            for lease in self.live().iter().filter(|lease| !lease.stop.is_cancelled()) {
                let deadline = lock(&lease.state).confirmed + trusted_for;
                if deadline <= now {
                    lease.stop.cancel();
                    count += 1;
                } else {
                    next = next.min(deadline);
                }
            }
            if count > 0 {
                tracing::warn!(event = "lease.expiring", count, "stopping commands whose leases were not renewed");
            }
            sleep((next - now).max(self.duration / 100)).await;
        }
    }
}

/// A connection that is opened again after a failure.
struct Connection {
    store: Store,
    db: Option<Db>,
}

impl Connection {
    async fn with<T>(&mut self, limit: Duration, work: impl AsyncFnOnce(&mut Db) -> Result<T>) -> Result<T> {
        // Connecting has a limit of its own. With short leases, it might never fit into `limit`.
        let mut db = match self.db.take() {
            Some(db) => db,
            None => match self.store.for_leases().await {
                // Another client has taken its place, so one of the worker's other connections stands in.
                Err(error) if error.is_out_of_connections() => {
                    return within(limit, async { work(&mut *self.store.connection().await?).await }).await;
                }
                opened => opened?,
            },
        };
        let value = within(limit, work(&mut db)).await?;
        self.db = Some(db);
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use ackwell_store::queue::Epoch;

    use super::*;

    #[test]
    fn a_lease_that_is_held_twice_is_renewed_once_until_both_holds_end() {
        let leases = Leases::new(Duration::from_secs(1));
        let first = leases.hold(LeaseId { seq: Seq(1), epoch: Epoch(1) }, Instant::now());
        for hold in [first.clone(), first] {
            assert_eq!(leases.live().len(), 1);
            drop(hold);
        }
        assert!(leases.live().is_empty());
    }
}
