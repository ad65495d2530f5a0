//! An HTTP client whose answers are easy to assert on.

use std::{borrow::Cow, sync::LazyLock};

use bytes::Bytes;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, RequestBuilder, header::HeaderMap, redirect};
use serde::Serialize;
use serde_json::Value;

use crate::DEADLINE;

/// It keeps no idle connections, as each belongs to the runtime of the test that opened it.
static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().no_proxy().redirect(redirect::Policy::none()).pool_max_idle_per_host(0);
    builder.timeout(2 * DEADLINE).build().expect("an HTTP client")
});

/// A client for one server. It follows no redirects, and panics only when no answer comes.
#[derive(Clone, Debug)]
pub struct Api {
    base: String,
    token: Option<String>,
}

impl Api {
    /// A client for a base URL such as `http://127.0.0.1:8080`.
    pub fn new(base: impl AsRef<str>) -> Self {
        Self { base: base.as_ref().trim_end_matches('/').to_owned(), token: None }
    }

    /// The same client with a bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        Self { base: self.base.clone(), token: Some(token.to_owned()) }
    }

    /// The base URL, without a final slash.
    pub fn url(&self) -> &str {
        &self.base
    }

    /// Escapes an id for use in a path or a query.
    pub fn escape(text: &str) -> String {
        utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
    }

    /// `GET`.
    pub async fn get(&self, path: &str) -> Reply {
        Self::send(self.request(Method::GET, path)).await
    }

    /// `HEAD`.
    pub async fn head(&self, path: &str) -> Reply {
        Self::send(self.request(Method::HEAD, path)).await
    }

    /// `DELETE`.
    pub async fn delete(&self, path: &str) -> Reply {
        Self::send(self.request(Method::DELETE, path)).await
    }

    /// `POST` with a JSON body.
    pub async fn post(&self, path: &str, body: impl Serialize) -> Reply {
        Self::send(self.request(Method::POST, path).json(&body)).await
    }

    /// `POST` with no body.
    pub async fn post_empty(&self, path: &str) -> Reply {
        Self::send(self.request(Method::POST, path)).await
    }

    /// `PATCH` with a JSON body.
    pub async fn patch(&self, path: &str, body: impl Serialize) -> Reply {
        Self::send(self.request(Method::PATCH, path).json(&body)).await
    }

    /// `PUT` with a JSON body.
    pub async fn put(&self, path: &str, body: impl Serialize) -> Reply {
        Self::send(self.request(Method::PUT, path).json(&body)).await
    }

    /// A request to give headers or another kind of body, and then to pass to [`Api::send`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = CLIENT.request(method, format!("{}{path}", self.base));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// Sends a request and reads the whole answer.
    pub async fn send(request: RequestBuilder) -> Reply {
        Self::try_send(request).await.unwrap_or_else(|error| panic!("no HTTP answer: {error:?}"))
    }

    /// [`Api::send`], for a server that may be gone.
    pub async fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let path = response.url().path().to_owned();
        Ok(Reply { status, headers, body: response.bytes().await?, path })
    }
}

/// A whole HTTP answer.
#[derive(Clone, Debug)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: Bytes,
    path: String,
}

impl Reply {
    /// Asserts the status, and shows the body if it is another.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{} answered: {}", self.path, self.text());
        self
    }

    /// The body, which must be JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(value) => value,
            Err(error) => panic!("{} answered {} with no JSON ({error}): {}", self.path, self.status, self.text()),
        }
    }

    /// The body as text.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.body)
    }

    /// One header as text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
