//! A handler behind a URL.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use ackwell_messages::{failure::Cause, json, text};
use futures_util::future::BoxFuture;
use reqwest::{
    Client, Response,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use tokio::time::timeout;
use url::Url;

use super::{about, effects, mask::Mask, retry_after};
use crate::{
    Context, HandlerError, HandlerResult, SettingsError,
    handler::{Conflict, Handler, Problem},
    http_client,
    settings::Secret,
};

const CONNECT_WITHIN: Duration = Duration::from_secs(5);

/// Shorter than servers keep an idle connection. A request that crosses their closing of it would cost an attempt.
const KEEP_IDLE: Duration = Duration::from_secs(1);

/// How much of a refusal's body is read, and how much of that is quoted.
const EXPLANATION_BYTES: usize = 16 * 1024;
const QUOTED_BYTES: usize = 1800;

/// The status has settled the outcome by then.
const EXPLAIN_WITHIN: Duration = Duration::from_millis(500);

/// Where the requests go, and the headers from the settings.
pub(super) struct Target {
    url: Url,
    headers: HeaderMap,
}

impl Target {
    pub fn new(key: &str, url: &Secret, headers: &BTreeMap<String, Secret>) -> Result<Self, SettingsError> {
        let url = Url::parse(url.expose()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            SettingsError::of(&format!("{key}.url"), "expected a URL such as http://renderer:8080/render")
        })?;
        let parse = |(name, value): (&String, &Secret)| {
            let wrong = |problem| SettingsError::of(&format!("{key}.headers.{}", text::printable(name)), problem);
            let name = HeaderName::try_from(name).map_err(|_| wrong("HTTP allows no header of this name"))?;
            if [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].contains(&name) {
                return Err(wrong("this header follows from each command's body"));
            }
            let mut value =
                HeaderValue::try_from(value.expose()).map_err(|_| wrong("a header has no control characters"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        Ok(Self { url, headers: headers.iter().map(parse).collect::<Result<_, _>>()? })
    }
}

pub(super) struct HttpHandler {
    client: Client,
    target: Target,
    /// All of the URL that may be shown.
    origin: String,
    mask: Mask,
}

impl HttpHandler {
    pub fn new(key: &str, target: Target, timeout: Duration) -> Result<Self, SettingsError> {
        let mut builder = http_client::builder_for(&target.url)
            // A proxy for the internet would get the commands, and its own answers would pass for the handler's.
            .no_proxy()
            // A host that never answers must count as out of reach before it counts as a timeout.
            .connect_timeout(CONNECT_WITHIN.min(timeout / 2))
            .pool_idle_timeout(KEEP_IDLE)
            .http1_title_case_headers();
        if target.url.scheme() == "http" {
            // Plain HTTP must work on a system that has no certificates.
            builder = builder.tls_certs_only([]);
        }
        let client =
            builder.build().map_err(|error| SettingsError::of(&format!("{key}.url"), http_client::describe(error)))?;
        let (origin, mask) = (target.url.origin().ascii_serialization(), Mask::new(&target.url, &target.headers));
        Ok(Self { client, target, origin, mask })
    }

    async fn post(&self, context: &Context) -> HandlerResult<Option<String>> {
        let request = self.client.post(self.target.url.clone()).headers(about::headers(context));
        let request = request.headers(self.target.headers.clone());
        let body = context.message().body.clone();
        // Some servers refuse an empty POST that does not state its length.
        let request = request.header(header::CONTENT_LENGTH, body.len()).body(body);
        let mut response = request.send().await.map_err(|error| self.broken(error))?;
        if !response.status().is_success() {
            return Err(self.refusal(response).await.into_error());
        }
        let mut reply = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            reply.extend_from_slice(&chunk);
            if reply.len() > effects::MAX_BYTES {
                return if opens_object(&reply) { Err(effects::too_large("the reply")) } else { Ok(None) };
            }
        }
        match effects::parse(&reply) {
            Ok(json) => effects::apply(context, json),
            Err(error) if opens_object(&reply) => {
                let (command_id, command_type) = (text::truncate(context.id(), 256), context.command_type());
                tracing::warn!(
                    event = "handler.reply_ignored",
                    command_id,
                    command_type,
                    %error,
                    "the reply begins like JSON but is not, so it has no effects"
                );
                Ok(None)
            }
            Err(_) => Ok(None),
        }
    }

    fn broken(&self, error: reqwest::Error) -> HandlerError {
        let is_connect = error.is_connect();
        let cause = self.mask.apply(&http_client::describe(error));
        if is_connect {
            HandlerError::unavailable(format!("cannot connect to {}: {cause}", self.origin))
        } else {
            HandlerError::failed("Ackwell.HttpError", format!("{} gave no whole answer: {cause}", self.origin))
        }
    }

    async fn refusal(&self, mut response: Response) -> Problem {
        let status = response.status();
        if matches!(status.as_u16(), 429 | 503) {
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            let wait = |value| retry_after::parse(value, header(header::DATE), SystemTime::now());
            return Problem::Later(header(header::RETRY_AFTER).and_then(wait));
        }
        let mut body = Vec::new();
        let _ = timeout(EXPLAIN_WITHIN, async {
            while body.len() < EXPLANATION_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend_from_slice(&chunk);
            }
        })
        .await;
        // Masked before it is cut, which could leave half of a secret.
        let body = self.mask.apply(text::storable(&body).trim());
        let said = match text::truncate(&body, QUOTED_BYTES) {
            _ if status.is_redirection() => format!("{} answered {status}; redirects are not followed", self.origin),
            "" => format!("{} answered {status}", self.origin),
            quoted => format!("{} answered {status}: {quoted}", self.origin),
        };
        let detail = if body.len() > QUOTED_BYTES { text::truncate(&body, EXPLANATION_BYTES / 2) } else { "" };
        let cause = Cause::new(&format!("Ackwell.Http{}", status.as_u16()), &said).with_detail(detail);
        match status.as_u16() {
            401 | 403 | 502 => Problem::Unreachable(said),
            409 => Problem::Conflict(Conflict { note: said, stream: None }),
            404 | 408 => Problem::Failed(cause),
            400..500 => Problem::GaveUp(cause),
            _ => Problem::Failed(cause),
        }
    }
}

impl Handler for HttpHandler {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        Box::pin(async move { self.post(&context).await })
    }
}

fn opens_object(reply: &[u8]) -> bool {
    json::without_bom(reply).trim_ascii_start().starts_with(b"{")
}
