//! Matches the broker's confirms and returns with the messages that are in flight. No I/O.

use ackwell_messages::{HeaderValue, Message, Outgoing};

use super::{
    BrokerError,
    inbound::{Answer, Returned},
};

/// What became of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Published {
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
        let is_open = |slot: &&mut Slot| slot.outgoing.route.mandatory && !slot.answered && slot.returned.is_none();
        let has_route = |slot: &Slot| {
            let route = &slot.outgoing.route;
            route.exchange.as_bytes() == returned.exchange && route.routing_key.as_bytes() == returned.routing_key
        };
        let mut others = Vec::new();
        for slot in self.slots[self.oldest..].iter_mut().filter(is_open) {
            if has_route(slot) && same_content(&slot.outgoing.message, &returned.message) {
                slot.returned = Some(returned.reason.clone());
                return;
            }
            others.push(slot);
        }
        if others.iter().any(|slot| has_route(slot)) {
            others.retain(|slot| has_route(slot));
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

/// Equality but for the order of the headers, which RabbitMQ sorts.
pub(super) fn same_content(a: &Message, b: &Message) -> bool {
    fn sorted(message: &Message) -> Vec<(&[u8], HeaderValue<'_>)> {
        let mut headers: Vec<_> = message.headers.iter().collect();
        headers.sort_by_key(|(name, _)| *name);
        headers
    }
    a.properties == b.properties && a.body == b.body && sorted(a) == sorted(b)
}

#[cfg(test)]
mod tests {
    use ackwell_messages::Route;

    use super::*;

    fn outgoing(queue: &str, id: &str) -> Outgoing {
        Outgoing { route: Route::queue(queue), message: Message::json(id, "Test", "{}") }
    }

    fn returned(Outgoing { route, message }: Outgoing) -> Answer {
        let (exchange, routing_key) = (route.exchange.into(), route.routing_key.into());
        Answer::Return(Box::new(Returned { reason: "NO_ROUTE".into(), exchange, routing_key, message }))
    }

    fn confirm(tag: u64, multiple: bool, accepted: bool) -> Answer {
        Answer::Confirm { tag, multiple, accepted }
    }

    /// The outcomes as one letter each, for messages with the tags 11, 12 and so on.
    fn fly(messages: &[Outgoing], answers: impl IntoIterator<Item = Answer>) -> String {
        let mut flight = Flight::new(11, messages);
        answers.into_iter().for_each(|answer| flight.apply(answer));
        let letter = |outcome| match outcome {
            Some(Published::Confirmed) => 'c',
            Some(Published::Returned(_)) => 'r',
            Some(Published::Nacked) => 'n',
            _ => '?',
        };
        flight.outcomes().map(letter).collect()
    }

    #[test]
    fn a_confirm_covers_what_has_no_answer_yet_in_any_order() {
        let messages = ["1", "2", "3", "4"].map(|id| outgoing("q", id));
        assert_eq!(fly(&messages, [confirm(12, false, false), confirm(13, true, true)]), "cnc?");
        assert_eq!(fly(&messages, [confirm(14, false, true), confirm(12, true, false)]), "nn?c");
        assert_eq!(fly(&messages, [confirm(10, true, true), confirm(u64::MAX, false, true)]), "????");
    }

    #[test]
    fn a_return_goes_to_its_message_even_under_one_confirm_for_all() {
        let messages = [outgoing("q", "1"), outgoing("other", "2"), outgoing("q", "2"), outgoing("q", "3")];
        let mut reordered = messages[2].clone();
        reordered.message.headers.set(ackwell_messages::names::MESSAGE_ID, "2");
        assert_eq!(fly(&messages, [returned(reordered), confirm(14, true, true)]), "ccrc");
    }

    #[test]
    fn a_return_that_fits_no_message_confirms_none_that_it_might_be() {
        let messages = [outgoing("q", "1"), outgoing("other", "2"), outgoing("q", "3")];
        for (queue, expected) in [("q", "?c?"), ("other", "crc"), ("rewritten", "???")] {
            assert_eq!(fly(&messages, [returned(outgoing(queue, "changed")), confirm(13, true, true)]), expected);
        }
    }
}
