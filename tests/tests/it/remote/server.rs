//! An HTTP handler that answers as each command's body says.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::{HeaderMap, Uri},
    response::Response,
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// A body is a list of these, one for each request in turn. After the last, the answer is an empty 200.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Answer {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    /// `$request` stands for the request's target and `Authorization`.
    body: String,
    /// This many MiB of spaces follow the body.
    padding: usize,
    /// What follows that: `end`, `silence`, `break` or `flood`. With any of them, the answer states no length.
    then: Option<String>,
    times: Option<usize>,
}

#[derive(Clone)]
pub struct Seen {
    pub headers: HeaderMap,
    pub body: Bytes,
    pub at: Instant,
    /// Set once the connection has taken the whole padding.
    pub is_sent: Arc<AtomicBool>,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub struct Server {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
    _serving: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    pub fn on(listener: TcpListener) -> Self {
        let (url, seen) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Seen>>>::default());
        let record = seen.clone();
        let handle = move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
            let mut record = record.lock().unwrap();
            let id = headers.get("ackwell-command-id");
            let turn = record.iter().filter(|seen| seen.headers.get("ackwell-command-id") == id).count();
            let answers: Vec<Answer> = serde_json::from_slice(&body).unwrap_or_default();
            let mut answers = answers.iter().flat_map(|answer| std::iter::repeat_n(answer, answer.times.unwrap_or(1)));
            let request = format!("{uri} {:?}", headers.get("authorization"));
            let is_sent = Arc::<AtomicBool>::default();
            record.push(Seen { headers, body, at: Instant::now(), is_sent: is_sent.clone() });
            respond(answers.nth(turn).cloned().unwrap_or_default(), &request, is_sent)
        };
        let router = Router::new().fallback(axum::routing::post(handle)).layer(DefaultBodyLimit::disable());
        let serving = tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
        Self { url, seen, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The `url` setting.
    pub fn setting(&self) -> String {
        format!("url = '{}/job'", self.url)
    }

    /// The requests for one command.
    pub fn seen(&self, id: &str) -> Vec<Seen> {
        let seen = self.seen.lock().unwrap();
        seen.iter().filter(|seen| seen.header("ackwell-command-id") == Some(id)).cloned().collect()
    }
}

fn respond(answer: Answer, request: &str, is_sent: Arc<AtomicBool>) -> Response {
    let text = Bytes::from(answer.body.replace("$request", request));
    let spaces = Bytes::from(vec![b' '; 1 << 16]);
    let padding = stream::iter((0..answer.padding * 16).rev()).map(move |left| {
        is_sent.store(left == 0, Relaxed);
        spaces.clone()
    });
    let start = stream::iter([text.clone()]).chain(padding).map(std::io::Result::Ok);
    let body = match answer.then.as_deref() {
        None => Body::from(text),
        Some("end") => Body::from_stream(start),
        Some("silence") => Body::from_stream(start.chain(stream::pending())),
        Some("break") => Body::from_stream(start.chain(stream::iter([Err(std::io::ErrorKind::Other.into())]))),
        Some(_) => Body::from_stream(start.chain(stream::repeat(Bytes::from(vec![b'x'; 1 << 16])).map(Ok))),
    };
    let response = Response::builder().status(answer.status.unwrap_or(200));
    answer.headers.iter().fold(response, |response, (name, value)| response.header(name, value)).body(body).unwrap()
}
