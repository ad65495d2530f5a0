//! The deliveries of one channel, from their arrival to their acknowledgement. No I/O.

use std::collections::VecDeque;

use ackwell_messages::{Message, names};

/// Reading pauses while this many bytes are unacknowledged. Only whole messages count, so one of any size gets in.
pub(super) const BYTE_BUDGET: usize = 32 << 20;

/// A message from a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// Rises by one with each delivery, and means something only to its own subscription.
    pub tag: u64,
    /// Whether the broker may have delivered it before. If not, this is certainly its first delivery.
    pub redelivered: bool,
    /// Where it was published.
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub message: Message,
}

#[derive(Default)]
pub(super) struct Inbox {
    ready: VecDeque<Delivery>,
    /// The tag and size of everything unacknowledged, whether handed out or not.
    unsettled: VecDeque<(u64, usize)>,
    unsettled_bytes: usize,
    last_handed_out: u64,
    /// The last delivery that [`Inbox::often_delivered`] has looked at.
    last_examined: u64,
    discarding: bool,
}

impl Inbox {
    pub(super) fn push(&mut self, delivery: Delivery) {
        let size = delivery.message.size();
        self.unsettled.push_back((delivery.tag, size));
        self.unsettled_bytes += size;
        if !self.discarding {
            self.ready.push_back(delivery);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        !self.discarding && self.unsettled_bytes >= BYTE_BUDGET
    }

    /// Takes what is ready within the bounds, and the first delivery whatever they are.
    pub(super) fn take(&mut self, max_count: usize, max_bytes: usize) -> Option<Vec<Delivery>> {
        let mut bytes = 0;
        let fitting = self.ready.iter().take(max_count).take_while(|delivery| {
            bytes += delivery.message.size();
            bytes <= max_bytes
        });
        let count = fitting.count().max(1);
        self.last_handed_out = self.ready.get(count - 1)?.tag;
        Some(self.ready.drain(..count).collect())
    }

    /// Copies of the ready deliveries that were delivered at least `times` before, each once. They stay ready.
    pub(super) fn often_delivered(&mut self, times: i64) -> Option<Vec<Delivery>> {
        let start = self.ready.partition_point(|delivery| delivery.tag <= self.last_examined);
        self.last_examined = self.ready.back()?.tag.max(self.last_examined);
        let count = |delivery: &Delivery| delivery.message.headers.get(names::DELIVERY_COUNT)?.integer();
        let found = self.ready.range(start..).filter(|delivery| delivery.redelivered && count(delivery) >= Some(times));
        Some(found.cloned().collect::<Vec<_>>()).filter(|found| !found.is_empty())
    }

    /// Forgets a delivery that has not been handed out. Returns whether it was there.
    pub(super) fn settle_ready(&mut self, tag: u64) -> bool {
        let Ok(place) = self.ready.binary_search_by_key(&tag, |delivery| delivery.tag) else { return false };
        self.ready.remove(place);
        let place = self.unsettled.partition_point(|(unsettled, _)| *unsettled < tag);
        self.unsettled_bytes -= self.unsettled.remove(place).map_or(0, |(_, size)| size);
        true
    }

    #[cfg(test)]
    pub(super) fn unsettled_count(&self) -> usize {
        self.unsettled.len()
    }

    pub(super) fn has_handed_out(&self, tag: u64) -> bool {
        tag <= self.last_handed_out
    }

    /// Forgets the deliveries up to `tag`. Returns how many they were and the last one's tag, unless there were none:
    /// the broker closes a channel that settles a delivery twice.
    pub(super) fn settle_through(&mut self, tag: u64) -> Option<(usize, u64)> {
        let count = self.unsettled.partition_point(|(unsettled, _)| *unsettled <= tag);
        let mut last = None;
        for (tag, size) in self.unsettled.drain(..count) {
            self.unsettled_bytes -= size;
            last = Some((count, tag));
        }
        last
    }

    /// From now on deliveries are only counted, so that a reply behind them can be read without the memory for them.
    pub(super) fn discard(&mut self) {
        self.discarding = true;
        self.ready = VecDeque::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inbox_of(body_sizes: &[usize]) -> Inbox {
        let mut inbox = Inbox::default();
        for (tag, &size) in (1..).zip(body_sizes) {
            inbox.push(Delivery {
                tag,
                message: Message { body: vec![0; size].into(), ..Message::default() },
                ..Delivery::default()
            });
        }
        inbox
    }

    #[test]
    fn a_batch_keeps_to_its_bounds_but_is_never_empty() {
        let mut inbox = inbox_of(&[50_000, 10_000, 10_000, 10_000, 0, 0, 0]);
        let mut take = |count, bytes| inbox.take(count, bytes).map(|batch| Vec::from_iter(batch.iter().map(|d| d.tag)));
        assert_eq!(take(9, 25_000), Some(vec![1]));
        assert_eq!(take(9, 25_000), Some(vec![2, 3]));
        assert_eq!(take(2, 25_000), Some(vec![4, 5]));
        assert_eq!(take(0, 0), Some(vec![6]));
        assert_eq!(take(9, 25_000), Some(vec![7]));
        assert_eq!(take(9, 25_000), None);
    }

    #[test]
    fn a_delivery_that_is_settled_alone_is_neither_handed_out_nor_settled_again() {
        let mut inbox = inbox_of(&[1, 1]);
        let mut message = Message::default();
        message.headers.set_value(b"x-delivery-count", ackwell_messages::HeaderValue::new(b'B', &[2]).unwrap());
        inbox.push(Delivery { tag: 3, redelivered: true, message, ..Delivery::default() });
        assert_eq!(inbox.often_delivered(2).map(|found| (found.len(), found[0].tag)), Some((1, 3)));
        assert_eq!(inbox.often_delivered(2), None);
        assert!(inbox.settle_ready(3) && !inbox.settle_ready(3));
        assert_eq!(inbox.take(10, usize::MAX).map(|batch| batch.len()), Some(2));
        assert_eq!((inbox.settle_through(3), inbox.unsettled_bytes), (Some((2, 2)), 0));
    }

    #[test]
    fn only_settling_or_discarding_makes_room() {
        let mut inbox = inbox_of(&[BYTE_BUDGET / 2; 3]);
        inbox.take(3, usize::MAX);
        assert_eq!((inbox.settle_through(1), inbox.is_full()), (Some((1, 1)), true));
        assert_eq!((inbox.settle_through(1), inbox.is_full()), (None, true));
        assert_eq!((inbox.settle_through(2), inbox.is_full()), (Some((1, 2)), false));

        let mut inbox = inbox_of(&[BYTE_BUDGET, 1]);
        inbox.discard();
        assert_eq!((inbox.is_full(), inbox.take(1, 1), inbox.settle_through(u64::MAX)), (false, None, Some((2, 2))));
    }
}
