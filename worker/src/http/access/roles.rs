//! Roles, the permissions that they carry, and the caller of a request.

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::http::error::{ApiError, ApiResult};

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

/// The right to call some routes. Each feature defines its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Permission {
    pub name: &'static str,
    /// The lowest role that has it.
    pub role: Role,
}

impl Permission {
    /// For what concerns the fleet as a whole. Every role has it.
    pub const VIEW_FLEET: Self = Self::new("fleet:view", Role::Reader);

    pub const fn new(name: &'static str, role: Role) -> Self {
        Self { name, role }
    }
}

/// Who made a request. Only a route that declares a permission can extract it.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    /// For the audit log.
    pub name: String,
    /// None for someone whom the issuer knows, but who was given no role here.
    pub role: Option<Role>,
}

impl Caller {
    pub fn may(&self, permission: Permission) -> bool {
        self.role >= Some(permission.role)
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
            permission.name,
            permission.role.name(),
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
