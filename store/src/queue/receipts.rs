//! Receipts: the proof that a handler's own transaction has committed. [`settle`](super::settle) removes them.

use std::time::Duration;

use ackwell_messages::Message;
use sqlx::FromRow;

use super::{End, KeyId, Lane, LeaseId, Step};
use crate::{Db, Result, Store, column};

/// A command that has succeeded, and what is still to be written for it.
#[derive(Debug)]
pub struct Receipt {
    pub step: Step,
    pub type_key: i64,
    pub deferred: Deferred,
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
/// Returns false, or fails to serialize, if the lease has ended or a cancel was requested.
pub async fn write_receipt(
    db: &mut Db,
    store: &Store,
    lease: LeaseId,
    step: &Step,
    Deferred { sent, canceled_keys, notes }: &Deferred,
) -> Result<bool> {
    Ok(sqlx::query_scalar("select ackwell.write_receipt($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)")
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

/// Up to `limit` abandoned receipts, of about 16 MiB at most.
pub async fn abandoned_receipts(db: &mut Db, limit: i64) -> Result<Vec<Receipt>> {
    let rows: Vec<Row> = sqlx::query_as(
        "select r.*, q.epoch, q.lane, q.type_key, q.command_key
         from (select *, sum(bytes) over (order by seq) - bytes as bytes_before
               from (select *, coalesce(octet_length(result), 0) + octet_length(notes::text) + (
                                   select coalesce(sum(octet_length(part)), 0)
                                   from unnest(sent_properties || sent_bodies) part) as bytes
                     from ackwell.command_receipts where seq > 0 and written_at < now() - make_interval(secs => $1)
                     order by seq limit $2) first) r
         cross join lateral (select * from ackwell.command_queue where seq = r.seq limit 1) q
         where bytes_before < 16 * 1024 * 1024",
    )
    .bind(ABANDONED_AFTER.as_secs_f64())
    .bind(limit)
    .fetch_all(db)
    .await?;
    let receipt = |row: Row| {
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
        Ok(Receipt { step, type_key: row.type_key, deferred })
    };
    rows.into_iter().map(receipt).collect()
}
