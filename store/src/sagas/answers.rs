//! The reports that have answered operators' requests.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::Message;
use uuid::Uuid;

use crate::{Db, Result, column};

/// The answers to those of these operations that have one.
pub async fn find(db: &mut Db, operations: &[Uuid]) -> Result<HashMap<Uuid, Message>> {
    let statement = "select operation_id, properties, body from ackwell.saga_answers where operation_id = any($1)";
    let rows: Vec<(Uuid, Vec<u8>, Vec<u8>)> = sqlx::query_as(statement).bind(operations).fetch_all(db).await?;
    rows.into_iter().map(|(id, properties, body)| Ok((id, crate::message(properties, body)?))).collect()
}

/// An operation keeps its first answer.
pub async fn add(db: &mut Db, answers: &HashMap<Uuid, Message>) -> Result<()> {
    let answers = Vec::from_iter(answers);
    sqlx::query(
        "insert into ackwell.saga_answers (operation_id, properties, body)
         select * from unnest($1::uuid[], $2::bytea[], $3::bytea[]) on conflict do nothing",
    )
    .bind(column(&answers, |(id, _)| **id))
    .bind(column(&answers, |(_, report)| report.encode_properties()))
    .bind(column(&answers, |(_, report)| &report.body[..]))
    .execute(db)
    .await?;
    Ok(())
}

/// Deletes up to `limit` that are older than `age`. Returns how many.
pub async fn expire(db: &mut Db, age: Duration, limit: i64) -> Result<usize> {
    let statement = "delete from ackwell.saga_answers where operation_id = any(array(
                         select operation_id from ackwell.saga_answers
                         where answered_at < now() - make_interval(secs => $1) order by answered_at limit $2))";
    Ok(sqlx::query(statement).bind(age.as_secs_f64()).bind(limit).execute(db).await?.rows_affected() as usize)
}
