//! The issuer's public keys: found by discovery, kept, and fetched again at a bounded rate.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use ackwell_engine::base::lock;
use ackwell_messages::text;
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header,
    jwk::{Jwk, PublicKeyUse},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use url::Url;

use crate::support::http_client;

/// The least time between two fetches, however many unknown keys callers show.
const FETCH_GAP: Duration = Duration::from_secs(2);
/// How soon a key that the issuer has withdrawn stops counting.
const REFRESH_AFTER: Duration = Duration::from_secs(5 * 60);
/// How long known keys outlast an outage of the issuer.
const TRUSTED_FOR: Duration = Duration::from_secs(24 * 3600);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
const MAX_KEYS: usize = 100;

pub(super) struct Key {
    id: Option<String>,
    algorithm: Option<Algorithm>,
    pub public: DecodingKey,
}

impl Key {
    /// `None` for a key that is not for signatures, or of a kind that is not supported.
    fn read(jwk: Value) -> Option<Self> {
        let algorithm = jwk["alg"].as_str().map(str::parse).transpose().ok()?;
        let jwk: Jwk = serde_json::from_value(jwk).ok()?;
        let public = DecodingKey::from_jwk(&jwk).ok()?;
        let supported = match public.family() {
            AlgorithmFamily::Hmac => false,
            AlgorithmFamily::Ed => public.try_get_as_bytes().is_ok_and(|bytes| bytes.len() == 32),
            _ => true,
        };
        let signs = jwk.common.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature);
        (supported && signs).then_some(Self { id: jwk.common.key_id, algorithm, public })
    }

    pub fn fits(&self, header: &Header) -> bool {
        (header.kid.is_none() || header.kid == self.id)
            && self.public.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg)
    }
}

type Keys = Arc<[Key]>;

pub(super) struct Issuer {
    /// Without a final slash.
    url: String,
    allow_http: bool,
    client: reqwest::Client,
    known: Mutex<Option<(Instant, Keys)>>,
    /// Locked for the length of a fetch, so that callers share one.
    fetches: tokio::sync::Mutex<Fetches>,
}

struct Fetches {
    next_at: Instant,
    /// When the last finished fetch began, and what came of it.
    last: Option<(Instant, Result<Keys, String>)>,
}

impl Issuer {
    pub fn new(url: &str, allow_http: bool) -> Result<Self, String> {
        let client = http_client::builder_for(&trusted_url(url, allow_http)?).timeout(FETCH_TIMEOUT).build();
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            allow_http,
            client: client.map_err(http_client::describe)?,
            known: Mutex::default(),
            fetches: Fetches { next_at: Instant::now(), last: None }.into(),
        })
    }

    /// The keys that are known. When they are old, one caller fetches them again while the others go on.
    pub async fn keys(&self) -> Keys {
        let is_old = lock(&self.known).as_ref().is_some_and(|(fetched, _)| fetched.elapsed() > REFRESH_AFTER);
        if is_old
            && let Ok(mut fetches) = self.fetches.try_lock()
            && fetches.next_at.elapsed() > FETCH_TIMEOUT * 6
        {
            let _ = self.fetch(&mut fetches).await;
        }
        let known = lock(&self.known).clone();
        known.filter(|(fetched, _)| fetched.elapsed() < TRUSTED_FOR).map(|(_, keys)| keys).unwrap_or_default()
    }

    /// The keys as of this call or later. It waits for the next fetch that the rate allows, as an older answer would
    /// refuse a good token just after a rotation.
    pub async fn newest_keys(&self) -> Result<Keys, String> {
        let asked = Instant::now();
        let mut fetches = self.fetches.lock().await;
        match &fetches.last {
            Some((began, outcome)) if *began >= asked => outcome.clone(),
            _ => self.fetch(&mut fetches).await,
        }
    }

    async fn fetch(&self, fetches: &mut Fetches) -> Result<Keys, String> {
        sleep_until(fetches.next_at).await;
        let began = Instant::now();
        // Set first, as a caller that hangs up abandons the fetch.
        fetches.next_at = began + FETCH_GAP;
        let outcome = self.download().await;
        match &outcome {
            Ok(keys) => *lock(&self.known) = Some((began, keys.clone())),
            Err(_) if matches!(fetches.last, Some((_, Err(_)))) => {}
            Err(error) => {
                tracing::warn!(event = "oidc.unreachable", issuer = self.url, error, "cannot fetch the issuer's keys");
            }
        }
        fetches.last = Some((began, outcome.clone()));
        outcome
    }

    async fn download(&self) -> Result<Keys, String> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
        }
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let found: Discovery =
            self.get("discovery document", &format!("{}/.well-known/openid-configuration", self.url)).await?;
        if found.issuer.trim_end_matches('/') != self.url {
            let named = text::printable(text::truncate(&found.issuer, 200));
            return Err(format!(
                "its discovery document names the issuer `{named}`, which is not the setting `auth.oidc.issuer`"
            ));
        }
        let set: KeySet = self.get("key set", &found.jwks_uri).await?;
        let keys: Keys = set.keys.into_iter().filter_map(Key::read).take(MAX_KEYS).collect();
        if keys.is_empty() { Err("its key set has no RSA, EC or Ed25519 signing key".into()) } else { Ok(keys) }
    }

    async fn get<T: DeserializeOwned>(&self, what: &str, url: &str) -> Result<T, String> {
        let read = async {
            let request = self.client.get(trusted_url(url, self.allow_http)?);
            let mut response = request.send().await.map_err(http_client::describe)?;
            if !response.status().is_success() {
                return Err(format!("the answer was {}", response.status()));
            }
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(http_client::describe)? {
                body.extend(chunk);
                if body.len() > MAX_DOCUMENT_BYTES {
                    return Err(format!("it has more than {MAX_DOCUMENT_BYTES} bytes"));
                }
            }
            ackwell_messages::json::decode(&body).map_err(|error| error.to_string())
        };
        read.await.map_err(|problem| format!("its {what}: {problem}"))
    }
}

/// Whoever can change the keys on their way can make tokens.
fn trusted_url(url: &str, allow_http: bool) -> Result<Url, String> {
    match Url::parse(url) {
        Ok(url) if url.password().is_some() => Err("must not hold a password".into()),
        Ok(url) if url.scheme() == "https" => Ok(url),
        Ok(url) if url.scheme() == "http" && (allow_http || http_client::is_loopback(&url)) => Ok(url),
        _ => Err("must be an https:// URL, unless it is on this host or `auth.oidc.allow_http` is true".into()),
    }
}
