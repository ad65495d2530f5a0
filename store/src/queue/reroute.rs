//! Gives commands that arrived before their type was registered the type, lane, tenant and class that they would have had.

use ackwell_messages::{command::Command, flow::Expiry, text, time::Due};
use chrono::{DateTime, Utc};
use sqlx::FromRow;

use super::{
    Endings, KeyId, Lane, Routing, Seq, TenantKey, Unleased,
    enqueue::{KeyUse, NewRow, enqueue},
    era_of, keys, lanes,
};
use crate::{Db, Result, column, locks};

/// What became of one batch.
#[derive(Debug)]
pub struct Rerouted {
    /// Where the next batch begins. `None` if this one was empty.
    pub last: Option<Seq>,
    /// These would have been set aside, had their type been known when they arrived. They are in no lane, and the
    /// caller must fail them in the same transaction.
    pub unroutable: Vec<Unleased>,
}

#[derive(FromRow)]
struct Unrouted {
    seq: Seq,
    size: i32,
    queued_at: DateTime<Utc>,
    expires_at: Option<DateTime<Utc>>,
    old_lane: Option<Lane>,
    id: String,
    r#type: String,
    queue: String,
    heavy: bool,
    properties: Vec<u8>,
    body: Vec<u8>,
}

struct Moved<'a> {
    entry: NewRow,
    old_lane: Option<Lane>,
    command_type: &'a str,
    aggregate: Option<String>,
    tenant: Option<String>,
}

/// Handles one batch of the commands after `after` that one of `types` could run.
pub async fn reroute(db: &mut Db, types: &[Routing], after: Seq) -> Result<Rerouted> {
    locks::take(db, locks::COMMAND_TYPES, [0]).await?;
    let rows = candidates(db, types, after).await?;
    let (last, mut moved, mut unroutable) = (rows.last().map(|row| row.seq), Vec::new(), Vec::new());
    for Unrouted { seq, size, queued_at, expires_at, old_lane, id, r#type, queue, heavy, properties, body } in rows {
        let message = crate::message(properties, body)?;
        let command = Command::decode(&message);
        let names = command.as_ref().map_or(std::slice::from_ref(&r#type), |command| &command.types);
        let Some(routing) = names.iter().find_map(|name| types.iter().find(|one| one.name == *name)) else { continue };
        let (heavy, member, is_awaited) = (heavy || routing.heavy, message.batch_member(), message.is_awaited());
        let routed = command.and_then(|command| {
            let aggregate = command.aggregate_by(routing.aggregate_pointer.as_deref(), heavy)?;
            Ok((
                aggregate,
                command.tenant_by(routing.tenant_pointer.as_deref())?,
                command.message.is_replay(),
                command.flow,
            ))
        });
        let (aggregate, tenant, is_replay, flow) = routed.unwrap_or_else(|cause| {
            unroutable.push(Unleased { seq, lane: None, hold: false, id, queue, message, cause });
            Default::default()
        });
        let entry = NewRow {
            seq,
            lane: aggregate.as_deref().filter(|_| !heavy).map(Lane::of),
            position: seq.0,
            type_key: text::short_key(&routing.name),
            heavy,
            routed: true,
            size: size.unsigned_abs() as usize,
            due: Due::At(queued_at),
            pool: None,
            tenant: TenantKey::of(tenant.as_deref()),
            priority: flow.priority_by(routing.priority),
            expiry: expires_at.map(Expiry::At),
            key: flow.key.map(|key| {
                let id = KeyId::of(tenant.as_deref(), &key.name);
                (id, if is_replay { KeyUse::Replay } else { KeyUse::ArrivesLate(key) })
            }),
            member,
            is_awaited,
        };
        moved.push(Moved { entry, old_lane, command_type: &routing.name, aggregate, tenant });
    }
    let requeued = requeue(db, moved).await?;
    unroutable.retain(|command| requeued.contains(&command.seq));
    Ok(Rerouted { last, unroutable })
}

/// About 16 MiB at most. A command that holds its aggregate has failed already, and its replay is routed afresh.
async fn candidates(db: &mut Db, types: &[Routing], after: Seq) -> Result<Vec<Unrouted>> {
    Ok(sqlx::query_as(
        "select q.seq, q.size, q.queued_at, q.expires_at, q.old_lane, c.id, c.type, c.queue, c.heavy, c.properties, c.body
         from (select *, sum(size) over (order by seq) - size as bytes_before
               from (select seq, size, queued_at, expires_at, coalesce(lane, joins_lane) as old_lane
                     from ackwell.command_queue
                     where not routed and seq > $2 and state <> 'held' and worker is null
                       and type_key = any($1 || array(select key from ackwell.command_types
                                                      where has_bases and not registered))
                     order by seq limit 1000) first) q
         cross join lateral (select * from ackwell.commands where seq = q.seq limit 1) c
         where q.bytes_before < 16 * 1024 * 1024 order by q.seq",
    )
    .bind(column(types, |routing| text::short_key(&routing.name)))
    .bind(after)
    .fetch_all(db)
    .await?)
}

/// Returns those that were still in the queue.
async fn requeue(db: &mut Db, moved: Vec<Moved<'_>>) -> Result<Vec<Seq>> {
    if moved.is_empty() {
        return Ok(Vec::new());
    }
    let touched: Vec<Lane> = moved.iter().flat_map(|one| [one.old_lane, one.entry.lane]).flatten().collect();
    let of_keys = keys::lanes_to_lock(db, &Vec::from_iter(moved.iter().filter_map(|one| one.entry.key_id()))).await?;
    lanes::lock(db, &[&touched[..], &of_keys].concat()).await?;
    let removed: Vec<Seq> = sqlx::query_scalar(
        "with described as (
             update ackwell.commands c
             set type = r.type, heavy = r.heavy, aggregate = r.aggregate, aggregate_key = ackwell.short_key(r.aggregate),
                 tenant = r.tenant, priority = r.priority
             from unnest($1::bigint[], $2::text[], $3::bool[], $4::text[], $5::text[], $6::smallint[])
                  as r (seq, type, heavy, aggregate, tenant, priority)
             where c.seq between r.seq and r.seq
               and (c.type, c.heavy, c.aggregate, c.tenant, c.priority)
                   is distinct from (r.type, r.heavy, r.aggregate, r.tenant, r.priority))
         delete from ackwell.command_queue where seq = any($1) and worker is null returning seq",
    )
    .bind(column(&moved, |one| one.entry.seq))
    .bind(column(&moved, |one| one.command_type))
    .bind(column(&moved, |one| one.entry.heavy))
    .bind(column(&moved, |one| one.aggregate.as_deref()))
    .bind(column(&moved, |one| one.tenant.as_deref()))
    .bind(column(&moved, |one| one.entry.priority as i16))
    .fetch_all(&mut *db)
    .await?;
    // A head that has not begun gives way to commands that arrived before it.
    sqlx::query(sqlx::AssertSqlSafe(format!(
        "update ackwell.command_queue set position = seq, available_at = null, gate = 0
         where position = 0 and state = 'ready' and lapses = 0 and seq = any(array(
             select (select seq from ackwell.command_queue where lane = l.lane and era = {} and position = 0 limit 1)
             from unnest($1::bigint[]) as l (lane)))",
        era_of("l.lane")
    )))
    .bind(&touched)
    .execute(&mut *db)
    .await?;
    let entries: Vec<NewRow> =
        moved.into_iter().map(|one| one.entry).filter(|entry| removed.contains(&entry.seq)).collect();
    enqueue(db, &entries, Endings::default()).await?;
    lanes::promote(db, &touched).await?;
    Ok(removed)
}
