//! Moves the time that a command waits for, at an operator's word.

use chrono::{DateTime, Utc};

use super::Seq;
use crate::{
    Db, Result, column,
    notify::{self, Topic},
};

/// The condition on a row `q` of the queue for a command that waits for its due time or for another try.
pub(crate) const IS_TIMED: &str = "q.due_at is not null and q.state <> 'parked'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rescheduling {
    Rescheduled,
    /// It expires at this time, and so would never run.
    Expires(DateTime<Utc>),
    /// It is due already, waits for something else than a time, or has ended.
    NotTimed,
}

/// Says what became of each command. With a time that has passed, they fall due now, in the order in which they are given.
pub async fn reschedule(db: &mut Db, seqs: &[Seq], due_time: DateTime<Utc>) -> Result<Vec<Rescheduling>> {
    // The rows are locked in the order of `seq`, as those of a key are.
    let statement = format!(
        "with timed as materialized (
             select q.seq, due, case when q.expires_at <= due then greatest(q.expires_at, now()) end as expires_at
             from (select * from unnest($1::bigint[]) with ordinality as listed (seq, n) order by seq offset 0) given,
                  greatest($2, now() + n * interval '1 microsecond') as due,
                  lateral (select seq, expires_at from ackwell.command_queue q
                           where seq = given.seq and ({IS_TIMED}) is true for no key update) q
         ), moved as (
             update ackwell.command_queue q set due_at = due, queued_at = case when due_at = queued_at then due else queued_at end
             from timed where q.seq between timed.seq and timed.seq and timed.expires_at is null)
         select seq, expires_at from timed"
    );
    // PostgreSQL cannot store every time that has passed.
    let query = sqlx::query_as(sqlx::AssertSqlSafe(statement)).bind(seqs).bind(due_time.max(DateTime::UNIX_EPOCH));
    let timed: Vec<(Seq, Option<DateTime<Utc>>)> = query.fetch_all(&mut *db).await?;
    notify::send(db, Topic::Commands).await?;
    Ok(column(seqs, |seq| match timed.iter().find(|(found, _)| found == seq) {
        Some((_, expires_at)) => expires_at.map_or(Rescheduling::Rescheduled, Rescheduling::Expires),
        None => Rescheduling::NotTimed,
    }))
}
