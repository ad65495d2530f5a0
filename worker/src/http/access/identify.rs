//! Finds out who made a request.

use ackwell_store::audit::ANONYMOUS;
use axum::http::{HeaderMap, StatusCode, Version, header};

use super::{
    oidc::Oidc,
    origins::Origins,
    proxies,
    roles::{Caller, Role},
    settings::AuthSettings,
    tokens::Tokens,
};
use crate::{
    http::{
        error::{ApiError, ApiResult},
        settings::HttpSettings,
    },
    support::setting::SettingsError,
};

pub(crate) struct Access {
    pub settings: AuthSettings,
    /// Without auth, only callers on this machine are admins, unless the settings let anyone in.
    local_only: bool,
    tokens: Tokens,
    oidc: Option<Oidc>,
    pub(super) origins: Origins,
}

impl Access {
    /// Checks the settings, and opens nothing.
    pub fn new(auth: &AuthSettings, http: &HttpSettings) -> Result<Self, SettingsError> {
        let listen = http.listen;
        let (is_on, is_loopback) = (auth.is_on(), listen.ip().to_canonical().is_loopback());
        if !is_on && !is_loopback && !auth.allow_anonymous {
            let problem = format!(
                "anyone who can reach {listen} could read and replay messages: set `auth.tokens` or `auth.oidc`, \
                 listen on 127.0.0.1, or accept that with `auth.allow_anonymous = true`"
            );
            return Err(SettingsError::of("http.listen", problem));
        }
        if is_on && auth.allow_anonymous {
            let problem = "cannot be combined with `auth.tokens` or `auth.oidc`, which it would disable; remove it";
            return Err(SettingsError::of("auth.allow_anonymous", problem));
        }
        Ok(Self {
            settings: auth.clone(),
            local_only: !is_on && !auth.allow_anonymous,
            tokens: Tokens::new(&auth.tokens)?,
            oidc: auth.oidc.as_ref().map(Oidc::new).transpose()?,
            origins: Origins::new(&http.allowed_origins, !is_on && is_loopback)?,
        })
    }

    pub(super) async fn identify(&self, version: Version, headers: &HeaderMap) -> ApiResult<Caller> {
        if let Some(sign) = self.local_only.then(|| proxies::sign_of_proxy(version, headers)).flatten() {
            let detail = format!(
                "this worker has no auth, and the request seems to come through a proxy, as it has {sign}: set \
                 `auth.tokens` or `auth.oidc`, or let in everyone who passes the proxy with `auth.allow_anonymous = true`"
            );
            return Err(ApiError::new(StatusCode::FORBIDDEN, detail));
        }
        if !self.settings.is_on() {
            return Ok(Caller { name: ANONYMOUS.into(), role: Some(Role::Admin) });
        }
        let token = (headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim())
            .ok_or_else(|| ApiError::unauthorized("a token is needed, in the header `Authorization: Bearer …`"))?;
        match (self.tokens.caller(token), &self.oidc) {
            (Some(caller), _) => Ok(caller),
            (None, Some(oidc)) => oidc.caller(token).await,
            (None, None) => Err(ApiError::unauthorized("the token is not known")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn check(toml: &str) -> Result<Access, String> {
        Settings::from_toml(toml)
            .and_then(|settings| Access::new(&settings.0.auth, &settings.0.http))
            .map_err(|error| error.to_string())
    }

    fn token(name: &str, role: &str, token: &str) -> String {
        format!("[[auth.tokens]]\nname = '{name}'\nrole = '{role}'\ntoken = '{token}'\n")
    }

    #[test]
    fn unsafe_settings_stop_the_start_and_show_no_token() {
        let good = token("ci", "reader", "s3cret-and-long-enough");
        for (toml, key) in [
            ("http.listen = '0.0.0.0:1'".into(), "auth.allow_anonymous"),
            ("http.listen = '[::]:1'".into(), "auth.allow_anonymous"),
            (format!("[auth]\nallow_anonymous = true\n{good}"), "`auth.allow_anonymous`"),
            (token("ci", "reader", "s3cret"), "`auth.tokens[0].token`"),
            (token("ci", "reader", "s3cret with spaces in it"), "`auth.tokens[0].token`"),
            (token("ci", "root", "s3cret-and-long-enough"), "`auth.tokens[0].role`"),
            (token("anonymous", "reader", "s3cret-and-long-enough"), "`auth.tokens[0].name`"),
            (good.repeat(2), "`auth.tokens[1].token`"),
            ("auth.oidc = { issuer = 'http://id.example', audience = 'a' }".into(), "`auth.oidc.issuer`"),
            ("auth.oidc = { issuer = 'https://id.example', audience = [] }".into(), "`auth.oidc.audience`"),
            ("http.allowed_origins = ['*']".into(), "`http.allowed_origins`"),
            ("http.allowed_origins = ['null']".into(), "`http.allowed_origins`"),
            ("http.allowed_origins = ['https://a.example/pulse']".into(), "`http.allowed_origins`"),
        ] {
            let error = check(&toml).err().unwrap_or_else(|| panic!("accepted: {toml}"));
            assert!(error.contains(key) && !error.contains("s3cret"), "{error}");
        }
    }

    #[test]
    fn a_reachable_listener_starts_with_tokens_or_with_consent_and_still_refuses_other_sites() {
        for auth in ["auth.allow_anonymous = true".into(), token("ci", "reader", "s3cret-and-long-enough")] {
            let origins = check(&format!("http.listen = '0.0.0.0:1'\n{auth}")).unwrap().origins;
            let mut headers = HeaderMap::from_iter([(header::HOST, "worker.example".parse().unwrap())]);
            assert_eq!(origins.objection(&axum::http::Method::POST, &headers), None);
            headers.insert(header::ORIGIN, "https://other.example".parse().unwrap());
            assert!(origins.objection(&axum::http::Method::POST, &headers).is_some());
        }
    }
}
