//! Accepts connections, and bounds what a slow or idle client can hold.

use std::{
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use ackwell_engine::base::Retry;
use axum::{Router, extract::ConnectInfo};
use hyper::{
    Request,
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Sleep, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// Room for the longest path that hyper takes, and as much again for headers.
const MAX_HEAD_BYTES: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// Further clients wait in the kernel's queue.
    connections: usize,
    /// How long a client may take to send a request's head, to send the next, or to take any of an answer.
    client_timeout: Duration,
    /// How long requests under way may take once the server closes.
    last_requests: Duration,
}

impl Limits {
    /// Half of the usual 1,024 open files, so that clients cannot take those that the database and the broker need.
    pub const DEFAULT: Self =
        Self { connections: 512, client_timeout: Duration::from_secs(30), last_requests: Duration::from_millis(2500) };
}

pub(super) async fn run(listener: TcpListener, router: Router, limits: Limits, closing: &CancellationToken) {
    let mut connections = JoinSet::new();
    let mut retry = Retry::new("accept HTTP connections");
    loop {
        tokio::select! {
            () = closing.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limits.connections => match accepted {
                Ok((stream, peer)) => {
                    retry.succeeded();
                    connections.spawn(converse(stream, peer, router.clone(), limits.client_timeout, closing.clone()));
                }
                Err(error) => retry.failed(error).await,
            },
        }
    }
    drop(listener);
    let _ = timeout(limits.last_requests, async { while connections.join_next().await.is_some() {} }).await;
}

async fn converse(
    stream: TcpStream,
    peer: SocketAddr,
    router: Router,
    client_timeout: Duration,
    closing: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let stream = TokioIo::new(Impatient { stream, client_timeout, stalled: None });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(client_timeout)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(stream, service);
    let mut connection = pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

/// A stream whose writes fail once the client has taken nothing for a while.
struct Impatient {
    stream: TcpStream,
    client_timeout: Duration,
    stalled: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, client_timeout, stalled } = self.get_mut();
        if let Poll::Ready(written) = Pin::new(stream).poll_write(cx, bytes) {
            *stalled = None;
            return Poll::Ready(written);
        }
        ready!(stalled.get_or_insert_with(|| Box::pin(sleep(*client_timeout))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use axum::{body::Body, routing::get};
    use futures_util::stream;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const DEADLINE: Duration = Duration::from_secs(60);
    const CLIENT_TIMEOUT: Duration = Duration::from_millis(300);

    /// A server with room for one client. `/stop` closes it, and answers a little later.
    async fn server() -> SocketAddr {
        let (listener, closing) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
        let (address, stop) = (listener.local_addr().unwrap(), closing.clone());
        let endless = async || Body::from_stream(stream::repeat_with(|| io::Result::Ok(vec![0; 65536])));
        let stop = move || async move {
            stop.cancel();
            sleep(Duration::from_millis(100)).await;
            "finished"
        };
        let router = Router::new().route("/stop", get(stop)).route("/endless", get(endless));
        let limits = Limits { connections: 1, client_timeout: CLIENT_TIMEOUT, last_requests: DEADLINE };
        tokio::spawn(async move { run(listener, router, limits, &closing).await });
        address
    }

    async fn send(address: SocketAddr, text: &str) -> TcpStream {
        let mut stream = TcpStream::connect(address).await.unwrap();
        stream.write_all(text.as_bytes()).await.unwrap();
        stream
    }

    #[tokio::test]
    async fn a_client_that_stalls_loses_its_place_and_a_request_under_way_outlasts_the_stop() {
        for stalling in ["", "GET / HTT", "GET / HTTP/1.1\r\n\r\n", "GET /endless HTTP/1.1\r\n\r\n"] {
            let (address, began) = (server().await, tokio::time::Instant::now());
            let _first = send(address, stalling).await;
            let mut second = send(address, "GET /stop HTTP/1.1\r\n\r\n").await;

            let mut answer = String::new();
            timeout(DEADLINE, second.read_to_string(&mut answer)).await.expect(stalling).unwrap();
            assert!(answer.ends_with("finished"), "{answer}");
            assert!(began.elapsed() >= CLIENT_TIMEOUT, "the second client did not wait for the only place");
        }
    }
}
