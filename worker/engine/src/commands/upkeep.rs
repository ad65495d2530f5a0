//! Looks at the store once a tick, and sooner when something falls due: takes over lapsed leases, lets delayed commands
//! join their lanes, and backs up notifications.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ackwell_store::{
    Result,
    commands::{self, Class, Outlook},
    notify::{self, Topic},
    within,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use super::{PATIENCE, engine::Engine};
use crate::base::{Retry, lock};

const BATCH: i64 = 1000;

/// Many commands that fall due one after another share a look.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// How often a worker checks whether its handlers' options should be the fleet's again.
const REASSERT_EVERY: Duration = Duration::from_secs(5);

/// Word that the store may have commands of one class.
#[derive(Default)]
pub(super) struct News {
    heard: Notify,
    suspects: AtomicBool,
}

impl News {
    pub fn tell(&self) {
        self.heard.notify_one();
    }

    pub async fn heard(&self) {
        self.heard.notified().await;
    }

    /// Whether a suspect was available at the last look.
    pub fn has_suspects(&self) -> bool {
        self.suspects.load(Relaxed)
    }

    fn update(&self, outlook: &Outlook, heavy: bool) {
        let [plain, suspects] = [false, true].map(|suspect| outlook.has(Class { heavy, suspect }));
        self.suspects.store(suspects, Relaxed);
        if plain || suspects {
            self.tell();
        }
    }
}

/// Brings the next look forward.
#[derive(Default)]
pub(super) struct Alarm {
    at: Mutex<Option<Instant>>,
    changed: Notify,
}

impl Alarm {
    pub fn ring_in(&self, delay: Duration) {
        let (mut at, wanted) = (lock(&self.at), Instant::now() + delay);
        if at.is_none_or(|at| wanted < at) {
            *at = Some(wanted);
            self.changed.notify_one();
        }
    }

    async fn rung(&self) {
        loop {
            let at = *lock(&self.at);
            let Some(at) = at else { return };
            if timeout_at(at, self.changed.notified()).await.is_err() {
                *lock(&self.at) = None;
            }
        }
    }
}

pub(super) async fn run(engine: Arc<Engine>) {
    let node = &engine.node;
    let mut retry = Retry::new("look for commands");
    let mut patient_until = Instant::now();
    let (routings, mut reassert_at) = (node.handlers.routings(), Instant::now());
    loop {
        if Instant::now() >= reassert_at {
            // If this fails, so will the look, which reports it.
            let reassert =
                async { commands::reassert(&mut *node.store.connection().await?, node.identity.id, &routings).await };
            let _ = within(node.tick(), reassert).await;
            reassert_at = Instant::now() + REASSERT_EVERY;
        }
        match within(PATIENCE, step(&engine, Instant::now() >= patient_until)).await {
            Ok(next_in) => {
                retry.succeeded();
                engine.alarm.ring_in(next_in.min(node.tick()));
                tokio::join!(sleep(SHORTEST_PAUSE), engine.alarm.rung());
            }
            Err(error) => {
                retry.failed(error).await;
                // After an outage every lease has lapsed. Its holder gets a moment to commit what it has finished.
                patient_until = Instant::now() + node.tick() * 3;
            }
        }
    }
}

/// Returns the time until there is more to do.
async fn step(engine: &Engine, may_take_over: bool) -> Result<Duration> {
    let (node, began) = (&engine.node, Instant::now());
    let types: Vec<i64> = engine.served.keys().copied().collect();
    let reachable: Vec<i64> = types.iter().copied().filter(|key| !engine.served[key].circuit().is_resting()).collect();
    let outlook =
        commands::look(&mut *node.store.connection().await?, node.identity.id, &types, &reachable, node.tick()).await?;
    engine.news.update(&outlook, false);
    engine.pool.news.update(&outlook, true);
    if outlook.pooled_elsewhere {
        engine.pool.note_pooled_elsewhere();
    }
    let take_over = outlook.lapsed && may_take_over;
    let mut found = take_over && take_over_lapsed(engine).await? > 0;
    if outlook.due || outlook.lanes_to_check {
        let mut tx = node.store.begin().await?;
        if outlook.due {
            commands::admit_due(&mut tx, BATCH).await?;
        } else {
            commands::check_lanes(&mut tx, BATCH).await?;
        }
        notify::send(&mut tx, Topic::Commands).await?;
        tx.commit().await?;
        found = true;
    }
    let next_in = outlook.next_in.map_or(node.tick(), |seconds| Duration::from_secs_f64(seconds.max(0.0)));
    let probes_in = engine.served.values().filter_map(|served| served.circuit().next_probe_in(began));
    Ok(if found { Duration::ZERO } else { probes_in.fold(next_in, Duration::min) })
}

async fn take_over_lapsed(engine: &Engine) -> Result<usize> {
    let node = &engine.node;
    let mut db = node.store.connection().await?;
    let (leases, canceled) = commands::take_over_lapsed(&mut db, BATCH).await?;
    if leases.is_empty() {
        return Ok(0);
    }
    node.metrics.taken_over.inc_by(leases.len() as u64);
    tracing::warn!(event = "lease.taken_over", count = leases.len(), "took over commands whose leases had lapsed");
    if let Err(error) = commands::end_transactions(&mut db, &leases).await {
        tracing::warn!(event = "lease.transaction_left", %error, "cannot end the old holders' open transactions");
    }
    notify::send(&mut db, Topic::Commands).await?;
    notify::send(&mut db, Topic::Heavy).await?;
    drop(db);
    for seq in canceled {
        let mut tx = node.store.begin().await?;
        commands::cancel_seq(&mut tx, seq).await?;
        tx.commit().await?;
    }
    Ok(leases.len())
}
