//! The routes that tell a client how to sign in, and what its token allows.

use std::sync::Arc;

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{
    access::{AuthSettings, Caller, Permission, Role},
    routes::Routes,
};

/// `permissions` are those of the other routes.
pub(super) fn routes(auth: AuthSettings, permissions: impl Iterator<Item = Permission>) -> Routes {
    let mut state = SignIn { auth, permissions: vec![Permission::VIEW_FLEET] };
    for permission in permissions {
        if !state.permissions.contains(&permission) {
            state.permissions.push(permission);
        }
    }
    let routes = Routes::default().add_open(routes!(authentication_configuration));
    routes.add(Permission::VIEW_FLEET, routes!(me)).with_state(Arc::new(state))
}

struct SignIn {
    auth: AuthSettings,
    permissions: Vec<Permission>,
}

#[derive(Serialize, ToSchema)]
struct Me {
    name: String,
    role: Option<Role>,
    permissions: Vec<&'static str>,
    /// Whether callers must show a token. If not, everyone is an admin.
    auth_enabled: bool,
}

/// The caller, and what the caller may do.
#[utoipa::path(get, path = "/api/me", tag = "access", responses((status = 200, body = Me)))]
async fn me(State(sign_in): State<Arc<SignIn>>, caller: Caller) -> Json<Me> {
    let permissions = sign_in.permissions.iter().filter(|one| caller.may(**one)).map(|one| one.name).collect();
    Json(Me { name: caller.name, role: caller.role, permissions, auth_enabled: sign_in.auth.is_on() })
}

// ServicePulse sends no token unless this says that one is needed.
#[derive(Default, Serialize, ToSchema)]
struct AuthenticationConfiguration {
    /// Whether `auth.oidc` is set. The other fields come only then.
    enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    authority: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audience: Option<String>,
    /// A JSON array, as text.
    #[serde(skip_serializing_if = "Option::is_none")]
    api_scopes: Option<String>,
}

/// Where a browser gets a token, in ServiceControl's form. It needs no token itself.
#[utoipa::path(get, path = "/api/authentication/configuration", tag = "access",
    responses((status = 200, body = AuthenticationConfiguration)))]
async fn authentication_configuration(State(sign_in): State<Arc<SignIn>>) -> Json<AuthenticationConfiguration> {
    let Some(oidc) = &sign_in.auth.oidc else { return Json(AuthenticationConfiguration::default()) };
    let audience = oidc.audience.first().cloned();
    Json(AuthenticationConfiguration {
        enabled: true,
        authority: Some(oidc.issuer.clone()),
        client_id: oidc.client_id.clone().or_else(|| audience.clone()),
        audience,
        api_scopes: Some(serde_json::json!(oidc.scopes).to_string()),
    })
}
