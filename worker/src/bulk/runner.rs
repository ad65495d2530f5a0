//! Takes the running jobs' steps in turn. A step is one transaction, so a worker may die or freeze at any point.

use std::{sync::Arc, time::Duration};

use ackwell_engine::base::{FleetSettings, LeaderLeases, Retry, SWEEP_BATCH, Signal, Sweep};
use ackwell_store::{
    Db, Fault, Result, Store,
    bulk::{self, ItemOutcome, Job, Status},
    event_log::{self, Severity},
    within,
};
use uuid::Uuid;

use super::{kinds::Bulk, pace};

const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);
const IDLE_POLL: Duration = Duration::from_secs(10);

/// The bounds of the wait for a job that is due, but ahead of the outbox.
const SHORTEST_STALL: Duration = Duration::from_millis(5);
const LONGEST_STALL: Duration = Duration::from_millis(500);

/// Never returns. It may be dropped at any time: a step that is cut off rolls back, and another worker takes it.
pub(crate) async fn run(bulk: Arc<Bulk>, leader_leases: Arc<LeaderLeases>, mut signal: Signal) {
    let lease = leader_leases.offer("jobs");
    let mut retry = Retry::new("run jobs");
    let mut stall = SHORTEST_STALL;
    loop {
        lease.held().await;
        match visit_all(&bulk, stall).await {
            Ok(wait) => {
                retry.succeeded();
                stall = if wait == stall { (stall * 2).min(LONGEST_STALL) } else { SHORTEST_STALL };
                if !wait.is_zero() {
                    signal.wait(wait).await;
                }
            }
            Err(error) => retry.failed(error).await,
        }
    }
}

/// Removes jobs that ended longer ago than failures are kept.
pub(crate) fn sweep(store: Store, fleet_settings: FleetSettings) -> Sweep {
    let shortest_age = fleet_settings.own.errors_retention;
    Sweep::new("jobs", shortest_age, (store, fleet_settings), |(store, fleet_settings)| async move {
        let mut db = store.connection().await?;
        let retention = fleet_settings.in_force(&mut db).await?.errors_retention;
        bulk::expire(&mut db, retention, SWEEP_BATCH * 5).await
    })
}

/// Gives each job that is due one step, and returns the wait before the next visit.
async fn visit_all(bulk: &Bulk, stall: Duration) -> Result<Duration> {
    let kinds: Vec<_> = bulk.kinds.iter().map(|kind| kind.name).collect();
    let running =
        within(DATABASE_TIMEOUT, async { bulk::running(&mut *bulk.store.connection().await?, &kinds).await }).await?;
    let (mut wait, mut outage) = (IDLE_POLL, None);
    for (id, seconds) in running {
        if seconds > 0.0 {
            wait = wait.min(Duration::from_secs_f64(seconds));
            continue;
        }
        match within(DATABASE_TIMEOUT, step(bulk, id)).await {
            Ok(moved) => wait = wait.min(if moved { Duration::ZERO } else { stall }),
            Err(error) => match error.fault() {
                Fault::Contention => wait = wait.min(stall),
                Fault::Data => {
                    within(DATABASE_TIMEOUT, give_up(bulk, id, format!("a step cannot be taken: {error}"))).await?
                }
                Fault::Outage => outage = Some(error),
            },
        }
    }
    outage.map_or(Ok(wait), Err)
}

/// Returns whether the job moved on.
async fn step(bulk: &Bulk, id: Uuid) -> Result<bool> {
    let mut tx = bulk.store.begin().await?;
    let Some(turn) = bulk::take_turn(&mut tx, id).await? else { return Ok(false) };
    let job = &turn.job;
    let (size, Some((_, feature))) = (pace::step_size(job.rate, turn.unsent.len()), bulk.kinds.of(job)) else {
        return Ok(false);
    };
    if size == 0 {
        return Ok(false);
    }
    if let Some(reason) = pace::reason_to_pause(job.pause_after, bulk::round_counts(&mut tx, job).await?) {
        pause(&mut tx, turn.job, reason).await?;
    } else {
        let items = bulk::items(&mut tx, id, None, (job.handled, size as i64)).await?;
        let handled = feature.step(&mut tx, job, &items).await?;
        let acted = handled.iter().filter(|item| item.outcome != ItemOutcome::Skipped).count();
        bulk::finish_turn(&mut tx, &turn, &handled, pace::time_for(job.rate, acted)).await?;
        if job.handled + handled.len() as i64 >= job.total {
            log(&mut tx, job, "JobCompleted", Severity::Info, format!("went through all {}", job.total)).await?;
        }
    }
    tx.commit().await?;
    Ok(true)
}

/// Pauses a job whose step would fail again as it is.
async fn give_up(bulk: &Bulk, id: Uuid, reason: String) -> Result<()> {
    let mut tx = bulk.store.begin().await?;
    if let Some(job) = bulk::lock(&mut tx, id).await?.filter(|job| job.status == Status::Running) {
        pause(&mut tx, job, reason).await?;
    }
    Ok(tx.commit().await?)
}

async fn pause(db: &mut Db, job: Job, reason: String) -> Result<()> {
    tracing::warn!(event = "job.paused", job = %job.id, kind = job.kind, reason, "a job paused itself");
    log(db, &job, "JobPaused", Severity::Warning, format!("paused itself: {reason}")).await?;
    bulk::save(db, &Job { status: Status::Paused, reason: Some(reason), ..job }).await.map(drop)
}

async fn log(db: &mut Db, job: &Job, event_type: &'static str, severity: Severity, what: String) -> Result<()> {
    let description = format!("The job \"{}\" {what}", job.description);
    let related_to = Some(format!("/jobs/{}", job.id));
    event_log::record(db, &[event_log::NewRow { event_type, category: "Jobs", severity, description, related_to }])
        .await
}
