//! How many timeouts each cohort has, without visiting them.

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, FromRow};

use super::{Filter, OPEN_FAILURES, Snapshot, Standing, stage};
use crate::Result;

/// The timeouts of one endpoint, saga type and timeout type that are at one stage.
#[derive(Clone, Debug, FromRow)]
pub struct Cohort {
    pub(super) group_key: i64,
    pub(super) stage: i16,
    pub endpoint_name: String,
    pub saga_type: String,
    pub timeout_type: String,
    /// The earliest due time, if the timeouts are open.
    pub first_due_time: Option<DateTime<Utc>>,
    timeouts: i64,
    pub(super) entries: i64,
    /// Those due before the cutoff, failed or not.
    late: i64,
    pub(super) failed: i64,
    late_and_failed: i64,
}

impl Cohort {
    pub fn count(&self, standing: Standing) -> i64 {
        let open = if matches!(self.stage, stage::PENDING | stage::LATE) { self.timeouts } else { 0 };
        let overdue = self.late - self.late_and_failed;
        match standing {
            Standing::Pending => open - overdue - self.failed,
            Standing::Overdue => overdue,
            Standing::Failed => self.failed,
            Standing::Open => open,
            Standing::All => self.timeouts,
        }
    }

    pub(super) fn is_named(&self, word: &str) -> bool {
        [&self.endpoint_name, &self.saga_type, &self.timeout_type].iter().any(|name| name.to_lowercase().contains(word))
    }
}

impl Snapshot<'_> {
    /// The cohorts that have the filter's names. It visits only failed triggers, and the timeouts that the sweep has
    /// yet to find late or, under another setting, found late too soon.
    pub async fn census(&mut self, filter: &Filter) -> Result<Vec<Cohort>> {
        let statement = format!(
            "with cohort as materialized (
                 select group_key, stage, min(endpoint_name) as endpoint_name, min(saga_type) as saga_type,
                        min(timeout_type) as timeout_type, sum(timeouts)::bigint as timeouts,
                        sum(entries)::bigint as entries
                 from ackwell.timeout_tallies
                 where stage <> 0 and coalesce(endpoint_name = $2, true) and coalesce(saga_type = $3, true)
                   and coalesce(timeout_type = $4, true)
                 group by group_key, stage having sum(timeouts) > 0
             ), failed as materialized (
                 select group_key, stage, count(*) as failed, count(*) filter (where due_time < $1) as late
                 from ackwell.timeouts where trigger_key = any(array(select trigger_key from {OPEN_FAILURES} f))
                 group by group_key, stage
             )
             select cohort.*, first.due_time as first_due_time, coalesce(failed.failed, 0) as failed,
                    coalesce(failed.late, 0) as late_and_failed,
                    case when cohort.stage = 2 then cohort.timeouts - (
                             select count(*) from ackwell.timeouts t
                             where t.group_key = cohort.group_key and t.stage = 2 and t.due_time >= $1)
                         when first.due_time < $1 then (
                             select count(*) from ackwell.timeouts t
                             where t.group_key = cohort.group_key and t.stage = 1 and t.due_time < $1)
                         else 0 end as late
             from cohort
             left join failed using (group_key, stage)
             left join lateral (
                 select due_time from ackwell.timeouts t
                 where cohort.stage in (1, 2) and t.group_key = cohort.group_key and t.stage = cohort.stage
                 order by due_time limit 1
             ) first on true"
        );
        let statement = sqlx::query_as(AssertSqlSafe(statement)).bind(self.cutoff).bind(&filter.endpoint);
        Ok(statement.bind(&filter.saga_type).bind(&filter.timeout_type).fetch_all(&mut *self.tx).await?)
    }
}
