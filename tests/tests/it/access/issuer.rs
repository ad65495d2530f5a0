//! A stand-in for an OpenID Connect issuer, with keys that are made on the spot.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use base64::{Engine, prelude::BASE64_STANDARD};
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp, jwk::Jwk};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub struct Key {
    pub header: Header,
    private: EncodingKey,
}

impl Key {
    pub fn ed25519(id: &str) -> Self {
        let der = pkcs8(b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20");
        Self::new(id, Algorithm::EdDSA, EncodingKey::from_ed_der(&der))
    }

    pub fn p256(id: &str) -> Self {
        let der = pkcs8(
            b"\x30\x41\x02\x01\x00\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\
              \x04\x27\x30\x25\x02\x01\x01\x04\x20",
        );
        Self::new(id, Algorithm::ES256, EncodingKey::from_ec_der(&der))
    }

    /// Made by `openssl`, as unoptimised Rust takes many seconds to find the primes.
    pub fn rsa(id: &str) -> Self {
        let output = Command::new("openssl").args(["genrsa", "2048"]).output().expect("running openssl");
        let pem = String::from_utf8(output.stdout).unwrap();
        let der =
            BASE64_STANDARD.decode(pem.lines().filter(|line| !line.starts_with('-')).collect::<String>()).unwrap();
        // Newer versions wrap the key in 26 bytes of PKCS #8.
        let wrapping = if pem.contains("BEGIN RSA") { 0 } else { 26 };
        Self::new(id, Algorithm::RS256, EncodingKey::from_rsa_der(&der[wrapping..]))
    }

    pub fn shared_secret(id: &str) -> Self {
        Self::new(id, Algorithm::HS256, EncodingKey::from_secret(&pkcs8(b"")).unwrap())
    }

    fn new(id: &str, algorithm: Algorithm, private: EncodingKey) -> Self {
        let mut header = Header::new(algorithm);
        header.kid = Some(id.to_owned());
        Self { header, private }
    }

    fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.private, self.header.alg).unwrap());
        jwk["kid"] = json!(self.header.kid);
        jwk
    }
}

/// The fixed start of a key's encoding, and then 32 random bytes.
fn pkcs8(start: &[u8]) -> Vec<u8> {
    start.iter().copied().chain((0..32).map(|_| fastrand::u8(1..255))).collect()
}

#[derive(Clone)]
pub struct Issuer {
    url: String,
    published: Arc<Mutex<Published>>,
}

#[derive(Default)]
struct Published {
    /// `None` during an outage.
    keys: Option<Vec<Value>>,
    fetches: usize,
}

impl Issuer {
    /// It is down until it publishes keys.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/realm", listener.local_addr().unwrap());
        let discovery = Json(json!({"issuer": url, "jwks_uri": format!("{url}/keys")}));
        let issuer = Self { url, published: Arc::default() };
        let keys = async |State(issuer): State<Self>| {
            let mut published = issuer.published.lock().unwrap();
            published.fetches += 1;
            published.keys.as_ref().map(|keys| Json(json!({"keys": keys}))).ok_or(StatusCode::BAD_GATEWAY)
        };
        let router = Router::new()
            .route("/realm/.well-known/openid-configuration", get(discovery))
            .route("/realm/keys", get(keys))
            .with_state(issuer.clone());
        tokio::spawn(async { axum::serve(listener, router).await });
        issuer
    }

    pub fn settings(&self) -> String {
        format!("[auth.oidc]\nissuer = '{}'\naudience = 'ackwell'\n", self.url)
    }

    /// Replaces the key set. It always holds a key of an unknown kind as well.
    pub fn publish(&self, keys: &[&Key]) {
        let keys = keys.iter().map(|key| key.jwk()).chain([json!({"kty": "future", "alg": "XX"})]);
        self.published.lock().unwrap().keys = Some(keys.collect());
    }

    pub fn go_down(&self) {
        self.published.lock().unwrap().keys = None;
    }

    pub fn fetches(&self) -> usize {
        self.published.lock().unwrap().fetches
    }

    /// A reader's good token, but for `changes`. A null removes its claim.
    pub fn token(&self, key: &Key, changes: Value) -> String {
        let expiry = get_current_timestamp() + 3600;
        let mut claims = json!({"iss": self.url, "aud": "ackwell", "sub": "42", "exp": expiry, "roles": ["reader"]});
        let all = claims.as_object_mut().unwrap();
        all.extend(changes.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&key.header, &claims, &key.private).unwrap()
    }
}
