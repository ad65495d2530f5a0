//! One connection: opening it, calling the broker with a deadline, and closing it in the order that is safe.

use std::{sync::Arc, time::Duration};

use lapin::{Channel, Connection, Consumer, ErrorKind, types::ShortString};
use tokio::{runtime::Handle, time::timeout};

use super::{
    BrokerError,
    endpoint::Endpoint,
    error::code,
    pipe, pump,
    wire::{MessageChannel, Wire},
};

/// Declaring a quorum queue on a busy cluster takes seconds.
const CALL_DEADLINE: Duration = Duration::from_secs(30);
pub(super) const CLOSE_DEADLINE: Duration = Duration::from_secs(5);
const PIPE_BYTES: usize = 16 << 10;

/// Dropping it closes it in the background.
pub(super) struct Link {
    pub(super) wire: Arc<Wire>,
    connection: Arc<Connection>,
    closer: Option<Closer>,
}

/// Dropping lapin's consumer cancels it, and a single active consumer that cancels lets later messages overtake those
/// that it holds. So the consumer is dropped only after the socket, however closing ends: mind the order of fields.
struct Closer {
    socket: HangUpOnDrop,
    connection: Arc<Connection>,
    channel: Option<Channel>,
    consumer: Option<Consumer>,
}

pub(super) struct HangUpOnDrop {
    wire: Arc<Wire>,
    armed: bool,
}

impl HangUpOnDrop {
    pub(super) fn new(wire: &Arc<Wire>) -> Self {
        Self { wire: wire.clone(), armed: true }
    }

    pub(super) fn disarm(mut self) {
        self.armed = false;
    }
}

impl Drop for HangUpOnDrop {
    fn drop(&mut self) {
        if self.armed {
            self.wire.hang_up(self.wire.lost("it was closed"));
        }
    }
}

impl Link {
    /// Connects and logs in, or gives the cause.
    pub(super) async fn open(endpoint: &Endpoint, name: &str) -> Result<Self, String> {
        let wire = Arc::new(Wire::new(endpoint.address.clone()));
        let socket = HangUpOnDrop::new(&wire);
        let login = async {
            let stream = endpoint.dial().await.map_err(|error| error.to_string())?;
            let (ours, lapins) = tokio::io::duplex(PIPE_BYTES);
            tokio::spawn(pump::run(wire.clone(), stream, ours, endpoint.heartbeat()));
            let result = tokio::select! {
                result = pipe::connect(endpoint.uri.clone(), name, lapins) => result.map_err(|error| error.to_string()),
                () = wire.hung_up() => Err(String::new()),
            };
            result.map_err(|lapins_view| match wire.peek().failure.clone() {
                Some(BrokerError::ConnectionClosed { text, .. }) => text,
                Some(BrokerError::Lost { cause, .. }) => cause,
                _ => lapins_view,
            })
        };
        let deadline = endpoint.deadline();
        let result = timeout(deadline, login).await.map_err(|_| format!("no answer within {deadline:?}"))?;
        let connection = Arc::new(result?);
        let closer = Closer { socket, connection: connection.clone(), channel: None, consumer: None };
        Ok(Self { wire, connection, closer: Some(closer) })
    }

    /// Awaits one of lapin's calls. `action` completes "RabbitMQ did not …". Missing the deadline ends the connection.
    pub(super) async fn call<T>(
        &self,
        action: &'static str,
        call: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, BrokerError> {
        let wire = &self.wire;
        let address = || wire.address.clone();
        let error = tokio::select! {
            biased;
            failure = wire.until(|state| state.failure.clone()) => return Err(failure),
            result = timeout(CALL_DEADLINE, call) => match result {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error,
                Err(_) => {
                    let seconds = CALL_DEADLINE.as_secs();
                    return Err(wire.hang_up(BrokerError::Timeout { address: address(), action, seconds }));
                }
            },
        };
        Err(match error.kind() {
            ErrorKind::ProtocolError(refusal) if error.is_amqp_soft_error() => BrokerError::ChannelClosed {
                address: address(),
                code: refusal.get_id(),
                text: refusal.get_message().to_string(),
            },
            _ => wire.hang_up(wire.lost(error)),
        })
    }

    /// A channel that closes when it is dropped.
    pub(super) async fn channel(&self) -> Result<Channel, BrokerError> {
        self.call("open a channel", self.connection.create_channel()).await
    }

    /// Opens the channel that carries messages, in place of any earlier one.
    pub(super) async fn open_lane(&mut self) -> Result<Channel, BrokerError> {
        let channel = self.channel().await?;
        self.wire.update(|state| state.messages = MessageChannel { number: channel.id(), ..MessageChannel::default() });
        if let Some(closer) = &mut self.closer {
            closer.channel = Some(channel.clone());
        }
        Ok(channel)
    }

    /// Keeps the channel's consumer from being canceled.
    pub(super) fn keep(&mut self, consumer: Consumer) {
        if let Some(closer) = &mut self.closer {
            closer.consumer = Some(consumer);
        }
    }

    pub(super) async fn close(mut self) {
        if let Some(closer) = self.begin_closing() {
            closer.close().await;
        }
    }

    fn begin_closing(&mut self) -> Option<Closer> {
        self.wire.update(|state| state.messages.end(self.wire.lost("it was closed")));
        self.closer.take()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let (Some(closer), Ok(runtime)) = (self.begin_closing(), Handle::try_current()) {
            runtime.spawn(closer.close());
        }
    }
}

impl Closer {
    /// Errors don't matter here: dropping the socket is as safe, if less polite.
    async fn close(self) {
        let politely = async {
            if let Some(channel) = &self.channel {
                let _ = channel.close(code::OK, "closing".into()).await;
            }
            let _ = self.connection.close(code::OK, "closing".into()).await;
        };
        let pointless =
            self.socket.wire.until(|state| (state.failure.is_some() || state.blocked.is_some()).then_some(()));
        tokio::select! {
            biased;
            () = pointless => {}
            _ = timeout(CLOSE_DEADLINE, politely) => {}
        }
    }
}

/// The name of a queue or exchange, if AMQP can carry it. An empty one would mean "make one up" or "the last one".
pub(super) fn name(name: &str) -> Result<ShortString, BrokerError> {
    if name.is_empty() || name.len() > 255 || name.contains('\0') {
        return Err(BrokerError::Invalid(format!(
            "{name:?} cannot name a queue or an exchange: a name has 1 to 255 bytes, and no NUL"
        )));
    }
    Ok(name.into())
}
