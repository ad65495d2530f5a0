//! Commands, from the queue to their end.
//!
//! ```text
//! sink ──► store ──► dispatch ──┐
//!   └────────┴─────► pool ──────┴─► lane ──► run ──► decide ──► commit ──► store, outbox
//! ```
//!
//! [`sink`] records what arrives. [`dispatch`] claims ordinary commands, and [`pool`] gets permits for heavy ones. A
//! [`lane`] takes the commands of one lease through their [`run`]s, has [`decide`] say what each outcome means, and
//! hands the results to [`commit`]. [`upkeep`] does what the passing of time calls for.

mod append;
mod commit;
mod decide;
mod dispatch;
mod engine;
mod lane;
mod metrics;
mod pool;
mod repeats;
mod run;
mod set_aside;
mod sink;
mod sweep;
mod twins;
mod upkeep;

use std::{sync::Arc, time::Duration};

use ackwell_store::{
    Result, Store,
    commands::{self, Rerouted, Seq},
    within,
};
use tokio_util::sync::CancellationToken;

use crate::{
    base::{FleetSettings, Health, Identity, Signals},
    handler::Registry,
    ingest::Source,
};

pub use self::{
    engine::spawn,
    metrics::CommandMetrics,
    run::{CLEAN_UP, timed_out},
    sweep::sweep,
};

pub struct Config {
    pub commands_source: Source,
    pub heavy_source: Source,
    pub concurrency: usize,
    pub max_crashes: u32,
    pub unavailable_after: Duration,
    pub grace: Duration,
    pub shutdown_timeout: Duration,
    pub heavy: HeavyConfig,
}

pub struct HeavyConfig {
    pub cluster_limit: usize,
    pub concurrency: usize,
    pub queued_limit: usize,
}

/// What [`register`], [`spawn`] and [`sweep`] work with.
pub struct Node {
    pub config: Config,
    pub identity: Arc<Identity>,
    pub store: Store,
    pub handlers: Arc<Registry>,
    pub health: Arc<Health>,
    pub fleet_settings: FleetSettings,
    pub signals: Arc<Signals>,
    pub metrics: CommandMetrics,
    pub stopping: CancellationToken,
}

impl Node {
    fn tick(&self) -> Duration {
        crate::base::tick(self.config.grace)
    }
}

/// The longest wait for one piece of bookkeeping.
const PATIENCE: Duration = Duration::from_secs(30);

fn holder(node: &Node) -> commands::Holder<'_> {
    commands::Holder { worker: node.identity.id, host: &node.identity.host, grace: node.config.grace }
}

/// Tells the fleet of this worker's types, and sorts in the commands that have been waiting for one of them.
pub async fn register(node: &Node) -> Result<()> {
    let (routings, config) = (node.handlers.routings(), &node.config);
    within(PATIENCE, async {
        let mut tx = node.store.begin().await?;
        commands::register(&mut tx, &routings, &config.commands_source.queue, &config.heavy_source.queue).await?;
        Ok(tx.commit().await?)
    })
    .await?;
    let routings = &routings;
    let reroute = |after| async move {
        let mut tx = node.store.begin().await?;
        let Rerouted { last, unroutable } = commands::reroute(&mut tx, routings, after).await?;
        // Their rows are this transaction's, so nobody else can have claimed or canceled them.
        sweep::fail_unleased(node, &mut tx, unroutable).await?;
        tx.commit().await?;
        Ok(last)
    };
    let mut next = Some(Seq(0));
    while let Some(after) = next {
        next = within(PATIENCE, reroute(after)).await?;
    }
    Ok(())
}
