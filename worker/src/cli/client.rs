//! Calls to a worker's HTTP API.

use std::{error::Error, time::Duration};

use ackwell_messages::text::truncate;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::{Serialize, de::DeserializeOwned};
use url::Url;

use super::{
    exit::{CliResult, Exit, Stop},
    json::Json,
};
use crate::http::ApiError;

/// Above the worker's own limit for a request.
const READ_TIMEOUT: Duration = Duration::from_secs(90);
/// How long a wait goes on with no worker, as one may be starting or restarting.
pub(super) const LONGEST_OUTAGE: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 256 * 1024 * 1024;
const PAGE_SIZE: u64 = 500;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A query string. Parameters with no value are left out.
pub(super) type Query = Vec<(&'static str, Option<String>)>;

pub(super) struct Client {
    http: reqwest::Client,
    base: String,
    /// The address with no password.
    shown: String,
    token: Option<header::HeaderValue>,
}

/// The start of a paged list, and the length of the whole.
pub(super) struct Listing<T> {
    pub items: Vec<T>,
    pub total: u64,
    /// Whether the list has not been counted to its end.
    pub is_minimum: bool,
}

/// An id as one segment of a path.
pub(super) fn segment(id: &str) -> CliResult<String> {
    if matches!(id, "" | "." | "..") {
        return Err(Exit::BadInput.because(format!("`{id}` cannot be looked up, as no URL can name it")));
    }
    // A plain word could be a route's name, such as `counts`. Routes are matched before escapes are read.
    Ok(match id.bytes().all(|byte| byte.is_ascii_lowercase()) {
        true => format!("%{:02X}{}", id.as_bytes()[0], &id[1..]),
        false => utf8_percent_encode(id, RESERVED).to_string(),
    })
}

/// An address as a user gave it, perhaps with no scheme.
pub(super) fn worker_url(address: &str) -> CliResult<Url> {
    let address = address.trim();
    let written = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
    Url::parse(&written).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Exit::BadInput.because("--url or ACKWELL_URL is not a worker's address, such as http://localhost:33333")
    })
}

impl Client {
    pub fn new(address: &str, token: Option<&str>) -> CliResult<Self> {
        let mut url = worker_url(address)?;
        url.set_query(None);
        url.set_fragment(None);
        let root = |url: &Url| url.as_str().trim_end_matches('/').trim_end_matches("/api").to_owned();
        let base = root(&url);
        let _ = (url.set_password(None), url.set_username(""));

        let token = token.map(str::trim).filter(|token| !token.is_empty());
        let token = token.map(|token| header::HeaderValue::try_from(format!("Bearer {token}"))).transpose();
        let mut token = token.map_err(|_| Exit::BadInput.because("the token has characters that no token has"))?;
        token.iter_mut().for_each(|token| token.set_sensitive(true));

        let mut http = crate::support::http_client::builder_for(&url)
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(READ_TIMEOUT);
        if url.scheme() == "http" {
            // A slim container has no root certificates, and needs none for this.
            http = http.tls_certs_only([]);
        }
        let http =
            http.build().map_err(|error| Exit::Failed.because(format!("cannot set up HTTP: {}", cause(&error))))?;
        Ok(Self { http, base, shown: root(&url), token })
    }

    /// `path` follows `/api/`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/api/{path}", self.base));
        self.token.iter().fold(request, |request, token| request.header(header::AUTHORIZATION, token))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> CliResult<T> {
        self.call(self.request(Method::GET, path)).await
    }

    /// `which` is `live` or `ready`.
    pub async fn health<T: DeserializeOwned>(&self, which: &str) -> CliResult<T> {
        self.call(self.http.get(format!("{}/health/{which}", self.base))).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> CliResult<T> {
        self.call(self.request(Method::POST, path).json(body)).await
    }

    /// An answer with no body counts as null.
    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> CliResult<T> {
        self.json(self.send(request).await?).await?.read()
    }

    /// Up to `limit` items, from as many pages as that takes.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &Query, limit: u64) -> CliResult<Listing<T>> {
        let (mut items, size) = (Vec::new(), limit.clamp(1, PAGE_SIZE));
        let mut page = 0;
        loop {
            page += 1;
            let request = self.request(Method::GET, path).query(query).query(&[("page", page), ("per_page", size)]);
            let response = self.send(request).await?;
            let total = response.headers().get("total-count").and_then(|total| total.to_str().ok()?.parse().ok());
            let is_minimum = response.headers().contains_key("total-count-is-minimum");
            let more: Vec<T> = self.json(response).await?.read()?;
            let is_last = total.is_none() || (more.len() as u64) < size;
            items.extend(more);
            let found = items.len() as u64;
            if is_last || found >= limit {
                items.truncate(found.min(limit) as usize);
                return Ok(Listing { items, total: total.unwrap_or(found), is_minimum });
            }
        }
    }

    /// An answer that is a success.
    pub async fn send(&self, request: RequestBuilder) -> CliResult<Response> {
        let response = request.send().await.map_err(|error| match error.is_connect() {
            true => self.lost(&error).note("Start one with `dev` or `worker`, or name one with --url or ACKWELL_URL."),
            false => self.lost(&error),
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let detail =
            serde_json::from_slice(&self.bytes(response).await?).map_or(String::new(), |error: ApiError| error.detail);
        let detail = match truncate(&detail, 2000) {
            "" => format!("{} answered {status}", self.shown),
            detail => detail.to_owned(),
        };
        Err(match status {
            StatusCode::UNAUTHORIZED => {
                Exit::NotAllowed.because(detail).note("Give a token with --token or ACKWELL_TOKEN.")
            }
            StatusCode::FORBIDDEN => Exit::NotAllowed.because(detail),
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => Exit::BadInput.because(detail),
            StatusCode::NOT_FOUND => Exit::NotFound.because(detail),
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => Exit::Refused.because(detail),
            _ if matches!(status.as_u16(), 429 | 502..=504) => Exit::Unreachable.because(detail),
            _ => Exit::Failed.because(detail),
        })
    }

    /// The next part of an answer's body.
    pub async fn chunk(&self, response: &mut Response) -> CliResult<Option<Bytes>> {
        response.chunk().await.map_err(|error| self.lost(&error))
    }

    /// Gets an answer that need not be JSON.
    pub async fn get_bytes(&self, path: &str) -> CliResult<Vec<u8>> {
        self.bytes(self.send(self.request(Method::GET, path)).await?).await
    }

    pub async fn bytes(&self, mut response: Response) -> CliResult<Vec<u8>> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk(&mut response).await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(Exit::Failed.because(format!("{} sent more than {MAX_REPLY_BYTES} bytes", self.shown)));
            }
        }
        Ok(bytes)
    }

    async fn json(&self, response: Response) -> CliResult<Json> {
        match &self.bytes(response).await?[..] {
            [] => Ok(Json::default()),
            bytes => Json::parse(bytes).map_err(|_| {
                Exit::Failed.because(format!("{} did not answer with JSON: is that an Ackwell worker?", self.shown))
            }),
        }
    }

    fn lost(&self, error: &reqwest::Error) -> Stop {
        Exit::Unreachable.because(format!("no answer from a worker at {}: {}", self.shown, cause(error)))
    }
}

/// The innermost cause, which is the telling one, and quotes no URL.
fn cause(error: &reqwest::Error) -> String {
    std::iter::successors(error.source(), |error| (*error).source())
        .last()
        .map_or("unknown".into(), ToString::to_string)
}
