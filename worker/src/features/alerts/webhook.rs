//! Posts a notification, signed as Standard Webhooks describes.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use url::Url;

use super::{settings::AlertSettings, state::Notification};
use crate::support::{http_client, setting::SettingsError};

const POST_TIMEOUT: Duration = Duration::from_secs(10);
const SHORTEST_KEY: usize = 16;

pub(crate) struct Webhook {
    url: Url,
    key: Hmac<Sha256>,
    client: reqwest::Client,
}

impl Webhook {
    /// `None` if no webhook is set. It opens nothing.
    pub fn new(settings: &AlertSettings) -> Result<Option<Self>, SettingsError> {
        let Some(url) = &settings.webhook_url else { return Ok(None) };
        let bad_url = |problem: &str| SettingsError::of("alerts.webhook_url", problem);
        let url = Url::parse(url.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| bad_url("is not an http:// or https:// URL"))?;
        let key = settings.webhook_secret.as_ref().and_then(|secret| key(secret.expose())).ok_or_else(|| {
            let problem = format!(
                "a webhook needs a secret of at least {SHORTEST_KEY} bytes, as text or as `whsec_` and base64; make \
                 one with `openssl rand -hex 24`"
            );
            SettingsError::of("alerts.webhook_secret", problem)
        })?;
        let mut builder = http_client::builder_for(&url).timeout(POST_TIMEOUT);
        if url.scheme() == "http" {
            // Plain HTTP must work on a system that has no certificates.
            builder = builder.tls_certs_only([]);
        }
        let client = builder.build();
        Ok(Some(Self { url, key, client: client.map_err(|error| bad_url(&http_client::describe(error)))? }))
    }

    /// The error never holds the URL, nor the receiver's answer, which may quote it.
    pub(super) async fn post(&self, notification: &Notification) -> Result<(), String> {
        let (id, timestamp) = (notification.id.to_string(), chrono::Utc::now().timestamp());
        let request = (self.client.post(self.url.clone()))
            .header("content-type", "application/json")
            .header("webhook-signature", signature(&self.key, &id, timestamp, &notification.body))
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .body(notification.body.clone());
        match request.send().await.map_err(http_client::describe)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(format!("the receiver answered {status}")),
        }
    }
}

fn key(secret: &str) -> Option<Hmac<Sha256>> {
    let bytes = match secret.strip_prefix("whsec_") {
        Some(encoded) => BASE64_STANDARD.decode(encoded).ok()?,
        None => secret.into(),
    };
    Hmac::new_from_slice(&bytes).ok().filter(|_| bytes.len() >= SHORTEST_KEY)
}

fn signature(key: &Hmac<Sha256>, id: &str, timestamp: i64, body: &str) -> String {
    let signed = key.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body).finalize();
    format!("v1,{}", BASE64_STANDARD.encode(signed.into_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    #[test]
    fn both_forms_of_a_secret_give_the_signature_that_openssl_computes() {
        for secret in ["0123456789abcdef", "whsec_MDEyMzQ1Njc4OWFiY2RlZg=="] {
            assert_eq!(
                signature(&key(secret).unwrap(), "id", 1, "{}"),
                "v1,yeZaAZsMj+p9HYOuD1F+F/7d48vEptDLSKbEg9Q37pk="
            );
        }
    }

    #[test]
    fn a_bad_webhook_stops_the_start_and_is_not_shown() {
        for (toml, key) in [
            ("webhook_url = 'hooks.example/s3cret'", "`alerts.webhook_url`"),
            ("webhook_url = 'https://hooks.example/s3cret'", "`alerts.webhook_secret`"),
            ("webhook_url = 'https://hooks.example/a'\nwebhook_secret = 's3cret'", "`alerts.webhook_secret`"),
        ] {
            let Settings(settings) = Settings::from_toml(&format!("[alerts]\n{toml}")).unwrap();
            let error = Webhook::new(&settings.alerts).err().unwrap().to_string();
            assert!(error.contains(key) && !format!("{error}{settings:?}").contains("s3cret"), "{error}");
        }
    }
}
