//! Batches: commands that are sent together, with one callback for when all have completed and one for the first failure.
//!
//! A [`Batch`] sends its members as any handler would, and leaves a note that [`commit`] writes. The store marks a member
//! in the transaction that ends it. One worker then [`fold`]s those changes into the batch, and sends its callbacks.

mod batch;
mod commit;
mod escaped;
mod fold;
pub(crate) mod remote;
mod routes;
pub(crate) mod views;

use std::{sync::Arc, time::Duration};

use ackwell_engine::{
    base::{FleetSettings, LeaderLeases, SWEEP_BATCH, Signal, Sweep, metrics::register},
    handler::Problem,
};
use ackwell_store::{Result, Store, batches, within};
use tokio::sync::Mutex;

use crate::features::parts::Parts;

pub use self::batch::{Batch, FailedMember};
pub(crate) use self::{
    batch::{MAX_RESULTS_BYTES, Members},
    commit::{Addition, MAX_MEMBERS, Member, PARTICIPANT, Refusal},
};

#[derive(Clone)]
pub(crate) struct Batches {
    pub store: Store,
    pub fleet: String,
    pub fleet_settings: FleetSettings,
}

impl Batches {
    pub fn install(self, leader_leases: Arc<LeaderLeases>, changed: Signal, parts: &mut Parts) {
        parts.participants.push(Arc::new(commit::Commit));
        parts.share(members_in(self.store.clone()));
        parts.sweeps.push(Sweep::new("batches", self.fleet_settings.own.commands_retention, self.clone(), sweep));
        let ended = register(&mut parts.metrics, "batches", "Batches that completed, or had their first failure");
        let store = self.store.clone();
        parts.dispatch(|dispatcher| fold::Folder { store, dispatcher, ended }.run(leader_leases, changed));
        parts.serve(routes::routes(), self);
    }
}

/// Callbacks read one at a time, so that they take one bookkeeping connection at most.
fn members_in(store: Store) -> Members {
    let turn = Arc::new(Mutex::new(()));
    Members(Box::new(move |id, status, limit| {
        let (store, turn) = (store.clone(), turn.clone());
        Box::pin(async move {
            let _turn = turn.lock().await;
            let read = within(Duration::from_secs(30), async {
                let db = &mut *store.connection().await?;
                let Some(number) = batches::number(db, &id).await? else { return Ok(None) };
                batches::views::members(db, number, Some(status), (limit, 0), MAX_RESULTS_BYTES).await.map(Some)
            });
            read.await.map_err(Problem::of_store)
        })
    }))
}

/// A batch with failures stays for as long as those can be replayed.
async fn sweep(feature: Batches) -> Result<bool> {
    let mut tx = feature.store.begin().await?;
    let in_force = feature.fleet_settings.in_force(&mut tx).await?;
    let more = batches::expire(&mut tx, in_force.commands_retention, in_force.errors_retention, SWEEP_BATCH).await?;
    tx.commit().await?;
    Ok(more)
}
