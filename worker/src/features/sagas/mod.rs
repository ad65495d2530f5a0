//! The fleet's own sagas.
//!
//! A saga's messages share an aggregate, so they run one at a time. [`handler`] loads the saga around a handler, which
//! changes a [`draft`]. That becomes a note, which [`commit`] writes with the command's other effects. The fleet is the
//! sagas' endpoint: it reports on their timeouts, [`timers`] fires those, and the [`satellite`] takes operators' requests.

mod commit;
mod draft;
mod feature;
mod handler;
pub(crate) mod history;
mod metrics;
mod outsider;
pub(crate) mod remote;
mod routes;
mod satellite;
mod settings;
mod timers;
mod typed;
pub(crate) mod views;

use std::{sync::Arc, time::Duration};

use ackwell_amqp::QueueKind;
use ackwell_engine::{
    base::{SWEEP_BATCH, Signals, Sweep},
    handler::SharedReads,
    ingest::{Owner, Source},
};
use ackwell_messages::Route;
use ackwell_store::{Result, notify::Topic, sagas};

use crate::features::parts::Parts;

pub use self::typed::{Instance, Saga, SagaFn, SagaOptions};
pub(crate) use self::{
    commit::PARTICIPANT,
    feature::{OnReports, Sagas, satellite_queue},
    handler::Runtime,
    outsider::guard,
    settings::SagaSettings,
    typed::{handler_spec, load},
};

/// A batch of requests loads the messages of its timeouts, so it is kept small.
const REQUESTS_AT_ONCE: usize = 200;

impl Sagas {
    /// A worker that has no handlers of sagas shows them, and can finish another worker's commit. It polls nothing.
    pub fn install(
        self,
        saga_types: &[String],
        default_wait: Duration,
        commands_queue: &str,
        signals: &Signals,
        parts: &mut Parts,
    ) {
        let feature = Arc::new(self);
        parts.serve(routes::routes(), feature.clone());
        parts.participants.push(feature.clone());
        parts.sweeps.push(Sweep::new("sagas", feature.fleet_settings.own.commands_retention, feature.clone(), sweep));
        let ignored = metrics::ignored(&mut parts.metrics, saga_types);
        if saga_types.is_empty() {
            return;
        }
        let reads = SharedReads::new(feature.store.clone(), |db, aggregates| Box::pin(sagas::find(db, aggregates)));
        parts.share(Runtime {
            find: Box::new(move |aggregate| {
                let reads = reads.clone();
                Box::pin(async move { reads.read(aggregate).await })
            }),
            wait_for_start: feature.settings.wait_for_start.unwrap_or(default_wait),
            ignored,
        });
        let source = Source::new(&satellite_queue(&feature.identity.fleet), Owner::Fleet(QueueKind::Unlimited));
        let source = Source { in_order: true, prefetch: Some(REQUESTS_AT_ONCE), ..source };
        parts.consume("sagas", source, satellite::Satellite(feature.clone()));
        let (store, signal) = (feature.store.clone(), signals.subscribe(Topic::Timers));
        parts.run_until_stopping(timers::run(store, signal, Route::queue(commands_queue)));
    }
}

async fn sweep(feature: Arc<Sagas>) -> Result<bool> {
    let mut tx = feature.store.begin().await?;
    let age = feature.fleet_settings.in_force(&mut tx).await?.commands_retention;
    let removed =
        [sagas::answers::expire(&mut tx, age, SWEEP_BATCH).await?, sagas::expire(&mut tx, age, SWEEP_BATCH).await?];
    tx.commit().await?;
    Ok(removed.contains(&(SWEEP_BATCH as usize)))
}
