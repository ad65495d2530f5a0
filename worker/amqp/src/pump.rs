//! The task that owns a connection's socket. It moves frames, and keeps the heartbeat in both directions.

use std::{convert::Infallible, io, mem, sync::Arc, time::Duration};

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream, split},
    time::timeout,
};

use super::{
    endpoint::Socket,
    frames::{Frame, HEARTBEAT_FRAME, method},
    inbound::Inbound,
    wire::Wire,
};

const READ_BYTES: usize = 64 << 10;
/// The smallest frame size that AMQP allows, and the largest that we use.
const FRAME_SIZES: (usize, usize) = (4096, 16 << 20);

/// Runs until the link fails or someone hangs up. `heartbeat` is in seconds, and 0 turns it off.
pub(super) async fn run(wire: Arc<Wire>, socket: Socket, pipe: DuplexStream, heartbeat: u16) {
    let period = if heartbeat == 0 { Duration::MAX } else { Duration::from_secs(heartbeat.into()) };
    let (mut from_broker, mut to_broker) = split(socket);
    let (mut from_lapin, mut to_lapin) = split(pipe);
    let Err(error) = tokio::select! {
        biased;
        () = wire.hung_up() => return,
        result = write(&wire, &mut to_broker, period / 2) => result,
        result = read(&wire, &mut from_broker, &mut to_lapin, period.saturating_mul(2)) => result,
        result = relay(&wire, &mut from_lapin, heartbeat) => result,
    };
    // Before the pipe closes, so that this cause stands and not lapin's view of it.
    wire.hang_up(wire.lost(error));
}

async fn read(
    wire: &Wire,
    socket: &mut (impl AsyncRead + Unpin),
    lapin: &mut (impl AsyncWrite + Unpin),
    max_silence: Duration,
) -> io::Result<Infallible> {
    let (mut buffer, mut inbound) = (BytesMut::new(), Inbound::default());
    let (mut events, mut for_lapin) = (Vec::new(), Vec::new());
    loop {
        // Silence counts only while we listen.
        wire.until(|state| (!state.messages.inbox.is_full()).then_some(())).await;
        buffer.reserve(READ_BYTES);
        let Ok(count) = timeout(max_silence, socket.read_buf(&mut buffer)).await else {
            return Err(io::Error::other(format!(
                "nothing was received for {} s, not even a heartbeat",
                max_silence.as_secs()
            )));
        };
        if count? == 0 {
            return Err(io::Error::other("the other side closed the socket"));
        }
        while let Some(frame) = Frame::take(&mut buffer).map_err(io::Error::other)? {
            events.extend(inbound.read(frame, &mut for_lapin).map_err(io::Error::other)?);
        }
        if !events.is_empty() {
            wire.apply(events.drain(..));
        }
        lapin.write_all(&mem::take(&mut for_lapin)).await?;
    }
}

async fn write(wire: &Wire, socket: &mut (impl AsyncWrite + Unpin), max_idle: Duration) -> io::Result<Infallible> {
    loop {
        let next = wire.until(|state| (!state.outbound.is_empty()).then(|| mem::take(&mut state.outbound)));
        match timeout(max_idle, next).await {
            Ok(frames) => socket.write_all(&frames).await?,
            Err(_) if wire.peek().frame_max.is_some() => socket.write_all(&HEARTBEAT_FRAME).await?,
            Err(_) => continue,
        }
        socket.flush().await?;
    }
}

/// Queues what lapin writes, in whole frames, so that ours can go between them.
async fn relay(wire: &Wire, lapin: &mut (impl AsyncRead + Unpin), heartbeat: u16) -> io::Result<Infallible> {
    let mut protocol_header = [0; 8];
    lapin.read_exact(&mut protocol_header).await?;
    wire.update(|state| state.outbound.extend(protocol_header));
    let mut buffer = BytesMut::new();
    while lapin.read_buf(&mut buffer).await? > 0 {
        while let Some(mut frame) = Frame::take(&mut buffer).map_err(io::Error::other)? {
            let mut frame_max = None;
            if frame.is_method(method::TUNE_OK) {
                let agreed = frame.retune(heartbeat).map_err(io::Error::other)? as usize;
                let (min, max) = FRAME_SIZES;
                frame_max = Some(if agreed == 0 { max } else { agreed.clamp(min, max) });
            }
            wire.update(|state| {
                state.frame_max = state.frame_max.or(frame_max);
                // What lapin says as it is dropped, such as canceling its consumer, must not get out.
                if !wire.is_hung_up() {
                    state.outbound.extend_from_slice(frame.as_bytes());
                }
            });
        }
    }
    // lapin's last word may be the `close-ok` that the broker waits for.
    tokio::task::yield_now().await;
    Err(io::Error::other("it was closed"))
}
