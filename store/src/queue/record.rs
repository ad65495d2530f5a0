//! Records a batch of commands from a queue: new ones, duplicates, and replays of failed ones.

use std::collections::{HashMap, HashSet};

use ackwell_messages::{
    command::Command,
    erasure::{key_of, pseudonym},
    flow::Priority,
    names, text,
    time::Due,
};
use sha2::{Digest, Sha256};
use sqlx::FromRow;
use uuid::Uuid;

use super::{
    Group, KeyId, Lane, Seq, Step, TenantKey,
    enqueue::{FRONT, KeyUse, NewRow, enqueue},
    keys, lanes, load_message, members,
    settle::lanes_to_lock,
};
use crate::{Db, Result, column, locks};

/// A command, with what its type's registration adds.
#[derive(Debug)]
pub struct Arrival<'a> {
    pub command: &'a Command,
    pub command_type: &'a str,
    pub type_key: i64,
    pub aggregate: Option<String>,
    pub tenant: Option<String>,
    pub priority: Priority,
    /// For a message with no id.
    pub fingerprint: Option<Uuid>,
    pub heavy: bool,
    /// Whether its type is registered.
    pub routed: bool,
    /// The worker against whose pool it counts.
    pub pool: Option<Uuid>,
    /// The bytes that a run needs beside the message, to decompress it for its handler.
    pub expansion: usize,
}

impl Arrival<'_> {
    /// Until its type is registered, its tenant is not known for sure, so its key must not touch any other command.
    fn key(&self, is_replay: bool) -> Option<(KeyId, KeyUse)> {
        let key = self.command.flow.key.as_ref().filter(|_| self.routed)?;
        let id = KeyId::of(self.tenant.as_deref(), &key.name);
        Some((id, if is_replay { KeyUse::Replay } else { KeyUse::Arrives(key.clone()) }))
    }
}

/// What else the transaction commits, when it records what handlers have sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Endings<'a> {
    /// The steps that it will settle. Their lanes are locked together with those of the arrivals, as two rounds of locking
    /// could deadlock.
    pub steps: &'a [&'a Step],
    /// The keys whose commands are canceled, before the arrivals are recorded.
    pub canceled_keys: &'a [KeyId],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// New, or restarted by the token of its failure.
    Queued(Seq),
    Duplicate {
        /// Whether its handler has completed or rejected it.
        handled: bool,
    },
    /// Its id belongs to a command with another body or aggregate.
    OtherBody,
    /// Its id belongs to a command of this other type.
    OtherType(String),
}

#[derive(Debug)]
pub struct Recording {
    /// One for each arrival.
    pub recorded: Vec<Recorded>,
    /// The groups in which commands may have become runnable.
    pub runnable: Vec<Group>,
}

/// Makes the batches of one queue commit one after another, even while its active consumer changes. Other queues have
/// other locks.
pub async fn lock_ingest(db: &mut Db, queue: &str) -> Result<()> {
    let lock = sqlx::query("select pg_advisory_xact_lock($1, $2)").bind(locks::COMMAND_INGEST);
    lock.bind(text::short_key(queue) as i32).execute(db).await?;
    Ok(())
}

pub async fn record(db: &mut Db, queue: &str, arrivals: &[Arrival<'_>], endings: Endings<'_>) -> Result<Recording> {
    let keys = column(arrivals, |arrival| text::key(&arrival.command.id));
    let aggregates = column(arrivals, |arrival| arrival.aggregate.as_deref().map(Lane::of));
    let (numbers, inserted) = insert(db, queue, arrivals, &keys, &aggregates).await?;
    let inserted: HashSet<Seq> = inserted.into_iter().collect();
    let repeated: Vec<Uuid> =
        (keys.iter().zip(&numbers)).filter(|(_, seq)| !inserted.contains(seq)).map(|(key, _)| *key).collect();
    let mut known = known(db, &repeated).await?;

    let (mut recorded, mut entries, mut restarts) = (Vec::new(), Vec::new(), Vec::new());
    let (mut duplicate_members, mut replayed_members) = (Vec::new(), Vec::new());
    for (index, arrival) in arrivals.iter().enumerate() {
        let (token, member) = (arrival.command.failure_token, arrival.command.message.batch_member());
        let seq = match known.get_mut(&keys[index]).filter(|_| !inserted.contains(&numbers[index])) {
            None if inserted.contains(&numbers[index]) => Ok(numbers[index]),
            // It expired between the two statements, and was a duplicate when it arrived.
            None => Err(Recorded::Duplicate { handled: false }),
            Some(old) if !arrival.command.types.iter().any(|name| old.is_named(Some(&old.r#type), Some(name))) => {
                Err(Recorded::OtherType(old.r#type.clone()))
            }
            Some(old) if token.is_some() && old.failure_token == token => {
                // A second copy in this batch is a duplicate.
                (old.failure_token, old.digest) = (None, Sha256::digest(&arrival.command.message.body).to_vec());
                restarts.push((old.seq, arrival));
                Ok(old.seq)
            }
            Some(old) => {
                Err(match has_same_aggregate(old, arrival) && has_same_body(db, old, arrival.command).await? {
                    true => {
                        duplicate_members.extend(member.filter(|_| member != old.member).zip(Some(old.seq)));
                        Recorded::Duplicate { handled: matches!(old.status.as_deref(), Some("Completed" | "Rejected")) }
                    }
                    false => Recorded::OtherBody,
                })
            }
        };
        if let Ok(seq) = seq {
            let entry = NewRow {
                seq,
                lane: aggregates[index].filter(|_| !arrival.heavy),
                position: numbers[index].0,
                type_key: arrival.type_key,
                heavy: arrival.heavy,
                routed: arrival.routed,
                size: arrival.command.message.size() + arrival.expansion,
                // A replay has waited for its time before. An edit has a delay only if the operator gave it one.
                due: if token.is_some() && arrival.command.edit_of.is_none() { Due::Now } else { arrival.command.due },
                pool: arrival.pool,
                tenant: TenantKey::of(arrival.tenant.as_deref()),
                priority: arrival.priority,
                expiry: arrival.command.flow.expiry,
                key: arrival.key(arrival.command.message.is_replay()),
                member,
                is_awaited: arrival.command.message.is_awaited(),
            };
            entries.push((entry, token));
            replayed_members
                .extend(member.filter(|_| arrival.command.message.is_replay()).zip(Some(&*arrival.command.id)));
        }
        recorded.push(seq.map_or_else(|other| other, Recorded::Queued));
    }

    let tokens: Vec<Uuid> = entries.iter().filter_map(|(_, token)| *token).collect();
    let holds = holds(db, &tokens).await?;
    let held_lanes: Vec<Lane> = holds.iter().map(|hold| hold.lane).collect();
    let joined: Vec<Lane> = entries.iter().filter_map(|(entry, _)| entry.lane).collect();
    let used_keys = entries.iter().filter_map(|(entry, _)| entry.key_id()).chain(endings.canceled_keys.iter().copied());
    let of_keys = keys::lanes_to_lock(db, &Vec::from_iter(used_keys)).await?;
    lanes::lock(db, &[&joined[..], &held_lanes, &of_keys, &lanes_to_lock(endings.steps)].concat()).await?;
    remove_holds(db, &holds).await?;
    restart(db, queue, &restarts).await?;
    let mut postponed = Vec::new();
    let mut entries: Vec<NewRow> = (entries.into_iter())
        .map(|(entry, token)| {
            if !holds.iter().any(|hold| Some(hold.token) == token && Some(hold.lane) == entry.lane) {
                return entry;
            }
            postponed.extend((entry.due != Due::Now).then_some((entry.seq, entry.due)));
            NewRow { position: FRONT, due: Due::Now, ..entry }
        })
        .collect();
    entries.sort_by_key(|entry| entry.position);
    let mut runnable = enqueue(db, &entries, endings).await?;
    runnable.extend(lanes::promote(db, &held_lanes).await?);
    postpone_heads(db, &postponed).await?;
    members::reopen(db, &replayed_members).await?;
    members::end_duplicates(db, &duplicate_members).await?;
    Ok(Recording { recorded, runnable })
}

/// An edit that has a due time and takes the place of a failed command waits at the head of its lane.
async fn postpone_heads(db: &mut Db, heads: &[(Seq, Due)]) -> Result<()> {
    if heads.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "update ackwell.command_queue q set state = 'delayed', queued_at = due, due_at = due, available_at = null
         from unnest($1::bigint[], $2::timestamptz[], $3::float8[]) as head (seq, at, delay),
              greatest(now(), coalesce(at, now() + make_interval(secs => delay))) as due
         where q.seq between head.seq and head.seq and q.position = 0",
    )
    .bind(column(heads, |(seq, _)| *seq))
    .bind(column(heads, |(_, due)| if let Due::At(at) = due { Some(*at) } else { None }))
    .bind(column(heads, |(_, due)| if let Due::After(delay) = due { Some(delay.as_secs_f64()) } else { None }))
    .execute(db)
    .await?;
    Ok(())
}

/// An aggregate that a pointer finds follows from the body, and a saga's takes no notice of the header.
fn has_same_aggregate(old: &Known, Arrival { command, aggregate, .. }: &Arrival<'_>) -> bool {
    let is_old = |new: &Option<String>| old.is_named(old.aggregate.as_ref(), new.as_ref());
    command.aggregate.is_none() || is_old(&command.aggregate) || is_old(aggregate)
}

/// Compressing one body twice can give different bytes, as gzip notes the time. So can wrapping it in an envelope.
async fn has_same_body(db: &mut Db, old: &Known, command: &Command) -> Result<bool> {
    let is_equal = old.digest == Sha256::digest(&command.message.body)[..];
    if is_equal || !(command.message.is_compressed() || command.message.source().is_some()) {
        return Ok(is_equal);
    }
    if old.is_erased {
        let digest = command.message.payload().map(|payload| Sha256::digest(payload).to_vec());
        return Ok(digest.is_ok_and(|digest| digest == *old.payload_digest.as_ref().unwrap_or(&old.digest)));
    }
    let old_body = load_message(db, &command.id).await?.and_then(|old| old.payload().ok());
    Ok(old_body.is_some() && old_body == command.message.payload().ok())
}

/// For each id, whether a command has it.
pub async fn are_recorded(db: &mut Db, ids: &[&str]) -> Result<Vec<bool>> {
    let statement = "select (select true from ackwell.commands where key = given.key) is not null
                     from unnest($1::uuid[]) with ordinality as given (key, n) order by n";
    Ok(sqlx::query_scalar(statement).bind(column(ids, |id| text::key(id))).fetch_all(db).await?)
}

/// For each of these ids that a command has, its key, and that of the scope within which the id is unique.
pub async fn scopes_of(db: &mut Db, ids: &[&str]) -> Result<HashMap<Uuid, Option<Uuid>>> {
    let statement = "select key, properties, body_digest is not null from ackwell.commands where key = any($1)";
    let rows: Vec<(Uuid, Vec<u8>, bool)> =
        sqlx::query_as(statement).bind(column(ids, |id| text::key(id))).fetch_all(db).await?;
    let scope = |(key, properties, is_erased)| {
        let message = crate::message(properties, Vec::new())?;
        // An erased command has only a pseudonym of its scope left.
        let scope = if is_erased { message.headers.text(names::ID_SCOPE) } else { message.id_scope() };
        Ok((key, scope.map(|scope| key_of(&scope))))
    };
    rows.into_iter().map(scope).collect()
}

/// For each of these fingerprints that a recent command from `queue` has, that command's id. Recent is within the last
/// hour or, as the fleet may have been down for longer, among the last 10,000. The ids in `batch` are left out: equal
/// deliveries of one batch are different messages, and a write that is tried again may find its own rows. So
/// are the commands from `own_from` on, and those that [`note_acknowledged`] has ruled out.
pub async fn recent_twins(
    db: &mut Db,
    queue: &str,
    fingerprints: &[Uuid],
    batch: &[&str],
    own_from: Option<Seq>,
) -> Result<HashMap<Uuid, String>> {
    let twins: Vec<(Uuid, String)> = sqlx::query_as(
        "select given.fingerprint, twin.id from (select distinct unnest($2::uuid[]) as fingerprint) given
         cross join lateral (
             select id, seq, received_at from ackwell.commands
             where fingerprint = given.fingerprint and queue = $1 and key <> all($3) and seq < $4
               and seq > coalesce((select through from ackwell.acknowledgements where queue = $1), 0)
             order by seq desc limit 1) twin
         where twin.received_at > now() - interval '1 hour' or twin.seq > (select max(seq) from ackwell.commands) - 10000",
    )
    .bind(queue)
    .bind(fingerprints)
    .bind(column(batch, |id| text::key(id)))
    .bind(own_from.unwrap_or(Seq(i64::MAX)))
    .fetch_all(db)
    .await?;
    Ok(twins.into_iter().collect())
}

/// Notes that the broker will deliver no command of this queue again, up to this one.
pub async fn note_acknowledged(db: &mut Db, queue: &str, through: Seq) -> Result<()> {
    let statement =
        "insert into ackwell.acknowledgements values ($1, $2) on conflict (queue) do update set through = $2";
    sqlx::query(statement).bind(queue).bind(through).execute(db).await?;
    Ok(())
}

/// Numbers every arrival, in order, and inserts those with a new id. Returns all the numbers, and those inserted.
async fn insert(
    db: &mut Db,
    queue: &str,
    arrivals: &[Arrival<'_>],
    keys: &[Uuid],
    aggregates: &[Option<Lane>],
) -> Result<(Vec<Seq>, Vec<Seq>)> {
    Ok(sqlx::query_as(
        "with numbers as materialized (
             select array(select nextval('ackwell.command_order') from generate_series(1, cardinality($2::uuid[]))) as seqs
         ), inserted as (
             insert into ackwell.commands
                 (queue, seq, key, aggregate_key, heavy, id, type, aggregate, parent_id, correlation_id, properties, body,
                  fingerprint, tenant, priority, command_key, member)
             select $1, unnest(seqs), unnest($2), unnest($3::bigint[]), unnest($4::bool[]), unnest($5::text[]),
                    unnest($6::text[]), unnest($7::text[]), unnest($8::text[]), unnest($9::text[]),
                    unnest($10::bytea[]), unnest($11::bytea[]), unnest($12::uuid[]), unnest($13::text[]),
                    unnest($14::smallint[]), unnest($15::text[]), unnest($16::uuid[])
             from numbers
             on conflict (key) do nothing returning seq)
         select seqs, array(select seq from inserted) from numbers",
    )
    .bind(queue)
    .bind(keys)
    .bind(column(aggregates, |aggregate| aggregate.map(|lane| lane.0)))
    .bind(column(arrivals, |arrival| arrival.heavy))
    .bind(column(arrivals, |arrival| arrival.command.id.as_str()))
    .bind(column(arrivals, |arrival| arrival.command_type))
    .bind(column(arrivals, |arrival| arrival.aggregate.as_deref()))
    .bind(column(arrivals, |arrival| arrival.command.parent_id.as_deref()))
    .bind(column(arrivals, |arrival| arrival.command.correlation_id.as_deref()))
    .bind(column(arrivals, |arrival| arrival.command.message.encode_properties()))
    .bind(column(arrivals, |arrival| &arrival.command.message.body[..]))
    .bind(column(arrivals, |arrival| arrival.fingerprint))
    .bind(column(arrivals, |arrival| arrival.tenant.as_deref()))
    .bind(column(arrivals, |arrival| arrival.priority as i16))
    .bind(column(arrivals, |arrival| arrival.command.flow.key.as_ref().map(|key| key.name.as_str())))
    .bind(column(arrivals, |arrival| arrival.command.message.batch_member()))
    .fetch_one(db)
    .await?)
}

#[derive(FromRow)]
struct Known {
    key: Uuid,
    seq: Seq,
    r#type: String,
    aggregate: Option<String>,
    /// The SHA-256 of its body.
    digest: Vec<u8>,
    is_erased: bool,
    payload_digest: Option<Vec<u8>>,
    status: Option<String>,
    failure_token: Option<Uuid>,
    member: Option<Uuid>,
}

impl Known {
    /// Whether one of its names is `new`, or was before it was erased.
    fn is_named(&self, own: Option<&String>, new: Option<&String>) -> bool {
        own == new || (self.is_erased && own.cloned() == new.map(|name| pseudonym(name)))
    }
}

/// Locks the outcomes, so that of two workers with copies of one replay, the second sees none.
async fn known(db: &mut Db, keys: &[Uuid]) -> Result<HashMap<Uuid, Known>> {
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let rows: Vec<Known> = sqlx::query_as(
        "select c.key, c.seq, c.type, c.aggregate, c.member, coalesce(c.body_digest, sha256(c.body)) as digest,
                c.body_digest is not null as is_erased, c.payload_digest, o.status, o.failure_token
         from ackwell.commands c
         left join lateral (select status, failure_token from ackwell.command_outcomes where seq = c.seq for update) o
             on true
         where c.key = any($1)",
    )
    .bind(keys)
    .fetch_all(db)
    .await?;
    Ok(rows.into_iter().map(|row| (row.key, row)).collect())
}

/// A failed command that holds back its lane.
#[derive(FromRow)]
pub(super) struct Hold {
    seq: Seq,
    pub lane: Lane,
    token: Uuid,
}

pub(super) async fn holds(db: &mut Db, tokens: &[Uuid]) -> Result<Vec<Hold>> {
    if tokens.is_empty() {
        return Ok(Vec::new());
    }
    Ok(sqlx::query_as(
        "select o.seq, q.lane, o.failure_token as token from ackwell.command_outcomes o
         cross join lateral (select lane from ackwell.command_queue where seq = o.seq and state = 'held' limit 1) q
         where o.failure_token = any($1)",
    )
    .bind(tokens)
    .fetch_all(db)
    .await?)
}

pub(super) async fn remove_holds(db: &mut Db, holds: &[Hold]) -> Result<()> {
    if !holds.is_empty() {
        let statement = "delete from ackwell.command_queue where seq = any($1) and state = 'held'";
        sqlx::query(statement).bind(column(holds, |hold| hold.seq)).execute(db).await?;
    }
    Ok(())
}

/// Forgets the outcomes, and keeps the replayed messages: their headers say whom to tell of a success.
async fn restart(db: &mut Db, queue: &str, restarts: &[(Seq, &Arrival<'_>)]) -> Result<()> {
    if restarts.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "with forgotten as (delete from ackwell.command_outcomes where seq = any($2))
         update ackwell.commands c
         set queue = $1, heavy = r.heavy, aggregate = r.aggregate, aggregate_key = ackwell.short_key(r.aggregate),
             properties = r.properties, body = r.body, tenant = r.tenant, priority = r.priority, command_key = r.key,
             id = r.id, type = r.type, body_digest = null, payload_digest = null
         from unnest($2::bigint[], $3::bool[], $4::text[], $5::bytea[], $6::bytea[], $7::text[], $8::smallint[], $9::text[],
                     $10::text[], $11::text[])
              as r (seq, heavy, aggregate, properties, body, tenant, priority, key, id, type)
         where c.seq between r.seq and r.seq",
    )
    .bind(queue)
    .bind(column(restarts, |(seq, _)| *seq))
    .bind(column(restarts, |(_, arrival)| arrival.heavy))
    .bind(column(restarts, |(_, arrival)| arrival.aggregate.as_deref()))
    .bind(column(restarts, |(_, arrival)| arrival.command.message.encode_properties()))
    .bind(column(restarts, |(_, arrival)| &arrival.command.message.body[..]))
    .bind(column(restarts, |(_, arrival)| arrival.tenant.as_deref()))
    .bind(column(restarts, |(_, arrival)| arrival.priority as i16))
    .bind(column(restarts, |(_, arrival)| arrival.command.flow.key.as_ref().map(|key| key.name.as_str())))
    .bind(column(restarts, |(_, arrival)| arrival.command.id.as_str()))
    .bind(column(restarts, |(_, arrival)| arrival.command_type))
    .execute(db)
    .await?;
    Ok(())
}
