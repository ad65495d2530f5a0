//! Removes a text from the records that have it, under the locks that their other writers take.

use std::{collections::HashMap, str::FromStr};

use ackwell_messages::{
    Message,
    erasure::{ERASED, Eraser, pseudonym},
    names, sagas, text,
    timeouts::Changed,
};
use sha2::{Digest, Sha256};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::{
    Found,
    redact::redact,
    tables::{Action, Table},
};
use crate::{
    Db, Result, column, failures, locks,
    queue::{self, Lane, Seq},
    timeouts::records,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Erasing {
    Erased,
    /// It is not to be erased.
    Kept,
    /// A handler or a transaction is using it. Try again in a moment.
    Busy,
}

/// Erases the records of these rows of a table, each of which is given once, and says what became of each. Commands that have
/// not ended are canceled first if `may_cancel`, and else kept.
pub async fn erase(
    db: &mut Db,
    table: &Table,
    found: &[Found],
    eraser: &Eraser,
    may_cancel: bool,
) -> Result<Vec<Erasing>> {
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let is_row = table.compare("=", "$1::text[]");
    match table.action {
        Action::Delete => {
            let statement = format!("delete from ackwell.{} t where {is_row}", table.name);
            for row in found {
                sqlx::query(AssertSqlSafe(statement.as_str())).bind(&row.position).execute(&mut *db).await?;
            }
        }
        Action::Redact => {
            for row in found {
                redact(db, table, &is_row, &row.position, eraser).await?;
            }
        }
        Action::Outbox => drop_unsent(db, &column(found, |row| row.position[0].parse().unwrap_or_default())).await?,
        Action::Keep => return Ok(vec![Erasing::Kept; found.len()]),
        Action::Commands => {
            return commands(db, &Vec::from_iter(ids(found).into_iter().map(Seq)), eraser, may_cancel).await;
        }
        Action::Sagas => return sagas(db, &ids(found), eraser).await,
        Action::Timeouts => timeouts(db, &ids(found), eraser).await?,
        Action::Failures => delete_failures(db, &ids(found)).await?,
        Action::Streams => return delete_streams(db, &ids(found)).await,
        // A gate stays for as long as commands wait behind it, and those have the text too.
        Action::Gates => while queue::forget_idle(db, 1000).await? {},
    }
    Ok(vec![Erasing::Erased; found.len()])
}

fn ids<T: FromStr + Default>(found: &[Found]) -> Vec<T> {
    column(found, |row| row.record.parse().unwrap_or_default())
}

/// A batch would wait for ever for a member that is never sent.
async fn drop_unsent(db: &mut Db, ids: &[i64]) -> Result<()> {
    let statement = "delete from ackwell.outbox where id = any($1) returning properties";
    let dropped: Vec<Vec<u8>> = sqlx::query_scalar(statement).bind(ids).fetch_all(&mut *db).await?;
    let members =
        dropped.into_iter().filter_map(|properties| crate::message(properties, Vec::new()).ok()?.batch_member());
    queue::cancel_unsent_members(db, &Vec::from_iter(members)).await
}

/// A command loses its message, its result and its errors, wherever the text was, as the rest of them is likely to be about the
/// same person. Its row stays until it expires, so that a copy of the message is still a duplicate.
async fn commands(db: &mut Db, seqs: &[Seq], eraser: &Eraser, may_cancel: bool) -> Result<Vec<Erasing>> {
    const UNFINISHED: &str = "select seq from ackwell.command_queue where seq = any($1) and state <> 'held'";
    // A replay locks the outcome before it restarts the command, and before it locks any lane.
    const ENDED: &str = "select seq from ackwell.command_outcomes where seq = any($1) order by seq for update";
    if may_cancel {
        sqlx::query(ENDED).bind(seqs).execute(&mut *db).await?;
        let unfinished: Vec<Seq> = sqlx::query_scalar(UNFINISHED).bind(seqs).fetch_all(&mut *db).await?;
        queue::cancel(db, &unfinished).await?;
    }
    let mut ended: Vec<Seq> = sqlx::query_scalar(ENDED).bind(seqs).fetch_all(&mut *db).await?;
    // These are about to be used, and an answer needs the command's headers.
    let statement = "select seq from ackwell.command_receipts where seq = any($1)
                     union all select seq from ackwell.answers where seq = any($1)";
    let in_use: Vec<Seq> = sqlx::query_scalar(statement).bind(seqs).fetch_all(&mut *db).await?;
    let unfinished: Vec<Seq> = sqlx::query_scalar(UNFINISHED).bind(seqs).fetch_all(&mut *db).await?;
    ended.retain(|seq| !in_use.contains(seq));
    blank(db, &ended).await?;
    let values = column(&ended, |seq| seq.0.to_string());
    for table in ["commands", "command_outcomes", "command_runs", "command_queue"] {
        redact(db, Table::named(table), "seq = any($1::text[]::bigint[])", &values, eraser).await?;
    }
    // A failure that was dropped on its way can no longer be replayed or archived.
    let statement =
        "select failure_token from ackwell.command_outcomes where seq = any($1) and failure_token is not null";
    let tokens: Vec<Uuid> = sqlx::query_scalar(statement).bind(&ended).fetch_all(&mut *db).await?;
    let tokens = failures::unclaimed_tokens(db, &tokens).await?;
    queue::release_holds(db, &tokens).await?;
    Ok(column(seqs, |seq| match ended.contains(seq) {
        true => Erasing::Erased,
        false if !may_cancel && unfinished.contains(seq) && !in_use.contains(seq) => Erasing::Kept,
        false => Erasing::Busy,
    }))
}

/// Keeps only what it takes to know a copy of the message: the digests of its body, and the scope of its id.
async fn blank(db: &mut Db, seqs: &[Seq]) -> Result<()> {
    let statement = "select seq, id, properties from ackwell.commands where seq = any($1) and body_digest is null";
    let rows: Vec<(Seq, String, Vec<u8>)> = sqlx::query_as(statement).bind(seqs).fetch_all(&mut *db).await?;
    let (mut payload_digests, mut remnants) = (HashMap::new(), HashMap::new());
    for (seq, id, properties) in rows {
        let message = crate::message(properties, Vec::new())?;
        let mut remnant = Message::default();
        remnant.headers.extend(message.id_scope().map(|scope| (names::ID_SCOPE, pseudonym(&scope))));
        remnants.insert(seq, remnant.encode_properties());
        if message.is_compressed() || message.source().is_some() {
            let payload = queue::load_message(db, &id).await?.and_then(|message| message.payload().ok());
            payload_digests.extend(payload.map(|payload| (seq, Sha256::digest(payload).to_vec())));
        }
    }
    sqlx::query(
        "with outcomes as (
              update ackwell.command_outcomes set result = null, error = case when error is not null then $3 end
              where seq = any($1)
          ), runs as (
              update ackwell.command_runs set stack = null, error = case when error is not null then $3 end where seq = any($1)
          ), holds as (
              update ackwell.command_queue set note = null where seq = any($1))
          update ackwell.commands c
          set body_digest = sha256(body), payload_digest = given.digest, properties = remnant, body = ''
          from unnest($1::bigint[], $2::bytea[], $4::bytea[]) as given (seq, digest, remnant)
          where c.seq between given.seq and given.seq and remnant is not null",
    )
    .bind(seqs)
    .bind(column(seqs, |seq| payload_digests.remove(seq)))
    .bind(ERASED)
    .bind(column(seqs, |seq| remnants.remove(seq)))
    .execute(db)
    .await?;
    Ok(())
}

/// A saga whose key has the text is deleted, as no message could find it without that key. Any other goes on, with the values
/// that had the text replaced in its state and its timeouts.
async fn sagas(db: &mut Db, ids: &[Uuid], eraser: &Eraser) -> Result<Vec<Erasing>> {
    records::lock_sagas(db, ids).await?;
    crate::sagas::timers::lock(db, ids).await?;
    let statement = "select id, type, key, completed_at is null from ackwell.sagas where id = any($1)";
    let rows: Vec<(Uuid, String, String, bool)> = sqlx::query_as(statement).bind(ids).fetch_all(&mut *db).await?;
    let lanes = column(&rows, |(_, saga_type, key, _)| Lane::of(&sagas::aggregate(saga_type, key)));
    let heads = queue::freeze_heads(db, &lanes).await?;
    let mut busy = Vec::new();
    for ((id, saga_type, key, is_open), lane) in rows.into_iter().zip(lanes) {
        // A running handler has read the state, and would write the text back.
        if heads.iter().any(|head| head.lane == lane && head.is_leased) {
            busy.push(id);
        } else if eraser.is_in(&key) || eraser.is_in(&saga_type) {
            records::complete_sagas(db, is_open.then_some(id).as_slice()).await?;
            let statement = "with timers as (delete from ackwell.saga_timers where saga_id = $1),
                                  history as (delete from ackwell.saga_history where saga_id = $1)
                             delete from ackwell.sagas where id = $1";
            sqlx::query(statement).bind(id).execute(&mut *db).await?;
        } else {
            redact_saga(db, id, eraser).await?;
        }
    }
    Ok(column(ids, |id| if busy.contains(id) { Erasing::Busy } else { Erasing::Erased }))
}

async fn redact_saga(db: &mut Db, id: Uuid, eraser: &Eraser) -> Result<()> {
    for (table, column) in [("sagas", "id"), ("saga_timers", "saga_id")] {
        redact(db, Table::named(table), &format!("{column} = any($1::text[]::uuid[])"), &[id.to_string()], eraser)
            .await?;
    }
    let statement = "select slot, entry from ackwell.saga_history where saga_id = $1";
    let history: Vec<(i16, String)> = sqlx::query_as(statement).bind(id).fetch_all(&mut *db).await?;
    let slots = Vec::from_iter(history.iter().filter(|(_, entry)| eraser.is_in(entry)).map(|(slot, _)| *slot));
    let statement = "delete from ackwell.saga_history where saga_id = $1 and slot = any($2)";
    sqlx::query(statement).bind(id).bind(slots).execute(db).await?;
    Ok(())
}

/// A timeout stays, so that operators can still act on it, unless the text is in its id or its names.
async fn timeouts(db: &mut Db, keys: &[Uuid], eraser: &Eraser) -> Result<()> {
    records::lock_timeouts(db, keys).await?;
    let mut changed = Vec::new();
    for mut timeout in records::load(db, keys, &[]).await?.0 {
        timeout.redact(eraser);
        if serde_json::to_vec(&timeout).is_ok_and(|record| !eraser.is_in(record)) {
            changed.push(Changed { before: Some(timeout.status()), timeout });
        } else {
            records::forget(db, text::key(timeout.id())).await?;
        }
    }
    records::save(db, &mut changed).await?;
    let values = column(keys, Uuid::to_string);
    redact(db, Table::named("timeout_payloads"), "key = any($1::text[]::uuid[])", &values, eraser).await
}

/// A failure is deleted whole. No replay can follow, so the aggregate that it holds goes on.
async fn delete_failures(db: &mut Db, ids: &[Uuid]) -> Result<()> {
    locks::take(db, locks::FAILURES, [0]).await?;
    let gone = failures::lock(db, ids).await?;
    let statement = "with attempts as (delete from ackwell.failure_attempts where failure_id = any($1)),
                          replays as (delete from ackwell.replays where failure_id = any($1))
                     delete from ackwell.failures where id = any($1)";
    sqlx::query(statement).bind(ids).execute(&mut *db).await?;
    failures::remove_if_empty(db, &column(&gone, |record| record.class_id)).await?;
    let tokens = failures::unclaimed_tokens(db, &Vec::from_iter(gone.iter().filter_map(|record| record.token))).await?;
    queue::release_holds(db, &tokens).await
}

/// A stream is deleted whole, as its state could not be folded from a part of its events.
async fn delete_streams(db: &mut Db, keys: &[Uuid]) -> Result<Vec<Erasing>> {
    let statement = "select key from ackwell.streams s where key = any($1)
                     and (select true from ackwell.streams where key = s.key for update skip locked) is null";
    let busy: Vec<Uuid> = sqlx::query_scalar(statement).bind(keys).fetch_all(&mut *db).await?;
    let statement = "with events as (delete from ackwell.events where stream = any($1)),
                          states as (delete from ackwell.stream_states where key = any($1)),
                          backlog as (delete from ackwell.stream_backlog where key = any($1))
                     delete from ackwell.streams where key = any($1)";
    sqlx::query(statement).bind(Vec::from_iter(keys.iter().filter(|key| !busy.contains(key)))).execute(db).await?;
    Ok(column(keys, |key| if busy.contains(key) { Erasing::Busy } else { Erasing::Erased }))
}
