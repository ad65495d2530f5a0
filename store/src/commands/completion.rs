//! Completes one command in its handler's own transaction, in as few round trips as it can.
//!
//! `ackwell.complete_own` does for that command what [`settle`](super::settle) does for a batch. Change them together.

use std::fmt::{Display, Write};

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Either, Row};

use super::{End, Holder, LeaseId, Seq, Step};
use crate::{Db, Result, Store, error::sqlstate, locks};

/// The result is part of the statement's text, which PostgreSQL may log.
const MAX_RESULT_BYTES: usize = 4096;

/// One command that has succeeded, and perhaps the follower that takes over its lease.
#[derive(Debug)]
pub struct Completion<'a> {
    step: &'a Step,
    result: Option<&'a str>,
    next: Option<Seq>,
}

#[derive(Debug)]
pub enum Completed {
    /// With the type key of the command that became a head.
    Done(Option<i64>),
    /// This one was taken over, canceled or ended before. The transaction must be rolled back.
    FencedOut(Seq),
    /// The commit failed, as it does if one of the handler's deferred constraints does not hold.
    NotCommitted(sqlx::Error),
}

impl<'a> Completion<'a> {
    /// `None` if the steps are anything more.
    pub fn of(steps: &[&'a Step]) -> Option<Self> {
        let (step, next) = match steps {
            [step] => (step, None),
            [step, Step { seq, end: End::Keep(_), .. }] => (step, Some(*seq)),
            _ => return None,
        };
        let End::Completed(result) = &step.end else { return None };
        let result = result.as_deref();
        (result.map_or(0, str::len) <= MAX_RESULT_BYTES).then_some(Self { step, result, next })
    }

    /// With no `successor`, the caller commits. With one, the same round trip commits and begins that lease's
    /// transaction, which `db` then is.
    pub async fn write(
        &self,
        db: &mut Db,
        store: &Store,
        holder: Holder<'_>,
        successor: Option<LeaseId>,
    ) -> Result<Completed> {
        let call = format!("set local statement_timeout = '25s'; {}", self.call(holder));
        let idle_ms = store.options.idle_timeout.as_millis();
        let statements = match successor {
            Some(lease) => format!("{call}; commit; {}", lease.begin()),
            None => format!("set local idle_in_transaction_session_timeout = {idle_ms}; {call}"),
        };
        let (mut answers, mut promoted) = (sqlx::raw_sql(AssertSqlSafe(statements)).fetch_many(db), None);
        loop {
            match answers.try_next().await {
                Ok(Some(Either::Right(row))) => promoted = Some(row.try_get(0)?),
                Ok(Some(Either::Left(_))) => {}
                Ok(None) => return Ok(Completed::Done(promoted.flatten())),
                Err(error) if promoted.is_some() => return Ok(Completed::NotCommitted(error)),
                Err(error) => return fenced(&error).map(Completed::FencedOut).ok_or_else(|| error.into()),
            }
        }
    }

    /// Several statements can share a round trip only without parameters. So every argument is a number, a UUID or
    /// hexadecimal digits.
    fn call(&self, holder: Holder<'_>) -> String {
        let Step { seq, lane, fence, conflicts, ran_for, .. } = self.step;
        format!(
            "select ackwell.complete_own('{}', {}, {}, {}, {}, {}, {}, {}, {conflicts}, {}, {}, {})",
            holder.worker,
            hex(holder.host),
            holder.grace.as_secs_f64(),
            locks::COMMAND_LANES,
            or_null(lane.map(|lane| locks::bucket(lane.0))),
            seq.0,
            or_null(fence.map(|epoch| epoch.0)),
            or_null(lane.map(|lane| lane.0)),
            or_null(ran_for.map(|time| time.as_secs_f64())),
            or_null(self.result.map(hex)),
            or_null(self.next.map(|seq| seq.0)),
        )
    }
}

fn or_null(value: Option<impl Display>) -> String {
    value.map_or_else(|| "null".to_owned(), |value| value.to_string())
}

fn hex(text: &str) -> String {
    let mut literal = String::from("'");
    for byte in text.bytes() {
        let _ = write!(literal, "{byte:02x}");
    }
    literal + "'"
}

fn fenced(error: &sqlx::Error) -> Option<Seq> {
    let refusal = error.as_database_error().filter(|_| sqlstate(error).as_deref() == Some("ACK01"))?;
    refusal.message().parse().ok().map(Seq)
}
