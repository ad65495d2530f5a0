//! Roles, the permissions that they carry, and the caller of a request.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::http::{ApiError, ApiResult};

/// Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Reader,
    Writer,
    Admin,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Writer => "writer",
            Self::Admin => "admin",
        }
    }
}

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

impl Permission {
    pub const ALL: [Self; 10] = [
        Self::ViewFleet,
        Self::ViewCommands,
        Self::ManageCommands,
        Self::ViewStreams,
        Self::ManageStreams,
        Self::ViewTimeouts,
        Self::ManageTimeouts,
        Self::ViewFailures,
        Self::ManageFailures,
        Self::ViewAudit,
    ];

    /// The `error:` prefix is ServiceControl's, for what its error instance serves.
    pub fn name(self) -> &'static str {
        match self {
            Self::ViewFleet => "fleet:view",
            Self::ViewCommands => "commands:view",
            Self::ManageCommands => "commands:manage",
            Self::ViewStreams => "streams:view",
            Self::ManageStreams => "streams:manage",
            Self::ViewTimeouts => "error:timeouts:view",
            Self::ManageTimeouts => "error:timeouts:manage",
            Self::ViewFailures => "error:messages:view",
            Self::ManageFailures => "error:messages:manage",
            Self::ViewAudit => "audit:view",
        }
    }

    /// The lowest role that has it.
    pub fn role(self) -> Role {
        match self {
            Self::ViewFleet | Self::ViewCommands | Self::ViewStreams | Self::ViewTimeouts | Self::ViewFailures => {
                Role::Reader
            }
            Self::ManageCommands | Self::ManageStreams | Self::ManageTimeouts | Self::ManageFailures => Role::Writer,
            Self::ViewAudit => Role::Admin,
        }
    }
}

/// Who made a request. Only a route that declares a permission can extract it.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// For the audit log.
    pub name: String,
    /// None for someone whom the issuer knows, but who was given no role here.
    pub(super) role: Option<Role>,
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        self.role >= Some(permission.role())
    }

    /// Whether the credentials in a message's headers are shown, and not masked.
    pub fn sees_credentials(&self) -> bool {
        self.role == Some(Role::Admin)
    }

    /// For a route whose permission depends on its target. The 403 reaches the audit log by itself.
    pub fn require(&self, permission: Permission) -> ApiResult<()> {
        if self.may(permission) {
            return Ok(());
        }
        let detail = format!(
            "this needs the permission `{}`, which comes with the role {}; `{}` has {}",
            permission.name(),
            permission.role().name(),
            self.name,
            self.role.map_or("no role".into(), |role| format!("the role {}", role.name())),
        );
        Err(ApiError::new(StatusCode::FORBIDDEN, detail))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let caller = parts.extensions.get::<Self>().cloned();
        caller.ok_or_else(|| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, "an open route has no caller"))
    }
}
