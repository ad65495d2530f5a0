//! How many commands there are. The numbers come from the tally, so they cost the same however many that is.

use ackwell_messages::text;
use sqlx::{AssertSqlSafe, FromRow};

use crate::{Db, Result};

#[derive(Clone, Copy, Debug, Default, FromRow)]
pub struct Counts {
    /// It includes the scheduled.
    pub waiting: i64,
    pub scheduled: i64,
    pub running: i64,
    pub completed: i64,
    pub failed: i64,
    pub canceled: i64,
    pub rejected: i64,
}

/// The tally for each type, and the commands that are running, as rows of `(status, heavy, type_key, count)`.
const BY_TYPE: &str = "
    select status, heavy, type_key, parts.count from ackwell.command_tally, unnest(type_keys, counts) as parts (type_key, count)
    union all select 'Running', class & 1 = 1, type_key, 1
    from (select class, type_key, state from ackwell.command_queue where worker is not null offset 0) leased
    where state = 'running'";

/// The columns of [`Counts`], from such rows.
const SUMS: &str = "
    coalesce(sum(case status when 'Queued' then count when 'Running' then -count end), 0)::bigint as waiting,
    coalesce(sum(count) filter (where status = 'Scheduled'), 0)::bigint as scheduled,
    coalesce(sum(count) filter (where status = 'Running'), 0)::bigint as running,
    coalesce(sum(count) filter (where status = 'Completed'), 0)::bigint as completed,
    coalesce(sum(count) filter (where status = 'Failed'), 0)::bigint as failed,
    coalesce(sum(count) filter (where status = 'Canceled'), 0)::bigint as canceled,
    coalesce(sum(count) filter (where status = 'Rejected'), 0)::bigint as rejected";

/// Of all commands, or only of one type, or only the heavy or the ordinary ones.
pub async fn counts(db: &mut Db, command_type: Option<&str>, heavy: Option<bool>) -> Result<Counts> {
    let statement = format!(
        "select {SUMS} from ({BY_TYPE}) parts where ($1::bigint is null or type_key = $1) and ($2::bool is null or heavy = $2)"
    );
    let query = sqlx::query_as(AssertSqlSafe(statement)).bind(command_type.map(text::short_key)).bind(heavy);
    Ok(query.fetch_one(db).await?)
}

#[derive(Debug, FromRow)]
pub struct TypeRow {
    pub name: String,
    pub heavy: bool,
    pub aggregate_pointer: Option<String>,
    pub paused: bool,
    pub workers: i64,
    #[sqlx(flatten)]
    pub counts: Counts,
}

pub async fn types(db: &mut Db) -> Result<Vec<TypeRow>> {
    let statement = format!(
        "select name, t.heavy, aggregate_pointer, paused, {SUMS},
                (select count(*) from ackwell.workers where alive_until > now() and name = any(handlers)) as workers
         from ackwell.command_types t left join ({BY_TYPE}) parts on type_key = key
         group by key order by registered desc, name limit 1000"
    );
    Ok(sqlx::query_as(AssertSqlSafe(statement)).fetch_all(db).await?)
}
