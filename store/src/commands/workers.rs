//! The workers, with what each holds.

use chrono::{DateTime, Utc};
use sqlx::FromRow;
use uuid::Uuid;

use crate::{Db, Result};

#[derive(Debug, FromRow)]
pub struct WorkerRow {
    pub id: Uuid,
    pub host: String,
    pub pid: i64,
    pub version: String,
    pub handlers: Vec<String>,
    pub unreachable: Vec<String>,
    pub started_at: DateTime<Utc>,
    pub seen_at: DateTime<Utc>,
    pub alive: bool,
    pub duties: Vec<String>,
    pub holds: i64,
    pub running: i64,
    pub pool: i64,
    pub permits: i64,
}

/// The live workers, and dead ones for as long as they hold something.
pub async fn workers(db: &mut Db) -> Result<Vec<WorkerRow>> {
    Ok(sqlx::query_as(
        "with leased as materialized (select worker, state, permits from ackwell.command_queue where worker is not null),
         by_worker as materialized (
             select worker, count(*) as holds, count(*) filter (where state = 'running') as running,
                    count(distinct (select permit from unnest(permits) as permit where permit ~ '^[0-9]+:heavy:$' limit 1))
                        as permits
             from leased group by worker)
         select w.*, alive_until > now() as alive, coalesce(holds, 0) as holds, coalesce(running, 0) as running,
                coalesce(permits, 0) as permits, (select count(*) from ackwell.command_queue where pool = w.id) as pool,
                array(select name from ackwell.duties where worker = w.id and held_until > now() order by 1) as duties
         from ackwell.workers w left join by_worker on worker = w.id
         where alive_until > now() or holds > 0 order by started_at limit 1000",
    )
    .fetch_all(db)
    .await?)
}
