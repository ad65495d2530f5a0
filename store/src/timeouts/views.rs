//! Timeouts with what other tables say about them.

use ackwell_messages::{
    text,
    timeouts::{Status, Timeout, VersionPayload},
};
use sqlx::{AssertSqlSafe, Row};
use uuid::Uuid;

use super::{
    OPEN_FAILURES, Snapshot, decode,
    operations::{self, Operation},
};
use crate::Result;

#[derive(Debug)]
pub struct View {
    pub timeout: Timeout,
    pub is_overdue: bool,
    /// The failure of its current trigger.
    pub failure_id: Option<Uuid>,
    pub pending_operation: Option<Operation>,
}

impl Snapshot<'_> {
    /// Those of the timeouts that exist, in the order of their keys.
    pub async fn views(&mut self, keys: &[Uuid]) -> Result<Vec<View>> {
        let statement = format!(
            "select record, due_time < $2,
                    (select id from {OPEN_FAILURES} f where f.trigger_key = t.trigger_key limit 1)
             from unnest($1::uuid[]) with ordinality as wanted (key, place),
                  lateral (select * from ackwell.timeouts where key = wanted.key offset 0) t
             order by place"
        );
        let rows = sqlx::query(AssertSqlSafe(statement)).bind(keys).bind(self.cutoff).fetch_all(&mut *self.tx).await?;
        let pending = operations::pending(&mut self.tx, keys).await?;
        let views = rows.iter().map(|row| {
            let (timeout, is_late, failure_id): (_, bool, Option<Uuid>) =
                (decode(row.try_get(0)?)?, row.try_get(1)?, row.try_get(2)?);
            Ok(View {
                is_overdue: timeout.status() == Status::Pending && is_late && failure_id.is_none(),
                pending_operation: pending.iter().find(|operation| operation.timeout_id == timeout.id()).cloned(),
                failure_id,
                timeout,
            })
        });
        views.collect()
    }

    /// The keys of a saga's timeouts but the unknown, by due time.
    pub async fn of_saga(&mut self, saga_id: Uuid, limit: i64) -> Result<Vec<Uuid>> {
        let statement = "select key from ackwell.timeouts where saga_id = $1 and stage <> 0
                         order by due_time, key limit $2";
        Ok(sqlx::query_scalar(statement).bind(saga_id).bind(limit).fetch_all(&mut *self.tx).await?)
    }

    /// The payload of one version, from the record or from its own row.
    pub async fn payload(&mut self, timeout: &Timeout, version: i64) -> Result<Option<VersionPayload>> {
        let statement = sqlx::query_as(
            "select rescheduled, content_type, body from ackwell.timeout_payloads where key = $1 and version = $2",
        );
        let rows: Vec<(bool, Option<String>, Vec<u8>)> =
            statement.bind(text::key(timeout.id())).bind(version).fetch_all(&mut *self.tx).await?;
        let apart = rows.into_iter().map(|(rescheduled, content_type, body)| VersionPayload {
            version,
            rescheduled,
            content_type,
            body: body.into(),
        });
        let inline = timeout.payloads().iter().filter(|payload| payload.version == version).cloned();
        Ok(inline.chain(apart).max_by_key(|payload| payload.rescheduled))
    }
}
