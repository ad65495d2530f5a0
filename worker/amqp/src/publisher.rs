//! Publishing with confirms.

use std::{collections::HashMap, mem, time::Duration};

use ackwell_messages::Outgoing;
use lapin::options::ConfirmSelectOptions;
use tokio::time::timeout;

use super::{
    Broker, BrokerError, Published,
    error::{CONFIRM, code},
    flight::Flight,
    frames,
    link::Link,
    replays,
    wire::{State, Wire},
};

/// How much is in flight at once. The message that crosses the bound in bytes still goes.
const WINDOW_COUNT: usize = 1000;
const WINDOW_BYTES: usize = 4 << 20;
/// How long the broker may go without answering any message, plus a second for each MiB in flight.
const CONFIRM_SECONDS: u64 = 20;

/// Publishes on a connection of its own, which is made when needed and remade after a loss.
pub struct Publisher {
    broker: Broker,
    link: Option<Link>,
    /// The channel's next confirm tag. `None` while answers are outstanding, so that a flight that was given up, or whose
    /// future was dropped, is followed by a new channel and its late answers mislead nobody.
    next_tag: Option<u64>,
}

/// A message, and its outcome once that is known.
struct Publication<'a> {
    outgoing: &'a Outgoing,
    outcome: Option<Published>,
}

impl Publisher {
    pub(super) fn new(broker: Broker) -> Self {
        Self { broker, link: None, next_tag: None }
    }

    /// Publishes in order, many at a time, and gives one result for each message.
    ///
    /// When the broker closes the channel, it does not say over which message. Those without an answer then go again,
    /// one at a time, so some may arrive twice.
    pub async fn publish_all(&mut self, messages: &[&Outgoing]) -> Vec<Published> {
        let mut entries: Vec<_> = messages.iter().map(|&outgoing| Publication { outgoing, outcome: None }).collect();
        let outage = self.settle(&mut entries).await.err();
        entries
            .into_iter()
            .filter_map(|entry| entry.outcome.or_else(|| outage.clone().map(Published::Unknown)))
            .collect()
    }

    /// Connects ahead of the first message.
    pub async fn connect(&mut self) -> Result<(), BrokerError> {
        self.next_tag = Some(self.prepare().await?.1);
        Ok(())
    }

    pub async fn close(self) {
        if let Some(link) = self.link {
            link.close().await;
        }
    }

    /// Gives every entry its outcome, or stops at an outage.
    async fn settle(&mut self, mut rest: &mut [Publication<'_>]) -> Result<(), BrokerError> {
        while !rest.is_empty() {
            let window;
            (window, rest) = rest.split_at_mut(window_length(rest));
            match self.fly(window).await? {
                Err(error) if blame(&error) == Blame::Outage => return Err(error),
                _ => {}
            }
            for entry in window.iter_mut().filter(|entry| entry.outcome.is_none()) {
                self.fly_alone(entry).await?;
            }
        }
        Ok(())
    }

    async fn fly_alone(&mut self, entry: &mut Publication<'_>) -> Result<(), BrokerError> {
        let mut crashed_before = false;
        while entry.outcome.is_none() {
            let Err(error) = self.fly(std::slice::from_mut(entry)).await? else { continue };
            match blame(&error) {
                Blame::Outage => return Err(error),
                Blame::Either if !crashed_before => crashed_before = true,
                Blame::Either | Blame::Message => entry.outcome = Some(Published::Refused(error.to_string())),
            }
        }
        Ok(())
    }

    /// Sends the entries and notes the answers. The outer error came before anything was sent, so it is no message's
    /// fault. The inner one cut the flight short.
    async fn fly(&mut self, entries: &mut [Publication<'_>]) -> Result<Result<(), BrokerError>, BrokerError> {
        let (wire, first_tag) = self.prepare().await?;
        self.bind_replays(entries).await?;
        let (channel, frame_max) = {
            let state = wire.peek();
            (state.messages.number, state.frame_max.unwrap_or_default())
        };
        let (mut bytes, mut sent) = (Vec::new(), Vec::new());
        for entry in entries.iter_mut().filter(|entry| entry.outcome.is_none()) {
            match frames::put_publish(&mut bytes, channel, frame_max, entry.outgoing) {
                Ok(()) => sent.push(entry),
                Err(reason) => entry.outcome = Some(Published::Refused(reason)),
            }
        }
        let seconds = CONFIRM_SECONDS + (bytes.len() >> 20) as u64;
        wire.update(|state| {
            state.check()?;
            // The big buffer goes to the pump as it is.
            let earlier = mem::replace(&mut state.outbound, bytes);
            state.outbound.splice(..0, earlier);
            Ok::<_, BrokerError>(())
        })?;

        let mut flight = Flight::new(first_tag, sent.iter().map(|entry| entry.outgoing));
        let result = await_answers(&wire, &mut flight, seconds).await;
        self.next_tag = result.is_ok().then_some(first_tag + sent.len() as u64);
        for (entry, outcome) in sent.into_iter().zip(flight.outcomes()) {
            entry.outcome = outcome;
        }
        Ok(result)
    }

    /// Binds the queues of the replays that keep their routing key, and refuses those whose queue cannot be bound.
    async fn bind_replays(&self, entries: &mut [Publication<'_>]) -> Result<(), BrokerError> {
        let mut refusals = HashMap::new();
        for entry in entries {
            let Some((link, binding)) = self.link.as_ref().zip(replays::binding(entry.outgoing)) else { continue };
            if !refusals.contains_key(&binding) {
                let refusal = match replays::bind(link, &binding.0, &binding.1).await {
                    Ok(()) => None,
                    Err(error) if matches!(error, BrokerError::Invalid(_)) || blame(&error) == Blame::Message => {
                        Some(format!("the queue `{}` cannot be bound to it: {error}", binding.1))
                    }
                    Err(error) => return Err(error),
                };
                refusals.insert(binding.clone(), refusal);
            }
            entry.outcome = refusals[&binding].clone().map(Published::Refused);
        }
        Ok(())
    }

    /// Makes sure of a connection and a clean channel, and takes its next confirm tag.
    async fn prepare(&mut self) -> Result<(std::sync::Arc<Wire>, u64), BrokerError> {
        let link = match self.link.take().filter(|link| link.wire.peek().failure.is_none()) {
            Some(link) => link,
            None => {
                self.next_tag = None;
                self.broker.connect("publisher").await?
            }
        };
        let link = self.link.insert(link);
        let wire = link.wire.clone();
        // A blocked connection is kept: each new one would leave another copy of the messages with the broker.
        if let Some(alarm) = alarm(&wire, &wire.peek()) {
            return Err(alarm);
        }
        if let Some(tag) = self.next_tag.take().filter(|_| wire.peek().check().is_ok()) {
            return Ok((wire, tag));
        }
        let channel = link.open_lane().await?;
        link.call("turn on confirms", channel.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok((wire, 1))
    }
}

async fn await_answers(wire: &Wire, flight: &mut Flight<'_>, seconds: u64) -> Result<(), BrokerError> {
    while !flight.is_answered() {
        let answers = wire.until(|state| {
            if !state.messages.answers.is_empty() {
                return Some(Ok(mem::take(&mut state.messages.answers)));
            }
            state.check().err().or_else(|| alarm(wire, state)).map(Err)
        });
        let Ok(answers) = timeout(Duration::from_secs(seconds), answers).await else {
            let (address, action) = (wire.address.clone(), CONFIRM);
            return Err(wire.hang_up(BrokerError::Timeout { address, action, seconds }));
        };
        answers?.into_iter().for_each(|answer| flight.apply(answer));
    }
    Ok(())
}

fn alarm(wire: &Wire, state: &State) -> Option<BrokerError> {
    Some(BrokerError::Blocked { reason: state.blocked.clone()?, address: wire.address.clone() })
}

fn window_length(entries: &[Publication<'_>]) -> usize {
    let mut bytes = 0;
    let fitting = entries.iter().take(WINDOW_COUNT).take_while(|entry| {
        let has_room = bytes < WINDOW_BYTES;
        bytes += entry.outgoing.message.size();
        has_room
    });
    fitting.count()
}

/// Whose fault it is that a flight was cut short.
#[derive(PartialEq, Eq)]
enum Blame {
    Message,
    Outage,
    /// Something crashed in the broker. It is the message's fault if it happens again on a new connection, which the
    /// broker was well enough to accept.
    Either,
}

fn blame(error: &BrokerError) -> Blame {
    match error {
        BrokerError::ChannelClosed {
            code: code::CONTENT_TOO_LARGE | code::ACCESS_REFUSED | code::NOT_FOUND | code::PRECONDITION_FAILED,
            ..
        } => Blame::Message,
        BrokerError::ConnectionClosed {
            code: code::FRAME_ERROR | code::SYNTAX_ERROR | code::INTERNAL_ERROR, ..
        } => Blame::Either,
        _ => Blame::Outage,
    }
}
