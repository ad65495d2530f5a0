//! The fleet's limits, as operators see and change them.

use std::collections::HashMap;

use ackwell_messages::{
    limit::{HEAVY, Limit, LimitKey, Override, Per},
    rate::Bucket,
    text,
};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use sqlx::FromRow;

use crate::{
    Db, Result, column,
    notify::{self, Topic},
    queue::{self, Buckets, Permit},
};

/// Stores an operator's values. One that is `None` stays as it is.
pub async fn set_override(db: &mut Db, values: &Override) -> Result<()> {
    sqlx::query(
        "insert into ackwell.limit_overrides as o values ($1, $2, $3) on conflict (name) do update
         set concurrency = coalesce(excluded.concurrency, o.concurrency), rate = coalesce(excluded.rate, o.rate)",
    )
    .bind(&values.name)
    .bind(values.concurrency.map(u32::cast_signed))
    .bind(values.rate.map(|rate| rate.to_string()))
    .execute(&mut *db)
    .await?;
    reconsider(db).await
}

pub async fn remove_override(db: &mut Db, name: &str) -> Result<()> {
    sqlx::query("delete from ackwell.limit_overrides where name = $1").bind(name).execute(&mut *db).await?;
    reconsider(db).await
}

/// Has the workers look again at all that waits for a limit, as one has changed.
pub async fn reconsider(db: &mut Db) -> Result<()> {
    sqlx::query(
        "update ackwell.limit_gates set opens_at = now()
         where id = any(array(select id from ackwell.limit_gates where opens_at > now() for update skip locked))",
    )
    .execute(&mut *db)
    .await?;
    notify::send(db, Topic::Permits).await?;
    notify::send(db, Topic::Commands).await
}

/// How many permits each key has given out.
pub async fn running(db: &mut Db) -> Result<HashMap<LimitKey, i64>> {
    let statement = "select distinct unnest(permits) from ackwell.command_queue where permits is not null";
    let permits: Vec<String> = sqlx::query_scalar(statement).fetch_all(db).await?;
    let mut running = HashMap::new();
    permits.into_iter().filter_map(Permit::parse).for_each(|permit| *running.entry(permit.key).or_default() += 1);
    Ok(running)
}

/// A limit with one count for the fleet that has no room.
#[derive(Debug)]
pub struct Exhausted {
    pub limit: Limit,
    /// The time of its next token, if it is its rate that has none.
    pub until: Option<DateTime<Utc>>,
}

/// Those of these limits that let no command start now, whatever its key.
pub async fn exhausted(db: &mut Db, mut limits: Vec<Limit>) -> Result<Vec<Exhausted>> {
    limits.retain(|limit| limit.per == Per::Fleet);
    let keys = column(&limits, |limit| LimitKey::new(&limit.name, None));
    let (running, Buckets { now, found }) = (running(db).await?, queue::buckets(db, &Vec::from_iter(&keys)).await?);
    let exhausted = |(limit, key): (Limit, LimitKey)| {
        let token = limit.rate.map(|rate| Bucket::new(found.get(&key).copied(), rate, now).next_token(limit.burst));
        let until = token.filter(|token| *token > now).and_then(DateTime::from_timestamp_micros);
        let is_full = limit.concurrency.is_some_and(|most| running.get(&key) >= Some(&most.into()));
        (is_full || until.is_some()).then_some(Exhausted { limit, until })
    };
    Ok(limits.into_iter().zip(keys).filter_map(exhausted).collect())
}

/// One type's commands that are due and not running.
#[derive(Clone, Debug, FromRow, Deserialize)]
pub struct OfType {
    type_key: i64,
    all: i64,
    heavy: i64,
}

/// How many of these are the limit's.
pub fn waiting_under(limit: &Limit, types: &[OfType]) -> i64 {
    let keys = Vec::from_iter(limit.types.iter().map(|name| text::short_key(name)));
    let count =
        |one: &OfType| if limit.name == HEAVY { one.heavy } else { one.all * i64::from(keys.contains(&one.type_key)) };
    types.iter().map(count).sum()
}

/// For each limit, how many of its commands are due and not running. It reads the whole queue.
pub async fn waiting(db: &mut Db, limits: &[Limit]) -> Result<Vec<i64>> {
    let types: Vec<OfType> = sqlx::query_as(
        "select type_key, count(*) as all, count(*) filter (where class & 1 = 1) as heavy from ackwell.command_queue
         where state not in ('running', 'held') and due_at is null group by type_key",
    )
    .fetch_all(db)
    .await?;
    Ok(limits.iter().map(|limit| waiting_under(limit, &types)).collect())
}

/// For each limit, the `most` keys that have the most commands behind gates, with their numbers.
pub async fn longest_lines(db: &mut Db, most: i64) -> Result<HashMap<LimitKey, i64>> {
    let rows: Vec<(String, i64)> = sqlx::query_as(
        "select key, waiting from (
             select key, sum(count)::bigint as waiting,
                    row_number() over (partition by split_part(key, ':', 1) order by sum(count) desc, key) as place
             from (select gate as id, count(*) from ackwell.command_queue where gate <> 0 group by gate) lines
             join ackwell.limit_gates using (id), unnest(keys) as key group by key) ranked
         where place <= $1",
    )
    .bind(most)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|(key, waiting)| (key.into(), waiting)).collect())
}
