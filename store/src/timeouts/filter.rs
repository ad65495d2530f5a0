//! Which timeouts a caller means.

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::{OPEN_FAILURES, census::Lane};

/// A part of the timeouts. The first three divide the fourth.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// Pending, and neither overdue nor failed.
    Pending,
    Overdue,
    Failed,
    /// Every timeout whose status is Pending.
    Open,
    /// All but the unknown.
    #[default]
    All,
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub standing: Standing,
    pub endpoint: Option<String>,
    pub saga_type: Option<String>,
    pub timeout_type: Option<String>,
    pub saga_id: Option<Uuid>,
    pub correlation_value: Option<String>,
    /// Each must occur within the correlation value or one of the three names. In lower case.
    pub words: Vec<String>,
    /// From this time on.
    pub due_after: Option<DateTime<Utc>>,
    /// Up to this time, and without it.
    pub due_before: Option<DateTime<Utc>>,
}

impl Filter {
    /// Whether the census alone can count the matches.
    pub(super) fn takes_whole_lanes(&self) -> bool {
        let by_row = self.saga_id.is_some() || self.correlation_value.is_some() || !self.words.is_empty();
        !by_row && self.due_after.is_none() && self.due_before.is_none()
    }

    /// Whether an index leads straight to the few matches.
    pub(super) fn is_narrow(&self) -> bool {
        self.saga_id.is_some() || self.correlation_value.is_some() || self.standing == Standing::Failed
    }

    /// Adds the conditions on the row `t`. `lanes` is the census for this filter.
    pub(super) fn push(&self, sql: &mut QueryBuilder<Postgres>, lanes: &[Lane], cutoff: DateTime<Utc>) {
        let lanes: Vec<_> = lanes.iter().filter(|lane| lane.count(self.standing) > 0).collect();
        let groups: Vec<_> = lanes.iter().map(|lane| lane.group_key).collect();
        let stages: Vec<_> = lanes.iter().map(|lane| lane.stage).collect();
        // The sum hides the lane's indexes from the planner, where another index is sure to be better.
        sql.push(if self.is_narrow() { " t.group_key + 0 = any(" } else { " t.group_key = any(" }).push_bind(groups);
        sql.push(") and t.stage = any(").push_bind(stages).push(")");
        if let Some(saga_id) = self.saga_id {
            sql.push(" and t.saga_id = ").push_bind(saga_id);
        }
        if let Some(value) = &self.correlation_value {
            sql.push(" and t.correlation_key = ").push_bind(text::key(value));
        }
        for word in &self.words {
            let named: Vec<_> = lanes.iter().filter(|lane| lane.is_named(word)).map(|lane| lane.group_key).collect();
            sql.push(" and (t.group_key = any(").push_bind(named);
            sql.push(") or strpos(t.correlation_lower, ").push_bind(word).push(") > 0)");
        }
        if let Some(after) = self.due_after {
            sql.push(" and t.due_time < 'infinity' and t.due_time >= ").push_bind(after);
        }
        if let Some(before) = self.due_before {
            sql.push(" and t.due_time < ").push_bind(before);
        }
        self.push_standing(sql, lanes.iter().any(|lane| lane.failed > 0), cutoff);
    }

    /// Adds the conditions that tell the three kinds of open timeout apart.
    pub(super) fn push_standing(&self, sql: &mut QueryBuilder<Postgres>, any_failed: bool, cutoff: DateTime<Utc>) {
        match self.standing {
            Standing::Pending | Standing::Overdue => {
                sql.push(if self.standing == Standing::Pending { " and t.due_time >= " } else { " and t.due_time < " });
                sql.push_bind(cutoff);
                if any_failed {
                    sql.push(format_args!(
                        " and not exists (select from {OPEN_FAILURES} f where f.trigger_key = t.trigger_key)"
                    ));
                }
            }
            Standing::Failed => {
                sql.push(format_args!(" and t.trigger_key = any(array(select trigger_key from {OPEN_FAILURES} f))"));
            }
            Standing::Open | Standing::All => {}
        }
    }
}
