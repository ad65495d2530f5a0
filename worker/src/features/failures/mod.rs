//! Failed messages: their ingestion from the error queue and dead-letter queues, and their replay.

mod actions;
mod events;
mod feature;
mod replay;
pub(crate) mod routes;
mod settings;
mod sink;
mod upkeep;

use std::sync::Arc;

use ackwell_amqp::QueueKind;
use ackwell_engine::{
    base::Sweep,
    ingest::{Owner, Source},
};

use crate::features::{parts::Parts, queues::QueueType};

pub(crate) use self::{
    actions::replay_all,
    feature::{Failures, OnFailed},
    settings::FailureSettings,
    upkeep::undeliverable,
};

impl Failures {
    pub fn install(self, parts: &mut Parts) -> Arc<Self> {
        let feature = Arc::new(self);
        parts.serve(routes::routes(), feature.clone());
        parts
            .job_kinds
            .add(&[actions::REPLAY, actions::ARCHIVE, actions::UNARCHIVE, actions::RESOLVE], feature.clone());
        parts.sweeps.push(Sweep::new(
            "failures",
            feature.fleet_settings.own.errors_retention,
            feature.clone(),
            upkeep::sweep,
        ));

        let (queues, own) = (&feature.queues, feature.queues.failures());
        let sink = |queue: &str| sink::ErrorSink { feature: feature.clone(), queue: queue.to_owned() };
        // Another system's queue may have a length limit, at which a requeued copy would push out another message.
        let foreign = |queue, owner| Source::new(queue, owner).requeue(2, &own);
        let kind = match queues.error_type {
            QueueType::Quorum => QueueKind::Plain,
            QueueType::Classic => QueueKind::Classic,
        };
        let error = foreign(&queues.error, queues.shared(&queues.error, "queues.error", kind));
        if feature.settings.ingest {
            parts.consume("error", error, sink(&queues.error));
        } else {
            parts.queues.push(("error", error));
        }
        let source = Source { keeps_moved_from: true, ..Source::new(&own, Owner::Fleet(QueueKind::Unlimited)) };
        parts.consume("failures", source, sink(&own));
        for queue in &feature.settings.extra_queues {
            let notice = format!("the queue `{queue}` in `errors.extra_queues` does not exist yet");
            parts.consume("extra", foreign(queue, Owner::Other { notice }), sink(queue));
        }
        feature
    }
}
