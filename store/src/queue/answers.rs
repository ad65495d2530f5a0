//! Keeps the ends of commands whose publishers wait for an answer, from the transaction that decides them until the
//! answers are sent.

use std::collections::HashSet;

use ackwell_messages::{Message, failure::Cause, formats::Ended};
use sqlx::FromRow;

use super::{Seq, Step};
use crate::{
    Db, Result, column,
    notify::{self, Topic},
};

/// For those of the steps that have just given an `awaited` command its outcome.
pub(super) async fn add(db: &mut Db, steps: &[&Step], awaited: &HashSet<Seq>) -> Result<()> {
    if awaited.is_empty() {
        return Ok(());
    }
    let ended = Vec::from_iter(steps.iter().filter(|it| awaited.contains(&it.seq)).map(|it| (it.seq, it.end.cause())));
    sqlx::query(
        "insert into ackwell.answers (seq, status, result, error, error_type, stack)
         select given.seq, status, result, coalesce(error, canceled_because), error_type, stack
         from unnest($1::bigint[], $2::text[], $3::text[]) as given (seq, error_type, stack)
         cross join lateral (select * from ackwell.command_outcomes where seq = given.seq limit 1) o",
    )
    .bind(column(&ended, |(seq, _)| *seq))
    .bind(column(&ended, |(_, cause)| cause.map(|cause| cause.kind.as_str())))
    .bind(column(&ended, |(_, cause)| cause.map(|cause| cause.detail.as_str())))
    .execute(&mut *db)
    .await?;
    notify::send(db, Topic::Answers).await
}

pub async fn any(db: &mut Db) -> Result<bool> {
    Ok(sqlx::query("select from ackwell.answers order by number limit 1").fetch_optional(db).await?.is_some())
}

#[derive(FromRow)]
struct Row {
    number: i64,
    status: String,
    result: Option<String>,
    error: Option<String>,
    error_type: Option<String>,
    stack: Option<String>,
    properties: Vec<u8>,
    body: Vec<u8>,
}

/// Locks the first ends, up to `limit` and about 8 MiB, and returns them in order, each with its number and its command's
/// message.
pub async fn first(db: &mut Db, limit: i64) -> Result<Vec<(i64, Message, Ended)>> {
    let rows: Vec<Row> = sqlx::query_as(
        "with first as materialized (
             select *, coalesce(octet_length(result), 0) + coalesce(octet_length(error || stack), 0)
                       + coalesce((select octet_length(body) from ackwell.commands where seq = a.seq), 0) as size
             from ackwell.answers a order by number limit $1 for update)
         select sized.*, coalesce(c.properties, '\\x0000') as properties, coalesce(c.body, '') as body
         from (select *, sum(size) over (order by number) - size as before from first) sized
         left join lateral (select * from ackwell.commands where seq = sized.seq limit 1) c on true
         where before < 8 * 1024 * 1024 order by number",
    )
    .bind(limit)
    .fetch_all(db)
    .await?;
    let answer = |Row { number, status, result, error, error_type, stack, properties, body }| {
        let ended = match status.as_str() {
            "Completed" => Ended::Completed(result),
            "Canceled" => Ended::Canceled(error.unwrap_or_else(|| "Operator".into())),
            _ => Ended::Failed(
                Cause::new(error_type.as_deref().unwrap_or("Ackwell.Rejected"), error.unwrap_or_default())
                    .with_detail(&stack.unwrap_or_default()),
            ),
        };
        Ok((number, crate::message(properties, body)?, ended))
    };
    rows.into_iter().map(answer).collect()
}

pub async fn remove(db: &mut Db, numbers: &[i64]) -> Result<()> {
    sqlx::query("delete from ackwell.answers where number = any($1)").bind(numbers).execute(db).await?;
    Ok(())
}
