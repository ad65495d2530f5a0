//! Tells ServicePulse how to sign in. It sends no token unless this says that one is needed.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::http::{Routes, Shared};

pub(super) fn routes() -> Routes {
    Routes::default().add_open(routes!(authentication_configuration))
}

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
async fn authentication_configuration(State(node): Shared) -> Json<AuthenticationConfiguration> {
    let Some(oidc) = &node.settings.auth.oidc else { return Json(AuthenticationConfiguration::default()) };
    let audience = oidc.audience.first().cloned();
    Json(AuthenticationConfiguration {
        enabled: true,
        authority: Some(oidc.issuer.clone()),
        client_id: oidc.client_id.clone().or_else(|| audience.clone()),
        audience,
        api_scopes: Some(serde_json::json!(oidc.scopes).to_string()),
    })
}
