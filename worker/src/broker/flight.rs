//! Matches the broker's confirms and returns with the messages that are in flight. No I/O.

use ackwell_messages::Outgoing;

use super::{
    BrokerError,
    inbound::{Answer, Returned},
};

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Published {
    /// The broker has taken it over.
    Confirmed,
    /// It was mandatory, and reached no queue.
    Returned(String),
    /// A queue did not take it, as when it is full.
    Nacked,
    /// It can never go as it is.
    Refused(String),
    /// An outage or a deadline. It may have arrived. Try again, and blame nothing.
    Unknown(BrokerError),
}

/// Messages sent one after another on a channel.
pub(super) struct Flight<'a> {
    /// The confirm tag of the first message.
    first_tag: u64,
    slots: Vec<Slot<'a>>,
    /// Every slot before this one is answered.
    oldest: usize,
}

struct Slot<'a> {
    outgoing: &'a Outgoing,
    answered: bool,
    returned: Option<String>,
    /// A return may have been this message's or another's.
    in_doubt: bool,
    accepted: bool,
}

impl<'a> Flight<'a> {
    pub(super) fn new(first_tag: u64, messages: impl IntoIterator<Item = &'a Outgoing>) -> Self {
        let slot = |outgoing| Slot { outgoing, answered: false, returned: None, in_doubt: false, accepted: false };
        Self { first_tag, slots: messages.into_iter().map(slot).collect(), oldest: 0 }
    }

    pub(super) fn is_answered(&self) -> bool {
        self.oldest == self.slots.len()
    }

    pub(super) fn apply(&mut self, answer: Answer) {
        match answer {
            Answer::Confirm { tag, multiple, accepted } => self.confirm(tag, multiple, accepted),
            Answer::Return(returned) => self.attribute(&returned),
        }
    }

    fn confirm(&mut self, tag: u64, multiple: bool, accepted: bool) {
        let Some(last) = tag.checked_sub(self.first_tag).and_then(|index| usize::try_from(index).ok()) else { return };
        let covered =
            self.slots.iter_mut().take(last.saturating_add(1)).skip(if multiple { self.oldest } else { last });
        for slot in covered.filter(|slot| !slot.answered) {
            (slot.answered, slot.accepted) = (true, accepted);
        }
        self.oldest += self.slots[self.oldest..].iter().take_while(|slot| slot.answered).count();
    }

    /// A return has no tag. All that is sure is that it comes before its message's confirm, so it goes by content.
    fn attribute(&mut self, returned: &Returned) {
        let is_candidate = |slot: &&mut Slot| {
            let route = &slot.outgoing.route;
            (route.mandatory && !slot.answered && slot.returned.is_none())
                && (route.exchange.as_bytes() == returned.exchange
                    && route.routing_key.as_bytes() == returned.routing_key)
        };
        let mut others = Vec::new();
        for slot in self.slots[self.oldest..].iter_mut().filter(is_candidate) {
            if slot.outgoing.message == returned.message {
                slot.returned = Some(returned.reason.clone());
                return;
            }
            others.push(slot);
        }
        // The broker has changed the message: it strips `BCC`, and can be set to add a timestamp.
        match &mut others[..] {
            [only] => only.returned = Some(returned.reason.clone()),
            several => several.iter_mut().for_each(|slot| slot.in_doubt = true),
        }
    }

    /// One outcome for each message, or `None` where only sending it again can tell.
    pub(super) fn outcomes(self) -> impl Iterator<Item = Option<Published>> {
        self.slots.into_iter().map(|slot| match slot {
            Slot { in_doubt: true, .. } => None,
            Slot { returned: Some(reason), outgoing: Outgoing { route, .. }, .. } => {
                let (exchange, key) = (&route.exchange, &route.routing_key);
                Some(Published::Returned(match exchange.as_str() {
                    "" => format!("there is no queue `{key}` ({reason})"),
                    _ => format!("the exchange `{exchange}` routes the key `{key}` to no queue ({reason})"),
                }))
            }
            Slot { answered: false, .. } => None,
            Slot { accepted: true, .. } => Some(Published::Confirmed),
            Slot { accepted: false, .. } => Some(Published::Nacked),
        })
    }
}
