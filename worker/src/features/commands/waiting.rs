//! Why a command is not running.

use ackwell_messages::limit::{HEAVY, KEYS, LimitKey};
use ackwell_store::{commands::CommandRow, limits::Exhausted};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Why a command is not running, or cannot end yet.
#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct WaitingFor {
    pub reason: Reason,
    /// The same in words.
    pub detail: String,
    /// Whether it waits because something has gone wrong or was paused, and not for its time, its turn or a limit.
    #[serde(default)]
    #[schema(required)]
    pub stuck: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<DateTime<Utc>>,
    /// The command at the head of its aggregate, or the one that runs with its key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command_id: Option<String>,
    /// The name of the limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    /// The tenant, aggregate or value whose count of that limit has no room.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The process id of the PostgreSQL session that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<i32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = WaitReason)]
pub(crate) enum Reason {
    DueTime,
    Retry,
    Later,
    Conflict,
    Outage,
    Order,
    Saga,
    Pause,
    NoHandler,
    Unreachable,
    Throttled,
    Key,
    Limit,
    Permit,
    Slot,
    Transaction,
    /// What the command line reads a newer worker's reason as.
    #[serde(other, skip_serializing)]
    Unknown,
}

impl WaitingFor {
    /// Of several reasons, the first that an operator would have to deal with.
    pub fn of(row: &CommandRow, exhausted: &[Exhausted]) -> Self {
        let noted = |text: &str| row.note.as_ref().map_or_else(|| text.to_owned(), |note| format!("{text}: {note}"));
        let (state, is_timed) = (row.state.as_deref().unwrap_or_default(), row.until.is_some());
        let (reason, detail) = match (state, &row.head_id) {
            ("delayed", _) if is_timed => (Reason::DueTime, "its due time".into()),
            ("parked", _) if is_timed => (Reason::Saga, "its saga to start".into()),
            (_, Some(head)) if row.head_is_held == Some(true) => {
                (Reason::Order, format!("the failed command `{head}` to be replayed, archived or canceled"))
            }
            (_, Some(head)) => (Reason::Order, format!("the command `{head}`, which is ahead of it")),
            _ if row.paused => (Reason::Pause, "its type to be resumed".into()),
            _ if !row.handled => (Reason::NoHandler, "a worker with a handler for its type".into()),
            ("unreachable", _) => (Reason::Unreachable, noted("its handler, which refuses it or cannot be reached")),
            ("retry", _) if is_timed => {
                (Reason::Retry, noted(&format!("a retry, after attempt {} failed", row.attempts)))
            }
            ("later", _) if is_timed => (Reason::Later, noted("the time that its handler asked for")),
            ("conflict", _) if is_timed => (Reason::Conflict, noted("a retry after conflicts")),
            ("outage", _) if is_timed => (Reason::Outage, noted("a retry after a database outage")),
            _ if !row.reachable => (Reason::Unreachable, "its handler, which no worker can reach".into()),
            _ if row.throttled => (Reason::Throttled, "its handler, which throttles its tenant".into()),
            _ => return Self::for_room(row, exhausted),
        };
        let waiting = Self::new(reason, detail);
        let stuck = waiting.stuck || row.head_is_held == Some(true);
        Self { until: row.until, command_id: row.head_id.clone(), stuck, ..waiting }
    }

    /// For a command whose handler has called `ackwell.complete`, and has not committed yet.
    pub fn transaction(session: i32) -> Self {
        let detail = match session {
            0 => "its handler's prepared transaction to commit; see `pg_prepared_xacts`".into(),
            _ => format!("its handler's transaction to commit, in the PostgreSQL session {session}"),
        };
        Self { session: Some(session).filter(|session| *session != 0), ..Self::new(Reason::Transaction, detail) }
    }

    /// For a command that could start, given room.
    fn for_room(row: &CommandRow, exhausted: &[Exhausted]) -> Self {
        let own = row.blocked_on.clone().map(LimitKey::from).filter(|key| key.limit() != KEYS);
        let is_heavy_rate = |one: &Exhausted| row.heavy && one.limit.name == HEAVY && one.until.is_some();
        let shared = exhausted.iter().find(|one| is_heavy_rate(one) || one.limit.types.contains(&row.r#type));
        let of_limit = |name: &str, key: Option<&str>, until: Option<DateTime<Utc>>| {
            let what = if until.is_some() { "the rate of" } else { "a permit of" };
            let whose = key.map(|key| format!(" for `{key}`")).unwrap_or_default();
            let waiting = Self::new(Reason::Limit, format!("{what} the limit `{name}`{whose}"));
            Self { until, limit: Some(name.into()), key: key.map(Into::into), ..waiting }
        };
        match (&row.key_holder_id, own, shared) {
            (Some(id), ..) => {
                let waiting = Self::new(Reason::Key, format!("the command `{id}`, which has the same key, to finish"));
                Self { command_id: Some(id.clone()), ..waiting }
            }
            (_, Some(key), _) if row.gate_is_closed || shared.is_none() => {
                of_limit(key.limit(), key.value(), row.blocked_until)
            }
            (_, _, Some(Exhausted { limit, until })) => of_limit(&limit.name, None, *until),
            _ if row.heavy => Self::new(Reason::Permit, "a permit of the fleet's heavy limit".into()),
            _ if row.suspect => {
                Self::new(Reason::Slot, "a worker with room for another possible poison message".into())
            }
            _ => Self::new(Reason::Slot, "a worker with a free slot".into()),
        }
    }

    fn new(reason: Reason, detail: String) -> Self {
        use Reason::{NoHandler, Outage, Pause, Retry, Throttled, Unreachable};
        let stuck = matches!(reason, Retry | Outage | Pause | NoHandler | Unreachable | Throttled);
        Self { reason, detail, stuck, until: None, command_id: None, limit: None, key: None, session: None }
    }
}
