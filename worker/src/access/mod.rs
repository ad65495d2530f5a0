//! Who may do what, and the logs of what was done.

use std::sync::Arc;

use axum::{Router, extract::FromRequestParts, http::request::Parts};
use serde::Deserialize;
use utoipa_axum::router::UtoipaMethodRouter;

use crate::{
    SettingsError,
    api::{ApiError, Routes},
    runtime::Node,
    settings::Values,
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuthSettings {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Permission {
    ViewFleet,
    ViewCommands,
    ManageCommands,
    ViewStreams,
    ManageStreams,
    ViewTimeouts,
    ManageTimeouts,
    ViewFailures,
    ManageFailures,
    ViewAudit,
}

/// Who made a request.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// For the audit log.
    pub name: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(_: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self { name: "anonymous".into() })
    }
}

pub(crate) struct Access;

impl Access {
    pub fn new(_: &Values) -> Result<Self, SettingsError> {
        Ok(Self)
    }
}

pub(crate) fn require(
    _: &Arc<Node>,
    _: Permission,
    route: UtoipaMethodRouter<Arc<Node>>,
) -> UtoipaMethodRouter<Arc<Node>> {
    route
}

pub(crate) fn guard(_: &Arc<Node>, router: Router<Arc<Node>>) -> Router<Arc<Node>> {
    router
}

pub(crate) fn routes() -> Routes {
    Routes::default()
}

pub(crate) async fn sweep(_: &Node) -> ackwell_store::Result<bool> {
    Ok(false)
}
