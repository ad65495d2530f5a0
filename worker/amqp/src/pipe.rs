//! Lets lapin run over an in-memory pipe in place of a socket.

use std::{
    io,
    net::SocketAddr,
    sync::Mutex,
    time::{Duration, Instant},
};

use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures_io::{AsyncRead, AsyncWrite};
use futures_util::Stream;
use lapin::{Connection, ConnectionProperties, tcp::AsyncTcpStream, uri::AMQPUri};
use tokio::io::DuplexStream;
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};

/// Logs in over `pipe`.
pub(super) async fn connect(mut uri: AMQPUri, name: &str, pipe: DuplexStream) -> lapin::Result<Connection> {
    uri.query.heartbeat = None;
    let runtime = Runtime::new(RuntimeParts::new(Tokio::current(), Pipes(Tokio::current())));
    let pipe = Mutex::new(Some(pipe));
    let take_pipe = async move |_, _| {
        let pipe = pipe.lock().ok().and_then(|mut pipe| pipe.take()).ok_or_else(no_sockets)?;
        Ok(AsyncTcpStream::Plain(pipe.compat()))
    };
    let properties = ConnectionProperties::default()
        .with_connection_name(name.into())
        .with_client_property("product".into(), "Ackwell".into())
        .with_client_property("version".into(), env!("CARGO_PKG_VERSION").into());
    Connection::connector(uri, runtime, take_pipe, properties).await
}

/// tokio's timers, with a pipe as the type of stream.
#[derive(Clone, Debug)]
struct Pipes(Tokio);

impl Reactor for Pipes {
    type TcpStream = Compat<DuplexStream>;
    type Sleep = tokio::time::Sleep;

    fn register<H>(&self, _: H) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<Self::TcpStream, _>(no_sockets())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(&self, _: SocketAddr) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        std::future::ready(Err(no_sockets()))
    }
}

fn no_sockets() -> io::Error {
    io::Error::other("a connection cannot be reopened")
}
