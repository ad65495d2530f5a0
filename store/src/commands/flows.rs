//! Flows: a command, the commands that it sent, those that they sent, and so on.

use ackwell_messages::{
    erasure::{PSEUDONYM_PREFIX, key_of},
    text,
};
use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, FromRow};
use uuid::Uuid;

use crate::{Db, Result, column, queue::Seq};

/// The most commands of one flow that are read. A command that sends itself again makes a flow with no end.
pub const MAX_COMMANDS: usize = 100_000;

#[derive(Debug, FromRow)]
pub struct Node {
    pub seq: Seq,
    /// `None` for a root.
    pub parent: Option<Seq>,
    /// Its outcome's status, or `Running`, `Scheduled` or `Waiting`.
    pub status: String,
    /// Whether it is the command that was asked about.
    pub is_own: bool,
}

/// The flow of the command with this id, with each parent before its children, and empty if there is no such command. If the
/// root's parent has expired or was never this fleet's, the others that it sent are roots too.
pub async fn walk(db: &mut Db, id: &str) -> Result<Vec<Node>> {
    let parent_key = format!(
        "coalesce(substring(up.parent_id from '^{PSEUDONYM_PREFIX}([0-9a-f]{{32}})$')::uuid, ackwell.key(up.parent_id))"
    );
    // Publishers name parents as they like, so a command can be its own ancestor. `union` ends the way up there, and the way
    // down does not enter its start again.
    let statement = format!(
        "with recursive up as (
             select seq, parent_id from ackwell.commands where key = $1
             union select p.* from up, lateral (select seq, parent_id from ackwell.commands where key = {parent_key} limit 1) p
         ), top as materialized (
             select seq, case when not exists (select from ackwell.commands where key = {parent_key}) then parent_id end as absent
             from (select * from (select *, row_number() over () as n from up limit $2 / 2) found order by n desc limit 1) up
         ), down (seq, id, parent) as (
             select c.seq, c.id, null::bigint from top, lateral (
                 select seq, id from ackwell.commands where seq = top.seq and top.absent is null
                 union all select seq, id from ackwell.commands
                 where hashtextextended(parent_id, 0) = hashtextextended(top.absent, 0) and parent_id = top.absent offset 0) c
             union all
             select c.seq, c.id, down.seq from down, lateral (
                 select seq, id from ackwell.commands
                 where hashtextextended(parent_id, 0) = hashtextextended(down.id, 0) and parent_id = down.id
                   and seq <> (select seq from top) offset 0) c)
         select seq, parent, coalesce(
                    (select status from ackwell.command_outcomes where seq = found.seq),
                    (select case when state = 'running' then 'Running' when due_at = queued_at then 'Scheduled' end
                     from ackwell.command_queue where seq = found.seq),
                    'Waiting') as status,
                seq = (select seq from ackwell.commands where key = $1) as is_own
         from (select seq, parent from down limit $2) found"
    );
    Ok(sqlx::query_as(AssertSqlSafe(statement)).bind(key_of(id)).bind(MAX_COMMANDS as i64).fetch_all(db).await?)
}

/// A saga, or with the last three columns, one of its pending timeouts.
#[derive(Debug, FromRow)]
pub struct SagaRow {
    pub id: Uuid,
    pub r#type: String,
    pub key: String,
    /// The index of its aggregate among those that were asked for, from 1.
    pub position: i64,
    pub started_at: DateTime<Utc>,
    pub completed_at: Option<DateTime<Utc>>,
    pub timeout_id: Option<Uuid>,
    pub timeout_name: Option<String>,
    pub due_time: Option<DateTime<Utc>>,
}

/// For each aggregate and time, the first of its sagas that had not completed by then.
pub async fn sagas(db: &mut Db, aggregates: &[(&str, DateTime<Utc>)]) -> Result<Vec<SagaRow>> {
    let query = sqlx::query_as(
        "select s.id, s.type, s.key, position, s.started_at, s.completed_at, t.id as timeout_id, t.name as timeout_name, t.due_time
         from unnest($1::uuid[], $2::timestamptz[]) with ordinality as given (key, at, position)
         cross join lateral (select * from ackwell.sagas where aggregate_key = given.key
                             and coalesce(completed_at, 'infinity') >= given.at order by started_at limit 1) s
         left join lateral (select * from ackwell.saga_timers where saga_id = s.id and not is_sent offset 0) t on true
         order by position, t.due_time",
    );
    let query = query.bind(column(aggregates, |(aggregate, _)| text::key(aggregate)));
    Ok(query.bind(column(aggregates, |(_, at)| *at)).fetch_all(db).await?)
}
