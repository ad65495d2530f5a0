//! Decides which destinations may have a batch now, and how large. It does no I/O.

use std::{collections::HashMap, hash::Hash, time::Duration};

use ackwell_store::outbox::{Bounds, Destination};
use tokio::time::Instant;

/// The most batches, and so connections, that are in use at once.
const MAX_BATCHES: usize = 16;
/// No batch starts while those under way hold this much.
const MAX_HELD_BYTES: usize = 32 << 20;

const USUAL: Bounds = Bounds { count: 1000, bytes: 4 << 20, lookahead: 1000 };
const PAST_LONG_LANES: Bounds = Bounds { lookahead: Bounds::MAX_LOOKAHEAD, ..USUAL };
const AFTER_REFUSAL: Bounds = Bounds { count: 100, bytes: 1 << 20, lookahead: 1000 };
/// Each try may leave a copy with the broker.
const PROBE: Bounds = Bounds { count: 1, bytes: 1, lookahead: 2 };

/// The pause of a destination whose last batch got nothing out.
const PAUSE: Duration = Duration::from_millis(250);
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// How a destination's last batch went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    Flowing,
    /// Its time ran out, as the messages of a lane go one by one.
    LongLanes,
    /// There was nothing to send but what waits behind refused messages.
    Waiting,
    /// Nothing was accepted.
    Refusing,
    /// The broker did not answer in time.
    Unconfirmed,
}

pub(super) struct Schedule<D = Destination> {
    /// The size in bytes of each batch that is under way.
    busy: HashMap<D, usize>,
    /// Destinations that are not flowing, each with the end of its last batch.
    slow: HashMap<D, (Pace, Instant)>,
}

impl<D> Default for Schedule<D> {
    fn default() -> Self {
        Self { busy: HashMap::new(), slow: HashMap::new() }
    }
}

impl<D: Copy + Eq + Hash> Schedule<D> {
    /// How many more batches may start.
    pub fn room(&self) -> usize {
        if self.busy.values().sum::<usize>() < MAX_HELD_BYTES { MAX_BATCHES - self.busy.len() } else { 0 }
    }

    /// The destinations that may not have a batch now.
    pub fn unavailable(&mut self, now: Instant) -> Vec<D> {
        self.slow.retain(|_, (_, ended)| now < *ended + FORGET_AFTER);
        let no_probes = !self.may_probe();
        let must_wait = |(pace, ended): (Pace, Instant)| {
            resumption(pace, ended).is_some_and(|at| now < at) || pace == Pace::Unconfirmed && no_probes
        };
        let waiting = self.slow.iter().filter(|(_, last)| must_wait(**last)).map(|(destination, _)| destination);
        self.busy.keys().chain(waiting).copied().collect()
    }

    /// The size of the destination's next batch, or `None` if the batches that have just started leave no room for it.
    pub fn bounds(&self, destination: D) -> Option<Bounds> {
        let bounds = match self.pace(destination) {
            Pace::Flowing | Pace::Waiting => USUAL,
            Pace::LongLanes => PAST_LONG_LANES,
            Pace::Refusing => AFTER_REFUSAL,
            Pace::Unconfirmed => self.may_probe().then_some(PROBE)?,
        };
        (self.room() > 0).then_some(bounds)
    }

    /// When the next pause ends.
    pub fn next_resumption(&self, now: Instant) -> Option<Instant> {
        self.slow.values().filter_map(|&(pace, ended)| resumption(pace, ended)).filter(|at| *at > now).min()
    }

    pub fn started(&mut self, destination: D, bytes: usize) {
        self.busy.insert(destination, bytes);
    }

    pub fn ended(&mut self, destination: D, pace: Pace, now: Instant) {
        self.busy.remove(&destination);
        match pace {
            Pace::Flowing => self.slow.remove(&destination),
            _ => self.slow.insert(destination, (pace, now)),
        };
    }

    fn pace(&self, destination: D) -> Pace {
        self.slow.get(&destination).map_or(Pace::Flowing, |(pace, _)| *pace)
    }

    /// Destinations that are known not to confirm get half of the connections at most.
    fn may_probe(&self) -> bool {
        self.busy.keys().filter(|busy| self.pace(**busy) == Pace::Unconfirmed).count() < MAX_BATCHES / 2
    }
}

fn resumption(pace: Pace, ended: Instant) -> Option<Instant> {
    match pace {
        Pace::Waiting | Pace::Refusing => Some(ended + PAUSE),
        Pace::Flowing | Pace::LongLanes | Pace::Unconfirmed => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn destinations_that_do_not_confirm_leave_half_of_the_connections_to_others() {
        let (mut schedule, now) = (Schedule::default(), Instant::now());
        (0..40).for_each(|destination| schedule.ended(destination, Pace::Unconfirmed, now));
        for destination in 0..40 {
            if let Some(bounds) = schedule.bounds(destination) {
                assert_eq!(bounds.count, 1);
                schedule.started(destination, 1);
            }
        }
        assert_eq!(schedule.room(), MAX_BATCHES / 2);
        let unavailable = schedule.unavailable(now);
        assert!((0..40).all(|destination| unavailable.contains(&destination)));
        assert_eq!(schedule.bounds(40).map(|bounds| bounds.count), Some(USUAL.count));
    }

    #[test]
    fn a_destination_that_refuses_is_paused_and_large_batches_use_up_the_room() {
        let (mut schedule, now) = (Schedule::default(), Instant::now());
        schedule.ended("full", Pace::Refusing, now);
        assert_eq!(schedule.unavailable(now), ["full"]);
        assert!(schedule.unavailable(now + PAUSE).is_empty());

        schedule.started("large", MAX_HELD_BYTES);
        assert!(schedule.room() == 0 && schedule.bounds("other").is_none());
        schedule.ended("large", Pace::Flowing, now);
        assert_eq!(schedule.room(), MAX_BATCHES);
    }
}
