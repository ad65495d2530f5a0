//! Receipts: the proof that a handler's own transaction has committed. [`settle`](super::settle) removes them.

use std::{sync::LazyLock, time::Duration};

use ackwell_messages::Message;
use sqlx::{FromRow, Row as _, postgres::PgRow};

use super::{End, KeyId, Lane, LeaseId, Seq, Step};
use crate::{Db, Result, Store, column, locks};

/// A command that has succeeded, and what is still to be written for it.
#[derive(Debug)]
pub struct Receipt {
    pub step: Step,
    pub type_key: i64,
    pub deferred: Deferred,
    /// Set if it comes from `ackwell.complete`. The result is then among these effects, and nothing is deferred.
    pub stated: Option<Stated>,
}

/// The effects that a handler has given to `ackwell.complete`, with the command whose they are.
#[derive(Debug, FromRow)]
pub struct Stated {
    /// JSON
    pub effects: String,
    pub memo: String,
    pub id: String,
    pub command_type: String,
    pub aggregate: Option<String>,
    pub tenant: Option<String>,
    pub priority: i16,
    properties: Vec<u8>,
}

impl Stated {
    /// The command's message, without its body.
    pub fn message(&self) -> Result<Message> {
        crate::message(self.properties.clone(), Vec::new())
    }
}

/// The effects that are written together with the outcome, as nothing can refuse them.
#[derive(Debug)]
pub struct Deferred {
    /// The commands that it sent to its own fleet.
    pub sent: Vec<Message>,
    pub canceled_keys: Vec<KeyId>,
    pub notes: Vec<String>,
}

/// Writes the receipt for a `step` that completes its command, as the last statement of the handler's transaction.
/// Returns false, or fails to serialize, if the lease has ended or a cancel was requested. Returns `None`, and writes
/// nothing, if the handler has [ended the transaction](super::own_has_ended).
pub async fn write_receipt(
    db: &mut Db,
    store: &Store,
    lease: LeaseId,
    step: &Step,
    Deferred { sent, canceled_keys, notes }: &Deferred,
) -> Result<Option<bool>> {
    let statement = "select case current_setting($11) when 'on'
                     then ackwell.write_receipt($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) end";
    Ok(sqlx::query_scalar(statement)
        .bind(step.seq)
        .bind(lease.epoch)
        .bind(step.conflicts.cast_signed())
        .bind(step.ran_for.map(|time| time.as_secs_f64()))
        .bind(step.end.result())
        .bind(column(sent, |message| message.encode_properties()))
        .bind(column(sent, |message| &message.body[..]))
        .bind(canceled_keys)
        .bind(notes)
        .bind(store.idle_timeout().as_millis().to_string())
        .bind(super::transactions::OWN_MARK)
        .fetch_one(db)
        .await?)
}

#[derive(FromRow)]
struct Row {
    #[sqlx(flatten)]
    lease: LeaseId,
    lane: Option<Lane>,
    type_key: i64,
    conflicts: i32,
    ran_for: Option<f64>,
    result: Option<String>,
    sent_properties: Vec<Vec<u8>>,
    sent_bodies: Vec<Vec<u8>>,
    canceled_keys: Vec<KeyId>,
    notes: Vec<String>,
    command_key: Option<KeyId>,
}

/// A worker applies its receipts at once. One that is this old has probably lost its worker, so any other applies it.
pub(super) const ABANDONED_AFTER: Duration = Duration::from_secs(2);

/// The end of a statement that reads the receipts in `r`.
const READ: &str = "
    select r.seq, r.conflicts, r.result, r.sent_properties, r.sent_bodies, r.canceled_keys, r.notes, r.effects, r.memo,
           coalesce(r.ran_for, extract(epoch from greatest(r.written_at - q.started_at, '0'))::float8) as ran_for,
           q.epoch, q.lane, q.type_key, q.command_key, c.id, c.type as command_type, c.aggregate, c.tenant, c.priority,
           c.properties
    from r cross join lateral (select * from ackwell.command_queue where seq = r.seq limit 1) q
    left join lateral (select * from ackwell.commands where seq = r.seq and r.effects is not null limit 1) c on true";

fn receipt(columns: &PgRow) -> Result<Receipt> {
    let row = Row::from_row(columns)?;
    let step = Step {
        attempts: 1,
        conflicts: row.conflicts.unsigned_abs(),
        ran_for: row.ran_for.map(Duration::from_secs_f64),
        has_receipt: true,
        key: row.command_key,
        fence: Some(row.lease.epoch),
        ..Step::new(row.lease.seq, row.lane, End::Completed(row.result))
    };
    let sent = row.sent_properties.into_iter().zip(row.sent_bodies);
    let sent = sent.map(|(properties, body)| crate::message(properties, body)).collect::<Result<_>>()?;
    let deferred = Deferred { sent, canceled_keys: row.canceled_keys, notes: row.notes };
    let stated = columns.try_get::<Option<&str>, _>("effects")?.map(|_| Stated::from_row(columns)).transpose()?;
    Ok(Receipt { step, type_key: row.type_key, deferred, stated })
}

/// Up to `limit` abandoned receipts, of about 16 MiB at most.
pub async fn abandoned_receipts(db: &mut Db, limit: i64) -> Result<Vec<Receipt>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "with sized as (
                 select *, coalesce(octet_length(result), 0) + coalesce(octet_length(effects), 0) + octet_length(notes::text)
                           + (select coalesce(sum(octet_length(part)), 0) from unnest(sent_properties || sent_bodies) part)
                           as bytes
                 from ackwell.command_receipts where seq > 0 and written_at < now() - make_interval(secs => $1)
                 order by seq limit $2
             ), r as (
                 select * from (select *, sum(bytes) over (order by seq) - bytes as bytes_before from sized) summed
                 where bytes_before < 16 * 1024 * 1024)
             {READ}"
        )
    });
    let rows = sqlx::query(STATEMENT.as_str()).bind(ABANDONED_AFTER.as_secs_f64()).bind(limit).fetch_all(db).await?;
    rows.iter().map(receipt).collect()
}

/// What has become of a lease whose token a handler was given.
#[derive(Debug)]
pub enum Completion {
    /// No transaction has committed with it.
    None,
    Receipt(Box<Receipt>),
    /// It has a receipt that is larger than was asked for.
    Large,
    /// The command has completed, as another worker has applied its receipt or run it again.
    Applied,
}

/// One for each of these leases. A receipt is read if its effects have up to `max_bytes`.
pub async fn completions(db: &mut Db, leases: &[LeaseId], max_bytes: i32) -> Result<Vec<Completion>> {
    static STATEMENT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "select found.*, size, (select true from ackwell.command_outcomes
                                    where seq = given.seq and status = 'Completed') is not null as is_applied
             from unnest($1::bigint[], $2::bigint[]) with ordinality as given (seq, epoch, n)
             left join lateral (
                 select octet_length(effects) as size from ackwell.command_receipts where seq = given.seq
                   and (select epoch = given.epoch from ackwell.command_queue where seq = given.seq) limit 1) sized on true
             left join lateral (
                 with r as (select * from ackwell.command_receipts where seq = given.seq and size <= $3 limit 1)
                 {READ}) found on true
             order by n"
        )
    });
    let (seqs, epochs) = (column(leases, |lease| lease.seq), column(leases, |lease| lease.epoch));
    let rows = sqlx::query(STATEMENT.as_str()).bind(seqs).bind(epochs).bind(max_bytes).fetch_all(db).await?;
    let completion = |row: &PgRow| {
        Ok(match row.try_get::<Option<i32>, _>("size")? {
            Some(size) if size <= max_bytes => Completion::Receipt(Box::new(receipt(row)?)),
            Some(_) => Completion::Large,
            None if row.try_get("is_applied")? => Completion::Applied,
            None => Completion::None,
        })
    };
    rows.iter().map(completion).collect()
}

/// The transactions that have called `ackwell.complete` and are still open, as `(seq_bits, pid)`. A prepared transaction
/// has no session, and the pid 0.
pub(crate) static COMPLETING: LazyLock<String> = LazyLock::new(|| {
    format!(
        "select objid::bigint as seq_bits, coalesce(pid, 0) as pid from pg_locks
         where locktype = 'advisory' and classid = {} and objsubid = 2
           and database = (select oid from pg_database where datname = current_database())",
        locks::COMPLETING
    )
});

/// The session whose open transaction has called `ackwell.complete` for this command, if there is one.
pub async fn completing_session(db: &mut Db, seq: Seq) -> Result<Option<i32>> {
    static STATEMENT: LazyLock<String> =
        LazyLock::new(|| format!("select pid from ({}) open where seq_bits = $1::bigint & 2147483647", *COMPLETING));
    Ok(sqlx::query_scalar(STATEMENT.as_str()).bind(seq).fetch_optional(db).await?)
}
