//! A handler behind a URL.

use std::time::{Duration, SystemTime};

use ackwell_engine::handler::{Conflict, Context, Handler, HandlerError, HandlerResult, Problem, RefusalKind};
use ackwell_messages::{failure::Cause, text, time::MAX_DURATION};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use reqwest::{
    Client, Response, StatusCode,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{
    about::{About, DEFAULT_HEADER_BYTES},
    clients::Clients,
    described,
    mask::Mask,
    memory::Memory,
    reply::{History, Reply},
    retry_after,
    revisions::Revisions,
    settings::RemoteHandler,
};
use crate::support::{
    http_client,
    setting::{Secret, SettingsError},
};

/// How much of an error's body is read, how much of that is kept as its detail, and how much is quoted in its message.
const EXPLANATION_BYTES: usize = 256 * 1024;
const DETAIL_BYTES: usize = 8 * 1024;
const QUOTED_BYTES: usize = 1800;

/// The wait for an error's body. The status has settled the outcome by then.
const EXPLAIN_WITHIN: Duration = Duration::from_secs(5);

/// Where the requests go, and the headers from the settings.
pub(super) struct Target {
    url: Url,
    headers: HeaderMap,
    max_header_bytes: usize,
}

impl Target {
    pub fn new(key: &str, url: &Secret, settings: &RemoteHandler) -> Result<Self, SettingsError> {
        let url = Url::parse(url.expose()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or_else(|| {
            SettingsError::of(&format!("{key}.url"), "expected a URL such as http://renderer:8080/render")
        })?;
        let parse = |(name, value): (&String, &Secret)| {
            let wrong = |problem| SettingsError::of(&format!("{key}.headers.{}", text::printable(name)), problem);
            let name = HeaderName::try_from(name).map_err(|_| wrong("HTTP allows no header of this name"))?;
            if [header::CONTENT_LENGTH, header::TRANSFER_ENCODING].contains(&name) {
                return Err(wrong("Ackwell sets this header from each command's body"));
            }
            let mut value = HeaderValue::try_from(value.expose())
                .map_err(|_| wrong("a header must not contain control characters"))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        let max_header_bytes = settings.max_header_bytes.unwrap_or(DEFAULT_HEADER_BYTES) as usize;
        Ok(Self { url, headers: settings.headers.iter().map(parse).collect::<Result<_, _>>()?, max_header_bytes })
    }
}

pub(super) struct HttpHandler {
    client: Client,
    target: Target,
    /// All of the URL that may be shown.
    origin: String,
    mask: Mask,
    timeout: Duration,
    history: History,
    memory: Memory,
    revisions: Revisions,
}

impl HttpHandler {
    pub fn new(
        key: &str,
        target: Target,
        timeout: Duration,
        clients: &mut Clients,
        store: ackwell_store::Store,
        memory: Memory,
        revisions: Revisions,
    ) -> Result<Self, SettingsError> {
        let client = clients.get(&target.url, timeout);
        let client = client.map_err(|error| SettingsError::of(&format!("{key}.url"), http_client::describe(error)))?;
        let (origin, mask) =
            (target.url.origin().ascii_serialization(), Mask::of_request(&target.url, &target.headers));
        Ok(Self { client, target, origin, mask, timeout, history: History::new(store), memory, revisions })
    }

    async fn post(&self, context: &Context) -> HandlerResult<Option<String>> {
        let about = About::new(context, &self.revisions).await?;
        // The wait for an error's body must not turn that error into a timeout.
        let timeout = context.message().time_limit().unwrap_or(self.timeout);
        let latest = Instant::now() + timeout.min(MAX_DURATION).mul_f64(0.9);
        let headers = about.headers(&self.target.headers, self.target.max_header_bytes);
        let request = self.client.post(self.target.url.clone()).headers(headers);
        let request = request.header(header::ACCEPT_ENCODING, "identity").headers(self.target.headers.clone());
        let body = about.body;
        // Some servers refuse an empty POST that does not state its length.
        let request = request.header(header::CONTENT_LENGTH, body.len()).body(body);
        let mut response = request.send().await.map_err(|error| self.unanswered(error).into_error())?;
        if !response.status().is_success() {
            return Err(self.problem(response, latest, &self.mask.with_run(context)).await.into_error());
        }
        let mut reply = Reply::new(&response);
        reply.read_whole(&mut response, &self.memory, context).await.map_err(|error| {
            if reply.has_waited() {
                // Servers hang up on a client that stops reading, which is no fault of the command.
                return HandlerError::after(Duration::ZERO);
            }
            let problem = format!("{} gave no whole answer: {}", self.origin, http_client::describe(error));
            HandlerError::failed("Ackwell.HttpError", problem)
        })?;
        reply.apply(context, &self.history, &self.memory).await
    }

    /// For a request that got no status.
    fn unanswered(&self, error: reqwest::Error) -> Problem {
        let (is_connect, origin, cause) = (error.is_connect(), &self.origin, http_client::describe(error));
        if is_connect {
            return Problem::Unreachable(format!("cannot connect to {origin}: {cause}"));
        }
        let cause = Cause::new("Ackwell.HttpError", format!("{origin} gave no whole answer: {cause}"));
        Problem::Refused(RefusalKind::Unanswered, cause)
    }

    /// For a status that is no success.
    async fn problem(&self, mut response: Response, latest: Instant, mask: &Mask) -> Problem {
        let (status, mut reply) = (response.status(), Reply::new(&response));
        let until = latest.min(Instant::now() + EXPLAIN_WITHIN);
        let _ = timeout_at(until, reply.read(&mut response, EXPLANATION_BYTES)).await;
        let cause = self.cause(status, &reply.decode().unwrap_or_else(Bytes::from), mask);
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let wait = |value| retry_after::parse(value, header(header::DATE), SystemTime::now());
        match status.as_u16() {
            429 => Problem::Refused(RefusalKind::Throttled(header(header::RETRY_AFTER).and_then(wait)), cause),
            503 => Problem::Refused(RefusalKind::Busy(header(header::RETRY_AFTER).and_then(wait)), cause),
            401 | 403 | 502 => Problem::Refused(RefusalKind::Denied, cause),
            404 | 504 => Problem::Refused(RefusalKind::Unanswered, cause),
            409 => Problem::Conflict(Conflict { note: cause.message, stream: None }),
            408 => Problem::Failed(cause),
            400..500 => Problem::GaveUp(cause),
            _ => Problem::Failed(cause),
        }
    }

    fn cause(&self, status: StatusCode, body: &[u8], mask: &Mask) -> Cause {
        let (kind, body) = (format!("Ackwell.Http{}", status.as_u16()), &body[..body.len().min(EXPLANATION_BYTES)]);
        if let Some(cause) = described::cause(body, &kind, mask) {
            return cause;
        }
        // Masked before it is cut, which could leave half of a secret.
        let body = mask.apply(text::storable(body).trim());
        let said = match text::truncate(&body, QUOTED_BYTES) {
            _ if status.is_redirection() => format!("{} answered {status}; redirects are not followed", self.origin),
            "" => format!("{} answered {status}", self.origin),
            quoted => format!("{} answered {status}: {quoted}", self.origin),
        };
        let detail = if body.len() > QUOTED_BYTES { text::truncate(&body, DETAIL_BYTES) } else { "" };
        Cause::new(&kind, &said).with_detail(detail)
    }
}

impl Handler for HttpHandler {
    fn call(&self, context: Context) -> BoxFuture<'_, HandlerResult<Option<String>>> {
        Box::pin(async move { self.post(&context).await.map_err(|error| self.mask.with_run(&context).error(error)) })
    }
}
