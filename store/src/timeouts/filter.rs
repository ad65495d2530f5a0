//! Which timeouts a caller means.

use ackwell_messages::text;
use chrono::{DateTime, Utc};
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::{OPEN_FAILURES, Snapshot, census::Cohort, grams};
use crate::{Result, column};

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

/// A filter, with what the snapshot knows about where its matches are.
pub(super) struct Selection {
    /// Without the words that every cohort has in its names.
    pub filter: Filter,
    /// Those that may have matches.
    pub cohorts: Vec<Cohort>,
    /// What the words that must be in the correlation value have.
    grams: Option<grams::Lookup>,
    cutoff: DateTime<Utc>,
    /// Whether any cohort has a failed trigger, even one that is not in `cohorts`.
    any_failed: bool,
}

impl Snapshot<'_> {
    pub(super) async fn select(&mut self, filter: &Filter) -> Result<Selection> {
        let (mut filter, mut cohorts) = (filter.clone(), self.census(filter).await?);
        // Groups and stages are selected apart, which can let in a cohort that is dropped here.
        let any_failed = cohorts.iter().any(|cohort| cohort.failed > 0);
        cohorts.retain(|cohort| cohort.count(filter.standing) > 0);
        filter.words.retain(|word| !cohorts.iter().all(|cohort| cohort.is_named(word)));
        let mut selection = Selection { filter, cohorts, grams: None, cutoff: self.cutoff, any_failed };
        let is_in_no_name = |word: &&String| !selection.cohorts.iter().any(|cohort| cohort.is_named(word));
        let words: Vec<_> = selection.filter.words.iter().filter(is_in_no_name).map(String::as_str).collect();
        if !words.is_empty() && !selection.is_narrow() {
            // Keys are hashes, so the first few are a random sample.
            let statement = "select correlation_grams from ackwell.timeouts order by key limit 64";
            let sample: Vec<Vec<i16>> = sqlx::query_scalar(statement).fetch_all(&mut *self.tx).await?;
            selection.grams = grams::lookup(&words, &sample);
        }
        Ok(selection)
    }

    /// Gives the planner back its choices, for a statement that visits every match.
    pub(super) async fn prepare_to_visit(&mut self, selection: &Selection) -> Result<()> {
        let statement = sqlx::query(
            "select set_config('enable_seqscan', $1, true), set_config('enable_bitmapscan', 'on', true),
                    set_config('enable_sort', 'on', true)",
        );
        statement.bind(if selection.is_narrow() { "off" } else { "on" }).execute(&mut *self.tx).await?;
        Ok(())
    }
}

impl Selection {
    /// Whether the census alone can count the matches, and the cohorts' indexes can find them.
    pub fn takes_whole_lanes(&self) -> bool {
        let Filter { words, due_after, due_before, .. } = &self.filter;
        !self.is_narrow() && words.is_empty() && due_after.is_none() && due_before.is_none()
    }

    /// Whether another index leads straight to the few matches.
    fn is_narrow(&self) -> bool {
        let Filter { saga_id, correlation_value, standing, .. } = &self.filter;
        saga_id.is_some() || correlation_value.is_some() || *standing == Standing::Failed || self.grams.is_some()
    }

    /// Adds the conditions on the row `t`.
    pub fn push(&self, sql: &mut QueryBuilder<Postgres>) {
        let Self { filter, cohorts, .. } = self;
        // The sums hide the cohorts' indexes from the planner, where another index is sure to be better.
        let hide = if self.is_narrow() { " + 0" } else { "" };
        sql.push(format_args!(" t.group_key{hide} = any(")).push_bind(column(cohorts, |cohort| cohort.group_key));
        sql.push(format_args!(") and t.stage{hide} = any("))
            .push_bind(column(cohorts, |cohort| cohort.stage))
            .push(")");
        if let Some(saga_id) = filter.saga_id {
            sql.push(" and t.saga_id = ").push_bind(saga_id);
        }
        if let Some(value) = &filter.correlation_value {
            sql.push(" and t.correlation_key = ").push_bind(text::key(value));
        }
        if let Some(grams::Lookup { short, long }) = &self.grams {
            sql.push(" and t.correlation_grams <> '{}' and (t.correlation_grams @> ").push_bind(short);
            sql.push(" or t.correlation_grams @> ").push_bind(long).push(")");
        }
        for word in &filter.words {
            let named: Vec<_> =
                cohorts.iter().filter(|cohort| cohort.is_named(word)).map(|cohort| cohort.group_key).collect();
            sql.push(" and (t.group_key = any(").push_bind(named);
            sql.push(") or strpos(t.correlation_lower, ").push_bind(word).push(") > 0)");
        }
        if let Some(after) = filter.due_after {
            sql.push(" and t.due_time < 'infinity' and t.due_time >= ").push_bind(after);
        }
        if let Some(before) = filter.due_before {
            sql.push(" and t.due_time < ").push_bind(before);
        }
        self.push_standing(sql);
    }

    /// Adds the conditions that tell the three kinds of open timeout apart.
    pub fn push_standing(&self, sql: &mut QueryBuilder<Postgres>) {
        match self.filter.standing {
            standing @ (Standing::Pending | Standing::Overdue) => {
                sql.push(if standing == Standing::Pending { " and t.due_time >= " } else { " and t.due_time < " });
                sql.push_bind(self.cutoff);
                if self.any_failed {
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
