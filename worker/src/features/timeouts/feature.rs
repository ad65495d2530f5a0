//! What the parts of the timeouts feature work with.

use std::sync::Arc;

use ackwell_engine::base::FleetSettings;
use ackwell_store::Store;
use axum::extract::State;

use super::settings::TimeoutSettings;
use crate::{
    features::integration::IntegrationEvents,
    http::access::{Permission, Role},
};

// The `error:` prefix is ServiceControl's, for what its error instance serves.
pub(super) const VIEW: Permission = Permission::new("error:timeouts:view", Role::Reader);
pub(super) const MANAGE: Permission = Permission::new("error:timeouts:manage", Role::Writer);

pub(crate) struct Timeouts {
    pub store: Store,
    pub settings: TimeoutSettings,
    pub integration: IntegrationEvents,
    pub fleet_settings: FleetSettings,
    /// Whether the HTTP API asks for tokens.
    pub auth_is_on: bool,
}

pub(super) type Shared = State<Arc<Timeouts>>;
