//! The `[auth]` settings.

use serde::Deserialize;

use super::roles::Role;
use crate::support::setting::{Secret, keyword, list};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AuthSettings {
    /// Lets in callers from other machines without tokens, directly or through a proxy.
    pub allow_anonymous: bool,
    pub tokens: Vec<StaticToken>,
    pub oidc: Option<OidcSettings>,
}

impl AuthSettings {
    /// Whether callers must show a token.
    pub fn is_on(&self) -> bool {
        !self.tokens.is_empty() || self.oidc.is_some()
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct StaticToken {
    pub name: String,
    #[serde(deserialize_with = "keyword")]
    pub role: Role,
    pub token: Secret,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OidcSettings {
    pub issuer: String,
    #[serde(deserialize_with = "list")]
    pub audience: Vec<String>,
    pub name_claim: Option<String>,
    pub roles_claim: Option<String>,
    /// Without it, the claim holds the roles' own names.
    pub roles: Option<RoleMapping>,
    #[serde(default)]
    pub allow_http: bool,
    /// The client that ServicePulse signs in as. Without it, the first audience.
    pub client_id: Option<String>,
    /// What ServicePulse asks for, beside OpenID Connect's own scopes.
    #[serde(default, deserialize_with = "list")]
    pub scopes: Vec<String>,
}

/// The values of the roles claim that grant each role.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RoleMapping {
    #[serde(deserialize_with = "list")]
    pub reader: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub writer: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub admin: Vec<String>,
}

impl RoleMapping {
    pub fn granting(&self, role: Role) -> &[String] {
        match role {
            Role::Reader => &self.reader,
            Role::Writer => &self.writer,
            Role::Admin => &self.admin,
        }
    }
}
