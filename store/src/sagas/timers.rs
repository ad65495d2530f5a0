//! The pending timeouts of the fleet's sagas.

use std::{collections::HashMap, time::Duration};

use ackwell_messages::{
    Message,
    sagas::{self, Armed, Event, Timer, Timers, Trigger},
};
use sqlx::FromRow;
use uuid::Uuid;

use crate::{Db, Result, column, locks};

/// Locks the timeouts of these sagas, so that none is sent meanwhile. A saga that has none is left out.
pub async fn lock(db: &mut Db, sagas: &[Uuid]) -> Result<HashMap<Uuid, Timers>> {
    let mut timers = HashMap::<Uuid, Timers>::new();
    if sagas.is_empty() {
        return Ok(timers);
    }
    let statement =
        "select saga_id, id, version, name, type from ackwell.saga_timers where saga_id = any($1) for update";
    let rows: Vec<(Uuid, Uuid, i64, String, String)> = sqlx::query_as(statement).bind(sagas).fetch_all(db).await?;
    for (saga, id, version, name, timeout_type) in rows {
        timers.entry(saga).or_default().0.push(Timer { trigger: Trigger { id, version }, name, timeout_type });
    }
    Ok(timers)
}

/// The messages of these timeouts.
pub async fn messages(db: &mut Db, ids: &[Uuid]) -> Result<HashMap<Uuid, Message>> {
    let statement = "select id, properties, body from ackwell.saga_timers where id = any($1)";
    let rows: Vec<(Uuid, Vec<u8>, Vec<u8>)> = sqlx::query_as(statement).bind(ids).fetch_all(db).await?;
    rows.into_iter().map(|(id, properties, body)| Ok((id, crate::message(properties, body)?))).collect()
}

/// Writes the result of these events, which are in order. Each comes with its saga.
pub async fn save(db: &mut Db, events: &[(Uuid, Event)]) -> Result<()> {
    let mut last = HashMap::<Uuid, Option<(Uuid, &Armed)>>::new();
    for (saga, event) in events {
        match event {
            Event::Requested(armed) | Event::Rescheduled(armed) => {
                _ = last.insert(armed.timer.trigger.id, Some((*saga, armed)))
            }
            Event::Canceled(timer) | Event::Triggered(timer) => _ = last.insert(timer.trigger.id, None),
            Event::Completed(timers) => last.extend(timers.iter().map(|timer| (timer.trigger.id, None))),
        }
    }
    if last.is_empty() {
        return Ok(());
    }
    let removed = Vec::from_iter(last.iter().filter(|(_, armed)| armed.is_none()).map(|(id, _)| *id));
    let (sagas, armed): (Vec<Uuid>, Vec<&Armed>) = last.into_values().flatten().unzip();
    sqlx::query(
        "with removed as (delete from ackwell.saga_timers where id = any($1))
         insert into ackwell.saga_timers (saga_id, id, version, due_time, name, type, properties, body)
         select * from unnest($2::uuid[], $3::uuid[], $4::bigint[], $5::timestamptz[], $6::text[], $7::text[],
                              $8::bytea[], $9::bytea[])
         on conflict (id) do update
         set version = excluded.version, due_time = excluded.due_time, is_sent = false, type = excluded.type,
             properties = excluded.properties, body = excluded.body",
    )
    .bind(removed)
    .bind(sagas)
    .bind(column(&armed, |armed| armed.timer.trigger.id))
    .bind(column(&armed, |armed| armed.timer.trigger.version))
    .bind(column(&armed, |armed| armed.due_time))
    .bind(column(&armed, |armed| armed.timer.name.as_str()))
    .bind(column(&armed, |armed| armed.timer.timeout_type.as_str()))
    .bind(column(&armed, |armed| armed.message.encode_properties()))
    .bind(column(&armed, |armed| &armed.message.body[..]))
    .execute(db)
    .await?;
    Ok(())
}

/// The time until the first timeout that has not been sent falls due.
pub async fn next_in(db: &mut Db) -> Result<Option<Duration>> {
    let statement = "select extract(epoch from greatest(due_time, now()) - now())::float8 from ackwell.saga_timers
                     where not is_sent order by due_time limit 1";
    Ok(sqlx::query_scalar(statement).fetch_optional(db).await?.map(Duration::from_secs_f64))
}

/// Marks up to `limit` timeouts that are due as sent, and returns their aggregates and commands, earliest first. The
/// caller sends those in the same transaction.
pub async fn take_due(db: &mut Db, limit: i64) -> Result<Vec<(String, Message)>> {
    // With one worker at a time, a saga's timeouts are sent in the order of their due times.
    locks::take(db, locks::SAGA_TIMERS, [0]).await?;
    #[derive(FromRow)]
    struct Row {
        id: Uuid,
        version: i64,
        r#type: String,
        key: String,
        properties: Vec<u8>,
        body: Vec<u8>,
    }
    let rows: Vec<Row> = sqlx::query_as(
        "with sent as (
             update ackwell.saga_timers set is_sent = true where id = any(array(
                 select id from ackwell.saga_timers where not is_sent and due_time <= now()
                 order by due_time limit $1 for update skip locked))
             returning id, saga_id, version, due_time, properties, body)
         select sent.*, s.type, s.key from sent
         cross join lateral (select type, key from ackwell.sagas where id = sent.saga_id limit 1) s
         order by due_time, id",
    )
    .bind(limit)
    .fetch_all(db)
    .await?;
    let command = |Row { id, version, r#type, key, properties, body }| {
        let aggregate = sagas::aggregate(&r#type, &key);
        let command = Trigger { id, version }.command(crate::message(properties, body)?, &aggregate);
        Ok((aggregate, command))
    };
    rows.into_iter().map(command).collect()
}
