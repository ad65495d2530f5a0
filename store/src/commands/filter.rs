//! Which commands a list or a job is about.

use ackwell_messages::{erasure::key_of, text};
use sqlx::{Postgres, QueryBuilder};

use super::{Counts, counts};
use crate::{
    Db, Result, column,
    failures::Period,
    queue::{IS_TIMED, Seq},
};

/// A status, or a set of commands that an action applies to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    All,
    Waiting,
    /// The waiting commands whose due time has not come.
    Scheduled,
    /// The other waiting commands.
    Backlog,
    Running,
    Completed,
    Failed,
    Canceled,
    Rejected,
    /// Those that have not ended, and those in `Holding`.
    Cancelable,
    /// The failed commands that hold their aggregate.
    Holding,
    /// Those that can be rescheduled.
    Timed,
    /// The part of those that is not scheduled.
    Retrying,
    Ended,
}

impl Scope {
    /// How many commands are in it, if the counts tell.
    pub(super) fn count(self, counts: Counts) -> Option<i64> {
        let Counts { waiting, scheduled, running, completed, failed, canceled, rejected } = counts;
        let ended = completed + failed + canceled + rejected;
        Some(match self {
            Self::All => waiting + running + ended,
            Self::Waiting => waiting,
            Self::Scheduled => scheduled,
            Self::Backlog => waiting - scheduled,
            Self::Running => running,
            Self::Completed => completed,
            Self::Failed => failed,
            Self::Canceled => canceled,
            Self::Rejected => rejected,
            Self::Cancelable | Self::Holding | Self::Timed | Self::Retrying => return None,
            Self::Ended => ended,
        })
    }
}

/// A command must pass every part that is set.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub scope: Scope,
    pub command_type: Option<String>,
    pub heavy: Option<bool>,
    pub aggregate: Option<String>,
    /// The command with this id passes too, if it has no correlation id, as it gives its id to those that it sends.
    pub correlation_id: Option<String>,
    pub parent_id: Option<String>,
    pub tenant: Option<String>,
    pub key: Option<String>,
    pub received: Period,
    pub ids: Option<Vec<String>>,
    pub seqs: Option<Vec<Seq>>,
}

/// The rows of the queue that are not scheduled, each through an index that leaves the scheduled out.
const UNSCHEDULED: &str = "(
    select seq from ackwell.command_queue where available_at is not null
    union select seq from ackwell.command_queue where lane is not null
    union select seq from ackwell.command_queue where worker is not null
    union select seq from ackwell.command_queue where due_at > queued_at order by 1 desc) unscheduled
    join ackwell.command_queue q using (seq)";

impl Filter {
    /// Whether it goes only by what the tally is divided by.
    pub(super) fn is_tallied(&self) -> bool {
        let names = [&self.aggregate, &self.correlation_id, &self.parent_id, &self.tenant, &self.key];
        names.iter().all(|name| name.is_none()) && !self.has_period() && self.ids.is_none() && self.seqs.is_none()
    }

    pub(super) fn has_period(&self) -> bool {
        self.received != Period::default()
    }

    /// Whether it asks for the backlog while most waiting commands are scheduled, so that reading past those would be slow.
    pub(super) async fn skips_scheduled(&self, db: &mut Db) -> Result<bool> {
        if self.scope != Scope::Backlog {
            return Ok(false);
        }
        let Counts { scheduled, waiting, .. } = counts(db, None, None).await?;
        Ok(scheduled * 2 > waiting)
    }

    /// Adds `from` and `where`, with the command as `c` and its row in the queue, if the scope has one, as `q`.
    /// `skips_scheduled` is what [`Self::skips_scheduled`] has said.
    pub(super) fn push(&self, query: &mut QueryBuilder<Postgres>, skips_scheduled: bool) {
        let (queue, outcomes) = ("ackwell.command_queue q", "ackwell.command_outcomes s");
        // `due_at` is never before `queued_at`, so `<=` means `=`. The planner would expect too few rows from that.
        let (table, condition) = match self.scope {
            Scope::All => ("", "true"),
            Scope::Waiting => (queue, "q.state not in ('running', 'held')"),
            Scope::Scheduled => (queue, "q.due_at <= q.queued_at"),
            Scope::Backlog => (
                if skips_scheduled { UNSCHEDULED } else { queue },
                "q.state not in ('running', 'held') and (q.due_at is null or q.due_at > q.queued_at)",
            ),
            Scope::Running => {
                ("(select * from ackwell.command_queue where worker is not null offset 0) q", "q.state = 'running'")
            }
            Scope::Cancelable => (queue, "true"),
            Scope::Holding => (queue, "q.state = 'held'"),
            Scope::Timed => (queue, IS_TIMED),
            Scope::Retrying => (queue, "q.due_at > q.queued_at and q.state <> 'parked'"),
            Scope::Completed => (outcomes, "s.status = 'Completed'"),
            Scope::Failed => (outcomes, "s.status = 'Failed'"),
            Scope::Canceled => (outcomes, "s.status = 'Canceled'"),
            Scope::Rejected => (outcomes, "s.status = 'Rejected'"),
            Scope::Ended => (outcomes, "true"),
        };
        match table {
            "" => query.push(" from ackwell.commands c where true"),
            _ => query.push(format_args!(" from {table} join ackwell.commands c using (seq) where {condition}")),
        };
        self.push_conditions(query);
    }

    fn push_conditions(&self, query: &mut QueryBuilder<Postgres>) {
        let by_hash = |query: &mut QueryBuilder<Postgres>, column: &str, name: &String| {
            query.push(format_args!("hashtextextended(c.{column}, 0) = hashtextextended(")).push_bind(name);
            query.push(format_args!(", 0) and c.{column} = ")).push_bind(name);
        };
        for (column, name) in [("type", &self.command_type), ("parent_id", &self.parent_id)] {
            name.iter().for_each(|name| by_hash(query.push(" and "), column, name));
        }
        if let Some(id) = &self.correlation_id {
            by_hash(query.push(" and ("), "correlation_id", id);
            query.push(" or c.correlation_id is null and c.key = ").push_bind(key_of(id)).push(")");
        }
        if let Some(aggregate) = &self.aggregate {
            query.push(" and c.aggregate_key = ").push_bind(text::short_key(aggregate));
            query.push(" and c.aggregate = ").push_bind(aggregate);
        }
        for (column, name) in [("tenant", &self.tenant), ("command_key", &self.key)] {
            if let Some(name) = name {
                query.push(format_args!(" and c.{column} collate \"C\" = ")).push_bind(name);
            }
        }
        if let Some(heavy) = self.heavy {
            query.push(if heavy { " and c.heavy" } else { " and not c.heavy" });
        }
        for (comparison, end) in [(">=", self.received.from), ("<=", self.received.to)] {
            if let Some(end) = end {
                query.push(format_args!(" and c.received_at {comparison} ")).push_bind(end);
            }
        }
        if let Some(ids) = &self.ids {
            query.push(" and c.key = any(").push_bind(column(ids, |id| key_of(id))).push(")");
        }
        if let Some(seqs) = &self.seqs {
            query.push(" and c.seq = any(").push_bind(seqs).push(")");
        }
    }
}
