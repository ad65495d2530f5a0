//! What an operator should look at, most urgent first.

use std::time::Duration;

use ackwell_store::{outbox::Blocked, overview::Reading};
use serde::Serialize;
use utoipa::ToSchema;

use super::snapshot::{Overview, QueueDepth};
use crate::features::timeout_counts::TimeoutCounts;

/// A full queue that is being consumed refuses a message now and then, which is no trouble.
const BLOCKED_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Urgency {
    /// Work is not being done.
    Critical,
    /// Something waits for an operator.
    Warning,
    /// It may well be intended.
    Info,
}

/// In the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Concern {
    NotReady,
    BlockedOutbox,
    UnreachableHandler,
    StalledBacklog,
    MissingHandler,
    HeldAggregates,
    FailedTriggers,
    UnresolvedFailures,
    OverdueTimeouts,
    QueueNotConsumed,
    Notice,
    PausedType,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Attention {
    pub kind: Concern,
    pub urgency: Urgency,
    /// A sentence, as plain text.
    pub text: String,
    /// The command type, the queue or the exchange, if it is about one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

pub(super) fn list(
    feature: &Overview,
    fleet: &Reading,
    timeouts: &TimeoutCounts,
    queues: &[QueueDepth],
) -> Vec<Attention> {
    let mut list = Vec::new();
    let mut add = |kind, subject: Option<&String>, text: String| {
        let urgency = match kind {
            Concern::NotReady | Concern::BlockedOutbox | Concern::UnreachableHandler | Concern::StalledBacklog => {
                Urgency::Critical
            }
            Concern::PausedType => Urgency::Info,
            _ => Urgency::Warning,
        };
        list.push(Attention { kind, urgency, text, subject: subject.cloned() });
    };
    for problem in feature.health.problems() {
        add(Concern::NotReady, None, format!("This worker is not ready: {problem}"));
    }
    for Blocked { kind, name, problem, seconds, messages } in fleet.blocked_for(BLOCKED_AFTER) {
        let (count, age) = (counted(*messages, "message", "messages"), whole_seconds(*seconds));
        add(
            Concern::BlockedOutbox,
            Some(name),
            format!("{count} for the {kind} `{name}` cannot leave the outbox, for {age} so far: {problem}"),
        );
    }
    if fleet.held > 0 {
        let holds = counted(
            fleet.held,
            "failed command holds back its aggregate",
            "failed commands hold back their aggregates",
        );
        add(
            Concern::HeldAggregates,
            None,
            format!("{holds}, where {}", counted(fleet.held_back, "command waits", "commands wait")),
        );
    }
    if fleet.is_stalled(feature.stalled_after) {
        let age = whole_seconds(fleet.oldest_waiting_seconds);
        add(Concern::StalledBacklog, None, format!("A command has waited for a worker or a handler for {age}"));
    }
    for (kind, names, predicate) in [
        (Concern::UnreachableHandler, &fleet.unreachable_types, "wait, as no worker can reach their handler"),
        (Concern::MissingHandler, &fleet.unhandled_types, "wait, as no worker has a handler for them"),
        (Concern::PausedType, &fleet.paused_types, "are paused"),
    ] {
        for name in names {
            add(kind, Some(name), format!("Commands of the type {name} {predicate}"));
        }
    }
    for (kind, count, one, many) in [
        (Concern::FailedTriggers, timeouts.failed, "timeout failed when it fired", "timeouts failed when they fired"),
        (Concern::UnresolvedFailures, fleet.unresolved_failures, "failure is unresolved", "failures are unresolved"),
        (Concern::OverdueTimeouts, timeouts.overdue, "timeout is overdue", "timeouts are overdue"),
    ] {
        if count > 0 {
            add(kind, None, counted(count, one, many));
        }
    }
    for notice in feature.health.notices() {
        let queue = queues.iter().find(|queue| feature.health.notice(&queue.name).as_ref() == Some(&notice));
        let kind = if queue.is_some() { Concern::QueueNotConsumed } else { Concern::Notice };
        add(kind, queue.map(|queue| &queue.name), capitalized(notice));
    }
    list.sort_by_key(|item| item.kind);
    list
}

fn counted(count: i64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn whole_seconds(seconds: f64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(seconds as u64))
}

fn capitalized(mut text: String) -> String {
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}
