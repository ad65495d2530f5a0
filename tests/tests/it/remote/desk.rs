//! An HTTP handler that hands each request to the test, which does the work and says when to answer.

use ackwell_tests::within_deadline;
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;

pub struct Desk {
    /// The `url` setting.
    pub setting: String,
    calls: mpsc::Receiver<Call>,
    _serving: AbortOnDropHandle<()>,
}

/// A request that waits for its answer. If it is dropped, that is 500.
pub struct Call {
    pub lease: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    answer: oneshot::Sender<(StatusCode, String)>,
}

impl Desk {
    pub async fn open() -> Self {
        let (listener, (sender, calls)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), mpsc::channel(100));
        let setting = format!("url = 'http://{}/'", listener.local_addr().unwrap());
        let handle = async move |headers: HeaderMap, body: Bytes| {
            let (lease, (answer, answered)) =
                (headers["ackwell-lease"].to_str().unwrap().to_owned(), oneshot::channel());
            let _ = sender.send(Call { lease, headers, body, answer }).await;
            answered.await.unwrap_or((StatusCode::INTERNAL_SERVER_ERROR, String::new()))
        };
        let serving = tokio::spawn(async { axum::serve(listener, Router::new().fallback(handle)).await.unwrap() });
        Self { setting, calls, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The next request, which must be for this command.
    pub async fn call(&mut self, id: &str) -> Call {
        let call = self.next().await;
        assert_eq!(call.headers["ackwell-command-id"], id);
        call
    }

    pub async fn next(&mut self) -> Call {
        within_deadline("a call of the handler", self.calls.recv()).await.unwrap()
    }

    pub fn has_no_call(&self) -> bool {
        self.calls.is_empty()
    }
}

impl Call {
    pub fn answer(self, status: u16, body: impl ToString) {
        let _ = self.answer.send((status.try_into().unwrap(), body.to_string()));
    }
}
