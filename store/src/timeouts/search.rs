//! Finds timeouts by filter, in order.

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::{FromRow, Postgres, QueryBuilder, Transaction};
use uuid::Uuid;

use super::{Filter, Snapshot, Standing, census::Cohort, filter::Selection};
use crate::{Result, bulk, column};

/// Timeouts with the same name are in order of due time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    DueTime,
    LastChangedAt,
    Endpoint,
    SagaType,
    TimeoutType,
}

impl Sort {
    fn name_column(self) -> &'static str {
        match self {
            Self::DueTime | Self::LastChangedAt => "''::text",
            Self::Endpoint => "endpoint_name",
            Self::SagaType => "saga_type",
            Self::TimeoutType => "timeout_type",
        }
    }

    fn name(self, cohort: &Cohort) -> &str {
        match self {
            Self::DueTime | Self::LastChangedAt => "",
            Self::Endpoint => &cohort.endpoint_name,
            Self::SagaType => &cohort.saga_type,
            Self::TimeoutType => &cohort.timeout_type,
        }
    }

    fn time_column(self) -> &'static str {
        if self == Self::LastChangedAt { "last_changed_at" } else { "due_time" }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Window {
    pub sort: Sort,
    pub descending: bool,
    pub offset: i64,
    pub limit: i64,
}

impl Window {
    fn direction(self) -> &'static str {
        if self.descending { "desc" } else { "asc" }
    }
}

#[derive(Debug, FromRow)]
pub struct Found {
    /// Those in the window, in order.
    pub keys: Vec<Uuid>,
    /// How many match.
    pub timeouts: i64,
    /// How many history entries they have.
    pub entries: i64,
}

impl<'a> Snapshot<'a> {
    /// One page of the timeouts that match. Its count of entries holds for [`Standing::All`] alone.
    pub async fn search(&mut self, filter: &Filter, window: Window) -> Result<Found> {
        let selection = self.select(filter).await?;
        self.search_in(&selection, window).await
    }

    /// Timeouts among which are the `count` newest history entries of all that match.
    pub async fn latest_changed(&mut self, filter: &Filter, count: i64) -> Result<Found> {
        let selection = self.select(&Filter { standing: Standing::All, ..filter.clone() }).await?;
        let window = Window { sort: Sort::LastChangedAt, descending: true, offset: 0, limit: count };
        let mut found = self.search_in(&selection, window).await?;
        let mut sql = QueryBuilder::new("select key from ackwell.timeouts t where later_entry_at is not null and");
        selection.push(&mut sql);
        sql.push(" order by later_entry_at desc, key desc limit ").push_bind(count);
        found.keys.extend(sql.build_query_scalar::<Uuid>().fetch_all(&mut *self.tx).await?);
        found.keys.sort_unstable();
        found.keys.dedup();
        Ok(found)
    }

    /// How many of the matches are due in each of the steps from `start`, as the step's number and the count.
    pub async fn due_counts(
        &mut self,
        filter: &Filter,
        start: DateTime<Utc>,
        step: TimeDelta,
    ) -> Result<Vec<(i64, i64)>> {
        let selection = self.select(filter).await?;
        self.prepare_to_visit(&selection).await?;
        let mut sql = QueryBuilder::new("select floor(date_part('epoch', due_time - ");
        sql.push_bind(start).push(") / ").push_bind(step.as_seconds_f64());
        sql.push(")::bigint, count(*) from ackwell.timeouts t where due_time < 'infinity' and");
        selection.push(&mut sql);
        Ok(sql.push(" group by 1").build_query_as().fetch_all(&mut *self.tx).await?)
    }

    /// Makes the `limit` matches that are due first the items of a job. Returns their number, and the transaction.
    pub async fn enlist(mut self, job: Uuid, filter: &Filter, limit: i64) -> Result<(i64, Transaction<'a, Postgres>)> {
        let selection = self.select(filter).await?;
        self.prepare_to_visit(&selection).await?;
        let total = bulk::add_selected(&mut self.tx, job, |sql| {
            sql.push("select convert_from(record, 'UTF8')::json ->> 'id', version from ackwell.timeouts t where");
            selection.push(sql);
            sql.push(" order by due_time, key limit ").push_bind(limit);
        });
        Ok((total.await?, self.tx))
    }

    async fn search_in(&mut self, selection: &Selection, window: Window) -> Result<Found> {
        if !selection.takes_whole_lanes() {
            return self.visit_matches(selection, window).await;
        }
        let Selection { filter, cohorts, .. } = selection;
        let timeouts = cohorts.iter().map(|cohort| cohort.count(filter.standing)).sum();
        let entries = cohorts.iter().map(|cohort| cohort.entries).sum();
        let keys = if window.offset < timeouts { self.merge_lanes(selection, window).await? } else { Vec::new() };
        Ok(Found { keys, timeouts, entries })
    }

    /// The first n timeouts are within the first n of the n cohorts that start earliest, however long the cohorts are.
    async fn merge_lanes(&mut self, selection: &Selection, window: Window) -> Result<Vec<Uuid>> {
        let (time, direction) = (window.sort.time_column(), window.direction());
        let order = format!("order by name {direction}, at {direction}, key {direction}");
        let (wanted, cohorts) = (window.offset + window.limit, &selection.cohorts);
        let push_start_of_lane = |sql: &mut QueryBuilder<_>, count: i64| {
            sql.push(format_args!(
                " cohort, lateral (select {time} as at, key from ackwell.timeouts t
                  where t.group_key = cohort.group_key and t.stage = cohort.stage"
            ));
            selection.push_standing(sql);
            sql.push(format_args!(" order by {time} {direction}, key {direction} limit ")).push_bind(count);
            sql.push(format_args!(") start {order}"));
        };
        let mut sql = QueryBuilder::new("select key from (select cohort.* from (select unnest(");
        sql.push_bind(column(cohorts, |cohort| cohort.group_key)).push(") as group_key, unnest(");
        sql.push_bind(column(cohorts, |cohort| cohort.stage)).push(") as stage, unnest(");
        sql.push_bind(column(cohorts, |cohort| window.sort.name(cohort))).push(") as name)");
        push_start_of_lane(&mut sql, 1);
        sql.push(" limit ").push_bind(wanted).push(")");
        push_start_of_lane(&mut sql, wanted);
        sql.push(" offset ").push_bind(window.offset).push(" limit ").push_bind(window.limit);
        Ok(sql.build_query_scalar().fetch_all(&mut *self.tx).await?)
    }

    /// Counts and sorts every match, in one pass.
    async fn visit_matches(&mut self, selection: &Selection, window: Window) -> Result<Found> {
        self.prepare_to_visit(selection).await?;
        let (name, time, direction) = (window.sort.name_column(), window.sort.time_column(), window.direction());
        let mut sql = QueryBuilder::new(format!(
            "with found as materialized (select key, entries, {name} as name, {time} as at from ackwell.timeouts t where"
        ));
        selection.push(&mut sql);
        sql.push(format_args!(
            ") select count(*) as timeouts, coalesce(sum(entries), 0) as entries,
                      array(select key from found order by name {direction}, at {direction}, key {direction} offset "
        ));
        sql.push_bind(window.offset).push(" limit ").push_bind(window.limit).push(") as keys from found");
        Ok(sql.build_query_as().fetch_one(&mut *self.tx).await?)
    }
}
