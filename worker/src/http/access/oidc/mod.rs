//! Bearer tokens that an OpenID Connect issuer has signed.

mod claims;
mod issuer;

use ackwell_messages::text;
use axum::http::StatusCode;
use jsonwebtoken::{AlgorithmFamily, Header, Validation, errors::ErrorKind};
use serde_json::Value;

use self::issuer::{Issuer, Key};
use super::{roles::Caller, settings::OidcSettings};
use crate::{
    http::error::{ApiError, ApiResult},
    support::setting::SettingsError,
};

/// How far the issuer's clock may be from this worker's.
const LEEWAY_SECONDS: u64 = 30;

pub(super) struct Oidc {
    settings: OidcSettings,
    issuer: Issuer,
}

impl Oidc {
    /// Asks the issuer nothing yet, so that its outage keeps no worker from starting.
    pub fn new(settings: &OidcSettings) -> Result<Self, SettingsError> {
        if settings.audience.is_empty() || settings.audience.iter().any(String::is_empty) {
            return Err(SettingsError::of("auth.oidc.audience", "is empty; name the `aud` of tokens for Ackwell"));
        }
        let issuer = Issuer::new(&settings.issuer, settings.allow_http)
            .map_err(|problem| SettingsError::of("auth.oidc.issuer", problem))?;
        Ok(Self { settings: settings.clone(), issuer })
    }

    pub async fn caller(&self, token: &str) -> ApiResult<Caller> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| ApiError::unauthorized("the token is not known, and is no JWT with a supported algorithm"))?;
        // With a shared secret, whoever can check a token can also make one.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(ApiError::unauthorized(
                "the token's algorithm is symmetric; it must be signed with the issuer's key",
            ));
        }
        let known = self.issuer.keys().await;
        let verdict = match self.verify(token, &header, &known) {
            Some(verdict) => Some(verdict),
            None => {
                let newest = self.issuer.newest_keys().await.map_err(|problem| {
                    let detail =
                        format!("the token cannot be checked now, as the issuer's keys are missing: {problem}");
                    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, detail)
                })?;
                self.verify(token, &header, &newest)
            }
        };
        let claims =
            verdict.ok_or_else(|| ApiError::unauthorized("the token is signed with none of the issuer's keys"))??;
        let name =
            claims::name(&claims, &self.settings).ok_or_else(|| ApiError::unauthorized("the token names nobody"))?;
        Ok(Caller {
            name: text::printable(text::truncate(name, 200)).into_owned(),
            role: claims::role(&claims, &self.settings),
        })
    }

    /// The token's claims, or why it is refused. `None` if it may be signed with a key that is not among these.
    fn verify(&self, token: &str, header: &Header, keys: &[Key]) -> Option<ApiResult<Value>> {
        let issuer = self.settings.issuer.trim_end_matches('/');
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[issuer, &format!("{issuer}/")]);
        validation.set_audience(&self.settings.audience);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        keys.iter().filter(|key| key.fits(header)).find_map(|key| {
            let error = match jsonwebtoken::decode::<Value>(token, &key.public, &validation) {
                Ok(verified) => return Some(Ok(verified.claims)),
                Err(error) => error,
            };
            Some(Err(ApiError::unauthorized(match error.kind() {
                ErrorKind::ExpiredSignature => "the token has expired".into(),
                ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
                ErrorKind::InvalidIssuer => "the token is from another issuer".into(),
                ErrorKind::InvalidAudience => "the token is for another audience".into(),
                ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
                    format!("the token's claim `{claim}` is missing or malformed")
                }
                _ if header.kid.is_none() => return None,
                _ => "the token's signature is wrong".into(),
            })))
        })
    }
}
