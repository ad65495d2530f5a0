//! What a connection's pump shares with its users.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{
    BrokerError,
    inbound::{Answer, Event},
    inbox::Inbox,
};

pub(super) struct Wire {
    pub(super) address: String,
    state: Mutex<State>,
    changed: Notify,
    hung_up: CancellationToken,
}

#[derive(Default)]
pub(super) struct State {
    /// Whole frames for the socket, ours and lapin's, in order. Users bound it, by waiting for replies.
    pub(super) outbound: Vec<u8>,
    /// Why the connection is over.
    pub(super) failure: Option<BrokerError>,
    /// The reason for a resource alarm, while it lasts.
    pub(super) blocked: Option<String>,
    pub(super) server_version: Option<String>,
    /// The agreed frame size, once there is one.
    pub(super) frame_max: Option<usize>,
    pub(super) messages: MessageChannel,
}

/// The one channel of a connection that carries messages.
#[derive(Default)]
pub(super) struct MessageChannel {
    pub(super) number: u16,
    /// Why the channel is over. It is set before lapin learns of it, as a frame of ours behind lapin's `close-ok`
    /// would cost the connection.
    pub(super) ended: Option<BrokerError>,
    pub(super) inbox: Inbox,
    pub(super) answers: Vec<Answer>,
}

impl State {
    /// Fails unless the channel can still be used.
    pub(super) fn check(&self) -> Result<(), BrokerError> {
        self.messages.ended.as_ref().or(self.failure.as_ref()).map_or(Ok(()), |error| Err(error.clone()))
    }
}

impl MessageChannel {
    pub(super) fn end(&mut self, error: BrokerError) {
        self.ended.get_or_insert(error);
        self.inbox.discard();
    }
}

impl Wire {
    pub(super) fn new(address: String) -> Self {
        Self { address, state: Mutex::default(), changed: Notify::new(), hung_up: CancellationToken::new() }
    }

    /// Access that wakes nobody.
    pub(super) fn peek(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes whoever waits on it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.peek());
        self.changed.notify_waiters();
        result
    }

    /// Waits until `ready` gives something. Cancel-safe.
    pub(super) async fn until<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = ready(&mut self.peek()) {
                return result;
            }
            changed.await;
        }
    }

    pub(super) fn lost(&self, cause: impl ToString) -> BrokerError {
        BrokerError::Lost { address: self.address.clone(), cause: cause.to_string() }
    }

    /// Drops the socket. The first cause stands, and is returned.
    pub(super) fn hang_up(&self, cause: BrokerError) -> BrokerError {
        self.update(|state| {
            // Under the lock, so that whoever this wakes finds the cause.
            self.hung_up.cancel();
            state.outbound = Vec::new();
            state.messages.inbox.discard();
            state.failure.get_or_insert(cause).clone()
        })
    }

    pub(super) fn is_hung_up(&self) -> bool {
        self.hung_up.is_cancelled()
    }

    pub(super) async fn hung_up(&self) {
        self.hung_up.cancelled().await;
    }

    pub(super) fn apply(&self, events: impl Iterator<Item = Event>) {
        self.update(|state| events.for_each(|event| self.apply_one(state, event)));
    }

    fn apply_one(&self, state: &mut State, event: Event) {
        let address = || self.address.clone();
        let messages = &mut state.messages;
        match event {
            Event::Started { version } => state.server_version = version,
            Event::Blocked(reason) => state.blocked = Some(reason),
            Event::Unblocked => state.blocked = None,
            Event::ConnectionClosed { code, text } => {
                state.failure.get_or_insert(BrokerError::ConnectionClosed { address: address(), code, text });
            }
            // lapin deals with the other channels.
            Event::ChannelClosed { channel, .. }
            | Event::Canceled { channel }
            | Event::Delivered { channel, .. }
            | Event::Answered { channel, .. }
                if channel != messages.number => {}
            Event::ChannelClosed { code, text, .. } => {
                messages.end(BrokerError::ChannelClosed { address: address(), code, text });
            }
            Event::Canceled { .. } => messages.end(BrokerError::Canceled { address: address() }),
            Event::Delivered { delivery, .. } => messages.inbox.push(*delivery),
            Event::Answered { answer, .. } => messages.answers.push(answer),
        }
    }
}
