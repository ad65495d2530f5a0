//! Decides what to tell the webhook, and when.
//!
//! There is no queue of alerts. A notification is the difference between what is wrong now and what the receiver has
//! been told, so neither a storm of failures nor an outage of the receiver makes anything pile up.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use uuid::Uuid;

/// The most alerts that one notification lists.
const MAX_LISTED: usize = 20;
/// For how many of the least intervals a problem must be gone before it counts as over, so that one that comes and goes
/// is told once.
const CALM_INTERVALS: u32 = 3;

const OVERDUE: &str = "overdue_timeouts";
const STALLED: &str = "stalled_backlog";
const BLOCKED: &str = "blocked_outbox";
const HELD: &str = "held_aggregates";

/// The problems whose end is notified, each with its words. A failure group is left out, as an operator ends it.
const ENDINGS: [(&str, &str); 4] = [
    (STALLED, "the backlog moves again"),
    (BLOCKED, "the outbox moves again"),
    (HELD, "no aggregate is held any more"),
    (OVERDUE, "no timeout is overdue any more"),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Alert {
    StalledBacklog { count: i64, oldest_waiting_seconds: i64 },
    BlockedOutbox { count: i64, destination: String, cause: String },
    HeldAggregates { count: i64, waiting_commands: i64 },
    OverdueTimeouts { count: i64 },
    FailureGroup { group_id: Uuid, title: String, count: i64 },
}

impl Alert {
    fn key(&self) -> String {
        match self {
            Self::StalledBacklog { .. } => STALLED.into(),
            Self::BlockedOutbox { .. } => BLOCKED.into(),
            Self::HeldAggregates { .. } => HELD.into(),
            Self::OverdueTimeouts { .. } => OVERDUE.into(),
            Self::FailureGroup { group_id, .. } => group_id.to_string(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Notification {
    pub id: Uuid,
    pub body: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct State {
    /// The problems that the receiver knows of, each with the time since which it has been gone, if it is.
    told: BTreeMap<String, Option<DateTime<Utc>>>,
    /// Sent again, unchanged, until the receiver takes it.
    pub unsent: Option<Notification>,
    delivered_at: Option<DateTime<Utc>>,
}

impl State {
    /// Records what is wrong now, and makes a notification of the changes if one may be sent.
    pub fn observe(&mut self, fleet: &str, wrong: &[Alert], now: DateTime<Utc>, min_interval: Duration) {
        let has_passed = |span, since: DateTime<Utc>| (now - since).to_std().is_ok_and(|passed| passed >= span);
        let keys: std::collections::BTreeSet<_> = wrong.iter().map(Alert::key).collect();
        for (key, gone_since) in &mut self.told {
            *gone_since = (!keys.contains(key)).then(|| gone_since.unwrap_or(now));
        }
        if self.unsent.is_some() || self.delivered_at.is_some_and(|last| !has_passed(min_interval, last)) {
            return;
        }
        let is_over = |gone: &Option<_>| gone.is_some_and(|since| has_passed(min_interval * CALM_INTERVALS, since));
        let (resolved, endings): (Vec<_>, Vec<_>) =
            ENDINGS.into_iter().filter(|(key, _)| self.told.get(*key).is_some_and(is_over)).unzip();
        self.told.retain(|_, gone_since| !is_over(gone_since));
        let new: Vec<_> = wrong.iter().filter(|alert| self.told.insert(alert.key(), None).is_none()).collect();
        if new.is_empty() && resolved.is_empty() {
            return;
        }
        let (id, listed) = (Uuid::now_v7(), new.len().min(MAX_LISTED));
        let body = json!({
            "id": id, "fleet": fleet, "at": now, "text": format!("{fleet}: {}", summary(&new, &endings)),
            "alerts": new[..listed], "omitted": new.len() - listed, "resolved": resolved,
        });
        self.unsent = Some(Notification { id, body: body.to_string() });
    }

    pub fn delivered(&mut self, now: DateTime<Utc>) {
        (self.unsent, self.delivered_at) = (None, Some(now));
    }
}

/// Chat services show this as markup, so it holds nothing that came from a message.
fn summary(new: &[&Alert], endings: &[&str]) -> String {
    let counted = |count: i64, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let (mut parts, mut groups) = (Vec::new(), 0);
    for alert in new {
        match alert {
            Alert::StalledBacklog { count, oldest_waiting_seconds: age } => {
                parts.push(format!(
                    "a stalled backlog of {}, the oldest waiting for {age} s",
                    counted(*count, "command")
                ));
            }
            Alert::BlockedOutbox { count, .. } => {
                parts.push(format!("{} blocked in the outbox", counted(*count, "message")))
            }
            Alert::HeldAggregates { count, waiting_commands } => {
                let (holds, waiting) = (counted(*count, "held aggregate"), counted(*waiting_commands, "command"));
                parts.push(format!("{holds}, with {waiting} waiting"));
            }
            Alert::OverdueTimeouts { count } => parts.push(counted(*count, "overdue timeout")),
            Alert::FailureGroup { .. } => groups += 1,
        }
    }
    parts.extend((groups > 0).then(|| counted(groups, "new failure group")));
    parts.extend(endings.iter().copied().map(String::from));
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const OVERDUE_NOW: [Alert; 1] = [Alert::OverdueTimeouts { count: 2 }];

    fn group(number: u128) -> Alert {
        Alert::FailureGroup { group_id: Uuid::from_u128(number), title: "<!channel>".into(), count: 1 }
    }

    fn at(seconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp(seconds, 0).unwrap()
    }

    /// What a receiver that is up gets.
    fn step(state: &mut State, seconds: i64, wrong: &[Alert]) -> Option<Value> {
        state.observe("shop", wrong, at(seconds), Duration::from_secs(60));
        let body = serde_json::from_str(&state.unsent.as_ref()?.body).unwrap();
        state.delivered(at(seconds));
        Some(body)
    }

    #[test]
    fn a_storm_of_groups_is_one_notification_a_minute_and_each_is_counted_once() {
        let mut state = State::default();
        let sent = (0..=12).filter_map(|tick| {
            let groups: Vec<_> = (0..=tick * 10).map(group).collect();
            step(&mut state, tick as i64 * 10, &groups)
        });
        let sent: Vec<_> = sent.collect();
        let texts: Vec<_> = sent.iter().map(|body| &body["text"]).collect();
        assert_eq!(texts, ["shop: 1 new failure group", "shop: 60 new failure groups", "shop: 60 new failure groups"]);
        assert_eq!((sent[1]["alerts"].as_array().unwrap().len(), &sent[1]["omitted"]), (20, &json!(40)));
    }

    #[test]
    fn a_problem_that_comes_and_goes_is_told_once_and_so_is_its_end() {
        let mut state = State::default();
        assert_eq!(step(&mut state, 0, &OVERDUE_NOW).unwrap()["alerts"], json!([{"kind": OVERDUE, "count": 2}]));
        for minute in 1..=20 {
            assert_eq!(step(&mut state, minute * 60, &OVERDUE_NOW[..(minute % 2 == 0).into()]), None);
        }
        assert_eq!(step(&mut state, 1300, &[]), None);
        assert_eq!(step(&mut state, 1480, &[]).unwrap()["resolved"], json!([OVERDUE]));
        assert_eq!(step(&mut state, 2000, &[]), None);
        assert!(step(&mut state, 2001, &OVERDUE_NOW).is_some());
    }

    #[test]
    fn an_unsent_notification_stays_as_it_is_and_later_news_follows_it() {
        let mut state = State::default();
        state.observe("shop", &[group(1)], at(0), Duration::from_secs(60));
        let first = state.unsent.clone();
        state.observe("shop", &[group(1), group(2)], at(600), Duration::from_secs(60));
        assert_eq!(state.unsent, first);

        state.delivered(at(600));
        assert_eq!(step(&mut state, 660, &[group(1), group(2)]).unwrap()["alerts"], json!([group(2)]));
    }
}
