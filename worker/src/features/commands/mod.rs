//! The settings, queues and routes of commands. The engine runs them.

pub(crate) mod act;
mod actions;
mod filter;
pub(crate) mod flows;
mod routes;
mod settings;
pub(crate) mod views;
pub(crate) mod waiting;

use std::sync::Arc;

use ackwell_amqp::QueueKind;
use ackwell_engine::ingest::{Owner, Source};

use crate::{
    features::{parts::Parts, queues::Queues},
    http::access::{Permission, Role},
};

pub(crate) use self::{
    actions::{Actions, Replay},
    routes::Commands,
    settings::{CommandSettings, HeavySettings},
};

const VIEW: Permission = Permission::new("commands:view", Role::Reader);
const VIEW_CONTENT: Permission = Permission::new("commands:view-content", Role::Writer);
const MANAGE: Permission = Permission::new("commands:manage", Role::Writer);

impl Commands {
    /// Returns the commands queue and the heavy queue, for the engine to consume.
    pub fn install(self, queues: &Queues, heavy: &HeavySettings, parts: &mut Parts) -> [Source; 2] {
        parts.serve(routes::routes().merge(flows::routes()), self);
        let in_order = |queue, kind| Source { in_order: true, ..Source::new(queue, Owner::Fleet(kind)) };
        let ordinary = in_order(&queues.commands, QueueKind::Ordered);
        let heavy = Source {
            // A full pool nacks up to one prefetch and resumes when half empty, so nacks stay below the backlog.
            prefetch: Some(heavy.queued_limit.div_ceil(2)),
            // A full pool returns commands too, and records them once they have come back ten times.
            ..in_order(&queues.heavy, QueueKind::Unlimited).requeue(12, &queues.heavy)
        };
        parts.queues.extend([("commands", ordinary.clone()), ("heavy", heavy.clone())]);
        [ordinary, heavy]
    }
}

impl Actions {
    pub fn install(self, parts: &mut Parts) {
        let feature = Arc::new(self);
        parts.serve(act::routes(), feature.clone());
        parts.job_kinds.add(&[actions::CANCEL, actions::RESCHEDULE, actions::RERUN], feature);
    }
}
