//! What the parts of the failures feature work with.

use std::sync::Arc;

use ackwell_engine::base::FleetSettings;
use ackwell_messages::Message;
use ackwell_store::{Db, Result, Store, fleet};
use axum::extract::State;
use futures_util::future::BoxFuture;

use super::settings::FailureSettings;
use crate::{
    features::{integration::IntegrationEvents, queues::Queues},
    http::access::{Permission, Role},
};

// The `error:` prefix is ServiceControl's, for what its error instance serves.
pub(super) const VIEW: Permission = Permission::new("error:messages:view", Role::Reader);
pub(super) const MANAGE: Permission = Permission::new("error:messages:manage", Role::Writer);

/// Is told of failed messages, in the transaction that stores them.
pub(crate) type OnFailed =
    Box<dyn for<'a> Fn(&'a mut Db, &'a [&'a Message]) -> BoxFuture<'a, Result<()>> + Send + Sync>;

pub(crate) struct Failures {
    pub store: Store,
    pub settings: FailureSettings,
    pub queues: Queues,
    pub fleet: String,
    pub virtual_host: String,
    /// The user that the relay logs in as, if that is the same for every broker URL.
    pub broker_user: Option<String>,
    pub integration: IntegrationEvents,
    pub fleet_settings: FleetSettings,
    pub on_failed: OnFailed,
}

pub(super) type Shared = State<Arc<Failures>>;

impl Failures {
    /// Whether the fleet consumes the error queue, and so hears what is sent there.
    pub(super) async fn reads_error_queue(&self, db: &mut Db) -> Result<bool> {
        let Queues { error, adopt, .. } = &self.queues;
        Ok(self.settings.ingest && (adopt.contains(error) || fleet::owns_queue(db, &self.virtual_host, error).await?))
    }

    pub(super) fn is_error_queue(&self, queue: &str) -> bool {
        queue == self.queues.error
            || queue == self.queues.failures()
            || self.settings.extra_queues.iter().any(|extra| extra == queue)
    }
}
