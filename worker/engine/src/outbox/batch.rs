//! Publishes one destination's batch, and decides what becomes of each message.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use ackwell_amqp::{BrokerError, Published, Publisher};
use ackwell_messages::{Route, text};
use ackwell_store::{
    outbox::{Purpose, Ready, RowId, Setback},
    within,
};
use tokio::time::Instant;

use super::{Config, DATABASE_TIMEOUT, Outbox, schedule::Pace, undeliverable};

/// A batch begins no further round after this time, so that newer messages of other lanes get into the next one.
const TIME_SLICE: Duration = Duration::from_millis(250);

/// A message that need not wait for a full queue is given up after this many refusals, which take about twelve seconds.
const MAX_REFUSALS: u32 = 6;

/// What became of a batch. Messages that it does not name stay as they are.
#[derive(Default)]
pub(super) struct Report {
    pub confirmed: Vec<RowId>,
    pub setbacks: Vec<Setback>,
    pub given_up: usize,
    pub trouble: Option<Trouble>,
    out_of_time: bool,
}

/// Why the broker left messages without an answer.
pub(super) enum Trouble {
    /// This may concern the one destination, such as a queue that has no leader.
    Unconfirmed,
    Outage(BrokerError),
}

impl Report {
    pub fn pace(&self) -> Pace {
        match self.trouble {
            Some(Trouble::Unconfirmed) => Pace::Unconfirmed,
            Some(Trouble::Outage(_)) => Pace::Refusing,
            None if self.confirmed.is_empty() && self.given_up == 0 => Pace::Refusing,
            None if self.out_of_time => Pace::LongLanes,
            None => Pace::Flowing,
        }
    }
}

pub(super) async fn send(outbox: &Outbox, publisher: &mut Publisher, batch: &[Ready]) -> Report {
    let (mut report, began) = (Report::default(), Instant::now());
    let (mut stopped_lanes, mut undeliverable, mut redeclare) = (HashSet::new(), Vec::new(), false);
    for (depth, mut round) in rounds(batch).into_iter().enumerate() {
        round.retain(|ready| ready.entry.lane.is_none_or(|lane| !stopped_lanes.contains(&lane)));
        report.out_of_time = depth > 0 && began.elapsed() > TIME_SLICE;
        if round.is_empty() || report.trouble.is_some() || report.out_of_time {
            break;
        }
        let outgoing: Vec<_> = round.iter().map(|ready| &ready.entry.outgoing).collect();
        for (ready, published) in round.into_iter().zip(publisher.publish_all(&outgoing).await) {
            let is_own = is_own(&outbox.config, &ready.entry.outgoing.route);
            redeclare |= is_own && matches!(published, Published::Returned(_) | Published::Refused(_));
            match decide(ready, published, is_own) {
                Decision::Remove => report.confirmed.push(ready.id),
                Decision::GiveUp(reason) => undeliverable.push((ready, reason)),
                Decision::Retry(problem) => {
                    stopped_lanes.extend(ready.entry.lane);
                    report.setbacks.push(refusal(ready, &problem));
                }
                // One message with the cause is enough to show that the destination is blocked.
                Decision::Unknown(_) if report.trouble.is_some() => {}
                Decision::Unknown(error) => {
                    let problem = text::storable(&error.to_string()).into_owned();
                    report.setbacks.push(Setback { id: ready.id, problem, lasted: began.elapsed(), retry_in: None });
                    report.trouble =
                        Some(if error.is_unconfirmed() { Trouble::Unconfirmed } else { Trouble::Outage(error) });
                }
            }
        }
    }
    if !undeliverable.is_empty() {
        let _turn = outbox.giving_up.lock().await;
        match within(DATABASE_TIMEOUT, undeliverable::give_up(outbox, &undeliverable)).await {
            Ok(count) => report.given_up = count,
            Err(error) => {
                // Only a lane's first message may count as refused, since that one is tried before the others.
                undeliverable.retain(|(ready, _)| ready.entry.lane.is_none_or(|lane| stopped_lanes.insert(lane)));
                let problem = |reason| format!("{reason}; it cannot be stored as a failure either: {error}");
                report.setbacks.extend(undeliverable.iter().map(|(ready, reason)| refusal(ready, &problem(reason))));
            }
        }
    }
    if redeclare && let Err(error) = outbox.recovery.redeclare().await {
        tracing::warn!(event = "outbox.redeclare_failed", %error, "cannot declare the fleet's missing queues");
    }
    report
}

/// Splits a batch into rounds of publishing. A queue may refuse one message and take the next, so each message of a lane
/// waits for the confirmation of the one before.
fn rounds(batch: &[Ready]) -> Vec<Vec<&Ready>> {
    let (mut rounds, mut depths) = (Vec::new(), HashMap::new());
    for ready in batch {
        let depth = ready.entry.lane.map_or(0, |lane| *depths.entry(lane).and_modify(|depth| *depth += 1).or_insert(0));
        if depth == rounds.len() {
            rounds.push(Vec::new());
        }
        rounds[depth].push(ready);
    }
    rounds
}

#[derive(Debug, PartialEq)]
enum Decision {
    Remove,
    Retry(String),
    GiveUp(String),
    Unknown(BrokerError),
}

/// `is_own` says that the destination is one that the fleet declares again when it is missing.
fn decide(ready: &Ready, published: Published, is_own: bool) -> Decision {
    let is_repeat = |reason: &str| ready.problem.as_deref() == Some(&*text::storable(reason));
    match published {
        Published::Confirmed => Decision::Remove,
        Published::Unknown(error) => Decision::Unknown(error),
        Published::Nacked => {
            // A full queue is no message's fault. The other purposes have a record that tells an operator of the
            // refusal, so they wait only if they have an order to keep.
            let must_wait = ready.entry.lane.is_some() || ready.entry.purpose == Purpose::Message;
            let reason = "the broker keeps refusing; a queue may be full".to_owned();
            if must_wait || ready.refusals < MAX_REFUSALS { Decision::Retry(reason) } else { Decision::GiveUp(reason) }
        }
        Published::Returned(reason) if is_own => Decision::Retry(reason),
        Published::Refused(reason) if is_own && !is_repeat(&reason) => Decision::Retry(reason),
        Published::Returned(reason) | Published::Refused(reason) => Decision::GiveUp(reason),
    }
}

fn refusal(ready: &Ready, problem: &str) -> Setback {
    // Each try through an exchange gives another copy to those of its queues that are not full, so it is made rarely.
    let doublings = if ready.entry.outgoing.route.exchange.is_empty() { 4 } else { 8 };
    let retry_in = Some(Duration::from_millis(250 << ready.refusals.min(doublings)));
    Setback { id: ready.id, problem: text::storable(problem).into_owned(), lasted: Duration::ZERO, retry_in }
}

fn is_own(config: &Config, route: &Route) -> bool {
    match route.exchange.as_str() {
        "" => config.own_queues.contains(&route.routing_key),
        exchange => exchange == config.own_exchange && !route.mandatory,
    }
}

#[cfg(test)]
mod tests {
    use ackwell_messages::{Message, Outgoing};
    use ackwell_store::outbox::Entry;

    use super::*;

    fn ready(id: i64, purpose: Purpose, lane: Option<i64>, route: Route) -> Ready {
        let entry = Entry { lane, ..Entry::new(Outgoing { route, message: Message::default() }, purpose) };
        Ready {
            id: RowId { number: id, added_at: chrono::DateTime::UNIX_EPOCH },
            refusals: 1000,
            problem: Some("known".into()),
            entry,
        }
    }

    #[test]
    fn a_message_is_given_up_only_if_waiting_cannot_help_or_is_not_needed() {
        let replay = Purpose::Replay(uuid::Uuid::nil());
        for (purpose, lane, published, is_own, waits) in [
            (Purpose::Message, None, Published::Nacked, false, true),
            (replay, Some(1), Published::Nacked, false, true),
            (replay, None, Published::Nacked, false, false),
            (Purpose::Failure, None, Published::Nacked, true, false),
            (Purpose::Message, None, Published::Returned("known".into()), true, true),
            (Purpose::Message, None, Published::Returned("new".into()), false, false),
            (Purpose::Message, None, Published::Refused("new".into()), true, true),
            (Purpose::Message, None, Published::Refused("known".into()), true, false),
        ] {
            let decision = decide(&ready(1, purpose, lane, Route::queue("q")), published.clone(), is_own);
            assert_eq!(matches!(decision, Decision::Retry(_)), waits, "{purpose:?} {lane:?} {published:?} {is_own}");
        }
    }

    #[test]
    fn a_round_has_one_event_of_each_stream() {
        let lanes = [Some(1), Some(1), None, Some(2), Some(1), None];
        let event = |(id, lane)| ready(id, Purpose::Message, lane, Route::event("events", "Sold"));
        let batch: Vec<_> = (0..).zip(lanes).map(event).collect();
        let ids: Vec<Vec<_>> =
            rounds(&batch).iter().map(|round| round.iter().map(|ready| ready.id.number).collect()).collect();
        assert_eq!(ids, [vec![0, 2, 3, 5], vec![1], vec![4]]);
    }
}
